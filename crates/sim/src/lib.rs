//! Timing: a GPU's model on the engine, and the results that it gives.

pub mod mechanism;
mod model;
mod options;
pub mod results;
mod simulation;

pub use model::program;
pub use options::Options;
pub use simulation::{Failure, Simulator, simulate, simulate_watched, try_simulate};
