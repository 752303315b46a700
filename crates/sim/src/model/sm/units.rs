//! The units of an SM, and a warp's turn at them: which of them each instruction goes to.

use warpclock_base::hints::bits;
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::Pipe;
use warpclock_gpu::layout::SUB_CORES;

use super::block::Block;
use super::fetch::Fetch;
use super::groups::WarpGroups;
use super::memory::{BulkLoad, Lsu};
use super::pipes::{Burst, Pipes};
use super::polls::Polls;
use super::step::{Issue, Step};
use super::warps::{Warp, Warps};
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{Request, Signal, Verb};
use crate::model::program::{Form, Global, HOLD, Head, Run, UNUSED, UnitUse};
use crate::model::time::Port;
use crate::model::time::Ticks;

#[derive(Default)]
pub(super) struct Units {
    pub warps: Warps,
    pub pipes: [Pipes; SUB_CORES],
    pub lsu: Lsu,
    pub blocks: Vec<Block>,
    /// Counts arrivals at barriers, one after another.
    pub barrier_unit: Port,
    /// `LDGSTS` and bulk stores, and warpgroup products.
    pub copies: WarpGroups,
    pub products: WarpGroups,
    pub polls: Polls,
}

/// Why a warp's turn ended.
pub(super) enum End {
    /// It can go on at this time; [`NEVER`] if it waits to be woken.
    Stalled(Cycle),
    /// It has used up what it has of its stream.
    OutOfStream,
    /// Its stream is damaged.
    OutsideCode,
}

impl Units {
    /// Lets a warp issue from `now`, for as long as its runs start within the job's burst length.
    ///
    /// The warp is taken for each run's length and each wait, but the issue port only for the number
    /// of instructions: other warps fill the gaps, as they would have. Only a `PLAIN` job is known to
    /// be alone, and to have no observer, no flags, no detail, and no pipe in front of a memory instruction.
    #[inline(always)]
    pub fn turn<const PLAIN: bool>(
        &mut self,
        step: &mut Step,
        job: &Job,
        fetch: &mut Fetch,
        id: usize,
        now: Cycle,
    ) -> (Burst, End) {
        // For a fixed-latency run, and for one that needs a unit.
        let (window_end, [length, reach]) = (step.window.end, &job.burst);
        let limit = (now + reach).min(window_end);
        let Warp { run: mut index, mut free, stretch_end, .. } = self.warps.hot[id];
        let mut runs = &job.program.runs[..stretch_end as usize];
        let (mut run, mut burst) = (&runs[index as usize], Burst::new(id, now, index));
        // Whoever made the warp due has left what it waited for in `HOLD`.
        let (waited, mut time) = (*self.warps.hot[id].entry(HOLD), now);
        let ready = free.max(waited.time());
        debug_assert!(ready <= now && self.warps.hot[id].blocker(run) == waited);
        step.tally.charge::<PLAIN>(waited, ready - free);
        step.tally.stalls[Cause::NotSelected as usize] += now - ready;
        let end = loop {
            let mut issue = Issue { warp: id, run, index, now, time };
            if fetch.is_late(step, run, issue.time) {
                issue.time = fetch.wait(step, index, issue.time);
            }
            if !PLAIN {
                issue.time = self.pass_described(step, issue);
                self.polls.pass(step, &mut self.warps, issue);
            }
            free = self.execute(step, fetch, issue) + Cycle::from(run.length);
            burst.add(run, index);
            index += 1;
            let warp = &mut self.warps.hot[id];
            if index as usize >= runs.len() {
                if warp.stream.at_end() {
                    break End::OutOfStream;
                }
                let Some(next) = job.program.stretches.get(warp.stream.stretch() as usize) else {
                    break End::OutsideCode;
                };
                free += branch_penalty(step, index, next.start);
                (index, warp.stretch_end) = (next.start, next.end);
                runs = &job.program.runs[..next.end as usize];
                assert!(next.start < next.end, "no stretch is empty");
            }
            run = &runs[index as usize];
            if run.waits & self.warps.seats[id].open != 0 {
                break End::Stalled(NEVER);
            }
            let blocker = warp.blocker(run);
            time = free.max(blocker.time());
            if time >= limit && (time >= (now + length).min(window_end)) | !matches!(run.head, Head::Fixed) {
                *warp.entry(HOLD) = blocker;
                break End::Stalled(time);
            }
            step.tally.charge::<PLAIN>(blocker, time - free);
        };
        let free = self.pipes[id % SUB_CORES].pass(step, &job.program, &burst, free);
        (self.warps.hot[id].run, self.warps.hot[id].free) = (index, free);
        (burst, if let End::Stalled(ready) = end { End::Stalled(ready.max(free)) } else { end })
    }

