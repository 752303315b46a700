//! `validate`.

use serde_json::{Value, json};

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains, assert_near};

pub const RAW: &str = r#"==PROF== Connected to process 7 (./app)
the program's own "output
"ID","Kernel Name","Block Size","Grid Size","gpc__cycles_elapsed.max","gpu__time_duration.sum","dram__bytes_read.sum","lts__t_sectors_srcunit_tex_op_read.sum","lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum","smsp__warps_issue_stalled_wait.sum","smsp__warps_issue_stalled_long_scoreboard.sum"
"","","","","cycle","us","Kbyte","sector","sector","warp","warp"
"0","add(float *)","(64, 1, 1)","(4, 1, 1)","6,000","4.00","1.28","32","8","1,000","9,000"
==WARNING== among the rows
"1","void ns::mul<int>(T1 *)","(64, 1, 1)","(8, 1, 1)","5,250","3.50","2.56","64","40","3,000","7,000"
"#;

fn with_export(export: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("_Z3addPf", 4), streaming("_ZN2ns3mulIiEEvPT_", 8)]);
    scratch.write("m.csv", export);
    scratch
}

fn workload(scratch: &Scratch, options: &str) -> Value {
    scratch.json(&format!("validate t --against m.csv {options}"))["workloads"][0].take()
}

/// A details page of two kernels, each with the same `(label, unit, value)` rows.
pub fn details(rows: &[(&str, &str, &str)]) -> String {
    let mut text = "ID,Kernel Name,Section Name,Metric Name,Metric Unit,Metric Value,Rule Name\n".to_owned();
    for (id, name) in ["add", "mul"].iter().enumerate() {
        for (label, unit, value) in rows {
            text += &format!("\"{id}\",\"{name}\",\"Section\",\"{label}\",\"{unit}\",\"{value}\",\n");
        }
        text += &format!("\"{id}\",\"{name}\",\"SpeedOfLight\",\"\",\"\",\"\",\"SOLBottleneck\"\n");
    }
    text
}

#[test]
fn a_raw_page_is_compared_at_its_own_clock() {
    let scratch = with_export(RAW);
    let workload = workload(&scratch, "");
    let total = &workload["total"];
    let cycles = scratch.json("run t --cold --set sm.clock_mhz=1500")["cycles"].as_f64().unwrap();
    let error = 100.0 * (cycles / 11_250.0 - 1.0);
    assert_eq!(total["cycles"], json!({"simulated": cycles, "measured": 11_250.0, "error": error}));
    assert_eq!(total["l2_hit_rate"], json!({"simulated": 0.0, "measured": 50.0, "error": -50.0}));
    assert_eq!(
        total["dram_read_sectors"],
        json!({"simulated": 96.0, "measured": 120.0, "error": 100.0 * (0.8 - 1.0)})
    );
    assert_eq!(total["warp_states"]["wait"]["measured"], 20.0);
    let gap = total["warp_states"]["wait"]["error"].as_f64().unwrap().abs();
    assert_near("the distance", total["warp_state_distance"].as_f64().unwrap(), gap, 1e-9);
    assert_eq!(workload["kernels"][1]["cycles"]["measured"], 5250.0);
    assert_eq!(self::workload(&scratch, "--set sm.clock_mhz=900")["clock_mhz"], 900.0);
}

#[test]
fn a_details_page_is_read_by_its_labels() {
    let page = details(&[
        ("Elapsed Cycles", "cycle", "5,000"),
        ("Memory Throughput", "%", "21.68"),
        ("Duration", "usecond", "4"),
        ("Memory Throughput", "Mbyte/s", "400"),
        ("L2 Hit Rate", "%", "14.39"),
        ("Function Cache Configuration", "", "CachePreferNone"),
    ]);
    let workload = workload(&with_export(&page), "");
    let measured = |quantity: &str| workload["total"][quantity]["measured"].as_f64().unwrap();
    assert_eq!(
        (measured("cycles"), measured("dram_sectors"), &workload["clock_mhz"]),
        (1e4, 100.0, &json!(1250.0))
    );
    assert_near("the hit rate", measured("l2_overall_hit_rate"), 14.39, 1e-9);
}

