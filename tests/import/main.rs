//! Reading traces: every format, bad input, and the `.wct` file.

#[path = "../common/mod.rs"]
mod common;

mod bad_input;
mod builder;
mod coalescing;
mod control;
mod files;
mod flags;
mod footprints;
mod formats;
mod instruction_set;
mod lists;
mod passages;
mod pitfalls;
mod stretches;
mod support;
mod synchronisation;
mod versions;
mod wct;
