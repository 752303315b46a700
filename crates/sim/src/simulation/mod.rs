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
use crate::results::{KernelResult, RunResult};
use warpclock_base::{Error, Progress, Result};
use warpclock_engine::{Jobs, Recording};
use warpclock_gpu::Gpu;
use warpclock_trace::Trace;

/// Is shown each launch as soon as it ends, in any order, and may take what is too large to keep.
pub type Observer<'a> = &'a (dyn Fn(&mut KernelResult) + Sync);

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
    let (result, failure) = simulate_observed(trace, gpu, options, progress, &|_| {})?;
    failure.map_or(Ok(result), Err)
}

/// Like [`simulate_watched`], with an [`Observer`]. A run that fails part way returns the kernels before the
/// failure, marked as interrupted, beside the error. What is found before any work is an `Err`.
pub fn simulate_observed(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &Options,
    progress: &Progress,
    finished: Observer,
) -> Result<(RunResult, Option<Error>)> {
    let mut recording = None;
    let (mut result, failure) = pass(trace, gpu, options, progress, finished, &mut recording)?;
    if recording.is_some() {
        result.host.seconds += pass(trace, gpu, options, progress, &|_| {}, &mut recording)?.0.host.seconds;
    }
    result.host.projection = recording.map(|recording| recording.projection);
    Ok((result, failure))
}

/// Simulates once. For a projection it makes a `recording`, or improves the one that it is given.
fn pass(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &Options,
    progress: &Progress,
    finished: Observer,
    recording: &mut Option<Recording>,
) -> Result<(RunResult, Option<Error>)> {
    let began = Instant::now();
    gpu.validate()?;
    let chosen = options.choose(trace)?;
    let placement = options.placement()?;
    let (asked, most) = (placement.asked(), placement.threads());
    let launches = Launches::new(trace, &chosen, progress, finished);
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
    Ok((result, failure))
}
