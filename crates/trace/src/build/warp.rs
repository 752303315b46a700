//! One warp as it is built: what is dropped of its instructions, and what is noted of the rest.

use super::flag_log::{Kind, Touch};
use super::held::{Held, Round, Verdict, may_repeat};
use super::output::Output;
use super::phrases::Said;
use super::record::{Item, Items, Record, split_off};
use super::role::{NONE, Role};
use super::segments::Segments;
use crate::Operand;
use crate::stream::MbarrierOperand;

/// After a fence, this many plain stores may be signals.
const FENCED_STORES: u8 = 2;
/// An atomic's result may decide what a warp does to a flag this many instructions later.
const GATE_REACH: u64 = 32;

/// Where a warp is in the grid.
#[derive(Clone, Copy)]
pub(super) struct Whose {
    pub block: u64,
    pub warp: u8,
    /// Its block's rank, if the trace tells it.
    pub rank: Option<u8>,
}

#[derive(Default)]
pub(super) struct Warp {
    pub segments: Segments,
    held: Held,
    /// The lanes that have executed an `EXIT`.
    pub exited: u32,
    in_replay: bool,
    /// The line of a replay region that has had no wait so far, and of the first that ended so.
    replay: Option<u64>,
    replay_without_wait: Option<u64>,
    /// How many instructions that reach flags have been written.
    ordinal: u32,
    fenced_stores: u8,
    /// The word and the ordinal of its last atomic with a result, and how many instructions came before.
    atomic: Option<(u64, u32, u64)>,
}

impl Warp {
    /// Adds instructions, and takes their items off `items`.
    #[inline(always)]
    pub fn extend(
        &mut self,
        mut records: &[Record],
        items: &mut &[Item],
        encoded: &[u8],
        whose: Whose,
        output: &mut Output,
    ) {
        output.warp_instructions += records.len() as u64;
        while let [record, rest @ ..] = records {
            if self.held.records.is_empty() && record.site.role.is_ordinary() {
                records = self.segments.write_ordinary(records, items, encoded, output);
                continue;
            }
            self.add(record, split_off(items, record), encoded, whose, output);
            records = rest;
        }
    }

    #[inline(always)]
    fn add(&mut self, record: &Record, items: &[Item], encoded: &[u8], whose: Whose, output: &mut Output) {
        if self.held.records.is_empty() && !may_repeat(record) {
            return self.write(record, items, encoded, None, whose, output);
        }
        let role = record.site.role;
        if matches!(role, Role::Wait | Role::Test) || role.may_poll() {
            self.replay = None;
        }
        match self.held.judge(record, items) {
            Verdict::Joins => self.held.push(record, items, encoded),
            verdict => self.hold(verdict, record, items, encoded, whose, output),
        }
    }

    /// Adds the instructions of a phrase. Those that need more than to be written are spelt out in `scratch`.
    #[inline(always)]
    pub fn extend_said(&mut self, said: &Said, scratch: &mut Items, whose: Whose, output: &mut Output) {
        let (before, mut at) = (&said.phrase.before, said.part.start);
        while at < said.part.end {
            let end = said.plain_until(at);
            let stores = before[end].stores - before[at].stores;
            if end > at && self.held.records.is_empty() && (stores == 0 || self.fenced_stores == 0) {
                self.segments.write_said(said, at..end, output);
                output.warp_instructions += (end - at) as u64;
                (self.ordinal, at) = (self.ordinal.wrapping_add(stores), end);
            } else {
                let record = said.spell_out(at, scratch);
                self.add(&record, &scratch.all, &scratch.encoded, whose, output);
                output.warp_instructions += 1;
                at += 1;
            }
        }
    }

    /// Ends what is held, as `verdict` says, and then holds or writes the instruction.
    fn hold(
        &mut self,
        verdict: Verdict,
        record: &Record,
        items: &[Item],
        encoded: &[u8],
        whose: Whose,
        output: &mut Output,
    ) {
        match verdict {
            // The two records of a copy are one instruction, but the rounds of a loop were executed.
            Verdict::Repeats(_) if record.site.role == Role::Copy => {
                output.warp_instructions -= 1;
                self.held.clear();
            }
            Verdict::Repeats(place) => self.drop_round(place, whose, output),
            _ => self.release(self.held.records.len(), whose, output),
        }
        if may_repeat(record) {
            self.held.is_replayed = self.in_replay;
            self.held.push(record, items, encoded)
        } else {
            self.write(record, items, encoded, None, whose, output)
        }
    }

    /// Drops what is held from `place` on, and writes the rest.
    fn drop_round(&mut self, place: usize, whose: Whose, output: &mut Output) {
        let mut words = if place == 0 { std::mem::take(&mut self.held.earlier_words) } else { Vec::new() };
        for (at, record, items) in self.held.each().skip(place) {
            output.dropped(record.mask);
            if record.site.role.may_poll() {
                output.flags.repeats(record.site.number);
            }
            if at == place && words.is_empty() {
                words.extend(items.iter().filter_map(Item::word));
            }
        }
        self.release(place, whose, output);
        (self.held.is_repeat, self.held.earlier_words) = (true, words);
    }

