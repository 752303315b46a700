//! The timing model, on small generated traces and a GPU of round numbers.

#[path = "../common/mod.rs"]
mod common;

mod applications;
mod asynchronous;
mod barriers;
mod bench;
mod clusters;
mod code;
mod cores;
mod failures;
mod keys;
mod memory;
mod properties;
mod random;
mod rates;
mod subset;
mod waiting;
