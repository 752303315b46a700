//! Shared memory, the L1, the L2 and DRAM.

use warpclock::Options;

use crate::bench::*;
use crate::code::*;
use crate::common::assert_near;

const BYPASS: &str = "LDG.E.STRONG.GPU";

/// Loads that each wait for the one before, and a use of the last.
fn chase(opcode: &str, lines: impl IntoIterator<Item = u64>) -> Vec<Op> {
    lines.into_iter().map(|number| access(opcode, line(number)).chained()).chain([use_of(0)]).collect()
}

#[test]
fn each_level_has_its_latency() {
    assert_eq!(time(&chase("LDG.E", [0, 1, 2])), 3 * DRAM + 1);
    assert_eq!(time(&chase("LDG.E", [0, 0, 0])), DRAM + 2 * L1 + 1);
    assert_eq!(time(&chase(BYPASS, [0, 0, 0])), DRAM + 2 * L2 + 1);
    assert_eq!(each(1, "", |_| access("LDS", 0x400).chained()), SHARED as f64);
}

#[test]
fn memory_keeps_its_own_time_when_the_sm_clock_changes() {
    let launch = Launch::block(&[&chase(BYPASS, [0, 0])]);
    assert_eq!(launch.time("sm.clock_mhz=2000"), 2 * (100 + 2 * 100) + 2 * 300 + 1);
}

#[test]
fn a_bank_conflict_takes_a_pass_for_each_word() {
    for ways in [1, 2, 8, 32] {
        let conflict = strided("LDS", 0x400, 4 * ways);
        assert_eq!(Launch::block(&[std::slice::from_ref(&conflict)]).run("").l1.shared_wavefronts, ways);
        assert_eq!(each(1, "", |_| conflict.clone().chained()), (SHARED + 2 * (ways - 1)) as f64);
        assert_near("four warps", each(4, "", |_| conflict.clone()), 4.0 * ways as f64, 0.05);
    }
}

#[test]
fn a_hit_on_a_pending_fill_waits_for_that_fill() {
    // The second warp asks before the answer is known, and then after it is known but before it arrives.
    for delay in [1, 300] {
        let late = [vec![sleep(delay)], chase("LDG.E", [0])].concat();
        let result = Launch::block(&[&[access("LDG.E", line(0)).sets(0)], &late]).run("");
        assert_near("the wait", result.cycles as f64, (DRAM + 2) as f64, 0.005);
        assert_eq!((result.l1.load_sectors, result.l1.load_hits, result.l2.read_sectors), (8, 4, 4));
    }
}

#[test]
fn two_sms_share_one_read_from_dram() {
    let code = |block, _| [vec![sleep(1 + 100 * block)], chase("LDG.E", [0])].concat();
    let result = Launch::new(2, 1, code).run("");
    assert_eq!((result.cycles, result.l2.read_hits, result.dram.read_sectors), (1 + DRAM + 2, 4, 4));
}

#[test]
fn only_the_missing_sectors_are_fetched() {
    let quarter = access("LDG.E", line(0)).lanes(0xff).chained();
    let result = Launch::block(&[&[vec![quarter], chase("LDG.E", [0])].concat()]).run("");
    // DRAM gives two sectors at a time, so the L2 already has one more than the L1.
    assert_eq!((result.l1.load_hits, result.l2.read_sectors, result.l2.read_hits), (1, 4, 1));
    assert_eq!(result.dram.read_sectors, 4);
}

#[test]
fn a_full_l1_drops_the_line_that_was_used_longest_ago() {
    let one_set = "l1.size_kib=1 l1.carveouts_kib=[0] l1.ways=8";
    let hits =
        |lines: u64| Launch::block(&[&chase("LDG.E", (0..lines).chain(0..lines))]).run(one_set).l1.load_hits;
    assert_eq!((hits(8), hits(9)), (4 * 8, 0));
}

#[test]
fn invalidating_the_l1_sends_the_next_load_to_the_l2() {
    let code = [chase("LDG.E", [0]), vec![plain("CCTL.IVALL", 0)], chase("LDG.E", [0])].concat();
    assert_eq!(time(&code), DRAM + 2 + L2 + 1);
}

