//! Launches that were imported ahead of their turn, for their summaries or footprints.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use warpclock_base::Result;
use warpclock_trace::{Kernel, LaunchFootprint, Summary, Survey, WctWriter};

/// Where a launch is in the file, and what the file does not keep of it.
#[derive(Clone)]
struct Entry {
    place: usize,
    summary: Summary,
    path: std::path::PathBuf,
}

/// A temporary `.wct`, which is made when it is first needed.
#[derive(Default)]
pub(super) struct Kept {
    file: Mutex<Option<WctWriter>>,
    entries: Mutex<FxHashMap<usize, Entry>>,
}

impl Kept {
    /// Whether anything has been kept. A reader that wanted one launch's footprint will want the others'.
    pub fn is_used(&self) -> bool {
        !self.entries.lock().is_empty()
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut WctWriter) -> Result<T>) -> Result<T> {
        match &mut *self.file.lock() {
            Some(file) => work(file),
            none => work(none.insert(WctWriter::temporary()?)),
        }
    }

    pub fn add(&self, index: usize, kernel: &Kernel) -> Result<Survey> {
        let survey = Survey::of(kernel)?;
        let place = self.with_file(|file| file.add_surveyed(kernel, &survey))?;
        self.entries
            .lock()
            .insert(index, Entry { place, summary: survey.summary, path: kernel.path.clone() });
        Ok(survey)
    }

    fn entry(&self, index: usize) -> Option<Entry> {
        self.entries.lock().get(&index).cloned()
    }

    pub fn summary(&self, index: usize) -> Option<Summary> {
        Some(self.entry(index)?.summary)
    }

    pub fn kernel(&self, index: usize) -> Option<Result<Kernel>> {
        let Entry { place, path, .. } = self.entry(index)?;
        Some(self.with_file(|file| file.kernel(place)).map(|kernel| Kernel { path, ..kernel }))
    }

    pub fn footprint(&self, index: usize) -> Option<Result<Arc<LaunchFootprint>>> {
        let place = self.entry(index)?.place;
        Some(self.with_file(|file| file.footprint(place)).map(Arc::new))
    }
}
