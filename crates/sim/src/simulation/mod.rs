//! Running a trace on a GPU.

mod clock;
mod launches;
mod machine;
mod simulator;

use std::time::Instant;

use parking_lot::Mutex;

use self::launches::Launches;
use self::machine::INSTRUCTION_NS;
pub use self::simulator::Simulator;
use crate::Options;
use crate::results::RunResult;
use warpclock_base::{Error, Progress, Result};
use warpclock_engine::{Jobs, Recording};
use warpclock_gpu::Gpu;
use warpclock_trace::Trace;

/// A run that failed, perhaps part way.
#[derive(Debug)]
pub struct Failure {
    /// Why.
    pub error: Error,
    /// The kernels before the one that failed, marked as interrupted. There may be none.
    pub finished: RunResult,
}

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        Self::new(Failure { error, finished: RunResult { interrupted: true, ..RunResult::default() } })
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
    try_simulate(trace, gpu, options, progress).map_err(|failure| failure.error)
}

/// Like [`simulate_watched`], and a run that fails also returns the kernels that had finished.
pub fn try_simulate(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &Options,
    progress: &Progress,
) -> std::result::Result<RunResult, Box<Failure>> {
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
) -> std::result::Result<RunResult, Box<Failure>> {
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
    let operate = |placement| {
        let mut simulator = Simulator::placed(gpu, options, placement);
        if options.project {
            simulator.machine.engine.record(began, shared.lock().1.take());
        }
        launches.feed(&mut simulator, options.cold);
        let (machine, (host, recording)) = (&mut simulator.machine, &mut *shared.lock());
        host.windows += machine.synchronisations;
        host.threads_used = most.min(host.threads_used + machine.engine.threads_used());
        **recording = machine.engine.recording();
    };
    placement.in_replicas(jobs, operate, || launches.abandon());
    let (host, (kernels, failure)) = (shared.into_inner().0, launches.finish());
    let (name, clock_mhz) = (gpu.name.clone(), gpu.sm.clock_mhz);
    let mut result = RunResult { gpu: name, clock_mhz, kernels, host, ..RunResult::default() };
    result.interrupted = result.kernels.len() < chosen.len();
    recording.take_if(|_| result.interrupted);
    for kernel in &mut result.kernels {
        (kernel.start, kernel.start_ns) = (result.cycles, result.elapsed_ns);
        result.cycles += kernel.cycles;
        result.elapsed_ns += kernel.duration_ns;
        result.warp_instructions = result.warp_instructions.saturating_add(kernel.warp_instructions);
    }
    (result.host.threads, result.host.seconds) = (asked, began.elapsed().as_secs_f64());
    match failure {
        Some(error) => Err(Box::new(Failure { error, finished: result })),
        None => Ok(result),
    }
}
