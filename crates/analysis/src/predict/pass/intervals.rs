//! A block's time when it has an SM to itself, from its warps' control bits.
//!
//! A warp issues for an *interval*, then waits for a dependence counter. How long it waits depends on
//! latencies that the next design may change, so every warp is timed under several at once: a ladder of
//! memory latencies, and one trial for each latency inside the SM.

use crate::predict::path::{Delay, LADDER, Path};
use warpclock_gpu::{Gpu, Pipe};
use warpclock_sim::program::{Head, Run};
use warpclock_trace::isa::{COUNTERS, Transfer};
use warpclock_trace::stream::MbarrierAction;
use warpclock_trace::{Instruction, Operand};

/// The rung at which the other latencies are tried, and at which blocks are compared.
const MIDDLE: usize = 2;
const TRIALS: usize = LADDER.len() + Delay::ALL.len() + 1;
/// In the last trial, a nanosecond of sleep takes this many cycles more.
const SLEEP_TRIAL: f64 = 1e-3;
/// Groups of asynchronous work that a warp remembers.
const GROUPS: usize = 8;
/// A block's barriers after this many no longer make its warps wait for each other.
const MOST_PHASES: usize = 1 << 16;

/// A time in each trial.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Times([f64; TRIALS]);

impl Times {
    fn zip(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|trial| join(self.0[trial], other.0[trial])))
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }

    fn after(self, cycles: f64) -> Self {
        Self(self.0.map(|time| time + cycles))
    }

    fn raise(&mut self, other: Self) {
        *self = self.zip(other, |a, b| if a > b { a } else { b });
    }

    /// The time by which blocks are compared.
    pub fn nominal(&self) -> f64 {
        self.0[MIDDLE]
    }

    /// The mean of `count` times, of which this is the sum.
    pub fn path(&self, count: f64) -> Path {
        let mean = |trial: usize| self.0[trial] / count.max(1.0);
        Path {
            cycles: std::array::from_fn(|rung| mean(rung) as f32),
            delays: std::array::from_fn(|delay| (mean(LADDER.len() + delay) - mean(MIDDLE)) as f32),
            sleep_ns: ((mean(TRIALS - 1) - mean(MIDDLE)) / SLEEP_TRIAL) as f32,
        }
    }
}

/// Asynchronous work that is committed in groups.
#[derive(Default)]
struct Groups {
    all: Times,
    committed: usize,
    done: [Times; GROUPS],
}

impl Groups {
    fn commit(&mut self) {
        self.done[self.committed % GROUPS] = self.all;
        self.committed += 1;
    }

    fn awaited(&self, remaining: u8) -> Times {
        let group = self.committed.checked_sub(usize::from(remaining) + 1);
        let group = group.filter(|_| usize::from(remaining) < GROUPS);
        group.map_or(Times::default(), |group| self.done[group % GROUPS])
    }
}

#[derive(Default)]
struct Warp {
    /// The time, less the cycles that are the same in every trial.
    time: Times,
    /// Those cycles.
    fixed: f64,
    counters: [Times; COUNTERS],
    copies: Groups,
    products: Groups,
    tensor_core: Times,
    /// When a load can follow its latest store.
    stored: Times,
    /// When the bulk copies on each mbarrier complete, the one used last at the end.
    mbarriers: Vec<(u32, Times)>,
    /// Its barriers so far, and when it passed the last.
    phase: usize,
    phase_start: Times,
}

impl Warp {
    fn now(&self) -> Times {
        self.time.after(self.fixed)
    }

    fn wait(&mut self, until: Times) {
        self.time.raise(until.after(-self.fixed));
    }

    fn mbarrier(&mut self, offset: u32) -> &mut Times {
        let place = self.mbarriers.iter().position(|mbarrier| mbarrier.0 == offset).unwrap_or_else(|| {
            self.mbarriers.push((offset, Times::default()));
            self.mbarriers.len() - 1
        });
        &mut self.mbarriers[place].1
    }
}

/// Times blocks, a warp at a time.
pub(super) struct Timer<'a> {
    gpu: &'a Gpu,
    warps_per_block: u32,
    memory: Times,
    delays: [Times; Delay::ALL.len()],
    warp: Warp,
    /// The slowest warp's time from each of the block's barriers to the next.
    phases: Vec<Times>,
}

impl<'a> Timer<'a> {
    pub fn new(gpu: &'a Gpu, warps_per_block: u32) -> Self {
        let memory = Times(std::array::from_fn(|trial| *LADDER.get(trial).unwrap_or(&LADDER[MIDDLE])));
        let delays = Delay::ALL.map(|delay| {
            let mut times = Times::default().after(delay.cycles(gpu));
            times.0[LADDER.len() + delay as usize] += 1.0;
            times
        });
        Self { gpu, warps_per_block, memory, delays, warp: Warp::default(), phases: Vec::new() }
    }

    /// The warp takes a branch.
    pub fn branch(&mut self) {
        self.hold(Delay::Branch);
    }

    fn hold(&mut self, delay: Delay) {
        self.warp.time = self.warp.time.plus(self.delays[delay as usize]);
    }

    /// The warp issues an instruction, of which `run` is the simulator's view.
    #[inline]
    pub fn issue(&mut self, run: &Run, instruction: &Instruction, operands: &[Operand]) {
        let control = instruction.control;
        if control.wait != 0 {
            for counter in (0..COUNTERS).filter(|counter| control.wait >> counter & 1 != 0) {
                self.warp.wait(self.warp.counters[counter]);
            }
        }
        if run.head == Head::Sleep && operands == [Operand::Executed(true)] {
            let ns = f64::from(instruction.immediate.min(self.gpu.sm.max_sleep_ns));
            self.warp.fixed += ns * self.gpu.sm.clock_mhz / 1000.0;
            self.warp.time.0[TRIALS - 1] += ns * SLEEP_TRIAL;
        }
        if run.head != Head::Fixed
            && let Some(done) = self.execute(run.head, operands)
        {
            match control.write.or(control.read.filter(|_| run.head == Head::Commit)) {
                Some(counter) => self.warp.counters[usize::from(counter) % COUNTERS].raise(done),
                None if matches!(run.head, Head::Mbarrier { .. } | Head::Fence(_)) => self.warp.wait(done),
                None => {}
            }
        }
        self.warp.fixed += f64::from(run.length);
    }

