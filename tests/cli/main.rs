//! The program, through its command line.

#[path = "../common/mod.rs"]
mod common;

mod accel_sim;
mod cache;
mod damage;
mod diff;
mod energy;
mod explain;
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
mod tune;
mod validate;
