//! `warpclock predict`

use std::path::{Path, PathBuf};

use crate::report::{html, predict as report};
use crate::{Error, Result, files};

use super::args::{GpuArgs, LaunchArgs, TraceArgs};
use super::output::OutputArgs;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: TraceArgs,
    /// The GPU to simulate once, as the model's calibration; not needed with a stored one
    #[arg(long, value_name = "NAME|FILE.toml", required_unless_present = "calibration")]
    from: Option<PathBuf>,
    /// Keep the calibration here: it is written on first use, and read after that
    #[arg(long, value_name = "FILE")]
    calibration: Option<PathBuf>,
    #[command(flatten)]
    gpu: GpuArgs,
    #[command(flatten)]
    launches: LaunchArgs,
    #[command(flatten)]
    outputs: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let named = args.from.iter().chain(&args.calibration).map(PathBuf::as_path);
    let inputs = args.trace.read.inputs().chain(args.gpu.inputs()).chain(named);
    let outputs = args.outputs.prepare(&[&args.trace.trace], inputs)?;
    let (from, stored) = (args.from.as_deref(), args.calibration.as_deref());
    let is_stored = |output: &Path| stored.is_some_and(|path| files::resolve(output) == files::resolve(path));
    if let Some(path) = args.outputs.paths().into_iter().flatten().find(|output| is_stored(output)) {
        return Err(Error::file(path, "both the calibration and a result would go here"));
    }
    let progress = watch::interruptible();
    let job = args.trace.job(args.gpu.choice(), args.launches.options(&args.trace.read));
    let finished = watch::with_bar("Calibrating", &progress, || job.predict(from, stored, &progress))?;
    let result = &finished.result;
    outputs.finish(&finished, &result.notes, result.kernels.len(), |to| {
        to.json(result);
        to.csv(|out| report::write_csv(out, result));
        to.html(|| html::predict::page(&result.origin.trace, result, &result.notes));
        to.text(|out| report::write_text(out, result));
    })
}
