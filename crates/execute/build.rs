//! Builds the stand-in for CUDA's runtime, once for each release, so that the crate can embed it.

use std::env::var;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}

/// An entry point for each name of `exports.txt`.
fn entry_points() -> String {
    let exports = include_str!("stand-in/exports.txt").lines().filter(|line| !line.starts_with('#'));
    let names = exports.flat_map(str::split_whitespace).flat_map(|entry| match entry.split_once('*') {
        Some((name, twin)) => vec![name.to_owned(), format!("{name}_{twin}")],
        None => vec![entry.to_owned()],
    });
    names.fold(String::new(), |mut text, name| {
        let _ = writeln!(
            text,
            ".globl {name}; .type {name}, @function\n{name}: lea r11, [rip + .L{name}]; jmp warpclock_enter\n\
             .L{name}: .asciz \"{name}\""
        );
        text
    })
}

fn main() {
    println!("cargo::rerun-if-changed=stand-in");
    let (out, target) = (var("OUT_DIR").unwrap(), var("TARGET").unwrap());
    let out = Path::new(&out);
    fs::write(out.join("exports.s"), entry_points()).unwrap();
    for release in [12, 13] {
        let name = format!("libcudart.so.{release}");
        if !(target.starts_with("x86_64") && target.contains("linux")) {
            fs::write(out.join(name), []).unwrap();
            continue;
        }
        let (archive, versions) = (out.join("stand-in.a"), out.join("versions"));
        run(Command::new(var("RUSTC").unwrap())
            .args(["stand-in/lib.rs", "--edition=2024", "--crate-type=staticlib", "--target", &target])
            .args(["-Cpanic=abort", "-Copt-level=2", "-Clto", "-Ccodegen-units=1", "-Crelocation-model=pic"])
            .arg(format!("--cfg=release_{release}"))
            .arg("-o")
            .arg(&archive));
        // Programs ask for the runtime's symbols at a version that has the library's name. rustc cannot
        // give a library such a version with every linker, so the C compiler links it.
        fs::write(&versions, format!("{name} {{ global: cuda*; __cuda*; }};")).unwrap();
        run(Command::new(var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into()))
            .args(["-shared", "-s", "-Wl,-u,cudaMalloc,--gc-sections", &format!("-Wl,-soname,{name}")])
            .args(["-Xlinker", "--version-script", "-Xlinker"])
            .args([&versions, &archive])
            .args(["-ldl", "-lpthread", "-o"])
            .arg(out.join(name)));
    }
}
