//! Ports and run formation.

use super::cause::Cause;
use super::program::{Head, Program};
use super::time::{Port, Stamp, Ticks};
use warpclock_gpu::Gpu;

/// The H100, with settings such as `sm.count=2 l1.ways=1`.
pub(super) fn h100(changes: &str) -> Gpu {
    let mut gpu = Gpu::preset("h100-sxm").unwrap();
    gpu.set_all(changes.split_whitespace().filter_map(|setting| setting.split_once('='))).unwrap();
    gpu
}

#[test]
fn a_port_serves_in_turn_and_saves_no_idle_time() {
    let mut port = Port::default();
    let turns = [(10, 5), (10, 5), (12, 1), (100, 5), (0, 5)]
        .map(|(now, cost)| port.reserve(Ticks::of(now), Ticks::of(cost)).cycle());
    assert_eq!(turns, [10, 15, 20, 100, 105]);
}

#[test]
fn the_later_stamp_carries_the_blame() {
    let mut stamp = Stamp::new(100, Cause::Dram).by(900);
    stamp.raise(Stamp::new(99, Cause::Drain).by(u32::MAX));
    assert_eq!((stamp.time(), stamp.cause(), stamp.run()), (100, Cause::Dram as usize, 900));
    stamp.raise(Stamp::new(101, Cause::L1).by(3));
    assert_eq!(stamp.at(7), Stamp::new(7, Cause::L1).by(3));
}

#[test]
fn runs_cover_the_code_and_hide_no_wait() {
    let trace = warpclock_import::open(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/dot"),
        &Default::default(),
    )
    .unwrap();
    let gpu = h100("");
    let [single, joined] =
        [false, true].map(|coalesce| Program::new(trace.kernel(0).unwrap(), &gpu, coalesce));
    assert_eq!(single.runs.len(), single.kernel.code.len());
    assert!(joined.runs.len() < single.runs.len());
    let mut alone = single.runs.iter();
    for (index, run) in (0..).zip(&joined.runs) {
        let (code, parts) =
            (joined.instructions(index), Vec::from_iter(alone.by_ref().take(run.instructions.into())));
        assert_eq!(run.head, parts[0].head);
        assert!(parts[1..].iter().all(|part| part.head == Head::Fixed));
        assert!(code[1..].iter().all(|next| next.control.wait == 0 && next.executions == code[0].executions));
        assert_eq!(run.length, parts.iter().map(|part| part.length).sum::<u32>());
        assert_eq!(run.busy, parts.iter().map(|part| part.busy).sum::<wide::f32x8>());
    }
    assert!(alone.next().is_none());
    for (stretch, runs) in joined.kernel.stretches.iter().zip(&joined.stretches) {
        let issues: u32 = runs.clone().map(|run| u32::from(joined.runs[run as usize].instructions)).sum();
        assert_eq!(issues, stretch.length);
    }
}
