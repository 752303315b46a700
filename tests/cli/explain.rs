//! `explain`

use serde_json::Value;

use crate::common::trace::{GLOBAL, Kernel, compute, load};
use crate::common::{Scratch, assert_contains};

/// One warp, in which each instruction needs the one before.
fn chain(opcode: &str) -> Kernel {
    Kernel { period: 8, ..Kernel::new(opcode, 1, 1, |_, _| vec![compute(opcode, 4); 3000]) }
}

/// Sixteen warps of independent instructions, which take `opcodes` in turn.
fn stream(opcodes: &[&str]) -> Kernel {
    let code =
        |_, _| (0..1200).map(|step| compute(opcodes[step % opcodes.len()], 4 + step as u32 % 8)).collect();
    Kernel { period: 8, ..Kernel::new(&opcodes.join("_"), 1, 16, code) }
}

fn reader() -> Kernel {
    let line = |block: u32, warp: u32, step: u32| GLOBAL + 128 * u64::from((block * 4 + warp) * 16 + step);
    Kernel::new("reader", 16, 4, |block, warp| {
        (0..16).map(|step| load(4 + step, 2, line(block, warp, step))).collect()
    })
}

fn kernels(result: &Value) -> &[Value] {
    result["kernels"].as_array().unwrap()
}

#[test]
fn each_kernel_gets_its_limit_and_run_gives_every_figure_again() {
    let scratch = Scratch::new();
    scratch.trace("t", &[chain("DFMA"), reader(), stream(&["MUFU.RSQ"])]);
    for caches in ["--cold", ""] {
        let design = format!("t {caches} --set sm.count=16 --set dram.bandwidth_gb_s=10");
        let result = scratch.json(&format!("explain {design}"));
        assert!(result["runs"].as_f64().unwrap() <= 8.0);
        for (index, expected) in
            ["FP64 latency", "DRAM bandwidth", "special function rate"].into_iter().enumerate()
        {
            let limits = kernels(&result)[index]["limits"].as_array().unwrap();
            assert_eq!(limits[0]["resource"], expected, "{caches}");
            assert!(limits[0]["saved"].as_f64().unwrap() > 0.25);
            assert!(limits.is_sorted_by(|a, b| a["duration_ns"].as_f64() <= b["duration_ns"].as_f64()));
            for limit in [&limits[0], limits.last().unwrap()] {
                let settings = limit["settings"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|one| format!(" --set {}", one.as_str().unwrap()));
                let run = scratch.json(&format!("run {design}{}", String::from_iter(settings)));
                assert_eq!(kernels(&run)[index]["cycles"], limit["cycles"], "{caches} {limit}");
            }
        }
    }
}

#[test]
fn two_pipes_that_are_equally_busy_are_found_as_a_pair() {
    let scratch = Scratch::new();
    scratch.trace("t", &[stream(&["MUFU.RSQ", "DFMA"])]);
    let text = scratch.ok("explain t --set pipes.fp64_interval=8 --json e.json --csv e.csv --html e.html");
    let both = "Relaxing both FP64 rate and special function rate saves";
    assert_contains(&text, &[both, "--set pipes.fp64_interval=4 --set pipes.special_interval=4"]);
    assert_contains(&scratch.read("e.html"), &[both, "<h2>Origin</h2>"]);
    assert_contains(
        &scratch.read("e.csv"),
        &[",1,FP64 rate + special function rate,", ",pipes.fp64_interval\n"],
    );
}

#[test]
fn a_kernel_that_no_key_helps_is_said_to_have_no_limit_that_was_found() {
    let scratch = Scratch::new();
    scratch.trace("t", &[stream(&["FFMA"])]);
    let keys = "launch.kernel_ns=0 launch.block_latency=0 fetch.perfect=true".replace(' ', " --set ");
    assert_contains(
        &scratch.ok(&format!("explain t --set {keys}")),
        &["Nothing that was tried saves", "busiest unit"],
    );
}
