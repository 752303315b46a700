//! Decoding the executed instructions of a protobuf trace. Those that repeat are compared as whole
//! [passages](crate::passage).

use prost::Message;
use rustc_hash::FxHashMap;

use super::code::Code;
use super::schema::{Addresses, Executed};
use super::wire::{Head, Stepped, Varints, outline, split_instruction};
use crate::passage::{Draft, Found, Moving, Passages, Start, Whose};
use warpclock_trace::build::{Known, Lanes, Needs, Recorder, Sites};

/// A static instruction.
struct Form {
    known: Known,
    start: Start,
}

/// An executed instruction that is yet to be recorded.
struct Line<'a> {
    whose: Whose,
    /// Its whole field, and the message in that.
    field: &'a [u8],
    message: &'a [u8],
    stepped: Option<Stepped<'a>>,
}

pub(super) struct Parser<'a> {
    code: &'a Code,
    sites: &'a Sites,
    forms: Vec<Form>,
    /// The number of the form at each function and pc.
    numbers: FxHashMap<(u32, u32), usize>,
    passages: Passages<Varints>,
    executed: Executed,
    lanes: Lanes,
}

fn first_address(addresses: &Addresses) -> u64 {
    if addresses.mode == 0 { addresses.list.first().map_or(0, |&first| first as u64) } else { addresses.base }
}

fn read(executed: &mut Executed, message: &[u8]) -> Result<(), String> {
    executed.clear();
    executed.merge(message).map_err(|error| error.to_string())
}

/// Gives `lanes` the addresses of a line, and says whether they follow from the base of its operand with steps.
fn fill(lanes: &mut Lanes, executed: &mut Executed, line: &Line) -> Result<bool, String> {
    read(executed, line.message)?;
    let Whose { pc, mask, .. } = line.whose;
    // Of the two operands of `LDGSTS`, the global one has the higher address.
    let global = executed.addresses.iter().max_by_key(|addresses| first_address(addresses));
    let filled = global.and_then(|addresses| {
        let (base, mut list) = (first_address(addresses), addresses.list.iter().copied());
        match addresses.mode {
            0 => lanes.list(mask, || list.next().map(|address| address as u64)),
            1 => lanes.fill(mask, base, || Some(addresses.stride.into())),
            2 => lanes.fill(mask, base, || list.next()),
            _ => None,
        }?;
        Some(addresses.mode != 0 && line.stepped.as_ref().is_some_and(|stepped| stepped.base == base))
    });
    filled.ok_or_else(|| format!("the instruction at pc {pc:04x} lacks the addresses of its active lanes"))
}

/// Parses the fields of whole instructions. A parser must be given the same recorder each time.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn parse(parser: &mut Parser, fields: &[u8], recorder: &mut Recorder) -> Result<(), String> {
    let mut rest = fields;
    while let Some(line) = parser.identify(rest)? {
        let Whose { form, mask, .. } = line.whose;
        match parser.passages.repeat(&mut parser.forms[form].start, mask, &mut rest, recorder) {
            Found::Repeated(_) => {}
            Found::Wanted => rest = parser.learn(rest, recorder)?,
            Found::Nothing => {
                parser.record(&line, recorder)?;
                rest = &rest[line.field.len()..];
            }
        }
    }
    Ok(())
}

impl<'a> Parser<'a> {
    pub fn new(code: &'a Code, sites: &'a Sites) -> Self {
        let (forms, numbers, passages, executed, lanes) = Default::default();
        Self { code, sites, forms, numbers, passages, executed, lanes }
    }

    /// The instruction at the start of `fields`, if there is one.
    #[inline(always)]
    fn identify<'t>(&mut self, fields: &'t [u8]) -> Result<Option<Line<'t>>, String> {
        let mut rest = fields;
        let Some(message) = split_instruction(&mut rest) else { return Ok(None) };
        let (Head { function, pc, mask }, stepped) = match outline(message) {
            Some(outline) => outline,
            None => read(&mut self.executed, message).map(|()| (Head::of(&self.executed), None))?,
        };
        let form =
            self.numbers.get(&(function, pc)).copied().map_or_else(|| self.add_form(function, pc), Ok)?;
        let field = &fields[..fields.len() - rest.len()];
        Ok(Some(Line { whose: Whose { form, pc, mask }, field, message, stepped }))
    }

    #[cold]
    fn add_form(&mut self, function: u32, pc: u32) -> Result<usize, String> {
        let missing = || format!("the static code has no pc {pc:04x} in function {function}");
        let known = self.sites.add(self.code.get(&(function, pc)).ok_or_else(missing)?.clone())?;
        self.numbers.insert((function, pc), self.forms.len());
        self.forms.push(Form { known, start: Start::default() });
        Ok(self.forms.len() - 1)
    }

    #[inline(always)]
    fn record(&mut self, line: &Line, recorder: &mut Recorder) -> Result<(), String> {
        let (known, mask, executed) =
            (&self.forms[line.whose.form].known, line.whose.mask, &mut self.executed);
        match (if mask == 0 { Needs::Nothing } else { known.needs() }, &line.stepped) {
            (Needs::Nothing, _) => recorder.plain(known, mask),
            (Needs::Barrier, _) => recorder.traced_barrier(known, mask, &[]),
            (Needs::Addresses, Some(Stepped { base, steps, .. })) => {
                recorder.access_by_steps(known, mask, *base, *steps, |lanes| fill(lanes, executed, line))?
            }
            (Needs::Addresses, None) => {
                fill(&mut self.lanes, executed, line)?;
                recorder.access(known, mask, &self.lanes.addresses);
            }
            // The format has neither register values nor tensor maps.
            (Needs::Mbarrier(_) | Needs::Bulk, _) => recorder.undescribed(known, mask, None),
        }
        Ok(())
    }

    /// Records the first instructions of `fields`, and makes a passage of them. Returns the rest.
    #[inline(never)]
    fn learn<'t>(&mut self, mut fields: &'t [u8], recorder: &mut Recorder) -> Result<&'t [u8], String> {
        let mut draft = Draft::new();
        while let Some(line) = self.identify(fields)?.filter(|line| draft.goes_on(line.whose.pc)) {
            self.record(&line, recorder)?;
            let (known, length) = (&self.forms[line.whose.form].known, line.field.len());
            fields = &fields[length..];
            // Which of two operands is the global one hangs on their addresses.
            let stepped = line.stepped.as_ref().filter(|stepped| {
                known.needs() == Needs::Addresses
                    && line.whose.mask != 0
                    && stepped.back.len() <= 8
                    && fill(&mut self.lanes, &mut self.executed, &line) == Ok(true)
                    && self.executed.addresses.len() == 1
            });
            let moving = stepped.map(|Stepped { back, .. }| Moving {
                known,
                lanes: &self.lanes,
                digits: length - back.end..length - back.start,
                upper: 0,
            });
            if !draft.add(line.field, line.whose, moving, recorder) {
                break;
            }
        }
        self.passages.keep(draft, &mut self.forms, |form| &mut form.start, recorder);
        Ok(fields)
    }
}
