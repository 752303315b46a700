//! `warpclock predict`

use std::path::PathBuf;

use crate::analysis::predict::Calibration;
use crate::gpu::Gpu;
use crate::report::{html, predict as report};
use crate::trace::Trace;
use crate::{Error, Progress, Result, files};

use super::args::{GpuArgs, LaunchArgs, TraceArgs, note_generations, print_notes};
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
    let progress = watch::interruptible();
    let trace = args.trace.open(&progress)?;
    let gpu = args.gpu.resolve(trace.architecture())?;
    let calibration = calibrate(&args, &*trace, &progress);
    print_notes(&*trace);
    let result = calibration?.predict(&gpu)?;
    result.caveat().into_iter().for_each(super::note);
    outputs.json(&result)?;
    outputs.csv(|out| report::write_csv(out, &result))?;
    outputs.html(|| html::predict::page(&args.trace.trace.to_string_lossy(), &result, &trace.notes()))?;
    outputs.text(|out| report::write_text(out, &result))
}

/// The stored calibration if there is one, and otherwise a new one.
fn calibrate(args: &Args, trace: &dyn Trace, progress: &Progress) -> Result<Calibration> {
    let options = args.launches.options(&args.trace.read);
    let from = args.from.as_ref().map(Gpu::load).transpose()?;
    if let Some(path) = &args.calibration {
        // An empty file is a name that was reserved, as by mktemp.
        if path.metadata().is_ok_and(|found| found.len() > 0) {
            let stored = Calibration::load(path)?;
            return match stored.mismatch(trace, from.as_ref(), &options)? {
                Some(why) => Err(Error::file(path, format!("{why}; name another file, or delete this one"))),
                None => Ok(stored),
            };
        }
        if args.outputs.paths().into_iter().flatten().any(|out| files::resolve(out) == files::resolve(path)) {
            return Err(Error::file(path, "both the calibration and a result would go here"));
        }
        files::check_writable(path)?;
    }
    let from =
        from.ok_or_else(|| Error::invalid("there is no such calibration yet; give --from to make it"))?;
    note_generations(trace.architecture(), &from);
    let made =
        watch::with_bar("Calibrating", progress, || Calibration::new(trace, &from, &options, progress))?;
    args.calibration.iter().try_for_each(|path| made.save(path)).map(|()| made)
}
