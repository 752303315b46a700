//! A trace in an outside format, imported once for a calibration's three passes.

use warpclock_base::{Progress, Result};
use warpclock_import::{self as import, ImportOptions};
use warpclock_trace::{Kernel, Schedule, Selection, Trace, write_wct};

/// A trace whose chosen launches are read from a temporary `.wct`.
pub(super) struct Imported<'a> {
    original: &'a dyn Trace,
    /// The file that messages name.
    path: std::path::PathBuf,
    chosen: &'a [usize],
    native: Box<dyn Trace>,
}

impl<'a> Imported<'a> {
    /// `None` if that fails. The original then serves, and reports any fault that is its own.
    pub fn new(original: &'a dyn Trace, chosen: &'a [usize], progress: &Progress) -> Option<Self> {
        let (path, folder) = (original.files().into_iter().next()?, tempfile::tempdir().ok()?);
        let file = folder.path().join("trace.wct");
        write_wct(&Selection::new(original, chosen), &file, progress).ok()?;
        // The open file outlives its folder, so that a kill leaves nothing behind.
        Some(Self { original, path, chosen, native: import::open(file, &ImportOptions::default()).ok()? })
    }
}

impl Trace for Imported<'_> {
    fn schedule(&self) -> &Schedule {
        self.original.schedule()
    }

    fn architecture(&self) -> u32 {
        self.original.architecture()
    }

    fn weight(&self, index: usize) -> u64 {
        self.original.weight(index)
    }

    fn kernel(&self, index: usize) -> Result<Kernel> {
        let Ok(place) = self.chosen.binary_search(&index) else { return self.original.kernel(index) };
        Ok(Kernel { path: self.path.clone(), ..self.native.kernel(place)? })
    }

    fn notes(&self) -> Vec<String> {
        self.original.notes()
    }
}
