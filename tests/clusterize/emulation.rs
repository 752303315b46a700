//! Outputs give the original's results on a CPU emulation of blocks and clusters. Each program checks
//! itself against its host's own computation.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use warpclock::clusterize::Options;

use super::common::{Scratch, checkout};
use super::{REWRITABLE, compile, forced, program, rewritten};

/// Turns what is not C++ into calls of the emulator: launches, and dynamic shared memory.
fn translate(source: &str) -> String {
    let mut text = source.replace("static __shared__", "__shared__");
    while let Some(start) = text.find("extern __shared__ ") {
        let end = start + text[start..].find("[];").unwrap();
        let (ty, name) = text[start + "extern __shared__ ".len()..end].rsplit_once(' ').unwrap();
        let pointer = format!("{ty}* {name} = ({ty}*)emulator::dynamic_shared()");
        text.replace_range(start..end + 2, &pointer);
    }
    // Comments mention `<<<` too, but not before `>>>(`.
    while let Some(close) = text.find(">>>(").or_else(|| text.find(">>> (")) {
        let open = text[..close].rfind("<<<").unwrap();
        let callee = text[..open].trim_end();
        let name_end = if callee.ends_with('>') { callee.rfind('<').unwrap() } else { callee.len() };
        let start =
            callee[..name_end].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_' || c == ':').len();
        let end = close + text[close..].find(");").unwrap() + 1;
        let (callee, shape, arguments) = (&text[start..open], &text[open + 3..close], &text[close + 3..end]);
        let launch = format!("emulator::launch(emulator::shape({shape}), [&] {{ {callee}{arguments}; }})");
        text.replace_range(start..end, &launch);
    }
    text
}

fn compiler() -> Command {
    let mut command = Command::new("c++");
    command.args(["-std=c++17", "-w", "-pthread", "-fno-strict-aliasing", "-DSMALLER=40"]);
    command
        .arg("-I")
        .arg(checkout("tests/clusterize/emulator"))
        .arg("-I")
        .arg(checkout("tests/clusterize/programs"));
    command
}

/// The emulator's object file.
fn emulator() -> &'static PathBuf {
    static OBJECT: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let object = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("emulator.o");
        compile(
            compiler()
                .args(["-O1", "-c"])
                .arg(checkout("tests/clusterize/emulator/emulator.cpp"))
                .arg("-o")
                .arg(&object),
        );
        object
    };
    OBJECT.get_or_init(build)
}

pub struct Executable(Scratch);

impl Executable {
    pub fn build(source: &[u8]) -> Self {
        let (emulator, scratch) = (emulator(), Scratch::new());
        let path = scratch.write("program.cpp", translate(std::str::from_utf8(source).unwrap()));
        compile(
            compiler()
                .args(["-include", "cuda_runtime.h"])
                .arg(path)
                .arg(emulator)
                .arg("-o")
                .arg(scratch.path("program")),
        );
        Self(scratch)
    }

    /// The exit status, and all that it prints.
    fn run(&self, arguments: &[&str], settings: &[(&str, &str)]) -> (Option<i32>, String) {
        let output = Command::new(self.0.path("program"))
            .args(arguments)
            .envs(settings.iter().copied())
            .output()
            .unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    pub fn passes(&self, arguments: &[&str], settings: &[(&str, &str)], clustered: u32) {
        let (status, text) = self.run(arguments, settings);
        let as_expected =
            text.contains("PASS") && text.contains(&format!("launches with clusters: {clustered}\n"));
        assert!(status == Some(0) && as_expected, "{arguments:?} {settings:?}: {status:?}, {text}");
    }
}

/// The output for a program. The corpus's four have no switch for their size, so it is cut in the text.
fn build(name: &str, options: &Options) -> Executable {
    eprintln!("{name} with {options:?}");
    let output = String::from_utf8(rewritten(program(name), options).output).unwrap();
    Executable::build(
        output
            .replace("N = 1 << 23", "N = 300001")
            .replace("N = 512", "N = 160")
            .replace("BLOCKS = 2048", "BLOCKS = 203")
            .as_bytes(),
    )
}

/// Forces each program with one of the three cluster sizes, or with all if `WARPCLOCK_ALL_SIZES` is set.
fn forced_outputs_pass(names: &[&str]) {
    for (turn, name) in names.iter().enumerate() {
        let sizes = [2, 4, 8].into_iter().enumerate();
        for (_, size) in
            sizes.filter(|(at, _)| *at == turn % 3 || std::env::var_os("WARPCLOCK_ALL_SIZES").is_some())
        {
            let executable = build(name, &forced(Some(size)));
            for clusters in ["3", "1000"] {
                executable.passes(&["100003"], &[("EMULATED_CLUSTERS", clusters)], 1);
            }
        }
    }
}

#[test]
#[ignore = "needs c++"]
fn the_corpus_programs_give_their_results() {
    forced_outputs_pass(&REWRITABLE[..4]);
}

#[test]
#[ignore = "needs c++"]
fn the_other_styles_give_their_results() {
    forced_outputs_pass(&REWRITABLE[4..]);
}

#[test]
#[ignore = "needs c++"]
fn a_regrouped_sum_gives_its_result() {
    let executable = build("shuffle_sum", &Options { reorder_sums: true, ..forced(None) });
    executable.passes(&[], &[], 1);
}

#[test]
#[ignore = "needs c++"]
fn the_original_kernel_runs_where_clusters_cannot_or_would_not_pay() {
    let executable = build("macro_sketch", &Options::default());
    executable.passes(&["1000"], &[], 0);
    executable.passes(&["8400000"], &[], 1);
    let executable = build("hashed_counts", &Options::default());
    executable.passes(&[], &[], 1);
    for setting in [("EMULATED_GPU", "80"), ("EMULATED_BUILD", "80"), ("EMULATED_CLUSTERS", "0")] {
        executable.passes(&[], &[setting], 0);
    }
}

#[test]
#[ignore = "needs c++"]
fn the_declined_programs_run_as_they_are() {
    for name in ["bucket_scatter", "last_block", "one_arena"] {
        let executable = build(name, &forced(None));
        executable.passes(&[], &[], 0);
    }
}

#[test]
#[ignore = "needs c++"]
fn the_emulator_catches_what_a_gpu_leaves_undefined() {
    let source = std::fs::read(checkout("tests/clusterize/emulator/faults.cu")).unwrap();
    let executable = Executable::build(&source);
    assert_eq!(executable.run(&["0"], &[]).0, Some(0));
    for (fault, message) in [
        ("1", "a block that may not have started"),
        ("2", "a block that has exited"),
        ("3", "mismatched barriers within a block"),
        ("4", "a block has exited before a cluster barrier"),
        ("5", "a thread has exited before a cluster barrier"),
    ] {
        let (status, text) = executable.run(&[fault], &[]);
        assert!(status == Some(3) && text.contains(message), "{fault}: {text}");
    }
}
