//! Timing: the SMs, the interconnect and memory. Knows nothing of threads, files or printing.

pub(crate) mod accounting;
mod by_kernel;
mod cause;
pub(crate) mod dispatch;
pub(crate) mod flags;
pub(crate) mod interconnect;
pub(crate) mod job;
pub(crate) mod memory;
mod message;
pub mod program;
mod ring;
pub(crate) mod sm;
pub(crate) mod tally;
#[cfg(test)]
mod tests;
mod time;
pub(crate) mod uncore;
mod upcoming;
