//! The requests that wait for an MSHR, in order, and the instructions that they belong to.

use std::collections::VecDeque;

use warpclock_gpu::layout::SUB_CORES;

use super::outgoing::Outgoing;
use crate::model::message::KernelSlot;
use crate::model::upcoming::Upcoming;

/// How many are kept in the host's cache.
const PREFETCHED: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct Held {
    pub request: Outgoing,
    pub kernel: KernelSlot,
    /// It has an entry in [`Backlog::awaited`].
    is_behind: bool,
    /// It is its instruction's last, and has an entry in [`Backlog::issuers`].
    closes: bool,
}

/// An instruction whose requests wait.
#[derive(Debug, Clone, Copy)]
pub(super) struct Issuer {
    pub warp: u8,
    pub run: u32,
    /// Its sub-core's queue was full, so the warp waits for this.
    pub waits: bool,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    held: VecDeque<Held>,
    issuers: VecDeque<Issuer>,
    /// The tokens of requests that must complete before some of those are sent.
    awaited: VecDeque<u32>,
    /// Each sub-core's issuers.
    instructions: [u32; SUB_CORES],
}

impl Backlog {
    /// Empty, in the same memory.
    pub fn cleared(mut self) -> Self {
        self.held.clear();
        Self { held: self.held, ..Self::default() }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.held.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Adds a request, which may be `behind` the one with that token.
    #[inline(always)]
    pub fn push(&mut self, request: Outgoing, kernel: KernelSlot, behind: Option<u32>) {
        self.held.push_back(Held { request, kernel, is_behind: behind.is_some(), closes: false });
        if let Some(token) = behind {
            self.awaited.push_back(token);
        }
    }

    /// Makes the last request its instruction's last. Returns whether a sub-core's queue of `depth` is then overfull.
    #[inline(always)]
    pub fn close(&mut self, warp: usize, run: u32, depth: u32) -> bool {
        let (Some(last), queued) = (self.held.back_mut(), &mut self.instructions[warp % SUB_CORES]) else {
            return false;
        };
        (last.closes, *queued) = (true, *queued + 1);
        self.issuers.push_back(Issuer { warp: warp as u8, run, waits: *queued > depth });
        *queued > depth
    }

    /// The first request, and the token that it is behind.
    #[inline(always)]
    pub fn first(&self) -> Option<(&Outgoing, Option<u32>)> {
        let held = self.held.front()?;
        Some((&held.request, if held.is_behind { self.awaited.front().copied() } else { None }))
    }

    /// Takes the first request, with its instruction if it is the last of that.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<(Held, Option<Issuer>)> {
        let held = self.held.pop_front()?;
        if held.is_behind {
            self.awaited.pop_front();
        }
        let issuer = if held.closes { self.issuers.pop_front() } else { None };
        if let Some(issuer) = issuer {
            self.instructions[usize::from(issuer.warp) % SUB_CORES] -= 1;
        }
        Some((held, issuer))
    }

    #[inline(always)]
    pub fn prefetch(&self, recent: usize, upcoming: &mut Upcoming) {
        let held = self.held.as_slices().0;
        upcoming.slice(&held[..held.len().min(PREFETCHED + recent)]);
    }
}
