//! What a program sees of the runtime, and what its trace holds.

use std::fs;

use warpclock::import::{self, ImportOptions};
use warpclock::trace::Command;

use super::common::{Scratch, assert_contains, assert_near};
use super::{case, launches};

#[test]
#[ignore = "needs nvcc"]
fn a_program_sees_the_described_gpu_and_sizes_its_grid_for_it() {
    let scratch = Scratch::new();
    let said = scratch.ok(&case("", "device"));
    assert_eq!(
        said,
        "h100-sxm sm_90 132 SMs 1980000 kHz 80 GiB L2 50 shared 232448+1024 threads 2048 clusters 1 blocks 5\n"
    );
    let (said, notes) = scratch.run(&case("--gpu rtx3070 --set sm.count=7", "device"), 0);
    assert_contains(
        &said,
        &["sm_86 7 SMs", "8 GiB L2 4 shared 101376+1024 threads 1536 clusters 0 blocks 2"],
    );
    assert_contains(&notes, &["its PTX was compiled for sm_86"]);
    assert_eq!(launches(&scratch)[0]["grid"], serde_json::json!([7, 1, 1]));
}

#[test]
#[ignore = "needs nvcc"]
fn memory_of_every_kind_textures_and_tensor_maps_work() {
    for name in ["memory", "textures", "tensor_map"] {
        assert_eq!(Scratch::new().ok(&case("", name)), "");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn what_a_gpu_refuses_is_refused_with_the_reason() {
    let (_, notes) = Scratch::new().run(&case("", "refusals"), 0);
    assert_contains(
        &notes,
        &[
            "cudaErrorInvalidConfiguration: kernel add",
            "its launch bounds allow 128 threads",
            "516 bytes are asked for",
        ],
    );
}

/// For each launch of `t.wct`, the launches that it must wait for directly.
fn dependences(scratch: &Scratch) -> Vec<Vec<usize>> {
    let trace = import::open(scratch.path("t.wct"), &ImportOptions::default()).unwrap();
    let launch = |position: usize| match trace.commands()[position] {
        Command::Launch(index) => Some(index),
        _ => None,
    };
    let after = |position| {
        let mut after =
            Vec::from_iter(trace.order(position).after.iter().filter_map(|&before| launch(before as usize)));
        after.sort();
        after
    };
    (0..trace.commands().len()).filter(|&position| launch(position).is_some()).map(after).collect()
}

#[test]
#[ignore = "needs nvcc"]
fn the_trace_has_the_dependences_of_streams_events_and_graphs() {
    let scratch = Scratch::new();
    scratch.ok(&case("", "streams"));
    assert_eq!(dependences(&scratch), [vec![], vec![], vec![0, 1]]);
    let trace = import::open(scratch.path("t.wct"), &ImportOptions::default()).unwrap();
    let commands = trace.commands();
    assert!(
        matches!(commands, [Command::Fill { bytes: 128, .. }, .., Command::CopyBack { bytes: 4, .. }]),
        "{commands:?}"
    );
    scratch.ok(&case("", "graphs"));
    assert_eq!(dependences(&scratch)[..6], [vec![], vec![0], vec![0], vec![1, 2], vec![3], vec![3]]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_trace_is_the_same_bytes_on_every_run_and_thread_count() {
    let scratch = Scratch::new();
    for name in ["memory", "timed"] {
        let [one, three] = ["--threads 1", "--threads 3"].map(|threads| {
            let said = scratch.ok(&case(threads, name));
            (said, fs::read(scratch.path("t.wct")).unwrap())
        });
        assert!(one == three, "{name}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn events_give_the_simulated_time() {
    let scratch = Scratch::new();
    let [fast, slow] = ["", "--set launch.kernel_ns=50000"].map(|gpu| {
        let measured: f64 = scratch.ok(&case(gpu, "timed")).trim().parse().unwrap();
        let simulated =
            scratch.json(&format!("run t.wct {gpu}"))["kernels"][1]["duration_ns"].as_f64().unwrap();
        assert_near("the time between the events", measured, simulated, 0.01);
        measured
    });
    assert!(slow > fast + 40_000.0);
    assert_contains(&scratch.run(&case("", "timer"), 0).1, &["a deterministic count, not a time"]);
}

#[test]
#[ignore = "needs nvcc"]
fn output_and_exit_status_pass_through() {
    let scratch = Scratch::new();
    let (said, report) = scratch.run(&case("", "printing"), 7);
    assert_eq!(said, "before\nmeanwhile\ndevice 1\nafter\n");
    assert_contains(&report, &["1 kernel for h100-sxm", "warp instructions in", "wrote: t.wct"]);
}

#[test]
#[ignore = "needs nvcc"]
fn all_launches_are_executed_and_only_the_chosen_recorded() {
    let scratch = Scratch::new();
    scratch.ok(&case("--kernels 3", "streams"));
    let recorded = launches(&scratch);
    assert!(recorded.len() == 1 && recorded[0]["name"].as_str().unwrap().contains("twice"));
    scratch.refuses(&case("--kernels 4", "streams"), &["there is no kernel 4: the program made 3"]);
    assert_eq!(launches(&scratch).len(), 1);
}
