//! Kernels on several streams.

use warpclock::Simulator;
use warpclock::trace::{Command, Schedule, Stream};

use super::*;
use crate::common::assert_near;

const OVERHEAD: &str = "launch.kernel_ns=1000";

fn alone(kernel: &Kernel) -> u64 {
    run(&MemoryTrace::from(kernel.clone()), OVERHEAD, Options::default()).cycles
}

#[test]
fn independent_streams_overlap_unless_told_not_to() {
    let kernels = [stage(7, [0, 1], 5000), stage(8, [2, 3], 3000), stage(8, [4, 5], 4000)];
    let [long, short, last] = kernels.each_ref().map(alone);
    let trace = without_events(kernels);
    let result = run(&trace, OVERHEAD, Options::default());
    assert_eq!((starts(&result), result.cycles), (vec![0, 0, short], short + last));
    assert_eq!((result.kernels[0].cycles, result.kernels[1].stream), (long, 8));
    assert!(result.notes[0].contains("inferred"), "{:?}", result.notes);

    for (changes, options) in [
        ("", Options { in_order: true, ..Options::default() }),
        ("", Options { cold: true, ..Options::default() }),
        ("launch.resident_kernels=1", Options::default()),
    ] {
        let result = run(&trace, &format!("{OVERHEAD} {changes}"), options);
        assert_eq!((starts(&result), result.cycles), (vec![0, long, long + short], long + short + last));
        assert!(result.notes.is_empty());
    }
}

#[test]
fn without_events_a_write_orders_what_touches_its_lines() {
    for (second, ordered) in [([1, 2], true), ([2, 0], true), ([2, 1], true), ([0, 2], false)] {
        let result = run(
            &without_events([stage(7, [0, 1], 5000), stage(8, second, 5000)]),
            OVERHEAD,
            Options::default(),
        );
        assert_eq!(result.kernels[1].start, if ordered { result.kernels[0].cycles } else { 0 }, "{second:?}");
    }
}

#[test]
fn the_legacy_stream_waits_for_the_others_and_they_for_it() {
    let trace =
        without_events([7, 8, 0, 7].into_iter().zip(0..).map(|(stream, n)| stage(stream, [n, n], 5000)));
    let result = run(&trace, OVERHEAD, Options::default());
    let each = result.kernels[0].cycles;
    assert_eq!(starts(&result), [0, 0, each, 2 * each]);
}

#[test]
fn a_trace_with_events_is_believed_over_its_addresses() {
    let mut trace = MemoryTrace::from_iter([stage(7, [0, 1], 5000), stage(8, [1, 2], 2000)]);
    let event = trace.schedule.record(Stream::traced(7));
    trace.schedule.wait(Stream::traced(9), &event);
    let result = run(&trace.launch(stage(9, [3, 4], 2000)), OVERHEAD, Options::default());
    assert_eq!(starts(&result), [0, 0, result.kernels[0].cycles]);
    assert!(result.notes.is_empty());
}

#[test]
fn no_more_kernels_are_resident_than_the_gpu_allows() {
    let trace = without_events((0..5).map(|n| stage(7 + n, [n, n], 5000)));
    let result = run(&trace, &format!("{OVERHEAD} launch.resident_kernels=2"), Options::default());
    assert_eq!(Vec::from_iter(starts(&result).iter().map(|start| start / 6000)), [0, 0, 1, 1, 2]);
}

#[test]
fn a_programmatic_launch_does_not_wait_for_the_launch_overhead() {
    let mut trace = MemoryTrace::from_iter([stage(7, [0, 1], 5000), stage(7, [1, 2], 5000)]);
    trace.schedule = Schedule::default();
    (0..2).for_each(|index| _ = trace.schedule.push_programmatic(Command::Launch(index), Stream::traced(7)));
    let result = run(&trace, &format!("{OVERHEAD} launch.dependent_ns=400"), Options::default());
    assert_eq!(result.kernels[1].start, result.kernels[0].cycles - 600);
    assert_eq!(result.cycles, result.kernels[1].start + result.kernels[1].cycles);
}

