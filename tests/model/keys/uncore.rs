//! The keys of the interconnect, clusters, the L2 and DRAM. Each changes a figure by what theory says.

use super::*;

const BYPASS: &str = "LDG.E.STRONG.GPU";
const REDUCE: &str = "REDG.E.ADD.STRONG.GPU";
const LINES: u64 = 256;

/// One slice, and one channel whose bus takes 8 cycles for a line.
const CHANNEL: &str = "l2.slices=1 dram.channels=1 dram.bandwidth_gb_s=16";
/// The same with one bank, and so with a conflict after every row of 8 lines.
const BANK: &str = "l2.slices=1 dram.channels=1 dram.bandwidth_gb_s=16 dram.banks=1";
/// The same with writes that go straight to DRAM.
const THROUGH: &str =
    "l2.slices=1 dram.channels=1 dram.bandwidth_gb_s=16 dram.banks=1 l2.write_policy=write-through";
/// An L2 of one set of 8 lines.
const TINY: &str = "l2.slices=1 l2.size_mib=0.001";
const HALVES: &str = "l2.partitions=2 l2.slices=2";
/// Where the cycles of the other keys' kernels do not depend on how lines are dealt out.
const ONE_SLICE: &str = "l2.slices=1";

/// Loads that each wait for the one before.
fn chase(lines: impl IntoIterator<Item = u64>) -> Launch {
    warp(lines.into_iter().map(|number| access(BYPASS, line(number)).chained()).chain([use_of(0)]))
}

/// Loads that are all in flight at once.
fn loads(lines: impl IntoIterator<Item = u64>) -> Vec<Op> {
    lines.into_iter().map(|number| access(BYPASS, line(number)).sets(0)).chain([use_of(0)]).collect()
}

fn stream(stride: u64) -> Launch {
    warp(loads((0..LINES).map(|index| index * stride)))
}

/// Each of 8 SMs reads lines of its own.
fn streams() -> Launch {
    Launch::new(8, 1, |sm, _| loads((0..LINES / 8).map(|index| u64::from(sm) * LINES + index)))
}

/// Writes, and a fence that waits for them.
fn writes(op: impl Fn(u64) -> Op) -> Launch {
    warp((0..LINES).map(op).chain([plain("MEMBAR.SC.GPU", 0)]))
}

fn stores() -> Launch {
    writes(|index| access("STG.E", line(index)))
}

fn one_sector() -> Launch {
    warp([access(BYPASS, line(0)).lanes(1).sets(0), use_of(0)])
}

/// One sector of each of many lines, of which half are in the far partition.
fn far_sectors() -> Launch {
    warp((0..LINES).map(|index| access(BYPASS, line(index)).lanes(1).sets(0)).chain([use_of(0)]))
}

/// Stores and loads in turn, all to one row.
fn mixed() -> Launch {
    let pair = |index| [access("STG.E", line(index)), access(BYPASS, line(LINES + index)).sets(0)];
    warp((0..32).flat_map(pair).chain([use_of(0)]))
}

/// In a cluster of 8, the ranks that `target` gives one each make 100 accesses to it.
fn remote(op: impl Fn(u64) -> Op, target: impl Fn(u32) -> Option<u32>) -> Launch {
    Launch::cluster(8, |rank| {
        let accesses = target(rank).map_or(Vec::new(), |to| vec![op(shared_of(to)).sets(0); 100]);
        [accesses, vec![use_of(0), plain("MEMBAR.SC.GPU", 0)]].concat()
    })
}

fn to_neighbour(opcode: &str, lanes: u32) -> Launch {
    remote(|address| access(opcode, address).lanes(lanes), |rank| (rank == 0).then_some(1))
}

fn remote_load(to: u32) -> Launch {
    Launch::cluster(8, |rank| {
        if rank == 0 { vec![access("LD.E", shared_of(to)).sets(0), use_of(0)] } else { Vec::new() }
    })
}

