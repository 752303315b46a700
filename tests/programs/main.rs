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

/// The command line that traces a case of `cuda/runtime.cu` into `t.wct`.
fn case(options: &str, name: &str) -> String {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("runtime-{}", std::process::id()));
        let flags = "-cudart shared -lineinfo -gencode arch=compute_90,code=sm_90 -gencode arch=compute_75,code=compute_75";
        nvcc(&checkout("tests/programs/cuda/runtime.cu"), flags, &program);
        // Other test processes may be running the file that this replaces.
        std::fs::rename(&program, program.with_file_name("runtime")).unwrap();
        program.with_file_name("runtime")
    });
    format!("trace {options} -o t.wct '{}' -- {name}", PROGRAM.display())
}

/// The launches of `t.wct`.
fn launches(scratch: &Scratch) -> Vec<serde_json::Value> {
    scratch.json("info t.wct")["kernels"].as_array().unwrap().clone()
}
