//! Every way in which a program can fail to finish is named, and the finished launches are kept.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::common::{Scratch, assert_contains, checkout};
use super::{case, launches};

#[test]
#[ignore = "needs nvcc"]
fn a_fault_names_its_place_and_reaches_the_program() {
    let scratch = Scratch::new();
    let source = std::fs::read_to_string(checkout("tests/programs/cuda/runtime.cu")).unwrap();
    let line = source.lines().position(|line| line.contains("void add(")).unwrap() + 1;
    let (said, errors) = scratch.run(&case("", "out_of_bounds"), 0);
    assert_eq!(said, "");
    assert_contains(
        &errors,
        &["add", "block (1,0,0)", "thread (8,0,0)", &format!("runtime.cu:{line}"), "value == 1"],
    );
    assert_eq!(launches(&scratch).len(), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn a_run_that_cannot_go_on_says_why() {
    for (name, status, output, cause) in [
        ("deadlock", 2, "", "deadlock"),
        ("unsupported", 2, "kept", "calls cudaIpcGetMemHandle, which is not supported"),
        ("forked", 2, "", "a second process uses CUDA"),
        ("crash", 134, "", "SIGABRT"),
    ] {
        let scratch = Scratch::new();
        let (said, errors) = scratch.run(&case("", name), status);
        assert_eq!(said, output);
        assert_contains(&errors, &[cause]);
        assert_eq!(launches(&scratch).len(), 1);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn ctrl_c_keeps_the_finished_launches() {
    for name in ["endless", "idle"] {
        let scratch = Scratch::new();
        let mut command = scratch.command(&case("", name));
        let mut child = command
            .env("TMPDIR", scratch.path(""))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "started");
        assert!(
            Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
        );
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(lines.next().is_none(), "the program has ended too");
        assert_eq!((launches(&scratch).len(), scratch.list("")), (1, vec!["t.wct".to_owned()]));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn only_a_whole_trace_replaces_another() {
    let scratch = Scratch::new();
    scratch.ok(&case("", "streams"));
    assert_contains(&scratch.run(&case("", "crash"), 134).1, &["t.wct is kept", "t.partial.wct"]);
    assert_contains(&scratch.run("info t.partial.wct", 0).1, &["only the launches that had finished"]);
    assert_eq!(launches(&scratch).len(), 3);
    scratch.ok(&case("", "timer"));
    assert_eq!((launches(&scratch).len(), scratch.list("").len()), (1, 2));
}

#[test]
fn what_is_no_program_is_refused_and_nothing_is_lost() {
    let scratch = Scratch::new();
    scratch.write("notes.txt", "text");
    scratch.write("app.cu", "int main() {}");
    scratch.refuses("trace -o t.wct absent.cu", &["absent.cu", "No such file"]);
    scratch.refuses("trace -o t.wct .", &["not a .cu file or an executable"]);
    scratch.refuses("trace -o t.wct notes.txt", &["notes.txt", "cannot be run"]);
    scratch.refuses("trace -o t.wct --nvcc=-O2 notes.txt", &["--nvcc is for a .cu file"]);
    scratch.refuses("trace -o app.cu /bin/true", &["app.cu"]);
    scratch.refuses("trace -o - app.cu", &["must go to a file"]);
    assert_contains(&scratch.run("trace -o t.wct /bin/false", 1).1, &["no kernel was recorded"]);
    assert_eq!(
        (scratch.list(""), scratch.read("app.cu")),
        (vec!["app.cu".into(), "notes.txt".into()], "int main() {}".into())
    );
}
