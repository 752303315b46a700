//! A streaming multiprocessor: four sub-cores, the L1 and shared memory, and the asynchronous units.
//!
//! Nothing ticks. The scheduler names the next warp that can issue and when, and each unit that its
//! instructions need is a next-free time.

mod asynchronous;
mod barrier;
mod block;
mod deadlock;
mod fetch;
mod generic;
mod issue;
mod l1;
mod lsu;
mod mbarrier;
mod replies;
mod scheduler;
mod slack;
#[cfg(test)]
mod tests;
mod uplink;
mod warp;

use std::sync::Arc;

use self::block::{Block, Residency};
use self::fetch::Fetch;
use self::l1::L1;
use self::lsu::Queue;
use self::replies::Deferred;
use self::scheduler::Scheduler;
use self::slack::Slack;
use self::uplink::Uplink;
pub(crate) use self::warp::{HOLD, UNUSED};
use self::warp::{Pending, Warp, WarpTail};
use super::job::Job;
use super::message::{PREFETCHED_MAIL, Reply, Request};
use super::program::Pipe;
use super::tally::{Stalls, Tally};
use super::time::Stamp;
use warpclock_base::Error;
use warpclock_base::hints::{prefetch, prefetch_slice};
use warpclock_engine::{Cycle, NEVER, Outbox, Partition, Window};
use warpclock_gpu::layout::SUB_CORES;

/// The engine's front partition.
#[derive(Debug)]
pub(crate) struct Sm {
    address: Address,
    job: Option<Arc<Job>>,
    /// Made when the first block arrives, by the thread that runs it.
    core: Option<Box<Core>>,
    /// The core has been made ready for `job`.
    prepared: bool,
}

/// An SM's number, and those of the back partitions that it talks to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Address {
    pub sm: u16,
    pub gpc: usize,
    pub dispatcher: usize,
}

/// What an SM works with during one window.
struct Step<'a> {
    job: &'a Job,
    window: Window,
    outbox: &'a mut Outbox<Request>,
    tally: &'a mut Tally,
}

#[derive(Debug, Default)]
struct SubCore {
    pipes: [Cycle; Pipe::COUNT],
    /// When it can next hand an instruction to the memory pipeline.
    address_unit: Cycle,
    /// For shared accesses and for global ones.
    queues: [Queue; 2],
    /// When its latest load that missed returns. They return in order; hits overtake them.
    returned: Stamp,
    residency: Residency,
    /// The instructions issued in this window, and the warps that issued them, as bits.
    issued: u32,
    issuers: u32,
    /// The chance, out of 256, that an instruction finds another warp's in its way.
    crowding: u32,
}

#[derive(Debug)]
struct Core {
    address: Address,
    scheduler: Scheduler,
    sub_cores: [SubCore; SUB_CORES],
    warps: Vec<Warp>,
    tails: Vec<WarpTail>,
    /// Empty unless the kernel is asynchronous.
    pending: Vec<Pending>,
    blocks: Vec<Block>,
    residency: Residency,
    fetch: Fetch,
    l1: L1,
    uplink: Uplink,
    slack: Slack,
    /// What is to be done once this window's requests have been answered.
    deferred: Vec<Deferred>,
    /// When the barrier unit and the tensor memory accelerator are free.
    barrier_unit: Cycle,
    tma: Cycle,
    /// The start and the end of the latest GPU-wide fence.
    fence: (Cycle, Cycle),

    /// A warp has had a stream of several segments.
    segmented: bool,
    issued: u64,
    error: Option<Error>,
}

impl Sm {
    pub fn new(address: Address) -> Self {
        Self { address, job: None, core: None, prepared: false }
    }

    pub fn begin(&mut self, job: &Arc<Job>) {
        (self.job, self.prepared) = (Some(Arc::clone(job)), false);
    }

    fn active(&self) -> Option<&Core> {
        self.core.as_deref().filter(|_| self.prepared)
    }

    /// The instructions issued for this kernel so far.
    pub fn issued(&self) -> u64 {
        self.active().map_or(0, |core| core.issued)
    }

    /// When its last block ended, and when its last write was acknowledged.
    pub fn end(&self) -> (Cycle, Cycle) {
        self.active().map_or((0, 0), |core| (core.residency.until, core.uplink.writes_done))
    }

    /// Why the trace could not be read, if it could not.
    pub fn error(&self) -> Option<Error> {
        self.active()?.error.clone()
    }

