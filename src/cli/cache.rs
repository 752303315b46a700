//! `warpclock cache`

use crate::analysis::reuse::{CacheOptions, analyse_watched};
use crate::report::{cache as report, html};
use crate::{Error, Result};

use super::args::{GpuArgs, LaunchArgs, TraceArgs, with_notes};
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
    let trace = args.trace.open(&progress)?;
    let gpu = args.gpu.resolve(trace.architecture())?;
    let LaunchArgs { cold, kernels } = args.launches;
    let options = CacheOptions { threads: args.trace.read.threads, cold, kernels, exact: args.exact };
    let result =
        with_notes("Analysing", &*trace, &progress, || analyse_watched(&*trace, &gpu, &options, &progress))?;
    outputs.json(&result)?;
    outputs.csv(|out| report::write_csv(out, &result))?;
    outputs.html(|| html::cache::page(&args.trace.trace.to_string_lossy(), &result, &trace.notes()))?;
    outputs.text(|out| report::write_text(out, &result))?;
    if result.interrupted { Err(Error::Interrupted) } else { Ok(()) }
}
