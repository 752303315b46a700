//! `warpclock sweep`

use std::io::IsTerminal;
use std::iter::repeat;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::job::SweepJob;
use crate::report::{html, sweep as report};
use crate::sweep::{Axis, Event, SweepResult, slurm};
use crate::{Error, Result, files};

use super::args::{JobArgs, parse_setting};
use super::output::{Destination, Outputs};
use super::{note, tell, watch};

/// The outputs were written, but some of their points have no figures.
const POINTS_FAILED: u8 = 1;
/// In a log, where there is no bar, progress is a line at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Trace folders, kernel lists, kernels' files, .wct files or .cu files
    #[arg(value_name = "TRACE", required_unless_present = "load")]
    traces: Vec<PathBuf>,
    /// A key of the GPU, gpu itself, slack or threads, with the values to try; repeat it for a cross product
    #[arg(long, value_name = "KEY=A,B,C", required_unless_present = "load")]
    vary: Vec<Axis>,
    /// The value of a varied key over which speed-ups are reckoned; repeat it for more keys [default: the first]
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    baseline: Vec<(String, String)>,
    /// Report each launch of each point; the CSV then has a row for each
    #[arg(long)]
    per_kernel: bool,
    /// Simulate each trace once, and predict the points with the interval model
    #[arg(long)]
    model: bool,
    /// The GPU of that one simulation [default: the GPU that is varied]
    #[arg(long, value_name = "NAME|FILE.toml", requires = "model")]
    from: Option<PathBuf>,
    /// Points at once [default: one for each core; one if they are timed; any number under Slurm]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Also report the host's time for each point
    #[arg(long)]
    timings: bool,
    /// Keep finished points here, for later sweeps too [default: a folder that lasts until the sweep is complete]
    #[arg(long, value_name = "FOLDER")]
    store: Option<PathBuf>,
    /// Run the points as a Slurm job array, and wait for it
    #[arg(long)]
    slurm: bool,
    /// Give sbatch this option too, such as --sbatch=--time=30
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Report an earlier sweep from its JSON, instead of running one
    #[arg(long, value_name = "FILE", conflicts_with_all = ["traces", "vary", "per_kernel", "model", "jobs", "timings", "store", "slurm", "GpuArgs", "ReadArgs", "slack", "LaunchArgs"])]
    load: Option<PathBuf>,
    #[command(flatten)]
    job: JobArgs,
    /// Write each plot as an SVG file in this folder
    #[arg(long, value_name = "FOLDER")]
    plots: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let traces = Vec::from_iter(args.traces.iter().map(PathBuf::as_path));
    let gpus =
        args.vary.iter().filter(|axis| axis.key == Axis::GPU).flat_map(|axis| &axis.values).map(Path::new);
    let outputs =
        args.job.prepare(&traces, args.from.iter().chain(&args.load).map(PathBuf::as_path).chain(gpus))?;
    if let Some(file) = &args.load {
        let mut result = SweepResult::load(file)?;
        if !args.baseline.is_empty() {
            result.compare_with(&args.baseline)?;
        }
        make_plots_folder(&args)?;
        return write(&args, &outputs, &result, true).map(|()| ExitCode::SUCCESS);
    }
    let progress = watch::interruptible();
    let job = SweepJob {
        traces: args.traces.clone(),
        sass: args.job.read.sass.clone(),
        program: args.job.read.program.options(),
        gpu: args.job.gpu.choice(),
        options: args.job.options(),
        vary: args.vary.clone(),
        baseline: args.baseline.clone(),
        per_kernel: args.per_kernel,
        timings: args.timings,
        model: args.model,
        from: args.from.clone(),
        store: args.store.clone(),
        jobs: args.jobs.map(usize::from),
        slurm: args.slurm.then(|| args.sbatch.clone()),
    };
    let checked = job.check(&progress)?;
    make_plots_folder(&args)?;
    let deliver = |result: &SweepResult| write(&args, &outputs, result, result.failures() == 0);
    let result = watch::with_bar("Sweeping", &progress, || {
        checked.run(args.job.outputs.store_beside(), &progress, reporter(), deliver)
    })?;
    Ok(if result.failures() == 0 { ExitCode::SUCCESS } else { ExitCode::from(POINTS_FAILED) })
}

fn reporter() -> impl FnMut(Event) {
    let (has_bar, mut last) = (std::io::stderr().is_terminal(), Instant::now());
    move |event| match event {
        Event::Note(_) => note(event),
        Event::Failed { .. } => tell("failed", event),
        Event::Finished { .. } if has_bar || last.elapsed() < LOG_INTERVAL => {}
        Event::Finished { .. } => {
            last = Instant::now();
            note(event);
        }
    }
}

fn make_plots_folder(args: &Args) -> Result<()> {
    args.plots.iter().try_for_each(|folder| {
        std::fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
        let probe = files::temporary_beside(&folder.join("plot"));
        probe.map(drop).map_err(|error| Error::file(folder, format!("cannot be written: {error}")))
    })
}

fn write(args: &Args, outputs: &Outputs, result: &SweepResult, whole: bool) -> Result<()> {
    result.notes.iter().for_each(note);
    outputs.write(whole, |to| {
        to.json(result);
        to.csv(|out| report::write_csv(out, result));
        to.html(|| html::sweep::page(result));
        for (folder, one) in
            args.plots.iter().flat_map(|folder| repeat(folder).zip(html::sweep::plots(result)))
        {
            let file = Destination::File(folder.join(one.name + ".svg"));
            to.to(Some(&file), |out| out.write_all(one.plot.to_svg().as_bytes()));
        }
        to.text(|out| report::write_text(out, result));
    })
}

// What a task of the job array is given.
#[derive(clap::Args)]
pub struct TaskArgs {
    job: PathBuf,
    index: usize,
}

pub fn run_task(args: TaskArgs) -> Result<()> {
    slurm::run_task(&args.job, args.index)
}
