//! Traces that have tripped up other simulators.

use warpclock::isa::Op;
use warpclock::trace::Operand::{Parts, Wavefronts};
use warpclock::trace::stream::Region;

use crate::common::{Scratch, assert_contains};
use crate::support::*;

#[test]
fn a_generic_load_with_no_lanes_touches_nothing() {
    assert_eq!(operands("00000000 1 R4 LD.E.64 1 R2 8 1 0x0 0"), [Parts(0)]);
}

#[test]
fn the_immediate_is_not_one_more_delta() {
    assert_eq!(
        operands("00000005 1 R4 LDG.E 1 R2 4 2 0x1000 64 7"),
        access(Region::Global, 1, &[(0x20, 5, 0)])
    );
    assert_eq!(
        operands("00000004 1 R4 LDG.E 1 R2 4 2 0x1000 64"),
        access(Region::Global, 1, &[(0x20, 1, 0)])
    );
}

#[test]
fn unknown_opcodes_run_and_are_counted_in_one_note() {
    let (scratch, made_up) = (Scratch::new(), "ffffffff 1 R6 FROB.X 1 R6 0");
    let lines = [
        "ffffffff 1 R6 F2FP.PACK_AB 2 R255 R6 0",
        made_up,
        made_up,
        "ffffffff 0 ZAP 1 R2 4 1 0x1000 4",
        EXIT,
    ];
    scratch.write("kernel-1.traceg", one_warp(&numbered(&lines)));
    let (result, notes) = scratch.run("run . --json -", 0);
    assert_contains(&result, &["\"warp_instructions\": 5"]);
    assert_contains(&notes, &["unknown opcodes run as integer arithmetic: FROB (2), ZAP (1)"]);
}

#[test]
fn newer_generations_run_and_unknown_ones_say_so() {
    for architecture in [89, 120, 130] {
        let scratch = Scratch::new();
        let text = one_warp(&numbered(&[EXIT])).replace("version = 90", &format!("version = {architecture}"));
        scratch.write("kernel-1.traceg", text);
        assert_eq!(scratch.run("run .", 0).1.contains("is not a known GPU"), architecture == 130);
    }
}

#[test]
fn matrix_loads_and_asynchronous_copies_have_their_spaces() {
    assert_eq!(operands("ffffffff 1 R4 LDSM.16.M88.4 1 R2 2 1 0x0 16"), [Wavefronts(4)]);
    let copy = Imported::instructions(&["ffffffff 0 LDGSTS.E 2 R3 R6 4 1 0x1000 4"]);
    assert!(
        matches!(copy.kernel.code[0].op, Op::Memory(memory) if memory.access == warpclock::isa::Access::Copy)
    );
    assert_eq!(copy.operands(), [access(Region::Global, 1, &[(0x20, 15, 0)])]);
}

#[test]
fn wrong_addresses_get_a_note_with_file_and_line() {
    for line in ["ffffffff 1 R4 LDG.E 1 R2 4 1 0x0 0", "00000003 1 R4 LDG.E 1 R2 4 2 0x1000 4 4 4 4 4"] {
        assert_contains(&Imported::instructions(&[line]).notes[0], &["kernel-1.traceg:17", "looks damaged"]);
    }
}

/// Imports and runs one warp of `rounds` × 10,000 instructions, with at most `mib` of memory.
#[cfg(target_os = "linux")]
fn long_warp(rounds: usize, raw: bool, mib: u32) {
    let (scratch, prefix) = (Scratch::new(), if raw { "0 0 0 0 " } else { "" });
    let instruction = |index: u64| match index % 10 {
        0 => {
            format!("{prefix}0000 ffffffff 1 R4 LDG.E 1 R2 4 1 {:#x} 4 0\n", (index * index % 65521 + 1) << 7)
        }
        slot => format!("{prefix}{:04x} ffffffff 1 R5 FFMA 3 R4 R5 R6 0 0\n", 16 * slot),
    };
    let count = 10_000 * rounds + 1;
    let grouping = format!("#BEGIN_TB\nthread block = 0,0,0\nwarp = 0\ninsts = {count}\n");
    let start = header("1,1,1", 32) + if raw { "" } else { &grouping };
    let end = format!("{prefix}00a0 {EXIT}\n{}", if raw { "" } else { "#END_TB\n" });
    let [start, round, end] = [start, (0..10_000).map(instruction).collect(), end]
        .map(|text| zstd::encode_all(text.as_bytes(), 1).unwrap());
    scratch.write("kernel-1.traceg.zst", [start, round.repeat(rounds), end].concat());
    let script = format!(
        "ulimit -d {} && $0 import . -o t.wct --threads 1 && $0 run t.wct --threads 1 --json -",
        mib << 10
    );
    let output = shell(&scratch, &script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_contains(&String::from_utf8_lossy(&output.stdout), &[&format!("\"warp_instructions\": {count}")]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_warp_is_never_held_in_memory() {
    // The texts have 39 and 70 MB.
    long_warp(100, false, 32);
    long_warp(150, true, 64);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "takes minutes in a debug build"]
fn a_warp_of_a_hundred_million_instructions_needs_no_more() {
    long_warp(10_000, false, 64);
    long_warp(10_000, true, 64);
}
