//! The load-store unit, and all that lies behind it in the SM: shared memory, the L1, its MSHRs, the
//! tensor memory accelerator, and the ports to the rest of the chip.

mod backlog;
mod combiner;
mod fences;
mod forecast;
mod global;
mod gpc_load;
mod l1;
mod mshrs;
mod outgoing;
mod pipeline;
mod returns;
mod tma;
mod uplink;

use warpclock_base::hints::rarely;
use warpclock_engine::Cycle;
use warpclock_gpu::layout::SUB_CORES;
use warpclock_trace::Instruction;
use warpclock_trace::isa::{Scope, Transfer};
use warpclock_trace::stream::{Footprint, LINE_BYTES, Line, SECTOR_BYTES, part};

use self::fences::Fences;
use self::global::GlobalPath;
use self::pipeline::{Path, Pipeline};
use self::returns::Miss;
pub(super) use self::tma::BulkLoad;
use self::tma::Tma;
use self::uplink::take_answers;
use super::groups::WarpGroups;
use super::offsets::Source;
use super::step::{Issue, Step};
use super::warps::{Phase, Warps};
use crate::mechanism::Counters;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{KernelSlot, Peer, Reply};
use crate::model::program::{
    Registers, {Global, UNUSED},
};
use crate::model::time::{Stamp, Ticks};
use crate::model::upcoming::Upcoming;

#[derive(Default)]
pub(super) struct Lsu {
    pipeline: Pipeline,
    global: GlobalPath,
    tma: Tma,
    fences: Fences,
}

impl Lsu {
    /// As new, in the same memory. Only its translation lasts.
    pub fn renewed(self, job: &Job, sm: usize) -> Self {
        let mut global = self.global.renewed(job, sm);
        global.uplink.translation =
            global.uplink.translation.or_else(|| job.gpu.outside_mechanism("sm.translation", sm));
        Self { global, ..Self::default() }
    }

    pub fn forget_translation(&mut self) {
        self.global.uplink.translation = None;
    }

    /// A kernel has the whole SM, and starts with an empty L1 of its own shape.
    pub fn reshape(&mut self, job: &Job) {
        self.global.l1.reshape(job);
    }

    /// Takes the banks for some wavefronts.
    #[inline(always)]
    fn through_banks(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        issue: Issue,
        wavefronts: u8,
        latency: u32,
        registers: Registers,
    ) -> Cycle {
        let turn = self.pipeline.banks.reserve(Ticks::of(issue.now), step.job.wavefront * wavefronts.into());
        let passage = self.pipeline.enqueue(step, issue, Path::Shared, turn, registers);
        let latency = latency + step.job.gpu.l1.conflict_latency * u32::from(wavefronts - 1);
        let result = issue.stamp(passage.start + Cycle::from(latency), Cause::Shared);
        warps.raise(
            issue,
            result,
            issue.sources_read(step, passage.start + Cycle::from(registers.sources), Cause::SharedSources),
        );
        passage.time
    }

    #[inline(always)]
    pub fn shared(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        issue: Issue,
        registers: Registers,
    ) -> Cycle {
        // An access that no lane executes still goes down the pipe, as the hardware's counters show.
        let wavefronts = warps.stream(issue.warp).byte().max(1);
        step.tally.l1.shared_accesses += 1;
        step.tally.l1.shared_wavefronts += u64::from(wavefronts);
        self.through_banks(step, warps, issue, wavefronts, step.job.gpu.l1.shared_latency, registers)
    }

    pub fn shuffle(&mut self, step: &mut Step, warps: &mut Warps, issue: Issue) -> Cycle {
        let l1 = &step.job.gpu.l1;
        self.through_banks(
            step,
            warps,
            issue,
            1,
            l1.shared_latency + l1.shuffle_latency,
            Registers::default(),
        )
    }

    /// Takes the banks for a product's operands, and returns when that starts.
    pub fn read_operands(&mut self, step: &mut Step, issue: Issue, wavefronts: u8) -> Cycle {
        step.tally.l1.operand_wavefronts += u64::from(wavefronts);
        self.pipeline.banks.reserve(Ticks::of(issue.now), step.job.wavefront * wavefronts.into()).cycle()
    }

