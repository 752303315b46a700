//! What a point's figures depend on outside its settings: the trace, the GPU and this program.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use warpclock_base::{Error, Progress, Result, files, program};
use warpclock_gpu::Gpu;
use warpclock_import::{self as import, ImportOptions};
use warpclock_sim::Options;
use warpclock_trace::{Selection, Trace, write_wct};

/// Given a name that is a CUDA program's, and the GPU for a default SM number, traces the program and gives
/// the file. That must last until the sweep has run.
pub type Programs<'a> = &'a dyn Fn(&Path, &dyn Fn(u32) -> Result<Gpu>) -> Result<Option<PathBuf>>;

/// A trace, and the GPU that is varied for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Subject {
    /// The trace as the user named it.
    pub name: String,
    pub gpu: Gpu,
    /// A hash of the GPU and of the trace's content.
    pub identity: String,
    /// The size of its files, as a guide to how long it takes.
    pub bytes: u64,
    /// The number in the trace of each launch of its imported form; empty if they keep their numbers.
    pub numbers: Vec<usize>,
    path: PathBuf,
    sass: Option<PathBuf>,
    /// The name in a store of its imported form, unless it is a `.wct` already.
    imported: Option<String>,
    /// Its files as they were when they were hashed.
    stamps: Vec<Stamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Stamp {
    path: PathBuf,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(path: &Path) -> Result<Self> {
        let found = fs::metadata(path).map_err(|error| Error::file(path, error))?;
        Ok(Self { path: absolute(path), bytes: found.len(), modified: found.modified().ok() })
    }
}

impl Subject {
    pub fn new(
        path: &Path,
        options: &ImportOptions,
        simulation: &Options,
        build: &str,
        gpu: impl Fn(u32) -> Result<Gpu>,
        programs: Programs,
    ) -> Result<Self> {
        let traced = programs(path, &gpu)?;
        let source = traced.as_deref().unwrap_or(path);
        let trace = import::open(source, options)?;
        let chosen = simulation.choose(&*trace).map_err(|error| Error::file(path, error))?;
        let gpu = gpu(trace.architecture())?;
        let stamps: Vec<_> = trace.files().iter().map(|file| Stamp::of(file)).collect::<Result<_>>()?;
        let content = trace.digest(&options.progress)?;
        let is_imported = traced.is_some() || !trace.is_native();
        Ok(Self {
            name: path.to_string_lossy().into(),
            identity: hash(&(&content, &gpu)),
            gpu,
            bytes: stamps.iter().map(|stamp| stamp.bytes).sum(),
            numbers: chosen
                .iter()
                .filter(|_| is_imported && simulation.cold)
                .map(|index| index + 1)
                .collect(),
            path: absolute(source),
            sass: options.sass.as_deref().map(absolute),
            imported: is_imported
                .then(|| format!("trace-{}.wct", &hash(&(content, build, chosen, simulation.cold))[..16])),
            stamps,
        })
    }

    /// Imports the trace into `store`, unless that is needless or a sound copy is there.
    pub fn prepare(
        &self,
        store: &Path,
        simulation: &Options,
        progress: &Progress,
        mut note: impl FnMut(String),
    ) -> Result<()> {
        let Some(target) = self.imported.as_ref().map(|name| store.join(name)) else { return Ok(()) };
        let checksum_file = target.with_extension("checksum");
        let checksum = || files::hash(&target, progress).map(|hash| format!("{hash:032x}\n"));
        if !fs::read_to_string(&checksum_file).is_ok_and(|stored| checksum().is_ok_and(|now| now == stored)) {
            note(format!("importing {}", self.name));
            let options = ImportOptions {
                sass: self.sass.clone(),
                threads: simulation.threads,
                progress: progress.clone(),
            };
            let whole = import::open(&self.path, &options)?;
            let select = if simulation.cold { Selection::new } else { Selection::with_earlier };
            write_wct(&select(&*whole, &simulation.choose(&*whole)?), &target, progress)?;
            self.check_unchanged().inspect_err(|_| drop(fs::remove_file(&target)))?;
            let checksum = checksum()?;
            files::write_whole(&checksum_file, |out| out.write_all(checksum.as_bytes()))?;
        }
        Ok(())
    }

    /// Whether [`Subject::open`] gives only the launches that were chosen.
    pub fn is_selected(&self, simulation: &Options) -> bool {
        self.imported.is_some() && simulation.cold
    }

    /// Opens the trace in its native form.
    pub fn open(&self, store: &Path) -> Result<Box<dyn Trace>> {
        match &self.imported {
            Some(name) => import::open(store.join(name), &ImportOptions::default()),
            None => import::open(&self.path, &ImportOptions::default())
                .and_then(|trace| self.check_unchanged().map(|()| trace)),
        }
    }

    /// An error's text with the trace named as the user named it, so that it is the same from any store.
    pub fn explain(&self, error: &Error, store: &Path) -> String {
        let opened = self.imported.as_ref().map_or_else(|| self.path.clone(), |name| store.join(name));
        error.to_string().replace(&*opened.to_string_lossy(), &self.name)
    }

    fn check_unchanged(&self) -> Result<()> {
        for stamp in &self.stamps {
            if Stamp::of(&stamp.path)? != *stamp {
                return Err(Error::file(&stamp.path, "changed after the sweep began; run the sweep again"));
            }
        }
        Ok(())
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// A hash of every field of `value`. It need only be stable within a build, which is hashed too.
pub(super) fn hash(value: &impl Debug) -> String {
    format!("{:032x}", xxh3_128(format!("{value:?}").as_bytes()))
}

/// A hash of the running program.
pub(super) fn build() -> Result<String> {
    Ok(format!("{:032x}", files::hash(&program::code()?, &Progress::default())?))
}
