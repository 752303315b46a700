//! `cache` against `run`: under the keys of the caches, and at the sizes that it names.

use serde_json::Value;

use crate::common::Scratch;
use crate::common::trace::{GLOBAL, Kernel, compute, load, store};

/// One warp that waits for each of these accesses.
fn walk(accesses: impl IntoIterator<Item = String>) -> Scratch {
    let code = Vec::from_iter(accesses.into_iter().flat_map(|access| [access, compute("FADD", 4)]));
    let scratch = Scratch::new();
    scratch.trace("t", &[Kernel { period: 2, ..Kernel::new("walk", 1, 1, |_, _| code.clone()) }]);
    scratch
}

fn kernel(scratch: &Scratch, line: &str) -> Value {
    scratch.json(&format!("{line} t --cold"))["kernels"][0].take()
}

#[test]
fn it_counts_as_the_simulator_does_under_each_key() {
    let word = |address: u64| format!("00000001 1 R4 LDG.E 1 R4 4 1 {address:#x} 4 0");
    let line = |number: u64| GLOBAL + 256 * number;
    let reads = [0, 32, 64, 0].into_iter().flat_map(|offset| (0..8).map(move |at| word(line(at) + offset)));
    let rewritten = [7, 9].into_iter().flat_map(|at| [store(4, line(at)), load(4, 4, line(at))]);
    let code = Vec::from_iter(reads.chain(rewritten).flat_map(|access| [access, compute("FADD", 4)]));
    let scratch = Scratch::new();
    scratch.trace("t", &[Kernel::new("walk", 1, 1, |_, _| code.clone())]);
    for settings in [
        "l1.ways=4",
        "l1.bypass=true",
        "l1.perfect=true",
        "l1.sectored=false",
        "l1.line_bytes=256",
        "l1.write_policy=write-evict",
        "l1.write_policy=write-around",
        "l2.perfect=true",
        "l2.sectored=false",
        "l2.fetch_bytes=32",
        "l2.write_allocate=false --set l1.bypass=true",
        "interconnect.perfect=true --set dram.perfect=true",
    ] {
        let [cache, run] = ["cache --exact", "run"].map(|command| {
            let kernel = kernel(&scratch, &format!("{command} --set l2.partitions=1 --set {settings}"));
            ["/l1/load_hits", "/l2/read_sectors", "/l2/read_hits"].map(|name| kernel.pointer(name).cloned())
        });
        assert_eq!(cache, run, "{settings}");
    }
}

#[test]
fn the_hit_rate_that_it_gives_for_a_setting_comes_true() {
    let scratch = walk((0..4).flat_map(|_| (0..2400).map(|line| load(4, 4, GLOBAL + 128 * line))));
    let analysed = kernel(&scratch, "cache");
    let advice =
        analysed["advice"].as_array().unwrap().iter().find(|advice| advice["kind"] == "working_set").unwrap();
    assert!(
        advice["text"].as_str().unwrap().contains(&format!("--set {}", advice["setting"].as_str().unwrap()))
    );
    for size in
        analysed["l1"]["sizes"].as_array().unwrap().iter().chain(analysed["l1"]["knees"].as_array().unwrap())
    {
        let run = &kernel(&scratch, &format!("run --set {}", size["setting"].as_str().unwrap()))["l1"];
        let rate = run["load_hits"].as_f64().unwrap() / run["load_sectors"].as_f64().unwrap();
        assert!((rate - size["hit_rate"].as_f64().unwrap()).abs() < 0.02, "{rate} at {size}");
    }
}
