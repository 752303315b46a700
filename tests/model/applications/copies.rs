//! Copies on the link, and on the copy engines.

use warpclock::results::CopyKind;
use warpclock::trace::{Command, Stream};

use super::*;

/// A megabyte takes 11 µs.
const LINK: &str =
    "link.bandwidth_gb_s=100 link.latency_ns=1000 launch.kernel_ns=500 dram.bandwidth_gb_s=1000";
const UP: Command = Command::Copy { address: 1 << 40, bytes: 1_000_000 };
const DOWN: Command = Command::CopyBack { address: 1 << 41, bytes: 1_000_000 };

fn elapsed(commands: &[Command], changes: &str) -> f64 {
    let mut trace = MemoryTrace::new();
    commands
        .iter()
        .zip(7..)
        .for_each(|(&command, stream)| _ = trace.schedule.push(command, Stream::traced(stream)));
    run(&trace, &format!("{LINK} {changes}"), Options::default()).elapsed_ns
}

#[test]
fn a_copy_is_in_the_time_and_not_in_the_cycles() {
    let result = run(
        &MemoryTrace::new().copy(buffer(5), 1_000_000).launch(stage(0, [0, 1], 100)),
        LINK,
        Options::default(),
    );
    let (kernel, copy) = (&result.kernels[0], &result.copies[0]);
    assert_eq!((copy.kind, copy.start_ns, copy.duration_ns), (CopyKind::ToDevice, 0.0, 11_000.0));
    assert_eq!((kernel.start, kernel.start_ns, result.cycles), (0, 11_000.0, kernel.cycles));
    assert_eq!(result.elapsed_ns, 11_000.0 + kernel.cycles as f64);
}

#[test]
fn copies_queue_in_one_direction_and_overlap_as_the_engines_allow() {
    let fill = Command::Fill { address: 0, bytes: 1_000_000 };
    let within = Command::CopyWithin { from: 0, to: 1 << 30, bytes: 1_000_000 };
    assert_eq!([elapsed(&[UP, UP], ""), elapsed(&[UP, DOWN], "")], [22_000.0, 11_000.0]);
    assert_eq!(elapsed(&[UP, DOWN], "link.copy_engines=1"), 22_000.0);
    assert_eq!([elapsed(&[fill], ""), elapsed(&[within], "")], [1500.0, 2500.0]);
    assert_eq!(
        ["3", "2"].map(|count| elapsed(&[UP, fill], &format!("link.copy_engines={count}"))),
        [11_000.0, 12_500.0]
    );
}

#[test]
fn a_kernel_runs_beside_another_streams_copy_and_after_its_own() {
    let mut trace = MemoryTrace::new();
    trace.schedule.push(UP, Stream::traced(7));
    let mut trace = trace.launch(stage(7, [0, 1], 20_000)).launch(stage(8, [2, 3], 15_000));
    trace.schedule.push(DOWN, Stream::traced(8));
    let result = run(&trace, LINK, Options::default());
    let [late, early] = &result.kernels[..] else { panic!() };
    assert_eq!(
        [late.start_ns, early.start_ns, result.copies[1].start_ns],
        [11_000.0, 0.0, early.duration_ns]
    );
    assert_eq!(result.elapsed_ns, late.start_ns + late.duration_ns);

    let in_order = run(&trace, LINK, Options { in_order: true, ..Options::default() });
    assert_eq!(in_order.elapsed_ns, 22_000.0 + in_order.cycles as f64);
}