    /// A texture fetch has no traced address, and is taken to hit.
    pub fn texture(&mut self, step: &mut Step, warps: &mut Warps, issue: Issue) -> Cycle {
        let l1 = &step.job.gpu.l1;
        let turn = self.pipeline.tags.reserve(Ticks::of(issue.now), Ticks::span(l1.texture_interval));
        let passage = self.pipeline.enqueue(step, issue, Path::Global, turn, Registers::default());
        let result = issue.stamp(passage.start + Cycle::from(l1.texture_latency), Cause::L1);
        warps.raise(issue, result, issue.sources_read(step, passage.start, Cause::GlobalSources));
        passage.time
    }

    #[inline(always)]
    pub fn load<const PLAIN: bool, const SIMPLE: bool>(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        issue: Issue,
        load: Global,
        copies: &mut WarpGroups,
    ) -> Cycle {
        if PLAIN {
            self.global.l1.preview(warps.stream(issue.warp), load.previews);
        }
        let (Self { global, pipeline, .. }, footprint) = (self, warps.stream(issue.warp).footprint());
        match footprint {
            Footprint { lines: 1, wavefronts } if SIMPLE => global.load::<PLAIN>(
                step,
                warps,
                pipeline,
                issue,
                (load, Footprint { lines: 1, wavefronts }),
                copies,
            ),
            Footprint { lines: 0, .. } => issue.time,
            _ => global.load::<PLAIN>(step, warps, pipeline, issue, (load, footprint), copies),
        }
    }

    #[inline(always)]
    pub fn write<const PLAIN: bool>(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        issue: Issue,
        write: Global,
    ) -> Cycle {
        let Self { global, pipeline, .. } = self;
        if PLAIN {
            global.l1.preview(warps.stream(issue.warp), write.previews);
        }
        match warps.stream(issue.warp).footprint() {
            Footprint { lines: 1, wavefronts } if PLAIN => global.write::<PLAIN>(
                step,
                warps,
                pipeline,
                issue,
                (write, Footprint { lines: 1, wavefronts }),
            ),
            Footprint { lines: 0, .. } => issue.time,
            footprint => global.write::<PLAIN>(step, warps, pipeline, issue, (write, footprint)),
        }
    }

    /// An access whose lanes may each go to any space, the shared memory of `peers` among them.
    #[inline(never)]
    pub fn generic(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        mut issue: Issue,
        access: Global,
        peers: &[Peer],
    ) -> Cycle {
        let parts = warps.stream(issue.warp).byte();
        for (part, local) in [(part::GLOBAL, false), (part::LOCAL, true)] {
            let access = Global { local, ..access };
            if parts & part != 0 && access.verb.sends_data() {
                issue.time = self.write::<false>(step, warps, issue, access);
            } else if parts & part != 0 {
                issue.time =
                    self.load::<false, false>(step, warps, issue, access, &mut WarpGroups::default());
            }
        }
        if parts & part::SHARED != 0 {
            // It is the tag stage that finds the address to be shared.
            let l1 = &step.job.gpu.l1;
            let detour = Cycle::from(l1.latency.saturating_sub(l1.shared_latency));
            issue.time =
                self.shared(step, warps, Issue { time: issue.time + detour, ..issue }, access.registers)
                    - detour;
        }
        if parts & part::REMOTE != 0 {
            issue.time = self.global.remote(step, warps, &mut self.pipeline, issue, access.verb, peers);
        }
        issue.time
    }

