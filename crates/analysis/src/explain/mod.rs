//! What limits each kernel, found by trial: a resource is made twice as good, and the trace is simulated again.
//!
//! The plain run's stalls and shares of peak choose which resources are worth a trial. Every figure that is
//! reported comes from a simulation, and `run` gives it again with the same settings.

mod resources;
mod signs;
mod trials;

use serde::{Deserialize, Serialize};

use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::origin::Origin;
use warpclock_sim::results::{CpiStack, records};
use warpclock_sim::{Options, simulate_observed};
use warpclock_trace::Trace;

use crate::peaks;
pub use trials::TRIALS;
use trials::Trials;

/// A resource that saves less than this share of a kernel's time is not said to limit it.
pub const LEAST_SAVING: f64 = 0.02;

records! {
    /// A run, with what limits each of its kernels.
    pub struct Explanation {
        /// The GPU's name.
        pub gpu: String,
        /// Its SM clock.
        pub clock_mhz: f64,
        /// The plain run's SM cycles.
        pub cycles: u64,
        /// Its time, copies included.
        pub elapsed_ns: f64,
        /// It was stopped or failed, so launches or trials are missing.
        pub interrupted: bool,
        /// What it was made from.
        pub origin: Origin,
        /// Everything that qualifies it.
        pub notes: Vec<String>,
        /// The warp instructions that were simulated, over those of the plain run.
        pub runs: f64,
        /// Each launch, in order.
        pub kernels: Vec<KernelLimits>,
    }

    /// One launch as it is, and under each trial.
    pub struct KernelLimits {
        /// Its position among the trace's launches, from 1.
        pub id: usize,
        /// Its name as traced.
        pub name: String,
        /// Its SM cycles.
        pub cycles: u64,
        /// The SM clock that it ran at.
        pub clock_mhz: f64,
        /// Its time.
        pub duration_ns: f64,
        /// Where the cycles went.
        pub cpi_stack: CpiStack,
        /// The unit that is nearest to its peak in the SMs that have work, and its share of that peak.
        pub busiest: Option<(String, f64)>,
        /// Each trial, the one that saves most time first.
        pub limits: Vec<Limit>,
    }

    /// A launch with one resource, or two, made twice as good.
    pub struct Limit {
        /// Its name; those of two are joined by ` + `.
        pub resource: String,
        /// The `KEY=VALUE` to give `--set`, after the run's own.
        pub settings: Vec<String>,
        /// The launch's cycles with them.
        pub cycles: u64,
        /// Its time.
        pub duration_ns: f64,
        /// The share of its time that is saved. It may be below 0.
        pub saved: f64,
    }
}

/// Explains `trace` on `gpu`, for the cost of at most [`TRIALS`] further runs. If it is stopped or fails part
/// way, it returns what it has found beside the error.
pub fn explain(
    trace: &dyn Trace,
    gpu: &Gpu,
    options: &Options,
    progress: &Progress,
) -> Result<(Explanation, Option<Error>)> {
    let options = &Options { detail: false, sample: None, store: None, ..options.clone() };
    let (plain, failure) =
        simulate_observed(trace, gpu, options, &progress.stage(0, TRIALS as u8 + 1), &|_| {})?;
    let mut trials = Trials::new(trace, gpu, options, &plain.kernels, progress);
    let failure = failure.or(plain.interrupted.then_some(Error::Interrupted)).or_else(|| trials.run().err());
    let runs = trials.runs();
    let kernels = plain.kernels.iter().zip(trials.into_limits()).map(|(launch, limits)| {
        let in_use = |(unit, share): (String, f64)| {
            let is_shared = ["gpc port", "l2", "l2 fabric", "dram"].contains(&unit.as_str());
            (unit, if is_shared { share } else { signs::Signs::new(launch, gpu).in_use(share).min(1.0) })
        };
        KernelLimits {
            id: launch.id,
            name: launch.name.clone(),
            cycles: launch.cycles,
            clock_mhz: launch.clock_mhz,
            duration_ns: launch.duration_ns,
            cpi_stack: launch.cpi_stack,
            busiest: peaks::all(launch, gpu).into_iter().map(in_use).max_by(|a, b| a.1.total_cmp(&b.1)),
            limits,
        }
    });
    let explanation = Explanation {
        gpu: gpu.name.clone(),
        clock_mhz: plain.clock_mhz,
        cycles: plain.cycles,
        elapsed_ns: plain.elapsed_ns,
        interrupted: failure.is_some(),
        origin: Origin::default(),
        notes: plain.notes.clone(),
        runs,
        kernels: kernels.collect(),
    };
    Ok((explanation, failure))
}
