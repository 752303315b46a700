//! Time follows what a warp waited for, and never how often the tracer saw it poll.

use warpclock::results::RunResult;
use warpclock::trace::MemoryTrace;
use warpclock::trace::synthetic::{Synthetic, Warp};
use warpclock::{Options, simulate};

use crate::bench::{L2, gpu};
use crate::common::assert_contains;
use crate::common::flags::*;

const WORK: u64 = 10_000;

fn work(warp: &mut Warp, mask: bool) {
    warp.lanes(mask.into()).op(&format!("NANOSLEEP {WORK:#x}"));
    warp.lanes(1);
}

fn run_with(shape: Synthetic, changes: &str, options: Options, mut code: impl FnMut(&mut Warp)) -> RunResult {
    let trace = MemoryTrace::from(shape.build(|warp| code(warp.lanes(1))).unwrap());
    simulate(&trace, &gpu(changes), &options).unwrap()
}

fn run(blocks: u32, code: impl FnMut(&mut Warp)) -> RunResult {
    run_with(Synthetic::new("k").blocks(blocks), "", Options::default(), code)
}

/// Checks how many pieces of work came one after another, and that no wait gave up.
#[track_caller]
fn assert_serial(result: &RunResult, pieces: u64) {
    assert_eq!(
        (result.cycles / WORK, result.kernels[0].timed_out_waits),
        (pieces, 0),
        "{} cycles",
        result.cycles
    );
}

/// In each of three rounds another block works before a grid barrier.
fn rounds(polls: u64) -> impl FnMut(&mut Warp) {
    move |warp| {
        warp.repeat(3, |warp, round| {
            work(warp, warp.block() == round);
            grid_barrier(warp, polls);
        })
    }
}

#[test]
fn a_grid_barrier_takes_the_same_time_for_any_number_of_polls_and_threads() {
    let once = run(5, rounds(1));
    assert_serial(&once, 3);
    for (polls, threads) in [(400, 1), (7, 2)] {
        let options = Options { threads: Some(threads), ..Options::default() };
        assert_eq!(run_with(Synthetic::new("k").blocks(5), "", options, rounds(polls)).cycles, once.cycles);
    }
    assert_serial(
        &run_with(Synthetic::new("k").blocks(5), "", Options { slack: 256, ..Options::default() }, rounds(1)),
        3,
    );
}

#[test]
fn a_poll_returns_a_trip_and_a_half_after_the_write() {
    let message = |sleep: u64| {
        let code = |warp: &mut Warp| match warp.block() {
            0 => {
                warp.op(&format!("NANOSLEEP {sleep:#x}"));
                warp.store(SET, FLAG, 0);
            }
            _ => {
                poll(warp.at(0x100), READ, FLAG, 9);
                work(warp, true);
            }
        };
        run(2, code).cycles
    };
    assert_eq!(message(7000) - message(5000), 2000);
    // The rest of the last round takes a few dozen cycles.
    assert!((0..50).contains(&(message(5000) - 5000 - 3 * L2 / 2 - WORK)), "{}", message(5000));
}

#[test]
fn work_under_a_lock_or_behind_a_turnstile_is_serial() {
    assert_serial(&run(4, |warp| locked(warp, 1 + 50 * warp.block(), |warp| work(warp, true))), 4);
    let turnstile = |warp: &mut Warp| {
        poll(warp, READ, FLAG, 3);
        work(warp, true);
        warp.store(SET, FLAG, 0);
    };
    assert_serial(&run(4, turnstile), 4);
}

#[test]
fn a_barrier_for_more_blocks_than_fit_ends_with_a_note() {
    let result = run_with(Synthetic::new("k").blocks(9), "sm.max_blocks=1", Options::default(), rounds(2));
    assert_eq!(result.kernels[0].timed_out_waits, 3 * 8);
    assert_contains(&result.notes.concat(), &["24 waits", "timed out", "kernel 1"]);
}

#[test]
fn a_try_wait_that_only_its_own_warp_can_satisfy_times_out() {
    let operate = |warp: &mut Warp, sass: &str, value: u64| {
        warp.record(sass, |recorder, known, mask| recorder.mbarrier(known, mask, &[0x400; 32], &[value; 32]))
    };
    let code = |warp: &mut Warp| {
        operate(warp, "SYNCS.EXCH.64 URZ, [UR4], UR6", 0x7fff_f800_001f_fffe);
        operate(warp, "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ", 0);
        warp.op("@P0 BRA 0x800");
        work(warp, true);
        operate(warp, "SYNCS.ARRIVE.TRANS64.A1T0 RZ, [UR4], RZ", 0);
    };
    let result = run(3, code);
    assert_eq!((result.cycles / WORK, result.kernels[0].timed_out_waits), (1, 3));
}
