//! One run's segments as tasks.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Work;
use super::batches::{Batches, Client};
use crate::inputs::{self, Programs, Subject};
use warpclock_base::numbers::counted;
use warpclock_base::{Error, Progress, Result, files};
use warpclock_gpu::Gpu;
use warpclock_import::ImportOptions;
use warpclock_sim::{Options, StoredRun};
use warpclock_trace::Trace;

/// How a run is spread over Slurm.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Spread {
    /// Further options for `sbatch`.
    pub sbatch: Vec<String>,
    /// The most tasks that run at once.
    pub jobs: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tasks {
    subject: Subject,
    options: Options,
    /// Each task's segments.
    pub tasks: Vec<Vec<Range<usize>>>,
}

/// What says that a segment's simulation has failed, rather than its task.
fn failure_mark(folder: &Path, segment: &Range<usize>) -> PathBuf {
    folder.join(format!("failed-{}.txt", segment.start + 1))
}

impl Tasks {
    pub fn run(&self, segments: &[Range<usize>], folder: &Path, threads: Option<usize>) -> Result<()> {
        let threads = self.options.threads.or(threads.filter(|_| self.options.partitions.is_none()));
        let (options, progress) = (Options { threads, ..self.options.clone() }, Progress::default());
        let trace = self.subject.open(folder.parent().unwrap_or(folder))?;
        let run = StoredRun::open(&*trace, &self.subject.gpu, &options, &progress)?;
        for segment in segments {
            run.simulate(segment.clone()).inspect_err(|error| {
                let _ = files::write_whole(&failure_mark(folder, segment), |out| writeln!(out, "{error}"));
            })?;
        }
        Ok(())
    }
}

struct Watcher<'a> {
    job: Tasks,
    run: &'a StoredRun<'a>,
    segments: usize,
    missing: Vec<Range<usize>>,
    progress: &'a Progress,
    note: &'a mut dyn FnMut(String),
}

impl Client for Watcher<'_> {
    type Item = Range<usize>;
    const ITEM: &'static str = "segment";

    fn work(&self, tasks: &[Vec<Range<usize>>]) -> (Work, usize) {
        let job = Tasks { tasks: tasks.to_vec(), ..self.job.clone() };
        (Work::Segments(Box::new(job)), self.job.options.threads.unwrap_or(1))
    }

    fn note(&mut self, note: String) {
        (self.note)(note);
    }

    fn gather(&mut self) -> Result<()> {
        self.missing.retain(|segment| !self.run.has(segment));
        self.progress.set_fraction(1.0 - self.missing.len() as f64 / self.segments.max(1) as f64);
        Ok(())
    }
}

/// Has Slurm put the segments of a run in [`Options::store`]. Returns the trace in the form that the tasks read:
/// a run of it with the same options then finds its result there.
pub fn spread_run(
    path: &Path,
    import: &ImportOptions,
    gpu: impl Fn(u32) -> Result<Gpu>,
    programs: Programs,
    options: &Options,
    spread: &Spread,
    note: &mut dyn FnMut(String),
) -> Result<Box<dyn Trace>> {
    let (progress, store) =
        (&import.progress, options.store.as_deref().ok_or(Error::invalid("Slurm needs a store"))?);
    if options.sample.is_some() {
        return Err(Error::invalid("a sample is chosen as it runs, so it cannot be spread over Slurm"));
    }
    fs::create_dir_all(store)
        .map_err(|error| Error::file(store, format!("cannot keep the run's segments: {error}")))?;
    // The tasks run elsewhere. Every launch is imported, so that they keep their numbers.
    let (store, whole) = (files::resolve(store), Options { kernels: Vec::new(), ..options.clone() });
    let subject = Subject::new(path, import, &whole, &inputs::build()?, gpu, programs)?;
    subject.prepare(&store, &whole, progress, &mut *note)?;
    let trace = subject.open(&store)?;
    let partitions = options.partitions.as_deref().map(files::resolve);
    let options = Options { store: Some(store), partitions, ..options.clone() };

    let run = StoredRun::open(&*trace, &subject.gpu, &options, progress)?;
    let (missing, job) =
        (run.segments(), Tasks { subject: subject.clone(), options: options.clone(), tasks: Vec::new() });
    let mut watcher = Watcher { job, run: &run, segments: missing.len(), missing, progress, note };
    let mut batches = Batches::new(run.folder(), &spread.sbatch, progress);
    batches.rejoin(&mut watcher)?;
    watcher.missing.iter().for_each(|segment| _ = fs::remove_file(failure_mark(run.folder(), segment)));
    let groups = Vec::from_iter(watcher.missing.chunks(1).map(Vec::from));
    batches.run(&mut watcher, &groups, spread.jobs)?;
    // The caller's own run meets a failure again, and reports it with the kernels before it.
    if watcher.missing.first().is_some_and(|segment| !failure_mark(run.folder(), segment).exists()) {
        let (count, folder) = (counted(watcher.missing.len() as u64, "segment"), run.folder().display());
        return Err(Error::invalid(format!(
            "Slurm's tasks ended without {count}; see the logs in {folder}. The same command goes on from the others"
        )));
    }
    drop(run);
    Ok(trace)
}
