//! What every warpclock crate shares: the error type, whole files, progress, and wording.

pub mod checksum;
mod error;
pub mod files;
pub mod hashing;
pub mod hints;
pub mod names;
pub mod nearest;
pub mod numbers;
pub mod program;
mod progress;
pub mod turns;

pub use error::{Error, Result};
pub use progress::Progress;
