//! The warps' accesses to flags in global memory. A warp that polls one sleeps until it would have succeeded.

use std::ops::Range;

use warpclock_engine::Cycle;
use warpclock_trace::{FlagAction, FlagStep};

use super::seating::Seating;
use super::step::{Issue, Step};
use super::warps::Warps;
use crate::model::cause::Cause;
use crate::model::message::{FlagRequest, Request};

/// What is left of one warp's steps, and how many instructions that reach flags it has issued.
#[derive(Debug, Clone, Default)]
struct Progress {
    steps: Range<usize>,
    ordinal: u32,
}

#[derive(Debug, Default)]
pub(super) struct Polls {
    /// By warp slot; empty until a kernel with flags has come.
    warps: Vec<Progress>,
}

impl Polls {
    #[inline(always)]
    pub fn are_possible(&self) -> bool {
        !self.warps.is_empty()
    }

    /// Gives the warps in `slots` the steps of the block at `position`.
    #[inline(always)]
    pub fn start(&mut self, step: &Step, (slots, seating): (Range<usize>, Seating), position: [u32; 3]) {
        let kernel = &step.job.program.kernel;
        if !kernel.flags.is_empty() {
            self.warps.resize(self.warps.len().max(slots.end), Progress::default());
            for (member, progress) in (0..).zip(seating.by_warp(&mut self.warps[slots])) {
                *progress = Progress { steps: kernel.flag_steps(position, member), ordinal: 0 };
            }
        }
    }

    /// Takes the steps of a run that is being issued, if it has any.
    pub fn pass(&mut self, step: &mut Step, warps: &mut Warps, issue: Issue) {
        let (job, kernel) = (step.job, &step.job.program.kernel);
        if kernel.flags.is_empty() || !job.program.instructions(issue.index)[0].reaches_flags {
            return;
        }
        let Progress { steps, ordinal } = &mut self.warps[issue.warp];
        for &FlagStep { flag, action, .. } in
            kernel.flags[steps.clone()].iter().take_while(|it| it.ordinal == *ordinal)
        {
            steps.start += 1;
            if matches!(action, FlagAction::Await(_) | FlagAction::Acquire) {
                warps.suspend(issue, Cause::Flag);
            }
            let delay = issue.time.saturating_sub(step.window.start).min(u32::MAX.into()) as u32;
            let round_trip = job.lookahead.min(u16::MAX.into()) as u16;
            let (sm, warp, kernel) = (step.address.sm, issue.warp as u8, job.slot);
            let request = FlagRequest { action, flag, delay, round_trip, sm, warp, kernel };
            step.outbox.send(step.address.dispatcher, Request::Flag(request));
        }
        *ordinal = ordinal.wrapping_add(1);
    }

    /// Ends one of a warp's polls.
    pub fn end(step: &mut Step, warps: &mut Warps, warp: usize, time: Cycle, timed_out: bool) {
        step.select(warps.seats[warp].kernel);
        step.tally.timed_out_waits += u64::from(timed_out);
        warps.resume(step, warp, time);
        warps.note_lateness(step, warp);
    }
}