    /// Shows a run to the observer, and puts it through any pipe that the description adds in front of it.
    fn pass_described(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let program = &step.job.program;
        self.lsu.show(issue.warp, program.instructions(issue.index), issue.time);
        let Some(turn) = program.described_unit(issue.index) else { return issue.time };
        let (_, start) = self.pipes[issue.sub_core()].queue(step, issue, turn);
        step.tally.stall(issue.index, Cause::UnitQueue, start - issue.time);
        self.warps.hold(
            issue.warp,
            issue.run.result_or_hold(),
            issue.stamp(start + Cycle::from(turn.latency), Cause::Unit),
        );
        start
    }

    /// Does what a run's first instruction does. Returns when it has issued.
    #[inline(always)]
    fn execute(&mut self, step: &mut Step, fetch: &mut Fetch, issue: Issue) -> Cycle {
        let (warps, place) = (&mut self.warps, [issue.warp as u32, issue.index]);
        match issue.run.head {
            Head::Fixed => issue.time,
            Head::Unit(turn) => {
                let (time, start) = self.pipes[issue.sub_core()].queue(step, issue, turn);
                let result = issue.stamp(start + Cycle::from(turn.latency), Cause::Unit);
                warps.raise(issue, result, issue.sources_read(step, start, Cause::Unit).min(result));
                time
            }
            Head::Constant { interval, replays } => {
                let turn = UnitUse { pipe: Pipe::CONSTANT, latency: 0, interval };
                let (time, start) = self.pipes[issue.sub_core()].queue(step, issue, turn);
                let filled = fetch.constants(step, start);
                let hit = issue.stamp(
                    start + Cycle::from(step.job.gpu.fetch.constant_latency + u32::from(replays)),
                    Cause::Constant,
                );
                let miss =
                    issue.stamp(if issue.run.write == UNUSED { 0 } else { filled }, Cause::ConstantMiss);
                warps.raise(issue, hit.max(miss), issue.sources_read(step, start, Cause::Constant));
                time
            }
            Head::Shared(registers) => self.lsu.shared(step, warps, issue, registers),
            Head::Barrier { .. } => execute_barrier(self, step, issue.run, place, issue.now, issue.time),
            Head::Load(Global { form: Form::Simple, .. }) => {
                execute_simple_load(self, step, issue.run, place, issue.now, issue.time)
            }
            Head::Load(Global { form: Form::Plain, .. }) => {
                execute_load(self, step, issue.run, place, issue.now, issue.time)
            }
            Head::Write(Global { form: Form::Plain, .. }) => {
                execute_write(self, step, issue.run, place, issue.now, issue.time)
            }
            _ => execute_rare(self, step, issue.run, place, issue.now, issue.time),
        }
    }

    /// Each [`Form`] of access is compiled once more, with what is known of it as constants.
    #[inline(always)]
    fn load<const SIMPLE: bool>(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let Head::Load(load @ Global { verb: Verb::Read | Verb::ReadAhead, .. }) = issue.run.head else {
            unreachable!("a plain load is a read")
        };
        let load = if SIMPLE { load.simplified() } else { Global { local: false, ..load } };
        self.lsu.load::<true, SIMPLE>(step, &mut self.warps, issue, load, &mut self.copies)
    }

    #[inline(always)]
    fn write(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let Head::Write(write) = issue.run.head else { unreachable!("a plain write is a store") };
        let write = Global { verb: Verb::Write, local: false, ..write };
        self.lsu.write::<true>(step, &mut self.warps, issue, write)
    }

    #[inline(always)]
    fn arrive(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let warps = &mut self.warps;
        if let (Head::Barrier { waits }, Some(barrier)) = (issue.run.head, warps.stream(issue.warp).barrier())
        {
            let time = pass_barrier_unit(&mut self.barrier_unit, step, issue);
            let block = &mut self.blocks[usize::from(warps.seats[issue.warp].block)];
            block.arrive(step, warps, issue, barrier, waits, time);
        }
        issue.time
    }

