//! The warp scheduler: which ready warp of a sub-core issues.

use warpclock_base::hints::bits;
use warpclock_engine::Cycle;
use warpclock_gpu::mechanism::{Counters, Kind};

/// Some of a sub-core's warps, by their slots in it: 0 to 31.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct WarpSet(pub u32);

impl WarpSet {
    /// The most warps that a sub-core can have.
    pub const SLOTS: usize = 32;

    /// Whether it has this warp.
    #[inline(always)]
    pub fn contains(self, warp: usize) -> bool {
        self.0.unbounded_shr(warp as u32) & 1 == 1
    }

    /// Its warps, from the lowest slot.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = usize> {
        bits(self.0)
    }

    /// The warp in the highest slot, or slot 0 if it is empty.
    #[inline(always)]
    pub fn highest(self) -> usize {
        (self.0 | 1).ilog2() as usize
    }
}

/// A scheduler's decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    /// This warp issues. It must be ready.
    Warp(usize),
    /// Nothing issues for so many cycles: at least one, and at most [`Pick::LONGEST_IDLE`].
    Idle(u16),
}

impl Pick {
    /// After so long, an idle scheduler is asked again.
    pub const LONGEST_IDLE: u16 = 1 << 14;
}

/// What a warp did when it was picked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Turn {
    /// The warp.
    pub warp: usize,
    /// How many instructions it issued: one with `--no-coalesce`, else all that it could for some cycles.
    pub instructions: u32,
    /// What it waits for now.
    pub stall: Stall,
}

/// What keeps a warp from issuing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    /// Something that ends in this cycle, such as a pipe's latency or a hit.
    Until(Cycle),
    /// Something whose end is not known yet: a miss, a barrier, or its own exit.
    Long,
}

/// Chooses among the warps of one sub-core.
pub trait WarpScheduler: Send {
    /// A new warp has taken this slot.
    fn admit(&mut self, _warp: usize) {}

    /// Chooses among `ready`, which is not empty.
    fn pick(&mut self, ready: WarpSet, now: Cycle) -> Pick;

    /// The warp that it picked has had its turn.
    fn issued(&mut self, _turn: Turn) {}

    /// The warp in this slot has exited.
    fn retire(&mut self, _warp: usize) {}

    /// Adds what it has counted since the last call, at a kernel's end.
    fn report(&mut self, _counters: &mut Counters) {}
}

impl Kind for dyn WarpScheduler {
    const KEYS: &'static [&'static str] = &["sm.scheduler"];
}
