//! `warpclock sweep`

use std::cell::RefCell;
use std::io::IsTerminal;
use std::iter::repeat;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::analysis::notes;
use crate::gpu::Gpu;
use crate::job::SOURCE_ARCHITECTURE;
use crate::report::{html, sweep as report};
use crate::sweep::{Axis, Event, Plan, Runner, Store, Sweep, SweepResult, slurm};
use crate::{Error, Result, files};

use super::args::JobArgs;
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
    /// A key of the GPU, slack or threads, with the values to try; repeat it for a cross product
    #[arg(long, value_name = "KEY=A,B,C", required_unless_present = "load")]
    vary: Vec<Axis>,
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
    #[arg(long, value_name = "FILE", conflicts_with_all = ["traces", "vary", "model", "jobs", "timings", "store", "slurm", "GpuArgs", "ReadArgs", "slack", "LaunchArgs"])]
    load: Option<PathBuf>,
    #[command(flatten)]
    job: JobArgs,
    /// Write each plot as an SVG file in this folder
    #[arg(long, value_name = "FOLDER")]
    plots: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let traces = Vec::from_iter(args.traces.iter().map(PathBuf::as_path));
    let outputs = args.job.prepare(&traces, args.from.iter().chain(&args.load).map(PathBuf::as_path))?;
    if let Some(file) = &args.load {
        let result = SweepResult::load(file)?;
        make_plots_folder(&args)?;
        return write(&args, &outputs, &result, true).map(|()| ExitCode::SUCCESS);
    }
    let progress = watch::interruptible();
    let plan = Plan {
        traces: args.traces.clone(),
        axes: args.vary.clone(),
        options: args.job.options(),
        timings: args.timings,
        model: args.model,
        from: args.from.as_ref().map(Gpu::load).transpose()?,
    };
    let gpu_notes = RefCell::new(Vec::new());
    let gpu = |architecture| {
        let chosen = args.job.gpu.choice().resolve(architecture)?;
        gpu_notes.borrow_mut().extend(chosen.notes);
        Ok(chosen.gpu)
    };
    let traced = RefCell::new(Vec::new());
    let sweep = Sweep::with_programs(plan, &args.job.read.options(&progress), gpu, &|path, gpu| {
        let Some(trace) = args.job.job(path).trace_source(gpu, &progress)? else { return Ok(None) };
        let (name, base, file) = (path.display(), gpu(SOURCE_ARCHITECTURE)?.name, trace.path());
        gpu_notes.borrow_mut().push(format!(
            "{name} is traced once, on {base}: grids that it sizes for that GPU stay the same at every point"
        ));
        traced.borrow_mut().push(trace);
        Ok(Some(file))
    })?;
    make_plots_folder(&args)?;
    let mut store = Store::open(args.store.clone().unwrap_or_else(|| default_store(&args, &sweep)))?;
    let runner = Runner { jobs: args.jobs.map(usize::from), slurm: args.slurm.then(|| args.sbatch.clone()) };

    let result =
        watch::with_bar("Sweeping", &progress, || sweep.run(&mut store, &runner, &progress, reporter()))
            .and_then(|mut result| {
                notes::add(&mut result.notes, gpu_notes.take());
                write(&args, &outputs, &result, result.failures() == 0).map(|()| result)
            });
    let complete = result.as_ref().is_ok_and(|result| result.failures() == 0);
    if args.store.is_none() && (complete || store.is_empty()) {
        store.remove().unwrap_or_else(note);
    } else if !complete {
        note(format!("finished points are kept in {} for the next run", store.folder().display()));
    }
    result.map(|_| if complete { ExitCode::SUCCESS } else { ExitCode::from(POINTS_FAILED) })
}

/// Named after the first output file, so that a corrected sweep finds it too. Without one, in the user's cache.
fn default_store(args: &Args, sweep: &Sweep) -> PathBuf {
    let is_file = |path: &&Path| {
        *path != Path::new("-") && path.parent() != Some(Path::new("/dev")) && !files::is_stream(path)
    };
    if let Some(file) = args.job.outputs.paths().into_iter().flatten().find(is_file) {
        let mut name = file.as_os_str().to_owned();
        name.push(".warpclock-store");
        return name.into();
    }
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(std::env::home_dir()?.join(".cache"))).unwrap_or_default();
    cache.join(format!("warpclock-sweep-{}", sweep.id()))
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
