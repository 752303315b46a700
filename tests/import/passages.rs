//! Lines that repeat are recorded many at a time. That gives what line after line gives.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

const WARPS: usize = 24;
/// Lines that end in a zero byte are never taken together.
const APART: &str = " \0";

/// Lines without their pc and mask. `@` stands for an address in global memory, and `%` for one in shared memory.
const LINES: &[&str] = &[
    "1 R4 FADD 2 R4 R4 0 0",
    "1 R5 IADD3 2 R5 R4 0 0",
    "0 ISETP.NE.AND 1 R6 0 0",
    "0 BRA 0 0 0",
    "0 EXIT 0 0 0",
    "0 BAR.SYNC 0 0 0",
    "0 MEMBAR.SC.GPU 0 0 0",
    "1 R6 LDG.E 1 R2 4 1 @ 4 0",
    "1 R6 LDG.E.64 1 R2 8 1 @ -520 0",
    "1 R6 LDG.E 1 R2 4 1 @ 4294967296 0",
    "1 R6 LDG.E.STRONG.GPU 1 R2 4 1 @ 0 0",
    "0 STG.E 2 R2 R4 4 1 @ 0 0",
    "0 STG.E 2 R2 R4 4 1 @ 4 0",
    "0 RED.E.ADD.STRONG.GPU 2 R2 R4 4 1 @ 0 0",
    "1 R7 LD.E 1 R2 4 1 @ 4 0",
    "0 LDGSTS.E.128 2 R3 R2 16 1 @ 16 0",
    "1 R7 LDS 1 R3 4 1 % 8 0",
    "0 STS.64 2 R3 R4 8 1 % 8 0",
    "0 STL 2 R1 R4 4 1 0x7d0000000010 0 0",
    "0 UTMALDG.2D 0 16 0x00000400 0 96 0 4 @ 6 16 16 4000 16 16 0 0",
];

/// How one warp differs from the others at one line.
type Change = (usize, usize, u8);

/// Every warp goes three times through `code`. Each line ends in `end`.
fn trace(code: &[usize], changes: &[Change], step: u64, end: &str) -> String {
    trace_with_masks(WARPS, code, changes, step, end, |warp, place, _| match place % 7 {
        6 => 1 << (warp % 2),
        _ => u32::MAX,
    })
}

/// Enough warps for many pieces, in which the data decide the masks of two lines in three.
fn divergent(code: &[usize], changes: &[Change], end: &str) -> String {
    trace_with_masks(400, code, changes, 128, end, |warp, place, index| match (place % 3, warp % 11) {
        (0, _) => u32::MAX,
        (_, 0) => 0,
        _ => ((warp * 200 + index) as u32).wrapping_mul(0x9e37_79b9),
    })
}

