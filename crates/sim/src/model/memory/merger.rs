//! Reads of one line from one GPC that are in flight together are merged, and answered as one.

use crate::model::time::Stamp;
use warpclock_base::hints::prefetch;
use warpclock_gpu::cache::scramble;

/// Reads in flight that a bank remembers for each GPC.
const ENTRIES: usize = 64;

/// A read that others may join.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Leader {
    /// The line's number, how many more may join, and the sectors.
    key: u64,
    done: Stamp,
}

impl Leader {
    #[inline(always)]
    pub fn new(line: u64, sectors: u8, followers: u8, done: Stamp) -> Self {
        Self { key: line << 12 | u64::from(followers) << 4 | u64::from(sectors), done }
    }

    /// Joins this read if it is of the same sectors, has room, and is not done before `by`.
    #[inline(always)]
    pub fn join(&mut self, line: u64, sectors: u8, by: u64) -> Option<Stamp> {
        let fits = self.key >> 12 == line && self.key & 0xff0 != 0 && self.key as u8 & 15 == sectors;
        (fits && self.done.time() > by).then(|| {
            self.key -= 1 << 4;
            self.done
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Merger {
    leaders: Vec<Leader>,
}

impl Merger {
    pub fn clear(&mut self) {
        self.leaders.clear();
    }

    #[inline(always)]
    pub fn open(&mut self, gpcs: usize) {
        if self.leaders.is_empty() {
            self.leaders.resize(gpcs * ENTRIES, Leader::default());
        }
    }

    #[inline(always)]
    pub fn leader(&mut self, gpc: usize, line: u64) -> &mut Leader {
        &mut self.leaders[place(gpc, line)]
    }

    #[inline(always)]
    pub fn prefetch(&self, gpc: usize, line: u64) {
        prefetch(self.leaders.as_ptr().wrapping_add(place(gpc, line)));
    }
}

/// The one place where a GPC's read of a line is remembered.
#[inline(always)]
fn place(gpc: usize, line: u64) -> usize {
    gpc * ENTRIES + (scramble(line) >> 20) as usize % ENTRIES
}
