//! Parsing one piece of a text trace.
//!
//! Nearly every line repeats an earlier one but for its addresses, and follows the line that it followed
//! then. So the parser first compares the text with that guess, and reads fields only where it differs.

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, key_value, quoted, triple};
use super::form::{Columns, Form, Head};
use super::operands::OperandParser;
use warpclock_trace::build::{Mark, Membership, Recorder, Sites};
use warpclock_trace::limits::INSTRUCTIONS_PER_PC;

pub(super) struct Parser<'a> {
    sites: &'a Sites,
    /// Whether the prefix says whose line it is, or only repeats what the grouping says.
    raw: bool,
    forms: Vec<Form>,
    /// The latest form at each pc.
    by_pc: FxHashMap<u32, u32>,
    last: usize,
    operands: OperandParser,
}

impl<'a> Parser<'a> {
    pub fn new(sites: &'a Sites, raw: bool) -> Self {
        let operands = OperandParser::default();
        Self { sites, raw, forms: Vec::new(), by_pc: FxHashMap::default(), last: 0, operands }
    }

    /// Parses whole lines, up to the first that is wrong.
    pub fn parse(&mut self, text: &[u8], columns: Columns, recorder: &mut Recorder) -> Result<(), String> {
        let mut text = Cursor(text);
        while !text.0.is_empty() {
            if let Some(form) = self.find(&mut text, columns, recorder)? {
                self.instruction(form, &mut text, recorder)?;
            }
            recorder.lines += 1;
        }
        Ok(())
    }

    /// The form of the line at `text`, which is left after the prefix. Other lines are consumed.
    #[inline]
    fn find(
        &mut self,
        text: &mut Cursor,
        columns: Columns,
        recorder: &mut Recorder,
    ) -> Result<Option<usize>, String> {
        if columns.prefix > 0 {
            if structure(text, recorder)? {
                return Ok(None);
            }
            let switch = prefix(text, columns)?;
            if self.raw {
                recorder.mark(switch);
            }
        }
        let guess = self.forms.get(self.last).map_or(0, |form| form.next as usize);
        if self.forms.get(guess).is_some_and(|form| text.0.starts_with(&form.text)) {
            return Ok(Some(guess));
        }
        if columns.prefix == 0 && structure(text, recorder)? {
            return Ok(None);
        }
        let found = self.look_up(text, columns, recorder)?;
        if let (Some(found), Some(last)) = (found, self.forms.get_mut(self.last)) {
            last.next = found as u32;
        }
        Ok(found)
    }

    fn look_up(
        &mut self,
        text: &mut Cursor,
        columns: Columns,
        recorder: &mut Recorder,
    ) -> Result<Option<usize>, String> {
        let mut rest = *text;
        let head = Head::read(&mut rest, columns);
        let (mut candidate, mut tried) =
            (head.as_ref().ok().and_then(|head| self.by_pc.get(&head.pc).copied()), 0);
        let mask_end = text.0.len() - rest.0.len();
        while let (Some(number), Ok(head)) = (candidate, &head) {
            let form = &mut self.forms[number as usize];
            let same_line = || !columns.source_line || Cursor(&form.text).signed() == Cursor(text.0).signed();
            if form.mask_end == mask_end && rest.0.starts_with(&form.text[mask_end..]) && same_line() {
                form.text[..mask_end].copy_from_slice(&text.0[..mask_end]);
                form.mask = head.mask;
                return Ok(Some(number as usize));
            }
            (candidate, tried) = (form.other, tried + 1);
        }
        // Replay markers never have a source line, so they are told by their opcode alone.
        if let Some(mark) = text.words().take(5).find_map(replay_marker) {
            recorder.mark(mark);
            text.line();
            return Ok(None);
        }
        let head = head?;
        if tried >= INSTRUCTIONS_PER_PC {
            return Err(format!("pc {:04x} is over the limit of {tried} different instructions", head.pc));
        }
        let form = Form::parse(*text, &head, rest, self.sites)?;
        let number = self.forms.len();
        self.forms.push(Form { other: self.by_pc.insert(head.pc, number as u32), ..form });
        Ok(Some(number))
    }

    #[inline]
    fn instruction(
        &mut self,
        number: usize,
        text: &mut Cursor,
        recorder: &mut Recorder,
    ) -> Result<(), String> {
        self.last = number;
        let form = &self.forms[number];
        if let Some(needs) = form.tail {
            text.0 = &text.0[form.text.len() - 1..];
            self.operands.parse(&form.known, needs, form.mask, text, recorder)?;
            text.line();
        } else {
            text.0 = &text.0[form.text.len()..];
            recorder.plain(&form.known, form.mask);
        }
        Ok(())
    }
}

fn replay_marker(word: &[u8]) -> Option<Mark> {
    match word {
        b"REPLAY_START" => Some(Mark::ReplayStart),
        b"REPLAY_END" => Some(Mark::ReplayEnd),
        _ => None,
    }
}

/// Reads the columns that say whose line it is.
#[inline]
fn prefix(text: &mut Cursor, columns: Columns) -> Result<Mark, String> {
    let mut numbers = [0; 13];
    for (index, number) in numbers[..columns.prefix].iter_mut().enumerate() {
        // Replay markers lack the two columns of the SM.
        let is_marker = |text: Cursor| text.words().take(4).any(|word| replay_marker(word).is_some());
        match text.need(Cursor::small, "a block or warp number") {
            Ok(found) => *number = found,
            Err(_) if matches!(index, 1 | 5 | 12) && is_marker(*text) => break,
            Err(cause) => return Err(cause),
        }
    }
    text.skip_blanks();
    let [x, y, z, warp, _, _, _, cluster_x, cluster_y, cluster_z, rank, ..] = numbers;
    let cluster =
        (columns.prefix >= 11).then_some(Membership { position: [cluster_x, cluster_y, cluster_z], rank });
    Ok(Mark::Switch { block: [x, y, z], warp, cluster })
}

/// Consumes the line at `text` unless it is an instruction.
#[inline]
fn structure(text: &mut Cursor, recorder: &mut Recorder) -> Result<bool, String> {
    text.skip_blanks();
    match text.0 {
        [b'\n', rest @ ..] => text.0 = rest,
        [b'c', b'l', ..] => setting(text.line(), recorder)?,
        [first, ..] if first.is_ascii_hexdigit() => return Ok(false),
        _ => setting(text.line(), recorder)?,
    }
    Ok(true)
}

fn setting(line: &[u8], recorder: &mut Recorder) -> Result<(), String> {
    let line = line.trim_ascii();
    let mark = match (line, key_value(line)) {
        (b"#BEGIN_TB", _) => Some(Mark::BeginBlock),
        (b"#END_TB", _) => Some(Mark::EndBlock),
        ([] | [b'#', ..], _) | (_, Some((b"cluster id", _))) => return Ok(()),
        (_, Some((b"warp", value))) => Cursor(value).small().map(Mark::Warp),
        (_, Some((b"insts", value))) => Cursor(value).decimal().map(Mark::Length),
        (_, Some((b"thread block", value))) => triple(value).map(Mark::Block),
        (_, Some((b"cluster cta", value))) => triple(value).map(Mark::ClusterPosition),
        (_, Some((b"cluster rank", value))) => Cursor(value).small().map(Mark::ClusterRank),
        _ => None,
    };
    recorder.mark(mark.ok_or_else(|| format!("cannot read {} as a line of a trace", quoted(line)))?);
    Ok(())
}
