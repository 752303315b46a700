//! Simulated figures beside those that Nsight Compute measured.
//!
//! [`Export::read`] reads a CSV export, [`compare`] pairs its kernels with a run's, and [`Validation`]
//! sums up any number of workloads. [`find_cases`] lists the traces of a folder with their exports.

mod cases;
mod export;
mod figures;
mod metrics;
mod numbers;
mod pairing;

use serde::Serialize;

pub use self::cases::{Case, find_cases};
pub use self::export::Export;
use self::figures::Samples;
pub use self::figures::{Comparison, Figure, Quantity};
use warpclock_base::names;
use warpclock_base::{Error, Result};
use warpclock_sim::origin::Origin;
use warpclock_sim::results::RunResult;

/// Any number of workloads, compared.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct Validation {
    /// The mean over the workloads of the absolute error in cycles, in percent.
    pub mean_error: f64,
    /// The largest such error.
    pub worst_error: f64,
    /// What it was made from.
    pub origin: Origin,
    /// Everything that qualifies it.
    pub notes: Vec<String>,
    /// Each workload.
    pub workloads: Vec<Workload>,
}

impl Validation {
    /// Sums up `workloads`.
    pub fn new(workloads: Vec<Workload>) -> Self {
        let errors = || workloads.iter().filter_map(|workload| workload.total.cycles().error).map(f64::abs);
        let mean_error = errors().fold(0.0, |sum, error| sum + error) / errors().count().max(1) as f64;
        Self { mean_error, worst_error: errors().fold(0.0, f64::max), workloads, ..Self::default() }
    }
}

/// One trace against one export.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct Workload {
    /// The trace's name.
    pub name: String,
    /// The simulated GPU.
    pub gpu: String,
    /// Its SM clock.
    pub clock_mhz: f64,
    /// All paired kernels together.
    pub total: Comparison,
    /// Each paired kernel, in order.
    pub kernels: Vec<PairedKernel>,
    /// Launches that the export lacks.
    pub only_in_trace: Vec<Unpaired>,
    /// Launches that the trace lacks.
    pub only_in_export: Vec<Unpaired>,
}

/// A launch that was both simulated and measured.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct PairedKernel {
    /// Its position among the trace's launches, from 1.
    pub id: usize,
    /// Its `ID` in the export.
    pub export_id: usize,
    /// Its name as traced.
    pub name: String,
    /// Its figures.
    #[serde(flatten)]
    pub comparison: Comparison,
}

/// A launch without a partner.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct Unpaired {
    /// Its position in the trace, from 1, or its `ID` in the export.
    pub id: usize,
    /// Its name there.
    pub name: String,
}

/// Pairs the kernels of `run` with those of `export`, in order and by name, grid and block, and compares them.
pub fn compare(name: &str, run: &RunResult, export: &Export) -> Result<Workload> {
    let mut workload =
        Workload { name: name.into(), gpu: run.gpu.clone(), clock_mhz: run.clock_mhz, ..Workload::default() };
    let mut total = Samples::default();
    for pair in pairing::pair(&run.kernels, &export.kernels) {
        match pair {
            (Some(kernel), Some(measured)) => {
                let samples = Samples::new(kernel, measured, run.clock_mhz);
                total.add(&samples);
                workload.kernels.push(PairedKernel {
                    id: kernel.id,
                    export_id: measured.id,
                    name: kernel.name.clone(),
                    comparison: samples.comparison(),
                });
            }
            (kernel, measured) => {
                workload
                    .only_in_trace
                    .extend(kernel.map(|one| Unpaired { id: one.id, name: one.name.clone() }));
                workload
                    .only_in_export
                    .extend(measured.map(|one| Unpaired { id: one.id, name: one.name.clone() }));
            }
        }
    }
    if workload.kernels.is_empty() {
        let first =
            |list: &[Unpaired]| list.first().map_or("nothing".into(), |one| names::short(&one.name, 80));
        let cause = format!(
            "no kernel has the name, grid and block of one in {name}: this starts with {}, the trace with {}",
            first(&workload.only_in_export),
            first(&workload.only_in_trace),
        );
        return Err(Error::file(&export.path, cause));
    }
    workload.total = total.comparison();
    Ok(workload)
}
