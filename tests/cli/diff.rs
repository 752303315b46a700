//! `diff`

use serde_json::{Value, json};

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains, assert_near};
use crate::run::column;

fn with_result() -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("first", 64), streaming("second", 2)]);
    scratch.ok("run t --cold --json a.json");
    scratch
}

fn stored(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_str(&scratch.read(name)).unwrap()
}

#[test]
fn it_names_the_keys_that_differ_the_totals_and_the_part_that_moved() {
    let scratch = with_result();
    scratch.ok("run t --cold --set launch.kernel_ns=5000 --json b.json");
    let difference = scratch.json("diff a.json b.json --html d.html --csv d.csv");
    assert_eq!(difference["keys"].as_array().unwrap().len(), 1);
    assert_eq!(
        [&difference["keys"][0]["key"], &difference["keys"][0]["b"]],
        [&json!("launch.kernel_ns"), &json!(5000.0)]
    );
    let [a, b] = ["a.json", "b.json"].map(|name| stored(&scratch, name)["cycles"].as_u64().unwrap());
    assert_near("the speed-up", difference["speedup"].as_f64().unwrap(), a as f64 / b as f64, 1e-9);

    let text = scratch.ok("diff a.json b.json");
    assert_contains(&text.replace(',', ""), &["launch.kernel_ns", &a.to_string(), &b.to_string()]);
    assert!(
        text.lines().last().unwrap().contains("second") && text.matches("launch +").count() == 3,
        "{text}"
    );
    assert_contains(&scratch.read("d.html"), &["launch.kernel_ns", "Launch moves most", "<h2>Origin</h2>"]);
    assert_eq!(scratch.read("d.csv").lines().count(), 3);
}

#[test]
fn times_are_compared_and_not_cycles() {
    let scratch = with_result();
    scratch.ok("run t --cold --set sm.clock_mhz=990 --json b.json");
    let difference = scratch.json("diff a.json b.json");
    assert!(difference["b"]["cycles"].as_u64() < difference["a"]["cycles"].as_u64());
    assert!(difference["speedup"].as_f64().unwrap() < 1.0);
}

#[test]
fn launches_pair_by_number_in_one_trace_and_by_name_or_place_in_two() {
    let scratch = with_result();
    scratch.trace("u", &[streaming("new", 1), streaming("first", 8), streaming("second", 2)]);
    scratch.trace("v", &[streaming("renamed", 8), streaming("second", 2)]);
    for (run, partners) in [
        ("t --kernels 2", json!([null, "second"])),
        ("u", json!(["first", "second", "new"])),
        ("v", json!(["renamed", "second"])),
    ] {
        scratch.ok(&format!("run {run} --json b.json"));
        let difference = scratch.json("diff a.json b.json");
        let names = Value::from_iter(
            column(&difference, "/b").as_array().unwrap().iter().map(|side| side["name"].clone()),
        );
        assert_eq!(names, partners);
        assert_eq!(difference["notes"].to_string().contains("only one result"), run != "v");
    }
}

#[test]
fn a_prediction_and_a_result_without_an_origin_compare_and_other_files_do_not() {
    let scratch = with_result();
    scratch.ok("predict t --cold --from h100-sxm --json p.json");
    assert_near("the speed-up", scratch.json("diff a.json p.json")["speedup"].as_f64().unwrap(), 1.0, 1e-9);
    let mut old = stored(&scratch, "a.json");
    old.as_object_mut().unwrap().retain(|key, _| !["origin", "notes", "elapsed_ns"].contains(&key.as_str()));
    scratch.write("old.json", old.to_string());
    assert_contains(&scratch.run("diff old.json a.json", 0).1, &["old.json: it has no `origin`"]);
    scratch.ok("info t --json i.json");
    scratch.refuses("diff a.json i.json", &["i.json:", "missing field"]);
    scratch.refuses("diff a.json p.json --json a.json", &["is an input"]);
}
