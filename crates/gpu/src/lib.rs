//! The GPU description: typed, with units, and validated on load.
//!
//! ```
//! use warpclock_gpu::Gpu;
//!
//! let mut gpu = Gpu::preset("h100-sxm")?;
//! gpu.set("l1.size_kib", "512")?;
//! assert_eq!(gpu.l1.carveouts_kib.last(), Some(&484));
//! # Ok::<(), warpclock_base::Error>(())
//! ```

mod accel_sim;
pub mod address;
pub mod cache;
mod description;
mod edit;
pub mod layout;
mod limits;
mod load;
pub mod mechanism;
mod occupancy;
mod presets;
mod stored;
mod timing;
mod trips;

pub use accel_sim::AccelSimConfig;
pub use description::*;
pub use edit::resize_carveouts;
pub use occupancy::{Limit, Occupancy};
pub use presets::MeasuredError;
pub use timing::{Pipe, Timing};
pub use trips::Trips;
