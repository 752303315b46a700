//! Loops that poll global memory, and what they are taken to wait for.

use warpclock::import::open;
use warpclock::trace::FlagAction::{self, Acquire, Await, Release, Signal};
use warpclock::trace::synthetic::{Synthetic, Warp};
use warpclock::trace::{Kernel, MemoryTrace, write_wct};

use crate::common::Scratch;
use crate::common::flags::*;

fn kernel(blocks: u32, mut code: impl FnMut(&mut Warp)) -> Kernel {
    Synthetic::new("k").blocks(blocks).build(|warp| code(warp.lanes(1))).unwrap()
}

/// Each block's actions.
fn actions(kernel: &Kernel) -> Vec<Vec<FlagAction>> {
    let of =
        |block| kernel.flags[kernel.flag_steps([block, 0, 0], 0)].iter().map(|step| step.action).collect();
    (0..kernel.launch.grid[0]).map(of).collect()
}

fn written(kernel: &Kernel) -> u64 {
    kernel.code.iter().map(|instruction| instruction.executions).sum()
}

#[test]
fn a_grid_barrier_waits_for_every_block_however_often_it_was_polled() {
    let barriers = |polls| kernel(3, |warp| warp.repeat(2, |warp, _| grid_barrier(warp, polls)));
    let (once, often) = (barriers(1), barriers(400));
    assert_eq!(actions(&once), [[Signal, Await(3), Signal, Await(6)]; 3]);
    assert_eq!((&often.flags, &often.code), (&once.flags, &once.code));
    assert_eq!(often.launch.warp_instructions - once.launch.warp_instructions, 6 * 399 * 4);

    let scratch = Scratch::new();
    write_wct(&MemoryTrace::from(once), scratch.path("k.wct"), &Default::default()).unwrap();
    let stored = open(scratch.path("k.wct"), &Default::default()).unwrap().kernel(0).unwrap();
    assert_eq!((stored.flags, stored.code), (often.flags, often.code));
}

#[test]
fn each_message_is_awaited_in_turn_and_a_neighbouring_word_is_another_flag() {
    let messages = kernel(3, |warp| match warp.block() {
        0 => warp.repeat(2, |warp, _| warp.store(SET, FLAG, 0)),
        1 => warp.at(0x100).repeat(2, |warp, _| poll(warp, READ, FLAG, 3)),
        _ => warp.at(0x200).store(SET, FLAG + 4, 0),
    });
    assert_eq!(actions(&messages), [&[Signal, Signal][..], &[Await(1), Await(2)], &[]]);
}

#[test]
fn a_plain_store_signals_only_after_a_fence() {
    let message = |before| {
        actions(&kernel(2, |warp| match warp.block() {
            0 => {
                warp.op(before);
                warp.store("STG.E [R2.64], R4", FLAG, 0);
            }
            _ => poll(warp.at(0x100), READ, FLAG, 1),
        }))
    };
    assert_eq!(message("MEMBAR.SC.GPU"), [[Signal], [Await(1)]]);
    assert_eq!(message("NOP"), [[]; 2]);
}

#[test]
fn a_consumer_waits_for_all_that_its_producers_add() {
    let counter = kernel(3, |warp| match warp.block() {
        0 => poll(warp.at(0x100), "ATOMG.E.ADD.STRONG.GPU PT, R10, [R2.64], RZ", FLAG, 5),
        block => warp.repeat(block, |warp, _| warp.store("RED.E.ADD.STRONG.GPU [R2.64], R4", FLAG, 0)),
    });
    assert_eq!(actions(&counter), [&[Await(3)][..], &[Signal], &[Signal, Signal]]);
}

#[test]
fn blocks_pass_a_turnstile_in_order() {
    let turnstile = kernel(4, |warp| {
        poll(warp, READ, FLAG, 1 + warp.block());
        warp.store(SET, FLAG, 0);
    });
    assert_eq!(actions(&turnstile), [0, 1, 2, 3].map(|before| [Await(before), Signal]));
}

#[test]
fn a_spin_lock_is_acquired_and_released() {
    assert_eq!(
        actions(&kernel(2, |warp| locked(warp, 1 + 7 * warp.block(), |_| {}))),
        [[Acquire, Release]; 2]
    );
}

#[test]
fn the_block_that_opens_a_barrier_waits_for_the_count() {
    let barriers = kernel(3, |warp| {
        warp.repeat(2, |warp, round| {
            warp.store(ADD, FLAG, 0);
            if warp.block() == round {
                warp.at(0x100).store(SET, FLAG, 0);
                warp.store(SET, FLAG + 4, 0);
            } else {
                poll(warp, READ, FLAG + 4, 2);
            }
        })
    });
    let actions = actions(&barriers);
    assert_eq!(actions[0], [Signal, Await(3), Signal, Signal, Await(2)]);
    assert_eq!(actions[1], [Signal, Await(1), Signal, Await(6), Signal]);
    assert_eq!(actions[2], [Signal, Await(1), Signal, Await(2)]);
}

#[test]
fn a_scan_looks_back_at_the_first_word_of_each_earlier_tile() {
    let scan = kernel(3, |warp| {
        let tile = warp.block();
        warp.store(SET, FLAG + 8 * tile, 0);
        warp.lanes(u32::MAX).repeat(3, |warp, _| {
            warp.access(READ, |lane| FLAG + 8 * tile - 8 * (lane + 1));
            warp.op("ISETP.EQ.AND P0, PT, R10, RZ, PT");
            warp.op("@P0 BRA 0x10");
        });
        warp.lanes(1).store(SET, FLAG + 8 * tile, 0);
    });
    assert_eq!(actions(&scan)[2], [Await(1), Await(1)]);
}

#[test]
fn a_round_may_poll_two_flags() {
    let both = kernel(2, |warp| match warp.block() {
        0 => [0, 64].into_iter().for_each(|offset| warp.store(SET, FLAG + offset, 0)),
        _ => warp.at(0x100).repeat(50, |warp, _| {
            warp.load(READ, FLAG, 0);
            warp.load("LDG.E.STRONG.GPU R11, [R4.64]", FLAG + 64, 0);
            warp.op("ISETP.EQ.AND P0, PT, R10, R11, PT");
            warp.op("@P0 BRA 0x100");
        }),
    });
    assert_eq!((written(&both), &actions(&both)[1][..]), (3 + 5, &[Await(1); 2][..]));
}

#[test]
fn loops_that_do_not_poll_keep_every_round_and_wait_for_nothing() {
    let (counts, compares) = ("ISETP.NE.AND P0, PT, R20, RZ, PT", "ISETP.NE.AND P0, PT, R10, R8, PT");
    let loops = [
        (READ, 0, "IADD3 R12, R12, R10, RZ", counts),
        (ADD, 0, "NOP", compares),
        (READ, 4, "IMAD.WIDE R2, R10, 0x4, R6", compares),
        (READ, 0, "FFMA R12, R12, R12, R12", compares),
        ("ATOMG.E.CAS.STRONG.GPU PT, R10, [R2.64], R8, R9", 0, "MOV R8, R10", compares),
    ];
    for (read, step, work, compare) in loops {
        let kernel = kernel(2, |warp| match warp.block() {
            0 => warp.at(0x100).store(SET, FLAG + 9 * step, 0),
            _ => warp.repeat(10, |warp, round| {
                warp.load(read, FLAG + step * round, 0);
                [compare, work, "@P0 BRA 0x0"].into_iter().for_each(|sass| warp.op(sass));
            }),
        });
        assert_eq!((written(&kernel), kernel.flags.len()), (2 + 41, 0), "{read}; {work}");
    }
}
