//! The program, through its command line.

#[path = "../common/mod.rs"]
mod common;

mod accel_sim;
mod damage;
mod diff;
mod finished;
mod gpus;
mod instructions;
mod origin;
mod outputs;
mod predict;
mod presets;
mod released;
mod run;
mod samples;
mod timeline;
mod validate;
