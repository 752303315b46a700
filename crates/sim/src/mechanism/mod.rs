//! The mechanisms that a researcher can replace: a small trait for each kind.
//!
//! Each instance belongs to one partition of the chip, so results stay the same on any number of threads.

mod observer;
mod scheduler;
mod translation;

pub use crate::model::memory::{DramQueue, DramRequest, DramScheduler, FrFcfs, Queued};
pub use observer::Observer;
pub use scheduler::{Pick, Stall, Turn, WarpScheduler, WarpSet};
pub use translation::Translation;
pub use warpclock_engine::Cycle;
pub use warpclock_gpu::address::{AddressMap, DramAddress, Hashed, MemoryShape};
pub use warpclock_gpu::cache::{Access, CachePolicy, Geometry, Lru, Prefetcher, Prefetches, Ways};
pub use warpclock_gpu::mechanism::{Counters, Kind, Mechanism, Setup};
