//! `run --timeline`

use serde_json::Value;

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_near};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// The result of a run, and its events.
fn timeline(scratch: &Scratch, flags: &str) -> (Value, Vec<Value>) {
    let result = scratch.json(&format!("run t --timeline t.json {flags}"));
    let mut file: Value = serde_json::from_str(&scratch.read("t.json")).unwrap();
    assert_eq!(file["origin"], result["origin"]);
    (result, serde_json::from_value(file["traceEvents"].take()).unwrap())
}

fn of<'a>(events: &'a [Value], category: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["ph"] == "X" && event["cat"] == category).collect()
}

#[test]
fn it_has_kernels_copies_blocks_and_counters_and_no_two_slices_of_a_thread_overlap() {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("first", 90), streaming("second", 2)]);
    scratch.write("t/kernelslist.g", format!("MemcpyHtoD,0x1000,65536\n{}", scratch.read("t/kernelslist.g")));
    let (result, events) = timeline(&scratch, "--set sm.count=2 --cold");
    assert_eq!(result["kernels"][0].get("blocks"), None, "a timeline adds no detail to the JSON");
    assert_eq!(["kernel", "copy", "block"].map(|category| of(&events, category).len()), [2, 1, 92]);
    for (slice, kernel) in of(&events, "kernel").iter().zip(result["kernels"].as_array().unwrap()) {
        assert_eq!(slice["name"], kernel["name"]);
        assert_near("its start", 1000.0 * number(&slice["ts"]), number(&kernel["start_ns"]), 0.001);
        assert_near("its length", 1000.0 * number(&slice["dur"]), number(&kernel["duration_ns"]), 0.001);
    }
    let mut ends = std::collections::HashMap::new();
    for slice in events.iter().filter(|event| event["ph"] == "X") {
        let before = ends.insert(slice["tid"].as_u64(), number(&slice["ts"]) + number(&slice["dur"]));
        assert!(before.unwrap_or(0.0) <= number(&slice["ts"]) + 1e-6, "{slice}");
    }
    let rates = Vec::from_iter(events.iter().filter(|event| event["ph"] == "C" && event["name"] == "L2"));
    let moved = |pair: &[&Value]| {
        number(&pair[0]["args"]["GB/s"]) * 1000.0 * (number(&pair[1]["ts"]) - number(&pair[0]["ts"]))
    };
    assert_near("the L2's bytes", rates.windows(2).map(moved).sum(), 92.0 * 2.0 * 256.0, 0.1);
}
