//! Questions asked of traces and results. Nothing here prints.

mod line;
pub mod predict;
pub mod reuse;
pub mod validate;
