//! A GPU on the engine. Its callers count cycles from the moment that it was last woken.

use std::ops::Range;
use std::sync::Arc;

use super::application::{fit, lines_of};
use super::clock;
use super::collect::{collect, fault};
use super::segments::INSTRUCTION_WORK;
use super::used_sets::UsedSets;
use super::warm_up::{Latest, by_group};
use crate::Options;
use crate::mechanism::Counters;
use crate::model::dispatch::{Demand, Dispatched, Dispatcher, Grid};
use crate::model::interconnect::Gpc;
use crate::model::job::{Job, Links, window};
use crate::model::sm::Sm;
use crate::model::uncore::{Uncore, partitions};
use crate::results::KernelResult;
use warpclock_base::{Error, Result};
use warpclock_engine::host::Placement;
use warpclock_engine::{Cycle, End, Engine, Forecast, NEVER};
use warpclock_gpu::Gpu;
use warpclock_gpu::address::{MemoryMap, MemoryShape};
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::Kernel;

/// The model's times have 40 bits. Beyond this one lies room for the longest single wait.
const LAST_CYCLE: Cycle = NEVER - (1 << 36);
/// Time starts again from 0 when the GPU would be woken later than this.
const LATEST_START: Cycle = 1 << 32;
/// Generous figures for the host memory that a busy SM and a line of the L2 take, warm-up included.
const SM_BYTES: u64 = 768 << 10;
const LINE_BYTES: u64 = 96;

/// A kernel from its start until its result is collected.
struct Resident {
    step: usize,
    job: Arc<Job>,
    /// Some of its blocks have not ended.
    running: bool,
}

/// A kernel whose blocks have all ended.
pub(super) struct Exit {
    /// What its caller calls it.
    pub step: usize,
    /// When its first block started, when its last ended, and when its launch overhead has passed too.
    pub start: Cycle,
    pub blocks_end: Cycle,
    pub end: Cycle,
    pub dispatched: Dispatched,
    /// What the SMs' mechanisms counted.
    pub counters: Counters,
}

/// What a run ends with.
pub(super) enum News {
    /// Every block of this step's kernel has let programmatic launches start, by this cycle.
    Signalled(usize, Cycle),
    Exited(Box<Exit>),
}

pub(super) struct Machine {
    /// The GPU as described, and at the clock that it now runs at.
    described: Gpu,
    /// The highest clock that the power limit leaves the kernels that run next.
    pub ceiling_mhz: Option<f64>,
    gpu: Gpu,
    options: Options,
    plan: Floorplan,
    pub map: MemoryMap,
    pub engine: Engine<Sm, Uncore>,
    /// The engine's time, and its time for the caller's cycle 0.
    now: Cycle,
    origin: Cycle,
    window: Cycle,
    /// By their slots.
    residents: Vec<Option<Resident>>,
    /// The lines that have been copied to since a kernel last started.
    copies: Vec<Range<u64>>,
    pub synchronisations: u64,
}

impl Machine {
    pub fn new(gpu: &Gpu, options: &Options, placement: Placement) -> Self {
        let plan = Floorplan::new(gpu);
        let (sms, uncore) = partitions(gpu, &plan);
        Self {
            described: gpu.clone(),
            ceiling_mhz: None,
            gpu: gpu.clone(),
            options: options.clone(),
            plan,
            map: MemoryMap::new(gpu),
            engine: Engine::new(sms, uncore, placement),
            now: 0,
            origin: 0,
            window: 1,
            residents: Vec::new(),
            copies: Vec::new(),
            synchronisations: 0,
        }
    }

