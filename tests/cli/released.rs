//! Files that release 0.1.0 (5b6ce8e) wrote for `examples/dot` still open.

use serde_json::Value;

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains, checkout};

/// The cycles that the release simulated.
const CYCLES: u64 = 76_077;

fn with_files(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in names {
        scratch.write(name, std::fs::read(checkout("tests/cli/released").join(name)).unwrap());
    }
    scratch
}

#[test]
fn its_wct_opens() {
    assert_eq!(with_files(&["dot.wct"]).json("info dot.wct")["warp_instructions"], 3_301_376);
}

#[test]
fn its_calibrations_answer_and_say_how_to_renew_them() {
    let scratch = with_files(&["dot.wct", "calibration.json", "text-calibration.json"]);
    let text = checkout("examples/dot");
    for (trace, file) in [("dot.wct", "calibration.json"), (text.to_str().unwrap(), "text-calibration.json")]
    {
        let before = scratch.read(file);
        let result = scratch.json(&format!("predict '{trace}' --calibration {file} --set sm.count=66"));
        assert_eq!(result["from_cycles"], CYCLES);
        assert!(result["cycles"].as_u64().unwrap() > CYCLES);
        assert_contains(&result["notes"].to_string(), &[file, "older", "delete it", "--from h100-sxm"]);
        assert_eq!(scratch.read(file), before);
    }
}

#[test]
fn its_sweep_opens_with_its_own_figures_and_says_whose_they_are() {
    let scratch = with_files(&["sweep.json"]);
    let stored: Value = serde_json::from_str(&scratch.read("sweep.json")).unwrap();
    let loaded = scratch.json("sweep --load sweep.json --html s.html --csv s.csv --plots plots");
    for figure in ["/0/cycles", "/1/cycles", "/1/speedup", "/1/cpi_stack", "/0/l2/read_hits", "/0/settings"] {
        assert_eq!(loaded["points"].pointer(figure).unwrap(), stored["points"].pointer(figure).unwrap());
    }
    assert_eq!(loaded["points"][1]["cycles"], CYCLES);
    assert_contains(&loaded["notes"].to_string(), &["older"]);
    assert_contains(&scratch.read("s.html"), &["older", "76,077"]);
}

#[test]
fn its_store_opens_and_is_kept_but_gives_no_figures_to_this_model() {
    let scratch = with_files(&["store/points-0.jsonl"]);
    scratch.trace("t", &[streaming("k", 2)]);
    let before = scratch.read("store/points-0.jsonl");
    let said = scratch.run("sweep t --vary sm.count=66,132 --store store", 0).1;
    assert_contains(&said, &["2 points of an older model"]);
    assert!(!said.contains("already done"), "{said}");
    assert_eq!(scratch.read("store/points-0.jsonl"), before);
}

#[test]
fn its_gpu_file_and_its_plan_open() {
    let scratch = with_files(&["gpu.toml", "plan.toml"]);
    scratch.trace("t", &[streaming("k", 2)]);
    let result = scratch.json("run t --gpu gpu.toml --partitions plan.toml");
    let gpu = &result["origin"]["gpu"];
    assert_eq!([&gpu["sm"]["count"], &gpu["architecture"], &result["host"]["threads"]], [54, 80, 1]);
    assert_eq!(gpu["l2"]["size_mib"], 20.0);
}
