//! `run`, `info` and `import`.

use serde_json::{Value, json};

use crate::common::trace::{Kernel, streaming};
use crate::common::{Scratch, assert_contains, assert_near};

fn three_kernels() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .trace("t", &[streaming("_Z3addPf", 4), streaming("_ZN2ns3mulIiEEvPT_", 8), streaming("plain", 2)]);
    scratch
}

/// One field of each kernel.
pub fn column(result: &Value, pointer: &str) -> Value {
    result["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kernel| kernel.pointer(pointer).unwrap().clone())
        .collect()
}

fn without_host(mut result: Value) -> Value {
    result.as_object_mut().unwrap().remove("host");
    result["origin"]["trace"].take();
    result
}

#[test]
fn the_json_adds_up() {
    let result = three_kernels().json("run t --cold --threads 2");
    assert_eq!((&result["warp_instructions"], &result["host"]["threads"]), (&json!(112), &json!(2)));
    assert_eq!(column(&result, "/l1/load_sectors"), json!([32, 64, 16]));
    assert_eq!(column(&result, "/l2/read_sectors"), json!([32, 64, 16]));
    let mut cycles = 0;
    for kernel in result["kernels"].as_array().unwrap() {
        let stack: f64 = kernel["cpi_stack"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
        assert_near("the CPI stack", stack, kernel["cycles"].as_f64().unwrap(), 1e-6);
        cycles += kernel["cycles"].as_u64().unwrap();
    }
    assert_eq!(result["cycles"], cycles);
}

#[test]
fn the_text_names_the_gpu_and_the_kernels_as_people_know_them() {
    let scratch = three_kernels();
    let text = scratch.ok("run t --gpu h200");
    assert_contains(
        &text,
        &["3 kernels on h200 at 1980 MHz", " add ", " ns::mul<int> ", "occupancy", "p99", "launch "],
    );
    assert!(!text.contains("SM-to-SM") && !text.contains("Costliest"), "{text}");
    assert_contains(&scratch.ok("run t --detail"), &["Costliest instructions of kernel 3, plain", "LDG.E"]);
}

#[test]
fn the_csv_has_the_figures_of_the_json() {
    let scratch = three_kernels();
    let result = scratch.json("run t --detail --csv r.csv");
    let mut reader = csv::Reader::from_path(scratch.path("r.csv")).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    for title in ["cycles", "l2.read_hits", "cpi_stack.mem_data", "miss_latency.p50"] {
        let cells: Value =
            rows.iter().map(|row| serde_json::from_str::<Value>(&row[title]).unwrap()).collect();
        assert_eq!(cells, column(&result, &format!("/{}", title.replace('.', "/"))), "{title}");
    }
}

#[test]
fn the_default_gpu_is_the_traces_generation() {
    let scratch = Scratch::new();
    for (architecture, name) in
        [(61, "v100"), (75, "rtx2060"), (87, "rtx3070"), (100, "b200"), (130, "rtx5070")]
    {
        let mut kernel = streaming("k", 1);
        kernel.architecture = architecture;
        scratch.trace("t", &[kernel]);
        assert_eq!(scratch.json("run t")["gpu"], name);
    }
}

#[test]
fn the_newest_generation_picks_the_default_gpu() {
    let scratch = Scratch::new();
    let kernel = |architecture| Kernel { architecture, ..streaming("k", 1) };
    scratch.trace("t", &[kernel(80), kernel(86), kernel(75)]);
    scratch.ok("import t -o t.wct");
    for command in ["run t", "run t.wct", "cache t", "predict t --from a100", "sweep t --vary l2.ways=8"] {
        assert_eq!(scratch.json(command)["origin"]["gpu"]["name"], "rtx3070", "{command}");
    }
}

#[test]
fn kernels_selects_launches() {
    let scratch = three_kernels();
    assert_eq!(column(&scratch.json("run t --kernels 3,1-1"), "/id"), json!([1, 3]));
    for list in ["0", "3-2", "x", "1,,2"] {
        scratch.refuses(&format!("run t --kernels {list}"), &["--kernels"]);
    }
    scratch.refuses("run t --kernels 4", &["4"]);
}

#[test]
fn caches_stay_warm_unless_cold() {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("k", 4), streaming("k", 4)]);
    assert_eq!(column(&scratch.json("run t"), "/dram/read_sectors"), json!([32, 0]));
    assert_eq!(column(&scratch.json("run t --cold"), "/dram/read_sectors"), json!([32, 32]));
}

#[test]
fn info_lists_launches_and_copies() {
    let scratch = three_kernels();
    scratch.write("t/kernelslist.g", format!("MemcpyHtoD,0x1000,4096\n{}", scratch.read("t/kernelslist.g")));
    let info = scratch.json("info t");
    assert_eq!(column(&info, "/warp_instructions"), json!([32, 64, 16]));
    assert_eq!(column(&info, "/static_instructions"), json!([4, 4, 4]));
    assert_contains(
        &scratch.ok("info t"),
        &["3 kernels for sm_90: 112 warp instructions, 4,096 bytes copied"],
    );
}

#[test]
fn an_imported_trace_gives_the_same_result() {
    let scratch = three_kernels();
    std::fs::rename(scratch.path("t"), scratch.path("mes traces é")).unwrap();
    scratch.ok("import 'mes traces é' -o t.wct");
    assert_eq!(without_host(scratch.json("run t.wct")), without_host(scratch.json("run 'mes traces é'")));
    assert_eq!(
        without_host(scratch.json("info t.wct")),
        without_host(scratch.json("info 'mes traces é/kernelslist.g'"))
    );
    scratch.refuses("import t.wct -o t.wct", &["is an input"]);
    scratch.refuses("run . --json t.wct", &["is an input"]);
}

#[test]
fn bad_usage_exits_with_2() {
    let scratch = three_kernels();
    scratch.refuses("run absent", &["absent"]);
    scratch.refuses("run t --threads 0", &["--threads"]);
    scratch.refuses("run t --gpu h100", &["did you mean `h100-sxm`?"]);
    scratch.refuses("", &["Usage"]);
}

#[test]
fn each_commands_help_starts_with_its_line_in_the_list() {
    let scratch = Scratch::new();
    let help = scratch.ok("--help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> =
        listed.map_while(|line| line.trim().split_once(' ').filter(|parts| parts.0 != "help")).collect();
    assert!(commands.len() >= 7, "{help}");
    for (name, summary) in commands {
        assert_eq!(scratch.ok(&format!("{name} -h")).lines().next(), Some(summary.trim()));
    }
}