/// `mask` is given a warp, a line's place in the code, and its place in the warp.
fn trace_with_masks(
    warps: usize,
    code: &[usize],
    changes: &[Change],
    step: u64,
    end: &str,
    mask: impl Fn(usize, usize, usize) -> u32,
) -> String {
    let mut text = header(&format!("{warps},1,1"), 32);
    for warp in 0..warps {
        let mut lines = String::new();
        for (index, (place, &line)) in (0..3).flat_map(|_| code.iter().enumerate()).enumerate() {
            let change =
                changes.iter().find(|change| (change.0, change.1) == (warp, index)).map(|change| change.2);
            let mask = match change {
                Some(0) => 0,
                Some(1) => 0xff00,
                _ => mask(warp, place, index),
            };
            let offset = (warp * 50 + index) as u64 * step;
            let global = match change {
                Some(2) => 0,
                Some(3) => 0x7f01_0000_0000,
                _ => 0x7f00_ffff_0000 + offset,
            };
            let line = LINES[line]
                .replace('@', &format!("{global:#x}"))
                .replace('%', &format!("{:#x}", offset % 8192));
            let is_doubled = line.contains("LDGSTS") && place % 2 == 0;
            let times = match change {
                Some(4) => 0,
                Some(5) => 2,
                _ => 1 + usize::from(is_doubled),
            };
            (0..times)
                .for_each(|_| writeln!(lines, "{:04x} {mask:08x} {line}{end}", 0xf80 + 16 * place).unwrap());
        }
        text += &block(&format!("{warp},0,0"), "", &format!("{lines}2000 {EXIT}"));
    }
    text
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn warps_that_nearly_repeat_each_other_are_read_as_they_are_line_by_line(
        code in prop::collection::vec(prop_oneof![0..3usize, 0..LINES.len()], 1..60),
        changes in prop::collection::vec((0..WARPS, 0..120usize, 0..6u8), 0..40),
        step in prop::sample::select(vec![0, 16, 128, 4096]),
    ) {
        let [together, alone] = ["", APART].map(|end| Imported::text(&trace(&code, &changes, step, end)));
        together.assert_same(&alone);
        prop_assert_eq!((together.kernel.flags, together.notes), (alone.kernel.flags, alone.notes));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn masks_that_the_data_decide_are_read_as_they_are_line_by_line(
        code in prop::collection::vec(prop_oneof![3 => 0..4usize, 1 => 0..LINES.len() - 1], 10..30),
        changes in prop::collection::vec((300..400usize, 0..60usize, 0..6u8), 0..40),
    ) {
        let [together, alone] = ["", APART].map(|end| Imported::text(&divergent(&code, &changes, end)));
        together.assert_same(&alone);
        prop_assert_eq!((together.kernel.flags, together.notes), (alone.kernel.flags, alone.notes));
    }
}

/// The same trace as the tracer first writes it, with its warps taking turns.
fn raw(grouped: &str) -> String {
    let (header, blocks) = grouped.split_once("#BEGIN_TB").unwrap();
    let mut lines = Vec::new();
    for (block, text) in blocks.split("#BEGIN_TB").enumerate() {
        let own = text.lines().filter(|line| line.starts_with(|first: char| first.is_ascii_digit()));
        lines.extend(own.enumerate().map(|(index, line)| (index + block, format!("{block} 0 0 0 {line}\n"))));
    }
    lines.sort_by_key(|line| line.0);
    lines.into_iter().fold(header.into(), |text, line| text + &line.1)
}

#[test]
fn warps_that_take_turns_are_read_as_grouped_ones_are() {
    let grouped = divergent(&[0, 7, 1, 13, 2, 16, 5, 8, 0, 17, 3], &[(310, 4, 4), (350, 12, 3)], "");
    Imported::text(&raw(&grouped)).assert_same(&Imported::text(&grouped));
}

#[test]
fn a_wrong_digit_in_a_mask_that_the_data_decide_is_named() {
    let text = divergent(&[0, 1, 2, 7, 0, 1, 0, 1, 2, 0], &[], "");
    let at = text.rfind("\n0fd0 ").unwrap() + 9;
    let path = crate::common::Scratch::new();
    path.write("kernel-1.traceg", format!("{}g{}", &text[..at], &text[at + 1..]));
    let line = text[..at].lines().count();
    path.refuses("run kernel-1.traceg", &[&format!("kernel-1.traceg:{line}:"), "expected a lane mask"]);
}

#[test]
fn a_wrong_digit_in_a_line_that_has_come_many_times_is_named() {
    let grouped = trace(&[0, 7, 1, 16], &[], 128, "");
    for text in [raw(&grouped), grouped] {
        let at = text.rfind("0x7f0").unwrap() + 11;
        let path = crate::common::Scratch::new();
        path.write("kernel-1.traceg", format!("{}g{}", &text[..at], &text[at + 1..]));
        let line = text[..at].lines().count();
        path.refuses("run kernel-1.traceg", &[&format!("kernel-1.traceg:{line}:"), "expected an address"]);
    }
}

#[test]
fn bulk_copies_with_the_same_steps_have_the_lines_of_their_own_addresses() {
    let copy =
        |address: u64| format!("ffffffff {}", LINES[LINES.len() - 1].replace('@', &format!("{address:#x}")));
    let copies = [0, 4096, 8192, 112, 1 << 20, 4208, 8304].map(|offset| copy(0x7f00_0000_0000 + offset));
    assert_eq!(Imported::instructions(&copies).operands(), copies.each_ref().map(|copy| operands(copy)));
}
