//! `warpclock explain`

use std::path::PathBuf;

use crate::Result;
use crate::report::{explain as report, html};

use super::args::JobArgs;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    /// A trace folder, a kernel list, one kernel's file, a .wct or a .cu file
    trace: PathBuf,
    #[command(flatten)]
    job: JobArgs,
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.job.prepare(&[&args.trace], [])?;
    let (job, progress) = (args.job.job(&args.trace), watch::interruptible());
    let finished = watch::with_bar("Trying", &progress, || job.explain(&progress))?;
    let result = &finished.result;
    outputs.finish(&finished, &result.notes, result.kernels.len(), |to| {
        to.json(result);
        to.csv(|out| report::rows(result).write(out));
        to.html(|| html::explain::page(result));
        to.text(|out| report::write_text(out, result));
    })
}
