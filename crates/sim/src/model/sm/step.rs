//! What an SM's units are handed: the window that is being simulated, and the run that is being issued.

use std::sync::Arc;

use warpclock_engine::{Cycle, Outbox, Window};
use warpclock_gpu::layout::SUB_CORES;

use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{KernelSlot, Request};
use crate::model::program::Run;
use crate::model::tally::Tallies;
use crate::model::time::Stamp;

/// An SM's number, and those of the back partitions that it talks to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Address {
    pub sm: u16,
    pub gpc: usize,
    pub dispatcher: usize,
}

/// What an SM works with during one window.
pub(super) struct Step<'a> {
    /// The kernel that is being worked on, whose tally is the current one.
    pub job: &'a Job,
    /// Every kernel, by its slot.
    pub jobs: &'a [Option<Arc<Job>>],
    pub address: Address,
    pub window: Window,
    /// A time shortly before the window, from which the pipes count theirs.
    pub epoch: Cycle,
    pub outbox: &'a mut Outbox<Request>,
    pub tally: &'a mut Tallies,
}

impl Step<'_> {
    /// Turns to one of the kernels.
    #[inline(always)]
    pub fn select(&mut self, kernel: KernelSlot) {
        if kernel != self.job.slot {
            self.switch(kernel);
        }
    }

    #[cold]
    fn switch(&mut self, kernel: KernelSlot) {
        self.job = self.jobs[usize::from(kernel)].as_deref().expect("a block's kernel has begun");
        self.tally.select(self.job);
    }
}

/// A run that is being issued.
#[derive(Clone, Copy)]
pub(super) struct Issue<'a> {
    pub warp: usize,
    pub run: &'a Run,
    /// The run's index, by which stalls are blamed on it.
    pub index: u32,
    /// When the warp's burst began. Resources are reserved as of then.
    pub now: Cycle,
    /// When this run issues, unless its unit holds it back.
    pub time: Cycle,
}

impl Issue<'_> {
    #[inline(always)]
    pub fn stamp(&self, time: Cycle, cause: Cause) -> Stamp {
        Stamp::new(time, cause).by(self.index)
    }

    #[inline(always)]
    pub fn sub_core(&self) -> usize {
        self.warp % SUB_CORES
    }

    /// When its source registers may be overwritten, if its turn at a unit comes at `start`.
    #[inline(always)]
    pub fn sources_read(&self, step: &Step, start: Cycle, cause: Cause) -> Stamp {
        self.stamp(start + Cycle::from(step.job.gpu.pipes.source_latency), cause)
    }
}
