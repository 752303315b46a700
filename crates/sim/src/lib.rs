//! Timing: a GPU's model on the engine, and the results that it gives.

pub mod mechanism;
mod model;
pub mod results;
mod simulation;

pub use model::program;
pub use simulation::{Options, simulate, simulate_watched};
