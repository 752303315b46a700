//! Where this program is, also when it is a library inside Python.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::{Error, Result};

/// What takes the place of the running executable.
#[derive(Debug)]
pub struct Embedding {
    /// An executable that takes the command line's arguments.
    pub launcher: PathBuf,
    /// The library that holds warpclock's code.
    pub library: PathBuf,
    /// The interpreter's folders of packages.
    pub packages: Vec<PathBuf>,
}

/// Set once, before any work, by a host that embeds warpclock.
pub static EMBEDDING: OnceLock<Embedding> = OnceLock::new();

/// The executable that a job on another host runs.
pub fn launcher() -> Result<PathBuf> {
    EMBEDDING.get().map_or_else(executable, |embedding| Ok(embedding.launcher.clone()))
}

/// The file whose content tells this build from any other.
pub fn code() -> Result<PathBuf> {
    EMBEDDING.get().map_or_else(executable, |embedding| Ok(embedding.library.clone()))
}

fn executable() -> Result<PathBuf> {
    std::env::current_exe()
        .map_err(|error| Error::invalid(format!("cannot find this program's file: {error}")))
}
