//! Sweeps as papers need them: over GPUs, by kernel, against a baseline, and with a reason for a flat curve.

use serde_json::{Value, json};

use crate::common::trace::{GLOBAL, Kernel, load};
use crate::common::{Scratch, assert_contains, assert_near};
use crate::two_traces;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn each_gpu_of_an_axis_is_the_run_on_it_with_the_same_changes() {
    let scratch = two_traces();
    scratch.write("mine.toml", "base = \"h200\"\n[sm]\ncount = 3\n");
    let sweep = scratch
        .json("sweep a b --vary l2.ways=4,8 --vary gpu=a100,mine.toml --set dram.latency_ns=300 --csv s.csv");
    for (point, (trace, gpu)) in [(2, ("a", "a100")), (3, ("a", "mine.toml")), (7, ("b", "mine.toml"))] {
        let run = scratch.json(&format!("run {trace} --gpu {gpu} --set l2.ways=8 --set dram.latency_ns=300"));
        assert_eq!(
            [&sweep["points"][point]["cycles"], &sweep["points"][point]["gpu"]],
            [&run["cycles"], &run["gpu"]]
        );
    }
    let mut csv = csv::Reader::from_path(scratch.path("s.csv")).unwrap();
    let column = csv.headers().unwrap().iter().position(|name| name == "sm.count").unwrap();
    let counts = Vec::from_iter(csv.records().take(2).map(|row| row.unwrap()[column].to_owned()));
    assert_eq!(counts, ["108", "3"]);
    scratch.refuses("sweep a --vary gpu=a100,h300", &["h300"]);
    scratch.refuses("sweep a --vary gpu=a100,h200 --gpu v100", &["`gpu` is varied"]);
    scratch.refuses("sweep a --vary gpu=a100,mine.toml --json mine.toml", &["is an input"]);
}

#[test]
fn speedups_are_over_the_named_baseline_and_have_a_geometric_mean() {
    let scratch = two_traces();
    let text =
        scratch.ok("sweep a b --vary sm.count=1,2,4 --baseline sm.count=2 --json s.json --plots plots");
    let sweep: Value = serde_json::from_str(&scratch.read("s.json")).unwrap();
    let (time, speedup) = (
        |at: usize| number(&sweep["points"][at]["time_us"]),
        |at: usize| number(&sweep["points"][at]["speedup"]),
    );
    assert_eq!(
        [speedup(1), speedup(4), speedup(0), speedup(5)],
        [1.0, 1.0, time(1) / time(0), time(4) / time(5)]
    );
    assert_near("the mean", number(&sweep["means"][2]["speedup"]), (speedup(2) * speedup(5)).sqrt(), 1e-12);
    assert_contains(&text, &["over sm.count=2.", "geometric mean"]);
    let bars = scratch.read("plots/speedup-by-workload.svg");
    assert_eq!(bars.matches("<rect stroke-width").count(), 9);
    assert_contains(&bars, &["geometric mean"]);

    assert_eq!(scratch.json("sweep --load s.json --baseline sm.count=4")["means"][2]["speedup"], 1.0);
    scratch.refuses("sweep a --vary sm.count=1,2 --baseline sm.count=3", &["1, 2"]);
    scratch.refuses("sweep a --vary sm.count=1,2 --baseline l2.ways=3", &["not varied"]);
}

#[test]
fn per_kernel_gives_a_row_for_each_launch_of_each_point() {
    let scratch = two_traces();
    for how in ["", "--model"] {
        let sweep = scratch.json(&format!("sweep a --vary sm.count=132,2 --per-kernel --csv s.csv {how}"));
        let time = number(&sweep["points"][0]["time_us"]);
        assert_near("the time", time, number(&sweep["points"][0]["cycles"]) / 1980.0, 1e-6);
        let (kernels, run) = (&sweep["points"][0]["kernels"], scratch.json("run a"));
        assert_eq!(
            [&kernels[1]["name"], &kernels[1]["cycles"]],
            [&json!("second"), &run["kernels"][1]["cycles"]]
        );
        let slower = &sweep["points"][1]["kernels"][0];
        assert_eq!(number(&slower["speedup"]), number(&kernels[0]["time_us"]) / number(&slower["time_us"]));
        let csv = scratch.read("s.csv");
        assert_eq!(csv.lines().count(), 5);
        assert_contains(
            &csv,
            &["sm.count,kernel,name,speedup,cycles", &format!("a,h100-sxm,2,1,first,{}", slower["speedup"])],
        );
    }
}

#[test]
fn chosen_launches_keep_their_numbers() {
    let sweep = two_traces().json("sweep a --cold --kernels 2 --vary sm.count=2 --per-kernel");
    assert_eq!(sweep["points"][0]["kernels"][0]["id"], 2);
}

#[test]
fn a_flat_curve_says_which_unit_is_at_its_peak() {
    let scratch = Scratch::new();
    let line = |block: u32, warp: u32, step: u32| GLOBAL + 128 * u64::from((block * 8 + warp) * 32 + step);
    let reads = |block, warp| (0..32).map(|step| load(4 + step, 2, line(block, warp, step))).collect();
    scratch.trace("t", &[Kernel::new("k", 32, 8, reads)]);
    let notes = |values: &str| {
        scratch.json(&format!("sweep t --set l2.fabric_bytes=8 --vary dram.bandwidth_gb_s={values}"))["notes"]
            .to_string()
    };
    assert_contains(&notes("2,2000,4000,8000"), &["dram.bandwidth_gb_s=2000 to 8000", "l2.fabric_bytes"]);
    assert!(!notes("1,2").contains("gains nothing"));
}
