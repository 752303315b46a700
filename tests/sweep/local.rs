//! Sweeps on this host.

use std::collections::HashSet;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains, checkout, trace};
use crate::{await_that, journal_lines, two_traces};

fn points(sweep: &Value) -> &[Value] {
    sweep["points"].as_array().unwrap()
}

#[test]
fn each_point_is_the_run_with_its_settings() {
    let scratch = two_traces();
    let line = "sweep a b --cold --set l2.size_mib=8 --vary sm.count=2,8 --vary sm.clock_mhz=1000,2000";
    let sweep = scratch.json(&format!("{line} --store store"));
    let mut found = points(&sweep).iter();
    for name in ["a", "b"] {
        let mut first_time = None;
        for (count, clock) in [(2, 1000), (2, 2000), (8, 1000), (8, 2000)] {
            let settings = format!("--set l2.size_mib=8 --set sm.count={count} --set sm.clock_mhz={clock}");
            let run = scratch.json(&format!("run {name} --cold {settings}"));
            let point = found.next().unwrap();
            assert_eq!(point["trace"], name);
            assert_eq!(point["settings"], json!({"sm.count": count, "sm.clock_mhz": clock}));
            assert_eq!(point["cycles"], run["cycles"]);
            let time = run["cycles"].as_f64().unwrap() / f64::from(clock);
            assert_eq!(point["speedup"], *first_time.get_or_insert(time) / time);
            assert_eq!(point.get("host"), None);
        }
    }
    assert_eq!(found.next(), None);
}

#[test]
fn only_the_chosen_launches_have_to_be_sound() {
    let scratch = two_traces();
    scratch.ok("import a -o a.wct");
    scratch
        .write("a/kernel-1.traceg", scratch.read("a/kernel-1.traceg").replace("insts = 4", "insts = many"));
    let sweep = scratch.json("sweep a a.wct --kernels 2 --vary sm.count=4 --store store");
    let runs = ["a", "a.wct"].map(|trace| scratch.json(&format!("run {trace} --kernels 2 --set sm.count=4")));
    assert_eq!(
        [0, 1].map(|point| &points(&sweep)[point]["cycles"]),
        [&runs[0]["cycles"], &runs[1]["cycles"]]
    );
    for result in [&sweep, &runs[0]] {
        assert!(result.to_string().contains("kernel 1 cannot be read"), "{}", result["notes"]);
    }
    scratch.refuses("sweep a --vary sm.count=4 --store store", &["kernel-1.traceg:"]);
}

#[test]
fn each_point_of_the_model_is_the_prediction_from_one_calibration() {
    let scratch = two_traces();
    for (option, from, calibrations) in [("", "h100-sxm", 2), ("--from a100", "a100", 4)] {
        let sweep =
            scratch.json(&format!("sweep a b --cold --model {option} --vary sm.count=2,8,40 --store store"));
        assert_eq!((&sweep["predicted"], points(&sweep).len()), (&json!(true), 6));
        for point in points(&sweep) {
            let (name, count) = (point["trace"].as_str().unwrap(), &point["settings"]["sm.count"]);
            let alone = scratch.json(&format!("predict {name} --cold --from {from} --set sm.count={count}"));
            assert_eq!(point["cycles"], alone["cycles"]);
        }
        let stored = scratch.list("store");
        assert_eq!(stored.iter().filter(|name| name.starts_with("calibration")).count(), calibrations);
    }
}

#[test]
fn a_key_that_the_model_leaves_out_calibrates_it_for_each_value() {
    let scratch = two_traces();
    let notes = scratch.run("sweep b --model --vary l2.ways=1,16 --html s.html", 0).1;
    assert_contains(&notes, &["the model leaves out l2.ways"]);
    assert_contains(&scratch.read("s.html"), &["the model leaves out l2.ways"]);
    let [predicted, simulated] =
        ["--model", ""].map(|how| scratch.json(&format!("sweep b {how} --vary l2.perfect=false,true")));
    assert_ne!(simulated["points"][0]["cycles"], simulated["points"][1]["cycles"]);
    assert_eq!(predicted["points"][1]["cycles"], simulated["points"][1]["cycles"]);
}