#[test]
fn a_duration_alone_is_converted_at_the_gpus_clock() {
    let page = details(&[("gpu__time_duration.sum", "nsecond", "2,000")]);
    assert_eq!(workload(&with_export(&page), "")["total"]["cycles"]["measured"], 2.0 * 3960.0);
}

#[test]
fn an_export_saved_again_gives_the_same_result() {
    let scratch = with_export(RAW);
    let expected = workload(&scratch, "");
    let lines: Vec<_> = RAW.lines().collect();
    let german = RAW
        .replace("\",\"", "\";\"")
        .replace(",000", ".000")
        .replace("5,250", "5.250")
        .replace("3.50", "3,5");
    let bare = RAW.replace("\",\"", "\t").replace(['"'], "").replace(",000", "000");
    let sorted = [lines[2], ",,,,,,", lines[3], lines[6], "", lines[4]].join("\r");
    for variant in [format!("\u{feff}{}", lines[2..].join("\r\n")), german, bare, sorted] {
        scratch.write("m.csv", &variant);
        assert_eq!(workload(&scratch, ""), expected, "{variant}");
    }
}

#[test]
fn caches_are_cold_unless_the_user_or_the_export_says_otherwise() {
    let scratch = with_export(RAW);
    let hits = |options| workload(&scratch, options)["total"]["l2_hit_rate"]["simulated"].as_f64().unwrap();
    assert_eq!([hits(""), hits("--cold"), hits("--warm")], [0.0, 0.0, 100.0 / 3.0]);
    scratch.write("m.csv", format!("==WARNING== Note: Running with uncontrolled GPU caches.\n{RAW}"));
    assert_eq!([hits(""), hits("--cold")], [100.0 / 3.0, 0.0]);
}

#[test]
fn every_page_and_every_age_of_names_gives_the_cycles() {
    let inner = "\"GPU ID\",\"GPU Name\",\"NUMA ID\"\n\"0\",\"Some GPU\",\"0\"\n";
    for export in [
        details(&[("Elapsed Cycles", "cycle", "4,000")]) + inner,
        details(&[("Elapsed Cycles (gpc__cycles_elapsed.max)", "cycle", "4,000 (3,990; 4,000)")]),
        "ID,Kernel Name,gpc__elapsed_cycles_max\n,,cycle\n0,add,\"4,000.00\"\n1,mul,\"4,000.00\"".into(),
        "ID,Function Name,Grid Size,Cycles [cycle]\n0,add,\" 4, 1, 1\",4000\n1,mul,\" 8, 1, 1\",4000".into(),
        ",ID,Kernel Name,gpc__cycles_elapsed.max\n0,NaN,NaN,cycle\n1,0.0,add,4000.0\n2,1.0,mul,4e3".into(),
        "Kernel Name,Invocations,Metric Name,Metric Unit,Minimum,Maximum,Average\n\
         add,3,Elapsed Cycles,cycle,1,9000,4000.00\nmul,1,Elapsed Cycles,cycle,4000,4000,4000"
            .into(),
    ] {
        assert_eq!(workload(&with_export(&export), "")["total"]["cycles"]["measured"], 8000.0, "{export}");
    }
}

#[test]
fn three_digits_after_a_mark_are_read_as_the_file_means_them() {
    let page = |unit, first, second| {
        format!("ID;Kernel Name;gpu__time_duration.sum\n;;{unit}\n0;add;{first}\n1;mul;{second}")
    };
    for export in [
        page("us", "3.648", "1.352"),
        page("us", "3,648", "1,3520"),
        page("ns", "3,648", "1,352"),
        page("ns", "3.648", "1.352"),
    ] {
        let total = &workload(&with_export(&export), "--set sm.clock_mhz=1000")["total"];
        assert_eq!(total["cycles"]["measured"], 5000.0, "{export}");
    }
    with_export(&page("us", "3,648", "1,352"))
        .refuses("validate t --against m.csv", &["m.csv:3:", "decimal mark"]);
}

