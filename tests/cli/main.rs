//! The program, through its command line.

#[path = "../common/mod.rs"]
mod common;

mod accel_sim;
mod damage;
mod finished;
mod gpus;
mod origin;
mod outputs;
mod predict;
mod presets;
mod released;
mod run;
mod samples;
mod validate;
