//! The keys of launching, the SM, its pipes, fetch, the L1 and the tensor memory accelerator.

use warpclock::gpu::cache::scramble;

use super::*;

const BAR: Mbarrier = Mbarrier(0, 0x400);
const ONE_SM: &str = "sm.count=1";
/// An L1 of 8 lines.
const TINY: &str = "l1.size_kib=1 l1.carveouts_kib=[0]";
const FETCHING: &str = "fetch.miss_latency=100 fetch.prefetch_lines=1 fetch.line_interval=20";

fn times(count: usize, op: Op) -> Launch {
    warp(vec![op; count])
}

fn chain(opcode: &str) -> Launch {
    times(101, arithmetic(opcode).chained())
}

fn rate(opcode: &str) -> Launch {
    times(101, arithmetic(opcode))
}

fn empty(blocks: u32, warps: u32) -> Launch {
    Launch::new(blocks, warps, |_, _| Vec::new())
}

/// Blocks of one warp that each take 1,000 cycles, and 100 more to be replaced.
fn sleepers(blocks: u32) -> Launch {
    Launch::new(blocks, 1, |_, _| vec![sleep(999)])
}

fn with_shared(bytes: u32) -> Launch {
    let mut launch = empty(1, 1);
    launch.kernel.shared_bytes = bytes;
    launch
}

/// A loop of straight code that covers so many lines of 128 bytes.
fn code(lines: usize, rounds: usize) -> Launch {
    warp((0..8 * lines * rounds).map(|index| arithmetic("FADD").at(index % (8 * lines) * 16)))
}

fn reads(lines: impl IntoIterator<Item = u64>) -> Launch {
    warp(lines.into_iter().map(|number| access("LDG.E", line(number)).chained()))
}

/// Twice through so many lines.
fn twice(lines: u64) -> Launch {
    reads((0..lines).chain(0..lines))
}

/// One sector of a line, and then the next.
fn neighbours() -> Launch {
    warp([0, 32, 128].map(|offset| access("LDG.E", line(0) + offset).lanes(1).chained()))
}

fn store_and_load() -> Launch {
    warp([access("STG.E", line(0)), access("LDG.E", line(0)).sets(0), use_of(0)])
}

/// So many accesses of 32 passes each, and then a long sleep that begins when the last has been queued.
fn queued(opcode: &str, address: u64) -> Launch {
    warp(vec![strided(opcode, address, 128); 32].into_iter().chain([sleep(5000)]))
}

fn bulk(copies: usize, lines: usize) -> Launch {
    let copy = BAR.bulk("UTMALDG.2D", 0, line(0), lines);
    warp(
        [BAR.init(1), BAR.arrive((128 * lines * copies) as u32)]
            .into_iter()
            .chain(vec![copy; copies])
            .chain([BAR.wait(0)]),
    )
}

fn fences() -> Launch {
    Launch::block(&[&[plain("MEMBAR.SC.GPU", 0)], &[sleep(50), plain("MEMBAR.SC.GPU", 0)]])
}

const BLOCKS: Figure = |run| run.blocks_per_sm.into();
const HITS: Figure = |run| run.l1.load_hits;
const L2_WRITES: Figure = |run| run.l2.write_sectors;

