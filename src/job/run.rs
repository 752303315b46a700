//! `warpclock run`

use parking_lot::Mutex;

use super::{Finished, Job, Opened, ProgramTrace};
use crate::analysis::detail::BoundedDetail;
use crate::analysis::instructions::annotate;
use crate::analysis::peaks;
use crate::import::ImportOptions;
use crate::report::html::run::shown_instructions;
use crate::results::{KernelResult, RunResult};
use crate::sweep::slurm::{Spread, spread_run};
use crate::{Error, Observer, Options, Progress, Result, files, simulate_observed};

/// A page turns on the detail of every launch, as long as there are no more than this.
const LAUNCHES_IN_DETAIL: usize = 100;
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// How a run uses Slurm.
#[derive(Debug, Clone)]
pub struct Slurm {
    /// What is asked of it.
    pub spread: Spread,
    /// Is told what is submitted and waited for.
    pub note: fn(String),
}

impl Job {
    /// `warpclock run`
    pub fn run(&self, progress: &Progress) -> Result<Finished<RunResult>> {
        let (source, opened) = (self.source_text()?, self.open_to_run(&self.options, progress)?);
        let mut finished = opened.run(&self.options, &|_| {}, progress)?;
        opened.annotate(&mut finished.result.kernels, source.as_deref(), progress);
        Ok(finished)
    }

    /// Under Slurm, the store has every segment once this returns.
    fn open_to_run(&self, options: &Options, progress: &Progress) -> Result<Opened<'_>> {
        let Some(Slurm { spread, note }) = &self.slurm else { return self.open(progress) };
        let gpu = |architecture| Ok(self.gpu.resolve(architecture)?.gpu);
        let traced = self.trace_source(&gpu, progress)?;
        let import =
            ImportOptions { sass: self.sass.clone(), threads: options.threads, progress: progress.clone() };
        let file = traced.as_ref().map(ProgramTrace::path);
        self.with(spread_run(
            &self.trace,
            &import,
            gpu,
            &|_, _| Ok(file.clone()),
            options,
            spread,
            &mut |text| note(text),
        )?)
    }

    /// Like [`Job::run`], and also gives the result with as much detail as a page or a timeline shows. For
    /// a `page` of a short run, the result itself has every launch's detail too.
    pub fn run_to_draw(&self, page: bool, progress: &Progress) -> Result<(Finished<RunResult>, RunResult)> {
        let options = Options { detail: true, ..self.options.clone() };
        let (source, opened) = (self.source_text()?, self.open_to_run(&options, progress)?);
        let kept = self.options.detail || (page && opened.chosen.len() <= LAUNCHES_IN_DETAIL);
        let detail = Mutex::new(BoundedDetail::new(&opened.chosen));
        let take = |launch: &mut KernelResult| {
            if !kept {
                detail.lock().take(launch);
            }
        };
        let mut finished = opened.run(&options, &take, progress)?;
        finished.result.origin.options.insert("detail".into(), kept.into());
        opened.annotate(&mut finished.result.kernels, source.as_deref(), progress);

        let (mut drawn, mut detail) = (finished.result.clone(), detail.into_inner());
        drawn.kernels.iter_mut().filter(|_| kept).for_each(|launch| detail.take(launch));
        detail.restore(&mut drawn);
        if page && !kept {
            opened.annotate(shown_instructions(&mut drawn), source.as_deref(), progress);
        }
        Ok((finished, drawn))
    }

    fn source_text(&self) -> Result<Option<String>> {
        self.source.as_ref().map(|path| files::read_text(path, MAX_SOURCE_BYTES)).transpose()
    }
}

impl Opened<'_> {
    fn run(&self, options: &Options, observer: Observer, progress: &Progress) -> Result<Finished<RunResult>> {
        let (mut result, failure) =
            simulate_observed(&*self.trace, &self.gpu.gpu, options, progress, observer)?;
        let failure = failure.or(result.interrupted.then_some(Error::Interrupted));
        result.kernels.iter_mut().for_each(|launch| peaks::fill(launch, &self.gpu.gpu));
        result.notes.extend(crate::analysis::notes::energy(&self.gpu.gpu));
        (result.origin, result.notes) = (self.origin(), self.notes(result.notes, failure.as_ref()));
        Ok(Finished::new(result, failure))
    }

    /// Adds what the trace says of the launches' instructions. Their figures stand without it, so neither a
    /// stop nor a kernel that can no longer be read is a failure.
    fn annotate<'a>(
        &self,
        launches: impl IntoIterator<Item = &'a mut KernelResult>,
        source: Option<&str>,
        progress: &Progress,
    ) {
        for launch in
            launches.into_iter().filter(|launch| !launch.instructions.is_empty() && !progress.stopped())
        {
            let _ = self
                .trace
                .kernel(launch.id - 1)
                .and_then(|kernel| annotate(&mut launch.instructions, &kernel, source));
        }
    }
}
