//! Questions asked of traces and results. Nothing here prints.

pub mod detail;
mod line;
pub mod notes;
pub mod predict;
pub mod reuse;
pub mod validate;
