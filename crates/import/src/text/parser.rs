//! Parsing one piece of a text trace.
//!
//! Nearly every line repeats an earlier one but for its addresses, and follows the line that it followed
//! then. So the parser first compares the text with that guess, and reads fields only where it differs.
//! Where a warp's lines adjoin, it compares whole [passages](crate::passage).

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Hexadecimal};
use super::form::{Columns, Form, Head};
use super::lines::PADDING;
use super::operands::OperandParser;
use super::prefix::{self, Run, replay_marker};
use super::structure::structure;
use crate::passage::{Draft, Found, Moving, Passages, Whose};
use warpclock_trace::build::{Needs, Recorder, Sites};
use warpclock_trace::limits::INSTRUCTIONS_PER_PC;

/// The last form, when there is none to guess from.
const NO_FORM: usize = usize::MAX;

pub(super) struct Parser<'a> {
    sites: &'a Sites,
    /// Whether the prefix says whose line it is, or only repeats what the grouping says.
    raw: bool,
    forms: Vec<Form>,
    /// The latest form at each pc.
    by_pc: FxHashMap<u32, u32>,
    last: usize,
    run: Run,
    passages: Passages<Hexadecimal>,
    operands: OperandParser,
}

/// Parses whole lines with their [`PADDING`], up to the first that is wrong. A parser must be given the same
/// recorder each time.
pub(super) fn parse(
    parser: &mut Parser,
    text: &[u8],
    columns: Columns,
    recorder: &mut Recorder,
) -> Result<(), String> {
    if columns.prefix == 0 {
        return parse_bare(parser, text, columns, recorder);
    }
    let mut start = 0;
    let lines = memchr::memchr_iter(b'\n', text).map(|end| std::mem::replace(&mut start, end + 1)..end + 1);
    parse_prefixed(parser, text, lines, columns, recorder)
}

/// Like [`parse`], for these `lines` of the text, whose instructions have prefixes.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn parse_prefixed<L: Iterator<Item = Range<usize>>>(
    parser: &mut Parser,
    text: &[u8],
    lines: L,
    columns: Columns,
    recorder: &mut Recorder,
) -> Result<(), String> {
    let (mut lines, mut run) = (lines.peekable(), std::mem::take(&mut parser.run));
    while let Some(first) = lines.next() {
        let mut rest = Cursor(&text[first.start..]);
        if structure(&mut rest, recorder)? {
            continue;
        }
        let (switch, is_whole) = prefix::read(&mut rest, columns)?;
        if parser.raw && columns.prefix > 0 {
            recorder.mark(switch);
            parser.last = NO_FORM;
        }
        let skipped = text.len() - rest.0.len() - first.start;
        parse_bare(parser, run.gather(text, first, (skipped, is_whole), &mut lines), columns, recorder)?;
    }
    parser.run = run;
    Ok(())
}

/// Like [`parse`], once any prefixes are gone.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn parse_bare(
    parser: &mut Parser,
    text: &[u8],
    columns: Columns,
    recorder: &mut Recorder,
) -> Result<(), String> {
    parser.parse(text, columns, recorder)
}

impl<'a> Parser<'a> {
    pub fn new(sites: &'a Sites, raw: bool) -> Self {
        let (forms, by_pc, run, passages, operands) = Default::default();
        Self { sites, raw, forms, by_pc, last: NO_FORM, run, passages, operands }
    }

    #[inline(always)]
    fn parse(&mut self, text: &[u8], columns: Columns, recorder: &mut Recorder) -> Result<(), String> {
        let mut text = Cursor(text);
        self.passages.renew(self.forms.iter_mut().map(|form| &mut form.start));
        while text.0.len() > PADDING {
            let Some(mask) = self.identify(&mut text, columns, recorder)? else { continue };
            match self.passages.repeat(&mut self.forms[self.last].start, mask, &mut text.0, recorder) {
                Found::Repeated(form) => self.last = form,
                Found::Wanted => text = self.learn(text, mask, columns, recorder)?,
                Found::Nothing => self.record(&mut text, mask, recorder)?,
            }
        }
        Ok(())
    }

    /// Makes the form of the line at `text` the last, and gives its mask. Other lines are consumed.
    #[inline(always)]
    fn identify(
        &mut self,
        text: &mut Cursor,
        columns: Columns,
        recorder: &mut Recorder,
    ) -> Result<Option<u32>, String> {
        let guess = self.forms.get(self.last).map_or(0, |form| form.next[0] as usize);
        let found = match self.forms.get_mut(guess).and_then(|form| form.template.mask(text.0)) {
            Some(mask) => Some((guess, mask)),
            None => self.find(text, columns, recorder)?,
        };
        self.last = found.map_or(self.last, |(number, _)| number);
        Ok(found.map(|(_, mask)| mask))
    }

