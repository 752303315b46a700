//! Presentation: results as text, JSON, CSV and pages.

pub mod accel_sim;
pub mod cache;
pub mod csv;
pub mod diff;
pub mod energy;
pub mod explain;
pub mod html;
pub mod info;
pub mod labels;
pub mod predict;
mod projection;
pub mod run;
pub mod sweep;
pub mod text;
pub mod timeline;
pub mod validate;

pub use warpclock_base::names;
