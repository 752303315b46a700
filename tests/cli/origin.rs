//! Results say what they were made from, and what qualifies them.

use serde_json::{Value, json};

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains};

const COMMANDS: [&str; 6] = [
    "explain t",
    "run t",
    "cache t",
    "predict t --from h100-sxm",
    "sweep t --vary l2.ways=8",
    "validate t --against ncu.csv",
];

fn with_trace() -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("first", 4), streaming("second", 2)]);
    scratch
        .write("ncu.csv", "ID,Kernel Name,gpc__cycles_elapsed.max\n,,cycle\n0,first,5000\n1,second,5000\n");
    scratch
}

/// Its notes, but for the one on what its energy rests on.
fn notes(result: &Value) -> String {
    let all = result["notes"].as_array().unwrap().iter().map(|note| format!("{note}\n"));
    all.filter(|note| !note.contains(warpclock::analysis::notes::ESTIMATED_ENERGY)).collect()
}

#[test]
fn every_command_records_its_origin_in_json_csv_and_page() {
    let scratch = with_trace();
    for command in COMMANDS {
        let result = scratch.json(&format!("{command} --cold --set l2.size_mib=5 --csv r.csv --html r.html"));
        let origin = &result["origin"];
        assert_eq!([&origin["version"], &origin["trace"]], [env!("CARGO_PKG_VERSION"), "t"], "{command}");
        assert_eq!((&origin["options"]["cold"], origin["options"].get("threads")), (&json!(true), None));
        assert_eq!(
            [&origin["gpu"]["l2"]["size_mib"], &origin["gpu"]["sm"]["count"]],
            [&json!(5.0), &json!(132)]
        );
        assert_eq!((&origin["changes"], notes(&result)), (&json!({"l2.size_mib": 5.0}), String::new()));
        let csv = scratch.read("r.csv");
        assert!(csv.lines().next().unwrap().ends_with(",l2.size_mib"), "{csv}");
        assert!(csv.lines().skip(1).all(|row| row.ends_with(",5.0")), "{csv}");
        assert_contains(&scratch.read("r.html"), &["<h2>Origin</h2>", "l2.size_mib=5<"]);
    }
    assert_eq!(scratch.json("info t")["origin"]["trace"], "t");
}

#[test]
fn changes_are_those_of_a_file_and_those_that_were_typed() {
    let scratch = with_trace();
    scratch.write("mine.toml", "base = \"h200\"\n[sm]\ncount = 7\n");
    let origin = scratch.json("run t --gpu mine.toml --set sm.max_blocks=32")["origin"].take();
    assert_eq!(origin["base"], "h200");
    assert_eq!([&origin["changes"]["sm.count"], &origin["changes"]["sm.max_blocks"]], [7, 32]);
    assert_eq!(origin["changes"].get("dram.bandwidth_gb_s"), None);
}

#[test]
fn like_repeats_a_result_whose_gpu_files_are_gone() {
    let scratch = with_trace();
    for flags in [
        "--gpu h200 --cold --set dram.bandwidth_gb_s=500 --set sm.count=132 --kernels 2 --threads 2",
        "--gpu mine.toml --slack 64 --no-coalesce --detail",
        "--config my.config --html page.html",
    ] {
        scratch.write("mine.toml", "base = \"a100\"\n[sm]\ncount = 7\n");
        scratch.write("my.config", "-gpgpu_n_clusters 10\n-gpgpu_unheard_of 1\n");
        let mut first = scratch.json(&format!("run t {flags}"));
        scratch.write("first.json", first.to_string());
        ["mine.toml", "my.config"].iter().for_each(|file| std::fs::remove_file(scratch.path(file)).unwrap());
        let mut again = scratch.json("run t --like first.json");
        (first["host"], again["host"]) = (Value::Null, Value::Null);
        assert_eq!(first, again, "{flags}");
    }
}

#[test]
fn arguments_change_what_like_gives_and_other_files_are_refused() {
    let scratch = with_trace();
    scratch.ok("cache t --cold --set sm.count=9 --kernels 2 --json c.json");
    let origin = scratch.json("run t --like c.json --set l2.ways=4 --kernels 1")["origin"].take();
    assert_eq!([&origin["changes"]["sm.count"], &origin["changes"]["l2.ways"]], [9, 4]);
    assert_eq!(
        [&origin["options"]["cold"], &origin["options"]["kernels"][0]["end"]],
        [&json!(true), &json!(1)]
    );
    scratch.refuses("run t --like c.json --json c.json", &["is an input"]);
    scratch.write("old.json", r#"{"gpu": "h100-sxm", "cycles": 5}"#);
    scratch.refuses("run t --like old.json", &["old.json", "no `origin`"]);
    scratch.refuses("run t --like ncu.csv", &["ncu.csv:1"]);
}

#[test]
fn every_command_notes_another_generation_and_an_unvalidated_gpu() {
    let scratch = with_trace();
    for command in COMMANDS {
        let result = scratch.json(&format!("{command} --gpu b200 --html r.html"));
        let expected = ["sm_90 code and b200 is sm_100", "b200 is not validated"];
        assert_contains(&notes(&result), &expected);
        assert_contains(&scratch.read("r.html"), &expected);
    }
}

#[test]
fn a_grid_that_is_sized_for_another_number_of_sms_is_noted() {
    let scratch = with_trace();
    scratch.trace("t", &[streaming("first", 4), streaming("second", 264)]);
    for command in COMMANDS {
        let result = scratch.json(&format!("{command} --set sm.count=100"));
        assert_contains(&notes(&result), &["kernel 2 has a grid of 264 blocks", "sized for 132 SMs"]);
    }
    assert_eq!(
        notes(&scratch.json("run t")) + &notes(&scratch.json("run t --set sm.count=100 --kernels 1")),
        ""
    );
}

#[test]
fn missing_blocks_are_noted_also_from_a_stored_calibration_a_store_and_a_wct() {
    let scratch = with_trace();
    scratch.write("t/kernel-1.traceg", scratch.read("t/kernel-1.traceg").replace("(4,1,1)", "(40,1,1)"));
    scratch.ok("import t -o t.wct");
    scratch.ok("predict t --from h100-sxm --calibration c");
    scratch.ok("sweep t --vary l2.ways=8 --store s");
    for command in
        ["run t", "run t.wct", "info t", "predict t --calibration c", "sweep t --vary l2.ways=8 --store s"]
    {
        assert_contains(&notes(&scratch.json(command)), &["not simulated"]);
    }
}
