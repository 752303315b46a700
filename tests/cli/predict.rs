//! `predict`: its calibration, its file, and its agreement with `run`.

use proptest::prelude::*;
use serde_json::{Value, json};
use warpclock::analysis::predict::Calibration;
use warpclock::gpu::Gpu;

use crate::common::trace::{GLOBAL, Kernel, compute, load, streaming};
use crate::common::{Scratch, assert_contains, assert_near, checkout};
use crate::run::column;

/// Each warp loads `trips` lines of its own, each after the one before, and adds after each.
fn chase(blocks: u32, warps: u32, trips: u32) -> Kernel {
    let mut kernel = Kernel::new("chase", blocks, warps, |block, warp| {
        let address = |trip| GLOBAL + u64::from((block * warps + warp) * trips + trip) * 128;
        (0..trips).flat_map(|trip| [load(4, 4, address(trip)), compute("IADD3", 4)]).collect()
    });
    kernel.period = 2;
    kernel
}

/// Each warp keeps the transcendental unit busy.
fn special(blocks: u32) -> Kernel {
    Kernel::new("special", blocks, 16, |_, _| (0..64).map(|step| compute("MUFU.EX2", 4 + step % 8)).collect())
}

fn with_trace(kernels: &[Kernel]) -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", kernels);
    scratch.write("small.toml", "base = 'h100-sxm'\n[sm]\ncount = 4\n");
    scratch
}

fn stored(scratch: &Scratch) -> Value {
    scratch.ok("predict t --from h100-sxm --calibration c");
    serde_json::from_str(&scratch.read("c")).unwrap()
}

#[test]
fn on_the_simulated_gpu_the_prediction_is_the_simulation() {
    let scratch = with_trace(&[streaming("a", 40), chase(2, 2, 8), special(9)]);
    let run = scratch.json("run t --gpu small.toml");
    let predicted = scratch.json("predict t --gpu small.toml --from small.toml");
    assert_eq!(column(&predicted, "/cycles"), column(&run, "/cycles"));
    assert_eq!((&predicted["cycles"], &predicted["from_cycles"]), (&run["cycles"], &run["cycles"]));
    for kernel in 0..3 {
        for (name, part) in run["kernels"][kernel]["cpi_stack"].as_object().unwrap() {
            let found = predicted["kernels"][kernel]["cpi_stack"][name].as_f64().unwrap();
            assert!((found - part.as_f64().unwrap()).abs() < 1.0, "{name} is {found}, not {part}");
        }
    }
}

#[test]
fn it_follows_the_simulator_and_names_the_bottleneck() {
    let cases = [
        (chase(1, 1, 64), "dram.latency_ns=500", "latency"),
        (chase(8, 16, 16), "dram.bandwidth_gb_s=20", "dram"),
        (chase(64, 8, 4), "sm.max_warps=8", "latency"),
        (special(32), "sm.count=2", "special"),
        (special(32), "pipes.special_interval=16", "special"),
    ];
    for (kernel, design, bottleneck) in cases {
        let (scratch, gpu) = (with_trace(&[kernel]), format!("t --gpu small.toml --set {design}"));
        let predicted = scratch.json(&format!("predict {gpu} --from small.toml"));
        let simulated = scratch.json(&format!("run {gpu}"))["cycles"].as_f64().unwrap();
        assert!(simulated > 1.5 * predicted["from_cycles"].as_f64().unwrap(), "{design} changes little");
        assert_near(design, predicted["cycles"].as_f64().unwrap(), simulated, 0.15);
        assert_eq!(predicted["kernels"][0]["bottleneck"], bottleneck, "{design}");
    }
}

