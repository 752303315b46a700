//! The state of an SM's L1: its lines, and the ports of its tags and of its data banks.

use crate::model::coarse::Port;
use crate::model::job::Job;
use warpclock_engine::Cycle;
use warpclock_gpu::cache::{Access, Tags, Way};
use warpclock_trace::stream::Line;

/// A line's flags are its valid sectors and, above them, those that its latest fill brings. Its data
/// is the serial of that fill's request.
#[derive(Debug, Default)]
pub(super) struct L1 {
    pub lines: Tags,
    pub tags: Port,
    pub data: Port,
    /// The lines looked up in this window.
    pub lookups: u32,
    /// The latest stores to part of a line, which others may join: line and sectors, and time.
    stores: [(u64, Cycle); 4],
}

impl L1 {
    pub fn renewed(mut self, job: &Job) -> Self {
        self.lines.renew(&job.gpu, "l1.policy", 0, job.l1);
        Self { lines: self.lines, ..Self::default() }
    }

    pub fn invalidate(&mut self) {
        self.lines.reset(self.lines.geometry());
    }

    /// Starts bringing the tags into the host's cache, if the last window used enough of them.
    #[inline(always)]
    pub fn prefetch(&mut self) -> bool {
        let busy = std::mem::take(&mut self.lookups) as usize * 160 > self.lines.places();
        if busy {
            self.lines.prefetch_all();
        }
        busy
    }

    /// Whether a store joins one to the same sectors that is no older than `window`.
    #[inline(always)]
    pub fn combine(&mut self, line: Line, time: Cycle, window: Cycle) -> bool {
        let key = line.number << 4 | u64::from(line.sectors);
        let joins = self.stores.iter().any(|&(other, then)| other == key && time.abs_diff(then) < window);
        if !joins {
            self.stores = [(key, time), self.stores[0], self.stores[1], self.stores[2]];
        }
        joins
    }

    /// A line's way, empty if it was absent.
    #[inline(always)]
    pub fn way(&mut self, number: u64, promote: bool) -> Way<'_> {
        let access = Access { evict_first: !promote, ..Access::of(number) };
        self.lines.access(self.lines.geometry().set_of(number), access).way
    }
}
