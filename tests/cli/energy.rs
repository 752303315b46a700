//! Energy, power, and the clock under load.

use serde_json::Value;

use crate::common::trace::{GLOBAL, Kernel, compute, load, streaming};
use crate::common::{Scratch, assert_contains, assert_near};

fn repeated(opcode: &str, count: u32) -> Kernel {
    Kernel::new("busy", 4, 16, |_, _| (0..count).map(|step| compute(opcode, 8 + 8 * (step % 8))).collect())
}

/// A GPU of four SMs with no launch overhead, and a trace.
fn with_trace(kernels: &[Kernel]) -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", kernels);
    scratch.write("small.toml", "base = 'h100-sxm'\n[sm]\ncount = 4\n[launch]\nkernel_ns = 0\n");
    scratch
}

fn answer(scratch: &Scratch, command: &str, settings: &str) -> Value {
    let settings: String = settings.split_whitespace().map(|setting| format!(" --set {setting}")).collect();
    scratch.json(&format!("{command} t --gpu small.toml --cold{settings}"))
}

fn figure(scratch: &Scratch, settings: &str, name: &str) -> f64 {
    answer(scratch, "run", settings).pointer(&format!("/kernels/0/{name}")).and_then(Value::as_f64).unwrap()
}

#[test]
fn each_key_scales_its_component() {
    let opcodes = ["FFMA", "IMAD", "IADD3", "DFMA", "HFMA2", "MUFU.EX2", "HMMA.16816.F32", "TEX"];
    let scratch = with_trace(&[Kernel::new("all", 2, 1, |_, _| {
        let loads = (0..16).map(|line| load(4, 2, GLOBAL + (line << 20) + (line << 12)));
        let shared = "ffffffff 1 R6 LDS 1 R2 4 1 0x0 4 0".to_owned();
        opcodes.iter().map(|opcode| compute(opcode, 8)).chain(loads).chain([shared]).collect()
    })]);
    let at_half = "sm.clock_mhz=990 energy.least_voltage=0.01";
    // A setting, another, and the factor between them.
    for (part, before, after, factor) in [
        ("constant", "energy.constant_watts=10", "energy.constant_watts=20", 2.0),
        ("leakage", "energy.cache_mib_watts=1", "energy.cache_mib_watts=2", 2.0),
        ("idle_sm", "energy.idle_sm_watts=1", "energy.idle_sm_watts=2", 2.0),
        ("active_sm", "energy.active_sm_watts=1", "energy.active_sm_watts=2", 2.0),
        ("issue", "energy.instruction_pj=1", "energy.instruction_pj=2", 2.0),
        ("fp32", "energy.fp32_pj=1", "energy.fp32_pj=2", 2.0),
        ("integer", "energy.alu_pj=1 energy.multiply_pj=0", "energy.alu_pj=0 energy.multiply_pj=1", 2.0),
        ("fp64", "energy.fp64_pj=1", "energy.fp64_pj=2", 2.0),
        ("half", "energy.half_pj=1", "energy.half_pj=2", 2.0),
        ("special", "energy.special_pj=1", "energy.special_pj=2", 2.0),
        ("tensor", "energy.tensor_pj=1", "energy.tensor_pj=2", 2.0),
        ("shared", "energy.shared_wavefront_pj=1", "energy.shared_wavefront_pj=2", 2.0),
        ("l1", "energy.texture_pj=1 energy.l1_sector_pj=0", "energy.texture_pj=0 energy.l1_sector_pj=1", 2.0),
        ("l2", "energy.l2_sector_pj=1", "energy.l2_sector_pj=2", 2.0),
        ("links", "energy.link_sector_pj=1", "energy.link_sector_pj=2", 2.0),
        ("dram", "energy.dram_sector_pj=1", "energy.dram_sector_pj=2", 2.0),
        ("fp32", "energy.scale=1", "energy.scale=2", 2.0),
        ("l2", "l2.size_mib=50", "l2.size_mib=200", 2.0),
        ("l2", "energy.l2_reference_mib=50", "energy.l2_reference_mib=25 energy.size_exponent=1", 2.0),
        ("shared", "energy.l1_reference_kib=256", "energy.l1_reference_kib=64", 2.0),
        (
            "fp32",
            &format!("{at_half} energy.voltage_slope=1"),
            &format!("{at_half} energy.reference_mhz=990"),
            4.0,
        ),
    ] {
        let [before_uj, after_uj] =
            [before, after].map(|it| figure(&scratch, it, &format!("energy_uj/{part}")));
        assert!(before_uj > 0.0, "{part} with {before}");
        assert_near(after, after_uj / before_uj, factor, 0.01);
    }
}

