//! The order in which a launch's work is done.
//!
//! Clusters run one after another, a block outside a cluster being a cluster of one. Within a cluster the
//! warps take turns, each until it has to wait. A cluster gives way only if it polls, or runs very long;
//! the next one then becomes resident beside it, as far as the GPU has room. Nothing in this order depends
//! on the host, and blocks go to other threads only where the outcome is checked to be the same.

mod access;
mod barriers;
mod cluster;
mod context;
mod grid;
mod journal;
mod kernel;
mod parallel;
mod paths;
mod places;
mod warp;

pub(super) use access::{Intent, Space};
pub(super) use context::Context;
pub(super) use grid::launch;
pub(super) use places::Places;
