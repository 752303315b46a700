//! What a run says of each instruction, and of the units' peaks.

use serde_json::{Value, json};

use crate::common::trace::{GLOBAL, Kernel, compute, load, streaming};
use crate::common::{Scratch, assert_contains, assert_near};

/// A coalesced load, one with a stride of 64 bytes, a shared load without conflicts, and one with eight ways.
fn wasteful() -> Kernel {
    let shared = |stride| format!("ffffffff 1 R6 LDS 1 R2 4 1 0x7e0000000000 {stride} 0");
    let strided = format!("ffffffff 1 R5 LDG.E 1 R2 4 1 {GLOBAL:#x} 64 0");
    let code = |_, _| vec![load(4, 2, GLOBAL), strided.clone(), shared(4), shared(32), compute("FADD", 5)];
    Kernel { shared_bytes: 1024, ..Kernel::new("k", 3, 2, code) }
}

#[test]
fn uncoalesced_accesses_and_bank_conflicts_are_counted_by_instruction() {
    let scratch = Scratch::new();
    scratch.trace("t", &[wasteful()]);
    let result = scratch.json("run t --detail --html r.html");
    let figures = |at: usize| {
        let keys = ["sectors", "excess_sectors", "wavefronts", "excess_wavefronts"];
        keys.map(|key| result["kernels"][0]["instructions"][at][key].as_u64().unwrap_or(0) / 6)
    };
    assert_eq!([0, 1, 2, 3].map(figures), [[4, 0, 0, 0], [32, 28, 0, 0], [0, 0, 1, 0], [0, 0, 8, 7]]);
    for text in
        [scratch.ok("run t --detail"), scratch.read("r.html").replace(" s", ".0 s").replace(" p", ".0 p")]
    {
        assert_contains(
            &text,
            &["Wasted accesses", "uncoalesced", "32.0 sectors", "bank conflicts", "8.0 passes"],
        );
    }
}

#[test]
fn a_long_run_keeps_no_detail_for_each_launch_and_its_page_has_the_sums() {
    let scratch = Scratch::new();
    scratch.trace("t", &[wasteful()]);
    scratch.write("t/kernelslist.g", "kernel-1.traceg\n".repeat(150));
    let result = scratch.json("run t --html r.html");
    assert_eq!(
        (result["kernels"][0].get("instructions"), &result["origin"]["options"]["detail"]),
        (None, &json!(false))
    );
    assert_contains(&scratch.read("r.html"), &[">900<", "32 sectors", ">25,200<"]);
    assert_ne!(
        scratch.json("run t --kernels 1-100 --html r.html")["kernels"][99]["instructions"],
        Value::Null
    );
}

#[test]
fn cycles_by_line_stand_beside_the_source() {
    let scratch = Scratch::new();
    let numbered = |line: &str| match line.split(' ').next() {
        Some("0000") => format!("2 {line}\n"),
        Some("0010" | "0020" | "0030") => format!("3 {line}\n"),
        _ => format!("{}\n", line.replace("lineinfo = 0", "lineinfo = 1")),
    };
    scratch.write("kernel-1.traceg", String::from_iter(streaming("k", 1).text(1).lines().map(numbered)));
    scratch.write("k.cu", "__global__ void k() {\r\n\tfloat x = in[i < 9];\r\n\tout[i] = x + x;\r\n}\r\n");
    let result = scratch.json("run kernel-1.traceg --source k.cu --html r.html");
    assert_eq!(result["kernels"][0]["instructions"][1]["source"], "    out[i] = x + x;");
    assert_contains(&scratch.read("r.html"), &["by line of source", "    float x = in[i &lt; 9];"]);
    scratch.refuses("run kernel-1.traceg --source absent.cu", &["absent.cu"]);
}

#[test]
fn the_work_of_each_pipe_is_in_the_text_the_csv_and_the_page() {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("k", 50)]);
    assert_contains(
        &scratch.ok("run t --cold --csv r.csv --html r.html"),
        &["shares of peak", "fp32", "3,200"],
    );
    assert_contains(&scratch.read("r.html"), &["the FP32 pipe", ">3.2k<", "Roofline", "fp32, 66.9T/s"]);
    scratch.ok("sweep t --vary sm.count=1,2 --csv s.csv");
    for file in ["r.csv", "s.csv"] {
        assert_contains(
            &scratch.read(file),
            &["pipes.fp32.operations", "pipes.fp32.peak_share", ",100,3200,"],
        );
    }
}

#[test]
fn a_saturated_dram_is_near_its_peak() {
    let scratch = Scratch::new();
    // Enough rows that each channel has about as many.
    scratch.trace("t", &[streaming("k", 8192)]);
    let kernel = scratch.json("run t --cold --set dram.bandwidth_gb_s=5")["kernels"][0].take();
    assert_near("DRAM's share", kernel["peak_shares"]["dram"].as_f64().unwrap(), 0.85, 0.18);
    assert!(kernel["peak_shares"]["issue"].as_f64().unwrap() < 0.01);
}
