//! Each preset's simulated latencies and bandwidths, against what its figures imply.

use warpclock::gpu::Gpu;
use warpclock::results::KernelResult;
use warpclock::{Options, import, simulate};

use crate::common::trace::{GLOBAL, Kernel, compute, load};
use crate::common::{Scratch, assert_near};

/// Chased lines lie this far apart, each in a DRAM row of its own.
const CHASE_STRIDE: u64 = 8209 * 128;
/// How long DRAM is streamed from, at its peak rate: several refreshes.
const STREAM_NS: f64 = 12_000.0;
/// A stream is also long enough for the address hash to load the channels evenly.
const STREAM_BYTES_PER_SLICE: f64 = 512.0 * 1024.0;

fn results(gpu: &Gpu, kernels: &[Kernel]) -> Vec<KernelResult> {
    let scratch = Scratch::new();
    let trace = import::open(scratch.trace("t", kernels), &Default::default()).unwrap();
    simulate(&*trace, gpu, &Options { threads: Some(1), ..Options::default() }).unwrap().kernels
}

/// Warps that each go round a loop of 16 instructions.
fn looping(blocks: u32, warps: u32, count: u64, instruction: impl Fn(u64, u64) -> String) -> Kernel {
    let code =
        |block, warp| (0..count).map(|index| instruction(u64::from(block * warps + warp), index)).collect();
    Kernel { period: 16, ..Kernel::new("k", blocks, warps, code) }
}

/// The cycles that each of 256 more instructions adds.
fn cycles_each(gpu: &Gpu, warps: u32, instruction: impl Fn(u64) -> String) -> f64 {
    let kernel = |count| looping(1, warps, count, |_, index| instruction(index));
    let kernels = results(gpu, &[kernel(64), kernel(64), kernel(320)]);
    (kernels[2].cycles as f64 - kernels[1].cycles as f64) / 256.0
}

fn check_latencies(gpu: &Gpu) {
    let l1 = cycles_each(gpu, 1, |_| load(4, 4, GLOBAL));
    assert_near("an L1 hit", l1, gpu.l1.latency.into(), 0.04);
    let shared = cycles_each(gpu, 1, |_| "ffffffff 1 R4 LDS 1 R4 4 1 0x0 4 0".into());
    assert_near("a shared load", shared, gpu.l1.shared_latency.into(), 0.05);

    // Every SM chases lines of its own. The first pass misses; the second hits in the near partition.
    let chase =
        looping(gpu.sm.count, 1, 32, |sm, index| load(4, 4, GLOBAL + (32 * sm + index) * CHASE_STRIDE));
    let passes = results(gpu, &[chase.clone(), chase]);
    let l2_cycle = gpu.sm.clock_mhz / gpu.l2.clock_mhz;
    let hit = f64::from(gpu.l1.latency + gpu.interconnect.latency)
        + l2_cycle * (f64::from(gpu.l2.latency) + f64::from(gpu.l2.latency_spread) / 2.0);
    assert_near("an L2 hit", passes[1].miss_latency.mean, hit, 0.05);
    let far = l2_cycle * f64::from(gpu.l2.far_latency * (gpu.l2.partitions - 1)) / 2.0;
    let dram = &gpu.dram;
    let ns = dram.latency_ns + dram.row_miss_ns + dram.refresh_ns.powi(2) / (2.0 * dram.trefi_ns);
    assert_near("a miss", passes[0].miss_latency.mean, hit + far + ns * gpu.sm.clock_mhz / 1e3, 0.05);
}

fn check_bandwidths(gpu: &Gpu) {
    let fp64 = cycles_each(gpu, 16, |index| compute("DFMA", 2 * (index % 8) as u32));
    assert_near("four warps' FP64", fp64, 4.0 * gpu.pipes.fp64_interval, 0.05);

    // A long stream less a short one leaves out the launch and the first latency. The loads
    // bypass the L1, whose banks would otherwise be the limit. Each reads the result that it replaces,
    // so a warp has four in flight however its waits are derived.
    let wide = |at: u64, index: u64| {
        format!(
            "ffffffff 1 R{0} LDG.E.128.STRONG.GPU 1 R{0} 16 1 {1:#x} 16 0",
            4 + 4 * (index % 4),
            GLOBAL + 512 * at
        )
    };
    let stream = |blocks, first: u64, count| {
        looping(blocks, 32, count, |warp, index| wide(first + index * u64::from(blocks) * 32 + warp, index))
    };
    let rate = |blocks: u32, count: u64, short: &KernelResult, long: &KernelResult| {
        (512 * 32 * u64::from(blocks) * count) as f64 / (long.cycles as f64 - short.cycles as f64)
    };
    let one_sm = results(gpu, &[stream(1, 0, 64), stream(1, 0, 32), stream(1, 0, 64)]);
    let port = rate(1, 32, &one_sm[1], &one_sm[2]);
    assert_near("one SM's bytes a cycle from the L2", port, gpu.interconnect.sm_read_bytes, 0.1);

    let blocks = gpu.sm.count;
    let bytes = (gpu.dram.bandwidth_gb_s * STREAM_NS).max(STREAM_BYTES_PER_SLICE * f64::from(gpu.l2.slices));
    let more = (bytes / f64::from(512 * 32 * blocks)).ceil() as u64;
    let all =
        results(gpu, &[stream(1, 1 << 24, 16), stream(blocks, 0, 4), stream(blocks, 1 << 22, 4 + more)]);
    let share = rate(blocks, more, &all[1], &all[2]) * gpu.sm.clock_mhz / 1e3 / gpu.dram.bandwidth_gb_s;
    assert!((0.8..=1.0).contains(&share), "reads reach {share} of the DRAM's peak");
}

macro_rules! preset_tests {
    ($($test:ident: $name:literal,)*) => {
        $(#[test]
        fn $test() {
            let gpu = Gpu::preset($name).unwrap();
            check_latencies(&gpu);
            check_bandwidths(&gpu);
        })*

        #[test]
        fn every_preset_has_a_test() {
            assert_eq!(Gpu::preset_names().collect::<Vec<_>>(), [$($name),*]);
        }
    };
}

preset_tests! {
    v100: "v100",
    rtx2060: "rtx2060",
    a100: "a100",
    rtx3070: "rtx3070",
    rtx4090: "rtx4090",
    h100_sxm: "h100-sxm",
    h100_pcie: "h100-pcie",
    h200: "h200",
    b200: "b200",
    rtx5070: "rtx5070",
}
