//! A resident warp.

use crate::model::cause::Cause;
use crate::model::program::Run;
use crate::model::time::Stamp;
use warpclock_engine::{Cycle, NEVER};
use warpclock_trace::Continuation;
use warpclock_trace::isa::COUNTERS;
use warpclock_trace::stream::WarpStream;

/// The slot after the counters. It holds up whatever the warp does next.
pub(crate) const HOLD: u8 = COUNTERS as u8;
/// The last slot, which takes what raises no counter. Only the warp's exit waits for it.
pub(crate) const UNUSED: u8 = HOLD + 1;
/// Groups of asynchronous work that are remembered. A wait for an older one waits for the oldest of these.
const GROUPS: usize = 8;

/// What every issue touches: two host cache lines.
#[derive(Debug, Clone)]
#[repr(C, align(64))]
pub(super) struct Warp {
    /// When each dependence counter returns to zero, then [`HOLD`] and [`UNUSED`].
    slots: [Stamp; 8],
    /// When its last run lets it go on; [`NEVER`] once it has exited.
    pub free: Cycle,
    /// Its next run, and the end of that run's stretch.
    pub run: u32,
    pub stretch_end: u32,
    pub stream: WarpStream,
}

impl Default for Warp {
    fn default() -> Self {
        Self { slots: Default::default(), free: NEVER, run: 0, stretch_end: 0, stream: WarpStream::default() }
    }
}

impl Warp {
    pub fn start(&mut self, time: Cycle) {
        (self.slots, self.free) = (Default::default(), time);
    }

    /// Moves everything that it waits for.
    pub fn shift(&mut self, cycles: i64) {
        self.free = self.free.saturating_add_signed(cycles);
        for slot in self.slots.iter_mut().filter(|slot| slot.time() != NEVER) {
            *slot = slot.at(slot.time().saturating_add_signed(cycles));
        }
    }

    pub fn live(&self) -> bool {
        self.free != NEVER
    }

    #[inline(always)]
    pub fn slot(&mut self, slot: u8) -> &mut Stamp {
        &mut self.slots[usize::from(slot % 8)]
    }

    /// The last to end of the things that a run waits for.
    #[inline(always)]
    pub fn blocker(&self, run: &Run) -> Stamp {
        let slot = |slot: u8| self.slots[usize::from(slot % 8)];
        let mut latest = slot(run.waits[0]).max(slot(run.waits[1])).max(slot(run.waits[2]).max(slot(HOLD)));
        let mut more = run.more_waits;
        while more != 0 {
            latest.raise(slot(more.trailing_zeros() as u8));
            more &= more - 1;
        }
        latest
    }

    /// When the last of its stores has read its registers.
    pub fn drained(&self) -> Cycle {
        self.slots[usize::from(UNUSED)].time()
    }

    /// When its last store is through the L1, if nothing has been issued that ends later.
    #[inline(always)]
    pub fn stored(&self) -> Cycle {
        let last = self.slots[usize::from(UNUSED)];
        if last.cause() == Cause::Drain as usize { last.time() } else { 0 }
    }

    /// When it can issue its next run.
    #[inline(always)]
    pub fn ready(&self, runs: &[Run]) -> Cycle {
        runs.get(self.run as usize).map_or(NEVER, |run| self.free.max(self.blocker(run).time()))
    }
}

/// What is needed of a warp only when it starts and ends.
#[derive(Debug, Clone, Default)]
pub(super) struct WarpTail {
    pub rest: Continuation,
    pub started: Cycle,
}

/// What is needed of a warp only in kernels with asynchronous work or cluster barriers.
#[derive(Debug, Clone, Default)]
pub(super) struct Pending {
    /// `LDGSTS` and bulk stores.
    pub copies: Groups,
    /// Warpgroup products.
    pub products: Groups,
    /// Its arrivals at the cluster barrier.
    pub cluster_arrivals: u32,
}

/// Asynchronous work that is committed in groups, which complete in order.
#[derive(Debug, Clone, Default)]
pub(super) struct Groups {
    /// When all that has been issued completes.
    pub all: Stamp,
    committed: u32,
    done: [Stamp; GROUPS],
}

impl Groups {
    /// Closes a group, and returns its place.
    pub fn commit(&mut self) -> u8 {
        let place = self.committed as usize % GROUPS;
        self.committed = self.committed.wrapping_add(1);
        self.done[place] = self.all;
        place as u8
    }

    /// The place of the last group that must complete for no more than `remaining` to be left.
    pub fn awaited(&self, remaining: u8) -> Option<u8> {
        let group = self.committed.checked_sub(u32::from(remaining) + 1)?;
        let oldest = self.committed.saturating_sub(GROUPS as u32);
        Some((group.max(oldest) as usize % GROUPS) as u8)
    }

    pub fn done(&mut self, place: u8) -> &mut Stamp {
        &mut self.done[usize::from(place) % GROUPS]
    }
}
