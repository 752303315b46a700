//! Outputs compile without a warning, and give the original's results when their machine code is executed.
//! Each program checks itself against its host's own computation.

use std::fs;

use warpclock::clusterize::Options;

use super::common::cuda::nvcc;
use super::common::{Scratch, assert_contains};
use super::{REWRITABLE, forced, program, rewritten};

/// A GPU of a few SMs, which each cluster size leaves with a few resident clusters.
const SMALL_GPU: &str = "--set sm.count=8 --set interconnect.gpcs=1";

/// A scratch folder with the programs' header and `source` as `app.cu`. The corpus's four programs have no
/// switch for their size, so it is cut in the text.
fn shrunk(source: Vec<u8>) -> Scratch {
    let (scratch, source) = (Scratch::new(), String::from_utf8(source).unwrap());
    let harness = fs::read_to_string(program("harness").with_extension("h")).unwrap();
    scratch.write("harness.h", harness.replace("#define SMALLER 1", "#define SMALLER 100"));
    let cuts = [
        ("N = 1 << 23", "N = 100003"),
        ("N = 512", "N = 96"),
        ("BLOCKS = 2048", "BLOCKS = 53"),
        ("BLOCKS = 448", "BLOCKS = 43"),
    ];
    scratch.write("app.cu", cuts.iter().fold(source, |source, (from, to)| source.replace(from, to)));
    scratch
}

fn build(name: &str, options: &Options, architecture: &str) -> Scratch {
    eprintln!("{name} with {options:?}");
    let scratch = shrunk(rewritten(program(name), options).output);
    let flags = format!("-arch={architecture} -cudart shared -Werror all-warnings");
    nvcc(&scratch.path("app.cu"), &flags, &scratch.path("app"));
    scratch
}

/// Runs what was built, and gives the number of its launches that had clusters.
fn clustered_launches(scratch: &Scratch, gpu: &str, size: &str) -> usize {
    assert_contains(&scratch.ok(&format!("trace {gpu} -o t.wct app -- {size}")), &["PASS"]);
    let info = scratch.json("info t.wct");
    let launches = info["kernels"].as_array().unwrap().iter();
    launches.filter(|launch| launch["cluster"] != serde_json::json!([1, 1, 1])).count()
}

/// Forces each program with one of the three cluster sizes, or with all if `WARPCLOCK_ALL_SIZES` is set.
fn forced_outputs_pass(names: &[&str]) {
    let all_sizes = std::env::var_os("WARPCLOCK_ALL_SIZES").is_some();
    for (turn, name) in names.iter().enumerate() {
        for (_, size) in [2, 4, 8].into_iter().enumerate().filter(|(at, _)| *at == turn % 3 || all_sizes) {
            let scratch = build(name, &forced(Some(size)), "sm_90");
            for gpu in [SMALL_GPU, "--set sm.count=32 --set interconnect.gpcs=2"] {
                assert_eq!(clustered_launches(&scratch, gpu, "100003"), 1);
            }
        }
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_corpus_programs_give_their_results() {
    forced_outputs_pass(&REWRITABLE[..4]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_other_styles_give_their_results() {
    forced_outputs_pass(&REWRITABLE[4..]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_original_kernel_runs_where_clusters_cannot_or_would_not_pay() {
    assert_eq!(
        clustered_launches(&build("macro_sketch", &Options::default(), "sm_90"), SMALL_GPU, "1000"),
        0
    );
    let hopper = build("stencil_halo", &forced(None), "sm_90");
    assert_eq!(clustered_launches(&hopper, "--set cluster.max_size=1", ""), 0);
    let older = build("joint_image", &forced(None), "sm_75");
    for gpu in ["--gpu rtx2060", "--gpu h100-sxm"] {
        assert_eq!(clustered_launches(&older, gpu, ""), 0);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn verification_keeps_a_regrouped_sum_that_is_faster() {
    let source = fs::read_to_string(program("shuffle_sum")).unwrap();
    // Terms that round, a check that leaves the sum to the comparison, and enough warps to contend.
    let changes = [
        ("sum += terms[i]", "sum += terms[i] / 3"),
        ("holds(dResult, &expected, 1)", "true"),
        ("n / 700", "400"),
    ];
    let scratch = shrunk(changes.iter().fold(source, |source, (from, to)| source.replace(from, to)).into());
    let report = scratch.json("clusterize app.cu --verify --reorder-sums -o out.cu");
    let kernel = &report["kernels"][0];
    assert!(
        kernel["changed"] == true && kernel["verification"]["simulated_gain"].as_f64() > Some(1.0),
        "{report}"
    );
    assert_contains(&scratch.read("out.cu"), &["total_cluster_launch"]);
}

/// Stands in for the executor: the rewrite leaves `result` in a buffer, and takes `us`.
struct Scripted {
    result: u8,
    us: f64,
}

impl warpclock::clusterize::Runner for Scripted {
    fn run(
        &mut self,
        source: &std::path::Path,
        inspect: &mut dyn FnMut(u64, &[u8]),
    ) -> warpclock::Result<Vec<(String, f64)>> {
        let is_rewrite = fs::read_to_string(source).unwrap().contains("_cluster_launch");
        inspect(0x1000, &[0, 0, if is_rewrite { self.result } else { 1 }, 0]);
        Ok(vec![if is_rewrite && self.us > 0.0 {
            ("clustered".into(), self.us)
        } else {
            ("plain".into(), 10.0)
        }])
    }
}

#[test]
fn verification_drops_a_rewrite_that_is_wrong_slower_or_never_run() {
    let gpu = warpclock::gpu::Gpu::preset("h100-sxm").unwrap();
    for (result, us, force, remark) in [
        (1, 5.0, false, None),
        (1, 11.0, true, None),
        (1, 11.0, false, Some("it does not pay")),
        (2, 5.0, true, Some("its results differ from the original's, from byte 2")),
        (1, 0.0, false, Some("never launched the rewrite")),
    ] {
        let (options, runner) = (Options { force, ..Options::default() }, &mut Scripted { result, us });
        let done = warpclock::clusterize::clusterize_verified(
            program("hist_large"),
            &gpu,
            None,
            &options,
            Some(runner),
        )
        .unwrap();
        assert_eq!((done.report.changed(), done.output != done.input), (remark.is_none(), remark.is_none()));
        assert_contains(&done.report.kernels[0].remarks.join("\n"), remark.as_slice());
    }
}