const DRAM_READS: Figure = |run| run.dram.read_sectors;
const DRAM_WRITES: Figure = |run| run.dram.write_sectors;
const OPENS: Figure = |run| run.dram.row_opens;
const CROSSINGS: Figure = |run| run.l2.fabric_sectors;
const MEAN_LATENCY: Figure = |run| run.miss_latency.mean.round() as u64;

#[rustfmt::skip]
keys! {
    gpcs: "interconnect.gpcs" "1" => "4", "interconnect.gpc_read_bytes=4", streams(), CYCLES, 2048 - 8192;
    latency: "interconnect.latency" "70" => "170", "", chase([0, 0]), CYCLES, 200;
    sm_read: "interconnect.sm_read_bytes" "8" => "6.4", "", stream(1), CYCLES, 5120 - 4096;
    sm_write: "interconnect.sm_write_bytes" "8" => "6.4", "", stores(), CYCLES, 5120 - 4096;
    gpc_read: "interconnect.gpc_read_bytes" "8" => "6.4", "", streams(), CYCLES, 5120 - 4096;
    gpc_write: "interconnect.gpc_write_bytes" "8" => "6.4", "", stores(), CYCLES, 5120 - 4096;
    merged: "interconnect.merged_reads" "1" => "4", "", Launch::new(8, 1, |_, _| loads([0])), |run| run.l2.read_sectors, 8 - 32;
    perfect_ports: "interconnect.perfect" "false" => "true", "interconnect.sm_read_bytes=8 interconnect.gpc_read_bytes=8", streams(), CYCLES, 430 + 64 - 4096 - 200;

    groups: "cluster.groups" "[4,4]" => "[6,2]", "sm.max_blocks=1", two_clusters(), CYCLES, 1100;
    network: "cluster.network" "crossbar" => "ring", "", remote_load(4), CYCLES, 2 * 3 * 10;
    hop: "cluster.latency" "50" => "80", "", remote_load(1), CYCLES, 60;
    further_hop: "cluster.hop_latency" "10" => "30", "cluster.network=ring", remote_load(4), CYCLES, 2 * 3 * 20;
    send: "cluster.bytes_per_cycle" "8" => "6.4", "", to_neighbour("ST.E", ALL_LANES), CYCLES, 2000 - 1600;
    receive: "cluster.receive_bytes_per_cycle" "8" => "6.4", "", to_neighbour("ST.E", ALL_LANES), CYCLES, 2000 - 1600;
    switch: "cluster.switch_bytes_per_cycle" "64" => "32", "", remote(|at| access("ST.E", at), |rank| Some((rank + 3) % 8)), CYCLES, 1600;
    flit: "cluster.flit_bytes" "32" => "64", "cluster.bytes_per_cycle=4", to_neighbour("ST.E", 1), CYCLES, 800;
    request: "cluster.request_bytes" "32" => "64", "cluster.bytes_per_cycle=8", to_neighbour("LD.E", ALL_LANES), CYCLES, 1600;
    remote_atomic: "cluster.atomic_bytes" "32" => "64", "cluster.bytes_per_cycle=8", to_neighbour("ATOM.E.ADD", ALL_LANES), CYCLES, 1600;
    barrier: "cluster.barrier_latency" "60" => "90", "", Launch::cluster(2, |_| vec![cluster_barrier(); 10].concat()), CYCLES, 300;

    size: "l2.size_mib" "0.001" => "0.004", ONE_SLICE, chase((0..16).chain(0..16)), DRAM_READS, -64;
    clock: "l2.clock_mhz" "1000" => "500", "", chase([0, 0]), CYCLES, 200;
    partitions: "l2.partitions" "1" => "2", "", chase([0, 32]), CYCLES, 100;
    slices: "l2.slices" "1" => "4", "l2.slice_bytes=4", stream(1), CYCLES, 2048 - 8192;
    ways: "l2.ways" "8" => "4", TINY, chase((0..9).cycle().take(18)), |run| run.l2.read_hits, 16;
    line_size: "l2.line_bytes" "128" => "32", TINY, sector_of_each_line(), DRAM_READS, 16 - 64;
    sectored: "l2.sectored" "true" => "false", "", one_sector(), DRAM_READS, 2;
    fetch: "l2.fetch_bytes" "64" => "32", "", one_sector(), DRAM_READS, -1;
    write_policy: "l2.write_policy" "write-back" => "write-through", "", stores(), DRAM_WRITES, 1024;
    write_allocate: "l2.write_allocate" "true" => "false", "", stores(), DRAM_WRITES, 1024;
    mshrs: "l2.outstanding" "16" => "8", CHANNEL, stream(1), CYCLES, 16 * 300;
    perfect_l2: "l2.perfect" "false" => "true", "", chase([0, 1]), CYCLES, -600;
    interleave: "l2.interleave_bytes" "256" => "1048576", "l2.slice_bytes=4", stream(1), CYCLES, 8192 - 2048;
    partition_bits: "l2.partition_bits" "[30]" => "[7]", HALVES, stream(1), |run| CROSSINGS(run).abs_diff(512), -512;
    page: "l2.page_kib" "2048" => "1", "l2.partitions=2 l2.partition_bits=[30]", stream(1), |run| CROSSINGS(run).abs_diff(512), -512;
    hit: "l2.latency" "100" => "150", "", chase([0, 0]), CYCLES, 100;
    slice_spread: "l2.latency_spread" "0" => "200", "l2.slices=64 dram.channels=64", chase((0..128).map(|index| 2 * index)), MEAN_LATENCY, 100;
    sm_spread: "l2.sm_spread" "0" => "800", "sm.count=128", Launch::new(128, 1, |sm, _| loads([sm.into()])), MEAN_LATENCY, 100;
    far: "l2.far_latency" "100" => "160", HALVES, chase([0, 32]), CYCLES, 60;
    slice_width: "l2.slice_bytes" "8" => "6.4", ONE_SLICE, stream(1), CYCLES, 5120 - 4096;
    fabric: "l2.fabric_bytes" "4" => "3.2", HALVES, stream(1), CYCLES, 5120 - 4096;
    fabric_request: "l2.fabric_request_bytes" "128" => "160", format!("{HALVES} l2.fabric_bytes=4"), far_sectors(), CYCLES, 128 * 8;
    coherent_copies: "l2.coherent_copies" "true" => "false", HALVES, chase([0, 32, 0, 32]), CYCLES, 100;
    replay: "l2.replay_latency" "0" => "50", "", warp(loads([0, 0])), CYCLES, 50;
    partial_write: "l2.partial_write_interval" "4" => "6", ONE_SLICE, writes(|index| access("STG.E", line(index)).lanes(1)), CYCLES, 512;
    masked_sector: "l2.masked_sector_cycles" "2" => "4", ONE_SLICE, writes(|index| strided("STG.E.U8", line(index), 4)), CYCLES, 256 * 3 * 2;
    allocation: "l2.allocation_cycles" "2" => "4", ONE_SLICE, stores(), CYCLES, 512;
    atomic: "l2.atomic_interval" "2" => "2.5", ONE_SLICE, writes(|index| access(REDUCE, line(index % 8))), CYCLES, 512;
    repeated_atomic: "l2.repeated_atomic_interval" "8" => "9.5", "", writes(|_| access(REDUCE, line(0)).lanes(1)), CYCLES, 384;
    repeated_write: "l2.repeated_write_interval" "8" => "9.5", "", writes(|_| access("STG.E", line(0))), CYCLES, 384;
    fence: "l2.fence_latency" "400" => "650", "", warp([plain("MEMBAR.SC.GPU", 0)]), CYCLES, 250;

    bandwidth: "dram.bandwidth_gb_s" "16" => "12.8", CHANNEL, stream(1), CYCLES, 512;
    channels: "dram.channels" "1" => "4", format!("{BANK} dram.bandwidth_gb_s=1e6 dram.trrd_ns=64"), stream(64), CYCLES, 64 * (64 - 256);
    banks: "dram.banks" "1" => "64", CHANNEL, chase((0..16).map(|index| index % 2 * 8 + index / 2)), OPENS, 2 - 16;
    bank_groups: "dram.bank_groups" "1" => "8", format!("{CHANNEL} dram.tccd_l_bursts=2"), stream(8), CYCLES, -2048;
    row: "dram.row_bytes" "1024" => "4096", CHANNEL, stream(1), OPENS, 8 - 32;
    queue: "dram.queue" "1" => "64", format!("{BANK} dram.bandwidth_gb_s=1"), warp(loads((0..16).map(|index| index % 2 * 8 + index / 2))), OPENS, 2 - 16;
    perfect_dram: "dram.perfect" "false" => "true", CHANNEL, streams(), CYCLES, 256 - 2048 - 300;
    miss: "dram.latency_ns" "300" => "350", "", chase([0, 1]), CYCLES, 100;
    trcd: "dram.row_miss_ns" "0" => "40", CHANNEL, chase([0, 1, 8]), CYCLES, 80;
    row_life: "dram.row_open_ns" "1000" => "100", CHANNEL, chase(0..8), OPENS, 7;
    trfc: "dram.refresh_ns" "0" => "500", format!("{BANK} dram.trefi_ns=1000"), chase(0..64), |run| run.cycles.min(40_000), 8000;
    read_efficiency: "dram.read_efficiency" "1" => "0.8", CHANNEL, stream(1), CYCLES, 512;
    write_efficiency: "dram.write_efficiency" "1" => "0.8", format!("{THROUGH} dram.queue=1"), stores(), CYCLES, 512;
    row_waste: "dram.row_miss_sectors" "0" => "8", CHANNEL, stream(1), CYCLES, 32 * 16;
    batch: "dram.write_batch_sectors" "4" => "16", format!("{THROUGH} dram.row_bytes=65536"), mixed(), |run| run.dram.turnarounds, 16 - 64;
    trp: "dram.trp_ns" "0" => "30", BANK, chase([0, 1, 8, 2]), CYCLES, 60;
    tras: "dram.tras_ns" "100" => "130", BANK, stream(8), CYCLES, 255 * 30;
    trtp: "dram.trtp_ns" "0" => "5.5", BANK, stream(8), CYCLES, 255 * 11 / 2;
    twr: "dram.twr_ns" "0" => "20", format!("{THROUGH} dram.queue=1"), stores(), CYCLES, 31 * 20;
    trrd: "dram.trrd_ns" "10" => "12.5", CHANNEL, stream(8), CYCLES, 255 * 5 / 2;
    tfaw: "dram.tfaw_ns" "40" => "50", CHANNEL, stream(8), CYCLES, 63 * 10;
    tccd_l: "dram.tccd_l_bursts" "1" => "1.5", BANK, stream(1), CYCLES, 1024;
    trtw: "dram.trtw_ns" "0" => "3", format!("{THROUGH} dram.row_bytes=65536"), mixed(), CYCLES, 31 * 3;
    twtr: "dram.twtr_ns" "0" => "3", format!("{THROUGH} dram.row_bytes=65536"), mixed(), CYCLES, 32 * 3;
    tcl: "dram.tcl_ns" "0" => "3", format!("{THROUGH} dram.row_bytes=65536"), mixed(), CYCLES, 32 * 3;
    trefi: "dram.trefi_ns" "4000" => "1000", format!("{BANK} dram.refresh_ns=1 dram.row_bytes=65536"), chase(0..128), OPENS, 64 - 16;
}

fn two_clusters() -> Launch {
    let mut launch = Launch::new(8, 1, |_, _| vec![sleep(999)]);
    launch.kernel.cluster = 4;
    launch
}

/// Twice through 16 lines, reading one sector of each, and each of the four as often.
fn sector_of_each_line() -> Launch {
    let load = |index: u64| access(BYPASS, line(index % 16) + 32 * (index % 4)).lanes(1).chained();
    warp((0..32).map(load).chain([use_of(0)]))
}

#[test]
#[should_panic(expected = "cluster.max_size is 2")]
fn max_size() {
    two_clusters().run("cluster.max_size=4");
    two_clusters().run("cluster.max_size=2");
}