    /// When an instruction's result is ready, if it has one.
    fn execute(&mut self, head: Head, operands: &[Operand]) -> Option<Times> {
        let (now, gpu) = (self.warp.now(), self.gpu);
        let after = |delay: Delay| now.plus(self.delays[delay as usize]);
        match head {
            Head::Unit(turn) if turn.pipe == Pipe::SPECIAL => return Some(after(Delay::Special)),
            Head::Unit(turn) => return Some(now.after(turn.latency.into())),
            Head::Constant { .. } => return Some(after(Delay::Constant)),
            Head::Shuffle => return Some(after(Delay::Shared)),
            Head::Texture => return Some(now.after(gpu.l1.texture_latency.into())),
            Head::Shared(_) | Head::Generic { .. } => return self.access(now, operands),
            Head::Write { .. } => {
                let done = self.access(now, operands)?;
                self.warp.stored = now.after(gpu.l1.store_latency.into());
                return Some(done);
            }
            Head::Load(load) => {
                let mut start = now;
                start.raise(self.warp.stored);
                let done = self.access(start, operands)?;
                if !load.copy {
                    return Some(done);
                }
                self.warp.copies.all.raise(done);
            }
            Head::Commit => {
                self.warp.copies.commit();
                return Some(self.warp.copies.all);
            }
            Head::GroupWait { remaining } => self.warp.wait(self.warp.copies.awaited(remaining)),
            Head::WarpgroupWait { remaining } => self.warp.wait(self.warp.products.awaited(remaining)),
            Head::WarpgroupMma { commits, turn, .. } => {
                let warp = &mut self.warp;
                warp.tensor_core.raise(now);
                warp.tensor_core = warp.tensor_core.after(turn.interval.into());
                warp.products.all = warp.tensor_core.plus(self.delays[Delay::Tensor as usize]);
                if commits {
                    warp.products.commit();
                }
                return Some(warp.products.all);
            }
            Head::Barrier { waits: true } => {
                if let [Operand::Barrier(Some(barrier))] = operands {
                    self.meet(barrier.warps == 0 || u32::from(barrier.warps) >= self.warps_per_block);
                }
            }
            Head::ClusterWait if operands == [Operand::Executed(true)] => {
                self.warp.fixed += f64::from(gpu.cluster.barrier_latency);
                self.meet(true);
            }
            Head::Mbarrier { .. } => {
                let mut done = now.after(gpu.tma.mbarrier_latency.into());
                for operand in operands {
                    if let Operand::Mbarrier(operand) = operand
                        && matches!(operand.action, MbarrierAction::Wait { .. })
                    {
                        done.raise(*self.warp.mbarrier(operand.offset));
                    }
                }
                return Some(done);
            }
            Head::Bulk(Transfer::Load) => self.bulk_load(operands),
            _ => {}
        }
        None
    }

    fn access(&self, now: Times, operands: &[Operand]) -> Option<Times> {
        let latency = |operand: &Operand| match *operand {
            Operand::Line(..) => Some(self.memory),
            Operand::Wavefronts(1..) => Some(self.delays[Delay::Shared as usize]),
            Operand::Remote(_) => {
                Some(self.delays[Delay::Shared as usize].after(2.0 * f64::from(self.gpu.cluster.latency)))
            }
            _ => None,
        };
        Some(now.plus(operands.iter().find_map(latency)?))
    }

    /// A warp that only loads for others waits for them to free a buffer, which they cannot do before
    /// it has been filled. Copies that follow each other at once fill the same buffer.
    fn bulk_load(&mut self, operands: &[Operand]) {
        let Some(Operand::Bulk(bulk)) = operands.first().filter(|_| operands.len() > 1) else { return };
        if self.warp.mbarriers.last().is_none_or(|last| last.0 != bulk.mbarrier) {
            let filled = *self.warp.mbarrier(bulk.mbarrier);
            self.warp.wait(filled);
            self.warp.mbarriers.retain(|mbarrier| mbarrier.0 != bulk.mbarrier);
        }
        let done =
            self.warp.now().plus(self.memory).after(f64::from(self.gpu.tma.latency) + f64::from(bulk.lines));
        self.warp.mbarrier(bulk.mbarrier).raise(done);
    }

    fn meet(&mut self, whole_block: bool) {
        self.hold(Delay::Barrier);
        if whole_block && self.warp.phase < MOST_PHASES {
            self.end_phase();
        }
    }

    fn end_phase(&mut self) {
        let (now, phase) = (self.warp.now(), self.warp.phase);
        self.phases.resize(self.phases.len().max(phase + 1), Times::default());
        self.phases[phase].raise(now.zip(self.warp.phase_start, |now, start| now - start));
        (self.warp.phase, self.warp.phase_start) = (phase + 1, now);
    }

    /// Ends a warp, and returns its own time, without waits for others.
    pub fn end_warp(&mut self) -> Times {
        self.end_phase();
        std::mem::take(&mut self.warp).now()
    }

    /// Ends a block, and returns its time.
    pub fn end_block(&mut self) -> Times {
        self.phases.drain(..).fold(Times::default(), Times::plus)
    }
}