#[test]
fn a_key_that_the_model_leaves_out_calibrates_it_again() {
    let scratch = with_trace(&[chase(8, 4, 16)]);
    for design in
        ["sm.scheduler=round-robin", "l2.perfect=true", "dram.perfect=true", "interconnect.perfect=true"]
    {
        assert_near(design, error_of_last(&scratch, design), 1.0, 0.001);
        assert_near(design, error_of_last(&scratch, &format!("{design} --set sm.count=2")), 1.0, 0.15);
    }
    let predicted = scratch.json("predict t --gpu small.toml --from small.toml --set l2.perfect=true");
    assert_eq!((&predicted["recalibrated"], &predicted["ignored"]), (&json!(["l2.perfect"]), &json!([])));
    assert_eq!(predicted["from_cycles"], scratch.json("run t --gpu small.toml")["cycles"]);
}

#[test]
fn a_sleep_lasts_as_long_at_any_clock() {
    let sleep = "ffffffff 0 NANOSLEEP 0 0 100000";
    let scratch = with_trace(&[Kernel::new("sleep", 1, 1, |_, _| vec![sleep.into(); 4])]);
    assert_near("the ratio", error_of_last(&scratch, "sm.clock_mhz=990"), 1.0, 0.03);
}

/// A small GPU's prediction of the last kernel under `design`, over its simulation.
fn error_of_last(scratch: &Scratch, design: &str) -> f64 {
    let gpu = format!("t --gpu small.toml --set {design}");
    let [predicted, simulated] =
        [format!("predict {gpu} --from small.toml"), format!("run {gpu}")].map(|line| {
            column(&scratch.json(&line), "/cycles").as_array().unwrap().last().unwrap().as_f64().unwrap()
        });
    predicted / simulated
}

#[test]
fn more_sms_do_not_lose_what_an_earlier_kernel_left_in_the_l2() {
    // The lines take 1.5 MiB with their copies.
    let scratch = with_trace(&[chase(96, 16, 4), chase(96, 16, 4)]);
    scratch.write(
        "small.toml",
        "base = 'h100-sxm'\n[sm]\ncount = 4\n[l2]\nsize_mib = 2.5\n[dram]\nbandwidth_gb_s = 50\n",
    );
    assert_near("the ratio", error_of_last(&scratch, "sm.count=16"), 1.0, 0.15);
}

#[test]
fn a_smaller_l2_writes_back_what_the_host_copied() {
    let scratch = with_trace(&[chase(128, 16, 4)]);
    scratch.write("t/kernelslist.g", format!("MemcpyHtoD,{GLOBAL:#x},{}\nkernel-1.traceg\n", 2 << 20));
    scratch.write(
        "small.toml",
        "base = 'h100-sxm'\n[sm]\ncount = 4\n[l2]\nslices = 4\n[dram]\nbandwidth_gb_s = 50\nchannels = 4\n",
    );
    assert_eq!(stored(&scratch)["kernels"][0]["copied_bytes"], 2 << 20);
    assert_near("the ratio", error_of_last(&scratch, "l2.size_mib=0.625"), 1.0, 0.15);
}

#[test]
fn idle_blocks_at_the_end_of_a_grid_make_no_wave() {
    let mut rounded_up = chase(9, 8, 32);
    rounded_up.blocks[8].iter_mut().for_each(Vec::clear);
    let scratch = with_trace(&[rounded_up]);
    assert_eq!(stored(&scratch)["kernels"][0]["profile"]["idle_blocks"], 1);
    assert_near("the ratio", error_of_last(&scratch, "sm.max_warps=16"), 1.0, 0.05);
}

