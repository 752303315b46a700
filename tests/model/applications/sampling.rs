//! Totals that are estimated from some of the launches.

use super::*;
use crate::common::{assert_contains, assert_near};

const SMALL: &str = "sm.count=2 l2.slices=2 l2.size_mib=0.0625 dram.channels=2";

/// Launches of one name and shape, which differ in length and in whether their data is in the L2. The longest
/// kind is rare.
fn alike(launches: u64) -> MemoryTrace {
    let kinds = [(0, 2), (1, 2), (2, 9), (3, 300)].map(|(n, lines)| reader(0, buffer(n), 2, lines));
    let kind = |n: u64| {
        [55, 80, 98].partition_point(|&bound| bound < (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % 100)
    };
    let add = |trace: MemoryTrace, n: u64| {
        if n.is_multiple_of(100) { trace.copy(buffer(0), 256) } else { trace }.launch(kinds[kind(n)].clone())
    };
    (0..launches).fold(MemoryTrace::new(), add)
}

#[test]
fn the_estimate_lies_in_its_interval_and_repeats_on_any_threads() {
    let scratch = Scratch::new();
    let trace = stored(&scratch, &alike(1500));
    let whole = run(&*trace, SMALL, Options::default());
    let mut last = 0;
    for percent in [5.0, 1.0] {
        let part = run(&*trace, SMALL, Options { sample: Some(percent), ..Options::default() });
        let sampling = part.sampling.clone().unwrap();
        assert!(
            sampling.error_percent <= percent && (last + 1..150).contains(&sampling.simulated),
            "{sampling:?}"
        );
        assert_near("the cycles", part.cycles as f64, whole.cycles as f64, sampling.error_percent / 100.0);
        assert_near("the time", part.elapsed_ns, whole.elapsed_ns, sampling.error_percent / 100.0);
        assert_eq!((part.kernels.len(), part.copies.len()), (sampling.simulated, 15));
        assert_eq!((part.warp_instructions, sampling.launches), (whole.warp_instructions, 1500));
        assert_near("the launches", part.kernels.iter().map(|it| it.stands_for.unwrap()).sum(), 1500.0, 1e-9);
        assert!(
            run(&*trace, SMALL, Options { sample: Some(percent), ..on_threads(&scratch, 3, false) }) == part
        );
        last = sampling.simulated;
    }
}

#[test]
fn a_short_sample_finds_its_own_sets_as_a_whole_warm_up_leaves_them() {
    let trace = alike(400);
    let sample = run(&trace, SMALL, Options { sample: Some(5.0), ..Options::default() });
    assert!(sample.kernels.len() < 100 && sample.kernels.iter().any(|kernel| kernel.l2.read_hits > 0));
    for kernel in sample.kernels {
        let alone =
            &run(&trace, SMALL, Options { kernels: vec![kernel.id..=kernel.id], ..Options::default() })
                .kernels[0];
        assert_eq!((kernel.cycles, kernel.l2, kernel.dram), (alone.cycles, alone.l2, alone.dram));
    }
}

#[test]
fn the_program_says_what_is_an_estimate() {
    let scratch = Scratch::new();
    stored(&scratch, &alike(600));
    scratch.write("gpu.toml", gpu(SMALL).to_toml());
    let (text, notes) = scratch.run("run t.wct --gpu gpu.toml --sample 5% --json r.json", 0);
    assert_contains(&text, &["600 kernels on", "estimates, within", "With the copies (1,536 bytes in 6)"]);
    assert_contains(&notes, &["of 600 kernels were simulated"]);
    assert_contains(&scratch.read("r.json"), &["\"error_percent\"", "\"kernels[].start_ns\""]);
    for percent in ["0", "100", "nan"] {
        scratch.refuses(&format!("run t.wct --sample {percent}"), &["must be above 0 and below 100"]);
    }
}

#[test]
fn launches_that_all_differ_are_all_simulated() {
    let trace = MemoryTrace::from_iter([1, 10, 100].map(|lines| reader(0, buffer(0), 1, lines)));
    let part = run(&trace, SMALL, Options { sample: Some(3.0), ..Options::default() });
    assert_eq!(part.kernels, run(&trace, SMALL, Options::default()).kernels);
    assert_eq!(part.sampling.map(|sampling| (sampling.simulated, sampling.error_percent)), Some((3, 0.0)));
}
