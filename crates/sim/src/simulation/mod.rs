//! Running a trace on a GPU.

mod launches;
mod machine;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Instant;

use parking_lot::Mutex;

use self::launches::Launches;
use self::machine::{INSTRUCTION_NS, Machine};
use crate::results::RunResult;
use warpclock_base::{Error, Progress, Result};
use warpclock_engine::host::Placement;
use warpclock_engine::{Jobs, Recording};
use warpclock_gpu::Gpu;
use warpclock_trace::{Command, Trace};

/// How to simulate. The default is exact, with warm caches, on as many threads as help.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Host threads; `None` chooses. The result does not depend on it.
    pub threads: Option<usize>,
    /// The name or the file of a plan that places the threads on the host. The result does not depend on it.
    pub partitions: Option<PathBuf>,
    /// Cycles by which a window may exceed the lookahead. 0 is exact.
    pub slack: u32,
    /// Empty every cache before each kernel.
    pub cold: bool,
    /// The launches to simulate, counted from 1; empty means all.
    pub kernels: Vec<RangeInclusive<usize>>,
    /// Issue straight-line compute instructions as runs.
    pub coalesce: bool,
    /// Also report each instruction, activity over time and latency histograms.
    pub detail: bool,
    /// Run twice on one thread, and project the time on more.
    #[serde(default)]
    pub project: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: None,
            partitions: None,
            slack: 0,
            cold: false,
            kernels: Vec::new(),
            coalesce: true,
            detail: false,
            project: false,
        }
    }
}

impl Options {
    /// The most host threads that can be asked for.
    pub const MAX_THREADS: usize = 1024;
    /// The most slack that can be asked for.
    pub const MAX_SLACK: u32 = 1 << 16;

    /// The threads that the options ask for on this host.
    pub fn placement(&self) -> Result<Placement> {
        match (&self.partitions, self.threads) {
            (None, None | Some(1)) if self.project => Ok(Placement::automatic(Some(1))),
            _ if self.project => {
                Err(Error::invalid("a projection is recorded on one thread, without a plan"))
            }
            (Some(plan), threads) => Placement::load(plan, threads),
            (None, threads) => Ok(Placement::automatic(threads)),
        }
    }

    /// Checks the options against a trace, and returns the indices of the launches that they choose.
    pub fn choose(&self, trace: &dyn Trace) -> Result<Vec<usize>> {
        if self.threads == Some(0) {
            return Err(Error::invalid("threads must be at least 1"));
        }
        if self.slack > Self::MAX_SLACK {
            return Err(Error::invalid(format!("slack is {}; the most is {}", self.slack, Self::MAX_SLACK)));
        }
        let count = trace.commands().iter().filter(|command| matches!(command, Command::Launch(_))).count();
        if let Some(range) = self.kernels.iter().find(|range| !(1..=count).contains(range.start())) {
            return Err(Error::invalid(format!(
                "there is no kernel {}: the trace has {count}, counted from 1",
                range.start()
            )));
        }
        let wanted = |index: &usize| {
            self.kernels.is_empty() || self.kernels.iter().any(|range| range.contains(&(index + 1)))
        };
        Ok((0..count).filter(wanted).collect())
    }
}

/// Simulates `trace` on `gpu`.
pub fn simulate(trace: &dyn Trace, gpu: &Gpu, options: &Options) -> Result<RunResult> {
    simulate_watched(trace, gpu, options, &Progress::default())
}

/// Like [`simulate`], but another thread can follow and stop it. A stopped run returns the kernels
/// that had finished.
pub fn simulate_watched(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &Options,
    progress: &Progress,
) -> Result<RunResult> {
    let mut recording = None;
    let mut result = pass(trace, gpu, options, progress, &mut recording)?;
    if recording.is_some() {
        result.host.seconds += pass(trace, gpu, options, progress, &mut recording)?.host.seconds;
    }
    result.host.projection = recording.map(|recording| recording.projection);
    Ok(result)
}

/// Simulates once. For a projection it makes a `recording`, or improves the one that it is given.
fn pass(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &Options,
    progress: &Progress,
    recording: &mut Option<Recording>,
) -> Result<RunResult> {
    let began = Instant::now();
    gpu.validate()?;
    let chosen = options.choose(trace)?;
    let placement = options.placement()?;
    let (asked, most) = (placement.asked(), placement.threads());
    let launches = Launches::new(trace, &chosen, progress);
    // A kernel that starts with empty caches depends on no other.
    let count = if options.cold { chosen.len() } else { 1 };
    let jobs = Jobs { count, work: (launches.weight as u64).saturating_mul(INSTRUCTION_NS) };
    let shared = Mutex::new((RunResult::default().host, &mut *recording));
    let operate = |machine: &mut Machine| {
        if options.project {
            machine.running.record(began, shared.lock().1.take());
        }
        launches.feed(machine);
        let (host, recording) = &mut *shared.lock();
        host.windows += machine.synchronisations;
        host.threads_used = most.min(host.threads_used + machine.running.threads_used());
        **recording = machine.running.recording();
    };
    placement.in_lanes(jobs, |lane| Machine::operate(gpu, options, lane, operate), || launches.abandon());
    let (host, kernels) = (shared.into_inner().0, launches.finish()?);
    let (name, clock_mhz) = (gpu.name.clone(), gpu.sm.clock_mhz);
    let mut result = RunResult { gpu: name, clock_mhz, kernels, host, ..RunResult::default() };
    result.interrupted = result.kernels.len() < chosen.len();
    recording.take_if(|_| result.interrupted);
    result.cycles = result.kernels.iter().map(|kernel| kernel.cycles).sum();
    result.warp_instructions =
        result.kernels.iter().fold(0, |sum, kernel| sum.saturating_add(kernel.warp_instructions));
    (result.host.threads, result.host.seconds) = (asked, began.elapsed().as_secs_f64());
    Ok(result)
}