#[rustfmt::skip]
keys! {
    kernel_ns: "launch.kernel_ns" "0" => "700", "", empty(1, 1), CYCLES, 700;
    kernel_mhz: "launch.kernel_mhz" "0" => "1500", "launch.kernel_ns=1000", empty(1, 1), CYCLES, 500;
    block_interval: "launch.block_interval" "1" => "10.5", "", empty(9, 1), CYCLES, 76;
    wave_interval: "launch.wave_interval" "1" => "10.5", "", empty(9, 1), CYCLES, 76;
    block_latency: "launch.block_latency" "100" => "300", "sm.count=1 sm.max_blocks=1", sleepers(3), CYCLES, 400;
    warp_interval: "launch.warp_interval" "1" => "10", "", empty(1, 11), CYCLES, 90;

    count: "sm.count" "8" => "4", "sm.max_blocks=1", sleepers(8), CYCLES, 1100;
    clock_mhz: "sm.clock_mhz" "1000" => "1500", "", sleepers(1), CYCLES, 500;
    max_warps: "sm.max_warps" "64" => "16", "", empty(1, 4), BLOCKS, -12;
    max_blocks: "sm.max_blocks" "8" => "4", ONE_SM, sleepers(8), CYCLES, 1100;
    registers: "sm.registers" "65536" => "32768", "", empty(1, 4), BLOCKS, -8;
    register_unit: "sm.register_unit" "256" => "2048", "", empty(1, 4), BLOCKS, -8;
    register_banks: "sm.register_banks" "2" => "1", "", times(100, Op::new("1 R4 FFMA 3 R8 R9 R10 0 0 0 NoVal")), CYCLES, 100;
    operand_window: "sm.operand_window" "3" => "100", "", times(100, Op::new("1 R4 FFMA 3 R8 R9 R10 0 0 0 NoVal")), CYCLES, -97;
    scheduler: "sm.scheduler" "oldest" => "youngest", "launch.warp_interval=0",
        Launch::new(1, 5, |_, warp| vec![if warp == 0 { sleep(1000) } else { arithmetic("FADD") }; if warp == 0 { 1 } else { 200 }]),
        CYCLES, 200;
    branch_latency: "sm.branch_latency" "5" => "15", "", code(1, 11), CYCLES, 100;
    convergence_latency: "sm.convergence_latency" "0" => "7", "", times(10, plain("BSYNC", 0)), CYCLES, 70;
    barrier_latency: "sm.barrier_latency" "10" => "30", "", times(10, barrier("SYNC", 0, 0)), CYCLES, 200;
    barrier_interval: "sm.barrier_interval" "2" => "10", "", Launch::new(1, 16, |_, _| vec![barrier("SYNC", 0, 0)]), CYCLES, 120;
    exit_latency: "sm.exit_latency" "0" => "40", "", empty(1, 1), CYCLES, 40;
    fence_window: "sm.fence_window" "16" => "100", "", fences(), CYCLES, 51 - 400;
    max_sleep_ns: "sm.max_sleep_ns" "1000" => "400", "", sleepers(1), CYCLES, -599;

    fp32_interval: "pipes.fp32_interval" "1" => "1.5", "", rate("FFMA"), CYCLES, 50;
    multiply_interval: "pipes.multiply_interval" "2" => "3", "", rate("IMAD"), CYCLES, 100;
    fp32_start_hold: "pipes.fp32_start_hold" "0" => "0.5", "", warp((0..300).map(|index| arithmetic(["FFMA", "FFMA", "IADD3"][index % 3]))), CYCLES, 50;
    wide_product_hold: "pipes.wide_product_hold" "0" => "2", "",
        warp((0..500).map(|index| arithmetic(if index % 5 == 0 { "IMAD.WIDE" } else { "FADD" }))), CYCLES, 200;
    half_on_tensor: "pipes.half_on_tensor" "true" => "false", "",
        warp((0..200).map(|index| arithmetic(["HFMA2", "HFMA2.MMA"][index % 2]))), CYCLES, 200;
    alu_interval: "pipes.alu_interval" "2" => "1", "", rate("IADD3"), CYCLES, -100;
    fixed_latency: "pipes.fixed_latency" "4" => "2", "", times(101, arithmetic("FFMA").stall(4)), CYCLES, -200;
    fp64_interval: "pipes.fp64_interval" "16" => "4", "", rate("DFMA"), CYCLES, -1200;
    fp64_latency: "pipes.fp64_latency" "8" => "80", "pipes.fp64_interval=2", times(101, arithmetic("DFMA").stall(8)), CYCLES, 7200;
    special_interval: "pipes.special_interval" "8" => "2.5", "", rate("MUFU.RCP"), CYCLES, -550;
    special_latency: "pipes.special_latency" "20" => "30", "", chain("MUFU.RCP"), CYCLES, 1010;
    special_register_latency: "pipes.special_register_latency" "25" => "30", "", chain("S2R"), CYCLES, 505;
    special_register_interval: "pipes.special_register_interval" "1" => "3", "", times(101, arithmetic("S2R").sets(0)), CYCLES, 200;
    queue: "pipes.queue" "4" => "14", "", warp(vec![arithmetic("MUFU.RCP"); 40].into_iter().chain([sleep(1000)])), CYCLES, -80;
    source_latency: "pipes.source_latency" "9" => "19", "", warp([arithmetic("MUFU.RCP").frees(0), use_of(0), sleep(100)]), CYCLES, 10;
    mma_macs: "pipes.mma_macs_per_cycle" "256" => "700", "", rate("HMMA.16816.F32"), CYCLES, 293 - 800;
    warpgroup_macs: "pipes.warpgroup_macs_per_cycle" "512" => "256", "", times(10, product(128, true)), CYCLES, 640;
    fp32_sum_rate: "pipes.fp32_sum_rate" "1" => "0.5", "", rate("HMMA.16816.F32"), CYCLES, 800;
    tf32_rate: "pipes.tf32_rate" "0.5" => "0.25", "", rate("HMMA.1688.F32.TF32"), CYCLES, 800;
    fp8_rate: "pipes.fp8_rate" "2" => "1", "", rate("QMMA.16832.F32.E4M3.E4M3"), CYCLES, 800;
    fp4_rate: "pipes.fp4_rate" "4" => "2", "", rate("OMMA.SF.16864.F32.E2M1.E2M1"), CYCLES, 800;
    int8_rate: "pipes.int8_rate" "2" => "1", "", rate("IMMA.16832.S8.S8"), CYCLES, 800;
    int4_rate: "pipes.int4_rate" "4" => "2", "", rate("IMMA.16864.S4.S4"), CYCLES, 800;
    binary_rate: "pipes.binary_rate" "16" => "8", "", rate("BMMA.168256.AND.POPC"), CYCLES, 800;
    fp64_macs: "pipes.fp64_macs_per_cycle" "32" => "0", "", rate("DMMA.884"), CYCLES, 100 * (128 - 8);
    mma_latency: "pipes.mma_latency" "18" => "28", "", times(101, arithmetic("HMMA.16816.F32").stall(15)), CYCLES, 1000;
    tensor_latency: "pipes.tensor_latency" "100" => "30", "", times(1, product(128, true)), CYCLES, -70;
    product_gap: "pipes.product_gap" "0" => "10", "", times(21, product(128, true)), CYCLES, 200;
    product_queue: "pipes.product_queue" "10" => "2", "", warp(vec![product(128, true); 20].into_iter().chain([sleep(5000)])), CYCLES, 8 * 64;

    cache_kib: "fetch.cache_kib" "8" => "2", format!("{FETCHING} fetch.far_line_interval=20"), code(32, 2), CYCLES, 100 + 31 * 12;
    perfect_fetch: "fetch.perfect" "false" => "true", "fetch.first_line_latency=200", warp([arithmetic("LDC").sets(0).at(0xff0), use_of(0)]), CYCLES, -200 - 270;
    code_line_bytes: "fetch.line_bytes" "128" => "64", FETCHING, code(32, 1), CYCLES, 32 * 20;
    first_line_latency: "fetch.first_line_latency" "0" => "150", "", empty(1, 1), CYCLES, 150;
    miss_latency: "fetch.miss_latency" "100" => "200", "", warp([arithmetic("FADD").at(0)]), CYCLES, 100;
    near_lines: "fetch.near_lines" "0" => "64", "fetch.miss_latency=500 fetch.near_latency=200", warp([arithmetic("FADD").at(0)]), CYCLES, -300;
    near_latency: "fetch.near_latency" "200" => "50", "fetch.near_lines=64", warp([arithmetic("FADD").at(0)]), CYCLES, -150;
    prefetch_lines: "fetch.prefetch_lines" "1" => "0", FETCHING, code(32, 1), CYCLES, 31 * 80;
    line_interval: "fetch.line_interval" "20" => "30", FETCHING, code(32, 1), CYCLES, 310;
    far_line_interval: "fetch.far_line_interval" "20" => "30", format!("{FETCHING} fetch.cache_kib=2"), code(32, 1), CYCLES, 310;
    constant_latency: "fetch.constant_latency" "30" => "40", "", chain("LDC"), CYCLES, 1000;
    constant_interval: "fetch.constant_interval" "10" => "20", "", times(101, arithmetic("LDC").sets(0)), CYCLES, 1000;
    constant_miss_latency: "fetch.constant_miss_latency" "300" => "400", "", chain("LDC"), CYCLES, 100;
    constant_line_latency: "fetch.constant_line_latency" "0" => "100", "", times(24, plain("ULDC", 0)), CYCLES, 300 - 24;
    constant_line_reads: "fetch.constant_line_reads" "16" => "8", "fetch.constant_line_latency=1000", times(32, plain("ULDC", 0)), CYCLES, 2000;

    size_kib: "l1.size_kib" "1" => "2", "l1.carveouts_kib=[0] l1.ways=16", twice(16), HITS, 64;
    carveouts: "l1.carveouts_kib" "[0,64]" => "[0,32]", "", with_shared(8192), BLOCKS, -4;
    reserved_bytes: "l1.reserved_bytes" "0" => "8192", "", with_shared(8192), BLOCKS, -4;
    shared_unit: "l1.shared_unit_bytes" "128" => "256", "", with_shared(9344), BLOCKS, -1;
    lost_kib: "l1.lost_kib" "0" => "1", "l1.size_kib=2 l1.carveouts_kib=[0] l1.ways=16", twice(16), HITS, -64;
    // Of 1,024 lines thrown into 2,048 sets, a share of e^-0.5 are alone in theirs.
    ways: "l1.ways" "32" => "1", "l1.size_kib=256 l1.carveouts_kib=[0] l2.perfect=true",
        reads((0..2048).map(|index| scramble(scramble(index % 1024) >> 32) >> 42)), HITS, -1612;
    perfect: "l1.perfect" "false" => "true", "", reads(0..10), CYCLES, 10 * (L1 as i64 - DRAM as i64);
    bypass: "l1.bypass" "false" => "true", "", twice(10), CYCLES, 10 * (L2 - L1) as i64;
    sectored: "l1.sectored" "true" => "false", "", neighbours(), HITS, 1;
    line_bytes: "l1.line_bytes" "32" => "256", "l1.sectored=false", neighbours(), HITS, 2;
    write_around: "l1.write_policy" "write-through" => "write-around", "", store_and_load(), HITS, -4;
    write_evict: "l1.write_policy" "write-around" => "write-evict", "",
        warp([access("LDG.E", line(0)).sets(0), access("STG.E", line(0)).after(0), access("LDG.E", line(0))]), HITS, -4;
    write_back: "l1.write_policy" "write-through" => "write-back", format!("{TINY} l1.ways=8"),
        warp((0..120).map(|index| access("STG.E", line(index / 10)))), L2_WRITES, 4 * (12 - 120);
    latency: "l1.latency" "30" => "40", "", reads([0; 10]), CYCLES, 100;
    shared_latency: "l1.shared_latency" "20" => "25", "", times(10, access("LDS", 0x400).chained()), CYCLES, 50;
    conflict_latency: "l1.conflict_latency" "2" => "4", "", times(10, strided("LDS", 0x400, 16).chained()), CYCLES, 60;
    shuffle_latency: "l1.shuffle_latency" "3" => "5", "", chain("SHFL.IDX"), CYCLES, 202;
    texture_latency: "l1.texture_latency" "90" => "100", "", chain("TEX"), CYCLES, 1010;
    texture_interval: "l1.texture_interval" "8" => "4", "", rate("TEX"), CYCLES, -400;
    outstanding: "l1.outstanding" "32" => "8", "", warp((0..4).map(|index| strided("LDG.E", line(32 * index), 128).sets(0))), CYCLES, 12 * DRAM as i64;
    issue_interval: "l1.issue_interval" "1" => "4", "", times(101, access("LDS", 0x400)), CYCLES, 300;
    operand_interval: "l1.operand_interval" "1" => "3", "", times(101, strided("STG.E.64", line(0), 8)), CYCLES, 800;
    shared_queue: "l1.shared_queue" "16" => "4", "", queued("LDS", 0x400), CYCLES, 12 * 32;
    global_queue: "l1.global_queue" "16" => "4", "", queued("LDG.E", line(0)), CYCLES, 12 * 32;
    tag_interval: "l1.tag_interval" "1" => "1.5", "l1.perfect=true", times(20, strided("LDG.E", line(0), 128)), CYCLES, 320;
    wavefront_interval: "l1.wavefront_interval" "1" => "0.5", "", times(21, strided("LDS", 0x400, 128)), CYCLES, -320;
    fill_interval: "l1.fill_interval" "2" => "4", "", warp((0..201).map(|index| access("LDG.E", line(index)))), CYCLES, 400;
    return_interval: "l1.return_interval" "2" => "4", "", times(1, strided("LDG.E", line(0), 128)), CYCLES, 62;
    store_latency: "l1.store_latency" "10" => "110", "", store_and_load(), CYCLES, 100;
    waiting_stores: "l1.waiting_stores" "1" => "0", "",
        warp((0..20).map(|index| access(["LDG.E", "STG.E"][index % 2], line(index as u64 / 2)))), CYCLES, 5 * DRAM as i64;
    combine_window: "l1.combine_window" "0" => "100", "", times(10, access("STG.E", line(0)).lanes(1)), L2_WRITES, -9;

    tma_latency: "tma.latency" "100" => "300", "", bulk(1, 4), CYCLES, 200;
    tma_interval: "tma.interval" "10" => "110", "dram.perfect=true", bulk(5, 1), CYCLES, 400;
    tma_line_interval: "tma.line_interval" "1" => "2.5", "", bulk(1, 101), CYCLES, 150;
    tma_outstanding: "tma.outstanding" "32" => "8", "l1.outstanding=1", bulk(1, 128), CYCLES, 12 * DRAM as i64;
    mbarrier_latency: "tma.mbarrier_latency" "20" => "40", "", warp([BAR.init(1), BAR.arrive(0), sleep(100), BAR.wait(0)]), CYCLES, 20;
}
