//! `oldest` and `youngest`: stay with a warp while it is ready, then go by when warps started.

use crate::mechanism::{Cycle, Pick, WarpScheduler, WarpSet};

#[derive(Debug, Default)]
pub(super) struct ByAge {
    /// Each slot's warp; the least goes first.
    ranks: [i64; WarpSet::SLOTS],
    /// The next warp's rank, and how that of the one after it differs.
    next: i64,
    step: i64,
    last: Option<usize>,
}

impl ByAge {
    pub fn oldest() -> Self {
        Self { step: 1, ..Self::default() }
    }

    pub fn youngest() -> Self {
        Self { step: -1, ..Self::default() }
    }
}

impl WarpScheduler for ByAge {
    fn admit(&mut self, warp: usize) {
        self.ranks[warp] = self.next;
        self.next += self.step;
    }

    fn pick(&mut self, ready: WarpSet, _: Cycle) -> Pick {
        let greedy = self.last.filter(|&last| ready.contains(last));
        self.last = greedy.or_else(|| ready.iter().min_by_key(|&warp| self.ranks[warp]));
        Pick::Warp(self.last.unwrap_or_default())
    }
}
