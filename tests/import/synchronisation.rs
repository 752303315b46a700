//! Barriers, mbarriers, bulk copies and polling loops.

use warpclock::isa::Op;
use warpclock::trace::Operand::{self, Barrier, Bulk, Count, Mbarrier};
use warpclock::trace::stream::MbarrierAction::{self, Arrive, ArriveAfterCopies, Init, Invalidate, Wait};
use warpclock::trace::stream::{BarrierOperand, BulkOperand, MbarrierOperand, Region};

use crate::common::assert_contains;
use crate::support::*;

const TRY: &str =
    "0010 ffffffff 0 SYNCS.PHASECHK.TRANS64.TRYWAIT 2 R255 R2 4 1 0x400 0 0 0 Val 1 00000000 1 80000000\n";

/// A wait for a phase of parity 1.
fn wait(may_time_out: bool) -> [Operand; 2] {
    [Count(1), Mbarrier(MbarrierOperand { rank: 0, offset: 0x400, action: Wait { odd: true }, may_time_out })]
}

fn on(rank: u8, actions: &[MbarrierAction]) -> Vec<Operand> {
    let operation = |&action| Mbarrier(MbarrierOperand { rank, offset: 0x400, action, may_time_out: false });
    let operations = actions.iter().map(operation);
    [Count(actions.len() as u8)].into_iter().chain(operations).collect()
}

#[test]
fn named_barriers_come_from_immediates_or_a_register() {
    let barrier = |id, warps| [Barrier(Some(BarrierOperand { id, warps }))];
    assert_eq!(operands("ffffffff 0 BAR.SYNC.DEFER_BLOCKING 0 0 1 256 Val"), barrier(1, 8));
    assert_eq!(operands("ffffffff 1 R5 BAR.ARV 0 0 256 0 Val 1 00000003"), barrier(3, 8));
    assert_eq!(operands("ffffffff 0 BAR.SYNC 1 R0 0 2 0 Val 1 00000040"), barrier(2, 2));
    assert_eq!(operands("ffffffff 1 R5 BAR.SYNC 1 R0 0 0 0 Val 1 00000003 1 00000060"), barrier(3, 3));
    assert_eq!(operands("ffffffff 0 BAR.ARV 1 UR4 0 2 0 Val 1 00000040"), barrier(2, 2));
    assert_eq!(operands("ffffffff 1 P0 BAR.RED.AND 1 P1 0 1 64 Val 1 1 1 1"), barrier(1, 2));
    assert_eq!(operands("ffffffff 0 BAR.SYNC 0 0 128"), barrier(0, 0));
    assert_eq!(operands("00000000 0 BAR.SYNC 0 0 1 256 Val"), [Barrier(None)]);
}

#[test]
fn mbarrier_operations_sum_over_lanes() {
    let init = "00000001 1 UR63 SYNCS.EXCH.64 2 R255 UR4 8 2 0x400 0 0 Val 1 0 1 0 1 fffff000001ffffc";
    assert_eq!(operands(init), on(0, &[Init { count: 2, odd: true }]));
    let cases = [
        ("", 3, 192),
        (".RED.A1T0", 3, 0),
        (".ART0", 192, 0),
        (".A0TR", 0, 192),
        (".A0T1", 0, 3),
        (".A0TX", 0, -192),
    ];
    for (suffix, arrivals, bytes) in cases {
        let line = format!(
            "00000007 1 R255 SYNCS.ARRIVE.TRANS64{suffix} 2 R255 R3 4 1 0x2000400 0 0 0 Val 1 0 1 0 1 40"
        );
        assert_eq!(operands(&line), on(2, &[Arrive { arrivals, bytes }]), "{suffix}");
    }
    let each: String = (0..32).map(|lane| format!(" {lane:08x}")).collect();
    let line = format!("0000000c 1 R255 SYNCS.ARRIVE.TRANS64 2 R255 R3 4 1 0x400 0 0 0 Val 1 0 1 0 32{each}");
    assert_eq!(operands(&line), on(0, &[Arrive { arrivals: 2, bytes: 5 }]));
    assert_eq!(operands(TRY[5..].trim_end()), wait(true));
    assert_eq!(operands("00000001 0 SYNCS.CCTL.IV 0 4 2 0x400 0 0 NoVal"), on(0, &[Invalidate]));
}

