//! Runs that start from caches filled without timing, and runs that go on from a store.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpclock::{StoredRun, simulate_observed};

use super::*;
use crate::common::assert_near;

const SMALL: &str = "sm.count=2 l2.slices=2 l2.size_mib=0.0625 dram.channels=2 launch.kernel_ns=300";

/// Enough launches for three segments. They go round ten buffers, of which the L2 holds most.
fn long(streams: u64) -> MemoryTrace {
    let kinds =
        Vec::from_iter((0..20).map(|n| reader(7 + n % streams, buffer(n * n % 10), 1 + (n % 3) as u32, 1)));
    without_events(kinds.into_iter().cycle().take(6500))
}

fn segments(trace: &dyn Trace, scratch: &Scratch) -> usize {
    let options = Options { store: Some(scratch.path("counted")), ..Options::default() };
    StoredRun::open(trace, &gpu(SMALL), &options, &Progress::default()).unwrap().segments().len()
}

#[test]
fn chosen_kernels_find_the_caches_as_the_launches_and_copies_before_leave_them() {
    let kernels = [0, 1, 0, 9, 2, 0].map(|n| reader(0, buffer(n), 8, if n == 9 { 256 } else { 4 }));
    let trace = kernels.into_iter().fold(MemoryTrace::new().copy(buffer(1), 4096), MemoryTrace::launch);
    let whole = run(&trace, SMALL, Options::default());
    assert_eq!(
        Vec::from_iter(whole.kernels.iter().map(|kernel| kernel.l2.read_hits)),
        [0, 128, 128, 0, 0, 0]
    );
    for id in [2, 3, 6] {
        let part = run(&trace, SMALL, Options { kernels: vec![id..=id], ..Options::default() });
        let (alone, among) = (&part.kernels[0], &whole.kernels[id - 1]);
        assert_eq!((alone.id, alone.cycles, alone.l2, part.copies.len()), (id, among.cycles, among.l2, 0));
    }
}

#[test]
fn a_warmed_line_is_in_the_half_of_the_l2_that_used_it() {
    let trace = MemoryTrace::from_iter([0, 1, 0].map(|n| reader(0, buffer(n), 8, 16)));
    let halves = "l2.partitions=2 interconnect.gpcs=2 cluster.groups=[4,4]";
    let [whole, part] = [Vec::new(), vec![3..=3]]
        .map(|kernels| run(&trace, halves, Options { kernels, ..Options::default() }));
    assert!(whole.kernels[0].l2.fabric_sectors > 0);
    assert_eq!((part.kernels[0].cycles, part.kernels[0].l2.fabric_sectors), (whole.kernels[2].cycles, 0));
}

#[test]
fn segments_give_one_result_on_any_threads_and_nearly_the_unbroken_one() {
    for streams in [1, 4] {
        let scratch = Scratch::new();
        let trace = stored(&scratch, &long(streams));
        assert_eq!(segments(&*trace, &scratch), 3);
        let cut = run(&*trace, SMALL, Options::default());
        assert!(run(&*trace, SMALL, on_threads(&scratch, 3, false)) == cut);
        let unbroken = run(&*trace, SMALL, Options { segments: false, ..Options::default() });
        assert_near("the cycles", cut.cycles as f64, unbroken.cycles as f64, 0.002);
    }
}

#[test]
fn no_cut_parts_streams_that_would_run_side_by_side() {
    // Each stream's launches are listed 500 at a time.
    let kinds = [7, 8].map(|stream| reader(stream, buffer(0), 1, 1));
    let scratch = Scratch::new();
    let trace = stored(&scratch, &without_events((0..4000).map(|n| kinds[n / 500 % 2].clone())));
    let options = Options { store: Some(scratch.path("store")), ..Options::default() };
    let cuts = StoredRun::open(&*trace, &gpu(SMALL), &options, &Progress::default()).unwrap().segments();
    assert!(cuts.iter().all(|segment| (segment.end + 20) % 1000 < 40), "{cuts:?}");
}

#[test]
fn a_stopped_run_goes_on_from_its_store_and_ignores_what_is_damaged() {
    let scratch = Scratch::new();
    let trace = stored(&scratch, &long(1));
    let options = Options { store: Some(scratch.path("store")), threads: Some(1), ..Options::default() };
    let attempt = |changes: &str, stop_after: usize| {
        let (progress, seen) = (Progress::default(), AtomicUsize::new(0));
        let stop = |_: &mut _| {
            if seen.fetch_add(1, Relaxed) == stop_after {
                progress.stop()
            }
        };
        let (result, failure) =
            simulate_observed(&*trace, &gpu(changes), &options, &progress, &stop).unwrap();
        assert!(failure.is_none());
        (result.host.windows, RunResult { host: Default::default(), ..result })
    };
    let (first, stopped) = attempt(SMALL, 4000);
    let (rest, whole) = attempt(SMALL, usize::MAX);
    assert!(stopped.interrupted && rest > 0 && rest < first / 5, "{first} windows, and then {rest}");
    assert!(whole == run(&*trace, SMALL, Options::default()));
    assert_eq!(attempt(SMALL, usize::MAX).0, 0);

    let folder = format!("store/{}", scratch.list("store")[0]);
    let last = format!(
        "{folder}/{}",
        scratch.list(&folder).into_iter().find(|name| name.ends_with("-6500.json")).unwrap()
    );
    scratch.write(&last, scratch.read(&last).replacen("\"cycles\":", "\"cycles\":1", 1));
    assert!(attempt(SMALL, usize::MAX) == (rest, whole));
    assert!(attempt(&format!("{SMALL} l1.latency=31"), 0).0 > 0, "another GPU took this one's figures");
}

#[test]
fn a_cold_launch_that_repeats_is_simulated_once() {
    let windows = |buffers: [u64; 4]| {
        let trace = MemoryTrace::from_iter(buffers.map(|n| reader(0, buffer(n), 2, 4)));
        let result =
            simulate(&trace, &gpu(""), &Options { cold: true, threads: Some(1), ..Options::default() })
                .unwrap();
        assert_eq!(Vec::from_iter(result.kernels.iter().map(|kernel| kernel.id)), [1, 2, 3, 4]);
        assert_eq!(starts(&result), [0, 1, 2, 3].map(|n| n * result.kernels[0].cycles));
        result.host.windows
    };
    assert_eq!([windows([0, 1, 0, 1]), windows([0, 1, 2, 3])], [2, 4].map(|times| times * windows([0; 4])));
}