    /// Writes the first `count` of the instructions that are held, and forgets all.
    fn release(&mut self, count: usize, whose: Whose, output: &mut Output) {
        let mut held = std::mem::take(&mut self.held);
        let (mut records, mut all) = (&held.records[..count], &held.items.all[..]);
        while let [record, rest @ ..] =
            self.segments.write_ordinary(records, &mut all, &held.items.encoded, output)
        {
            let (place, items) = (count - 1 - rest.len(), split_off(&mut all, record));
            records = rest;
            let (role, is_first) = (record.site.role, place == 0);
            if role == Role::Copy || !may_repeat(record) {
                self.write(record, items, &held.items.encoded, None, whose, output);
                continue;
            }
            let round = Round::of(&held.records[place..]);
            let (is_repeat, is_replayed) = (is_first && held.is_repeat, is_first && held.is_replayed);
            if role.may_poll() {
                match round.closed {
                    _ if !round.decides || round.feeds_back => {}
                    _ if is_repeat || is_replayed => output.flags.repeats(record.site.number),
                    Some(pcs) => output.flags.is_in_loop(record.site.number, pcs),
                    None => {}
                }
                let words = if is_first { &held.earlier_words[..] } else { &[] };
                self.write(record, items, &held.items.encoded, round.decides.then_some(words), whose, output);
            } else if role == Role::Test && !(is_repeat || is_replayed || is_first && round.closed.is_some())
            {
                self.write(record, &[Item::Operand(Operand::Count(0))], &[], None, whose, output);
            } else {
                let may_time_out = !(round.is_tight || is_replayed);
                let marked = items.iter().map(|item| match *item {
                    Item::Operand(Operand::Mbarrier(wait)) => {
                        Item::Operand(Operand::Mbarrier(MbarrierOperand { may_time_out, ..wait }))
                    }
                    other => other,
                });
                self.write(record, &Vec::from_iter(marked), &[], None, whose, output);
            }
        }
        held.clear();
        held.earlier_words.clear();
        self.held = Held { is_repeat: false, ..held };
    }

    /// `polled` is given if a branch depends on what the instruction read, with the words of earlier rounds.
    #[inline]
    fn write(
        &mut self,
        record: &Record,
        items: &[Item],
        encoded: &[u8],
        polled: Option<&[u64]>,
        whose: Whose,
        output: &mut Output,
    ) {
        self.segments.write(record, items, encoded, whose.rank, output);
        match record.site.role {
            Role::Exit => self.exited |= record.mask,
            Role::Fence if record.mask != 0 => self.fenced_stores = FENCED_STORES,
            role if role.reaches_flags() => {
                if role != Role::PlainStore || self.fenced_stores > 0 {
                    self.log(record, items, polled, whose, output);
                }
                self.ordinal = self.ordinal.wrapping_add(1);
            }
            _ => {}
        }
    }

    fn log(
        &mut self,
        record: &Record,
        items: &[Item],
        polled: Option<&[u64]>,
        whose: Whose,
        output: &mut Output,
    ) {
        let (site, now) = (record.site, self.segments.instructions);
        let kind = match (site.role, polled) {
            (Role::Poll, None) => return,
            (Role::Poll, _) => Kind::Read,
            (Role::Swap, Some(_)) => Kind::Swap,
            (Role::Update, _) => Kind::Update,
            _ => Kind::Store,
        };
        self.fenced_stores -= u8::from(site.role == Role::PlainStore && record.mask != 0);
        let own = Vec::from_iter(items.iter().filter_map(Item::word));
        let words = polled.filter(|earlier| !earlier.is_empty()).unwrap_or(&own);
        let gate = self.atomic.filter(|&(.., then)| words.len() == 1 && now - then <= GATE_REACH);
        let (Whose { block, warp, .. }, ordinal) = (whose, self.ordinal);
        for &word in words {
            let gate = gate.map(|(word, ordinal, _)| (word, ordinal));
            output.flags.add(Touch { word, block, warp, ordinal, kind, site: site.number, gate });
            if kind == Kind::Update && site.destination != NONE {
                self.atomic = Some((word, ordinal, now));
            }
        }
    }

    pub fn begin_replay(&mut self, line: u64) {
        self.end_replay();
        (self.replay, self.in_replay) = (Some(line), true);
    }

    pub fn end_replay(&mut self) {
        self.replay_without_wait = self.replay_without_wait.or(self.replay.take());
        self.in_replay = false;
    }

    /// Ends the stream. Returns the line of a replay region that had no wait.
    pub fn finish(&mut self, whose: Whose, output: &mut Output) -> Option<u64> {
        if !self.held.records.is_empty() {
            self.release(self.held.records.len(), whose, output);
        }
        self.segments.finish(output);
        self.end_replay();
        self.replay_without_wait.take()
    }

    /// Makes it ready for another warp, keeping its buffers.
    pub fn reset(&mut self) {
        self.segments.reset();
        (self.exited, self.ordinal, self.fenced_stores, self.atomic) = (0, 0, 0, None);
    }
}
