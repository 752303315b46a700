//! Issuing a warp's runs.

use super::warp::HOLD;
use super::{Core, SUB_CORES, Step};
use crate::model::cause::Cause;
use crate::model::message::Verb;
use crate::model::program::{Busy, Head, Load, Pipe, Run};
use crate::model::time::Stamp;
use warpclock_engine::{Cycle, NEVER};

/// Instructions that can wait in front of a variable-latency unit.
const UNIT_QUEUE: Cycle = 4;
/// From an instruction's turn at a unit until its source registers may be overwritten.
pub(super) const SOURCES_READ: Cycle = 9;

/// The runs that a warp has issued since the scheduler chose it.
#[derive(Clone, Copy)]
struct Burst {
    warp: usize,
    /// When it began.
    now: Cycle,
    issued: Cycle,
    busy: Busy,
    /// The index of the last of them.
    last: u32,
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
}

impl Core {
    /// Lets a warp issue from `now`, for as long as its runs start within the job's burst length.
    ///
    /// The warp is taken for each run's length and each wait, but the issue port only for the number
    /// of instructions: other warps fill the gaps, as they would have.
    #[inline(always)]
    pub(super) fn burst(&mut self, step: &mut Step, id: usize, now: Cycle) {
        let runs = &step.job.program.runs[..];
        let limit = (now + step.job.burst).min(step.window.end);
        let (mut index, mut free) = (self.warps[id].run, self.warps[id].free);
        let mut burst = Burst { warp: id, now, issued: 0, busy: Busy::default(), last: index };
        self.scheduler.take(id);
        let mut passed_over = 0;
        let ready = loop {
            let run = &runs[index as usize];
            let blocker = self.warps[id].blocker(run);
            let ready = free.max(blocker.time());
            if ready >= limit {
                let free = self.end_burst(step, burst, free);
                (self.warps[id].run, self.warps[id].free) = (index, free);
                break ready.max(free);
            }
            step.tally.charge(blocker, ready - free);
            let mut issue = Issue { warp: id, run, index, now, time: ready.max(now) };
            passed_over += issue.time - ready;
            if self.fetch.is_late(run, issue.time) {
                issue.time = self.fetch.wait(step, index, issue.time);
            }
            free = self.execute(step, issue) + Cycle::from(run.length);
            burst.issued += Cycle::from(run.issues);
            burst.busy += run.busy;
            burst.last = index;
            index += 1;
            if index == self.warps[id].stretch_end {
                let Some(next) = self.next_stretch(step, id) else {
                    let free = self.end_burst(step, burst, free);
                    self.exit(step, id, burst.last, free);
                    break NEVER;
                };
                let penalty = if next == index { 0 } else { step.job.gpu.sm.branch_latency.into() };
                step.tally.stall(burst.last, Cause::Branch, penalty);
                (index, free) = (next, free + penalty);
            }
        };
        step.tally.stalls[Cause::NotSelected as usize] += passed_over;
        self.scheduler.issued(id, now + burst.issued, ready);
    }

    /// Puts a burst's instructions through the fixed-latency pipes and past the other warps'. Returns
    /// when the warp is free, which it would be at `alone` with nothing in its way.
    #[inline(always)]
    fn end_burst(&mut self, step: &mut Step, burst: Burst, alone: Cycle) -> Cycle {
        let (program, sub_core) = (&step.job.program, &mut self.sub_cores[burst.warp % SUB_CORES]);
        sub_core.issued += burst.issued as u32;
        sub_core.issuers |= 1 << (burst.warp / SUB_CORES);
        // When the last of its instructions gets its turn.
        let mut last = 0;
        for pipe in 0..Pipe::FIXED {
            let busy = burst.busy.at(pipe);
            let free = sub_core.pipes[pipe].max(burst.now) + busy;
            sub_core.pipes[pipe] = free;
            last = last.max(if busy == 0 { 0 } else { free.saturating_sub(program.intervals[pipe]) });
        }
        let throttled = alone.max(last + Cycle::from(program.runs[burst.last as usize].tail));
        let throttled = if burst.issued == 0 { alone } else { throttled };
        let collisions = (Cycle::from(sub_core.crowding) * burst.issued.saturating_sub(1) + 128) >> 8;
        step.tally.stall(burst.last, Cause::Pipe, throttled - alone);
        step.tally.stalls[Cause::NotSelected as usize] += collisions;
        throttled + collisions
    }

    /// Finds, at a window's end, how busy each warp has found its sub-core with the others' instructions.
    /// A burst's instructions are not placed one by one, so their collisions are charged at that rate.
    #[inline(always)]
    pub(super) fn measure_crowding(&mut self, step: &Step) {
        for sub_core in &mut self.sub_cores {
            let (issued, warps) =
                (std::mem::take(&mut sub_core.issued), std::mem::take(&mut sub_core.issuers).count_ones());
            self.issued += u64::from(issued);
            let others = issued as f32 * (1.0 - 1.0 / warps.max(1) as f32) / step.job.window as f32;
            sub_core.crowding = (256.0 * others.min(1.0)) as u32;
        }
    }

