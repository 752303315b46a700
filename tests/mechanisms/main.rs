//! The example mechanisms change what theory says, and copies of the built-in ones change nothing.

mod memory;
mod sm;
mod support;
