//! Drops what a trace repeats only because of how it was recorded.
//!
//! A polling loop runs as often as the tracer was slow, so only one round is kept: the last that the trace
//! has, which with `SPINLOCK_HANDLING_MODE=1` is a round that failed. `LDGSTS` is recorded once for each of
//! its addresses, and the second is the global one.

use std::ops::Range;

use super::record::{Item, Items, Record};
use super::role::{NONE, Role};

/// The most instructions in one round of a polling loop; and in one that backs off and sleeps.
const ROUND: usize = 32;
const SLEEPING_ROUND: usize = 80;
/// The most flags that one round looks at with different instructions.
const POLLS: usize = 3;

/// Instructions held back until it is known whether they are repeated.
#[derive(Default)]
pub(super) struct Held {
    pub records: Vec<Record>,
    pub items: Items,
    /// They followed a round that was dropped, or are in a replay region.
    pub is_repeat: bool,
    pub is_replayed: bool,
    /// The words that the first of them polled in earlier rounds: lanes drop out as they succeed.
    pub earlier_words: Vec<u64>,
}

/// What an instruction means for those that are held.
pub(super) enum Verdict {
    /// It starts again the round that began at this place.
    Repeats(usize),
    /// It may be part of the round.
    Joins,
    /// They were no repeat.
    Releases,
}

/// Whether an instruction may turn out to be repeated.
#[inline(always)]
pub(super) fn may_repeat(record: &Record) -> bool {
    (matches!(record.site.role, Role::Copy | Role::Wait | Role::Test) || record.site.role.may_poll())
        && record.mask != 0
}

/// What follows a poll, as far as it is held.
#[derive(Default)]
pub(super) struct Round {
    /// A comparison of what was read comes before a branch.
    pub decides: bool,
    /// The pcs of the loop that a branch closes around the poll.
    pub closed: Option<Range<u32>>,
    /// That branch is the first, and nothing is compared before it: only success ends the loop.
    pub is_tight: bool,
    /// That branch was not taken, nor was another to the same place: what polls next is no round of this loop.
    has_ended: bool,
    /// What was read changes the registers of the poll itself, as in a loop that swaps in a new maximum.
    pub feeds_back: bool,
}

impl Round {
    pub fn of(records: &[Record]) -> Self {
        let (mut round, poll) = (Self::default(), records[0].site);
        // The registers that depend on what was read.
        let mut tainted = [false; 256];
        let (mut compared, mut counted, mut branches) = (false, false, 0);
        for (index, Record { site, mask, .. }) in records.iter().enumerate() {
            let reads = site.sources.iter().any(|&source| source != NONE && tainted[usize::from(source)]);
            match site.role {
                Role::Branch => {
                    round.decides |= compared;
                    match (site.loops_over(poll.pc), &round.closed) {
                        (Some(start), None) => {
                            (round.closed, round.has_ended) = (Some(start..site.pc), *mask == 0);
                            round.is_tight = branches == 0 && !counted;
                        }
                        (Some(start), Some(pcs)) if start == pcs.start => round.has_ended &= *mask == 0,
                        _ => {}
                    }
                    branches += 1;
                }
                Role::Compare => (compared, counted) = (compared || reads, true),
                _ if index == 0 => tainted
                    .iter_mut()
                    .skip(site.destination.into())
                    .take(site.extent.into())
                    .for_each(|it| *it = true),
                _ if *mask != 0 => tainted[usize::from(site.destination)] = reads,
                _ => {}
            }
        }
        let is_fed =
            |&source: &u8| source != NONE && source != poll.destination && tainted[usize::from(source)];
        Self { feeds_back: poll.sources.iter().any(is_fed), ..round }
    }
}

impl Held {
    /// Each record's place and items.
    pub fn each(&self) -> impl Iterator<Item = (usize, &Record, &[Item])> {
        let mut items = &self.items.all[..];
        self.records
            .iter()
            .enumerate()
            .map(move |(place, record)| (place, record, super::record::split_off(&mut items, record)))
    }

    /// Whether those from `place` on are few enough to be one round.
    fn is_short(&self, place: usize) -> bool {
        let round = &self.records[place..];
        round.len() <= ROUND || round.iter().any(|record| record.site.role == Role::Sleep)
    }

    #[inline(always)]
    pub fn judge(&self, record: &Record, items: &[Item]) -> Verdict {
        let Some(first) = self.records.first() else { return Verdict::Releases };
        let (role, again) = (record.site.role, first.site == record.site);
        match first.site.role {
            Role::Copy if again && first.mask == record.mask => Verdict::Repeats(0),
            Role::Copy => Verdict::Releases,
            Role::Wait | Role::Test if may_repeat(record) => self.judge_wait(record, items),
            _ if role.may_poll() && record.mask != 0 => self.judge_poll(record, items),
            _ if again || self.records.len() >= SLEEPING_ROUND => Verdict::Releases,
            _ if role.is_quiet() || record.mask == 0 => Verdict::Joins,
            _ => Verdict::Releases,
        }
    }

    #[inline(never)]
    fn judge_wait(&self, record: &Record, items: &[Item]) -> Verdict {
        let [first, rest @ ..] = &self.records[..] else { return Verdict::Releases };
        let role = record.site.role;
        // The compiler tries once in line, and moves the loop for the further tries elsewhere.
        let is_retry = || !rest.is_empty() && rest.iter().all(|between| between.site.role == Role::Branch);
        if !matches!(role, Role::Wait | Role::Test) || self.items.all[..first.items as usize] != *items {
            Verdict::Releases
        } else if (first.site == record.site || is_retry())
            && self.is_short(0)
            && !Round::of(&self.records).has_ended
        {
            Verdict::Repeats(0)
        } else if (first.site.role, role) == (Role::Wait, Role::Test) && rest.len() < ROUND {
            Verdict::Joins
        } else {
            Verdict::Releases
        }
    }

    #[inline(never)]
    fn judge_poll(&self, record: &Record, items: &[Item]) -> Verdict {
        let mut words = items.iter().filter(|item| item.word().is_some()).peekable();
        let (has_words, mut polls) = (words.peek().is_some(), 0);
        for (place, held, own) in
            self.each().filter(|(_, held, _)| held.site.role.may_poll() && held.mask != 0)
        {
            let is_round = || {
                let round = Round::of(&self.records[place..]);
                round.decides && !round.feeds_back && !round.has_ended && self.is_short(place)
            };
            // The compiler may give the first round a load of its own. Another swap may be a release.
            let is_alike = held.site == record.site || [held.site.role, record.site.role] == [Role::Poll; 2];
            if has_words && is_alike && words.clone().all(|word| own.contains(word)) && is_round() {
                return Verdict::Repeats(place);
            }
            polls += if held.site == record.site { POLLS } else { 1 };
        }
        if polls < POLLS && self.records.len() < ROUND { Verdict::Joins } else { Verdict::Releases }
    }

    #[inline(always)]
    pub fn push(&mut self, record: &Record, items: &[Item], encoded: &[u8]) {
        self.records.push(*record);
        items.iter().for_each(|&item| self.items.copy(item, encoded, 0));
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.items.clear();
    }
}
