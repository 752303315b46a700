//! A slice group's counts, for each kernel that is on the GPU.

use crate::model::by_kernel::ByKernel;
use crate::model::message::KernelSlot;
use crate::model::tally::Timeline;
use crate::results::{DramTraffic, L2Traffic};

#[derive(Debug, Default)]
pub(super) struct Account {
    /// Of global memory, and of local.
    pub l2: [L2Traffic; 2],
    pub dram: DramTraffic,
    timeline: Timeline,
    /// The DRAM sectors that the timeline has.
    timed: u64,
}

#[derive(Debug, Default)]
pub(super) struct Ledger(ByKernel<Account>);

impl Ledger {
    #[inline(always)]
    pub fn account(&mut self, kernel: KernelSlot) -> &mut Account {
        self.0.select(kernel)
    }

    /// Puts what DRAM has been asked for since the last call into a window of the timelines.
    pub fn close_window(&mut self, window: u64) {
        for Account { dram, timeline, timed, .. } in self.0.iter_mut() {
            let moved = dram.read_sectors + dram.write_sectors;
            if moved > *timed {
                timeline.add(window, [0, 0, moved - std::mem::replace(timed, moved)]);
            }
        }
    }

    pub fn take(&mut self, kernel: KernelSlot) -> (L2Traffic, DramTraffic, Timeline) {
        let Account { l2: [mut l2, local], dram, timeline, .. } = self.0.take(kernel);
        l2 += L2Traffic {
            local_read_sectors: local.read_sectors,
            local_read_hits: local.read_hits,
            local_write_sectors: local.write_sectors,
            local_write_hits: local.write_hits,
            ..local
        };
        (l2, dram, timeline)
    }
}
