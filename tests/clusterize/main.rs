//! `warpclock clusterize`: what it decides, what it refuses, and that its outputs compile and run.

#[path = "../common/mod.rs"]
mod common;

mod command;
mod decisions;

mod legality;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod verified;

use std::path::PathBuf;

use warpclock::clusterize::{Clusterized, Options, clusterize};
use warpclock::gpu::Gpu;

/// The programs that have a legal rewrite.
const REWRITABLE: [&str; 12] = [
    "hist_large",
    "hist_private",
    "dot",
    "matmul",
    "hashed_counts",
    "macro_sketch",
    "joint_image",
    "dynamic_bins",
    "shuffle_sum",
    "column_sums",
    "stencil_halo",
    "ragged_product",
];

fn program(name: &str) -> PathBuf {
    common::checkout(&format!("tests/clusterize/programs/{name}.cu"))
}

fn rewritten(path: PathBuf, options: &Options) -> Clusterized {
    clusterize(path, &Gpu::preset("h100-sxm").unwrap(), None, options).unwrap()
}

fn forced(cluster_size: Option<u32>) -> Options {
    Options { force: true, cluster_size, ..Options::default() }
}
