//! The builder, fed directly.

use std::sync::Arc;

use warpclock::import::open;
use warpclock::trace::build::{Header, KernelBuilder, Recorder, Site, Sites};
use warpclock::trace::synthetic::Synthetic;
use warpclock::trace::{ConstantReads, Instruction, MemoryTrace, SourceFile, write_wct};

use crate::common::{Scratch, trace};
use crate::support::*;

fn code(lines: &[&str]) -> Vec<Instruction> {
    Synthetic::new("k").build(|warp| lines.iter().for_each(|line| warp.op(line))).unwrap().code
}

#[test]
fn a_kernel_written_by_hand_is_the_kernel_of_its_text() {
    let kernel = Synthetic::new("stream").blocks(3).warps(2).build(|warp| {
        let address = trace::GLOBAL + 128 * warp.number();
        warp.load("LDG.E R4, [R2.64]", address, 4);
        warp.op("FADD R4, R4, R4");
        warp.store("STG.E [R2.64], R4", address + (1 << 30), 4);
    });
    let written = Imported { kernel: kernel.unwrap(), notes: Vec::new() };
    let text = Imported::text(&trace::streaming("stream", 3).text(1));
    assert!(written.steps() == text.steps());
    assert_eq!(written.controls(), text.controls());
}

#[test]
fn registers_keep_their_operand_slots() {
    let code = code(&[
        "@!P0 FFMA R1, -R2.reuse, c[0x0][0x10], |R3|.reuse",
        "ISETP.GE.AND P0, PT, R7, RZ, PT",
        "SHFL.DOWN PT, R4, R5, 0x1, 0x1f",
        "STG.E.128 desc[UR4][R8.64+0x10], R12",
        "DEPBAR.LE SB5, 0x2",
    ]);
    let slots = |index: usize| (code[index].destination, code[index].sources, code[index].reuse);
    assert_eq!(slots(0), (Some(1), [Some(2), None, Some(3), None], 0b101));
    assert_eq!(slots(1), (None, [Some(7), None, None, None], 0));
    assert_eq!(slots(2), (Some(4), [Some(5), None, None, None], 0));
    assert_eq!(slots(3), (None, [Some(8), Some(12), None, None], 0));
    assert_eq!(code[3].widths().1[..2], [2, 4]);
    assert_eq!((code[4].counter, code[4].immediate), (5, 2));
    assert_eq!(code[0].sass(), "@!P0 FFMA R1, -R2.reuse, c[0x0][0x10], |R3|.reuse");
}

#[test]
fn reuse_flags_are_derived_where_the_next_instruction_reads_the_same_slot() {
    let code =
        code(&["FFMA R1, R2, R3, R1", "FFMA R4, R2, R5, R4", "FFMA R5, R3, R5, R6", "FFMA R7, R8, R5, R7"]);
    assert_eq!(Vec::from_iter(code.iter().map(|instruction| instruction.reuse)), [0b1, 0b10, 0, 0, 0]);
}

#[test]
fn what_an_executor_knows_reaches_the_file() {
    let launch = Synthetic::new("k").blocks(2).launch;
    let (header, sites) = (Header { launch, shared_base: SHARED, local_base: LOCAL }, Sites::default());
    let file = Some(Arc::new(SourceFile { path: "k.cu".into(), text: Some("int x;".into()) }));
    let [load, exit] = [(0, "LDC R1, c[0x3][R2]"), (16, "EXIT")].map(|(pc, text)| {
        let site = Site::from_sass(pc, text, Some(0x7e1)).unwrap();
        sites.add(Site { file: file.clone(), line: 7, ..site }).unwrap()
    });
    let (mut recorder, mut builder) = (Recorder::new(&header), KernelBuilder::new(header, "k").unwrap());
    for block in [1, 0] {
        recorder.clear();
        recorder.switch([block, 0, 0], 0);
        recorder.constant(&load, 0xff, 3, &std::array::from_fn(|lane| 64 * block + 4 * (lane as u32 % 3)));
        recorder.plain(&exit, u32::MAX);
        recorder.end_block([block, 0, 0]);
        builder.feed(&recorder).unwrap();
    }
    let ((kernel, findings), scratch) = (builder.finish(&sites).unwrap(), Scratch::new());
    assert!(findings.is_empty());
    write_wct(&MemoryTrace::from(kernel.clone()), scratch.path("k.wct"), &Default::default()).unwrap();
    let stored = open(scratch.path("k.wct"), &Default::default()).unwrap().kernel(0).unwrap();
    assert_eq!(stored.code, kernel.code);
    let load = &stored.code[0];
    assert_eq!(load.constant, Some(ConstantReads { bank: 3, lowest: 0, highest: 72, addresses: 6 }));
    assert_eq!((&load.file, load.line, load.executions, load.thread_executions), (&file, 7, 2, 16));
}

#[test]
fn a_wrong_instruction_or_shape_is_an_error() {
    assert!(
        Synthetic::new("k")
            .build(|warp| warp.op("fadd R1"))
            .unwrap_err()
            .to_string()
            .contains("not an opcode")
    );
    assert!(Synthetic::new("k").warps(33).build(|_| {}).unwrap_err().to_string().contains("1024 threads"));
}
