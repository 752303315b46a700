//! Every output compiles. `NVCC` may name the compiler.

use std::process::Command;

use super::common::{Scratch, checkout};
use super::{REWRITABLE, compile, forced, program, rewritten};

fn compiles(names: &[&str], flags: &[&str]) {
    let nvcc = std::env::var_os("NVCC").unwrap_or("nvcc".into());
    let scratch = Scratch::new();
    for name in names {
        let source = scratch.write(&format!("{name}.cu"), rewritten(program(name), &forced(None)).output);
        let mut command = Command::new(&nvcc);
        command
            .args(flags)
            .args(["-Werror", "all-warnings", "-c", "-I"])
            .arg(checkout("tests/clusterize/programs"));
        compile(command.arg(source).arg("-o").arg(scratch.path("out.o")));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_corpus_programs_compile_for_hopper() {
    compiles(&REWRITABLE[..4], &["-arch=sm_90"]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_other_styles_compile_for_hopper() {
    compiles(&REWRITABLE[4..], &["-arch=sm_90"]);
}

#[test]
#[ignore = "needs nvcc"]
fn outputs_still_compile_for_older_gpus() {
    compiles(&["joint_image", "stencil_halo"], &["-arch=sm_75"]);
}
