//! `warpclock run`

use std::path::PathBuf;

use crate::report::{html, run as report};
use crate::{Error, Options, Result, simulate_watched};

use super::args::{JobArgs, with_notes};
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    /// A trace folder, a kernel list, one kernel's file or a .wct
    trace: PathBuf,
    #[command(flatten)]
    job: JobArgs,
    /// Also report each instruction's cost, activity over time and latency histograms
    #[arg(long)]
    detail: bool,
    /// Run twice on one thread, and project the time on 2 to 64
    #[arg(long)]
    project: bool,
}

pub fn run(args: Args) -> Result<()> {
    let job = &args.job;
    let outputs = job.prepare(&[&args.trace], [])?;
    let progress = watch::interruptible();
    let trace = job.read.open(&args.trace, &progress)?;
    let gpu = job.gpu.resolve(trace.architecture())?;
    let detail = args.detail || job.outputs.html.is_some();
    let options = Options { detail, project: args.project, ..job.options() };
    let result = with_notes("Simulating", &*trace, &progress, || {
        simulate_watched(&*trace, &gpu, &options, &progress)
    })?;
    outputs.json(&result)?;
    outputs.csv(|out| report::write_csv(out, &result))?;
    outputs.html(|| html::run::page(&args.trace.to_string_lossy(), &gpu, &result, &trace.notes()))?;
    outputs.text(|out| report::write_text(out, &result))?;
    if result.interrupted { Err(Error::Interrupted) } else { Ok(()) }
}
