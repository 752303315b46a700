//! The mechanisms that a researcher can replace: a small trait for each kind.
//!
//! Each instance belongs to one partition of the chip, so results stay the same on any number of threads.

pub use warpclock_gpu::mechanism::{Counters, Kind, Mechanism, Setup};