#[test]
fn a_programmatic_launch_runs_up_to_its_wait_beside_the_kernel_before_it() {
    let chain = |codes: &[&[&str]]| {
        let kernel = |code: &&[&str]| {
            Synthetic::new("k").build(|warp| code.iter().for_each(|line| warp.op(line))).unwrap()
        };
        let mut trace = MemoryTrace::from_iter(codes.iter().map(kernel));
        trace.schedule = Schedule::default();
        (0..codes.len()).for_each(|index| {
            _ = trace.schedule.push_programmatic(Command::Launch(index), Stream::traced(7))
        });
        let result = run(&trace, &format!("{OVERHEAD} launch.dependent_ns=400"), Options::default());
        // To the hundred: each instruction takes a few cycles.
        Vec::from_iter(
            result.kernels.iter().map(|kernel| [kernel.start / 100, (kernel.start + kernel.cycles) / 100]),
        )
    };
    let first = ["NANOSLEEP 0x3e8", "PREEXIT", "NANOSLEEP 0x2328"];
    let second = ["PREEXIT", "NANOSLEEP 0x1388", "ACQBULK", "NANOSLEEP 0x7d0"];
    assert_eq!(chain(&[&first, &second]), [[0, 110], [14, 134]]);
    // One that never waits still ends no sooner than all before it.
    assert_eq!(chain(&[&first, &second, &["NOP"]]), [[0, 110], [14, 134], [18, 134]]);
    assert_eq!(chain(&[&first, &["NOP"], &["ACQBULK"]]), [[0, 110], [14, 110], [18, 114]]);
}

#[test]
fn kernels_that_share_an_sm_share_its_pipes_and_keep_their_own_figures() {
    let busy = |stream, count| {
        let code = Synthetic::new("busy").stream(stream).warps(16);
        code.build(|warp| warp.repeat(count, |warp, _| warp.op("DFMA R4, R6, R8, R10"))).unwrap()
    };
    let [one, both] = [1, 2].map(|count| {
        let kernels =
            [busy(7, 200), busy(8, 200)].into_iter().take(count).chain([reader(9, buffer(0), 1, 10)]);
        run(&without_events(kernels), "sm.count=1", Options::default())
    });
    assert_near("the cycles", both.cycles as f64, 2.0 * one.cycles as f64, 0.02);
    let sectors = |kernel: &warpclock::results::KernelResult| {
        [kernel.l1.load_sectors, kernel.l2.read_sectors, kernel.dram.read_sectors]
    };
    assert_eq!(Vec::from_iter(both.kernels.iter().map(sectors)), [[0; 3], [0; 3], [40; 3]]);
    for kernel in &both.kernels {
        assert_near("a stack", kernel.cpi_stack.total(), kernel.cycles as f64, 1e-9);
        assert_eq!(kernel.cpi_stack.mem_data > 0.0, kernel.id == 3);
    }
}

/// Grids of all sizes, with clusters among them, on four streams.
pub fn four_busy_streams(launches: u64) -> MemoryTrace {
    let kernel = |n: u64| match n % 7 {
        6 => Synthetic::new("pairs")
            .stream(7 + n % 4)
            .blocks(4)
            .cluster(2)
            .build(|warp| warp.op("FADD R4, R2, R2"))
            .unwrap(),
        kind => reader(7 + n % 4, buffer(n % 5), 1 + (kind * kind) as u32, 2 + n % 3),
    };
    without_events((0..launches).map(kernel))
}

#[test]
fn four_busy_streams_give_one_result_on_any_threads() {
    let (scratch, trace, changes) =
        (Scratch::new(), four_busy_streams(40), "launch.kernel_ns=300 sm.max_blocks=4");
    for slack in [0, 256] {
        let serial = run(&trace, changes, Options { slack, detail: true, ..Options::default() });
        assert!(2 * serial.cycles < serial.kernels.iter().map(|kernel| kernel.cycles).sum());
        for (earlier, later) in serial.kernels.iter().zip(&serial.kernels[4..]) {
            assert!(later.start >= earlier.start + earlier.cycles, "kernel {} is early", later.id);
        }
        for threads in [2, 7] {
            assert!(
                run(&trace, changes, Options { slack, detail: true, ..on_threads(&scratch, threads, true) })
                    == serial
            );
        }
    }
}

#[test]
fn a_simulator_that_is_given_a_schedule_gives_the_run() {
    let mut trace = four_busy_streams(12);
    trace.schedule.lacks_events = false;
    let mut simulator = Simulator::new(&gpu(OVERHEAD), &Options::default()).unwrap();
    for (position, &command) in trace.commands().iter().enumerate() {
        simulator.submit(command, trace.order(position), trace.kernel(position).ok()).unwrap();
    }
    assert_eq!(simulator.ended_ns(0), None);
    let (kernels, whole) = (simulator.wait().unwrap(), run(&trace, OVERHEAD, Options::default()));
    assert!(kernels == whole.kernels);
    assert_eq!(simulator.ended_ns(5), Some(kernels[5].start_ns + kernels[5].duration_ns));
}
