//! Running a trace on a GPU.

mod application;
mod clock;
mod collect;
mod copies;
mod group;
mod machine;
mod order;
mod repeats;
mod replica;
mod runner;
mod sample;
mod segments;
mod sides;
mod simulator;
mod store;
mod stored_run;
mod strata;
mod timeline;
mod used_sets;
mod warm_up;

use std::time::Instant;

use self::application::Application;
pub use self::application::check_fit;
pub use self::clock::tensor_load;
use self::runner::{Outcome, Runner};
use self::segments::{Cutter, Piece};
pub use self::simulator::Simulator;
use self::store::Store;
pub use self::stored_run::StoredRun;
use self::timeline::nanoseconds;
use crate::Options;
use crate::energy::passed_limit;
use crate::results::{KernelResult, RunResult, Sampling};
use warpclock_base::numbers::counted;
use warpclock_base::{Error, Progress, Result};
use warpclock_engine::Recording;
use warpclock_gpu::Gpu;
use warpclock_trace::{Trace, unread_note};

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
    let application = Application::new(trace, gpu, options, progress)?;
    let (name, clock_mhz, notes) = (gpu.name.clone(), gpu.sm.clock_mhz, application.notes.clone());
    let mut result = RunResult { gpu: name, clock_mhz, notes, interrupted: true, ..RunResult::default() };
    let store = match Store::open(&application, progress) {
        Err(Error::Interrupted) => return Ok((result, None)),
        store => store?,
    };
    let runner = Runner::new(&application, store.as_ref(), progress, finished, began)?;
    *runner.recording.lock() = recording.take();
    let (Outcome { timelines, failure }, sampling) = run(&runner, &mut result.notes)?;
    *recording = runner.recording.into_inner().filter(|_| failure.is_none());
    result.host = runner.host.into_inner();
    result.notes.extend(application.unread.lock().iter().copied().map(unread_note));
    let mut timelines = timelines.into_iter().map(|(_, timeline)| timeline);
    let mut whole = timelines.next().unwrap_or_default();
    timelines.for_each(|timeline| whole.append(timeline));
    let counts: Result<Vec<u64>> = match &sampling {
        Some(sampling) if sampling.simulated < sampling.launches => {
            application.chosen.iter().map(|&index| Ok(trace.launch(index)?.warp_instructions)).collect()
        }
        _ => Ok(whole.kernels.iter().map(|kernel| kernel.warp_instructions).collect()),
    };
    result.warp_instructions = counts?.into_iter().fold(0, u64::saturating_add);
    (result.cycles, result.elapsed_ns) = (whole.cycles, nanoseconds(whole.picoseconds));
    (result.kernels, result.copies, result.sampling) = (whole.kernels, whole.copies, sampling);
    result.notes.extend(timeout_note(&result.kernels));
    result.notes.extend(passed_limit(gpu, result.kernels.iter().map(|kernel| (kernel.id, kernel.watts))));
    (result.interrupted, result.host.seconds) = (failure.is_some(), began.elapsed().as_secs_f64());
    Ok((result, failure.filter(|error| !matches!(error, Error::Interrupted))))
}

/// Runs a sample if one is asked for and can be had, and else every segment.
fn run(runner: &Runner, notes: &mut Vec<String>) -> Result<(Outcome, Option<Sampling>)> {
    let application = runner.application;
    let (options, launches) = (application.options, application.chosen.len());
    let unwarmable = application.unwarmable().filter(|_| options.segments || options.sample.is_some());
    notes.extend(unwarmable.filter(|_| launches > 1 || !options.kernels.is_empty()).map(|key| {
        format!("the mechanism of {key} does not say that it warms, so the chosen launches ran unbroken and unsampled")
    }));
    if let Some(percent) = options.sample.filter(|_| unwarmable.is_none()) {
        match sample::estimate(runner, percent) {
            Ok(Some((outcome, sampling))) => {
                notes.extend(sampling.iter().map(|Sampling { simulated, error_percent, .. }| format!(
                    "{simulated} of {} were simulated, so the total cycles and time are estimates, within \
                     {error_percent:.2}% at 95% confidence; only those launches are listed, with estimated starts",
                    counted(launches as u64, "kernel"),
                )));
                return Ok((outcome, sampling));
            }
            Ok(None) => notes.push("too few launches are alike for a sample, so all were simulated".into()),
            Err(Error::Interrupted) => {}
            Err(error) => return Err(error),
        }
    }
    let cutter = Cutter::new(application);
    let outcome = if application.trace.is_native() {
        let segments = Vec::from_iter(cutter.segments());
        let count = segments.iter().filter(|&segment| application.has_launches(segment)).count();
        runner.run(segments.into_iter().map(Piece::from), count)
    } else if options.cold || options.store.is_some() {
        runner.run(cutter.segments().map(Piece::from), if options.cold { launches } else { 1 })
    } else {
        // Where to cut an outside format is known only as it is imported, so one GPU follows the import.
        // A trace keeps what it imports only once it has been asked for a summary.
        if launches > 1 && cutter.may_cut() {
            let _ = application.trace.summary(application.chosen[0]);
        }
        runner.run(cutter, 1)
    };
    let all = Sampling { launches, simulated: launches, ..Sampling::default() };
    let sampling = options.sample.filter(|_| outcome.failure.is_none()).map(|_| all);
    Ok((outcome, sampling))
}

fn timeout_note(kernels: &[KernelResult]) -> Option<String> {
    let first = kernels.iter().find(|kernel| kernel.timed_out_waits > 0)?;
    Some(format!(
        "{} waits that nothing could end were taken to have timed out, first in kernel {}; if they did not, \
         the trace lacks records, or blocks that wait for each other do not fit on this GPU together",
        kernels.iter().map(|kernel| kernel.timed_out_waits).sum::<u64>(),
        first.id
    ))
}
