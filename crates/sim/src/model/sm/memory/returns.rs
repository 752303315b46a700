//! The loads of one sub-core that wait for answers. They return in order; hits overtake them.

use std::num::NonZeroU16;
use std::ops::Range;

use warpclock_engine::{Cycle, NEVER};

use super::mshrs::Mshrs;
use crate::model::time::Stamp;
use crate::model::upcoming::Upcoming;

/// The answers that something waits for.
#[derive(Debug, Clone, Default)]
pub(super) struct Awaited {
    /// Its own requests that are not known to be answered, by token.
    own: [u32; 2],
    /// The last answer so far.
    latest: Stamp,
}

impl Awaited {
    #[inline(always)]
    pub fn new(own: Range<u32>) -> Self {
        Self { own: [own.start, own.end], latest: Stamp::default() }
    }

    /// The last answer, if all have come.
    #[inline(always)]
    pub fn poll(&mut self, mshrs: &Mshrs) -> Option<Stamp> {
        mshrs.await_all(&mut self.own, &mut self.latest).map(|()| self.latest)
    }
}

/// A load or an atomic whose data has yet to come.
#[derive(Debug, Clone, Copy)]
pub(super) struct Miss {
    pub warp: u8,
    /// The scoreboard entry that it holds.
    pub entry: u8,
    /// It belongs to its warp's next group of copies.
    pub copy: bool,
    /// It made requests of its own.
    pub own: bool,
    /// The passes through the banks in which its data is read out, once it is there.
    pub passes: u8,
    /// How many other loads' requests it has merged with.
    pub merged: u16,
    /// Its own requests, by token.
    pub tokens: [u32; 2],
    pub run: u32,
    pub issued: Cycle,
    /// Under slack, how long its warp took it to last, which is less than a window. Or else the warp waits to be told.
    pub guess: Option<NonZeroU16>,
}

impl Miss {
    /// When its warp took it to end; [`NEVER`] if the warp waits to be told.
    #[inline(always)]
    pub fn guessed(&self) -> Cycle {
        self.guess.map_or(NEVER, |guess| self.issued + Cycle::from(guess.get()))
    }
}

/// A queue that is read in place. It is mostly emptied in each window, and then moves nothing.
#[derive(Debug)]
struct Fifo<T> {
    items: Vec<T>,
    head: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { items: Vec::new(), head: 0 }
    }
}

impl<T> Fifo<T> {
    /// Gives up the room of what has been read, if that is most of it.
    #[inline(always)]
    fn compact(&mut self) {
        if self.head == self.items.len() {
            self.items.clear();
            self.head = 0;
        } else if 2 * self.head > self.items.len() {
            self.items.drain(..std::mem::take(&mut self.head));
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Returns {
    waiting: Fifo<Miss>,
    /// The last answer so far for the first of those.
    latest: Stamp,
    /// The tokens of the requests that they have merged with, in the same order.
    merged: Fifo<u32>,
    /// How many of them the load that is being issued has added.
    joining: u16,
    /// When the latest returns.
    pub returned: Stamp,
}

impl Returns {
    /// Empty, in the same memory.
    pub fn clear(&mut self) {
        (self.waiting.head, self.merged.head) = (self.waiting.items.len(), self.merged.items.len());
        self.compact();
        (self.latest, self.returned) = Default::default();
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.waiting.items.is_empty()
    }

    /// Makes the load that is being issued wait for an earlier request.
    #[inline(always)]
    pub fn merge_with(&mut self, token: u32) {
        self.merged.items.push(token);
        self.joining += 1;
    }

    /// The tokens that it has merged with.
    #[inline(always)]
    pub fn joined(&self) -> impl Iterator<Item = u32> {
        self.merged.items.iter().rev().take(self.joining.into()).copied()
    }

    #[inline(always)]
    pub fn has_joined(&self) -> bool {
        self.joining != 0
    }

    #[inline(always)]
    pub fn push(&mut self, miss: Miss) {
        self.waiting.items.push(Miss { merged: std::mem::take(&mut self.joining), ..miss });
    }

    /// The first that waits, if all its answers have come: with the last of those, and when it returns.
    #[inline(always)]
    pub fn pop(&mut self, mshrs: &Mshrs, pass_interval: Cycle) -> Option<(&Miss, Stamp, Stamp)> {
        let miss = self.waiting.items.get_mut(self.waiting.head)?;
        while miss.merged != 0 {
            self.latest.raise(mshrs.completion(self.merged.items[self.merged.head])?);
            self.merged.head += 1;
            miss.merged -= 1;
        }
        mshrs.await_all(&mut miss.tokens, &mut self.latest)?;
        let answer = std::mem::take(&mut self.latest);
        self.waiting.head += 1;
        let reading = pass_interval * Cycle::from(miss.passes);
        let alone = answer.after(reading - pass_interval);
        self.returned = alone.max(self.returned.after(reading));
        Some((miss, answer, self.returned))
    }

    #[inline(always)]
    pub fn compact(&mut self) {
        self.waiting.compact();
        self.merged.compact();
    }

    /// The warp of each that waits, from the first.
    #[inline(always)]
    pub fn warps(&self) -> impl Iterator<Item = usize> {
        self.waiting.items[self.waiting.head..].iter().map(|miss| miss.warp.into())
    }

    #[inline(always)]
    pub fn prefetch(&self, upcoming: &mut Upcoming) {
        let Fifo { items, head } = &self.waiting;
        upcoming.values(items.as_ptr().wrapping_add(*head), (items.len() - head).min(16));
    }
}
