//! The program's process, and the stand-in for CUDA's runtime that forwards its calls.

mod guest;
mod stand_in;
#[path = "../../stand-in/wire.rs"]
mod wire;

pub use guest::{Call, Gone, Guest, Start};
pub use stand_in::{STATIC_RUNTIME, StandIn, closed_library};