    /// Does what a run's first instruction does. Returns when it has issued.
    #[inline(always)]
    fn execute(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        match issue.run.head {
            Head::Fixed => issue.time,
            Head::Unit { pipe, interval, latency } => {
                self.unit(step, issue, pipe, interval.into(), latency.into())
            }
            Head::Constant => self.constant(step, issue),
            Head::Shared => {
                let wavefronts = self.warps[issue.warp].stream.byte();
                self.shared(step, issue, wavefronts)
            }

            Head::Barrier { waits } => {
                self.named_barrier(step, issue, waits);
                issue.time
            }
            _ => execute_apart(self, step, issue.warp, issue.index, issue.now, issue.time),
        }
    }

    #[inline(always)]
    fn execute_other(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let executed = |core: &mut Self| core.warps[issue.warp].stream.byte() != 0;
        match issue.run.head {
            // The usual accesses are compiled once more, with what is known of them as constants.
            Head::Load { local: false, load: Load { verb: Verb::Read, caching, copy } } => {
                return self.load(step, issue, false, Load { verb: Verb::Read, caching, copy });
            }
            Head::Write { local: false, verb: Verb::Write } => {
                return self.write(step, issue, false, Verb::Write);
            }
            Head::Load { local, load } => return self.load(step, issue, local, load),
            Head::Write { local, verb } => return self.write(step, issue, local, verb),
            Head::Shuffle => return self.shuffle(step, issue),
            Head::Texture => return self.texture(step, issue),
            Head::Generic { verb, caching } => return self.generic(step, issue, verb, caching),
            Head::Bulk(transfer) => return self.bulk(step, issue, transfer),
            Head::WarpgroupMma { commits, cycles } => {
                return self.product(step, issue, commits, cycles.into());
            }

            Head::Commit => self.commit_copies(issue),
            Head::GroupWait { remaining } => self.await_copies(issue, remaining),
            Head::InvalidateL1 => self.l1.invalidate(),
            Head::Mbarrier => self.mbarriers(step, issue),
            Head::WarpgroupArrive => self.warpgroup_barrier(step, issue),
            Head::WarpgroupWait { remaining } => self.await_products(issue, remaining),
            Head::Fence(scope) if executed(self) => self.fence(step, issue, scope),
            Head::ClusterArrive if executed(self) => self.cluster_arrive(step, issue),
            Head::ClusterWait if executed(self) => self.cluster_wait(step, issue),
            Head::Sleep if executed(self) => {
                // The hardware sleeps for a millisecond at most.
                let nanoseconds =
                    step.job.program.instructions(issue.index as usize)[0].immediate.min(1_000_000);
                let until =
                    issue.time + (f64::from(nanoseconds) * step.job.gpu.sm.clock_mhz / 1000.0) as Cycle;
                self.warps[issue.warp].slot(HOLD).raise(issue.stamp(until, Cause::Sleep));
            }
            _ => {}
        }
        issue.time
    }

    /// An instruction of variable latency that stays in the sub-core.
    #[inline(always)]
    fn unit(&mut self, step: &mut Step, issue: Issue, pipe: Pipe, interval: Cycle, latency: Cycle) -> Cycle {
        let (time, start) = self.queue_at(step, issue, pipe, interval);
        let sources = issue.stamp(start + SOURCES_READ.min(latency), Cause::Unit);
        self.raise(issue, issue.stamp(start + latency, Cause::Unit), sources);
        time
    }

    /// Queues at a variable-latency unit. Returns when the instruction issues and when its turn starts.
    #[inline(always)]
    pub(super) fn queue_at(
        &mut self,
        step: &mut Step,
        issue: Issue,
        pipe: Pipe,
        interval: Cycle,
    ) -> (Cycle, Cycle) {
        let free = &mut self.sub_cores[issue.warp % SUB_CORES].pipes[pipe as usize];
        let turn = (*free).max(issue.now);
        *free = turn + interval;
        let time = issue.time.max(turn.saturating_sub(UNIT_QUEUE * interval));
        step.tally.stall(issue.index, Cause::UnitQueue, time - issue.time);
        (time, turn.max(time))
    }

    /// Holds a run's counters until its result is written and its sources are read.
    #[inline(always)]
    pub(super) fn raise(&mut self, issue: Issue, result: Stamp, sources: Stamp) {
        let warp = &mut self.warps[issue.warp];
        warp.slot(issue.run.write).raise(result);
        warp.slot(issue.run.read).raise(sources);
    }

    /// Tells the scheduler when a warp can issue, between windows.
    #[inline(always)]
    pub(super) fn reschedule(&mut self, step: &Step, warp: usize) {
        self.scheduler.set(warp, self.warps[warp].ready(&step.job.program.runs));
    }

    /// Ends a wait that had no end, by setting one of a warp's slots.
    #[inline(always)]
    pub(super) fn release(&mut self, step: &Step, id: usize, slot: u8, until: Stamp) {
        let warp = &mut self.warps[id];
        *warp.slot(slot) = until;
        let ready = warp.ready(&step.job.program.runs);
        if ready < step.window.start {
            self.slack.woken(id, step.window.start - ready);
        }
        self.scheduler.wake(id, ready);
    }
}

/// The instructions that are long or rare. Within the issue loop, they would take its registers.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn execute_apart(
    core: &mut Core,
    step: &mut Step,
    warp: usize,
    index: u32,
    now: Cycle,
    time: Cycle,
) -> Cycle {
    let run = &step.job.program.runs[index as usize];
    core.execute_other(step, Issue { warp, run, index, now, time })
}
