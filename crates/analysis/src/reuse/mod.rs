//! Cache analysis by reuse distance: which misses, where, and what size would cure them.
//!
//! Each SM's warps are replayed on a coarse clock against the simulator's own cache array, which gives
//! hits and misses. A fully associative stack beside a sample of the arrays gives reuse distances, and
//! so the type of each miss and the misses at every other size. `docs/cache.md` has the method.
//!
//! ```no_run
//! use warpclock_analysis::reuse::{CacheOptions, analyse};
//! use warpclock_gpu::Gpu;
//!
//! let trace = warpclock_import::open("app.wct", &Default::default())?;
//! let result = analyse(&*trace, &Gpu::load("h100-sxm")?, &CacheOptions::default())?;
//! for kernel in &result.kernels {
//!     let (l1, dram) = (&kernel.l1.level.curve, &kernel.l2.dram_curve);
//!     println!("{} L1 misses with 480 KiB of cache", l1.misses_at(480.0));
//!     println!("{} sectors from DRAM with 10 MiB of L2", dram.misses_at(10.0 * 1024.0));
//! }
//! # Ok::<(), warpclock_base::Error>(())
//! ```

mod advice;
mod context;
mod curve;
mod deal;
mod detail;
mod estimate;
mod histogram;
mod l1;
mod l2;
mod pass;
mod probe;
mod program;
mod resize;
mod result;
mod sampling;
mod sm;
mod stack;
mod summary;
mod wheel;

use std::ops::RangeInclusive;

use context::Context;
use detail::Detailed;
use pass::Machine;
pub use result::*;
use sampling::Sampling;

use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::Options;
use warpclock_trace::{Command, Trace};

/// A thread is started for each so many of a kernel's memory instructions.
const REQUESTS_PER_THREAD: u64 = 200_000;
/// With warm caches, a kernel's sample of the L2 may be this many times smaller than is aimed at.
const LIGHTEST_SAMPLE: f64 = 16.0;

/// How to analyse. The default has warm caches, samples, and uses as many threads as help.
#[derive(Debug, Clone, Default)]
pub struct CacheOptions {
    /// Host threads; `None` chooses. The result does not depend on it.
    pub threads: Option<usize>,
    /// Empty the L2 before each kernel.
    pub cold: bool,
    /// The launches to analyse, counted from 1; empty means all.
    pub kernels: Vec<RangeInclusive<usize>>,
    /// Measure every SM and every L2 slice, rather than a sample.
    pub exact: bool,
    /// Keep curves and instructions for only this many launches: those that miss most, one of each name.
    pub detailed: Option<usize>,
}

/// Analyses `trace` on `gpu`.
pub fn analyse(trace: &dyn Trace, gpu: &Gpu, options: &CacheOptions) -> Result<CacheResult> {
    analyse_watched(trace, gpu, options, &Progress::default())
}

/// Like [`analyse`], but another thread can follow and stop it. A stopped analysis returns the kernels
/// that had finished.
pub fn analyse_watched(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &CacheOptions,
    progress: &Progress,
) -> Result<CacheResult> {
    match analyse_partly(trace, gpu, options, progress)? {
        (result, None | Some(Error::Interrupted)) => Ok(result),
        (_, Some(failure)) => Err(failure),
    }
}

/// Like [`analyse_watched`], but gives the kernels that had finished together with any failure after the start.
pub fn analyse_partly(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &CacheOptions,
    progress: &Progress,
) -> Result<(CacheResult, Option<Error>)> {
    gpu.validate()?;
    let choice = Options { threads: options.threads, kernels: options.kernels.clone(), ..Options::default() };
    let chosen = choice.choose(trace)?;
    let mut commands = trace.commands().to_vec();
    commands
        .retain(|command| !matches!(command, Command::Launch(index) if chosen.binary_search(index).is_err()));
    let weight = |command: &Command| match *command {
        Command::Launch(index) => Some(trace.weight(index).max(1) as f64),
        _ => None,
    };
    let total: f64 = commands.iter().filter_map(weight).sum();
    // The lightest kernel from each command on.
    let mut lightest = vec![f64::INFINITY; commands.len() + 1];
    for (at, command) in commands.iter().enumerate().rev() {
        lightest[at] = lightest[at + 1].min(weight(command).unwrap_or(f64::INFINITY));
    }

    let mut result = CacheResult { gpu: gpu.name.clone(), ..CacheResult::default() };
    if u64::from(gpu.l2.line_bytes) != warpclock_trace::stream::LINE_BYTES {
        result.notes.push(
            "the analysis gives each of the L2's places 128 bytes, whatever l2.line_bytes; `run` follows it"
                .into(),
        );
    }
    let (mut machine, mut done) = (Machine::new(Sampling { exact: options.exact }), 0.0);
    let mut detailed = Detailed::new(options.detailed);
    for (command, lightest) in commands.iter().zip(lightest) {
        let index = match *command {
            Command::Launch(index) => index,
            _ => {
                command.written().into_iter().for_each(|(address, bytes)| machine.copy(address, bytes));
                continue;
            }
        };
        if options.cold {
            machine.flush();
        }
        let weight = weight(command).unwrap_or(1.0);
        let scale = if options.cold { 1.0 } else { (LIGHTEST_SAMPLE * lightest / weight).min(1.0) };
        let outcome = trace.kernel(index).and_then(|kernel| {
            let context = Context::new(&kernel, gpu, progress)?;
            let report = |part: f64| progress.set_fraction((done + weight * part.min(1.0)) / total);
            let pass = machine.pass(&context, threads(options, &context), scale, report)?;
            result.kernels.push(summary::summarise(&context, &mut machine, &pass, index + 1)?);
            detailed.admit(&mut result.kernels);
            result.warp_instructions += kernel.launch.warp_instructions;
            Ok(())
        });
        if let Err(failure) = outcome {
            return Ok((CacheResult { interrupted: true, ..result }, Some(failure)));
        }
        done += weight;
    }
    Ok((result, None))
}

fn threads(options: &CacheOptions, context: &Context) -> usize {
    let useful = (context.program.requests / REQUESTS_PER_THREAD) as usize;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let threads = options.threads.unwrap_or_else(|| if useful > 1 { useful.min(cores()) } else { 1 });
    threads.clamp(1, context.deal.seats.len())
}
