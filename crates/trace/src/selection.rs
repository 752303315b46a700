//! A trace cut down to some of its launches, so that `--kernels` imports no others.

use std::sync::Arc;

use super::{Command, Kernel, Launch, LaunchFootprint, Schedule, Summary, Trace};
use warpclock_base::Result;

/// Every copy of a trace, and the chosen launches. Writing it as a `.wct` numbers those anew.
pub struct Selection<'a> {
    whole: &'a dyn Trace,
    schedule: Schedule,
}

impl<'a> Selection<'a> {
    /// `chosen` has the launches' indices, in order.
    pub fn new(whole: &'a dyn Trace, chosen: &[usize]) -> Self {
        let is_kept =
            |command: &Command| command.launch().is_none_or(|index| chosen.binary_search(&index).is_ok());
        Self { whole, schedule: whole.schedule().filtered(is_kept) }
    }
}

impl Trace for Selection<'_> {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn architecture(&self) -> u32 {
        self.whole.architecture()
    }

    fn weight(&self, index: usize) -> u64 {
        self.whole.weight(index)
    }

    fn kernel(&self, index: usize) -> Result<Kernel> {
        self.whole.kernel(index)
    }

    fn launch(&self, index: usize) -> Result<Launch> {
        self.whole.launch(index)
    }

    fn summary(&self, index: usize) -> Result<Summary> {
        self.whole.summary(index)
    }

    fn footprint(&self, index: usize) -> Result<Arc<LaunchFootprint>> {
        self.whole.footprint(index)
    }

    fn kernel_watched(&self, index: usize, report: &(dyn Fn(f64) + Sync)) -> Result<Kernel> {
        self.whole.kernel_watched(index, report)
    }

    fn notes(&self) -> Vec<String> {
        self.whole.notes()
    }

    fn files(&self) -> Vec<std::path::PathBuf> {
        self.whole.files()
    }

    fn concurrency(&self) -> usize {
        self.whole.concurrency()
    }
}
