//! A streaming multiprocessor: four sub-cores, the L1 and shared memory, and the asynchronous units.
//!
//! Nothing ticks. The schedulers name the next warp that can issue and when, and each unit that its
//! instructions need is a next-free time. Each unit has its own state. It is handed the [`Step`], and the
//! [`warps`] on whose scoreboards it leaves its results; none knows of another.

mod block;
mod core;
mod feed;
mod fetch;
mod groups;
mod memory;
mod offsets;
mod pipes;
mod polls;
mod residents;
mod scheduler;
mod seating;
mod step;
mod tenant;
mod units;
mod warps;

use std::sync::Arc;

use warpclock_base::{Error, Result};
use warpclock_engine::{Cycle, NEVER, Outbox, Partition, Window};

use self::core::Core;
pub(crate) use self::step::Address;
use self::step::Step;
use super::job::Job;
use super::message::{KernelSlot, PREFETCHED_MAIL, Reply, Request};
use super::tally::Tallies;
use super::upcoming::Upcoming;
use crate::mechanism::Counters;

/// The engine's front partition.
pub(crate) struct Sm {
    address: Address,
    /// The kernels on the GPU, by slot. One that has ended stays, for the answers to its last stores.
    jobs: Vec<Option<Arc<Job>>>,
    /// How many have not ended, and the slot of one of those.
    resident: u32,
    latest: KernelSlot,
    /// Made when the first block arrives, by the thread that runs it.
    core: Option<Box<Core>>,
    /// The core has been made ready since the GPU was last empty.
    prepared: bool,
    error: Option<Error>,
}

impl Sm {
    pub fn new(address: Address) -> Self {
        Self { address, jobs: Vec::new(), resident: 0, latest: 0, core: None, prepared: false, error: None }
    }

    /// Makes a kernel known. If it is the only one, the SM starts anew, and time may too.
    pub fn begin(&mut self, job: &Arc<Job>) {
        if self.resident == 0 {
            self.jobs.clear();
            (self.prepared, self.error) = (false, None);
        }
        let slot = usize::from(job.slot);
        self.jobs.resize(self.jobs.len().max(slot + 1), None);
        (self.jobs[slot], self.resident, self.latest) = (Some(Arc::clone(job)), self.resident + 1, job.slot);
    }

    /// Ends a kernel. Returns when its last block here ended, and when its last write was acknowledged.
    pub fn finish(&mut self, kernel: KernelSlot, counters: &mut Counters) -> (Cycle, Cycle) {
        self.resident = self.resident.saturating_sub(1);
        self.core.as_mut().filter(|_| self.prepared).map_or((0, 0), |core| core.finish(kernel, counters))
    }

    /// Forgets what lasts from kernel to kernel, and any kernel that did not end.
    pub fn flush(&mut self) {
        self.core.iter_mut().for_each(|core| core.forget_translation());
        self.resident = 0;
    }

    fn active(&self) -> Option<&Core> {
        self.core.as_deref().filter(|_| self.prepared)
    }

    /// The instructions issued since the GPU was last empty.
    pub fn issued(&self) -> u64 {
        self.active().map_or(0, |core| core.issued)
    }

    /// Why it has stopped, if it has.
    pub fn error(&self) -> Option<Error> {
        self.error.clone()
    }

    /// Its number, if one of its waits on an mbarrier may time out.
    pub fn with_expiring_wait(&self) -> Option<u16> {
        self.active().is_some_and(Core::has_expiring_wait).then_some(self.address.sm)
    }

    /// Describes each warp that has not exited.
    pub fn stuck(&self) -> Vec<String> {
        let jobs = self.jobs.iter().flatten();
        self.active().map_or_else(Vec::new, |core| jobs.flat_map(|job| core.stuck(job)).collect())
    }
}

impl Partition for Sm {
    type In = Reply;
    type Out = Request;
    type Local = Tallies;

    #[inline(always)]
    fn prefetch<const LEAD: usize>(&mut self, window: Window, inbox: &[Reply], tally: &mut Tallies) {
        let Some(core) = self.core.as_deref_mut().filter(|_| self.prepared) else { return };
        prefetch::<LEAD>(core, window, inbox, &mut tally.upcoming);
        if LEAD == 3 {
            warpclock_base::hints::prefetch(self.jobs.as_ptr());
        }
    }

    fn advance(
        &mut self,
        window: Window,
        inbox: &[Reply],
        outbox: &mut Outbox<Request>,
        tally: &mut Tallies,
    ) -> Cycle {
        tally.upcoming.begin();
        let next = self.work(window, inbox, outbox, tally);
        tally.upcoming.end();
        next
    }
}

impl Sm {
    #[inline(always)]
    fn work(
        &mut self,
        window: Window,
        inbox: &[Reply],
        outbox: &mut Outbox<Request>,
        tally: &mut Tallies,
    ) -> Cycle {
        let Some(Some(job)) = self.jobs.get(usize::from(self.latest)).filter(|_| self.error.is_none()) else {
            return NEVER;
        };
        if !self.prepared {
            if inbox.is_empty() {
                return NEVER;
            }
            prepare(&mut self.core, job, self.address.sm.into());
            self.prepared = true;
        }
        let Some(core) = self.core.as_deref_mut() else { return NEVER };
        tally.select(job);
        let epoch = window.start - window.start % pipes::EPOCH_SPAN;
        let mut step = Step { job, jobs: &self.jobs, address: self.address, window, epoch, outbox, tally };
        let next = run_window(core, &mut step, inbox);
        // A window's figures that belong to no one kernel go to the one that this SM worked on last.
        self.latest = step.job.slot;
        next.unwrap_or_else(|error| {
            self.error = Some(error);
            NEVER
        })
    }
}

/// Apart, since a new core takes pages of the stack.
#[inline(never)]
fn prepare(core: &mut Option<Box<Core>>, job: &Job, sm: usize) {
    core.get_or_insert_default().renew(job, sm);
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn prefetch<const LEAD: usize>(core: &mut Core, window: Window, inbox: &[Reply], upcoming: &mut Upcoming) {
    match LEAD {
        3 => core.prefetch_units(upcoming),
        2 => {
            core.prefetch_tables(window, inbox.len(), upcoming);
            upcoming.slice(&inbox[..inbox.len().min(8 * PREFETCHED_MAIL)]);
        }
        _ => core.prefetch_warps(window, inbox.len(), upcoming),
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn run_window(core: &mut Core, step: &mut Step, inbox: &[Reply]) -> Result<Cycle> {
    core.run(step, inbox)
}
