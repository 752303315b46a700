//! Reports as one HTML file that works offline, and the parts that they are made of.
//!
//! All markup goes through `maud`, which escapes users' text. A page also forbids itself every
//! outside resource.

pub mod cache;
pub mod chart;
pub(crate) mod cpi;
pub mod diff;
mod energy;
pub mod explain;
pub mod number;
mod origin;
mod page;
pub mod predict;
pub mod run;
pub mod stack;
pub mod sweep;
mod table;
pub mod validate;

pub use page::{Page, figure, figures, tiles};
pub use table::{Cell, Table};

/// A kernel's whole name for a page. A mangled one loses its namespaces, and it
/// is cut where a template's arguments would run on for pages.
pub fn kernel_name(traced: &str) -> String {
    use super::names::{demangle, short, without_namespaces};
    let demangled = demangle(traced);
    short(&if demangled == traced { demangled } else { without_namespaces(demangled) }, 400)
}
