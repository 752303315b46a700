//! `cp.async` groups, bulk copies and warpgroup products.

use crate::bench::*;
use crate::code::*;

const BAR: Mbarrier = Mbarrier(0, 0x400);
/// From a bulk copy's issue to its first request.
const TMA: u64 = 100;

fn copy(number: u64) -> Op {
    access("LDGSTS.E.BYPASS", line(number))
}

fn commit() -> Op {
    plain("LDGDEPBAR", 0).sets(0)
}

fn leaving(groups: u32) -> Op {
    plain("DEPBAR.LE", groups)
}

#[test]
fn a_wait_for_copies_leaves_the_latest_groups_in_flight() {
    let two_groups =
        |left| time(&[copy(0), commit(), sleep(298), copy(1), commit(), leaving(left), sleep(1000)]) - 1000;
    assert_eq!([0, 1, 2].map(two_groups), [300 + DRAM, DRAM, 303]);
    assert_eq!(time(&[copy(0), commit(), use_of(0)]), DRAM + 1);
}

#[test]
fn a_deep_pipeline_still_waits_for_its_oldest_group() {
    let code = [vec![copy(0)], vec![commit(); 12], vec![leaving(11), sleep(1000)]].concat();
    assert_eq!(time(&code), DRAM + 1000);
}

#[test]
fn an_empty_group_counts_and_is_complete_at_once() {
    assert_eq!(time(&[copy(0), commit(), commit(), leaving(1)]), DRAM);
    assert_eq!(time(&[commit(), leaving(0)]), 2);
}

#[test]
fn a_copy_after_the_last_commit_is_not_waited_for() {
    assert_eq!(time(&[copy(0), commit(), sleep(98), copy(1), leaving(0), sleep(1000)]), DRAM + 1000);
}

#[test]
fn copies_can_arrive_at_an_mbarrier() {
    let code = [BAR.init(1), copy(0), BAR.arrive_after_copies(), BAR.wait(0)];
    assert_eq!(time(&code), 1 + DRAM + MBARRIER / 2);
}

#[test]
fn an_arrival_after_no_copies_does_not_wait_for_other_requests() {
    let code = [BAR.init(1), access("STG.E", line(0)), BAR.arrive_after_copies(), BAR.wait(0)];
    let gpu = "sm.count=1 sm.max_blocks=1";
    assert_eq!(Launch::new(3, 1, |_, _| code.to_vec()).time(gpu), 3 * (3 + MBARRIER) + 2 * (1 + 100));
}

#[test]
fn a_bulk_load_ends_a_phase_with_its_last_line() {
    let load = |first, lines| BAR.bulk("UTMALDG.2D", 0, line(first), lines);
    let code = [BAR.init(1), BAR.arrive(16 * 128), load(0, 16), BAR.wait(0)];
    let result = Launch::block(&[&code]).run("");
    assert_eq!(result.cycles - 1, 2 + TMA + 15 + DRAM + MBARRIER / 2);
    assert_eq!((result.l1.load_sectors, result.l2.read_sectors), (0, 64));

    let halves = [BAR.init(1), BAR.arrive(256), load(0, 1), sleep(997), load(1, 1), BAR.wait(0)];
    assert_eq!(time(&halves), 1000 + TMA + DRAM + MBARRIER / 2);
    let expected_late = [BAR.init(1), load(0, 1), sleep(998), BAR.arrive(128), BAR.wait(0)];
    assert_eq!(time(&expected_late), 1000 + 1 + MBARRIER);
}

#[test]
fn a_bulk_store_or_reduction_is_waited_for_until_it_has_been_read() {
    for (opcode, written, reduced) in [("UTMASTG.2D", 64, 0), ("UTMAREDG.2D.ADD", 0, 64)] {
        let code =
            [BAR.bulk(opcode, 0, line(0), 16), plain("UTMACMDFLUSH", 0).sets(0), leaving(0), sleep(1000)];
        let result = Launch::block(&[&code]).run("");
        assert_eq!(result.cycles - 1, TMA + 15 + 1000, "{opcode}");
        assert_eq!((result.l2.write_sectors, result.l2.atomic_sectors), (written, reduced));
    }
}

#[test]
fn a_multicast_reads_once_and_ends_a_phase_in_each_of_its_ranks() {
    let launch = Launch::cluster(4, |rank| {
        let own = Mbarrier(rank, 0x400);
        let mut code = [[own.init(1), own.arrive(128)], cluster_barrier()].concat();
        code.extend((rank == 0).then(|| own.bulk("UTMALDG.2D.MULTICAST", 0b1011, line(0), 1)));
        code.extend((rank != 2).then(|| own.wait(0)));
        code
    });
    let result = launch.run("");
    assert_eq!(result.cycles - 1, 2 + CLUSTER_BARRIER + TMA + DRAM + HOP + MBARRIER / 2);
    assert_eq!(result.l2.read_sectors, 4);
}

#[test]
fn products_queue_at_the_tensor_core_and_are_waited_for_in_groups() {
    // 64×128×16 takes each of the four tensor cores for 64 cycles.
    let waiting = |left| {
        let group = [product(128, false), product(128, true)];
        time(&[&group[..], &group, &[plain("WARPGROUP.DEPBAR.LE", left), sleep(1000)]].concat()) - 1000
    };
    assert_eq!([0, 1, 2].map(waiting), [4 * 64 + 100, 2 * 64 + 100, 5]);
    assert_eq!(each(4, "", |_| product(256, true)), 128.0);
    assert_eq!(each(8, "", |_| product(256, true)), 256.0);
}

#[test]
fn the_warps_of_a_warpgroup_meet_and_other_warpgroups_do_not() {
    let code = |_, warp| {
        let (before, after) =
            [(1, 2000), (1, 1), (1, 1), (97, 1), (1, 1), (1, 1), (1, 1), (900, 1)][warp as usize];
        vec![sleep(before), plain("WARPGROUP.ARRIVE", 0), sleep(after)]
    };
    assert_eq!(Launch::new(1, 8, code).time(""), 100 + 2000);
}

#[test]
fn a_commit_of_tensor_memory_products_arrives_once_they_are_complete() {
    // 128×128×16 takes the four tensor cores together for 128 cycles.
    let code = |products| {
        let products = vec![plain("UTCHMMA", 0); products];
        [vec![BAR.init(1)], products, vec![BAR.arrive_after_products(), BAR.wait(0)]].concat()
    };
    assert_eq!([1, 3].map(|products| time(&code(products))), [1, 3].map(|n| 1 + n * 128 + 100 + MBARRIER));
    assert_eq!([1, 2].map(|warps| each(warps, "", |_| plain("UTCHMMA", 0))), [128.0, 256.0]);
}
