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
mod signature;
mod table;

use serde::Serialize;

pub use self::cases::{Case, find_cases};
pub use self::export::Export;
use self::export::Measured;
use self::figures::Samples;
pub use self::figures::{Comparison, Figure, Quantity};
use warpclock_base::names;
use warpclock_base::numbers::counted;
use warpclock_base::{Error, Result};
use warpclock_sim::origin::Origin;
use warpclock_sim::results::RunResult;

/// Launches whose instruction counts differ by more than this, in percent, may not be the same.
const OTHER_LAUNCH: f64 = 25.0;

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
        let notes = workloads.iter().flat_map(|workload| workload.notes.clone()).collect();
        Self { mean_error, worst_error: errors().fold(0.0, f64::max), notes, workloads, ..Self::default() }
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
    /// Launches that the export lacks, or could not measure.
    pub only_in_trace: Vec<Unpaired>,
    /// Launches that the trace lacks.
    pub only_in_export: Vec<Unpaired>,
    /// What qualifies the pairing.
    #[serde(skip)]
    pub notes: Vec<String>,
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
    compare_numbered(name, run, &[], export)
}

/// Like [`compare`], given the number that the tracer gave each of the run's launches.
pub fn compare_numbered(name: &str, run: &RunResult, numbers: &[u64], export: &Export) -> Result<Workload> {
    // Numbers may be missing, and start again in each context.
    let positions = Vec::from_iter(run.kernels.iter().map(|kernel| kernel.id as u64));
    let are_usable =
        numbers.len() == positions.len() && !numbers.contains(&0) && numbers.is_sorted_by(|a, b| a < b);
    let pairing = pairing::pair(&run.kernels, if are_usable { numbers } else { &positions }, &export.kernels);
    let mut workload =
        Workload { name: name.into(), gpu: run.gpu.clone(), clock_mhz: run.clock_mhz, ..Workload::default() };
    let (mut total, mut untimed) = (Samples::default(), Vec::new());
    let mut simulated = Vec::from_iter(run.kernels.iter().map(Some));
    let mut measured = Vec::from_iter(export.kernels.iter().map(Some));
    for (ours, theirs) in pairing.pairs {
        let (kernel, partner) = (&run.kernels[ours], &export.kernels[theirs]);
        measured[theirs] = None;
        if !partner.is_timed() {
            untimed.push(partner);
            continue;
        }
        simulated[ours] = None;
        let samples = Samples::new(
            kernel,
            partner,
            if kernel.clock_mhz > 0.0 { kernel.clock_mhz } else { run.clock_mhz },
        );
        total.add(&samples);
        let (id, name, comparison) = (kernel.id, kernel.name.clone(), samples.comparison());
        workload.kernels.push(PairedKernel { id, export_id: partner.id, name, comparison });
    }
    let unpaired = |id, name: &String| Unpaired { id, name: name.clone() };
    workload.only_in_trace = simulated.into_iter().flatten().map(|one| unpaired(one.id, &one.name)).collect();
    workload.only_in_export = measured.into_iter().flatten().map(|one| unpaired(one.id, &one.name)).collect();
    if workload.kernels.is_empty() {
        let first =
            |list: &[Unpaired]| list.first().map_or("nothing".into(), |one| names::short(&one.name, 80));
        let (theirs, ours) = (first(&workload.only_in_export), first(&workload.only_in_trace));
        let unlike = format!(
            "no kernel has the name, grid and block of one in {name}: this starts with {theirs}, the trace with {ours}"
        );
        return Err(Error::file(&export.path, not_timed(&untimed).unwrap_or(unlike)));
    }
    workload.total = total.comparison();
    let guess = "the trace and the export have different launches, and nothing tells some from others like them: \
        the earliest were paired. Instruction counts (smsp__inst_executed.sum) would decide";
    let summary = "the export is a summary, so each launch is compared with the mean of those like it";
    let doubts = [
        not_timed(&untimed),
        pairing.is_guess.then(|| guess.into()),
        if export.is_summary { Some(summary.into()) } else { unlike_counts(&workload.kernels) },
    ];
    workload.notes = doubts.into_iter().flatten().map(|doubt| format!("{name}: {doubt}")).collect();
    Ok(workload)
}

fn not_timed(launches: &[&Measured]) -> Option<String> {
    let (first, count) = (launches.first()?, counted(launches.len() as u64, "kernel"));
    let name = names::short(&first.name, 80);
    Some(format!(
        "the profiler measured neither cycles nor a duration for {count}, first ID {}, {name}",
        first.id
    ))
}

fn unlike_counts(kernels: &[PairedKernel]) -> Option<String> {
    let differs = |kernel: &&PairedKernel| {
        let counts = kernel.comparison.figures.get(&Quantity::WarpInstructions);
        counts.is_some_and(|counts| counts.error.is_none_or(|error| error.abs() > OTHER_LAUNCH))
    };
    let (first, count) = (kernels.iter().find(differs)?, kernels.iter().filter(differs).count());
    Some(format!(
        "the instruction counts of {} differ by over {OTHER_LAUNCH}%, first those of kernel {} and ID {}; unless they \
         poll, they are of other launches or of another input",
        counted(count as u64, "pair"),
        first.id,
        first.export_id
    ))
}
