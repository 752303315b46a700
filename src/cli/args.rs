//! Groups of arguments that several commands take.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::analysis::notes;
use crate::gpu::Gpu;
use crate::job::{ChosenGpu, GpuChoice, Job, ProgramOptions};
use crate::trace::Trace;
use crate::{Options, Progress, Result};
use clap::builder::RangedU64ValueParser;

use super::output::{OutputArgs, Outputs};

// One trace.
#[derive(clap::Args)]
pub struct TraceArgs {
    /// A trace folder, a kernel list, one kernel's file, a .wct or a .cu file
    pub trace: PathBuf,
    #[command(flatten)]
    pub read: ReadArgs,
}

impl TraceArgs {
    /// The library's form of these arguments with a command's others.
    pub fn job(&self, gpu: GpuChoice, options: Options) -> Job {
        Job {
            slurm: None,
            trace: self.trace.clone(),
            sass: self.read.sass.clone(),
            program: self.read.program.options(),
            source: None,
            gpu,
            options,
        }
    }
}

// How to read traces.
#[derive(clap::Args)]
pub struct ReadArgs {
    /// A `cuobjdump -sass` listing, for control bits [default: *.sass in the trace's folder]
    #[arg(long, value_name = "FILE")]
    pub sass: Option<PathBuf>,
    /// Host threads; results do not depend on them [default: as many as help]
    #[arg(long, value_name = "N", value_parser = threads_parser())]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub program: ProgramArgs,
}

pub fn threads_parser() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=Options::MAX_THREADS as u64)
}

// How to compile and run a CUDA program.
#[derive(clap::Args)]
pub struct ProgramArgs {
    /// Give nvcc one more flag or file for a .cu file, such as --nvcc=-DN=1024; repeat it for others
    #[arg(long, value_name = "FLAG|FILE", allow_hyphen_values = true)]
    nvcc: Vec<String>,
    /// A CUDA program's own arguments
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl ProgramArgs {
    /// The library's form of these arguments.
    pub fn options(&self) -> ProgramOptions {
        ProgramOptions { nvcc: self.nvcc.clone(), arguments: self.arguments.clone() }
    }

    /// The files that they may name, which no output may replace.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.nvcc.iter().chain(&self.arguments).map(Path::new).filter(|path| path.is_file())
    }
}

impl ReadArgs {
    /// The file named, which no output may replace.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.sass.as_deref().into_iter().chain(self.program.inputs())
    }
}

/// Prints what the user should know of the kernels read so far.
pub fn print_notes(trace: &dyn Trace) {
    trace.notes().iter().for_each(super::note);
}

/// Does `work` that reads `trace` behind a progress bar, then prints the notes, also after a failure.
pub fn with_notes<T>(
    label: &'static str,
    trace: &dyn Trace,
    progress: &Progress,
    work: impl FnOnce() -> T,
) -> T {
    let result = super::watch::with_bar(label, progress, work);
    print_notes(trace);
    result
}

// The GPU.
#[derive(clap::Args)]
#[command(next_help_heading = "GPU")]
pub struct GpuArgs {
    /// A preset or a description file [default: the preset of the trace's newest generation]
    #[arg(long, value_name = "NAME|FILE.toml")]
    pub gpu: Option<PathBuf>,
    /// An Accel-Sim configuration, translated on top of the GPU; repeat it for trace.config
    #[arg(long, value_name = "gpgpusim.config")]
    pub config: Vec<PathBuf>,
    /// Change one key, such as sm.count=66; `warpclock gpus NAME` shows them all
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub set: Vec<(String, String)>,
}

impl GpuArgs {
    /// The library's form of these arguments.
    pub fn choice(&self) -> GpuChoice {
        GpuChoice { gpu: self.gpu.clone(), config: self.config.clone(), set: self.set.clone(), like: None }
    }

    /// The GPU that was asked for, given the SM number of the trace. Its notes are printed.
    pub fn resolve(&self, architecture: u32) -> Result<Gpu> {
        let gpu = self.describe(architecture)?;
        note_generations(architecture, &gpu);
        Ok(gpu)
    }

    /// Like [`Self::resolve`], where no trace is to run on it.
    pub fn describe(&self, default_architecture: u32) -> Result<Gpu> {
        self.choice().resolve(default_architecture).map(noted)
    }