#[test]
fn stores_write_through_to_the_l2_and_reach_dram_when_evicted() {
    let stores = Launch::new(1, 1, |_, _| (0..24).map(|number| access("STG.E", line(number))).collect());
    let roomy = stores.run("");
    assert_eq!((roomy.l2.write_sectors, roomy.dram.write_sectors, roomy.dram.read_sectors), (96, 0, 0));
    let eight_lines = stores.run("l2.slices=1 l2.size_mib=0.001");
    assert_eq!(eight_lines.dram.write_sectors, 4 * (24 - 8));
}

#[test]
fn an_atomic_is_done_in_the_l2_and_a_reduction_is_not_waited_for() {
    assert_eq!(time(&chase("ATOMG.E.ADD.STRONG.GPU", [0, 0])), DRAM + L2 + 1);
    let result = Launch::block(&[&[access("REDG.E.ADD.STRONG.GPU", line(0)), sleep(199)]]).run("");
    assert_eq!((result.cycles, result.l2.atomic_sectors), (201, 4));
}

#[test]
fn a_fence_waits_for_earlier_writes() {
    let fenced = [access("REDG.E.ADD.STRONG.GPU", line(0)), plain("MEMBAR.SC.GPU", 0)];
    assert_eq!(time(&fenced[1..]), 400);
    assert_eq!(time(&fenced), DRAM);
}

#[test]
fn the_far_partition_costs_more_until_the_near_one_has_a_copy() {
    // Address bit 12 is one of those that choose a line's home.
    let both = |passes| Launch::block(&[&chase(BYPASS, [0, 32].repeat(passes))]).time("l2.partitions=2");
    assert_eq!(both(1), 2 * DRAM + 100 + 1);
    assert_eq!(both(2) - both(1), 2 * L2);
}

#[test]
fn a_stream_runs_at_the_rate_of_its_narrowest_port() {
    let limits = [
        "interconnect.sm_read_bytes=8",
        "interconnect.gpc_read_bytes=8",
        "l2.slices=1 l2.slice_bytes=8",
        "l2.slices=1 dram.bandwidth_gb_s=8",
    ];
    for limit in limits {
        let stream = |lines| {
            let loads = |_, _| {
                (0..lines).map(|number| access("LDG.E", line(number)).sets(0)).chain([use_of(0)]).collect()
            };
            Launch::new(1, 1, loads).time(limit) as f64
        };
        assert_near(limit, (stream(400) - stream(200)) / 200.0, 128.0 / 8.0, 0.02);
    }
}

#[test]
fn the_l2_stays_warm_between_kernels_and_the_l1_does_not() {
    let cycles = |cold| {
        let kernels =
            Launch::block(&[&chase("LDG.E", [0])]).repeat(2, "", Options { cold, ..Options::default() });
        [kernels[0].cycles, kernels[1].cycles]
    };
    assert_eq!((cycles(false), cycles(true)), ([DRAM + 2, L2 + 2], [DRAM + 2, DRAM + 2]));
}

#[test]
fn an_access_without_active_lanes_takes_only_its_issue_slot() {
    let result = Launch::block(&[&[access("LD.E", line(0)).lanes(0).sets(0), use_of(0)]]).run("");
    assert_eq!((result.cycles, result.l1.load_sectors), (3, 0));
}

#[test]
fn stores_to_parts_of_sectors_combine_until_a_load_misses() {
    let written = |code: &[Op]| Launch::block(&[code]).run("l1.combine_window=100").l2.write_sectors;
    let fields = [0, 8, 16, 24].map(|offset| strided("STG.E.64", line(0) + offset, 32));
    assert_eq!(written(&fields), 32);
    let (flag, load) = (access("STG.E", line(0)).lanes(1), access("LDG.E", line(1)));
    assert_eq!(written(&[flag.clone(), load.clone(), flag.clone(), load, flag]), 2);
}

#[test]
fn a_copy_to_shared_memory_takes_the_banks_for_no_fill() {
    let interval =
        |opcode| each(1, "l1.fill_interval=4 l2.perfect=true", |index| access(opcode, line(index)));
    assert_eq!(["LDG.E", "LDGSTS.E"].map(interval), [5.0, 2.0]);
}
