//! Fences for the whole GPU. One at a time makes the trip to every slice, for all the warps that asked
//! in time, and each also waits for the writes before it.

use warpclock_engine::Cycle;

use super::uplink::Uplink;
use crate::model::cause::Cause;
use crate::model::sm::step::{Issue, Step};
use crate::model::sm::warps::Warps;
use crate::model::time::Stamp;

#[derive(Debug, Clone, Copy)]
struct Waiter {
    warp: u8,
    entry: u8,
    run: u32,
    /// The token of the first request after it.
    end: u32,
}

#[derive(Debug, Default)]
pub(super) struct Fences {
    /// The start and the end of the latest trip.
    trip: (Cycle, Cycle),
    /// Every write before this token has been answered.
    answered: u32,
    waiters: Vec<Waiter>,
}

impl Fences {
    pub fn issue(&mut self, step: &Step, warps: &mut Warps, issue: Issue, uplink: &Uplink) {
        if issue.time > self.trip.0 + Cycle::from(step.job.gpu.sm.fence_window) {
            let start = issue.time.max(self.trip.1);
            self.trip = (start, start + step.job.fence_latency);
        }
        let (entry, end) = (issue.run.result_or_hold(), uplink.token());
        let done = self.trip.1.max(uplink.mshrs.written(step.job.slot));
        warps.hold(issue.warp, entry, issue.stamp(done, Cause::Fence));
        self.answered = uplink.mshrs.first_open_write(self.answered, end);
        if self.answered != end {
            let warp = issue.warp as u8;
            match self.waiters.iter_mut().find(|waiter| (waiter.warp, waiter.entry) == (warp, entry)) {
                Some(waiter) => waiter.end = end,
                None => {
                    warps.open(issue.warp, entry);
                    self.waiters.push(Waiter { warp, entry, run: issue.index, end });
                }
            }
        }
    }

    /// Ends the fences whose writes have now been answered.
    #[inline(always)]
    pub fn poll(&mut self, step: &mut Step, warps: &mut Warps, uplink: &Uplink) {
        if self.waiters.is_empty() {
            return;
        }
        self.answered = uplink.mshrs.first_open_write(self.answered, uplink.token());
        let answered = self.answered;
        for waiter in self.waiters.extract_if(.., |waiter| answered.wrapping_sub(waiter.end) as i32 >= 0) {
            step.select(warps.seats[usize::from(waiter.warp)].kernel);
            let done = Stamp::new(uplink.mshrs.written(step.job.slot), Cause::Fence).by(waiter.run);
            warps.close(step, waiter.warp.into(), waiter.entry, done);
        }
    }
}