    /// About the most host memory that one takes.
    pub fn bytes(gpu: &Gpu) -> u64 {
        u64::from(gpu.sm.count) * SM_BYTES + MemoryShape::new(gpu).lines() * LINE_BYTES
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn l2_lines(&self) -> usize {
        self.map.shape.lines() as usize
    }

    pub fn resident(&self) -> usize {
        self.residents.iter().flatten().count()
    }

    /// How many more kernels it takes.
    pub fn room(&self) -> usize {
        self.gpu.launch.resident_kernels as usize - self.resident()
    }

    fn running(&self) -> impl Iterator<Item = &Job> {
        self.residents.iter().flatten().filter(|resident| resident.running).map(|resident| &*resident.job)
    }

    fn dispatcher<T>(&self, ask: impl FnOnce(&mut Dispatcher) -> T) -> T {
        self.engine.last_back(|partition| match partition {
            Uncore::Dispatcher(dispatcher) => ask(dispatcher),
            _ => unreachable!("the dispatcher comes last"),
        })
    }

    /// Leaves nothing of the earlier kernels, so that the next has the same result on any machine.
    pub fn flush(&mut self) {
        self.engine.each_front(Sm::flush);
        self.engine.each_back(|partition| {
            if let Uncore::Slices(group) = partition {
                group.flush(&self.gpu);
            }
        });
        self.copies.clear();
        self.rewind();
    }

    /// Starts time again from 0.
    fn rewind(&mut self) {
        let mut gpcs = self.plan.gpcs.iter().map(|sms| Gpc::new(&self.gpu, sms));
        self.engine.each_back(|partition| {
            if let Uncore::Gpc(gpc) = partition {
                **gpc = gpcs.next().expect("the floor plan has every GPC");
            }
        });
        self.now = 0;
    }

    /// Puts lines in the L2 without timing: all, or those of some `sets`.
    pub fn warm(&mut self, latest: &Latest, sets: Option<&UsedSets>) {
        let mut groups = by_group(latest, &self.map, sets).into_iter();
        self.engine.each_back(|partition| {
            if let Uncore::Slices(group) = partition {
                group.warm(groups.next().unwrap_or_default());
            }
        });
    }

    /// A copy has written device memory, through the L2.
    pub fn copied(&mut self, address: u64, bytes: u64) {
        if !self.options.cold {
            self.copies.push(lines_of((address, bytes)));
        }
    }

    /// Makes an idle GPU ready for `kernels`, and for later ones that may have `clusters`. Returns its clock.
    pub fn wake(&mut self, kernels: &[&Kernel], clusters: bool) -> f64 {
        let clock_mhz = clock::choose(&self.described, kernels, self.ceiling_mhz);
        if clock_mhz != self.gpu.sm.clock_mhz || self.now > LATEST_START {
            self.gpu.sm.clock_mhz = clock_mhz;
            self.rewind();
        }
        if self.options.cold {
            self.flush();
        }
        let launches = || kernels.iter().map(|kernel| &kernel.launch);
        self.window =
            window(&self.gpu, &self.options, clusters || launches().any(|it| it.cluster_size() > 1));
        self.origin = self.now + self.window;
        let instructions = launches().fold(0u64, |sum, launch| sum.saturating_add(launch.warp_instructions));
        let partitions = launches().map(|launch| launch.blocks).sum();
        self.engine
            .expect(Forecast { nanoseconds: instructions.saturating_mul(INSTRUCTION_WORK), partitions });
        self.engine.each_back(|partition| match partition {
            Uncore::Slices(group) => group.begin(&self.gpu, &self.plan, self.origin, self.options.detail),
            Uncore::Gpc(_) => {}
            Uncore::Dispatcher(dispatcher) => dispatcher.begin(),
        });
        clock_mhz
    }

    /// Gives the dispatcher a kernel whose blocks may start from `cycle` on.
    pub fn start(
        &mut self,
        step: usize,
        kernel: Kernel,
        cycle: Cycle,
        code_has_run: bool,
        links: Links,
    ) -> Result<()> {
        fit(&self.gpu, &self.plan, &kernel.launch).map_err(|cause| Error::file(&kernel.path, cause))?;
        if !self.copies.is_empty() {
            let latest = Latest::of_copies(std::mem::take(&mut self.copies).into_iter(), self.l2_lines());
            self.warm(&latest, None);
        }
        let slot = self.residents.iter().position(Option::is_none).unwrap_or(self.residents.len());
        let mut job =
            Job::new(kernel, &self.gpu, &self.options, self.now, code_has_run && !self.options.cold)?;
        job.start = self.origin.saturating_add(cycle).clamp(self.now + self.window, NEVER - 1);
        (job.window, job.slot, job.links) = (self.window, slot as u8, links);
        let (job, detail) = (Arc::new(job), self.options.detail);
        let launch = &job.program.kernel.launch;
        let demand = Demand {
            warps: launch.warps_per_block(),
            occupancy: job.occupancy,
            cooperative: launch.cooperative,
        };
        let (blocks, cluster_size) = (launch.blocks, launch.cluster_size());
        self.dispatcher(|it| {
            it.admit(Grid {
                kernel: slot as u8,
                blocks,
                cluster_size,
                demand,
                start: job.start,
                detail,
                signals: links.signals,
                // A block that others poll for must not wait behind one of them.
                successors: job.slack && cluster_size == 1 && job.program.kernel.flags.is_empty(),
            })
        });
        self.engine.each_front(|sm| sm.begin(&job));
        self.residents.resize_with(self.residents.len().max(slot + 1), || None);
        self.residents[slot] = Some(Resident { step, job, running: true });
        Ok(())
    }

    /// Lets the kernel of a step, if it is running, pass its wait for the kernel before it from `cycle` on.
    pub fn release(&mut self, step: usize, cycle: Cycle) {
        if let Some(resident) = self.residents.iter().flatten().find(|it| it.step == step && it.running) {
            self.dispatcher(|dispatcher| dispatcher.release(resident.job.slot, self.origin + cycle));
        }
    }

    /// Runs until a kernel's blocks have all signalled or ended, or as long as another can still be started at `until`.
    /// `go_on` is told what share of the running kernels is done, and may stop them.
    pub fn run(&mut self, until: Option<Cycle>, mut go_on: impl FnMut(f64) -> bool) -> Result<Option<News>> {
        let soon = until.map(|cycle| self.origin.saturating_add(cycle).saturating_sub(2 * self.window));
        let mut end = End::Paused;
        while self.running().next().is_some() {
            if let Some((slot, time)) = self.dispatcher(Dispatcher::take_signalled) {
                let step = self.residents[usize::from(slot)].as_ref().expect("the kernel is resident").step;
                return Ok(Some(News::Signalled(step, time.saturating_sub(self.origin))));
            }
            if let Some(dispatched) = self.dispatcher(Dispatcher::take_finished) {
                if end != End::Quiescent && self.running().count() == 1 {
                    self.advance(LAST_CYCLE, &mut go_on)?;
                }
                return Ok(Some(News::Exited(Box::new(self.exit(dispatched)))));
            }
            match end {
                End::Quiescent if !self.time_out() => return Err(fault(&self.engine, self.running())),
                End::Quiescent => {
                    end = self
                        .advance(soon.unwrap_or(LAST_CYCLE).max(self.now + 1).min(LAST_CYCLE), &mut go_on)?
                }
                _ if soon.is_some_and(|soon| self.now >= soon) => break,
                _ => end = self.advance(soon.unwrap_or(LAST_CYCLE).min(LAST_CYCLE), &mut go_on)?,
            }
        }
        Ok(None)
    }

    /// When nothing can move, ends the waits that may time out. False if there are none.
    fn time_out(&self) -> bool {
        let (mut sms, mut has_failed) = (Vec::new(), false);
        self.engine.each_front(|sm| {
            sms.extend(sm.with_expiring_wait());
            has_failed |= sm.error().is_some();
        });
        !has_failed && self.dispatcher(|dispatcher| dispatcher.flags.time_out(sms))
    }

    fn advance(&mut self, limit: Cycle, mut go_on: impl FnMut(f64) -> bool) -> Result<End> {
        let instructions: f64 =
            self.running().map(|job| job.program.kernel.launch.warp_instructions as f64).sum();
        let outcome = self.engine.run(self.now..limit, self.window, |engine| {
            let mut issued = 0;
            engine.each_front(|sm| issued += sm.issued());
            go_on((issued as f64 / instructions.max(1.0)).min(1.0))
        });
        self.synchronisations += outcome.synchronisations;
        self.now = if outcome.end == End::Limit { outcome.time.max(limit) } else { outcome.time };
        match (outcome.end, self.running().next()) {
            (End::Stopped, _) => Err(Error::Interrupted),
            (End::Limit, Some(job)) if limit == LAST_CYCLE => {
                let (kernel, most) = (&job.program.kernel, LAST_CYCLE - LATEST_START);
                let cause = format!(
                    "kernel {} runs for more than {most} cycles without a pause of the GPU, the most that one can",
                    kernel.launch.name
                );
                Err(Error::file(&kernel.path, cause))
            }
            (end, _) => Ok(end),
        }
    }

    fn exit(&mut self, dispatched: Dispatched) -> Exit {
        let resident =
            self.residents[usize::from(dispatched.grid.kernel)].as_mut().expect("the kernel is resident");
        resident.running = false;
        let (mut end, mut counters) = (dispatched.retired, Counters::default());
        self.engine.each_front(|sm| {
            // The overhead was measured on kernels that end in a write to the L2.
            let (exited, written) = sm.finish(resident.job.slot, &mut counters);
            end = end.max(exited).max(written.saturating_sub(2 * resident.job.lookahead));
        });
        let overhead = self.gpu.launch_cycles().round() as Cycle;
        let [start, blocks_end] = [dispatched.first, end].map(|time| time - self.origin);
        Exit { step: resident.step, start, blocks_end, end: blocks_end + overhead, dispatched, counters }
    }

    /// Takes a kernel's figures, once its launch overhead has passed.
    pub fn collect(&mut self, exit: Exit) -> KernelResult {
        let resident =
            self.residents[usize::from(exit.dispatched.grid.kernel)].take().expect("the kernel is resident");
        if self.resident() == 0 {
            self.now = self.now.max(self.origin + exit.end);
        }
        collect(&self.engine, &resident.job, exit)
    }
}
