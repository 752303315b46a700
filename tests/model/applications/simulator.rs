//! One launch after another: their places in time, very long runs, and runs that fail part way.

use warpclock::{Options, Progress, Simulator, import, simulate, simulate_observed};

use crate::bench::*;
use crate::code::*;
use crate::common::Scratch;

fn reader() -> Launch {
    Launch::block(&[&[access("LDG.E", line(0)).sets(1), use_of(1)]])
}

#[test]
fn a_simulator_gives_what_a_run_of_the_trace_gives() {
    let (scratch, gpu) = (Scratch::new(), gpu("launch.kernel_ns=1000 sm.clock_mhz=2000"));
    let trace = import::open(reader().write(&scratch, 2), &Default::default()).unwrap();
    let mut simulator = Simulator::new(&gpu, &Options::default()).unwrap();
    let kernels = [0, 1].map(|index| simulator.launch(trace.kernel(index).unwrap()).unwrap());
    let run = simulate(&*trace, &gpu, &Options::default()).unwrap();
    assert_eq!(run.kernels, kernels);
    assert_eq!((run.cycles, run.elapsed_ns), (simulator.cycles(), simulator.elapsed_ns()));

    let [first, second] = kernels;
    assert_eq!((first.l2.read_hits, second.l2.read_hits), (0, 4));
    assert_eq!((second.start, second.start_ns), (first.cycles, first.cycles as f64 / 2.0));
    assert_eq!((second.clock_mhz, run.elapsed_ns), (2000.0, run.cycles as f64 / 2.0));
}

#[test]
fn a_warm_run_goes_past_2_to_the_40_cycles_and_keeps_its_caches() {
    let code = [vec![access("LDG.E", line(0)).sets(1), use_of(1)], vec![sleep(1_000_000); 100]].concat();
    let kernels = Launch::block(&[&code]).repeat(120, "sm.clock_mhz=100000", Options::default());
    let last = &kernels[119];
    assert!(last.start > 1 << 40, "{}", last.start);
    assert!(kernels[1..].iter().all(|kernel| (kernel.cycles, kernel.l2.read_hits) == (last.cycles, 4)));
}

#[test]
fn one_kernel_of_2_to_the_40_cycles_is_refused() {
    let scratch = Scratch::new();
    Launch::block(&[&vec![sleep(1_000_000).at(0); 12_000]]).write(&scratch, 1);
    scratch.refuses("run t --set sm.clock_mhz=100000", &["kernel-1.traceg", "kernel k runs for more than"]);
}

#[test]
fn a_run_that_fails_hands_back_the_kernels_before_the_failure() {
    let scratch = Scratch::new();
    let stuck = Launch::block(&[&[Mbarrier(0, 0x400).wait(0)]]);
    let kernels = [reader(), reader(), stuck, reader()].map(|launch| launch.kernel);
    let trace = import::open(scratch.trace("t", &kernels), &Default::default()).unwrap();
    for cold in [false, true] {
        let options = Options { cold, ..Options::default() };
        let (run, failure) =
            simulate_observed(&*trace, &gpu(""), &options, &Progress::default(), &|_| {}).unwrap();
        let error = failure.unwrap().to_string();
        assert!(error.contains("kernel-3.traceg: deadlock"), "{error}");
        assert_eq!(Vec::from_iter(run.kernels.iter().map(|kernel| kernel.id)), [1, 2]);
        assert!(run.interrupted);
    }
}

#[test]
fn a_launch_that_does_not_fit_is_found_before_any_work() {
    let (scratch, mut large) = (Scratch::new(), reader().kernel);
    large.shared_bytes = 70_000;
    let trace = import::open(scratch.trace("t", &[reader().kernel, large]), &Default::default()).unwrap();
    let check = |kernels| {
        let options = Options { kernels, ..Options::default() };
        simulate_observed(&*trace, &gpu(""), &options, &Progress::default(), &|_| {})
            .map(|(run, _)| run.kernels.len())
    };
    assert!(check(Vec::new()).unwrap_err().to_string().contains("kernel-2.traceg: kernel k fits no SM"));
    assert_eq!(check(vec![1..=1]).unwrap(), 1);
}
