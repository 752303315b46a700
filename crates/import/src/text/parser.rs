//! Parsing one piece of a text trace.
//!
//! Nearly every line repeats an earlier one but for its addresses, and follows the line that it followed
//! then. So the parser first compares the text with that guess, and reads fields only where it differs.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cursor::{Cursor, key_value, quoted, triple};
use super::form::{Columns, Form, Head};
use super::operands::OperandParser;
use super::passage;
use warpclock_trace::build::{Mark, Membership, Recorder, Sites};
use warpclock_trace::limits::INSTRUCTIONS_PER_PC;

/// In a raw trace, this many warps are told apart in guessing what comes next.
const WARPS: usize = 1 << 13;

pub(super) struct Parser<'a> {
    sites: &'a Sites,
    /// Whether the prefix says whose line it is, or only repeats what the grouping says.
    raw: bool,
    forms: Vec<Form>,
    /// The latest form at each pc.
    by_pc: FxHashMap<u32, u32>,
    last: usize,
    /// In a raw trace, each warp's last form, and the place there of the warp whose line came last.
    last_by_warp: Vec<u32>,
    warp: usize,
    passage_bytes: usize,
    operands: OperandParser,
}

impl<'a> Parser<'a> {
    pub fn new(sites: &'a Sites, raw: bool) -> Self {
        let (forms, by_pc, operands) = Default::default();
        let last_by_warp = vec![0; if raw { WARPS } else { 0 }];
        Self { sites, raw, forms, by_pc, last: 0, last_by_warp, warp: 0, passage_bytes: 0, operands }
    }

    /// Parses whole lines, up to the first that is wrong.
    pub fn parse(&mut self, text: &[u8], columns: Columns, recorder: &mut Recorder) -> Result<(), String> {
        let (mut text, mut whose) = (Cursor(text), &[][..]);
        while !text.0.is_empty() {
            if columns.prefix > 0 && !self.prefix(&mut text, &mut whose, columns, recorder)? {
                recorder.lines += 1;
                continue;
            }
            let guess = self.forms.get(self.last).map_or(0, |form| form.next[0] as usize);
            let found = match self.forms.get_mut(guess).and_then(|form| form.template.mask(text.0)) {
                Some(mask) => Some((guess, mask)),
                None => self.find(&mut text, columns, recorder)?,
            };
            if let Some((number, mask)) = found {
                self.last = number;
                let form = &self.forms[number];
                if let Some(needs) = form.tail {
                    text.0 = &text.0[form.template.length - 1..];
                    self.operands.parse(&form.known, needs, mask, &mut text, recorder)?;
                } else {
                    text.0 = self.plain_lines(text.0, mask, columns.prefix == 0, recorder);
                    continue;
                }
            }
            recorder.lines += 1;
        }
        Ok(())
    }

    /// Records the line at the start of `text`, which has the last form and no operands. If lines `adjoin`,
    /// goes on with those like it, as far as a branch. Returns the rest.
    #[inline(never)]
    fn plain_lines<'t>(
        &mut self,
        text: &'t [u8],
        mut mask: u32,
        adjoin: bool,
        recorder: &mut Recorder,
    ) -> &'t [u8] {
        let (forms, first, mut rest) = (&mut self.forms[..], self.last, text);
        if let Some(last) = forms[first].start.repeat(&mut rest, recorder) {
            self.last = last;
            return rest;
        }
        let (mut number, mut lines) = (first, 0);
        loop {
            let form = &forms[number];
            rest = &rest[form.template.length..];
            recorder.plain(&form.known, mask);
            lines += 1;
            let (goes_on, next) =
                (adjoin && !form.branches && lines < passage::LONGEST, form.next[0] as usize);
            let following = &mut forms[next];
            if !goes_on || following.tail.is_some() || following.branches {
                break;
            }
            let Some(found) = following.template.mask(rest) else { break };
            (number, mask) = (next, found);
        }
        forms[first].start.learn(
            &text[..text.len() - rest.len()],
            lines,
            number,
            recorder,
            &mut self.passage_bytes,
        );
        self.last = number;
        recorder.lines += lines as u64;
        rest
    }

    /// Takes the prefix of an instruction, and keeps its text in `whose`; or takes any other line, and
    /// returns false.
    #[inline(never)]
    fn prefix<'t>(
        &mut self,
        text: &mut Cursor<'t>,
        whose: &mut &'t [u8],
        columns: Columns,
        recorder: &mut Recorder,
    ) -> Result<bool, String> {
        if let Some(rest) = text.0.strip_prefix(*whose).filter(|_| !whose.is_empty()) {
            text.0 = rest;
            return Ok(true);
        }
        if structure(text, recorder)? {
            return Ok(false);
        }
        let start = text.0;
        let (switch, is_whole) = prefix(text, columns)?;
        *whose = &start[..if is_whole { start.len() - text.0.len() } else { 0 }];
        if let Mark::Switch { block, warp, .. } = switch
            && self.raw
        {
            recorder.mark(switch);
            self.last_by_warp[self.warp] = self.last as u32;
            self.warp = FxBuildHasher.hash_one((block, warp)) as usize % WARPS;
            self.last = self.last_by_warp[self.warp] as usize;
        }
        Ok(true)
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
            None if columns.prefix == 0 && structure(text, recorder)? => None,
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
        if let Some(stale) = kept.filter(|_| !form.template.takes_any_mask()).map(|kept| kept as usize)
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

fn replay_marker(word: &[u8]) -> Option<Mark> {
    match word {
        b"REPLAY_START" => Some(Mark::ReplayStart),
        b"REPLAY_END" => Some(Mark::ReplayEnd),
        _ => None,
    }
}

/// Reads the columns that say whose line it is, and says whether all were there, each with a blank after it.
#[inline]
fn prefix(text: &mut Cursor, columns: Columns) -> Result<(Mark, bool), String> {
    let (mut numbers, mut is_whole) = ([0; 13], true);
    for (index, number) in numbers[..columns.prefix].iter_mut().enumerate() {
        // Replay markers lack the two columns of the SM.
        let is_marker = |text: Cursor| text.words().take(4).any(|word| replay_marker(word).is_some());
        match text.need(Cursor::column, "a block or warp number") {
            Ok(found) => *number = found,
            Err(_) if matches!(index, 1 | 5 | 12) && is_marker(*text) => {
                is_whole = false;
                break;
            }
            Err(cause) => return Err(cause),
        }
    }
    is_whole &= text.0.first() == Some(&b' ');
    text.skip_blanks();
    let [x, y, z, warp, _, _, _, cluster_x, cluster_y, cluster_z, rank, ..] = numbers;
    let cluster =
        (columns.prefix >= 11).then_some(Membership { position: [cluster_x, cluster_y, cluster_z], rank });
    Ok((Mark::Switch { block: [x, y, z], warp, cluster }, is_whole))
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