    #[inline(always)]
    fn execute_other(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let (lsu, warps, id) = (&mut self.lsu, &mut self.warps, issue.warp);
        let block = &mut self.blocks[usize::from(warps.seats[id].block)];
        let executed = |warps: &mut Warps| warps.stream(id).byte() != 0;
        match issue.run.head {
            Head::Load(load) => return lsu.load::<false, false>(step, warps, issue, load, &mut self.copies),
            Head::Write(write) => return lsu.write::<false>(step, warps, issue, write),
            Head::Shuffle => return lsu.shuffle(step, warps, issue),
            Head::Texture => return lsu.texture(step, warps, issue),
            Head::Generic(access) => return lsu.generic(step, warps, issue, access, &block.peers),
            Head::WarpgroupMma { commits, whole_sm, wavefronts, turn } => {
                let read = lsu.read_operands(step, issue, wavefronts);
                // Tensor cores that work as one keep one queue.
                let pipes = &mut self.pipes[if whole_sm { 0 } else { issue.sub_core() }];
                let (time, start) = pipes.queue_product(step, issue, turn, read);
                let (done, products) =
                    (issue.stamp(start + Cycle::from(turn.latency), Cause::Product), self.products.of(id));
                products.add(done);
                if commits {
                    products.commit(warps, id, UNUSED);
                }
                warps.raise(issue, done, issue.sources_read(step, start, Cause::Product));
                return time;
            }
            Head::Bulk(transfer) => {
                if let Some(load) = lsu.bulk(step, warps, issue, transfer, &mut self.copies) {
                    self.complete_bulk(step, load);
                }
            }
            Head::Commit => self.copies.of(id).commit(warps, id, issue.run.write.min(issue.run.read)),
            Head::GroupWait { remaining } => self.copies.of(id).wait(warps, issue, remaining),
            Head::WarpgroupWait { remaining } => self.products.of(id).wait(warps, issue, remaining),
            Head::InvalidateL1 => lsu.invalidate(step, issue),
            Head::Mbarrier { after_products } => {
                let earliest = if after_products { self.products.of(id).end() } else { 0 };
                block.use_mbarriers(step, warps, issue, earliest, self.copies.of(id))
            }
            Head::WarpgroupArrive => block.meet_warpgroup(step, warps, issue),
            Head::Fence(scope) if executed(warps) => lsu.fence(step, warps, issue, scope),
            Head::ClusterArrive if executed(warps) => {
                let time = pass_barrier_unit(&mut self.barrier_unit, step, issue);
                block.cluster_arrive(step, warps, id, time);
            }
            Head::ClusterWait if executed(warps) => block.cluster_wait(step, warps, issue),
            Head::LaunchDependents if step.job.links.signals => {
                let (sm, slot, kernel) = (step.address.sm, warps.seats[id].block, step.job.slot);
                step.outbox.send(
                    step.address.dispatcher,
                    Request::LaunchDependents { sm, slot, kernel, time: issue.time },
                );
            }
            Head::AwaitPrimary if step.job.links.waits => {
                let (sm, warp, kernel) = (step.address.sm, id as u8, step.job.slot);
                warps.suspend(issue, Cause::Flag);
                step.outbox.send(
                    step.address.dispatcher,
                    Request::AwaitPrimary { sm, warp, kernel, time: issue.time },
                );
            }
            Head::Sleep if executed(warps) => {
                let sm = &step.job.gpu.sm;
                let nanoseconds =
                    step.job.program.instructions(issue.index)[0].immediate.min(sm.max_sleep_ns);
                let until = issue.time + (f64::from(nanoseconds) * sm.clock_mhz / 1000.0) as Cycle;
                warps.hold(id, HOLD, issue.stamp(until, Cause::Sleep));
            }
            _ => {}
        }
        issue.time
    }

    /// Completes a bulk load's bytes on its mbarriers, unless the block that asked for it has made way.
    pub fn complete_bulk(
        &mut self,
        step: &mut Step,
        BulkLoad { block, asked, offset, operand, done }: BulkLoad,
    ) {
        let block = &mut self.blocks[usize::from(block)];
        if block.started <= asked {
            step.select(block.kernel);
            let done = done.at(done.time().saturating_add_signed(offset));
            let signal =
                Signal::Bulk { offset: operand.mbarrier, bytes: operand.bytes, multicast: operand.lines > 0 };
            bits(operand.ranks)
                .for_each(|rank| block.signal(step, &mut self.warps, rank as u8, done, signal));
        }
    }
}

/// What it costs to go on at run `next`, in place of `following`.
#[inline(always)]
pub(super) fn branch_penalty(step: &mut Step, following: u32, next: u32) -> Cycle {
    let penalty = if next == following { 0 } else { step.job.gpu.sm.branch_latency.into() };
    step.tally.stall(following - 1, Cause::Branch, penalty);
    penalty
}

#[inline(always)]
fn pass_barrier_unit(unit: &mut Port, step: &Step, issue: Issue) -> Cycle {
    unit.reserve(Ticks::of(issue.now), Ticks::of(step.job.gpu.sm.barrier_interval.into()))
        .cycle()
        .max(issue.time)
}

/// Makes a function of one of the long methods of [`Units`]. Within the issue loop, they would take its registers.
/// The [`Issue`] is passed in six of those.
macro_rules! apart {
    ($($function:ident: $method:expr),*) => {$(
        #[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
        fn $function(units: &mut Units, step: &mut Step, run: &Run, place: [u32; 2], now: Cycle, time: Cycle) -> Cycle {
            $method(units, step, Issue { warp: place[0] as usize, run, index: place[1], now, time })
        }
    )*};
}

apart!(
    execute_simple_load: Units::load::<true>,
    execute_load: Units::load::<false>,
    execute_write: Units::write,
    execute_barrier: Units::arrive,
    execute_rare: Units::execute_other
);
