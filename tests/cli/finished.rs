//! Work that has been done is not lost: not to a signal, a failure, a full disk or a flipped bit.

use serde_json::{Value, json};

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains};
use crate::run::column;

fn three_kernels() -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("a", 2), streaming("b", 2), streaming("c", 2)]);
    scratch
}

fn read_json(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_str(&scratch.read(name)).unwrap()
}

#[test]
fn a_failure_writes_the_finished_kernels_and_replaces_no_whole_result() {
    for command in ["run", "info", "cache"] {
        let scratch = three_kernels();
        scratch.ok(&format!("{command} t --json whole.json --csv whole.csv"));
        let whole = [scratch.read("whole.json"), scratch.read("whole.csv")];
        let last = scratch.read("t/kernel-3.traceg");
        scratch.write("t/kernel-3.traceg", &last[..last.find("FADD").unwrap() + 2]);

        assert_contains(&scratch.run(&format!("{command} t --json new.json"), 2).1, &["kernel-3.traceg"]);
        let new = read_json(&scratch, "new.json");
        assert_eq!(column(&new, "/name"), json!(["a", "b"]), "{command}");
        assert_contains(new["notes"][0].as_str().unwrap(), &["had finished", "kernel-3.traceg"]);

        for beside in ["whole.partial.json", "whole.partial-2.json"] {
            let said = scratch.run(&format!("{command} t --json whole.json --csv whole.csv"), 2).1;
            assert_contains(&said, &["whole.json is kept", beside]);
            assert_eq!(column(&read_json(&scratch, beside), "/name"), json!(["a", "b"]));
        }
        assert_eq!([scratch.read("whole.json"), scratch.read("whole.csv")], whole);
    }
}

#[test]
fn a_sweep_with_failed_points_replaces_no_whole_result() {
    let scratch = three_kernels();
    scratch.ok("sweep t --vary sm.max_warps=32,64 --csv s.csv");
    let whole = scratch.read("s.csv");
    scratch.run("sweep t --vary sm.max_warps=1,64 --csv s.csv", 1);
    assert_eq!(scratch.read("s.csv"), whole);
    assert_eq!(scratch.read("s.partial.csv").lines().count(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn one_failed_output_does_not_cost_the_others() {
    for command in ["run t", "cache t", "predict t --from h100-sxm", "sweep t --vary sm.count=1,2 --store s"]
    {
        let scratch = three_kernels();
        let (text, said) = scratch.run(&format!("{command} --json /dev/full --csv r.csv --html r.html"), 2);
        assert_contains(&said, &["/dev/full", "No space"]);
        assert_contains(&text, &["h100-sxm"]);
        assert_contains(&scratch.read("r.csv"), &["h100-sxm"]);
        assert_contains(&scratch.read("r.html"), &["</html>"]);
    }
}

#[test]
fn a_flipped_bit_in_a_store_costs_only_what_it_hit() {
    let scratch = three_kernels();
    let sweep = "sweep t --vary sm.count=1,2 --store s";
    let right = scratch.json(sweep);
    let flip = |ending: &str, place: &dyn Fn(&[u8]) -> usize| {
        let name = scratch.list("s").into_iter().find(|name| name.ends_with(ending)).unwrap();
        let mut bytes = std::fs::read(scratch.path(&format!("s/{name}"))).unwrap();
        let place = place(&bytes);
        bytes[place] ^= 1;
        scratch.write(&format!("s/{name}"), bytes);
    };
    flip(".jsonl", &|bytes| str::from_utf8(bytes).unwrap().find("\"cycles\":").unwrap() + 10);
    flip(".wct", &|bytes| bytes.len() / 2);
    let (again, said) = scratch.run(&format!("{sweep} --json -"), 0);
    assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), right);
    assert_contains(&said, &["1 of 2 points were already done", "damaged", "importing t"]);
}

#[test]
fn a_flipped_bit_in_a_calibration_is_found() {
    let scratch = three_kernels();
    scratch.ok("predict t --from h100-sxm --calibration c");
    let good = scratch.read("c");
    for after in ["\"cycles\":", "\"check", "\"checksum\":\""] {
        let mut bytes = good.clone().into_bytes();
        bytes[good.find(after).unwrap() + after.len() + 1] ^= 1;
        scratch.write("c", bytes);
        scratch.refuses("predict t --calibration c", &["c: ", "damaged", "--from"]);
    }
}

#[cfg(target_os = "linux")]
mod signals {
    use std::process::{Child, Command, Stdio};

    use super::*;

    const LAUNCHES: usize = 20_000;

    fn long_trace() -> Scratch {
        let scratch = Scratch::new();
        scratch.trace("t", &[streaming("k", 256)]);
        scratch.write("t/kernelslist.g", "kernel-1.traceg\n".repeat(LAUNCHES));
        scratch
    }

    /// Sends a signal once the program has had this many hundredths of a second of CPU time, which says that
    /// it is under way however busy the host is.
    fn signal_after(child: &Child, ticks: u32, name: &str) {
        let user_time = || {
            let status = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
            let fields: Vec<_> = status.rsplit(") ").next().unwrap().split(' ').collect();
            assert_ne!(fields[0], "Z", "it ended by itself");
            fields[11].parse::<u32>().unwrap()
        };
        while user_time() < ticks {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    #[test]
    fn each_signal_leaves_the_finished_kernels_and_the_earlier_result() {
        let scratch = long_trace();
        for name in ["INT", "TERM", "HUP"] {
            scratch.write("r.csv", "whole");
            let mut command = scratch.command("run t --threads 1 --json - --csv r.csv");
            let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            signal_after(&child, 150, name);
            let output = child.wait_with_output().unwrap();
            let result: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!((output.status.code(), &result["interrupted"]), (Some(130), &json!(true)), "{name}");
            let finished = result["kernels"].as_array().unwrap().len();
            assert!((1..LAUNCHES).contains(&finished), "{finished} kernels finished");
            assert_eq!(result["warp_instructions"], finished * 2048);
            assert_eq!(scratch.read("r.csv"), "whole");
        }
    }

    #[test]
    fn a_run_under_nohup_outlives_a_hangup() {
        let scratch = long_trace();
        let mut command = Command::new("nohup");
        command
            .args([env!("CARGO_BIN_EXE_warpclock"), "run", "t", "--threads", "1"])
            .current_dir(scratch.path("."));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        signal_after(&child, 20, "HUP");
        signal_after(&child, 70, "TERM");
        assert_eq!(child.wait().unwrap().code(), Some(130));
    }
}
