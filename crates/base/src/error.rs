//! The one error type of the library.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a job could not be done. Every message is complete as it stands.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read or written, or its content is wrong.
    #[error("{}{}: {cause}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
    File {
        /// The file.
        path: PathBuf,
        /// The line, from 1, where the file has lines.
        line: Option<u64>,
        /// What is wrong.
        cause: String,
    },
    /// An option or a setting is wrong.
    #[error("{0}")]
    Invalid(String),
    /// Warps wait for something that can never happen. The text says who waits for what.
    #[error("{0}")]
    Deadlock(String),
    /// The caller asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// A fault in a file as a whole.
    pub fn file(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::File { path: path.as_ref().into(), line: None, cause: cause.to_string() }
    }

    /// A fault on one line of a file.
    pub fn at(path: impl AsRef<Path>, line: u64, cause: impl Display) -> Self {
        Self::File { path: path.as_ref().into(), line: Some(line), cause: cause.to_string() }
    }

    /// A wrong option or setting.
    pub fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}