#[test]
fn asynchronous_copies_and_stores_signal_mbarriers() {
    let after = |kind| operands(&format!("00000003 0 ARRIVES.LDGSTSBAR.64.{kind} 0 8 1 0x400 0 0 0 NoVal"));
    assert_eq!(after("ARVCNT"), on(0, &[ArriveAfterCopies { arrivals: 2 }]));
    assert_eq!(
        after("TRANSCNT"),
        on(0, &[ArriveAfterCopies { arrivals: 0 }, Arrive { arrivals: 0, bytes: -2 }])
    );
    let store = "ffffffff 0 STAS 2 R8 R3 4 1 0x100040001000800 4 0 0 NoVal";
    assert_eq!(operands(store), on(1, &[Arrive { arrivals: 0, bytes: -128 }]));
}

#[test]
fn without_values_nothing_waits_and_a_note_says_so() {
    let imported = Imported::instructions(&["ffffffff 0 SYNCS.PHASECHK.TRANS64.TRYWAIT 1 R2 4 1 0x400 0 0"]);
    assert_eq!(imported.operands(), [[Count(0)]]);
    assert_contains(&imported.notes[0], &["kernel-1.traceg:17", "ALLOW_REG_VAL_TRACING"]);
}

#[test]
fn bulk_copies_list_their_lines() {
    let bulk = |mbarrier, ranks, bytes, lines: &[_]| {
        let head = Bulk(BulkOperand { mbarrier, ranks, bytes, lines: lines.len() as u32 });
        [&[head], &access(Region::Global, 0, lines)[1..]].concat()
    };
    let load = "00000001 0 UTMALDG.2D.MULTICAST 0 16 0x00000400 1 0x0003 64 0 4 0x1000 4 16 16 224 0 0 NoVal";
    assert_eq!(operands(load), bulk(0x400, 3, 64, &[(0x20, 3, 0), (0x22, 1, 0)]));
    let store = "00000001 0 UBLKCP.G.S 0 16 0x00000000 0 48 0 3 3 0x2000 0x2010 0x2020 0 0 NoVal";
    assert_eq!(operands(store), bulk(0, 1, 48, &[(0x40, 3, 2)]));
    // Two of the four elements are out of bounds, and the immediates are not steps.
    let clipped = "00000001 0 UTMALDG.2D 0 2 0x01000400 0 8 4 4 0x1000 4 2 512 512 NoVal";
    assert_eq!(operands(clipped), bulk(0x400, 2, 8, &[(0x20, 1, 0)]));
    assert_eq!(operands("00000000 0 UTMASTG.2D 0 0 0x0 0 0 0 4 0x0 0 0 0 NoVal"), bulk(0, 0, 0, &[]));
}

#[test]
fn warpgroup_products_carry_their_commit_flag() {
    let product =
        |commit| format!("ffffffff 1 R24 HGMMA.64x128x16.F32 1 R24 {commit} 0 0 0 Val 1 00000000 1 00000000");
    let code = Imported::instructions(&[
        product(0),
        product(1),
        "ffffffff 0 WARPGROUP.DEPBAR.LE 0 0 1 0 Val".into(),
    ])
    .kernel
    .code;
    let op = |commits| Op::WarpgroupMma { macs: 16 * 128 * 16, commits };
    assert_eq!([code[0].op, code[1].op, code[2].op], [op(false), op(true), Op::WarpgroupWait]);
    assert_eq!(code[2].immediate, 1);
}

