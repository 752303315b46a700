//! Static code is stored once, as stretches, and blocks are stored in dispatch order.

use warpclock::trace::BlockReader;

use crate::support::*;

fn nops(pcs: impl IntoIterator<Item = u32>) -> String {
    pcs.into_iter().map(|pc| format!("{pc:04x} ffffffff 0 NOP 0 0 0\n")).collect()
}

fn stretches(imported: &Imported) -> Vec<(u32, u32)> {
    imported.kernel.stretches.iter().map(|stretch| (stretch.first, stretch.length)).collect()
}

#[test]
fn a_stretch_ends_only_where_the_pc_does_not_follow_on() {
    let imported = Imported::text(&one_warp(&nops([0, 16, 32, 16, 32, 16, 32, 48, 256])));
    assert_eq!(stretches(&imported), [(0, 3), (1, 2), (1, 3), (4, 1)]);
    assert_eq!(
        Vec::from_iter(imported.kernel.code.iter().map(|instruction| instruction.executions)),
        [1, 3, 3, 1, 1]
    );
}

#[test]
fn long_code_is_cut_at_aligned_pcs() {
    let imported = Imported::text(&one_warp(&nops((10..600).map(|index| 16 * index))));
    assert_eq!(stretches(&imported), [(0, 246), (246, 256), (502, 88)]);
}

#[test]
fn pascal_code_runs_on_over_its_control_words() {
    let text = one_warp(&nops([8, 16, 24, 40, 56])).replace("version = 90", "version = 61");
    assert_eq!(stretches(&Imported::text(&text)), [(0, 4), (4, 1)]);
}

#[test]
fn a_callee_may_reuse_the_kernels_pcs_and_even_its_lines() {
    let executed =
        [(0, "MOV"), (16, "NOP"), (32, "CALL.ABS"), (0, "FADD"), (16, "NOP"), (32, "RET"), (48, "EXIT")];
    let lines: String =
        executed.iter().map(|(pc, opcode)| format!("{pc:04x} ffffffff 0 {opcode} 0 0 0\n")).collect();
    let kernel = Imported::text(&one_warp(&lines)).kernel;
    let mut found = Vec::new();
    kernel.walk(|_, _, index, _| found.push((kernel.code[index].pc, &*kernel.code[index].opcode))).unwrap();
    assert_eq!(found, executed);
}

#[test]
fn clusters_are_together_in_rank_order_and_whole() {
    let mut text = header("2,4,1", 32);
    for (x, y) in [(0, 0), (1, 0), (0, 1), (1, 1), (1, 3)] {
        let cluster =
            format!("cluster id = {x},{},0\ncluster cta = 0,{1},0\ncluster rank = {1}\n", y / 2, y % 2);
        text += &block(&format!("{x},{y},0"), &cluster, &nops([0]));
    }
    let imported = Imported::text(&text);
    let (kernel, mut reader) = (&imported.kernel, BlockReader::default());
    let positions =
        Vec::from_iter((0..kernel.launch.blocks).map(|index| kernel.open_block(&mut reader, index).unwrap()));
    assert_eq!(kernel.launch.cluster, [1, 2, 1]);
    assert_eq!(positions, [[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0], [1, 2, 0], [1, 3, 0]]);
    assert_eq!(Vec::from_iter(imported.steps().iter().map(|step| step.0)), [0, 1, 2, 3, 5]);
    assert_eq!(imported.notes, ["kernel-1.traceg has 6 of its 8 blocks: the others are not simulated"]);
}

#[test]
fn lines_that_come_again_keep_their_own_masks_and_line_numbers() {
    let mask = |round: u32, line: u32| if round % 5 == 4 && line == round % 7 { round } else { u32::MAX };
    let round = |round| {
        (0..7).map(move |line| format!("{:04x} {:08x} 1 R1 MOV 0 0 0\n", 16 * line, mask(round, line)))
    };
    let lines: String = (0..200).flat_map(round).collect();
    let kernel = Imported::text(&one_warp(&lines)).kernel;
    for (line, instruction) in (0..).zip(&kernel.code) {
        let lanes: u32 = (0..200).map(|round| mask(round, line).count_ones()).sum();
        assert_eq!((instruction.executions, instruction.thread_executions), (200, lanes.into()));
    }
    let scratch = crate::common::Scratch::new();
    scratch.write("kernel-1.traceg", one_warp(&(lines + "oops")));
    scratch.refuses("import . -o out.wct", &[":1417: cannot read `oops`"]);
}
