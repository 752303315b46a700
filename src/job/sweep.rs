//! `warpclock sweep`

use std::cell::RefCell;
use std::path::PathBuf;

use serde::Deserialize;

use super::{GpuChoice, Job, ProgramOptions, ProgramTrace, SOURCE_ARCHITECTURE};
use crate::analysis::notes;
use crate::gpu::Gpu;
use crate::import::ImportOptions;
use crate::sweep::{Axis, Event, Plan, Runner, Store, Sweep, SweepResult};
use crate::{Error, Options, Progress, Result};

/// Some traces, a GPU, and what to vary. [`Plan`] and [`Runner`] describe the fields.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct SweepJob {
    /// The traces.
    pub traces: Vec<PathBuf>,
    /// A listing for them.
    pub sass: Option<PathBuf>,
    /// What a `.cu` file is compiled and run with.
    pub program: ProgramOptions,
    /// The GPU that is varied.
    pub gpu: GpuChoice,
    /// How to simulate.
    pub options: Options,
    /// The keys, with the values to try.
    pub vary: Vec<Axis>,
    /// The values over which speed-ups are reckoned.
    pub baseline: Vec<(String, String)>,
    /// Report each launch too.
    pub per_kernel: bool,
    /// Report the host's time.
    pub timings: bool,
    /// Use the interval model.
    pub model: bool,
    /// The preset or file on which the model is calibrated.
    pub from: Option<PathBuf>,
    /// A store that outlasts the sweep.
    pub store: Option<PathBuf>,
    /// The most points at once.
    pub jobs: Option<usize>,
    /// Use Slurm, with these options for `sbatch`.
    pub slurm: Option<Vec<String>>,
}

/// A sweep whose inputs have been found and checked.
pub struct CheckedSweep<'a> {
    job: &'a SweepJob,
    sweep: Sweep,
    gpu_notes: Vec<String>,
    /// The traces of its `.cu` files, each with a note.
    programs: Vec<(ProgramTrace, String)>,
}

impl SweepJob {
    /// Checks all that can be checked before simulating.
    pub fn check(&self, progress: &Progress) -> Result<CheckedSweep<'_>> {
        let is_named = self.gpu.gpu.is_some() || !self.gpu.config.is_empty();
        if is_named && self.vary.iter().any(|axis| axis.key == Axis::GPU) {
            return Err(Error::invalid("`gpu` is varied, so --gpu and --config have nothing to name"));
        }
        let plan = Plan {
            traces: self.traces.clone(),
            axes: self.vary.clone(),
            options: self.options.clone(),
            timings: self.timings,
            model: self.model,
            from: self.from.as_ref().map(Gpu::load).transpose()?,
            set: self.gpu.set.clone(),
            baseline: self.baseline.clone(),
            per_kernel: self.per_kernel,
        };
        let import = ImportOptions {
            sass: self.sass.clone(),
            threads: self.options.threads,
            progress: progress.clone(),
        };
        let gpu_notes = RefCell::new(Vec::new());
        let gpu = |architecture| {
            let chosen = self.gpu.resolve(architecture)?;
            notes::add(&mut gpu_notes.borrow_mut(), chosen.notes);
            Ok(chosen.gpu)
        };
        let programs = RefCell::new(Vec::new());
        let sweep = Sweep::with_programs(plan, &import, gpu, &|path, gpu| {
            let (sass, program, options) = (self.sass.clone(), self.program.clone(), self.options.clone());
            let job = Job { sass, program, options, ..Job::new(path) };
            let Some(trace) = job.trace_source(gpu, progress)? else { return Ok(None) };
            let (name, base, file) = (path.display(), gpu(SOURCE_ARCHITECTURE)?.name, trace.path());
            let note = format!(
                "{name} is traced once, on {base}: grids that it sizes for that GPU stay the same at every point"
            );
            programs.borrow_mut().push((trace, note));
            Ok(Some(file))
        })?;
        Ok(CheckedSweep { job: self, sweep, gpu_notes: gpu_notes.take(), programs: programs.take() })
    }
}

impl CheckedSweep<'_> {
    /// Works out the points, and gives the result to `deliver`. Unless the job names a store, they are kept in
    /// `temporary`, or else in the user's cache, until all have figures and have been delivered.
    pub fn run(
        self,
        temporary: Option<PathBuf>,
        progress: &Progress,
        mut report: impl FnMut(Event),
        deliver: impl FnOnce(&SweepResult) -> Result<()>,
    ) -> Result<SweepResult> {
        let Self { job, sweep, gpu_notes, programs } = self;
        let mut store = Store::open(
            job.store.clone().or(temporary).unwrap_or_else(|| in_cache(&format!("sweep-{}", sweep.id()))),
        )?;
        let runner = Runner { jobs: job.jobs, slurm: job.slurm.clone() };
        let result = sweep.run(&mut store, &runner, progress, &mut report).and_then(|mut result| {
            notes::add(&mut result.notes, gpu_notes.clone());
            notes::add(&mut result.notes, programs.iter().map(|traced| traced.1.clone()));
            job.program.add_to(&mut result.origin);
            result.origin.gpu_notes = gpu_notes;
            deliver(&result).map(|()| result)
        });
        let complete = result.as_ref().is_ok_and(|result| result.failures() == 0);
        if job.store.is_none() && (complete || store.is_empty()) {
            store.remove().unwrap_or_else(|error| report(Event::Note(error.to_string())));
        } else if !complete {
            report(Event::Note(format!(
                "finished points are kept in {} for the next run",
                store.folder().display()
            )));
        }
        result
    }
}

/// A store in the user's cache.
pub(crate) fn in_cache(name: &str) -> PathBuf {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(std::env::home_dir()?.join(".cache"))).unwrap_or_default();
    cache.join(format!("warpclock-{name}"))
}