    /// Starts a bulk copy. Returns it if it is a load that needs no request, and so is complete.
    #[inline(always)]
    pub fn bulk(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        issue: Issue,
        transfer: Transfer,
        copies: &mut WarpGroups,
    ) -> Option<BulkLoad> {
        let operand = warps.stream(issue.warp).bulk();
        if operand.bytes == 0 && operand.lines == 0 {
            return None;
        }
        let (start, last) = self.tma.copy(step, warps, issue, (transfer, operand), &mut self.global.uplink);
        let sources = issue.sources_read(step, start, Cause::GlobalSources);
        warps.raise(issue, sources, sources);
        if transfer != Transfer::Prefetch {
            self.pipeline
                .banks
                .reserve(Ticks::of(issue.now), step.job.wavefront * (u64::from(operand.bytes) / LINE_BYTES));
        }
        if matches!(transfer, Transfer::Store | Transfer::Reduce) {
            copies.of(issue.warp).add(issue.stamp(last, Cause::L2));
        }
        let (block, done) = (warps.seats[issue.warp].block, Stamp::new(last, Cause::L2));
        (transfer == Transfer::Load && operand.lines == 0).then_some(BulkLoad {
            block,
            asked: issue.time,
            offset: warps.offsets.of(issue.warp),
            operand,
            done,
        })
    }

    pub fn fence(&mut self, step: &mut Step, warps: &mut Warps, issue: Issue, scope: Scope) {
        if scope == Scope::Gpu {
            self.flush(step, issue.now, issue.time);
            return self.fences.issue(step, warps, issue, &self.global.uplink);
        }
        let done =
            issue.time.max(self.pipeline.banks.free.cycle()) + Cycle::from(step.job.gpu.l1.shared_latency);
        warps.hold(issue.warp, issue.run.result_or_hold(), issue.stamp(done, Cause::Fence));
    }

    /// Writes back what the L1 alone holds.
    #[inline(always)]
    pub fn flush(&mut self, step: &mut Step, now: Cycle, time: Cycle) {
        if self.global.l1.is_dirty() {
            self.global.flush(step, now, time);
        }
    }

    pub fn invalidate(&mut self, step: &mut Step, issue: Issue) {
        self.flush(step, issue.now, issue.time);
        self.global.l1.invalidate();
    }

    /// Shows the observer a run.
    pub fn show(&mut self, warp: usize, instructions: &[Instruction], now: Cycle) {
        self.global.l1.observer.iter_mut().for_each(|observer| observer.issue(warp, instructions, now));
    }

