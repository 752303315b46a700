//! `warpclock validate`

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::analysis::notes;
use crate::origin::Origin;
use crate::report::{html, validate as report};
use crate::results::KernelResult;
use crate::trace::Command;
use crate::validate::{self, Case, Export, Validation, Workload};
use crate::{Error, Progress, Result, simulate_watched};

use super::args::{JobArgs, print_notes};
use super::{last_of, note, watch};

const CLOCK_KEY: &str = "sm.clock_mhz";

#[derive(clap::Args)]
pub struct Args {
    /// A trace, or a folder of trace folders and .wct files
    trace: PathBuf,
    /// The output of `ncu --csv`. For several traces, a folder of exports or each one's file name
    /// [default: X/ncu.csv, X.ncu.csv or X.csv for the trace X]
    #[arg(long, value_name = "NCU.csv")]
    against: Option<PathBuf>,
    /// Keep the caches between kernels, as `ncu --cache-control none` does [default: only if the export says so]
    #[arg(long, conflicts_with = "cold")]
    warm: bool,
    #[command(flatten)]
    job: JobArgs,
}

pub fn run(args: Args) -> Result<()> {
    let cases = validate::find_cases(&args.trace, args.against.as_deref())?;
    let traces = Vec::from_iter(cases.iter().map(|case| case.trace.as_path()));
    let outputs = args.job.prepare(&traces, cases.iter().filter_map(|case| case.export.as_deref()))?;
    let progress = watch::interruptible();
    let done = AtomicUsize::new(0);
    let fraction = || (done.load(Relaxed) as f64 + progress.fraction()) / cases.len() as f64;
    let (mut workloads, mut failures) = (Vec::new(), Vec::new());
    let (mut origins, mut all_notes) = (Vec::new(), Vec::new());
    watch::with_bar_of("Validating", fraction, || {
        for case in cases.iter().take_while(|_| !progress.stopped()) {
            match case.export.as_deref().map(|export| args.compare(case, export, &progress)) {
                None => note(format!("{} has no export, and is left out", case.trace.display())),
                Some(Ok((workload, origin, own))) => {
                    own.iter().for_each(note);
                    notes::add(&mut all_notes, own);
                    origins.push(origin);
                    workloads.push(workload);
                }
                Some(Err(Error::Interrupted)) => {}
                Some(Err(error)) => failures.push(error),
            }
            progress.set_fraction(0.0);
            done.fetch_add(1, Relaxed);
        }
    });
    failures.extend(progress.stopped().then_some(Error::Interrupted));
    failures.dedup_by_key(|failure| failure.to_string());
    if !workloads.is_empty() {
        notes::add(
            &mut all_notes,
            failures.iter().map(|failure| format!("a workload is left out: {failure}")),
        );
        let origin = Origin::of_several(origins);
        let validation = Validation { origin, notes: all_notes, ..Validation::new(workloads) };
        let written = outputs.write(failures.is_empty(), |to| {
            to.json(&validation);
            to.csv(|out| report::write_csv(out, &validation));
            to.html(|| html::validate::page(&validation));
            to.text(|out| report::write_text(out, &validation));
        });
        failures.splice(..0, written.err());
    }
    last_of(failures)
}

impl Args {
    fn compare(
        &self,
        case: &Case,
        export: &Path,
        progress: &Progress,
    ) -> Result<(Workload, Origin, Vec<String>)> {
        let mut export = Export::read(export)?;
        let trace = self.job.job(&case.trace).open_trace(progress)?;
        let mut chosen = self.job.gpu.choice().resolve(trace.architecture())?;
        let gpu = &mut chosen.gpu;
        // Memory keeps its own time, so cycles are comparable only at the clock of the measurement.
        if let Some(mhz) =
            export.clock_mhz().filter(|_| self.job.gpu.set.iter().all(|set| set.0 != CLOCK_KEY))
        {
            let cause = |error| format!("{}: the export's cycles and durations disagree: {error}", case.name);
            gpu.set(CLOCK_KEY, &mhz.to_string()).map_err(|error| Error::invalid(cause(error)))?;
        }
        let mut options = self.job.options();
        options.cold |= !self.warm && !export.is_warm();
        let launches =
            trace.commands().iter().filter(|command| matches!(command, Command::Launch(_))).count();
        if !options.kernels.is_empty() && launches == export.launches() {
            export.retain(|position| options.kernels.iter().any(|range| range.contains(&position)));
        }
        let result = simulate_watched(&*trace, gpu, &options, progress);
        print_notes(&*trace);
        match result? {
            result if result.interrupted => Err(Error::Interrupted),
            result => {
                let notes =
                    [result.notes.clone(), chosen.notes_for(&*trace, &options.choose(&*trace)?)].concat();
                let number = |kernel: &KernelResult| trace.launch(kernel.id - 1).map(|launch| launch.id);
                let numbers: Vec<_> = result.kernels.iter().map(number).collect::<Result<_>>()?;
                let workload = validate::compare_numbered(&case.name, &result, &numbers, &export)?;
                let notes = [notes, workload.notes.clone()].concat();
                Ok((workload, chosen.origin(&case.trace, &options), notes))
            }
        }
    }
}
