//! A block's mbarriers. A phase ends when its arrivals and its bytes have all come.
//!
//! An arrival is counted as soon as it is known, perhaps ahead of its time, and the phase ends at the
//! latest of their times. A wait holds its instruction's counter, not the warp, so that an early peek
//! costs nothing until its result is used. Under slack, its times are true ones, and pass a warp's offset on.

use warpclock_engine::Cycle;

use crate::model::cause::Cause;
use crate::model::sm::step::{Issue, Step};
use crate::model::sm::warps::Warps;
use crate::model::time::Stamp;

#[derive(Debug, Clone, Copy, Default)]
struct Mbarrier {
    offset: u32,
    count: u32,
    arrivals: i64,
    bytes: i64,
    /// Counts from the parity of the first.
    phase: u64,
    latest: Stamp,
    /// When the previous phase ended.
    flipped: Stamp,
    /// The phases that have ended since a wait last succeeded.
    unseen: u32,
}

#[derive(Debug, Clone, Copy)]
struct Waiter {
    offset: u32,
    odd: bool,
    warp: usize,
    entry: u8,
    run: u32,
    may_time_out: bool,
}

#[derive(Debug, Default)]
pub(super) struct Mbarriers {
    barriers: Vec<Mbarrier>,
    waiters: Vec<Waiter>,
}

impl Mbarriers {
    pub fn clear(&mut self) {
        self.barriers.clear();
        self.waiters.clear();
    }

    fn get(&self, offset: u32) -> Option<&Mbarrier> {
        self.barriers.iter().find(|barrier| barrier.offset == offset)
    }

    pub fn set_up(
        &mut self,
        step: &Step,
        warps: &mut Warps,
        offset: u32,
        count: u32,
        odd: bool,
        when: Stamp,
    ) {
        self.barriers.retain(|barrier| barrier.offset != offset);
        let (arrivals, phase) = (count.into(), odd.into());
        let barrier = Mbarrier { offset, count, arrivals, phase, flipped: when, ..Mbarrier::default() };
        self.barriers.push(barrier);
        self.wake(step, warps, barrier);
    }

    /// Counts arrivals, and bytes that are expected (positive) or complete (negative).
    pub fn change(
        &mut self,
        step: &Step,
        warps: &mut Warps,
        offset: u32,
        arrivals: u16,
        bytes: i32,
        when: Stamp,
    ) {
        let Some(barrier) = self.barriers.iter_mut().find(|barrier| barrier.offset == offset) else { return };
        barrier.arrivals -= i64::from(arrivals);
        barrier.bytes += i64::from(bytes);
        barrier.latest.raise(when);
        if barrier.arrivals <= 0 && barrier.bytes == 0 {
            barrier.arrivals += i64::from(barrier.count);
            barrier.phase += 1;
            let is_awaited = |it: &Waiter| it.offset == offset && barrier.has_ended(it.odd);
            barrier.unseen = if self.waiters.iter().any(is_awaited) { 0 } else { barrier.unseen + 1 };
            let latency = Cycle::from(step.job.gpu.tma.mbarrier_latency) / 2;
            barrier.flipped = barrier.latest.at(barrier.latest.time() + latency);
            let barrier = *barrier;
            self.wake(step, warps, barrier);
        }
    }

    /// Holds an instruction's result until the phase of this parity has ended, and until `earliest`.
    pub fn wait(
        &mut self,
        warps: &mut Warps,
        issue: Issue,
        offset: u32,
        odd: bool,
        may_time_out: bool,
        earliest: Stamp,
    ) {
        let (warp, entry) = (issue.warp, issue.run.result_or_hold());
        warps.hold(warp, entry, earliest);
        let waiter = Waiter { offset, odd, warp, entry, run: issue.index, may_time_out };
        match self.barriers.iter_mut().find(|barrier| barrier.offset == offset && barrier.has_ended(odd)) {
            Some(barrier) => {
                barrier.unseen = 0;
                let flipped = barrier.flipped;
                warps.offsets.waited(warp, issue.time, flipped.time(), flipped.time().max(issue.time));
                warps.hold(warp, entry, flipped.by(issue.index))
            }
            None if self
                .waiters
                .iter()
                .any(|it| (it.offset, it.odd, it.warp, it.entry) == (offset, odd, warp, entry)) => {}
            None => {
                warps.open(warp, entry);
                self.waiters.push(waiter);
            }
        }
    }

    fn wake(&mut self, step: &Step, warps: &mut Warps, barrier: Mbarrier) {
        let has_ended =
            |waiter: &mut Waiter| waiter.offset == barrier.offset && barrier.has_ended(waiter.odd);
        for waiter in self.waiters.extract_if(.., has_ended) {
            warps.close(step, waiter.warp, waiter.entry, barrier.flipped.by(waiter.run));
            let (since, end) = (warps.hot[waiter.warp].free, barrier.flipped.time());
            warps.offsets.waited(waiter.warp, since, end, end.max(since).max(step.window.start));
        }
    }

    /// The place of the oldest wait that may have timed out. One that missed its phase, or lacks only
    /// bytes, shows instead that the trace has lost records.
    pub fn expiring(&self) -> Option<usize> {
        let is_sound = |barrier: &Mbarrier| barrier.unseen < 2 && barrier.arrivals > 0;
        self.waiters
            .iter()
            .position(|waiter| waiter.may_time_out && self.get(waiter.offset).is_some_and(is_sound))
    }

    pub fn time_out(&mut self, step: &Step, warps: &mut Warps, place: usize) {
        let Waiter { warp, entry, run, .. } = self.waiters.remove(place);
        warps.close(step, warp, entry, Stamp::new(step.window.start, Cause::Mbarrier).by(run));
    }

    /// Drops the waits of a warp that has exited without needing their results.
    #[inline(always)]
    pub fn forget(&mut self, step: &Step, warps: &mut Warps, warp: usize) {
        for waiter in self.waiters.extract_if(.., |waiter| waiter.warp == warp) {
            warps.close(step, warp, waiter.entry, Stamp::default());
        }
    }

    /// The run at which a warp waits for one of these on any of `entries`, and what for.
    pub fn awaited(&self, warp: usize, entries: u8) -> Option<(u32, String)> {
        let waiter = self.waiters.iter().find(|it| it.warp == warp && entries >> it.entry & 1 == 1)?;
        let state = match self.get(waiter.offset) {
            Some(Mbarrier { phase, arrivals, bytes, .. }) => {
                format!("it is in phase {phase}, with {arrivals} arrivals and {bytes} bytes pending")
            }
            None => "it was never set up".into(),
        };
        let (offset, parity) = (waiter.offset, u8::from(waiter.odd));
        Some((waiter.run, format!("mbarrier {offset:#x} to end a phase of parity {parity}; {state}")))
    }
}

impl Mbarrier {
    fn has_ended(&self, odd: bool) -> bool {
        (self.phase % 2 == 1) != odd
    }
}