    /// The files named, which no output may replace.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.gpu.iter().chain(&self.config).map(PathBuf::as_path)
    }
}

fn noted(chosen: ChosenGpu) -> Gpu {
    chosen.notes.iter().for_each(super::note);
    chosen.gpu
}

/// Says so if the trace's code is of another generation than the GPU.
pub fn note_generations(architecture: u32, gpu: &Gpu) {
    notes::generation(architecture, gpu).into_iter().for_each(super::note);
}

/// Splits `KEY=VALUE`.
pub fn parse_setting(text: &str) -> std::result::Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as sm.count=66")?;
    Ok((key.trim().into(), value.trim().into()))
}

// Which launches, and what the caches hold before each.
#[derive(clap::Args)]
#[command(next_help_heading = "Simulation")]
pub struct LaunchArgs {
    /// Empty every cache before each kernel, as Nsight Compute does
    #[arg(long)]
    pub cold: bool,
    /// Only these launches, counted from 1, such as 1,4-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_range)]
    pub kernels: Vec<RangeInclusive<usize>>,
}

impl LaunchArgs {
    /// The library's form of these arguments, for an exact simulation.
    pub fn options(&self, read: &ReadArgs) -> Options {
        Options {
            threads: read.threads,
            cold: self.cold,
            kernels: self.kernels.clone(),
            ..Options::default()
        }
    }
}

// How to simulate.
#[derive(clap::Args)]
#[command(next_help_heading = "Simulation")]
struct SimulationArgs {
    #[command(flatten)]
    launches: LaunchArgs,
    /// Let threads run this far past the exact window: faster, and slightly less exact
    #[arg(long, value_name = "CYCLES", default_value_t = 0)]
    slack: u32,
    /// A plan that places the threads on the host's cores and NUMA nodes: a file, or serial, laptop,
    /// one-socket or two-sockets-56
    #[arg(long, value_name = "NAME|FILE.toml")]
    partitions: Option<PathBuf>,
    /// Issue every instruction on its own, rather than in runs
    #[arg(long)]
    no_coalesce: bool,
    /// Run kernels and copies one at a time, in the trace's order, whatever their streams
    #[arg(long)]
    in_order: bool,
    /// Simulate a long warm run in one piece, rather than in segments that go side by side
    #[arg(long)]
    no_segments: bool,
}

// All that a command that simulates takes, but for its traces.
#[derive(clap::Args)]
pub struct JobArgs {
    #[command(flatten)]
    pub read: ReadArgs,
    #[command(flatten)]
    pub gpu: GpuArgs,
    #[command(flatten)]
    simulation: SimulationArgs,
    #[command(flatten)]
    pub outputs: OutputArgs,
}

impl JobArgs {
    /// The library's form of these arguments for one trace.
    pub fn job(&self, trace: &Path) -> Job {
        Job {
            slurm: None,
            trace: trace.into(),
            sass: self.read.sass.clone(),
            program: self.read.program.options(),
            source: None,
            gpu: self.gpu.choice(),
            options: self.options(),
        }
    }

    /// The library's form of these arguments, without detail.
    pub fn options(&self) -> Options {
        let SimulationArgs { launches, slack, partitions, no_coalesce, in_order, no_segments } =
            &self.simulation;
        Options {
            partitions: partitions.clone(),
            slack: *slack,
            coalesce: !no_coalesce,
            in_order: *in_order,
            segments: !no_segments,
            ..launches.options(&self.read)
        }
    }

    /// Checks the outputs against `traces`, the files that these arguments name, and the `other` inputs.
    pub fn prepare<'a>(
        &'a self,
        traces: &[&Path],
        other: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Outputs> {
        self.prepare_with(None, traces, other)
    }

    /// Like [`Self::prepare`], with a timeline among the outputs.
    pub fn prepare_with<'a>(
        &'a self,
        timeline: Option<&Path>,
        traces: &[&Path],
        other: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Outputs> {
        let named = self.read.inputs().chain(self.gpu.inputs()).chain(self.simulation.partitions.as_deref());
        let [json, csv, html] = self.outputs.paths();
        Outputs::new([json, csv, html, timeline], traces, named.chain(other))
    }
}

pub fn parse_range(text: &str) -> std::result::Result<RangeInclusive<usize>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 1 <= first && first <= last => Ok(first..=last),
        _ => Err("expected launches counted from 1, such as 1,4-7".into()),
    }
}
