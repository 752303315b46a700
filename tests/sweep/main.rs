//! Sweeps, here and through Slurm, and the HTML reports.

mod browser;
#[path = "../common/mod.rs"]
mod common;
mod compare;
mod layout;
mod local;
mod pages;
mod slurm;
mod twins;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use common::{Scratch, trace};

/// A scratch folder with the traces `a` and `b`.
fn two_traces() -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("a", &[trace::streaming("first", 96), trace::streaming("second", 16)]);
    scratch.trace("b", &[trace::streaming("third", 200)]);
    scratch
}

/// The whole lines of a store's journals.
fn journal_lines(store: &Path) -> Vec<String> {
    let files = fs::read_dir(store).into_iter().flatten().flatten().map(|entry| entry.path());
    let journals = files.filter(|file| file.extension().is_some_and(|ending| ending == "jsonl"));
    let whole = |text: String| {
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(String::from).collect::<Vec<_>>()
    };
    journals.flat_map(|file| whole(fs::read_to_string(file).unwrap())).collect()
}

#[track_caller]
fn await_that(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}
