//! The DRAM scheduler: which queued request goes next.

use super::banks::{Banks, Plan};
use super::queue::Queue;
use super::timing::Timing;
use super::{Direction, IDLE, Transfer};
use crate::model::time::Ticks;
use warpclock_base::hints::bits;
use warpclock_gpu::mechanism::{Counters, Kind};

/// Orders the requests of one DRAM channel. The controller decides when the bus turns round for writes.
pub trait DramScheduler: Send {
    /// Chooses the next request, whenever the bus is free. If that one is not ready, the bus waits for
    /// it, and the scheduler is asked again if another comes meanwhile.
    fn pick(&mut self, queue: &DramQueue) -> Queued;

    /// A request has been given the bus.
    fn served(&mut self, _request: &DramRequest) {}

    /// Adds what it has counted since the last call, at a kernel's end.
    fn report(&mut self, _counters: &mut Counters) {}
}

impl Kind for dyn DramScheduler {
    const KEYS: &'static [&'static str] = &["dram.scheduler"];
}

impl std::fmt::Debug for dyn DramScheduler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("DramScheduler")
    }
}

/// Names a request of a [`DramQueue`], for one pick. Older ones are less.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued(pub(super) usize);

/// What a scheduler can know of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct DramRequest {
    /// Its bank.
    pub bank: u32,
    /// Its row.
    pub row: u32,
    /// Whether that row is open for it.
    pub row_hit: bool,
    /// Its length.
    pub sectors: u32,
    /// Whether it writes.
    pub write: bool,
    /// The SM cycles for which it has been in the queue.
    pub waited: u64,
    /// Tells apart the kernels that are on the GPU together.
    pub kernel: u32,
}

impl DramRequest {
    pub(super) fn new(transfer: &Transfer, direction: Direction, row_hit: bool, now: Ticks) -> Self {
        Self {
            bank: transfer.bank.into(),
            row: transfer.row,
            row_hit,
            sectors: transfer.sectors.into(),
            write: direction == Direction::Write,
            waited: (now - transfer.since).cycle(),
            kernel: transfer.kernel.into(),
        }
    }
}

/// A channel's queued reads, or its queued writes. There is at least one.
#[derive(Debug, Clone, Copy)]
pub struct DramQueue<'a> {
    pub(super) queue: &'a Queue,
    pub(super) banks: &'a Banks,
    pub(super) timing: &'a Timing,
    pub(super) direction: Direction,
    /// When the bus can take one.
    pub(super) now: Ticks,
}

impl DramQueue<'_> {
    /// The requests, oldest first.
    #[inline(always)]
    pub fn all(&self) -> impl Iterator<Item = Queued> {
        bits(self.queue.live).map(Queued)
    }

    /// The one that came first.
    #[inline(always)]
    pub fn oldest(&self) -> Queued {
        Queued(self.queue.live.trailing_zeros() as usize)
    }

    /// A request's details.
    pub fn request(&self, queued: Queued) -> DramRequest {
        DramRequest::new(self.queue.at(queued.0), self.direction, !self.plan(queued).activates(), self.now)
    }

    #[inline(always)]
    fn plan(&self, queued: Queued) -> Plan {
        self.queue.plan(self.timing, self.banks, queued.0)
    }

    /// Whether a request's timings let it go now. Its row may have been opened for it meanwhile.
    #[inline(always)]
    pub fn is_ready(&self, queued: Queued) -> bool {
        self.plan(queued).ready <= self.now
    }

    /// The oldest request that is ready and needs no activation.
    #[inline(always)]
    pub fn ready_row_hit(&self) -> Option<Queued> {
        let is_ready =
            |&slot: &usize| self.banks.plan(self.timing, self.queue.at(slot), true).ready <= self.now;
        bits(self.queue.hits).find(is_ready).map(Queued)
    }

    /// The oldest request that is ready, or else the one that will be first.
    #[inline(always)]
    pub fn soonest(&self) -> Queued {
        let only_misses = self.queue.hits == 0;
        let least =
            if only_misses { self.now.max(self.banks.earliest_opened(self.timing)) } else { self.now };
        let mut best = (IDLE, self.oldest());
        for queued in self.all() {
            let ready = self.plan(queued).ready;
            if ready <= least {
                return queued;
            }
            best = std::hint::select_unpredictable(ready < best.0, (ready, queued), best);
        }
        best.1
    }
}
