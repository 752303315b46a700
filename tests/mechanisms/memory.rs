//! Cache policies, address maps, DRAM schedulers and the L2's prefetcher.

use warpclock::mechanism::{
    Access, AddressMap, CachePolicy, DramScheduler, FrFcfs, Hashed, Lru, Mechanism, Prefetcher, Prefetches,
    Ways,
};
use warpclock::trace::Kernel;
use warpclock::trace::synthetic::Synthetic;

use crate::support::*;

#[allow(dead_code)]
#[path = "../../examples/mechanisms/fcfs.rs"]
mod fcfs;
#[allow(dead_code)]
#[path = "../../examples/mechanisms/interleaved.rs"]
mod interleaved;
#[allow(dead_code)]
#[path = "../../examples/mechanisms/srrip.rs"]
mod srrip;

struct KeepOut;

impl CachePolicy for KeepOut {
    fn bypass(&mut self, _: &Ways, _: &Access) -> bool {
        true
    }

    fn victim(&mut self, _: &mut Ways, _: &Access) -> usize {
        0
    }

    fn insert(&mut self, _: &mut Ways, _: usize, _: &Access) {}

    fn hit(&mut self, _: &mut Ways, _: usize, _: &Access) {}
}

/// Four lines on is nearly always another slice group's.
struct Ahead;

impl Prefetcher for Ahead {
    fn observe(&mut self, access: &Access, _: bool, wanted: &mut Prefetches) {
        wanted.line(access.line + 4);
    }
}

pub fn mechanisms() -> Vec<Mechanism> {
    vec![
        srrip::mechanism(),
        interleaved::mechanism(),
        fcfs::mechanism(),
        Mechanism::new::<dyn CachePolicy>("lru-copy", |_| Box::new(Lru)),
        Mechanism::new::<dyn AddressMap>("hashed-copy", |setup| Box::new(Hashed::new(setup.gpu))),
        Mechanism::new::<dyn DramScheduler>("fr-fcfs-copy", |_| Box::new(FrFcfs)),
        Mechanism::new::<dyn CachePolicy>("keep-out", |_| Box::new(KeepOut)),
        Mechanism::new::<dyn Prefetcher>("four-ahead", |_| Box::new(Ahead)),
    ]
}

/// One warp reads lines, each after the one before.
fn chase(opcode: &str, lines: &[u64]) -> Kernel {
    let code = Synthetic::new("chase").build(|warp| {
        warp.repeat(lines.len() as u64, |warp, index| {
            warp.load(&format!("{opcode} R2, [R2.64]"), BASE + 128 * lines[index as usize], 4);
        });
    });
    code.unwrap()
}

/// Each of 16 blocks of 8 warps reads 8 lines a warp, which `line` gives by their number, and may write as many.
fn gather(writes: bool, line: impl Fn(u64) -> u64) -> Kernel {
    let code = Synthetic::new("gather").blocks(16).warps(8).build(|warp| {
        for index in 0..8 {
            let address = BASE + 128 * line(8 * warp.number() + index);
            warp.load(&format!("LDG.E R{}, [R2.64]", 8 + index), address, 4);
            if writes {
                warp.store("STG.E [R2.64], R4", address + (1 << 32), 2);
            }
        }
        (0..8).for_each(|index| warp.op(&format!("FADD R4, R4, R{}", 8 + index)));
    });
    code.unwrap()
}