fn polling(poll: &str, rounds: usize, bracketed: bool) -> Imported {
    let round = |mask| format!("{poll}0020 {mask} 0 BRA 0 0 16 0 NoVal\n");
    let marker =
        |name| if bracketed { format!("0000 ffffffff 0 REPLAY_{name} 0 0 0 0\n") } else { String::new() };
    let rounds = round("ffffffff").repeat(rounds - 1) + &round("00000000");
    let (start, end) = (marker("START"), marker("END"));
    Imported::text(&one_warp(&format!(
        "0000 ffffffff 1 R2 MOV 0 0 0 0 NoVal\n{start}{rounds}{end}0030 {EXIT}\n"
    )))
}

#[test]
fn how_often_the_tracer_polled_changes_only_the_count_of_lines() {
    for poll in [TRY, &TRY.replace(".TRYWAIT", "")] {
        let once = polling(poll, 1, false);
        assert_eq!(once.operands()[1], wait(false));
        for (rounds, bracketed) in [(2, false), (3000, false), (1, true), (5, true)] {
            let often = polling(poll, rounds, bracketed);
            assert_eq!(often.kernel.launch.warp_instructions, 2 + 2 * rounds as u64);
            assert_eq!(
                (&often.kernel.code, &often.kernel.stretches),
                (&once.kernel.code, &once.kernel.stretches)
            );
            assert_eq!((often.steps(), often.notes), (once.steps(), vec![]));
        }
    }
}

#[test]
fn waits_for_different_phases_are_all_kept() {
    let lines = [TRY, &TRY.replace("80000000", "00000000"), TRY].concat();
    assert_eq!(Imported::text(&one_warp(&lines)).pcs(), [16, 16, 16]);
}

#[test]
fn a_test_outside_a_loop_does_not_wait() {
    let lines = TRY.replace(".TRYWAIT", "") + "0020 00000000 0 BRA 0 0 512 0 NoVal\n";
    assert_eq!(Imported::text(&one_warp(&lines)).operands()[0], [Count(0)]);
}

#[test]
fn a_replay_region_without_a_wait_is_flagged() {
    let imported = polling("0010 ffffffff 0 NOP 0 0 0 0 NoVal\n", 1, true);
    assert_contains(&imported.notes[0], &["kernel-1.traceg:18", "no wait"]);
}

#[test]
fn a_loop_waits_whichever_of_its_rounds_the_tracer_kept() {
    let test = TRY.replace(".TRYWAIT", "");
    let branch = |pc: u32, mask, target: u32| format!("{pc:04x} {mask} 0 BRA 0 0 {target} 0 NoVal\n");
    let [taken, passed] = ["ffffffff", "00000000"];
    let first =
        |lines: String| Imported::text(&one_warp(&format!("{lines}0100 {EXIT}"))).operands().remove(0);
    assert_eq!(first(test.clone() + &branch(0x20, taken, 16)), wait(false));
    // This loop leaves at its top and sleeps, so it may also leave for another reason.
    let failed = test.clone()
        + &branch(0x20, passed, 256)
        + "0030 ffffffff 0 NANOSLEEP 0 0 64 0 NoVal\n"
        + &branch(0x40, taken, 16);
    assert_eq!(first(failed.clone()), wait(true));
    assert_eq!(first(failed.repeat(9) + &test + &branch(0x20, taken, 256)), wait(true));
}

#[test]
fn a_first_try_in_line_is_a_round_of_the_loop_that_it_jumps_to() {
    let round = |mask| TRY.replacen("0010", "0200", 1) + &format!("0210 {mask} 0 BRA 0 0 512 0 NoVal\n");
    let lines =
        [TRY, "0020 ffffffff 0 BRA 0 0 512 0 NoVal\n", &round("ffffffff"), &round("00000000")].concat();
    assert_eq!(Imported::text(&one_warp(&lines)).pcs(), [0x200, 0x210]);
}

#[test]
fn work_between_two_waits_for_one_phase_is_kept() {
    let round =
        format!("{TRY}0020 ffffffff 1 R4 FFMA 3 R4 R5 R6 0 0 0 NoVal\n0030 ffffffff 0 BRA 0 0 16 0 NoVal\n");
    assert_eq!(Imported::text(&one_warp(&round.repeat(5))).pcs().len(), 15);
}
