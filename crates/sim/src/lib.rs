//! Timing: a GPU's model on the engine, and the results that it gives.

pub mod energy;
pub mod mechanism;
mod model;
mod options;
pub mod origin;
pub mod results;
mod simulation;

pub use model::program;
pub use options::Options;
pub use simulation::{
    Observer, Simulator, StoredRun, check_fit, simulate, simulate_observed, simulate_watched, tensor_load,
};