    /// Records the line at `text`, which has the last form, and moves to the next.
    #[inline(always)]
    fn record(&mut self, text: &mut Cursor, mask: u32, recorder: &mut Recorder) -> Result<(), String> {
        let form = &mut self.forms[self.last];
        if let Some(needs) = form.tail {
            text.0 = &text.0[form.template.length - 1..];
            self.operands.parse(&form.known, needs, mask, text, recorder)?;
        } else {
            text.0 = &text.0[form.template.length..];
            recorder.plain(&form.known, mask);
            self.passages.note(&mut form.start, mask);
        }
        recorder.lines += 1;
        Ok(())
    }

    /// Records lines from one that has the last form, and makes a passage of them. Returns the rest.
    #[inline(never)]
    fn learn<'t>(
        &mut self,
        mut text: Cursor<'t>,
        mut mask: u32,
        columns: Columns,
        recorder: &mut Recorder,
    ) -> Result<Cursor<'t>, String> {
        let mut draft = Draft::new();
        loop {
            let (start, last) = (text.0, self.last);
            self.record(&mut text, mask, recorder)?;
            if !self.add_line(&mut draft, &start[..start.len() - text.0.len()], mask, recorder)
                || text.0.len() <= PADDING
            {
                break;
            }
            let Some(next) = self.identify(&mut text, columns, recorder)? else { break };
            if !draft.goes_on(self.forms[self.last].pc) {
                self.last = last;
                break;
            }
            mask = next;
        }
        self.passages.keep(draft, &mut self.forms, |form| &mut form.start, recorder);
        Ok(text)
    }

    /// Adds the line that was recorded last to a passage, if it can be in one.
    fn add_line(&mut self, draft: &mut Draft, line: &[u8], mask: u32, recorder: &mut Recorder) -> bool {
        let form = &self.forms[self.last];
        let tail = (form.tail == Some(Needs::Addresses)).then(|| Cursor(&line[form.template.length - 1..]));
        let whose = Whose { form: self.last, pc: form.pc, mask };
        let loose = form.template.mask_at().filter(|_| form.start.is_loose());
        if loose.is_some_and(|at| draft.add_loose(line, whose, &form.known, at)) {
            return true;
        }
        let moving = tail.and_then(|tail| self.operands.moving(mask, tail)).map(|(address, rest)| {
            let end = line.len() - rest.0.len();
            let count = line[..end].iter().rev().take(8).take_while(|byte| byte.is_ascii_hexdigit()).count();
            let upper = address >> (4 * count) << (4 * count);
            Moving { known: &form.known, lanes: &self.operands.lanes, digits: end - count..end, upper }
        });
        draft.add(line, whose, moving, recorder)
    }

    /// The form and the mask of the line at `text`, when the first guess is wrong. Other lines are consumed.
    #[inline(never)]
    fn find(
        &mut self,
        text: &mut Cursor,
        columns: Columns,
        recorder: &mut Recorder,
    ) -> Result<Option<(usize, u32)>, String> {
        let guess = self.forms.get(self.last).map_or(0, |form| form.next[1] as usize);
        let found = match self.forms.get_mut(guess).and_then(|form| form.template.mask(text.0)) {
            Some(mask) => Some((guess, mask)),
            None if columns.prefix == 0 && structure(text, recorder)? => {
                while text.0.len() > PADDING && structure(text, recorder)? {}
                None
            }
            None => self.look_up(text, columns, recorder)?,
        };
        if let (Some((number, _)), Some(last)) = (found, self.forms.get_mut(self.last)) {
            last.next = [number as u32, last.next[0]];
        }
        Ok(found)
    }

    fn look_up(
        &mut self,
        text: &mut Cursor,
        columns: Columns,
        recorder: &mut Recorder,
    ) -> Result<Option<(usize, u32)>, String> {
        let mut rest = *text;
        let head = Head::read(&mut rest, columns);
        let (mut candidate, mut tried) =
            (head.as_ref().ok().and_then(|head| self.by_pc.get(&head.pc).copied()), 0);
        while let Some(number) = candidate {
            let form = &mut self.forms[number as usize];
            if let Some(mask) = form.template.mask(text.0) {
                return Ok(Some((number as usize, mask)));
            }
            (candidate, tried) = (form.other, tried + 1);
        }
        // Replay markers never have a source line, so they are told by their opcode alone.
        if let Some(mark) = text.words().take(5).find_map(replay_marker) {
            recorder.mark(mark);
            text.line();
            recorder.lines += 1;
            return Ok(None);
        }
        let head = head?;
        if tried >= INSTRUCTIONS_PER_PC {
            return Err(format!("pc {:04x} is over the limit of {tried} different instructions", head.pc));
        }
        let form = Form::parse(*text, &head, rest, self.sites)?;
        let number = self.forms.len();
        // A mask that is not written with eight digits would need a form for each of its values.
        let kept = self.by_pc.insert(head.pc, number as u32);
        if let Some(stale) = kept.filter(|_| form.template.mask_at().is_none()).map(|kept| kept as usize)
            && self.forms[stale].known == form.known
        {
            self.by_pc.insert(head.pc, stale as u32);
            self.forms[stale] = Form { other: self.forms[stale].other, ..form };
            return Ok(Some((stale, head.mask)));
        }
        self.forms.push(Form { other: kept, ..form });
        Ok(Some((number, head.mask)))
    }
}
