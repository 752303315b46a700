//! `warpclock run`

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::job::{Slurm, in_cache};
use crate::report::{html, run as report, timeline};
use crate::sweep::slurm::Spread;
use crate::{Result, files};

use super::args::JobArgs;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    /// A trace folder, a kernel list, one kernel's file, a .wct or a .cu file
    trace: PathBuf,
    /// Repeat an earlier result: take the GPU and the options from its JSON. Other arguments change them
    #[arg(long, value_name = "RESULT.json")]
    like: Option<PathBuf>,
    #[command(flatten)]
    job: JobArgs,
    /// Also report each instruction's cost, activity over time and latency histograms
    #[arg(long)]
    detail: bool,
    /// The source that the trace's line numbers refer to, to show beside them [default: the trace's own]
    #[arg(long, value_name = "FILE.cu")]
    source: Option<PathBuf>,
    /// Write the streams, kernels, copies, blocks and bandwidths over time, for Perfetto
    #[arg(long, value_name = "FILE.json", help_heading = "Output")]
    timeline: Option<PathBuf>,
    /// Run twice on one thread, and project the time on 2 to 64
    #[arg(long)]
    project: bool,
    /// Estimate the totals from some of the launches, to within this error at 95% confidence
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    sample: Option<f64>,
    /// Keep finished segments in this folder. The same command then goes on from them
    #[arg(long, value_name = "FOLDER")]
    store: Option<PathBuf>,
    /// Simulate the segments as a Slurm job array, and wait for it
    #[arg(long, conflicts_with_all = ["sample", "project"])]
    slurm: bool,
    /// Give sbatch this option too, such as --sbatch=--time=30
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The most Slurm tasks at once
    #[arg(long, value_name = "N", requires = "slurm")]
    jobs: Option<NonZeroUsize>,
}

fn parse_percent(text: &str) -> std::result::Result<f64, &'static str> {
    text.trim().trim_end_matches('%').parse().map_err(|_| "expected an error in percent, such as 1 or 0.5")
}

pub fn run(args: Args) -> Result<()> {
    let other = args.like.iter().chain(&args.source).map(PathBuf::as_path);
    let outputs = args.job.prepare_with(args.timeline.as_deref(), &[&args.trace], other)?;
    let mut job = args.job.job(&args.trace);
    job.source.clone_from(&args.source);
    job.options.detail = args.detail;
    job.options.project = args.project;
    (job.options.sample, job.options.store) = (args.sample, args.store);
    if let Some(result) = &args.like {
        job = job.like(result)?;
        if job.gpu.like.as_ref().is_some_and(|origin| !origin.has_this_model()) {
            super::note(format!("{} was made by another model, so the figures may differ", result.display()));
        }
    }
    let own_store = (args.slurm && job.options.store.is_none()).then(|| {
        let asked = format!("{:?}", (files::resolve(&job.trace), &job.gpu, &job.options));
        let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(asked);
        let store = args.job.outputs.store_beside().unwrap_or_else(|| in_cache(&format!("run-{name:016x}")));
        job.options.store.insert(store).clone()
    });
    let spread = Spread { sbatch: args.sbatch, jobs: args.jobs.map(usize::from) };
    job.slurm = args.slurm.then_some(Slurm { spread, note: super::note });
    let progress = watch::interruptible();
    let page = args.job.outputs.html.is_some();
    let (finished, drawn) =
        watch::with_bar("Simulating", &progress, || match page || args.timeline.is_some() {
            true => job.run_to_draw(page, &progress),
            false => job.run(&progress).map(|finished| (finished, Default::default())),
        })?;
    let result = &finished.result;
    outputs.finish(&finished, &result.notes, result.kernels.len(), |to| {
        to.json(result);
        to.csv(|out| report::write_csv(out, result));
        let gpu = result.origin.gpu.as_ref().expect("a job records its GPU");
        to.html(|| html::run::page(&result.origin.trace, gpu, &drawn, &result.notes));
        to.timeline(|out| timeline::write(out, &drawn));
        to.text(|out| report::write_text(out, result));
    })?;
    if let Some(store) = own_store {
        std::fs::remove_dir_all(&store).unwrap_or_else(|error| super::note(crate::Error::file(store, error)));
    }
    Ok(())
}
