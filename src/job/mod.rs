//! The commands as typed calls, from the names of their inputs to a result with its origin and notes.
//! The command line and the Python package both call these, and nothing here prints.
//!
//! ```no_run
//! use warpclock::job::Job;
//!
//! let mut job = Job::new("examples/dot");
//! job.gpu.set.push(("l2.size_mib".into(), "100".into()));
//! let result = job.run(&Default::default())?.into_result()?;
//! println!("{} cycles with {:?}", result.cycles, result.origin.changes);
//! # Ok::<(), warpclock::Error>(())
//! ```

mod capture;
mod gpu;
mod predict;
mod program;
mod run;
mod sweep;
mod verify;

use std::path::{Path, PathBuf};

use serde::Deserialize;

pub use capture::{Capture, Parameter};
pub use gpu::{ChosenGpu, GpuChoice};
pub use program::{Execution, ProgramOptions, ProgramTrace, SOURCE_ARCHITECTURE};
pub use run::Slurm;
pub(crate) use sweep::in_cache;
pub use sweep::{CheckedSweep, SweepJob};
pub use verify::SimulatedRunner;

use crate::analysis::explain::{Explanation, explain};
use crate::analysis::notes;
use crate::analysis::reuse::{CacheOptions, CacheResult, analyse_partly};
use crate::origin::Origin;
use crate::report::info::TraceInfo;
use crate::trace::Trace;
use crate::{Error, Options, Progress, Result};

/// A trace, a GPU, and how to simulate the one on the other.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Job {
    /// A trace folder, a kernel list, one kernel's file, a `.wct` or a `.cu` file.
    pub trace: PathBuf,
    /// A `cuobjdump -sass` listing; by default, the `*.sass` files beside the trace.
    pub sass: Option<PathBuf>,
    /// What a `.cu` file is compiled and run with.
    #[serde(default)]
    pub program: ProgramOptions,
    /// The source file that the trace's line numbers refer to, where the trace does not name one.
    pub source: Option<PathBuf>,
    /// The GPU.
    pub gpu: GpuChoice,
    /// How to simulate.
    pub options: Options,
    /// Has `run` spread its segments over Slurm, through [`Options::store`].
    #[serde(skip)]
    pub slurm: Option<Slurm>,
}

/// What a command has to show, even if it was stopped or failed part way.
#[derive(Debug)]
pub struct Finished<T> {
    /// All that was asked for, or else the kernels that had finished.
    pub result: T,
    /// Whether it is all that was asked for.
    pub whole: bool,
    /// What went wrong, or [`Error::Interrupted`].
    pub failure: Option<Error>,
}

impl<T> Finished<T> {
    /// A result that is whole unless `failure` cut it short.
    fn new(result: T, failure: Option<Error>) -> Self {
        Self { result, whole: failure.is_none(), failure }
    }

    /// The result, if nothing went wrong.
    pub fn into_result(self) -> Result<T> {
        self.failure.map_or(Ok(self.result), Err)
    }
}

impl Job {
    /// An exact, warm simulation of `trace` on the preset of its generation.
    pub fn new(trace: impl Into<PathBuf>) -> Self {
        Self { trace: trace.into(), ..Self::default() }
    }

    /// Takes the GPU and the options from the JSON of an earlier result, wherever this job has the default.
    pub fn like(mut self, result: &Path) -> Result<Self> {
        let origin = Origin::load(result)?;
        self.options = origin.options_under(&self.options).map_err(|error| Error::file(result, error))?;
        origin.gpu.iter().try_for_each(|gpu| gpu.validate()).map_err(|error| Error::file(result, error))?;
        if origin.trace == self.trace.to_string_lossy() {
            self.sass = self.sass.or_else(|| Some(origin.options.get("sass")?.as_str()?.into()));
            self.program = self.program.or_those_of(&origin);
        }
        self.gpu.like = Some(Box::new(origin));
        Ok(self)
    }

    /// `warpclock cache`. `exact` measures every SM and L2 slice, rather than a sample.
    pub fn cache(&self, exact: bool, progress: &Progress) -> Result<Finished<CacheResult>> {
        self.cache_to_show(exact, None, progress)
    }

    /// Like [`Job::cache`], with curves and instructions for at most the `detailed` launches that miss most.
    pub fn cache_to_show(
        &self,
        exact: bool,
        detailed: Option<usize>,
        progress: &Progress,
    ) -> Result<Finished<CacheResult>> {
        let opened = self.open(progress)?;
        let Options { threads, cold, kernels, .. } = self.options.clone();
        let options = CacheOptions { threads, cold, kernels, exact, detailed };
        let (mut result, failure) = analyse_partly(&*opened.trace, &opened.gpu.gpu, &options, progress)?;
        (result.origin, result.notes) = (opened.origin(), opened.notes(result.notes, failure.as_ref()));
        result.origin.options.insert("exact".into(), exact.into());
        Ok(Finished::new(result, failure))
    }

    /// `warpclock explain`
    pub fn explain(&self, progress: &Progress) -> Result<Finished<Explanation>> {
        let opened = self.open(progress)?;
        let (mut result, failure) = explain(&*opened.trace, &opened.gpu.gpu, &self.options, progress)?;
        (result.origin, result.notes) = (opened.origin(), opened.notes(result.notes, failure.as_ref()));
        Ok(Finished::new(result, failure))
    }

    /// `warpclock info`. The origin has the GPU that `run` would use.
    pub fn info(&self, progress: &Progress) -> Result<Finished<TraceInfo>> {
        let opened = self.open(progress)?;
        let mut info = TraceInfo::default();
        let failure = info.read(&*opened.trace, progress).err();
        info.origin = opened.origin();
        info.notes = opened.trace.notes().into_iter().chain(failure.as_ref().map(cut_short)).collect();
        Ok(Finished::new(info, failure))
    }

    fn open(&self, progress: &Progress) -> Result<Opened<'_>> {
        self.with(self.open_trace(progress)?)
    }

    fn with(&self, trace: Box<dyn Trace>) -> Result<Opened<'_>> {
        let gpu = self.gpu.resolve(trace.architecture())?;
        Ok(Opened { job: self, chosen: self.options.choose(&*trace)?, trace, gpu })
    }
}

/// A job whose inputs have been found and checked.
struct Opened<'a> {
    job: &'a Job,
    trace: Box<dyn Trace>,
    gpu: ChosenGpu,
    /// The indices of the launches.
    chosen: Vec<usize>,
}

impl Opened<'_> {
    fn origin(&self) -> Origin {
        let mut origin = self.gpu.origin(&self.job.trace, &self.job.options);
        origin
            .options
            .extend(self.job.sass.iter().map(|sass| ("sass".into(), sass.to_string_lossy().into())));
        self.job.program.add_to(&mut origin);
        origin
    }

    /// All that qualifies a result, given the command's `own` notes. The kernels must have been read.
    fn notes(&self, own: Vec<String>, failure: Option<&Error>) -> Vec<String> {
        let mut all = Vec::from_iter(failure.map(cut_short));
        notes::add(&mut all, own.into_iter().chain(self.gpu.notes_for(&*self.trace, &self.chosen)));
        all
    }
}

/// The start of the note of a result that is not whole.
pub const CUT_SHORT: &str = "only the kernels that had finished are here";

fn cut_short(failure: &Error) -> String {
    format!("{CUT_SHORT}: {failure}")
}
