//! `highest-slot`: stay with a warp while it is ready, then take the one in the highest slot, which
//! within a block is the youngest.

use crate::mechanism::{Cycle, Pick, Turn, WarpScheduler, WarpSet};

#[derive(Debug, Default)]
pub(super) struct HighestSlot {
    last: usize,
}

impl WarpScheduler for HighestSlot {
    #[inline(always)]
    fn pick(&mut self, ready: WarpSet, _: Cycle) -> Pick {
        let last = self.last % WarpSet::SLOTS;
        Pick::Warp(std::hint::select_unpredictable(ready.contains(last), last, ready.highest()))
    }

    #[inline(always)]
    fn issued(&mut self, turn: Turn) {
        self.last = turn.warp;
    }
}
