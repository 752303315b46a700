//! The cost model: what a launch asks of the GPU, and how long that takes with and without clusters.

mod access;
mod model;
mod sample;
#[cfg(test)]
mod tests;
mod traced;
mod variants;
mod warp;

pub use model::Machine;
pub use sample::{Profile, Shape};
pub use traced::{Correction, Traced, read_trace};
pub use variants::Scheme;
