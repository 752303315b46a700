//! Building CUDA programs for tests.

use std::path::Path;
use std::process::Command;

use warpclock::execute::Tool;

use super::Scratch;

/// Runs nvcc, with the folder where pip's packages keep their libraries.
pub fn nvcc(source: &Path, flags: &str, output: &Path) {
    let nvcc = Tool::Compiler.find().unwrap();
    let libraries = nvcc.parent().unwrap().join("../lib");
    // Those packages lack the name that `-cudart shared` asks the linker for.
    let names = Scratch::new();
    if libraries.join("libcudart.so.13").exists() {
        std::fs::copy(libraries.join("libcudart.so.13"), names.path("libcudart.so")).unwrap();
    }
    let mut command = Command::new(nvcc);
    command.args(flags.split(' ')).arg("-L").arg(libraries).arg("-L").arg(names.path(""));
    let said = command.arg(source).arg("-o").arg(output).output().unwrap();
    assert!(said.status.success(), "{}", String::from_utf8_lossy(&said.stderr));
}
