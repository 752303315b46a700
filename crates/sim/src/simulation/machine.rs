//! A GPU on the engine, running one kernel after another.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::clock;
use crate::Options;
use crate::model::accounting::account;
use crate::model::interconnect::Gpc;
use crate::model::job::Job;
use crate::model::sm::Sm;
use crate::model::tally::{Latencies, Tally};
use crate::model::uncore::{Uncore, partitions};
use crate::results::KernelResult;
use warpclock_base::{Error, Result};
use warpclock_engine::host::Placement;
use warpclock_engine::{Cycle, End, Engine, Forecast, NEVER};
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::Kernel;
use warpclock_trace::stream::LINE_BYTES;

/// The warps that a deadlock report names.
const REPORTED_WARPS: usize = 24;
/// Roughly what one thread takes to simulate an instruction.
pub(super) const INSTRUCTION_NS: u64 = 15;

/// The model's times have 40 bits. Beyond this one lies room for the longest single wait.
const LAST_CYCLE: Cycle = NEVER - (1 << 36);
/// Time starts again from 0 before a kernel that would start later than this.
const LATEST_START: Cycle = 1 << 32;

pub(super) struct Machine {
    /// The GPU as described, and at the clock that it now runs at.
    described: Gpu,
    gpu: Gpu,
    options: Options,
    plan: Floorplan,
    pub engine: Engine<Sm, Uncore>,
    now: Cycle,
    /// The lines that the host has copied since the last kernel.
    copies: Vec<Range<u64>>,
    /// The kernels whose code is in the caches.
    launched: FxHashSet<String>,
    pub synchronisations: u64,
}

impl Machine {
    pub fn new(gpu: &Gpu, options: &Options, placement: Placement) -> Self {
        let plan = Floorplan::new(gpu);
        let (sms, uncore) = partitions(gpu, &plan);
        Self {
            described: gpu.clone(),
            gpu: gpu.clone(),
            options: options.clone(),
            plan,
            engine: Engine::new(sms, uncore, placement),
            now: 0,
            copies: Vec::new(),
            launched: FxHashSet::default(),
            synchronisations: 0,
        }
    }

    /// A copy from the host, which passes through the L2.
    pub fn copy(&mut self, address: u64, bytes: u64) {
        if !self.options.cold {
            self.copies.push(address / LINE_BYTES..address.saturating_add(bytes).div_ceil(LINE_BYTES));
        }
    }

    /// Runs a kernel to its end. `go_on` is told the fraction done, and may stop it.
    pub fn launch(&mut self, kernel: Kernel, mut go_on: impl FnMut(f64) -> bool) -> Result<KernelResult> {
        let fits = self.plan.check_cluster(&self.gpu, &kernel.launch);
        fits.map_err(|cause| Error::file(&kernel.path, cause))?;
        let nanoseconds = kernel.launch.warp_instructions.saturating_mul(INSTRUCTION_NS);
        self.engine.expect(Forecast { nanoseconds, partitions: kernel.launch.blocks });
        let clock_mhz = clock::choose(&self.described, &[&kernel]);
        if clock_mhz != self.gpu.sm.clock_mhz || self.now > LATEST_START {
            self.restart(clock_mhz);
        }
        if self.options.cold {
            self.flush();
        }
        let code_is_warm = !self.options.cold && !self.launched.insert(kernel.launch.name.clone());
        let job = Arc::new(Job::new(kernel, &self.gpu, &self.options, self.now, code_is_warm)?);
        self.begin(&job);
        let kernel = &job.program.kernel;
        let outcome = self.engine.run(self.now..LAST_CYCLE, job.window, |engine| {
            let mut issued = 0;
            engine.each_front(|sm| issued += sm.issued());
            go_on((issued as f64 / kernel.launch.warp_instructions.max(1) as f64).min(1.0))
        });
        self.synchronisations += outcome.synchronisations;
        match outcome.end {
            End::Quiescent => self.check_end(&job)?,
            End::Limit => {
                let (name, most) = (&kernel.launch.name, LAST_CYCLE - LATEST_START);
                let cause = format!("kernel {name} runs for more than {most} cycles, the most that one can");
                return Err(Error::file(&kernel.path, cause));
            }
            End::Paused | End::Stopped => return Err(Error::Interrupted),
        }
        let result = self.collect(&job);
        self.now = outcome.time.max(job.start + result.cycles);
        Ok(result)
    }

    /// Starts time again from 0, at another clock perhaps. The caches keep what they hold.
    fn restart(&mut self, clock_mhz: f64) {
        self.gpu.sm.clock_mhz = clock_mhz;
        let mut banks = 0..;
        self.engine.each_back(|partition| {
            if let Uncore::Bank(bank) = partition {
                bank.restart(&self.gpu, &self.plan, banks.next().unwrap_or_default());
            }
        });
        self.rewind();
    }

    /// Leaves nothing of the earlier kernels, so that the next has the same result on any machine.
    fn flush(&mut self) {
        self.engine.each_back(|partition| {
            if let Uncore::Bank(bank) = partition {
                bank.flush();
            }
        });
        self.rewind();
    }

