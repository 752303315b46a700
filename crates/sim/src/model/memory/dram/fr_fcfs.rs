//! `fr-fcfs`: first ready, first come, first served (Rixner et al., ISCA 2000).

use super::{DramQueue, DramScheduler, Queued};

/// Requests for open rows go first, then the others that are ready; the oldest of each.
#[derive(Debug, Clone, Copy, Default)]
pub struct FrFcfs;

impl DramScheduler for FrFcfs {
    #[inline(always)]
    fn pick(&mut self, queue: &DramQueue) -> Queued {
        match queue.ready_row_hit() {
            Some(hit) => hit,
            None => queue.soonest(),
        }
    }
}
