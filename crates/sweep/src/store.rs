//! The folder that keeps finished points and imported traces.
//!
//! Each process appends to a journal of its own, a line for each point, because appends from two
//! hosts to one file can overwrite each other on a network file system. A kill can leave at most the
//! last line torn, and a line without its end is never read. Each line has a checksum.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::results::Outcome;
use warpclock_base::checksum::{self, Seal};
use warpclock_base::{Error, Result};

const JOURNAL_PREFIX: &str = "points-";
const JOURNAL_SUFFIX: &str = ".jsonl";

#[derive(Serialize, Deserialize)]
struct Record {
    key: String,
    /// For people who follow the file.
    point: String,
    outcome: Outcome,
}

/// A folder of finished points, which one sweep at a time may use.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    lock: File,
    /// How far each journal has been read.
    read: HashMap<PathBuf, u64>,
    /// How many of the lines read were damaged, or had no checksum.
    pub(super) unusable: u64,
}

impl Store {
    /// Opens `folder`, making it if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let opened = fs::create_dir_all(folder)
            .and_then(|()| Ok((folder.canonicalize()?, File::create(folder.join("sweep.lock"))?)));
        let (absolute, lock) = opened
            .map_err(|error| Error::file(folder, format!("cannot keep the sweep's points: {error}")))?;
        // Some cluster file systems have no locks. Two sweeps at once only repeat work, so go on.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::file(
                folder,
                "another sweep is using this store; wait for it, or choose another with --store",
            ));
        }
        Ok(Self { folder: absolute, lock, read: HashMap::new(), unusable: 0 })
    }

    /// Where it is, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether it holds nothing that another run could use.
    pub fn is_empty(&self) -> bool {
        let has_content = |entry: fs::DirEntry| entry.metadata().is_ok_and(|found| found.len() > 0);
        fs::read_dir(&self.folder).is_ok_and(|entries| !entries.flatten().any(has_content))
    }

    /// Deletes the folder with all that is in it.
    pub fn remove(self) -> Result<()> {
        drop(self.lock);
        fs::remove_dir_all(&self.folder).map_err(|error| Error::file(&self.folder, error))
    }

    /// Makes the next [`Store::read_new`] start from the beginning.
    pub(super) fn rewind(&mut self) {
        self.read.clear();
        self.unusable = 0;
    }

    /// Gives `found` each key and outcome that has been recorded since the last call.
    pub(super) fn read_new(&mut self, mut found: impl FnMut(&str, Outcome)) -> Result<()> {
        for entry in fs::read_dir(&self.folder).map_err(|error| Error::file(&self.folder, error))? {
            let entry = entry.map_err(|error| Error::file(&self.folder, error))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(JOURNAL_PREFIX) && name.ends_with(JOURNAL_SUFFIX) {
                let path = entry.path();
                let offset = self.read.entry(path.clone()).or_default();
                read_from(&path, offset, &mut self.unusable, &mut found)
                    .map_err(|error| Error::file(&path, error))?;
            }
        }
        Ok(())
    }
}

fn read_from(
    path: &Path,
    offset: &mut u64,
    unusable: &mut u64,
    found: &mut impl FnMut(&str, Outcome),
) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    file.seek(SeekFrom::Start(*offset))?;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        *offset += line.len() as u64;
        // A line that is damaged is a point that is still to be done. So is one without a checksum, which
        // an older model made.
        if str::from_utf8(&line).is_ok_and(|line| checksum::check(line) == Seal::Sound)
            && let Ok(Record { key, outcome, .. }) = serde_json::from_slice(&line)
        {
            found(&key, outcome);
        } else {
            *unusable += 1;
        }
        line.clear();
    }
    Ok(())
}

/// One process's file of finished points.
pub(super) struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    pub fn create(folder: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        let made = builder
            .prefix(JOURNAL_PREFIX)
            .suffix(JOURNAL_SUFFIX)
            .make_in(folder, |path| File::create_new(path));
        let (file, path) =
            made.and_then(|file| Ok(file.keep()?)).map_err(|error| Error::file(folder, error))?;
        Ok(Self { file, path })
    }

    pub fn append(&mut self, key: &str, point: String, outcome: &Outcome) -> Result<()> {
        let record = Record { key: key.into(), point, outcome: outcome.clone() };
        let line = serde_json::to_string(&record).map_err(|error| Error::file(&self.path, error))?;
        let line = checksum::seal(&line) + "\n";
        self.file.write_all(line.as_bytes()).map_err(|error| Error::file(&self.path, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Figures;

    fn new_keys(store: &mut Store) -> Vec<String> {
        let mut keys = Vec::new();
        store.read_new(|key, _| keys.push(key.to_owned())).unwrap();
        keys
    }

    #[test]
    fn a_journal_cut_at_any_byte_gives_its_whole_lines_and_later_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::create(folder.path()).unwrap();
        journal.append("a", String::new(), &Ok(Figures::default())).unwrap();
        journal.append("b", String::new(), &Err("two\nlines".into())).unwrap();
        let whole = fs::read(&journal.path).unwrap();
        let mut store = Store::open(folder.path()).unwrap();
        for cut in 0..whole.len() {
            store.rewind();
            fs::write(&journal.path, &whole[..cut]).unwrap();
            let early = new_keys(&mut store);
            assert_eq!(early.len(), usize::from(whole[..cut].contains(&b'\n')));
            fs::write(&journal.path, &whole).unwrap();
            assert_eq!([early, new_keys(&mut store)].concat(), ["a", "b"]);
        }
    }

    #[test]
    fn a_store_serves_one_sweep_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Store::open(folder.path()).unwrap();
        assert!(Store::open(folder.path()).unwrap_err().to_string().contains("another sweep"));
    }
}