#[test]
fn a_sweep_killed_twice_gives_the_bytes_of_an_uninterrupted_one() {
    let scratch = two_traces();
    let latencies: Vec<_> = (100..150).map(|ns| ns.to_string()).collect();
    let line = |folder: &str| {
        std::fs::create_dir_all(scratch.path(folder)).unwrap();
        let outputs = format!("--json {folder}/s.json --csv {folder}/s.csv --html {folder}/s.html");
        format!("sweep a b --vary dram.latency_ns={} {outputs}", latencies.join(","))
    };
    let table = scratch.ok(&line("whole"));

    let stored = || {
        scratch
            .list("cut")
            .first()
            .map_or(Vec::new(), |store| journal_lines(&scratch.path("cut").join(store)))
    };
    let mut imports = 0;
    for at_least in [3, 12] {
        let mut command = scratch.command(&(line("cut") + " --jobs 1"));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        await_that(|| stored().len() >= at_least);
        child.kill().unwrap();
        imports +=
            String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap().matches("importing").count();
    }
    let kept = stored();
    assert_eq!(kept.iter().collect::<HashSet<_>>().len(), kept.len(), "a point was repeated");
    assert_eq!(scratch.list("cut").len(), 1, "an output was written early");

    let (resumed_table, notes) = scratch.run(&line("cut"), 0);
    assert_contains(&notes, &[&format!("{} of 100 points were already done", kept.len())]);
    assert_eq!(imports + notes.matches("importing").count(), 2);
    assert_eq!(resumed_table, table);
    assert_eq!(scratch.list("cut"), ["s.csv", "s.html", "s.json"]);
    for file in scratch.list("cut") {
        assert_eq!(scratch.read(&format!("cut/{file}")), scratch.read(&format!("whole/{file}")), "{file}");
    }
}

#[test]
fn a_store_gives_back_only_points_of_the_same_trace_gpu_and_options() {
    let scratch = two_traces();
    let mut stored = 0;
    let mut new_points = |rest: &str| {
        scratch.ok(&format!("sweep {rest} --store store"));
        let before = std::mem::replace(&mut stored, journal_lines(&scratch.path("store")).len());
        stored - before
    };
    assert_eq!(new_points("a --vary sm.count=2,4"), 2);
    assert_eq!(new_points("a --vary sm.count=4,2,8 --threads 2"), 1);
    assert_eq!(new_points("a ./a b --vary sm.count=2"), 1);
    for change in [
        "--cold",
        "--slack 64",
        "--kernels 1",
        "--no-coalesce",
        "--gpu a100",
        "--set l2.ways=8",
        "--timings",
        "--model",
    ] {
        assert_eq!(new_points(&format!("a --vary sm.count=2 {change}")), 1, "{change}");
    }
    // The same names and sizes, and one other address.
    scratch.write(
        "a/kernel-1.traceg",
        scratch.read("a/kernel-1.traceg").replace("0x7f0000000080", "0x7f0000000000"),
    );
    assert_eq!(new_points("a --vary sm.count=2"), 1);
}

#[test]
fn failed_points_are_reported_and_the_others_are_done() {
    let scratch = Scratch::new();
    scratch.trace("t", &[trace::Kernel { shared_bytes: 100_000, ..trace::streaming("wide", 4) }]);
    let line = "sweep t --vary l1.size_kib=64,none,256 --json s.json --csv s.csv --html s.html";
    let (table, notes) = scratch.run(line, 1);
    assert_contains(&table, &["3 points", "2 failed"]);
    assert_contains(&notes, &["failed: t l1.size_kib=64: ", "fits no SM", "failed: t l1.size_kib=none: "]);
    let sweep: Value = serde_json::from_str(&scratch.read("s.json")).unwrap();
    let has = |key: &str| points(&sweep).iter().map(|point| !point[key].is_null()).collect::<Vec<_>>();
    assert_eq!((has("cycles"), has("error")), (vec![false, false, true], vec![true, true, false]));
    assert_eq!(points(&sweep)[2]["speedup"], 1.0);
    assert!(scratch.read("s.csv").starts_with("trace,gpu,l1.size_kib,speedup,cycles,time_us,"));
    assert_contains(&scratch.read("s.html"), &["Failed points", "fits no SM"]);
    assert_contains(&scratch.run(line, 1).1, &["1 of 3 points were already done", "fits no SM"]);
    let elsewhere = scratch.run("sweep t --vary l1.size_kib=64,none,256 --store other --json -", 1).0;
    assert_eq!(elsewhere, scratch.read("s.json"));
}

