//! `warpclock run`

use parking_lot::Mutex;

use super::{Finished, Job, Opened};
use crate::analysis::detail::BoundedDetail;
use crate::results::{KernelResult, RunResult};
use crate::{Observer, Options, Progress, Result, simulate_observed};

/// A page turns on the detail of every launch, as long as there are no more than this.
const LAUNCHES_IN_DETAIL: usize = 100;

impl Job {
    /// `warpclock run`
    pub fn run(&self, progress: &Progress) -> Result<Finished<RunResult>> {
        self.open(progress)?.run(&self.options, &|_| {}, progress)
    }

    /// Like [`Job::run`], and also gives the result with as much detail as a page or a timeline shows. For
    /// a `page` of a short run, the result itself has every launch's detail too.
    pub fn run_to_draw(&self, page: bool, progress: &Progress) -> Result<(Finished<RunResult>, RunResult)> {
        let opened = self.open(progress)?;
        let kept = self.options.detail || (page && opened.chosen.len() <= LAUNCHES_IN_DETAIL);
        let detail = Mutex::new(BoundedDetail::new(opened.chosen.len()));
        let take = |launch: &mut KernelResult| match kept {
            true => detail.lock().take(&mut launch.clone()),
            false => detail.lock().take(launch),
        };
        let mut finished = opened.run(&Options { detail: true, ..self.options.clone() }, &take, progress)?;
        finished.result.origin.options.insert("detail".into(), kept.into());
        let mut drawn = finished.result.clone();
        detail.into_inner().restore(&mut drawn);
        Ok((finished, drawn))
    }
}

impl Opened<'_> {
    fn run(&self, options: &Options, observer: Observer, progress: &Progress) -> Result<Finished<RunResult>> {
        let (mut result, failure) =
            simulate_observed(&*self.trace, &self.gpu.gpu, options, progress, observer)?;
        let failure = failure.or(result.interrupted.then_some(crate::Error::Interrupted));
        (result.origin, result.notes) = (self.origin(), self.notes(result.notes, failure.as_ref()));
        Ok(Finished::new(result, failure))
    }
}