#[test]
fn stores_to_parts_of_sectors_load_the_l2_however_fast_dram_is() {
    // Each warp stores to a line's worth of bytes that starts one word into a line.
    let shifted = Kernel::new("shifted", 64, 8, |block, warp| {
        let address = |trip| GLOBAL + u64::from((block * 8 + warp) * 16 + trip) * 256 + 4;
        (0..16).map(|trip| format!("ffffffff 0 STG.E 2 R2 R4 4 1 {:#x} 4 0", address(trip))).collect()
    });
    let scratch = with_trace(&[shifted]);
    let profile = stored(&scratch)["kernels"][0]["profile"].take();
    assert_eq!(profile["work"]["partial_lines"], 2 * 8192);
    assert_eq!(profile["footprint"]["masked"], 3 * 8192);
    scratch.write("small.toml", "base = 'h100-sxm'\n[sm]\ncount = 16\n[l2]\nslices = 8\n");
    for design in ["dram.bandwidth_gb_s=8000", "l2.slices=4"] {
        assert_near(design, error_of_last(&scratch, design), 1.0, 0.1);
    }
    let predicted = scratch.json("predict t --gpu small.toml --from small.toml");
    assert_eq!(predicted["kernels"][0]["bottleneck"], "l2");
}

#[test]
fn chosen_launches_of_a_text_trace_are_predicted_as_those_of_its_wct() {
    let scratch = with_trace(&[streaming("a", 40), chase(2, 2, 8), special(9)]);
    scratch.ok("import t -o t.wct");
    let predict = |trace| scratch.json(&format!("predict {trace} --cold --kernels 2-3 --from small.toml"));
    assert_eq!(predict("t")["kernels"], predict("t.wct")["kernels"]);
    assert_eq!(column(&predict("t"), "/id"), json!([2, 3]));
}

#[test]
fn loads_that_are_issued_together_make_one_trip() {
    let together = Kernel::new("together", 1, 1, |_, _| {
        let loads = (0..4).map(|line| load(4 + line, 2, GLOBAL + u64::from(line) * 128));
        loads.chain((0..4).map(|line| compute("FADD", 4 + line))).collect()
    });
    let kernels = stored(&with_trace(&[together, chase(3, 2, 5)]))["kernels"].take();
    for (kernel, trips, all_trips, lines) in [(0, 1.0, 1, 4), (1, 5.0, 30, 30)] {
        let profile = &kernels[kernel]["profile"];
        let [at_1024, at_4096] = [4, 5].map(|rung| profile["block"]["cycles"][rung].as_f64().unwrap());
        assert_eq!((at_4096 - at_1024) / 3072.0, trips);
        assert_eq!(profile["trips"], json!({"count": all_trips, "fresh": [all_trips]}));
        assert_eq!(profile["work"]["cached"], json!({"lines": lines, "sectors": 4 * lines}));
        assert_eq!(profile["footprint"]["lines"], lines);
    }
}

#[test]
fn blocks_that_read_the_same_line_are_seen_to_share_it() {
    let shared = Kernel::new("shared", 4, 1, |_, _| vec![load(4, 2, GLOBAL), compute("FADD", 4)]);
    let profile = stored(&with_trace(&[shared]))["kernels"][0]["profile"].take();
    assert_eq!(profile["trips"]["fresh"], json!([1, 1, 2]));
    assert_eq!(
        (&profile["footprint"]["read"], &profile["footprint"]["read_by_blocks"]),
        (&json!(4), &json!(16))
    );
}

#[test]
fn a_calibration_is_written_once_and_refused_for_anything_else() {
    let scratch = with_trace(&[streaming("a", 4), streaming("b", 2)]);
    let mut moved = streaming("a", 4);
    moved.blocks[3][1][0] = load(4, 2, GLOBAL + 4096);
    scratch.trace("u", &[moved, streaming("b", 2)]);
    scratch.ok("import t -o t.wct");
    scratch.ok("import u -o u.wct");
    for (trace, other) in [("t", "u"), ("t.wct", "u.wct")] {
        scratch.write("c", "");
        let line = format!("predict {trace} --set sm.count=1 --calibration c");
        let (first, file) = (scratch.json(&format!("{line} --from a100")), scratch.read("c"));
        assert_eq!(scratch.json(&format!("{line} --from a100")), first);
        assert_eq!(scratch.json(&line), first);
        scratch.refuses(&format!("predict {other} --from a100 --calibration c"), &["c: ", "another trace"]);
        scratch.refuses(&format!("{line} --from h100-sxm"), &["made on a100 with", "h100-sxm has"]);
        scratch.refuses(&format!("{line} --cold"), &["warm caches"]);
        scratch.refuses(&format!("{line} --kernels 2"), &["another choice of kernels"]);
        scratch.refuses(&format!("{line} --json c"), &["is an input"]);
        assert_eq!(scratch.read("c"), file);
    }
}

