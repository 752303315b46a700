//! A GPU of round numbers, and launches to run on it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use warpclock::gpu::Gpu;
use warpclock::results::KernelResult;
use warpclock::{Options, import, simulate};

use crate::code::{Op, plain};
use crate::common::Scratch;
use crate::common::trace::Kernel;

/// From a load's issue to its result, by the level that has its data.
pub const SHARED: u64 = 20;
pub const L1: u64 = 30;
pub const L2: u64 = 200;
pub const DRAM: u64 = 500;
/// One way between two SMs.
pub const HOP: u64 = 50;
/// From the last arrival to the release.
pub const BARRIER: u64 = 10;
pub const CLUSTER_BARRIER: u64 = 60;
pub const MBARRIER: u64 = 20;

/// Every key that an expected time rests on, so that tuning a preset moves none of them. All clocks are
/// 1 GHz; launching and fetching cost nothing; and no port is in the way until a test narrows it.
const ROUND: &str = "
    launch.kernel_ns=0 launch.kernel_mhz=0 launch.block_interval=0 launch.wave_interval=0 launch.block_latency=100
    sm.count=8 sm.clock_mhz=1000 sm.max_warps=64 sm.max_blocks=32 sm.registers=65536 sm.scheduler=oldest
    sm.branch_latency=5 sm.convergence_latency=0 sm.barrier_latency=10 sm.barrier_interval=1 sm.exit_latency=0
    pipes.fp32_interval=1 pipes.multiply_interval=2 pipes.alu_interval=2 pipes.fp64_interval=16
    pipes.fp64_latency=40 pipes.special_interval=8 pipes.special_latency=20 pipes.special_register_latency=25
    pipes.special_register_interval=1 pipes.mma_macs_per_cycle=256 pipes.warpgroup_macs_per_cycle=512
    pipes.tensor_latency=100 pipes.product_gap=0 pipes.wide_product_hold=0 pipes.fp32_start_hold=0 fetch.constant_line_latency=0
    fetch.cache_kib=128 fetch.first_line_latency=0 fetch.miss_latency=0 fetch.prefetch_lines=0
    fetch.near_lines=0 fetch.near_latency=0 l1.waiting_stores=1024 l1.operand_interval=0
    fetch.constant_latency=30 fetch.constant_interval=1 fetch.constant_miss_latency=300
    l1.size_kib=128 l1.carveouts_kib=[0,64] l1.reserved_bytes=0 l1.lost_kib=0 l1.ways=4 l1.latency=30
    l1.shared_latency=20 l1.texture_latency=90 l1.outstanding=512 l1.issue_interval=1 l1.shared_queue=16
    l1.global_queue=16 l1.tag_interval=1 l1.fill_interval=0.01 l1.store_latency=10 l1.combine_window=0
    tma.latency=100 tma.interval=10 tma.outstanding=512 tma.mbarrier_latency=20
    interconnect.gpcs=1 interconnect.latency=70 interconnect.sm_read_bytes=1e6 interconnect.sm_write_bytes=1e6
    interconnect.gpc_read_bytes=1e6 interconnect.gpc_write_bytes=1e6 interconnect.merged_reads=1
    cluster.max_size=8 cluster.groups=[8] cluster.network=crossbar cluster.latency=50 cluster.hop_latency=10
    cluster.bytes_per_cycle=1e6 cluster.receive_bytes_per_cycle=1e6 cluster.switch_bytes_per_cycle=1e6
    cluster.barrier_latency=60
    l2.size_mib=1 l2.clock_mhz=1000 l2.partitions=1 l2.slices=4 l2.ways=8 l2.latency=100 l2.latency_spread=0
    l2.sm_spread=0 l2.far_latency=100 l2.slice_bytes=128 l2.fabric_bytes=1e6 l2.atomic_interval=1
    l2.repeated_atomic_interval=1 l2.repeated_write_interval=1 l2.fence_latency=400
    l2.replay_latency=0 l2.fabric_request_bytes=0 l2.partial_write_interval=1 l2.allocation_cycles=0
    dram.bandwidth_gb_s=1e7 dram.latency_ns=300 dram.row_miss_ns=0 dram.row_open_ns=1000 dram.refresh_ns=0
    dram.read_efficiency=1 dram.write_efficiency=1 dram.row_miss_sectors=0 dram.write_batch_sectors=0
    dram.channels=4 dram.banks=64 dram.bank_groups=4 dram.row_bytes=1024 dram.queue=32 dram.trp_ns=0 dram.tras_ns=0
    dram.trtp_ns=0 dram.twr_ns=0 dram.trrd_ns=0 dram.tfaw_ns=0 dram.tccd_l_bursts=1 dram.trtw_ns=0 dram.twtr_ns=0
    dram.tcl_ns=0 l2.masked_sector_cycles=0 l2.outstanding=16384 l2.fetch_bytes=64";

