//! The loads of one sub-core that wait for answers. They return in order; hits overtake them.

use std::collections::VecDeque;
use std::ops::Range;

use warpclock_engine::Cycle;

use super::mshrs::Mshrs;
use crate::model::time::Stamp;

/// The answers that something waits for.
#[derive(Debug, Clone, Default)]
pub(super) struct Awaited {
    /// Its own requests that are not known to be answered, by token.
    own: Range<u32>,
    /// The last answer so far.
    latest: Stamp,
}

impl Awaited {
    #[inline(always)]
    pub fn new(own: Range<u32>) -> Self {
        Self { own, latest: Stamp::default() }
    }

    /// The last answer, if all have come.
    #[inline(always)]
    pub fn poll(&mut self, mshrs: &Mshrs) -> Option<Stamp> {
        while self.own.start != self.own.end {
            self.latest.raise(mshrs.completion(self.own.start)?);
            self.own.start = self.own.start.wrapping_add(1);
        }
        Some(self.latest)
    }
}

/// A load or an atomic whose data has yet to come.
#[derive(Debug, Clone, Copy)]
pub(in crate::model::sm) struct Miss {
    pub warp: u8,
    /// The scoreboard entry that it holds.
    pub entry: u8,
    /// It belongs to its warp's next group of copies.
    pub copy: bool,
    /// It made requests of its own.
    pub own: bool,
    /// It filled its counter, so the warp waits for it.
    pub stops_warp: bool,
    /// The passes through the banks in which its data is read out, once it is there.
    pub passes: u8,
    pub run: u32,
    pub issued: Cycle,
    /// Under slack, when its warp took it to end; [`NEVER`](warpclock_engine::NEVER) if the warp waits to be told.
    pub guessed: Cycle,
}

#[derive(Debug, Default)]
pub(super) struct Returns {
    /// Each with the number of other loads' requests that it has merged with.
    waiting: VecDeque<(Miss, Awaited, u16)>,
    /// The tokens of those, in the same order.
    merged: VecDeque<u32>,
    /// How many of them the load that is being issued has added.
    joining: u16,
    /// When the latest returns.
    pub returned: Stamp,
}

impl Returns {
    /// Empty, in the same memory.
    pub fn clear(&mut self) {
        self.waiting.clear();
        self.merged.clear();
        self.returned = Stamp::default();
    }

    /// Makes the load that is being issued wait for an earlier request.
    #[inline(always)]
    pub fn merge_with(&mut self, token: u32) {
        self.merged.push_back(token);
        self.joining += 1;
    }

    /// The tokens that it has merged with.
    #[inline(always)]
    pub fn joined(&self) -> impl Iterator<Item = u32> {
        self.merged.iter().rev().take(self.joining.into()).copied()
    }

    #[inline(always)]
    pub fn has_joined(&self) -> bool {
        self.joining != 0
    }

    #[inline(always)]
    pub fn push(&mut self, miss: Miss, own: Range<u32>) {
        self.waiting.push_back((miss, Awaited::new(own), std::mem::take(&mut self.joining)));
    }

    /// The first that waits, if all its answers have come: with the last of those, and when it returns.
    #[inline(always)]
    pub fn pop(&mut self, mshrs: &Mshrs, pass_interval: Cycle) -> Option<(Miss, Stamp, Stamp)> {
        let (miss, awaited, merged) = self.waiting.front_mut()?;
        while *merged != 0 {
            awaited.latest.raise(mshrs.completion(*self.merged.front()?)?);
            self.merged.pop_front();
            *merged -= 1;
        }
        let (miss, answer) = (*miss, awaited.poll(mshrs)?);
        self.waiting.pop_front();
        let reading = pass_interval * Cycle::from(miss.passes);
        let alone = answer.at(answer.time() + reading - pass_interval);
        self.returned = alone.max(self.returned.at(self.returned.time() + reading));
        Some((miss, answer, self.returned))
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        let first = self.waiting.as_slices().0;
        warpclock_base::hints::prefetch_slice(&first[..first.len().min(16)]);
    }
}