#[test]
fn a_launch_that_was_not_measured_is_named_and_the_others_are_compared() {
    let scratch = with_export(&RAW.replace("\"5,250\",\"3.50\"", "\"nan\",\"(!) nan\""));
    let result = scratch.json("validate t --against m.csv");
    assert_eq!(result["workloads"][0]["total"]["cycles"]["measured"], 6000.0);
    assert_contains(&result["notes"].to_string(), &["ID 1, void ns::mul<int>"]);
}

#[test]
fn a_damaged_export_is_refused_with_its_line() {
    for (export, parts) in [
        (RAW.replace("5,250", "5,25"), ["m.csv:7:", "spreadsheet"]),
        (RAW.replace("6,000", "#VALUE!"), ["m.csv:5:", "gpc__cycles_elapsed.max: `#VALUE!` is not a number"]),
        (RAW.replace("\"us\"", "\"weeks\""), ["m.csv:4:", "unknown unit"]),
        (RAW[..RAW.len() - 4].into(), ["m.csv:7:", "cut short"]),
        (RAW.replace("\"1\",", "\"0\","), ["m.csv:7:", "ID 0 is used for two launches"]),
        (details(&[("L2 Hit Rate", "%", "1")]), ["m.csv", "neither cycles nor a duration"]),
        ("==ERROR== No permission\n".into(), ["m.csv", "ncu --csv"]),
        (RAW.replace("(64, 1, 1)", "(32, 1, 1)"), ["m.csv", "no kernel has the name, grid and block"]),
    ] {
        with_export(&export).refuses("validate t --against m.csv", &parts);
    }
    with_export(RAW).refuses("validate t --against m.csv --csv m.csv", &["is an input"]);
    with_export(RAW).refuses("validate t --against absent.csv", &["absent.csv"]);
}

#[test]
fn kernels_without_a_partner_are_named_and_not_counted() {
    let scratch = with_export(&RAW.replace("add(float *)", "fill(int *)"));
    let text = scratch.ok("validate t --against m.csv --cold --csv r.csv");
    assert_contains(
        &text,
        &["1 kernel paired", "5,250", "only in the trace", "kernel 1: add", "ID 0: fill(int *)"],
    );
    let rows = scratch.read("r.csv");
    assert_contains(
        &rows,
        &["cycles.simulated,", "t,h100-sxm,2,1,_ZN", "t,h100-sxm,1,,_Z3addPf,,", "t,h100-sxm,,0,fill"],
    );
}

#[test]
fn a_folder_of_traces_is_summed_up() {
    let scratch = with_export(RAW);
    scratch.trace("all/text", &[streaming("_Z3addPf", 4)]);
    scratch.write("all/text/ncu.csv", RAW);
    scratch.trace("all/unmeasured", &[streaming("k", 1)]);
    scratch.ok("import t -o all/packed.wct");
    scratch.write("all/packed.csv", RAW);
    let result = scratch.json("validate all --cold");
    let [packed, text] = [0, 1].map(|index| &result["workloads"][index]);
    assert_eq!((&packed["name"], &text["name"]), (&json!("packed"), &json!("text")));
    assert_eq!(packed["total"], workload(&scratch, "")["total"]);
    let errors = [packed, text].map(|workload| workload["total"]["cycles"]["error"].as_f64().unwrap().abs());
    assert_eq!(result["mean_error"], (errors[0] + errors[1]) / 2.0);
    assert_eq!(scratch.json("validate all/text --cold")["workloads"][0], *text);

    scratch.write("all/packed.csv", "nonsense");
    let (table, messages) = scratch.run("validate all --cold", 2);
    assert_contains(&table, &["text on h100-sxm"]);
    assert_contains(&messages, &["unmeasured has no export", "packed.csv"]);
}

#[test]
fn the_only_wct_of_a_folder_takes_the_export_beside_it() {
    let scratch = with_export(RAW);
    scratch.write("all/app/ncu.csv", RAW);
    scratch.ok("import t -o all/app/trace.wct");
    let expected = workload(&scratch, "");
    for arguments in ["all", "all/app", "all/app/trace.wct", "all/app --against m.csv"] {
        let result = scratch.json(&format!("validate {arguments} --cold"));
        assert_eq!(result["workloads"][0]["total"], expected["total"], "{arguments}");
    }
}
