//! The execution units of one sub-core.

use warpclock_engine::Cycle;
use warpclock_gpu::Pipe;
use warpclock_gpu::layout::SUB_CORES;
use wide::f32x4;

use super::step::{Issue, Step};
use crate::model::cause::Cause;
use crate::model::program::{Busy, UnitUse};

/// The runs that a warp has issued since the scheduler chose it.
#[derive(Clone, Copy)]
pub(super) struct Burst {
    pub warp: usize,
    /// When it began.
    pub now: Cycle,
    pub instructions: u32,
    /// Its time at the issue port, and at the fixed-latency pipes.
    pub port: u32,
    pub busy: Busy,
    /// The index of the last run.
    pub last: u32,
}

#[derive(Debug, Default)]
pub(super) struct Pipes {
    /// When each pipe is free, from the start of the window. The fixed-latency ones are the first vector.
    free: [Busy; Pipe::MOST / Pipe::FIXED],
    /// The instructions issued in this window, and the warps that issued them, as bits.
    issued: u32,
    issuers: u32,
    /// The chance, out of 256, that an instruction finds another warp's in its way.
    crowding: u32,
}

#[inline(always)]
fn offset(step: &Step, time: Cycle) -> f32 {
    time.wrapping_sub(step.window.start) as i64 as f32
}

#[inline(always)]
fn time(step: &Step, offset: f32) -> Cycle {
    // A cast would saturate, which takes six times as long.
    step.window.start.wrapping_add_signed(f32x4::splat(offset).fast_trunc_int().to_array()[0].into())
}

impl Pipes {
    /// Starts a window that begins so long after the last.
    #[inline(always)]
    pub fn advance(&mut self, cycles: Cycle) {
        let passed = Busy::splat(cycles as i64 as f32);
        self.free.iter_mut().for_each(|free| *free = (*free - passed).fast_max(Busy::ZERO));
    }

    /// Takes a pipe from `from` on, and returns when that turn starts.
    #[inline(always)]
    fn reserve(&mut self, step: &Step, turn: UnitUse, from: Cycle) -> f32 {
        let free = &mut bytemuck::cast_slice_mut::<_, f32>(&mut self.free)[turn.pipe.index()];
        let from = offset(step, from);
        let start = if *free > from { *free } else { from };
        *free = start + turn.interval;
        start
    }

    /// Queues at a variable-latency unit. Returns when the instruction issues and when its turn starts.
    #[inline(always)]
    pub fn queue(&mut self, step: &mut Step, issue: Issue, turn: UnitUse) -> (Cycle, Cycle) {
        let depth = step.job.gpu.pipes.queue;
        self.queue_from(step, issue, turn, issue.now, (depth, Cause::UnitQueue))
    }

    /// The same for a warp's quarter of a warpgroup product, whose operands can be read from this time on.
    pub fn queue_product(
        &mut self,
        step: &mut Step,
        issue: Issue,
        turn: UnitUse,
        operands: Cycle,
    ) -> (Cycle, Cycle) {
        let depth = step.job.gpu.pipes.product_queue;
        self.queue_from(step, issue, turn, issue.time.max(operands), (depth, Cause::ProductQueue))
    }

    #[inline(always)]
    fn queue_from(
        &mut self,
        step: &mut Step,
        issue: Issue,
        turn: UnitUse,
        from: Cycle,
        (depth, cause): (u32, Cause),
    ) -> (Cycle, Cycle) {
        let start = self.reserve(step, turn, from);
        let room = start - depth as i32 as f32 * turn.interval;
        let issues = issue.time.max(time(step, if room > 0.0 { room } else { 0.0 }));
        step.tally.stall(issue.index, cause, issues - issue.time);
        (issues, time(step, start).max(issues))
    }

    /// Puts a burst's instructions through the fixed-latency pipes and past the other warps'. Returns
    /// when the warp is free, which it would be at `alone` with nothing in its way.
    #[inline(always)]
    pub fn pass(&mut self, step: &mut Step, burst: &Burst, alone: Cycle) -> Cycle {
        let program = &step.job.program;
        self.issued += burst.instructions;
        self.issuers |= 1 << (burst.warp / SUB_CORES);
        let free = self.free[0].fast_max(Busy::splat(offset(step, burst.now))) + burst.busy;
        self.free[0] = free;
        // When the last of its instructions gets its turn at each pipe, and when it would have.
        let turns = (free - program.intervals) & burst.busy.simd_gt(Busy::ZERO);
        let tail = Cycle::from(program.runs[burst.last as usize].tail);
        let mut throttled = alone;
        if turns.simd_gt(Busy::splat(offset(step, alone.wrapping_sub(tail)).max(0.0))).any() {
            let last =
                turns.to_array().into_iter().fold(0.0, |last, turn| if turn > last { turn } else { last });
            throttled = alone.max(time(step, last) + tail);
            step.tally.stall(burst.last, Cause::Pipe, throttled - alone);
        }
        let collisions = Cycle::from((self.crowding * burst.instructions.saturating_sub(1) + 128) >> 8);
        step.tally.stalls[Cause::NotSelected as usize] += collisions;
        throttled + collisions
    }

    /// Finds, at a window's end, how busy each warp has found its sub-core with the others' instructions.
    /// A burst's instructions are not placed one by one, so their collisions are charged at that rate.
    /// Returns the window's instructions.
    #[inline(always)]
    pub fn measure_crowding(&mut self, step: &Step) -> u64 {
        let (issued, warps) =
            (std::mem::take(&mut self.issued), std::mem::take(&mut self.issuers).count_ones());
        let others = issued as f32 * (1.0 - 1.0 / warps.max(1) as f32) / step.job.window as f32;
        self.crowding = (256.0 * others.min(1.0)) as u32;
        issued.into()
    }
}
