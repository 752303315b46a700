//! A run whose segments are simulated apart, by any processes that share its store.

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use super::application::Application;
use super::runner::Runner;
use super::segments::Cutter;
use super::store::Store;
use crate::Options;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_trace::Trace;

/// The segments of a run with an [`Options::store`]. Once the store has them all, the run only reads them.
pub struct StoredRun<'a> {
    application: Application<'a>,
    store: Store,
    progress: &'a Progress,
}

impl<'a> StoredRun<'a> {
    /// Checks the run, and opens its part of the store.
    pub fn open(
        trace: &'a dyn Trace,
        gpu: &'a Gpu,
        options: &'a Options,
        progress: &'a Progress,
    ) -> Result<Self> {
        let application = Application::new(trace, gpu, options, progress)?;
        let store =
            Store::open(&application, progress)?.ok_or(Error::invalid("the options name no store"))?;
        Ok(Self { application, store, progress })
    }

    /// The folder, within the store, that only this run uses.
    pub fn folder(&self) -> &Path {
        &self.store.folder
    }

    /// The segments that have launches, as positions among the trace's commands.
    pub fn segments(&self) -> Vec<Range<usize>> {
        Cutter::new(&self.application)
            .segments()
            .filter(|segment| self.application.has_launches(segment))
            .collect()
    }

    /// Whether the store has a sound copy of a segment.
    pub fn has(&self, segment: &Range<usize>) -> bool {
        self.store.load(segment).is_some()
    }

    /// Puts one of [`StoredRun::segments`] in the store.
    pub fn simulate(&self, segment: Range<usize>) -> Result<()> {
        if segment.is_empty() || segment.end > self.application.steps.len() {
            return Err(Error::invalid(format!("the run has no segment {segment:?}")));
        }
        let runner =
            Runner::new(&self.application, Some(&self.store), self.progress, &|_| {}, Instant::now())?;
        runner.expect(std::slice::from_ref(&segment));
        runner.run([segment.into()].into_iter(), 1).failure.map_or(Ok(()), Err)
    }
}
