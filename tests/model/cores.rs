//! Issue, pipes, instruction fetch, block launches and the accounting of cycles.

use warpclock::Options;

use crate::bench::*;
use crate::code::*;
use crate::common::assert_near;

#[test]
fn a_warp_issues_after_each_stall_count() {
    assert_eq!(time(&[]), 0);
    assert_eq!(time(&vec![arithmetic("FADD"); 10]), 10);
    assert_eq!(time(&vec![arithmetic("FADD").stall(4); 100]), 400);
}

#[test]
fn a_pipe_takes_an_instruction_in_each_interval() {
    let intervals =
        [("FFMA", 1.0), ("IADD3", 2.0), ("IMAD", 2.0), ("IMAD.WIDE", 4.0), ("DFMA", 16.0), ("MUFU.RCP", 8.0)];
    for (opcode, interval) in intervals.into_iter().chain([("HMMA.16816.F32", 8.0)]) {
        assert_eq!(each(1, "", |_| arithmetic(opcode)), interval, "{opcode}");
    }
}

#[test]
fn different_pipes_work_side_by_side() {
    let launch = Launch::new(1, 1, |_, _| (0..40).map(|i| arithmetic(["IADD3", "IMAD"][i % 2])).collect());
    assert_eq!(launch.time(""), 40);
}

#[test]
fn a_counter_holds_a_dependent_instruction_for_the_units_latency() {
    for (opcode, latency) in [("MUFU.RCP", 20.0), ("DFMA", 40.0), ("S2R", 25.0), ("LDC", 30.0), ("TEX", 90.0)]
    {
        assert_eq!(each(1, "", |_| arithmetic(opcode).chained()), latency, "{opcode}");
    }
    assert_eq!(time(&[arithmetic("LDC").sets(0), use_of(0)]), 300 + 1);
}

#[test]
fn an_instruction_waits_for_all_of_its_counters_and_no_others() {
    let start = [arithmetic("MUFU.RCP").sets(0), arithmetic("S2R").sets(2), arithmetic("TEX").sets(5)];
    let then = |last: Op| time(&[&start[..], &[last, sleep(1000)]].concat()) - 1000;
    assert_eq!(then(use_of(0)), 20 + 1);
    assert_eq!(then(use_of(0).after(2)), 1 + 25 + 1);
    assert_eq!(then(use_of(0).after(2).after(5)), 2 + 90 + 1);
}

#[test]
fn a_warp_keeps_its_slot_until_its_loads_are_back() {
    assert_eq!(Launch::block(&[&[access("LDG.E", line(0)).sets(0)]]).run("").cycles, DRAM);
}

#[test]
fn warps_share_a_pipe_only_within_a_sub_core() {
    let fp64 = |warps| each(warps, "", |_| arithmetic("DFMA"));
    assert_eq!(fp64(4), 16.0);
    assert_near("two warps to a sub-core", fp64(8), 32.0, 0.01);
    for policy in ["oldest", "youngest", "round-robin"] {
        let issue = each(16, &format!("sm.scheduler={policy}"), |_| arithmetic("FFMA"));
        // A burst's collisions are estimated, which can leave the port idle as the last warp ends.
        assert!((4.0..4.6).contains(&issue), "{policy}: {issue}");
    }
}

#[test]
fn a_taken_branch_costs_its_latency() {
    let round = [arithmetic("FADD").at(0), plain("BRA", 0).at(16)];
    let rounds = |count: usize| time(&round.iter().cycle().take(2 * count).cloned().collect::<Vec<_>>());
    assert_eq!(rounds(20) - rounds(10), 10 * (2 + 5));
}

#[test]
fn code_is_fetched_once_unless_cold() {
    let launch = Launch::block(&[&[arithmetic("FADD")]]);
    let cycles = |cold| {
        let kernels =
            launch.repeat(2, "fetch.first_line_latency=150", Options { cold, ..Options::default() });
        [kernels[0].cycles, kernels[1].cycles]
    };
    assert_eq!((cycles(false), cycles(true)), ([152, 2], [152, 152]));
}

#[test]
fn blocks_run_in_waves() {
    let waves = |blocks| Launch::new(blocks, 1, |_, _| vec![sleep(999)]).run("sm.max_blocks=2").cycles;
    assert_near("one wave", waves(16) as f64, 1000.0, 0.005);
    assert_near("a block more", waves(17) as f64, 1000.0 + 100.0 + 1000.0, 0.005);
    let empty = Launch::new(8, 1, |_, _| Vec::new());
    assert_eq!(empty.time("launch.block_interval=10 launch.kernel_ns=2000"), 2000 + 70);
}

#[test]
fn a_long_wait_is_timed_exactly() {
    assert_eq!(time(&[sleep(900_000), sleep(900_001), sleep(7)]), 1_800_008);
}

#[test]
fn coalescing_does_not_change_a_lone_warp() {
    let round = [
        access("LDS", 0x400).sets(1),
        arithmetic("FFMA").stall(4),
        arithmetic("IADD3").stall(2),
        arithmetic("MUFU.RCP").after(1).sets(2),
        arithmetic("IMAD").stall(5).after(2),
    ];
    let launch = Launch::new(1, 1, |_, _| round.iter().cycle().take(100).cloned().collect());
    for coalesce in [true, false] {
        let cycles = launch.repeat(1, "", Options { coalesce, ..Options::default() })[0].cycles;
        assert_eq!(cycles, 20 * (SHARED + 20 + 5) + 1);
    }
}

#[test]
fn a_stall_is_blamed_on_the_instruction_and_the_level_that_caused_it() {
    let code = [arithmetic("FADD"), access("LDG.E", line(0)).sets(0), arithmetic("FADD"), use_of(0)];
    let options = Options { detail: true, ..Options::default() };
    let result = Launch::block(&[&code]).repeat(1, "sm.count=1 launch.kernel_ns=1000", options).remove(0);
    // The stack is a mean over four schedulers, of which three are idle.
    let (stack, waited) = (result.cpi_stack, (DRAM - 2) as f64 / 4.0);
    assert_eq!((stack.base, stack.mem_data, stack.launch), (5.0 / 4.0, waited, 1000.0));
    assert_eq!(stack.idle, 0.75 * (DRAM + 3) as f64);
    assert_eq!((result.memory_stalls.dram, result.warp_states.long_scoreboard), (waited, DRAM - 2));
    let blame = Vec::from_iter(result.instructions.iter().map(|instruction| instruction.cpi_stack.mem_data));
    assert_eq!(blame, [0.0, waited, 0.0, 0.0, 0.0]);
}

#[test]
fn slack_does_not_delay_blocks_that_are_shorter_than_a_window() {
    let launch = Launch::new(2000, 1, |_, _| vec![plain("NOP", 0); 50]);
    let cycles = |slack| {
        let options = warpclock::Options { slack, ..Default::default() };
        launch.repeat(1, "sm.max_blocks=2 launch.block_latency=100", options)[0].cycles as f64
    };
    assert_near("cycles under slack", cycles(512), cycles(0), 0.02);
}