/// The round GPU, with further settings such as `sm.count=1 l1.ways=2`.
pub fn gpu(changes: &str) -> Gpu {
    let mut gpu = Gpu::preset("h100-sxm").unwrap();
    for settings in [ROUND, changes] {
        gpu.set_all(settings.split_whitespace().map(|setting| setting.split_once('=').unwrap())).unwrap();
    }
    gpu
}

/// A kernel, and the listing that has its control bits.
#[derive(Clone)]
pub struct Launch {
    pub kernel: Kernel,
    pub listing: String,
}

impl Launch {
    /// `code` gives the instructions of a warp of a block. An `EXIT` is added to them.
    pub fn new(blocks: u32, warps: u32, code: impl Fn(u32, u32) -> Vec<Op>) -> Self {
        let mut kernel = Kernel { numbered: true, ..Kernel::new("k", blocks, warps, |_, _| Vec::new()) };
        let (mut listed, mut unused) = (BTreeMap::new(), (0x1000..).step_by(16));
        for (block, warps) in (0..).zip(&mut kernel.blocks) {
            for (warp, lines) in (0..).zip(warps) {
                for op in code(block, warp).into_iter().chain([plain("EXIT", 0)]) {
                    let pc = op.pc.or_else(|| unused.next()).unwrap();
                    lines.push(format!("{pc:04x} {:08x} {}", op.mask, op.text));
                    listed.insert(pc, op);
                }
            }
        }
        let mut listing = "code for sm_90\nFunction : k\n".to_string();
        for (pc, op) in listed {
            let upper = u64::from(op.control.to_bits()) << 41;
            writeln!(listing, "/*{pc:04x}*/ {} ; /* 0x0 */\n/* {upper:#018x} */", op.mnemonic()).unwrap();
        }
        Self { kernel, listing }
    }

    /// One block, with each warp's instructions. Warp n starts in cycle n.
    pub fn block(warps: &[&[Op]]) -> Self {
        Self::new(1, warps.len() as u32, |_, warp| warps[warp as usize].to_vec())
    }

    /// One cluster, with the instructions of each rank's only warp.
    pub fn cluster(size: u32, code: impl Fn(u32) -> Vec<Op>) -> Self {
        let mut launch = Self::new(size, 1, |rank, _| code(rank));
        launch.kernel.cluster = size as usize;
        launch
    }

    /// Writes the trace folder `t`, which launches it so many times.
    pub fn write(&self, scratch: &Scratch, times: usize) -> PathBuf {
        scratch.write("t/code.sass", &self.listing);
        scratch.trace("t", &vec![self.kernel.clone(); times])
    }

    pub fn repeat(&self, times: usize, changes: &str, options: Options) -> Vec<KernelResult> {
        let scratch = Scratch::new();
        let trace = import::open(self.write(&scratch, times), &Default::default()).unwrap();
        let result = simulate(&*trace, &gpu(changes), &Options { threads: Some(1), ..options }).unwrap();
        assert_eq!(trace.notes(), [""; 0]);
        result.kernels
    }

    pub fn run(&self, changes: &str) -> KernelResult {
        self.repeat(1, changes, Options::default()).remove(0)
    }

    /// The cycle in which the last `EXIT` issues.
    pub fn time(&self, changes: &str) -> u64 {
        self.run(changes).cycles - 1
    }
}

/// The cycle in which a lone warp reaches its `EXIT`.
pub fn time(code: &[Op]) -> u64 {
    Launch::block(&[code]).time("")
}

/// The cycles that one more instruction adds to each of a block's warps, over 64 of them.
pub fn each(warps: u32, changes: &str, op: impl Fn(u64) -> Op) -> f64 {
    let time = |count| Launch::new(1, warps, |_, _| (0..count).map(&op).collect()).time(changes) as f64;
    (time(128) - time(64)) / 64.0
}
