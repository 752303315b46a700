//! `warpclock cache`

use crate::Result;
use crate::report::{cache as report, html};

use super::args::{GpuArgs, LaunchArgs, TraceArgs};
use super::output::OutputArgs;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    gpu: GpuArgs,
    #[command(flatten)]
    launches: LaunchArgs,
    /// Measure reuse distances in every SM and L2 slice, rather than in a sample
    #[arg(long)]
    exact: bool,
    #[command(flatten)]
    outputs: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let outputs =
        args.outputs.prepare(&[&args.trace.trace], args.trace.read.inputs().chain(args.gpu.inputs()))?;
    let progress = watch::interruptible();
    let job = args.trace.job(args.gpu.choice(), args.launches.options(&args.trace.read));
    let detailed = (args.outputs.tables.json.is_none() && args.outputs.tables.csv.is_none())
        .then_some(html::cache::DETAILED);
    let finished =
        watch::with_bar("Analysing", &progress, || job.cache_to_show(args.exact, detailed, &progress))?;
    let result = &finished.result;
    outputs.finish(&finished, &result.notes, result.kernels.len(), |to| {
        to.json(result);
        to.csv(|out| report::write_csv(out, result));
        to.html(|| html::cache::page(&result.origin.trace, result, &result.notes));
        to.text(|out| report::write_text(out, result));
    })
}
