//! A folder of finished segments, from which a run goes on after it was killed.
//!
//! Each segment is one file with a checksum, which appears whole or not at all. Its folder is named after all
//! that its figures depend on, so one store can serve many runs, and many processes can fill it at once.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_128;

use super::application::Application;
use super::timeline::Timeline;
use crate::origin::Origin;
use warpclock_base::checksum::{self, Seal};
use warpclock_base::{Error, Progress, Result, files};

pub(super) struct Store {
    pub folder: PathBuf,
}

impl Store {
    /// The store that the options name, if any.
    pub fn open(application: &Application, progress: &Progress) -> Result<Option<Self>> {
        let Application { trace, gpu, options, .. } = application;
        let Some(root) = &options.store else { return Ok(None) };
        // The program may have mechanisms of its own.
        let program = warpclock_base::program::code()?;
        let key = (trace.digest(progress)?, files::hash(&program, progress)?, Origin::new("", gpu, options));
        let key = serde_json::to_vec(&key).map_err(|error| Error::file(root, error))?;
        let folder = root.join(format!("run-{:032x}", xxh3_128(&key)));
        fs::create_dir_all(&folder)
            .map_err(|error| Error::file(root, format!("cannot keep the run's segments: {error}")))?;
        let store = Self { folder };
        files::check_writable(&store.path(&(0..1))).map(|()| Some(store))
    }

    fn path(&self, segment: &Range<usize>) -> PathBuf {
        self.folder.join(format!("commands-{}-{}.json", segment.start + 1, segment.end))
    }

    /// A segment's timeline. One that is missing or damaged is still to be simulated.
    pub fn load(&self, segment: &Range<usize>) -> Option<Timeline> {
        let text = fs::read_to_string(self.path(segment)).ok()?;
        (checksum::check(&text) == Seal::Sound).then(|| serde_json::from_str(&text).ok())?
    }

    pub fn save(&self, segment: &Range<usize>, timeline: &Timeline) -> Result<()> {
        let path = self.path(segment);
        let text = serde_json::to_string(timeline).map_err(|error| Error::file(&path, error))?;
        files::write_whole(&path, |out| out.write_all(checksum::seal(&text).as_bytes()))
    }
}
