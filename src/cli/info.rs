//! `warpclock info`

use crate::job::GpuChoice;
use crate::{Options, Result};

use super::args::TraceArgs;
use super::output::TableArgs;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    outputs: TableArgs,
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.outputs.prepare(&[&args.trace.trace], args.trace.read.inputs())?;
    let progress = watch::interruptible();
    let options = Options { threads: args.trace.read.threads, ..Options::default() };
    let job = args.trace.job(GpuChoice::default(), options);
    let finished = watch::with_bar("Reading", &progress, || job.info(&progress))?;
    let info = &finished.result;
    outputs.finish(&finished, &info.notes, info.kernels.len(), |to| {
        to.json(info);
        to.csv(|out| info.write_csv(out));
        to.text(|out| info.write_text(out));
    })
}
