//! Every version of the text format, raw or grouped, says the same.

use warpclock::trace::stream::Region;

use crate::common::assert_contains;
use crate::support::*;

/// A load and an exit, with `prefix` before each and `tail` after.
fn lines(prefix: &str, addresses: &str, tail: &str) -> String {
    format!(
        "{prefix}0000 00000007 1 R4 LDG.E 1 R2 4 {addresses} {tail}\n{prefix}0010 ffffffff 0 EXIT 0 0 {tail}\n"
    )
}

#[test]
fn columns_modes_and_tails_do_not_change_the_kernel() {
    let reference = Imported::text(&one_warp(&lines("", "1 0x1000 64", "0")));
    assert_eq!(reference.operands()[0], access(Region::Global, 2, &[(0x20, 5, 0), (0x21, 1, 0)]));
    let modes =
        ["0x1000 0x1040 0x1080", "0 0x1000 0x1040 0x1080", "1 0x0000000000001000 64", "2 0x1000 64 64"];
    for addresses in modes {
        for tail in ["", "-7 ", "0 0 ", "0 NoVal ", "0 0 Val 1 00000000", "0 STORE_DATA I32 1 REG0:T0:0x0"] {
            for prefix in ["", "0 0 0 0 ", "0 "] {
                Imported::text(&one_warp(&lines(prefix, addresses, tail))).assert_same(&reference);
            }
        }
    }
    for prefix in
        ["0 0 0 0 ", "0 0 0 0 0 ", "0 0 0 0 17 3 ", "0 0 0 0 0 0 0 0 0 0 0 ", "0 0 0 0 0 0 0 0 0 0 0 17 3 0 "]
    {
        Imported::text(&(header("1,1,1", 32) + &lines(prefix, modes[2], "0"))).assert_same(&reference);
    }
}

#[test]
fn source_lines_are_kept_and_markers_have_none() {
    let marker = "0000 ffffffff 0 REPLAY_END 0 0 0 0\n";
    let code = Imported::text(&one_warp(&(marker.to_owned() + &lines("12 ", "1 0x1000 4", "0") + marker)))
        .kernel
        .code;
    assert_eq!([(code[0].pc, code[0].line), (code[1].pc, code[1].line)], [(0, 12), (16, 12)]);
}

#[test]
fn header_keys_may_be_missing_unknown_or_placeholders() {
    let head = "-block dim = (8,2,1)\n-cuda stream id = -1234\n-colour = blue\n-shmem base_addr = (nil)\n-grid dim = (1,1,1)\n";
    let launch = Imported::text(&(head.to_owned() + &block("0,0,0", "", &numbered(&[EXIT])))).kernel.launch;
    assert_eq!((launch.block, launch.architecture, launch.warp_instructions), ([8, 2, 1], 70, 1));
}

#[test]
fn a_raw_trace_is_grouped_whatever_the_order_of_its_warps() {
    // More warps than wait to be put in order, and every tenth block ends late.
    const BLOCKS: u32 = 9000;
    let load = |block: u32| format!("0000 ffffffff 1 R4 LDG.E 1 R2 4 1 {:#x} 4 0\n", 0x1000 + 128 * block);
    let (mut raw, exit) = (header(&format!("{BLOCKS},1,1"), 32), format!("0010 {EXIT}\n"));
    let (mut grouped, mut late) = (raw.clone(), String::new());
    for number in 0..BLOCKS {
        grouped += &block(&format!("{number},0,0"), "", &(load(number) + &exit));
        raw += &format!("{0} 0 0 0 {1}", number ^ 1, load(number ^ 1));
        *if number % 10 == 0 { &mut late } else { &mut raw } += &format!("{} 0 0 0 {exit}", number ^ 1);
    }
    let raw = Imported::text(&(raw + &late));
    raw.assert_same(&Imported::text(&grouped));
    assert_eq!(raw.notes, [""; 0]);
}

#[test]
fn a_raw_trace_that_stops_early_gets_a_note() {
    let imported = Imported::text(&(header("1,1,1", 32) + "0 0 0 0 0000 0000ffff 0 EXIT 0 0 0\n"));
    assert_contains(&imported.notes[0], &["cut short"]);
}

#[test]
fn both_records_of_an_asynchronous_copy_are_one_instruction() {
    let copy = |address| format!("0000 ffffffff 0 LDGSTS.E 2 R3 R6 4 1 {address} 4 0\n");
    let paired = Imported::text(&one_warp(&(copy("0x400") + &copy("0x7f0000001000"))));
    paired.assert_same(&Imported::text(&one_warp(&copy("0x7f0000001000"))));
}

#[test]
fn the_columns_of_the_sm_change_nothing_and_markers_lack_them() {
    let lines = [
        "0000 ffffffff 0 REPLAY_START 0 0 0 0",
        "0000 ffffffff 0 SYNCS.PHASECHK.TRANS64.TRYWAIT 2 R255 R2 4 1 0x400 0 0 0 Val 1 0 1 0",
        "0010 ffffffff 0 BRA 0 0 0 0 NoVal",
        "0000 ffffffff 0 REPLAY_END 0 0 0 0",
        "0020 ffffffff 0 EXIT 0 0 0 0 NoVal",
    ];
    let text = |whose: &str, sm: &str| -> String {
        lines.map(|line| format!("{whose}{}{line}\n", if line.contains("REPLAY") { "" } else { sm })).concat()
    };
    let plain = Imported::text(&one_warp(&text("", "")));
    let raw = |whose| header("1,1,1", 32) + &text(whose, "7 3 ");
    for variant in [one_warp(&text("", "7 3 ")), raw("0 0 0 0 "), raw("0 0 0 0 0 0 0 0 0 0 0 ")] {
        Imported::text(&variant).assert_same(&plain);
    }
}

#[test]
fn a_copy_to_shared_offset_0_is_not_called_damaged() {
    let record = |address| format!("0000 ffffffff 0 LDGSTS.E.BYPASS.128 2 R3 R4 16 1 {address} 16 0\n");
    assert_eq!(Imported::text(&one_warp(&(record("0x0") + &record("0x1000")))).notes, [""; 0]);
}
