//! `round-robin`: the ready warp that issued longest ago.
//!
//! That gives each ready warp an instruction in every round. A coalesced turn has many instructions, and
//! so uses up as many of its warp's rounds, as in fair queueing.

use crate::mechanism::{Cycle, Pick, Turn, WarpScheduler, WarpSet};

#[derive(Debug, Default)]
pub(super) struct RoundRobin {
    /// Each warp's next round, and its place in the queue.
    places: [(u64, u64); WarpSet::SLOTS],
    round: u64,
    back: u64,
}

impl RoundRobin {
    fn enqueue(&mut self, warp: usize, rounds: u32) {
        self.back += 1;
        self.places[warp] = (self.round + u64::from(rounds), self.back);
    }
}

impl WarpScheduler for RoundRobin {
    fn admit(&mut self, warp: usize) {
        self.enqueue(warp, 1);
    }

    fn pick(&mut self, ready: WarpSet, _: Cycle) -> Pick {
        let place = |warp: usize| (self.places[warp].0.max(self.round), self.places[warp].1);
        let warp = ready.iter().min_by_key(|&warp| place(warp)).unwrap_or_default();
        self.round = place(warp).0;
        Pick::Warp(warp)
    }

    fn issued(&mut self, turn: Turn) {
        self.enqueue(turn.warp, turn.instructions);
    }
}