    /// Takes in a window's answers. Returns the rest of its mail, among which some may still be.
    #[inline(always)]
    pub fn receive<'a>(&mut self, step: &Step, inbox: &'a [Reply]) -> &'a [Reply] {
        let rest = if inbox.is_empty() { inbox } else { take_answers(&mut self.global.uplink, inbox) };
        self.global.uplink.hear_of_ports(step, rest);
        rest
    }

    #[inline(always)]
    pub fn has_misses(&self, sub_core: usize) -> bool {
        !self.global.returns[sub_core].is_empty()
    }

    /// Ends the loads of a sub-core whose answers have come. Stops at a copy, and returns its warp and its end.
    #[inline(always)]
    pub fn next_copy(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        sub_core: usize,
    ) -> Option<(usize, Stamp)> {
        let (global, interval) = (&mut self.global, step.job.gpu.l1.return_interval.into());
        while let Some((miss, answer, returned)) =
            global.returns[sub_core % SUB_CORES].pop(&global.uplink.mshrs, interval)
        {
            let (warp, done) = (usize::from(miss.warp), returned.by(miss.run));
            let seat = &warps.seats[warp];
            // Under slack, a warp may have exited on a guess.
            if miss.guess.is_some() && (seat.phase != Phase::Running || seat.started > miss.issued) {
                continue;
            }
            step.select(seat.kernel);
            step.tally.upcoming.occasion();
            step.tally.miss_latency.record(done.time().saturating_sub(miss.issued));
            if let Some(forecast) = &mut global.forecast {
                rarely();
                if miss.own {
                    forecast.learn(miss.run, miss.issued, answer);
                }
                if !miss.copy {
                    book(step, warps, miss, answer, done);
                }
            }
            if miss.guess.is_none() {
                warps.close(step, warp, miss.entry, done);
            }
            if miss.copy {
                return Some((warp, done));
            }
        }
        global.returns[sub_core % SUB_CORES].compact();
        None
    }

    /// Gives the banks to other SMs for some wavefronts.
    pub fn host(&mut self, step: &Step, wavefronts: u64) {
        self.pipeline.banks.reserve(Ticks::of(step.window.start), step.job.wavefront * wavefronts);
    }

    /// Takes in the data of another SM's multicast. Returns when it is through the port.
    pub fn receive_multicast(&mut self, step: &Step, bytes: u64) -> Cycle {
        self.host(step, bytes.div_ceil(LINE_BYTES));
        self.global.uplink.take_in(step, bytes.div_ceil(SECTOR_BYTES))
    }

    /// Passes on an L2 prefetcher's wish.
    #[cold]
    pub fn relay(&mut self, step: &mut Step, number: u64, sectors: u8, kernel: KernelSlot) {
        self.global.uplink.relay(step, Line { number, sectors, partial: 0 }, kernel);
    }

    /// The first bulk load, if it has landed.
    #[inline(always)]
    pub fn next_bulk(&mut self) -> Option<BulkLoad> {
        self.tma.landed(&self.global.uplink.mshrs)
    }

    /// Starts a window, once all that its answers end has been ended.
    #[inline(always)]
    pub fn begin(&mut self, step: &mut Step, warps: &mut Warps) {
        let uplink = &mut self.global.uplink;
        self.fences.poll(step, warps, uplink);
        uplink.begin(step, warps);
        self.pipeline.tags.free = self.pipeline.tags.free.max(uplink.room);
        self.global.forecast.iter_mut().for_each(|forecast| forecast.begin(uplink.token()));
    }

    /// Ends a window. Returns when it next has something to do of its own accord.
    #[inline(always)]
    pub fn end(&mut self, step: &mut Step) -> Cycle {
        self.global.uplink.end(step)
    }

    /// The sectors that it has read and written in this window.
    pub fn sectors(&self) -> u64 {
        self.global.uplink.load.sectors()
    }

    /// When a kernel's last write so far is acknowledged.
    pub fn written(&self, kernel: KernelSlot) -> Cycle {
        self.global.uplink.mshrs.written(kernel)
    }

    pub fn report(&mut self, counters: &mut Counters) {
        self.global.l1.report(counters);
        self.global.uplink.translation.iter_mut().for_each(|translation| translation.report(counters));
    }

    /// Starts bringing what this window will touch into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, answers: usize, upcoming: &mut Upcoming) {
        self.global.uplink.prefetch(answers, upcoming);
        self.global.returns.iter().for_each(|returns| returns.prefetch(upcoming));
    }

    /// The same for the warps that so many answers may wake.
    #[inline(always)]
    pub fn prefetch_waiting(&self, warps: &Warps, answers: usize, upcoming: &mut Upcoming) {
        for returns in &self.global.returns {
            returns
                .warps()
                .take(answers.div_ceil(SUB_CORES).min(16))
                .for_each(|warp| warps.prefetch(warp, upcoming));
        }
    }

    #[inline(always)]
    pub fn prefetch_tags(&mut self, upcoming: &mut Upcoming) {
        self.global.l1.prefetch(upcoming);
    }
}

/// Under slack, books the error in the time that a warp took a load to end.
fn book(step: &Step, warps: &mut Warps, miss: &Miss, answer: Stamp, done: Stamp) {
    let warp = usize::from(miss.warp);
    let source = match miss.own {
        false => Source::Warp,
        true if answer.cause() == Cause::Joined as usize => Source::Sm,
        true => Source::Own,
    };
    let passed = miss.guessed() < step.window.start && warps.hot[warp].free >= miss.guessed();
    // An answer that is still ahead simply takes the place of a guess that was not acted on.
    let guessed = if passed { miss.guessed() } else { step.window.start.max(done.time()) };
    let least = if miss.own { step.job.lookahead } else { step.job.gpu.l1.latency.into() };
    warps.offsets.book(warp, [miss.issued, miss.issued + least], guessed, done.time(), source);
    if !passed && miss.guess.is_some() && miss.entry != UNUSED {
        warps.hold(warp, miss.entry, done);
        warps.wake(step, warp);
    }
}
