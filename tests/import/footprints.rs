//! What is kept of a launch beside its instructions.

use warpclock::trace::synthetic::Synthetic;
use warpclock::trace::{Kernel, LaunchFootprint, Summary, Survey, Touch};

const LOAD: &str = "LDG.E R4, [R2.64]";
const STORE: &str = "STG.E [R2.64], R4";

/// Two blocks read line `from`, and each writes a sector of its own line from `to` on.
fn copy(from: u64, to: u64) -> Kernel {
    let kernel = Synthetic::new("copy").blocks(2).build(|warp| {
        warp.load(LOAD, 128 * from, 4);
        warp.load("LDS R5, [R3]", 0, 8);
        let address = 128 * (to + warp.block()) + 32;
        warp.lanes(0xff).store(STORE, address, 4);
    });
    kernel.unwrap()
}

#[test]
fn a_footprint_has_each_line_once_by_its_last_touch() {
    let Survey { summary, footprint, .. } = Survey::of(&copy(1000, 100)).unwrap();
    let written = |line| Touch { line, sectors: 2, written: 2, shared: false };
    let read = Touch { line: 1000, sectors: 15, written: 0, shared: true };
    assert_eq!(Vec::from_iter(footprint.lines()), [read, written(100), written(101)]);
    assert_eq!([footprint.reads, footprint.writes].concat(), [1000..1001, 100..102]);
    let (longest_warp, accesses, lines, sectors, wavefronts, lines_touched, lines_written) =
        (4, 4, 4, 10, 4, 3, 2);
    let counts = Summary {
        longest_warp,
        accesses,
        lines,
        sectors,
        wavefronts,
        lines_touched,
        lines_written,
        ..summary
    };
    assert_eq!(summary, counts);
}

#[test]
fn only_a_write_makes_a_conflict() {
    let conflicts = |from, to| {
        let [first, second] =
            [copy(1000, 100), copy(from, to)].map(|kernel| LaunchFootprint::of(&kernel).unwrap());
        assert_eq!(first.conflicts_with(&second), second.conflicts_with(&first));
        first.conflicts_with(&second)
    };
    assert_eq!([conflicts(1000, 102), conflicts(101, 200), conflicts(5, 99)], [false, true, true]);
}

#[test]
fn fingerprints_tell_launches_apart_by_what_they_do() {
    let [a, same, other] = [100, 100, 200].map(|to| Summary::of(&copy(1000, to)).unwrap());
    assert_eq!(a, same);
    assert!(a.code == other.code && a.kernel != other.kernel && a.footprint != other.footprint);
}

#[test]
fn scattered_ranges_are_joined_and_lose_no_line() {
    let line = |index: u64| index * index;
    let kernel = Synthetic::new("scatter").build(|warp| {
        warp.repeat(200, |warp, round| warp.access(STORE, |lane| 128 * line(32 * round + lane)))
    });
    let footprint = LaunchFootprint::of(&kernel.unwrap()).unwrap();
    assert_eq!((footprint.len(), footprint.writes.len()), (6400, 4096));
    assert!((0..6400).all(|index| footprint.writes.iter().any(|range| range.contains(&line(index)))));
}

#[test]
fn an_excerpt_is_the_kernel_with_fewer_blocks_at_other_addresses() {
    let summary = |kernel: &Kernel| Summary::of(kernel).unwrap();
    assert_eq!(summary(&copy(1000, 100).excerpt(9, 50).unwrap()), summary(&copy(1050, 150)));
    let first = copy(1000, 100).excerpt(1, 0).unwrap();
    let Summary { lines_touched, accesses, .. } = summary(&first);
    assert_eq!((first.launch.blocks, first.launch.warp_instructions, lines_touched, accesses), (1, 4, 2, 2));
}
