//! CUDA programs without a GPU: `warpclock trace`, and `.cu` files as traces.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../common/mod.rs"]
mod common;

mod building;
mod ends;
mod instructions;
mod order;
mod runtime;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use common::cuda::nvcc;
use common::{Scratch, checkout};

/// Builds a program of `cuda/` that several tests run.
fn executable(name: &str, flags: &str) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}", std::process::id()));
    nvcc(
        &checkout(&format!("tests/programs/cuda/{name}.cu")),
        &format!("-cudart shared -lineinfo {flags}"),
        &program,
    );
    // Other test processes may be running the file that this replaces.
    std::fs::rename(&program, program.with_file_name(name)).unwrap();
    program.with_file_name(name)
}

/// The command line that traces a case of `cuda/runtime.cu` into `t.wct`.
fn case(options: &str, name: &str) -> String {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        executable("runtime", "-gencode arch=compute_90,code=sm_90 -gencode arch=compute_75,code=compute_75")
    });
    format!("trace {options} -o t.wct '{}' -- {name}", PROGRAM.display())
}

/// The launches of `t.wct`.
fn launches(scratch: &Scratch) -> Vec<serde_json::Value> {
    scratch.json("info t.wct")["kernels"].as_array().unwrap().clone()
}
