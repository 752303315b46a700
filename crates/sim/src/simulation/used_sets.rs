//! The sets of the L2 that a few short launches use. A sample of those need warm no others, which would take
//! longer than to simulate it.

use std::ops::Range;

use super::application::Application;
use warpclock_gpu::address::MemoryMap;

pub(super) struct UsedSets {
    /// For each set of each pair of slices.
    used: Vec<bool>,
}

impl UsedSets {
    /// Those of the commands at `positions`. `None` if they use nearly all, or if that cannot be told.
    pub fn of(application: &Application, positions: Range<usize>, map: &MemoryMap) -> Option<Self> {
        let Application { trace, gpu, .. } = application;
        let count = map.shape.pairs() as usize * map.shape.slice.sets as usize;
        let lines = |index| trace.summary(index).map_or(u64::MAX, |summary| summary.lines_touched);
        let touched = application.launches(positions.clone()).map(lines).fold(0, u64::saturating_add);
        // A researcher's prefetcher may ask for any line, and a policy may learn from any set.
        if touched > 2 * count as u64 || gpu.has_outside_mechanism() {
            return None;
        }
        let mut used = vec![false; count];
        for index in application.launches(positions) {
            trace.footprint(index).ok()?.lines().for_each(|touch| used[place(map, touch.line)] = true);
        }
        Some(Self { used })
    }

    #[inline(always)]
    pub fn has(&self, map: &MemoryMap, line: u64) -> bool {
        self.used[place(map, line)]
    }
}

#[inline(always)]
fn place(map: &MemoryMap, line: u64) -> usize {
    let at = map.locate(line);
    usize::from(at.pair) * map.shape.slice.sets as usize + at.set as usize
}
