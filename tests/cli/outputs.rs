//! Where results go, and what they may not harm.

use std::process::Stdio;

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains};

fn with_trace() -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("k", 2)]);
    scratch
}

#[test]
fn files_are_written_beside_the_text_and_nothing_else_is() {
    let scratch = with_trace();
    assert_contains(&scratch.ok("run t --json r.json --csv r.csv"), &["1 kernel on h100-sxm"]);
    assert_eq!(scratch.list("."), ["r.csv", "r.json", "t"]);
    assert_eq!(scratch.list("t"), ["kernel-1.traceg", "kernelslist.g"]);
    assert_eq!(scratch.ok("run t --csv -"), scratch.read("r.csv"));
}

#[test]
fn an_input_is_never_overwritten() {
    let scratch = with_trace();
    scratch.write("g.toml", "base = \"a100\"\n");
    for output in ["t/kernelslist.g", "t/../t/kernel-1.traceg", "./g.toml"] {
        let before = scratch.read(output);
        scratch.refuses(&format!("run t --gpu g.toml --json {output}"), &["is an input"]);
        assert_eq!(scratch.read(output), before);
    }
}

#[test]
fn a_kernels_file_is_an_input_whatever_its_name() {
    let scratch = Scratch::new();
    let text = streaming("k", 2).text(1);
    scratch.write("t/kernel1.txt", &text);
    scratch.write("t/kernelslist.g", "kernel1.txt\n");
    for command in ["run t --csv", "info t --csv", "cache t --csv", "sweep t --vary sm.count=1,2 --csv"] {
        scratch.refuses(&format!("{command} t/kernel1.txt"), &["is an input"]);
    }
    scratch.refuses("import t -o t/kernel1.txt", &["would replace"]);
    assert_eq!(scratch.read("t/kernel1.txt"), text);
}

#[test]
fn outputs_are_checked_before_the_trace_is_read() {
    let scratch = with_trace();
    scratch.refuses("run absent --json nowhere/r.json", &["nowhere/r.json", "cannot be written"]);
    scratch.refuses("run absent --json t", &["folder"]);
    scratch.refuses("run absent --json r --csv ./r", &["two outputs"]);
    scratch.refuses("run absent --json - --csv -", &["standard output"]);
}

#[test]
fn a_failed_run_keeps_the_old_result() {
    let scratch = with_trace();
    scratch.write("r.json", "old");
    scratch.write("t/kernel-1.traceg", streaming("k", 2).text(1).replace("FADD 2", "FADD two"));
    scratch.refuses("run t --json r.json", &["kernel-1.traceg:"]);
    assert_eq!((scratch.read("r.json").as_str(), scratch.list(".").len()), ("old", 2));
}

#[test]
fn a_closed_pipe_is_quiet() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let scratch = with_trace();
    for line in ["gpus", "run t --json -", "info t --csv -", "completions bash"] {
        let output = scratch
            .command(line)
            .stdout(writer.try_clone().unwrap())
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(
            output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("error"),
            "{output:?}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_and_permissions_are_kept() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    let scratch = with_trace();
    let target = scratch.write("results/r.csv", "old");
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    symlink(&target, scratch.path("link.csv")).unwrap();
    scratch.ok("info t --csv link.csv");
    assert!(scratch.read("results/r.csv").starts_with("id,name,"));
    assert_eq!(fs::metadata(target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_kernel_name_stays_text_in_a_spreadsheet() {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("=SUM(A1,\"b\")", 1)]);
    for command in ["run", "info"] {
        assert_contains(
            &scratch.ok(&format!("{command} t --csv -")),
            &["\n1,\"'=SUM(A1,\"\"b\"\")\",1x1x1,64x1x1,"],
        );
    }
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&Scratch::new().ok(&format!("completions {shell}")), &["validate", "no-coalesce"]);
    }
}