    fn rewind(&mut self) {
        let mut gpcs = self.plan.gpcs.iter().map(|sms| Gpc::new(&self.gpu, sms));
        self.engine.each_back(|partition| {
            if let Uncore::Gpc(gpc) = partition {
                **gpc = gpcs.next().expect("the floor plan has every GPC");
            }
        });
        self.now = 0;
    }

    fn begin(&mut self, job: &Arc<Job>) {
        let launch = &job.program.kernel.launch;
        let mut copied = self.copied_lines(&job.map).into_iter();
        self.engine.each_front(|sm| sm.begin(job));
        self.engine.each_back(|partition| match partition {
            Uncore::Bank(bank) => {
                bank.warm(copied.next().unwrap_or_default());
                bank.begin(job.start, job.detail);
            }
            Uncore::Gpc(_) => {}
            Uncore::Dispatcher(dispatcher) => {
                dispatcher.warps_per_block = launch.warps_per_block() as u8;
                dispatcher.begin(launch.blocks, launch.cluster_size(), job.occupancy.blocks, job.start);
            }
        });
    }

    /// For each bank, the lines of the latest copies, as many as the L2 could still hold.
    fn copied_lines(&mut self, map: &MemoryMap) -> Vec<Vec<u64>> {
        let capacity = (map.shape.slices) as usize * (map.shape.slice.sets * map.shape.slice.ways) as usize;
        let mut banks = vec![Vec::new(); map.shape.groups() as usize];
        for line in self.copies.drain(..).flatten().rev().take(capacity) {
            banks[map.group_of(line) as usize].push(line);
        }
        banks.iter_mut().for_each(|lines| lines.reverse());
        banks
    }

    /// At quiescence, every warp must have exited.
    fn check_end(&self, job: &Job) -> Result<()> {
        let (mut error, mut stuck) = (None, Vec::new());
        self.engine.each_front(|sm| error = error.take().or_else(|| sm.error()));
        if let Some(error) = error {
            return Err(error);
        }
        self.engine.each_front(|sm| stuck.extend(sm.stuck()));
        if stuck.is_empty() {
            return Ok(());
        }
        let (kernel, count) = (&job.program.kernel, stuck.len());
        if count > REPORTED_WARPS {
            stuck.truncate(REPORTED_WARPS);
            stuck.push(format!("and {} more", count - REPORTED_WARPS));
        }
        let (path, name, lines) = (kernel.path.display(), &kernel.launch.name, stuck.join("\n  "));
        Err(Error::Deadlock(format!(
            "{path}: deadlock in kernel {name}; these waits can never complete:\n  {lines}"
        )))
    }

    fn collect(&self, job: &Job) -> KernelResult {
        let (gpu, launch) = (&self.gpu, &job.program.kernel.launch);
        let mut tally = Tally::default();
        self.engine.each_local(|local| tally.absorb(std::mem::take(local)));
        let mut end = job.start;
        self.engine.each_front(|sm| {
            // The overhead was measured on kernels that end in a write to the L2.
            let (exited, written) = sm.end();
            end = end.max(exited).max(written.saturating_sub(2 * job.lookahead));
        });
        let overhead = (gpu.launch.kernel_ns * gpu.sm.clock_mhz / 1000.0).round() as Cycle;
        let cycles = end - job.start + overhead;
        let mut result = KernelResult {
            name: launch.name.clone(),
            grid: launch.grid,
            block: launch.block,
            cluster_size: launch.cluster_size(),
            cycles,
            clock_mhz: gpu.sm.clock_mhz,
            duration_ns: cycles as f64 * 1000.0 / gpu.sm.clock_mhz,
            warp_instructions: launch.warp_instructions,
            thread_instructions: launch.thread_instructions,
            blocks_per_sm: job.occupancy.blocks,
            occupancy_limit: job.occupancy.limit,
            occupancy: (tally.warp_cycles as f64
                / tally.sm_cycles.max(1) as f64
                / f64::from(gpu.sm.max_warps))
            .min(1.0),
            carveout_kib: job.occupancy.carveout_kib,
            l1: tally.l1,
            miss_latency: std::mem::take(&mut tally.miss_latency).summary(job.detail),
            slack_offset: tally.slack_offset,
            ..KernelResult::default()
        };
        let mut cluster_latency = Latencies::default();
        self.engine.each_back(|partition| match partition {
            Uncore::Bank(bank) => {
                let (l2, dram, timeline) = bank.finish();
                result.l2 += l2;
                result.dram += dram;
                tally.timeline.absorb(timeline);
            }
            Uncore::Gpc(gpc) => {
                result.cluster_network += std::mem::take(&mut gpc.traffic);
                cluster_latency.absorb(std::mem::take(&mut gpc.latency));
            }
            Uncore::Dispatcher(_) => {}
        });
        result.cluster_latency = cluster_latency.summary(job.detail);
        result.activity = tally.timeline.activity(job.window);
        account(&mut result, &job.program, &tally, gpu, overhead);
        result
    }
}
