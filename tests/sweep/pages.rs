//! The HTML reports, as text and in a browser.

use serde_json::json;
use warpclock::gpu::Gpu;
use warpclock::report::html;
use warpclock::results::{Activity, CpiStack, InstructionResult, KernelResult, Latency, RunResult};

use crate::common::assert_contains;
use crate::{browser, two_traces};

const MARKUP_NAME: &str = r#"</td></script><b id="made">k<int>&amp;"'"#;

/// A launch that waits for DRAM for `1000 + id` of its `2000 + id` cycles.
pub fn launch(id: usize, name: &str) -> KernelResult {
    let waiting = 1000.0 + id as f64;
    let load = CpiStack { base: 100.0, mem_data: waiting, ..CpiStack::default() };
    let mut launch = KernelResult {
        id,
        name: name.into(),
        grid: [64, 1, 1],
        block: [128, 1, 1],
        cycles: 2000 + id as u64,
        clock_mhz: 1000.0,
        start_ns: 20_000.0 * id as f64,
        duration_ns: 2000.0 + id as f64,
        warp_instructions: 6400,
        cpi_stack: CpiStack { com_data: 300.0, launch: 600.0, ..load },
        miss_latency: Latency {
            count: 30,
            mean: 400.0,
            histogram: vec![(255, 20), (767, 10)],
            ..Latency::default()
        },
        instructions: vec![InstructionResult {
            pc: 0x70,
            opcode: "LDG.E".into(),
            line: Some(12),
            executions: 256,
            cpi_stack: load,
            ..InstructionResult::default()
        }],
        activity: vec![Activity {
            start: 0,
            cycles: 1400,
            instructions: 6400,
            l2_sectors: 900,
            dram_sectors: 300,
        }],
        ..KernelResult::default()
    };
    launch.memory_stalls.dram = waiting;
    launch
}

pub fn run_page(kernels: Vec<KernelResult>) -> String {
    let result = RunResult { kernels, ..RunResult::default() };
    html::run::page(MARKUP_NAME, &Gpu::preset("h100-sxm").unwrap(), &result, &[MARKUP_NAME.into()])
}

#[test]
fn the_first_sentence_names_the_largest_part_of_the_bar_and_no_bottleneck() {
    let page = run_page(vec![launch(0, "_Z6vecAddPfS_i")]);
    let sentence =
        "Memory data is the largest part of the CPI stack: 50.0% of the cycles wait for data from memory";
    assert_contains(&page, &[sentence, "most of all from DRAM.", "warpclock explain", ">vecAdd<"]);
    assert!(!page.contains("bottleneck"));

    // The two memory parts together are larger, but neither is.
    let cpi_stack = CpiStack { mem_data: 600.0, mem_struct: 600.0, sync: 800.0, ..CpiStack::default() };
    let page = run_page(vec![KernelResult { cpi_stack, ..launch(0, "k") }]);
    assert_contains(&page, &["Synchronisation is the largest part of the CPI stack: 40.0%"]);
}

#[test]
fn a_run_without_kernels_or_without_cycles_has_a_page() {
    assert!(run_page(Vec::new()).contains("No kernel was simulated."));
    assert!(!run_page(vec![KernelResult::default()]).contains("NaN"));
}