#[test]
fn tensor_work_lowers_the_clock_unless_it_is_locked() {
    let scratch = with_trace(&[repeated("HMMA.16816.F32", 64), repeated("FFMA", 64)]);
    let clock = |settings: &str| figure(&scratch, settings, "clock_mhz");
    assert_eq!(clock("clock.tensor_step=0.1 clock.tensor_slope=0"), 1782.0);
    assert_eq!(clock("clock.tensor_step=0 clock.tensor_slope=0.5 clock.least_mhz=1500"), 1500.0);
    assert_eq!([clock("sm.clock_locked=true"), clock("sm.clock_mhz=1900")], [1980.0, 1900.0]);
    let run = answer(&scratch, "run", "");
    let [first, second] = [0, 1].map(|kernel| &run["kernels"][kernel]);
    let expected = 1e3 * first["cycles"].as_f64().unwrap() / first["clock_mhz"].as_f64().unwrap();
    assert_near("the time", first["duration_ns"].as_f64().unwrap(), expected, 0.001);
    assert_eq!(second["clock_mhz"], 1980.0);

    // One warp keeps a sixteenth of the tensor cores busy.
    let light = with_trace(&[Kernel::new("light", 1, 1, |_, _| vec![compute("HMMA.16816.F32", 8); 64])]);
    let clock = |onset| figure(&light, &format!("clock.tensor_onset={onset}"), "clock_mhz");
    assert!(clock(1.0) > clock(0.001));
}

#[test]
fn a_kernel_over_the_power_limit_runs_slower_or_is_noted() {
    let scratch = with_trace(&[repeated("FFMA", 256)]);
    let free = figure(&scratch, "", "watts");
    let limit = format!("clock.limit_watts={}", (free - 4.0).floor());
    for command in ["run", "predict --from small.toml"] {
        let kernel = &answer(&scratch, command, &limit)["kernels"][0];
        let [watts, mhz] = ["watts", "clock_mhz"].map(|name| kernel[name].as_f64().unwrap());
        assert!(
            watts <= free - 4.0 && watts > free - 8.0 && mhz < 1980.0,
            "{command}: {watts} W at {mhz} MHz"
        );
        let locked = answer(&scratch, command, &format!("{limit} sm.clock_locked=true"));
        assert_eq!(locked["kernels"][0]["clock_mhz"], 1980.0);
        assert_contains(&locked["notes"].to_string(), &["passed the power limit", "locked clock"]);
    }
}

#[test]
fn every_report_has_the_energy_and_says_what_it_rests_on() {
    let scratch = with_trace(&[streaming("add", 8)]);
    for command in ["run", "predict --from small.toml", "sweep --vary sm.count=2,4"] {
        let text =
            scratch.ok(&format!("{command} t --gpu small.toml --csv r.csv --html r.html --json r.json"));
        assert_contains(&text, &["µJ", "rest on published figures"]);
        assert_contains(&scratch.read("r.csv"), &["energy_uj.dram", "watts"]);
        assert_contains(&scratch.read("r.html"), &["µJ", "on published figures"]);
        assert_contains(&scratch.read("r.json"), &["on published figures"]);
    }
    assert!(!answer(&scratch, "run", "energy.fitted=true")["notes"].to_string().contains("published"));
    for side in ["a", "b"] {
        scratch.ok(&format!("run t --json {side}.json"));
    }
    assert_contains(&scratch.ok("diff a.json b.json"), &["µJ"]);
}

#[test]
fn a_sweep_finds_the_designs_that_no_other_beats() {
    let scratch = with_trace(&[repeated("FFMA", 256)]);
    // The slower clock saves energy, and the larger L2 only leaks.
    let axes = "--vary sm.clock_mhz=1980,1200 --vary l2.size_mib=5,50 --set energy.constant_watts=0";
    for command in ["sweep", "sweep --model"] {
        let sweep = answer(&scratch, &format!("{command} {axes}"), "");
        let marks =
            Vec::from_iter(sweep["means"].as_array().unwrap().iter().map(|mean| &mean["on_frontier"]));
        assert_eq!(marks, [true, false, true, false], "{command}");
        let get = |name: &str| sweep["points"][0][name].as_f64().unwrap();
        assert_near("the product", get("energy_delay"), get("watts") * get("time_us").powi(2), 1e-6);
    }
}
