//! Cluster barriers, remote mbarriers, and distributed shared memory on each network.

use crate::bench::*;
use crate::code::*;
use crate::common::assert_near;

const NETWORKS: [&str; 3] = ["crossbar", "ring", "ideal"];

#[test]
fn a_cluster_barrier_releases_after_the_last_rank() {
    for size in [2, 8] {
        let code = |rank| {
            let (before, after) = if rank == 1 { (400, 1) } else { (1, 1000) };
            [&[sleep(before)], &cluster_barrier()[..], &[sleep(after)]].concat()
        };
        assert_eq!(Launch::cluster(size, code).time(""), 400 + CLUSTER_BARRIER + 1000);
        let rounds = Launch::cluster(size, |_| vec![cluster_barrier(); 10].concat());
        assert_eq!(rounds.time(""), 10 * CLUSTER_BARRIER);
    }
}

#[test]
fn work_between_arriving_and_waiting_hides_the_barrier() {
    let [arrive, wait] = cluster_barrier();
    assert_eq!(Launch::cluster(2, |_| vec![arrive.clone(), sleep(500), wait.clone()]).time(""), 502);
}

#[test]
fn a_block_that_has_exited_counts_as_arrived() {
    let code = |rank| if rank == 0 { vec![cluster_barrier(); 3].concat() } else { vec![sleep(299)] };
    assert_eq!(Launch::cluster(2, code).time(""), 300 + 3 * CLUSTER_BARRIER);
}

#[test]
fn a_remote_arrival_or_store_ends_a_phase_after_its_trip() {
    let far = Mbarrier(1, 0x400);
    for (expect, send) in [(plain("NOP", 0), far.arrive(0)), (far.arrive(128), far.store())] {
        let code = |rank| match rank {
            0 => vec![sleep(500), send.clone()],
            _ => vec![far.init(1), expect.clone(), far.wait(0)],
        };
        let result = Launch::cluster(2, code).run("");
        assert_eq!((result.cycles - 1, result.cluster_network.messages), (500 + HOP + MBARRIER, 1));
    }
}

#[test]
fn an_asynchronous_store_takes_the_network_for_its_data() {
    let (far, stores) = (Mbarrier(1, 0x400), 100);
    let code = |rank| match rank {
        0 => [vec![sleep(100)], vec![far.store(); stores as usize]].concat(),
        _ => vec![far.init(1), far.arrive(128 * stores), far.wait(0)],
    };
    let result = Launch::cluster(2, code).run("cluster.bytes_per_cycle=8");
    assert_eq!(result.cluster_network.bytes, u64::from(128 * stores));
    assert_near("the time", result.cycles as f64, (100 + 100 * 128 / 8 + HOP + MBARRIER) as f64, 0.01);
}

#[test]
fn a_remote_load_goes_there_and_back() {
    let latency = |network: &str, to| {
        let load = [access("LD.E", shared_of(to)).sets(0), use_of(0)];
        let launch = Launch::cluster(8, |rank| if rank == 0 { load.to_vec() } else { Vec::new() });
        launch.time(&format!("cluster.network={network}")) - 1
    };
    let near = 2 * HOP + L1;
    for network in NETWORKS {
        let hop = if network == "ring" { 2 * 10 } else { 0 };
        let found = [0, 1, 2, 4, 7].map(|to| latency(network, to));
        assert_eq!(found, [L1, near, near + hop, near + 3 * hop, near], "{network}");
    }
}

/// The cycles that each line adds when ranks store to the ranks that `target` gives, on each network.
fn cycles_a_line(widths: &str, target: impl Fn(u32) -> Option<u32>) -> [f64; 3] {
    let launch = |lines| {
        Launch::cluster(8, |rank| {
            let stores = target(rank).map_or(Vec::new(), |to| vec![access("ST.E", shared_of(to)); lines]);
            [stores, vec![plain("MEMBAR.SC.GPU", 0)]].concat()
        })
    };
    let (short, long) = (launch(100), launch(200));
    NETWORKS.map(|network| {
        let gpu = format!("cluster.network={network} cluster.bytes_per_cycle=16 {widths}");
        ((long.time(&gpu) - short.time(&gpu)) as f64 / 100.0).round()
    })
}

#[test]
fn neighbours_do_not_contend() {
    let widths = "cluster.receive_bytes_per_cycle=16";
    assert_eq!(cycles_a_line(widths, |rank| Some((rank + 1) % 8)), [8.0; 3]);
}

#[test]
fn senders_to_one_sm_contend_except_on_the_ideal_network() {
    // Four of the seven come round the ring from one side.
    let found = cycles_a_line("cluster.receive_bytes_per_cycle=16", |rank| (rank > 0).then_some(0));
    assert_eq!(found, [7.0 * 8.0, 4.0 * 8.0, 8.0]);
}

#[test]
fn distant_pairs_share_the_links_of_the_ring_and_the_crossbars_switch() {
    let found = cycles_a_line("cluster.switch_bytes_per_cycle=64", |rank| Some((rank + 3) % 8));
    assert_eq!(found, [8.0 * 2.0, 3.0 * 8.0, 8.0]);
}

#[test]
fn a_cluster_waits_until_one_group_has_room_for_all_of_it() {
    let mut launch = Launch::new(8, 1, |_, _| vec![sleep(999)]);
    launch.kernel.cluster = 4;
    assert_eq!(launch.run("sm.max_blocks=1 cluster.groups=[4,4]").cycles, 1000);
    assert_eq!(launch.run("sm.max_blocks=1 cluster.groups=[6,2]").cycles, 1000 + 100 + 1000);
}

#[test]
fn remote_accesses_take_the_receivers_banks() {
    let conflict = |opcode, address| strided(opcode, address, 4 * 8);
    let cycles = |own: usize, senders: u32| {
        let code = |rank| match rank {
            0 => [vec![sleep(200)], vec![conflict("LDS", 0x400).sets(0); own], vec![use_of(0)]].concat(),
            _ if rank <= senders => vec![conflict("ST.E", shared_of(0)); 50],
            _ => Vec::new(),
        };
        Launch::cluster(8, |rank| [code(rank), vec![plain("MEMBAR.SC.GPU", 0)]].concat()).time("") as f64
    };
    assert_near("two more senders", cycles(0, 7) - cycles(0, 5), 2.0 * 50.0 * 8.0, 0.02);
    assert_near("the receiver's own loads", cycles(400, 4) - cycles(400, 0), 4.0 * 50.0 * 8.0 - 200.0, 0.15);
}

#[test]
fn multicasts_from_several_sms_share_each_receivers_port() {
    let (lines, ranks) = (32, 4);
    let cycles = |width: u32| {
        let code = |rank| {
            let own = Mbarrier(rank, 0x400);
            let copy = own.bulk("UTMALDG.2D.MULTICAST", 0b1111, line(u64::from(rank) * 64), lines as usize);
            [&[own.init(1), own.arrive(128 * lines * ranks)], &cluster_barrier()[..], &[copy, own.wait(0)]]
                .concat()
        };
        Launch::cluster(ranks, code).time(&format!("interconnect.sm_read_bytes={width}")) as f64
    };
    assert_near("half the width", cycles(2) - cycles(4), f64::from(128 * lines * ranks / 4), 0.05);
}