#[test]
fn a_file_that_is_no_calibration_is_refused_and_kept() {
    let scratch = with_trace(&[streaming("a", 4)]);
    let good = stored(&scratch).to_string();
    let cases = [
        ("notes".into(), "not a calibration"),
        (good[..good.len() / 2].into(), "damaged"),
        (good.replace("[64,1,1]", "[0,1,1]"), "damaged"),
        (r#"{"warpclock_calibration": 3}"#.to_owned(), "format version 3"),
    ];
    for (content, cause) in cases {
        scratch.write("c", &content);
        scratch.refuses("predict t --from h100-sxm --calibration c", &["c: ", cause]);
        assert_eq!(scratch.read("c"), content);
    }
    scratch.refuses("predict t --calibration new", &["--from"]);
    scratch.refuses("predict t --from a100 --calibration new --csv new", &["both"]);
    scratch.refuses("predict t --from a100 --set sm.max_warps=1", &["fits no SM"]);
    assert!(!scratch.path("new").exists());
}

#[test]
fn the_reports_have_each_kernel_and_say_what_is_left_out() {
    let scratch = with_trace(&[streaming("_Z3addPf", 4), streaming("=sum", 2)]);
    let (text, notes) = scratch.run("predict t --gpu h200 --set l2.ways=4 --from h100-sxm --csv r.csv", 0);
    assert_contains(&text, &["2 kernels predicted on h200", "Calibrated on h100-sxm", " add ", "latency"]);
    assert_contains(&notes, &["the model leaves out", "l2.ways"]);
    assert_contains(&scratch.read("r.csv"), &["id,name,cycles,", "cpi_stack.mem_data", "\n2,'=sum,"]);
}

fn version_1() -> Calibration {
    Calibration::load(checkout("tests/cli/calibration-version-1.json")).unwrap()
}

#[test]
fn a_calibration_of_version_1_still_answers() {
    let calibration = version_1();
    let gpu = calibration.simulated_gpu().unwrap();
    let prediction = calibration.predict(&gpu).unwrap();
    assert_eq!((prediction.cycles, prediction.kernels.len()), (78_215, 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn stacks_sum_to_the_cycles_and_slower_memory_never_helps(
        sms in 1..600u32,
        l1 in 32..2048u32,
        l2 in 1..200u32,
        clock in 300..4000u32,
        bandwidth in 2..20_000u32,
        latency in 10..2000u32,
    ) {
        let (calibration, mut gpu) = (version_1(), Gpu::preset("h100-sxm").unwrap());
        let keys = ["sm.count", "l1.size_kib", "l2.size_mib", "sm.clock_mhz", "dram.bandwidth_gb_s", "dram.latency_ns"];
        gpu.set_all(keys.into_iter().zip([sms, l1, l2, clock, bandwidth, latency].map(|value| value.to_string()))).unwrap();
        let kernel = calibration.predict(&gpu).unwrap().kernels.remove(0);
        let parts = kernel.cpi_stack.parts();
        prop_assert!(parts.iter().all(|part| part.1 >= 0.0), "{parts:?}");
        assert_near("the stack", parts.iter().map(|part| part.1).sum(), kernel.cycles as f64, 1e-9);
        gpu.dram.bandwidth_gb_s /= 2.0;
        gpu.dram.latency_ns *= 2.0;
        prop_assert!(calibration.predict(&gpu).unwrap().cycles >= kernel.cycles);
    }
}