    /// Describes each warp that has not exited.
    pub fn stuck(&self) -> Vec<String> {
        self.active().zip(self.job.as_ref()).map_or_else(Vec::new, |(core, job)| core.stuck(job))
    }
}

impl Core {
    /// A core that is ready for `job`, in the memory of the last kernel's.
    fn new(address: Address, job: &Job, old: Option<Self>) -> Self {
        let (mut warps, mut tails, mut blocks, fetch, l1, uplink) = old
            .map(|old| (old.warps, old.tails, old.blocks, old.fetch, old.l1, old.uplink))
            .unwrap_or_default();
        let slots = job.occupancy.blocks as usize * job.warps_per_block;
        warps.iter_mut().for_each(|warp| warp.free = NEVER);
        blocks.clear();
        blocks.reserve(job.occupancy.blocks as usize);
        warps.reserve(slots.saturating_sub(warps.len()));
        tails.reserve(slots.saturating_sub(tails.len()));
        Self {
            address,
            scheduler: Scheduler::new(&job.gpu.sm.scheduler, slots, job.start - job.window),
            sub_cores: Default::default(),
            warps,
            tails,
            blocks,
            pending: vec![Pending::default(); if job.asynchronous { slots } else { 0 }],
            residency: Residency::default(),
            fetch: fetch.renewed(job),
            l1: l1.renewed(job),
            uplink: uplink.renewed(job),
            slack: Slack::new(job.slack, slots),
            deferred: Vec::new(),
            barrier_unit: 0,
            tma: 0,
            fence: (0, 0),

            segmented: false,
            issued: 0,
            error: None,
        }
    }
}

impl Core {
    /// Starts bringing what this window will touch into the host's cache.
    #[inline(always)]
    fn prefetch(&mut self, step: &Step) {
        self.uplink.prefetch_answers();
        prefetch_slice(&self.deferred);
        for warp in self.scheduler.due(step.window.end) {
            prefetch(&self.warps[warp]);
            prefetch(&self.warps[warp].free);
            prefetch(&self.tails[warp]);
        }
        for block in self.blocks.iter().take(16) {
            prefetch(block);
        }
        if self.l1.prefetch() {
            self.uplink.prefetch();
        }
    }
}

impl Partition for Sm {
    type In = Reply;
    type Out = Request;
    type Local = Tally;

    fn prefetch(&self, inbox: &[Reply]) {
        prefetch_slice(self.core.as_deref().map_or(&[], std::slice::from_ref));
        prefetch_slice(&inbox[..inbox.len().min(PREFETCHED_MAIL)]);
    }

    fn advance(
        &mut self,
        window: Window,
        inbox: &[Reply],
        outbox: &mut Outbox<Request>,
        tally: &mut Tally,
    ) -> Cycle {
        let Some(job) = &self.job else { return NEVER };
        if !self.prepared {
            self.core = Some(Box::new(Core::new(self.address, job, self.core.take().map(|core| *core))));
            self.prepared = true;
        }
        let Some(core) = self.core.as_deref_mut().filter(|core| core.error.is_none()) else { return NEVER };
        if job.detail && tally.blame.is_empty() {
            tally.blame.resize(job.program.runs.len(), Stalls::default());
        }
        let issued = core.issued;
        let next = run_window(core, &mut Step { job, window, outbox, tally }, inbox);
        if job.detail {
            let counts = [core.issued - issued, core.uplink.sectors(), 0];
            tally.timeline.add(window.start.saturating_sub(job.start) / job.window, counts);
        }
        next
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn run_window(core: &mut Core, step: &mut Step, inbox: &[Reply]) -> Cycle {
    if core.scheduler.renew(step.window.start, step.window.end) {
        (0..core.warps.len()).for_each(|warp| core.reschedule(step, warp));
    }
    core.prefetch(step);
    core.receive(step, inbox);
    core.scheduler.refresh();
    for warp in core.scheduler.due(step.window.end) {
        core.read_ahead(step, warp);
        let upcoming = core.warps[warp].stream.upcoming();
        prefetch(upcoming);
        prefetch(upcoming.wrapping_add(64));
    }
    loop {
        let (warp, now) = core.scheduler.pick();
        if now >= step.window.end {
            core.uplink.report_load(step, core.address);
            core.measure_crowding(step);
            return now;
        }
        core.burst(step, warp, now);
    }
}