#[test]
#[ignore = "needs chromium"]
fn ten_thousand_kernels_page_sort_and_filter_and_their_names_stay_text() {
    let name = |id| if id == 7777 { MARKUP_NAME.into() } else { format!("kernel_{id}") };
    let page = run_page((1..=10_000).map(|id| launch(id, &name(id))).collect());
    assert!(page.len() < 16 << 20 && !page.contains(MARKUP_NAME));
    let script = r##"
        const column = (index) => $$("#launches tbody tr").map((row) => row.cells[index].textContent);
        const seen = { sections: $$("h2").map((h) => h.textContent), title: $("h1").textContent };
        seen.rows = column(0).length;
        $("#launches [data-step='1']").click();
        seen.second = [column(0)[0], $("#launches output").textContent];
        $$("#launches th").find((th) => th.textContent === "Cycles").click();
        seen.longest = column(0).slice(0, 2);
        $("#launches input").value = "K<INT>";
        $("#launches input").dispatchEvent(new Event("input"));
        seen.found = column(1);
        $("#kernels a").click();
        seen.opened = $$("details[open] summary code").map((code) => code.textContent);
        seen.made = $$("#made").length;
        seen.painted = getComputedStyle($("#kernels .bar")).backgroundImage.startsWith("linear-gradient");
        seen.fits = document.documentElement.scrollWidth <= innerWidth;
        return seen;"##;
    let seen = browser::evaluate(&page, script);
    let expected = json!({
        "sections": ["Cycles", "Kernels", "Peaks", "Instructions", "Activity", "Memory", "Energy", "Kernel details", "Launches"],
        "title": MARKUP_NAME, "rows": 25, "second": ["26", "26–50 of 10000"], "longest": ["10000", "9999"],
        "found": [MARKUP_NAME], "opened": ["kernel_10000"], "made": 0, "painted": true, "fits": true,
    });
    assert_eq!(seen, expected);
}

#[test]
#[ignore = "needs chromium"]
fn a_simulated_run_has_every_section() {
    let scratch = two_traces();
    let script = r##"return [$$("h2").length, $$("#activity .full .area").length, $$("#memory .half .area").length,
        $$("#instructions td").some((cell) => cell.textContent.startsWith("LDG.E"))];"##;
    let seen = browser::evaluate(&scratch.ok("run a --cold --html -"), script);
    assert_eq!(seen, json!([10, 3, 1, true]));
}

#[test]
#[ignore = "needs chromium"]
fn a_sweep_draws_a_line_for_each_trace_and_other_setting_and_names_stay_text() {
    let scratch = two_traces();
    let name = "=1+<b id=made>";
    std::fs::rename(scratch.path("b"), scratch.path(name)).unwrap();
    let axes = "--vary sm.count=1,4,16 --vary sm.scheduler=oldest,youngest";
    let page = scratch.ok(&format!("sweep a '{name}' {axes} --csv s.csv --html -"));
    assert_contains(&scratch.read("s.csv"), &[&format!("\n'{name},")]);
    assert_contains(&page, &["The fastest design, sm.count=16", "the slowest, sm.count=1,"]);
    let script = r##"return [$$(".half").slice(-3).map((plot) => plot.querySelectorAll(".data .line").length),
        $$("#points tbody tr").length, $("#points tbody tr:last-child td").textContent, $$("#made").length];"##;
    let seen = browser::evaluate(&page, script);
    assert_eq!(seen, json!([[4, 6, 1], 12, name, 0]));
}

#[test]
#[ignore = "needs chromium"]
fn a_validation_plots_its_launches_and_lists_those_without_a_partner() {
    let scratch = two_traces();
    let cycles = scratch.json("run a --cold")["kernels"][0]["cycles"].as_u64().unwrap();
    let header = "\"ID\",\"Kernel Name\",\"gpc__cycles_elapsed.max\"\n\"\",\"\",\"cycle\"";
    scratch.write("ncu.csv", format!("{header}\n\"0\",\"first\",\"{}\"\n", 2 * cycles));
    let page = scratch.ok("validate a --against ncu.csv --cold --html -");
    assert_contains(&page, &["off by -50.0%"]);
    let script =
        r##"return [$$(".half .data circle").length, $("#not-compared td:last-child").textContent];"##;
    let seen = browser::evaluate(&page, script);
    assert_eq!(seen, json!([1, "second"]));
}

#[test]
#[ignore = "needs chromium"]
fn a_prediction_sets_each_launch_beside_its_simulation() {
    let page = two_traces().ok("predict a --from h100-sxm --html -");
    assert_contains(&page, &[": 1 times as fast."]);
    let script = r##"return $$("#launches > .table tbody tr").map((row) =>
        [row.cells[1].textContent, row.cells[4].textContent, row.querySelectorAll(".bar").length]);"##;
    let seen = browser::evaluate(&page, script);
    assert_eq!(seen, json!([["first", "1.00", 2], ["second", "1.00", 2]]));
}