#[test]
fn varying_threads_or_slack_times_the_host() {
    let scratch = two_traces();
    let sweep = scratch.json("sweep a --vary slack=0,512 --vary threads=1,2 --store store --plots plots");
    let threads: Vec<_> = points(&sweep).iter().map(|point| &point["host"]["threads"]).collect();
    assert_eq!(threads, [1, 2, 1, 2]);
    assert_eq!(points(&sweep)[0]["cycles"], points(&sweep)[1]["cycles"]);
    assert_eq!(points(&sweep)[3]["cycles"], scratch.json("run a --slack 512")["cycles"]);
    assert_eq!(
        scratch.list("plots"),
        ["drift-slack.svg", "host-speedup-slack.svg", "host-speedup-threads.svg"]
    );
}

#[test]
fn bad_sweeps_are_refused_and_leave_nothing() {
    let scratch = two_traces();
    let hundred: Vec<_> = (1..=100).map(|value| value.to_string()).collect();
    let huge =
        ["sm.count", "l2.ways", "slack"].map(|key| format!("--vary {key}={}", hundred.join(","))).join(" ");
    for (rest, cause) in [
        ("a --vary sm.cuont=1,2", "did you mean `sm.count`"),
        ("a --vary thread=1,2", "did you mean `threads`"),
        ("a --vary sm.count", "KEY=A,B,C"),
        ("a --vary sm.count=", "no values"),
        ("a --vary sm.count=2,2", "twice"),
        ("a --vary sm.count=2 --vary sm.count=4", "twice"),
        ("a --vary sm.count=few,many", "whole number"),
        ("a --vary threads=0", "from 1 to"),
        ("a --vary slack=0,64 --model", "the model cannot vary it"),
        ("a b --vary sm.count=2 --kernels 2", "b: there is no kernel 2"),
        ("a missing --vary sm.count=2", "missing"),
        ("a --vary sm.count=2 --json a/kernelslist.g", "is an input"),
        (&format!("missing {huge}"), "limit of 100000 points"),
    ] {
        scratch.refuses(&format!("sweep {rest} --csv s.csv"), &[cause]);
    }
    assert_eq!(scratch.list("."), ["a", "b"]);
}

#[test]
fn stored_results_give_the_other_outputs_again() {
    let scratch = two_traces();
    let table = scratch.run("sweep a b --vary sm.count=2,0,8 --json s.json --csv s.csv --html s.html", 1).0;
    assert_eq!(scratch.ok("sweep --load s.json --json t.json --csv t.csv --html t.html"), table);
    for form in ["json", "csv", "html"] {
        assert_eq!(scratch.read(&format!("s.{form}")), scratch.read(&format!("t.{form}")));
    }
}

#[test]
fn version_1_opens_and_newer_or_damaged_results_do_not() {
    let scratch = Scratch::new();
    let first = std::fs::read_to_string(checkout("tests/sweep/version-1.json")).unwrap();
    scratch.write("first.json", &first);
    let stored: Value = serde_json::from_str(&first).unwrap();
    let loaded = scratch.json("sweep --load first.json");
    for path in [
        "/axes",
        "/points/0/cycles",
        "/points/0/cpi_stack/base",
        "/points/0/l2/read_hits",
        "/points/0/host/seconds",
        "/points/1/error",
    ] {
        assert_eq!(loaded.pointer(path).unwrap(), stored.pointer(path).unwrap());
    }

    let mut short = stored.clone();
    short["points"].as_array_mut().unwrap().pop();
    for (text, cause) in [
        (first.replace("\"version\": 1", "\"version\": 2"), "version 2"),
        (first[..first.len() / 2].into(), "EOF"),
        (short.to_string(), "missing"),
        ("{\"cycles\": 1}".into(), "not the JSON of a sweep"),
    ] {
        scratch.write("bad.json", text);
        scratch.refuses("sweep --load bad.json", &["bad.json", cause]);
    }
}