#[test]
fn srrip_keeps_a_working_set_through_scans_that_flush_lru() {
    // In one set of 8 ways: 4 lines are used twice, and then come back after each scan of 6 others.
    let round = |round: u64| (0..4).chain(100 + 6 * round..106 + 6 * round);
    let lines = Vec::from_iter((0..4).chain((0..10).flat_map(round)));
    let l1 = "l1.size_kib=1 l1.carveouts_kib=[0] l1.reserved_bytes=0 l1.lost_kib=0 l1.ways=8 l1.policy";
    let l2 = "l2.slices=1 l2.size_mib=0.001 l2.ways=8 l2.policy";
    let in_l1 = |policy| run(&format!("{l1}={policy}"), chase("LDG.E", &lines));
    let in_l2 = |policy| run(&format!("{l2}={policy}"), chase("LDG.E.STRONG.GPU", &lines));
    assert_eq!(["lru", "srrip"].map(|policy| in_l1(policy).l1.load_hits / 4), [4, 40]);
    assert_eq!(["lru", "srrip"].map(|policy| in_l2(policy).l2.read_hits / 4), [4, 40]);
    assert!(in_l2("srrip").counters.0["srrip.agings"] > 0);
}

#[test]
fn interleaving_camps_on_one_slice_at_the_stride_of_all_of_them() {
    let slowdown = |stride: u64| {
        let cycles = |map| {
            run(&format!("launch.kernel_ns=0 l2.address_map={map}"), gather(false, |index| index * stride))
                .cycles
        };
        cycles("interleaved") as f64 / cycles("hashed") as f64
    };
    let (stream, camping) = (slowdown(1), slowdown(2 * 80));
    assert!(stream < 1.15 && camping > 3.0, "{stream} and {camping} times the cycles");
}

#[test]
fn fcfs_reopens_the_rows_that_fr_fcfs_keeps() {
    // Two rows of the only bank, in turn.
    let one_bank = "l2.slices=1 dram.channels=1 dram.banks=1 dram.row_bytes=65536 dram.refresh_ns=0";
    let [first_ready, in_order] = ["fr-fcfs", "fcfs"].map(|scheduler| {
        run(
            &format!("{one_bank} dram.scheduler={scheduler}"),
            gather(false, |index| index % 2 * 512 + index / 2),
        )
    });
    assert!(
        in_order.dram.row_opens > 5 * first_ready.dram.row_opens,
        "{:?} {:?}",
        in_order.dram,
        first_ready.dram
    );
    assert!(in_order.cycles > first_ready.cycles && in_order.counters.0["fcfs.queued_cycles"] > 0);
}

#[test]
fn an_outside_copy_of_a_built_in_gives_the_same_result() {
    let small =
        "l1.size_kib=16 l1.lost_kib=0 l2.size_mib=0.05 l2.slices=5 dram.channels=10 dram.bandwidth_gb_s=200";
    let result = |choice: &str| run(&format!("{small} {choice}"), gather(true, |index| index * index % 701));
    let plain = result("");
    assert!(plain.dram.write_sectors > 0 && plain.l2.read_hits > 0);
    for copy in [
        "l1.policy=lru-copy",
        "l2.policy=lru-copy",
        "l2.address_map=hashed-copy",
        "dram.scheduler=fr-fcfs-copy",
    ] {
        assert_eq!(result(copy), plain, "{copy}");
    }
}

#[test]
fn what_bypasses_the_l2_is_read_from_dram_each_time_and_written_there() {
    let reads = run("l2.policy=keep-out", chase("LDG.E.STRONG.GPU", &[0, 0, 0]));
    assert_eq!((reads.l2.read_hits, reads.dram.read_sectors), (0, 12));
    let writes = run("l2.policy=keep-out", gather(true, |index| index));
    assert_eq!(writes.dram.write_sectors, writes.l2.write_sectors);
}

#[test]
fn the_l2s_prefetcher_reaches_other_slice_groups() {
    let stream = |settings| run(settings, chase("LDG.E", &Vec::from_iter(0..64)));
    let (plain, ahead) = (stream(""), stream("l2.prefetcher=four-ahead"));
    assert_eq!((plain.l2.read_hits, ahead.l2.read_hits, ahead.l2.prefetched_sectors), (0, 4 * 60, 4 * 64));
    assert!(ahead.cycles < plain.cycles * 2 / 3);
}
