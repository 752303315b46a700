//! Questions asked of traces and results. Nothing here prints.

pub mod detail;
pub mod diff;
pub mod explain;
pub mod instructions;
mod line;
pub mod notes;
pub mod peaks;
pub mod predict;
pub mod reuse;
pub mod tune;
pub mod units;
pub mod validate;
