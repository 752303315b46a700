//! A trace cut down to some of its launches, so that `--kernels` imports no others.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Command, Kernel, Launch, LaunchFootprint, Schedule, Summary, Trace};
use crate::synthetic::Synthetic;
use warpclock_base::{Error, Result};

/// Every copy of a trace, and the chosen launches. Writing it as a `.wct` numbers those anew.
pub struct Selection<'a> {
    whole: &'a dyn Trace,
    schedule: Schedule,
    /// The launches that are there only to warm the caches, and those of them that could not be read.
    earlier: Vec<usize>,
    unread: Mutex<BTreeSet<usize>>,
}

/// The note of a launch, counted from 0, that should have warmed the caches.
pub fn unread_note(index: usize) -> String {
    format!("kernel {} cannot be read, so the caches are warmed without it", index + 1)
}

impl<'a> Selection<'a> {
    /// `chosen` has the launches' indices, in order.
    pub fn new(whole: &'a dyn Trace, chosen: &[usize]) -> Self {
        let is_kept =
            |command: &Command| command.launch().is_none_or(|index| chosen.binary_search(&index).is_ok());
        Self {
            whole,
            schedule: whole.schedule().filtered(is_kept),
            earlier: Vec::new(),
            unread: Mutex::default(),
        }
    }

    /// The chosen launches and all before the last of them, which so keep their numbers. One that is not chosen
    /// and cannot be read becomes a kernel that does nothing.
    pub fn with_earlier(whole: &'a dyn Trace, chosen: &[usize]) -> Self {
        let all = Vec::from_iter(0..chosen.last().map_or(0, |last| last + 1));
        let earlier = all.iter().copied().filter(|index| chosen.binary_search(index).is_err()).collect();
        Self { earlier, ..Self::new(whole, &all) }
    }

    fn stand_in(&self, index: usize, error: Error) -> Result<Kernel> {
        if matches!(error, Error::Interrupted) || self.earlier.binary_search(&index).is_err() {
            return Err(error);
        }
        self.unread.lock().insert(index);
        let name = self.whole.launch(index).map(|launch| launch.name).unwrap_or_default();
        Synthetic::new(&name).architecture(self.architecture()).build(|_| {})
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
        self.whole.kernel(index).or_else(|error| self.stand_in(index, error))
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
        self.whole.kernel_watched(index, report).or_else(|error| self.stand_in(index, error))
    }

    fn notes(&self) -> Vec<String> {
        self.whole.notes().into_iter().chain(self.unread.lock().iter().copied().map(unread_note)).collect()
    }

    fn files(&self) -> Vec<std::path::PathBuf> {
        self.whole.files()
    }

    fn concurrency(&self) -> usize {
        self.whole.concurrency()
    }
}
