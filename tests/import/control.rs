//! Control bits: read from a listing, or derived from registers.

use warpclock::import::ImportOptions;
use warpclock::isa::Control;

use crate::common::{Scratch, assert_contains};
use crate::support::*;

const LOAD: &str = "ffffffff 1 R2 LDG.E 1 R4 4 1 0x1000 4 0";
const LISTED: Control = Control { stall: 1, yields: false, write: Some(2), read: None, wait: 0 };

fn listing(architecture: u32, name: &str, instruction: &str, upper: &str) -> String {
    format!(
        "\tcode for sm_{architecture}\n\t\tFunction : {name}\n\t.headerflags @\"EF_CUDA_SM90\"\n\
         /*0000*/  {instruction} ;  /* 0x0000000404028981 */\n  /* {upper} */\n\t\t..........\n"
    )
}

fn derived(instructions: &[&str]) -> Vec<Control> {
    Imported::instructions(&Vec::from_iter(instructions.iter().map(|line| format!("ffffffff {line}"))))
        .controls()
}

fn waits_for(consumer: Control, counter: Option<u8>) -> bool {
    consumer.wait >> counter.expect("the producer has a counter") & 1 == 1
}

#[test]
fn a_listing_gives_the_bits_of_the_right_function_and_generation() {
    let load = "@!P0 LDG.E R2, [R4.64]";
    let text = [
        listing(80, "test", load, "0x000fe20000000000"),
        listing(90, "other", load, "0x000fe20000000000"),
        listing(90, "test", load, "0x000ea2000c1e1900"),
    ];
    for text in [text.concat(), "\u{feff}".to_owned() + &text.concat().replace('\n', "\r\n")] {
        let imported = Imported::with_listing(&one_warp(&numbered(&[LOAD])), &text);
        assert_eq!((imported.controls(), imported.notes), (vec![LISTED], vec![]));
    }
}

#[test]
fn packed_or_not_a_listing_is_refused_only_for_a_function_that_is_launched() {
    let text =
        listing(90, "broken", "?", "0x0") + &listing(90, "test", "LDG.E R2, [R4]", "0x000ea2000c1e1900");
    let (scratch, trace) = (Scratch::new(), one_warp(&numbered(&[LOAD])));
    for bytes in [zstd::encode_all(text.as_bytes(), 1).unwrap(), text.into_bytes()] {
        let options =
            ImportOptions { sass: Some(scratch.write("listing", bytes)), ..ImportOptions::default() };
        let open = |trace: &str| Imported::open(&scratch.write("kernel-1.traceg", trace), &options);
        assert_eq!(open(&trace).unwrap().controls(), [LISTED]);
        let error = open(&trace.replace("= test", "= broken")).err().expect("an error");
        assert_contains(&error.to_string(), &["listing:4: cannot read this instruction"]);
    }
}

#[test]
fn pascal_listings_have_one_word_for_three_instructions() {
    let fields = [3, 5, 7].map(|stall| u64::from(Control { stall, ..LISTED }.to_bits()));
    let word = fields[0] | fields[1] << 21 | fields[2] << 42;
    let listing = format!(
        "code for sm_61\nFunction : test\n /* {word:#018x} */\n/*0008*/ MOV R1, c[0x0][0x20]; /* 0x1 */\n\
         /*0010*/ {{ IADD R0, R1, R1; /* 0x2 */\n/*0018*/ EXIT; }} /* 0x3 */\n"
    );
    let lines = "0008 ffffffff 1 R1 MOV 0 0\n0010 ffffffff 1 R0 IADD 2 R1 R1 0\n0018 ffffffff 0 EXIT 0 0\n";
    let imported = Imported::with_listing(&one_warp(lines).replace("version = 90", "version = 61"), &listing);
    assert_eq!(imported.controls(), [3, 5, 7].map(|stall| Control { stall, ..LISTED }));
}

#[test]
fn a_listing_that_does_not_match_is_set_aside_with_a_note() {
    let trace = one_warp(&numbered(&[LOAD]));
    for (name, instruction, note) in
        [("test", "FADD R2, R2, R2", "another build"), ("other", "LDG.E R2, [R4]", "lacks")]
    {
        let imported = Imported::with_listing(&trace, &listing(90, name, instruction, "0x000ea2000c1e1900"));
        assert_eq!(imported.controls(), Imported::text(&trace).controls());
        assert_contains(&imported.notes[0], &["kernel-1.traceg", note]);
    }
}

