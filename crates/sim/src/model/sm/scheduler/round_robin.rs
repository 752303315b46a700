//! `round-robin`: the ready warp that issued longest ago.

use crate::mechanism::{Cycle, Pick, WarpScheduler, WarpSet};

#[derive(Debug, Default)]
pub(super) struct RoundRobin {
    /// Each warp's place in the queue.
    places: [u64; WarpSet::SLOTS],
    back: u64,
}

impl WarpScheduler for RoundRobin {
    fn admit(&mut self, warp: usize) {
        self.back += 1;
        self.places[warp] = self.back;
    }

    fn pick(&mut self, ready: WarpSet, _: Cycle) -> Pick {
        let warp = ready.iter().min_by_key(|&warp| self.places[warp]).unwrap_or_default();
        self.admit(warp);
        Pick::Warp(warp)
    }
}
