//! A fast, deterministic, trace-driven, cycle-level GPU simulator.
//!
//! [`import::open`] gives a [`trace::Trace`] in any format, [`gpu::Gpu`] describes a GPU, and
//! [`simulate`] runs the one on the other:
//!
//! ```no_run
//! use warpclock::gpu::Gpu;
//! use warpclock::{Options, import, simulate};
//!
//! let trace = import::open("examples/dot", &import::ImportOptions::default())?;
//! let mut gpu = Gpu::load("h100-sxm")?;
//! gpu.set("l2.size_mib", "100")?;
//! let result = simulate(&*trace, &gpu, &Options::default())?;
//! for kernel in &result.kernels {
//!     println!("{}: {} cycles, {:.0} waiting for data", kernel.name, kernel.cycles, kernel.cpi_stack.mem_data);
//! }
//! # Ok::<(), warpclock::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Do what a command does, with the result's origin and notes | [`job`] |
//! | Follow or stop a run from another thread | [`simulate_watched`] and [`Progress`] |
//! | Run one kernel after another, without a trace | [`Simulator`] |
//! | Trace a CUDA program without a GPU | [`job::Execution`] and [`execute`] |
//! | Compare with Nsight Compute | [`validate`] |
//! | Estimate other designs, or explain cache misses | [`analysis`] |
//! | Run many designs | [`sweep`] |
//! | Rewrite CUDA source for clusters | [`clusterize`] |
//! | Print results as text, CSV or HTML | [`report`] |
//!
//! The `warpclock` program uses nothing else. It also sets mimalloc as the global allocator, whose huge
//! pages make simulation markedly faster; a program that uses this library should do the same.

mod cli;
pub mod job;

pub use cli::{main, main_from, main_with};
pub use warpclock_analysis::validate;
pub use warpclock_base::{Error, Progress, Result, files, program};
pub use warpclock_sim::{
    Observer, Options, Simulator, StoredRun, check_fit, energy, mechanism, origin, results, simulate,
    simulate_observed, simulate_watched,
};
pub use warpclock_trace::isa;
#[doc(inline)]
pub use {
    warpclock_analysis as analysis, warpclock_clusterize as clusterize, warpclock_engine as engine,
    warpclock_execute as execute, warpclock_gpu as gpu, warpclock_import as import,
    warpclock_report as report, warpclock_sweep as sweep, warpclock_trace as trace,
};

/// The facts of the timing model that other models share.
pub mod model {
    pub use warpclock_gpu::{cache, layout};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/extending.md")]
struct Extending;
