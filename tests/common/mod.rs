//! What integration tests share: a scratch folder to run the program in, and a builder of text traces.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod cuda;
pub mod flags;
pub mod trace;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path under `../shared`, for tests that are marked `#[ignore = "needs shared"]`.
pub fn shared(path: &str) -> PathBuf {
    checkout("../shared").join(path)
}

/// A temporary folder, which is the program's working folder.
///
/// A command line is split at spaces; single quotes keep a word together.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Writes a trace folder that launches `kernels` in order.
    pub fn trace(&self, folder: &str, kernels: &[trace::Kernel]) -> PathBuf {
        let mut list = String::new();
        for (kernel, id) in kernels.iter().zip(1..) {
            self.write(&format!("{folder}/kernel-{id}.traceg"), kernel.text(id));
            list += &format!("kernel-{id}.traceg\n");
        }
        self.write(&format!("{folder}/kernelslist.g"), list);
        self.path(folder)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpclock"));
        for (index, part) in line.split('\'').enumerate() {
            if index % 2 == 1 {
                command.arg(part);
            } else {
                command.args(part.split_whitespace());
            }
        }
        command.current_dir(self.0.path());
        command
    }

    /// Standard output and standard error of a command that must end with `status`.
    pub fn run(&self, line: &str, status: i32) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(line).output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert_eq!(found.code(), Some(status), "`warpclock {line}` said:\n{stderr}");
        (stdout, stderr)
    }

    /// Standard output of a command that must succeed.
    pub fn ok(&self, line: &str) -> String {
        self.run(line, 0).0
    }

    /// The result of a command, to which `--json -` is added.
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json -"))).unwrap()
    }

    /// Checks that a command exits with 2, prints no result, and says each of `parts`.
    #[track_caller]
    pub fn refuses(&self, line: &str, parts: &[&str]) {
        let (stdout, stderr) = self.run(line, 2);
        assert_eq!(stdout, "");
        assert_contains(&stderr, parts);
    }
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// Checks that `found` is within a fraction `tolerance` of `expected`.
#[track_caller]
pub fn assert_near(what: &str, found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance * expected.abs(), "{what} is {found}, not {expected}");
}
