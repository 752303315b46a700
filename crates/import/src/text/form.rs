//! The static part of an instruction line, which is parsed once and after that only compared.

use super::cursor::Cursor;
use super::template::Template;
use crate::passage::Start;
use warpclock_trace::Shape;
use warpclock_trace::build::{Known, Needs, Register, Site, Sites};

const MOST_REGISTERS: u64 = 16;

/// What comes before the pc on each line of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Columns {
    /// Those that say whose line it is: block and warp, then perhaps cluster, then perhaps SM.
    /// Grouping takes off all but the last.
    pub prefix: usize,
    pub source_line: bool,
}

impl Columns {
    /// The columns of the first instruction in `text`, since neither the version nor the header fixes them.
    pub fn detect(text: &[u8]) -> Option<Self> {
        text.split(|&byte| byte == b'\n').find_map(Self::of_line)
    }

    /// Counts back from the opcode.
    fn of_line(line: &[u8]) -> Option<Self> {
        Cursor(line).hex()?;
        let words = Vec::from_iter(Cursor(line).words().take(40));
        // A pc or a mask may be in capitals too.
        let is_opcode = |word| {
            Site::is_opcode(word) && Cursor(word).hex().is_none_or(|_| word == b"FADD" || word == b"DADD")
        };
        let opcode = (3..words.len()).find(|&index| is_opcode(words[index]))?;
        let registers =
            words[..opcode].iter().rev().take_while(|word| Register::parse(word).is_some()).count();
        if words[opcode].starts_with(b"REPLAY_") {
            return None;
        }
        match opcode.checked_sub(registers + 3)? {
            prefix @ (0 | 2 | 4 | 6 | 11 | 13) => Some(Self { prefix, source_line: false }),
            before @ (1 | 3 | 5 | 7 | 12 | 14) => Some(Self { prefix: before - 1, source_line: true }),
            _ => None,
        }
    }
}

/// One way in which an instruction's line is spelt.
#[derive(Debug, Clone)]
pub(super) struct Form {
    /// The line from after the prefix to the end of the static part.
    pub template: Template,
    pub known: Known,
    /// What the rest of the line has; `None` if the template runs to its end.
    pub tail: Option<Needs>,
    /// The forms that followed it last time, and the time before that.
    pub next: [u32; 2],
    pub pc: u32,
    pub start: Start,
    /// An earlier form at the same pc.
    pub other: Option<u32>,
}

/// The fields up to the mask.
pub(super) struct Head {
    pub line: u32,
    pub pc: u32,
    pub mask: u32,
}

impl Head {
    #[inline]
    pub fn read(text: &mut Cursor, columns: Columns) -> Result<Self, String> {
        let word = |text: &mut Cursor| u32::try_from(text.hex()?).ok();
        Ok(Self {
            line: if columns.source_line {
                text.need(Cursor::signed, "a source line number")? as u32
            } else {
                0
            },
            pc: text.need(word, "a pc in hexadecimal")?,
            mask: text.need(word, "a lane mask in hexadecimal")?,
        })
    }
}

fn registers(text: &mut Cursor, what: &str) -> Result<Vec<Register>, String> {
    let count = text.need(|text| text.decimal().filter(|&count| count <= MOST_REGISTERS), what)?;
    (0..count).map(|_| text.need(|text| Register::parse(text.word()), "a register")).collect()
}

fn opcode(text: &mut Cursor) -> Option<String> {
    Some(text.word()).filter(|word| Site::is_opcode(word)).map(|word| String::from_utf8_lossy(word).into())
}

impl Form {
    /// Parses the line that begins at `start`, whose head ends at `text`.
    pub fn parse(start: Cursor, head: &Head, mut text: Cursor, sites: &Sites) -> Result<Self, String> {
        let read = |text: Cursor| start.0.len() - text.0.len();
        let mask_end = read(text);
        let mut site = Site { pc: head.pc, line: head.line, ..Site::default() };
        site.destinations = registers(&mut text, "the number of destination registers")?;
        site.opcode = text.need(opcode, "an opcode")?;
        site.sources = registers(&mut text, "the number of source registers")?;
        let rest = tail(&mut site, &mut text)?;
        let known = sites.add(site)?;
        let tail = match rest {
            Rest::Nothing => None,
            Rest::Unused => Some(Needs::Nothing),
            Rest::Operands => Some(known.needs()),
        };
        // With the byte that ends the last field, a longer field cannot pass for it.
        let length = (read(text) + usize::from(tail.is_some())).min(start.0.len());
        let template = Template::new(&start.0[..length], mask_end, head.mask);
        // A pipeline's instruction goes round a few mbarriers and their phases.
        let start =
            if matches!(tail, Some(Needs::Mbarrier(_))) { Start::by_text() } else { Start::default() };
        Ok(Self { template, known, tail, next: [0; 2], pc: head.pc, start, other: None })
    }
}

/// What a line has after its static part.
enum Rest {
    Nothing,
    Unused,
    Operands,
}

/// Reads what is static after the registers.
fn tail(site: &mut Site, text: &mut Cursor) -> Result<Rest, String> {
    let shape = Shape::of(site.op());
    if site.opcode().mnemonic().contains("GMMA") {
        // Newer tracers put a flag before the width, and have at least one immediate after it.
        let has_flag = text.words().take_while(|word| Cursor(word).signed().is_some()).count() > 2;
        site.commits = !has_flag || text.decimal() == Some(1);
    }
    if shape == Shape::Bulk || text.need(Cursor::decimal, "the width of the memory access, or 0")? > 0 {
        return Ok(Rest::Operands);
    }
    site.immediates = std::iter::from_fn(|| text.signed()).take(2).collect();
    Ok(match shape {
        Shape::None if text.words().all(|word| word == b"NoVal") => {
            text.line();
            Rest::Nothing
        }
        // With no addresses, it touches nothing.
        Shape::Memory(_) | Shape::Mbarriers => Rest::Unused,
        _ => Rest::Operands,
    })
}