#[test]
fn stalls_cover_dependences_and_pipes() {
    let controls = derived(&[
        "1 R0 FFMA 3 R0 R1 R2 0",
        "1 R0 FFMA 3 R0 R1 R2 0",
        "1 R3 FFMA 3 R4 R1 R2 0",
        "1 R5 IADD3 2 R0 R1 0",
        "0 ISETP.NE.AND 1 R6 0",
        "0 BRA 0 0",
    ]);
    assert_eq!(Vec::from_iter(controls.iter().map(|control| control.stall)), [4, 1, 4, 2, 13, 5]);
}

#[test]
fn only_the_first_use_of_a_load_waits_and_wide_results_count() {
    let controls = derived(&[
        "1 R4 LDG.E.128 1 R2 16 1 0x1000 16",
        "1 R8 LDS 1 R9 4 1 0x0 4",
        "1 R10 FADD 1 R8 0",
        "1 R11 FADD 1 R7 0",
        "1 R12 FADD 1 R4 0",
    ]);
    assert!(waits_for(controls[2], controls[1].write) && !waits_for(controls[2], controls[0].write));
    assert!(waits_for(controls[3], controls[0].write));
    assert_eq!(controls[4].wait, 0);
}

#[test]
fn a_store_holds_its_sources_and_a_shuffle_writes_its_first() {
    let controls = derived(&[
        "0 STG.E 2 R2 R4 4 1 0x1000 4",
        "1 R3 MOV 0 0",
        "0 SHFL.BFLY 2 R5 R6 0",
        "1 R7 FADD 1 R5 0",
    ]);
    assert!(waits_for(controls[1], controls[0].read));
    assert!(waits_for(controls[3], controls[2].write));
}

#[test]
fn a_load_is_awaited_round_the_loop() {
    let round = numbered(&["ffffffff 1 R3 FADD 1 R2 0", LOAD, "ffffffff 0 BRA 0 0"]);
    let controls = Imported::text(&one_warp(&round.repeat(2))).controls();
    assert!(waits_for(controls[0], controls[1].write));
}

#[test]
fn a_constant_load_waits_for_the_index_that_the_trace_omits() {
    let controls = derived(&["1 R5 IMAD.SHL 1 R6 0", "1 R4 LDC 0 0", "1 R5 FADD 1 R4 0"]);
    assert_eq!(controls[0].stall, 5);
    assert_eq!(derived(&["1 R5 IMAD.SHL 1 R6 0", "1 R4 LDC 0 0", "1 R5 FADD 2 R4 R5 0"])[0].stall, 1);
}

#[test]
fn copy_groups_have_counter_zero_and_a_phase_holds_up_its_branch() {
    let controls = derived(&[
        "0 LDGDEPBAR 0 0 0",
        "0 UTMACMDFLUSH 0 0 0",
        "0 SYNCS.PHASECHK.TRANS64.TRYWAIT 2 R255 R2 4 1 0x400 0 0 0 Val 1 0 1 0",
        "1 R8 FADD 1 R8 0",
        "0 BRA 0 0 512",
    ]);
    assert_eq!((controls[0].write, controls[1].read, controls[3].wait), (Some(0), Some(0), 0));
    assert!(controls[2].write != Some(0) && waits_for(controls[4], controls[2].write));
}

#[test]
fn more_loads_than_counters_are_all_awaited() {
    let loads = (0..20).map(|index| format!("1 R{} LDG.E 1 R2 4 1 0x1000 4", 10 + index));
    let lines = Vec::from_iter(loads.chain((0..20).map(|index| format!("1 R4 FADD 2 R4 R{} 0", 10 + index))));
    let controls = derived(&Vec::from_iter(lines.iter().map(String::as_str)));
    assert!((0..20).all(|index| waits_for(controls[20 + index], controls[index].write)));
}

#[test]
fn braces_around_a_dual_issued_pair_change_no_control_bits() {
    let (zero, word) =
        ("/* 0x0000000000000000 */", format!("/* {:#018x} */", 0x7f0 | 0x751 << 21 | 0x27f6u64 << 42));
    let listing = format!(
        "code for sm_61\nFunction : test\n{word}\n/*0008*/ {{ IADD R8, R8, 0x1 ; {zero}\n\
         /*0010*/ @P0 LDG.E R4, [R2] }}\n{zero}\n/*0018*/ FADD R6, R4, R6 ; {zero}\n"
    );
    let lines = "0008 ffffffff 1 R8 IADD 1 R8 0\n0010 ffffffff 1 R4 LDG.E 1 R2 4 1 0x1000 4\n0018 ffffffff 1 R6 FADD 2 R4 R6 0";
    let imported = Imported::with_listing(&one_warp(lines).replace("version = 90", "version = 61"), &listing);
    assert_eq!(imported.controls(), [0x7f0, 0x751, 0x27f6].map(Control::from_bits));
    assert_eq!(imported.kernel.code[1].sass(), "@P0 LDG.E R4, [R2]");
}
