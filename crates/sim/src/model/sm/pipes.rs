//! The execution units of one sub-core.

use warpclock_base::hints::rarely;
use warpclock_engine::Cycle;
use warpclock_gpu::Pipe;
use warpclock_gpu::layout::SUB_CORES;
use wide::{f32x4, i32x4};

use super::step::{Issue, Step};
use crate::model::cause::Cause;
use crate::model::program::{Busy, Program, Run, UnitUse};

/// Times count from an epoch that moves up this often, which keeps their fractions to a 4,000th of a cycle.
pub(super) const EPOCH_SPAN: Cycle = 2048;

/// The runs that a warp has issued since the scheduler chose it.
#[derive(Clone, Copy)]
pub(super) struct Burst {
    pub warp: usize,
    /// When it began.
    pub now: Cycle,
    /// Its instructions, of which there are fewer than 256, and above them its time at the issue port.
    counts: u32,
    /// Its time at the fixed-latency pipes.
    busy: Busy,
    /// The index of the last run, and its [`Run::tail`].
    last: u32,
    tail: u16,
}

impl Burst {
    #[inline(always)]
    pub fn new(warp: usize, now: Cycle, first: u32) -> Self {
        Self { warp, now, counts: 0, busy: Busy::ZERO, last: first, tail: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, run: &Run, index: u32) {
        self.counts += u32::from(run.instructions) | u32::from(run.port) << u8::BITS;
        (self.busy, self.last, self.tail) = (self.busy + run.busy, index, run.tail);
    }

    #[inline(always)]
    pub fn instructions(&self) -> u32 {
        self.counts & u32::from(u8::MAX)
    }

    #[inline(always)]
    pub fn port(&self) -> u32 {
        self.counts >> u8::BITS
    }
}

#[derive(Debug, Default)]
pub(super) struct Pipes {
    /// When each pipe is free, from the epoch. The fixed-latency ones are the first vector.
    free: [Busy; Pipe::MOST / Pipe::FIXED],
    /// The instructions issued in this window, and the warps that issued them, as bits.
    issued: u32,
    issuers: u32,
    /// What other warps' instructions delay an instruction by, in 256ths of a cycle.
    crowding: u32,
}

#[inline(always)]
fn offset(step: &Step, time: Cycle) -> f32 {
    time.wrapping_sub(step.epoch) as i64 as f32
}

#[inline(always)]
fn time(step: &Step, offset: f32) -> Cycle {
    // A cast would saturate, which takes six times as long.
    step.epoch.wrapping_add_signed(f32x4::splat(offset).fast_trunc_int().to_array()[0].into())
}

impl Pipes {
    /// Moves the epoch up.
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
        let mut issues = issue.time;
        if room > offset(step, issue.now) {
            rarely();
            issues = issues.max(time(step, room));
            step.tally.stall(issue.index, cause, issues - issue.time);
        }
        (issues, time(step, start).max(issues))
    }

    /// Puts a burst's instructions through the fixed-latency pipes and past the other warps'. Returns
    /// when the warp is free, which it would be at `alone` with nothing in its way.
    #[inline(always)]
    pub fn pass(&mut self, step: &mut Step, program: &Program, burst: &Burst, alone: Cycle) -> Cycle {
        self.issued += burst.instructions();
        self.issuers |= 1 << (burst.warp / SUB_CORES);
        let free = self.free[0].fast_max(Busy::splat(offset(step, burst.now))) + burst.busy;
        self.free[0] = free;
        // When the last of its instructions gets its turn at each pipe, and when it would have.
        let turns = (free - program.intervals) & burst.busy.simd_gt(Busy::ZERO);
        let tail = Cycle::from(burst.tail);
        let mut throttled = alone;
        let [low, high]: [f32x4; 2] = bytemuck::cast(turns);
        let turns = low.fast_max(high);
        if turns.simd_gt(f32x4::splat(offset(step, alone.wrapping_sub(tail))).fast_max(f32x4::ZERO)).any() {
            let last =
                turns.to_array().into_iter().fold(0.0, |last, turn| if turn > last { turn } else { last });
            throttled = alone.max(time(step, last) + tail);
            step.tally.stall(burst.last, Cause::Pipe, throttled - alone);
        }
        let collisions = Cycle::from((self.crowding * burst.instructions().saturating_sub(1) + 128) >> 8);
        step.tally.stalls[Cause::NotSelected as usize] += collisions;
        throttled + collisions
    }
}

/// Finds, at a window's end, how busy each warp has found its sub-core with the others' instructions.
/// A burst's instructions are not placed one by one, so their collisions are charged at that rate.
/// Returns the window's instructions.
#[inline(always)]
pub(super) fn measure_crowding(sub_cores: &mut [Pipes; SUB_CORES], step: &Step) -> u64 {
    let issued = sub_cores.each_mut().map(|pipes| std::mem::take(&mut pipes.issued) as i32);
    let warps = sub_cores.each_mut().map(|pipes| std::mem::take(&mut pipes.issuers).count_ones() as i32);
    let others = f32x4::ONE - f32x4::ONE / i32x4::from(warps).round_float().fast_max(f32x4::ONE);
    let busy = i32x4::from(issued).round_float() * others / f32x4::splat(step.job.window as i32 as f32);
    let crowding =
        (busy.fast_min(f32x4::ONE) * (256.0 * step.job.program.obstruction)).fast_trunc_int().to_array();
    sub_cores.iter_mut().zip(crowding).for_each(|(pipes, crowding)| pipes.crowding = crowding as u32);
    issued.into_iter().sum::<i32>() as u64
}
