//! All that the SMs need to know to run one kernel. It does not change, and they share it.

use super::memory::nearest_hit;
use super::message::KernelSlot;
use super::program::{Head, LONGEST_RUN, Program};
use super::time::Ticks;
use crate::Options;
use warpclock_base::{Error, Result};
use warpclock_engine::Cycle;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::Geometry;
use warpclock_gpu::layout::l1_geometry;
use warpclock_gpu::{Gpu, Occupancy};
use warpclock_trace::Kernel;
use warpclock_trace::stream::SECTOR_BYTES;

/// With coalescing, a warp goes on issuing for up to this long before the scheduler chooses again.
const BURST: Cycle = 32;
const _: () = assert!(BURST + LONGEST_RUN as Cycle <= 256, "a burst counts its instructions in a byte");
/// Units are reserved as of a burst's start. So that a warp jumps no queue by more than this, an instruction
/// that needs one later begins a burst of its own.
const UNIT_REACH: Cycle = 24;

/// No window is longer, so that times within one fit in 16 bits.
pub(crate) const LONGEST_WINDOW: Cycle = 1 << 13;

/// The length of the engine's windows, with or without clusters.
pub(crate) fn window(gpu: &Gpu, options: &Options, clusters: bool) -> Cycle {
    let lookahead = nearest_hit(gpu);
    // The window is the shortest time in which anything that an SM does can reach an SM.
    let mut exact = lookahead.min(gpu.launch.block_latency.into());
    if clusters {
        exact = exact.min(gpu.cluster.latency.min(gpu.cluster.barrier_latency).into());
    }
    // Slack is counted from the trip to the L2, once it is as long as what clusters take off that.
    let slack = Cycle::from(options.slack);
    ((exact + slack).min(lookahead) + slack).clamp(1, LONGEST_WINDOW)
}

/// A kernel's part in programmatic dependent launches.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Links {
    /// A later kernel waits for its blocks' signals.
    pub signals: bool,
    /// It has started before the kernel that it depends on has ended.
    pub waits: bool,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub gpu: Gpu,
    pub program: Program,
    pub occupancy: Occupancy,
    pub map: MemoryMap,
    pub l1: Geometry,
    pub warps_per_block: usize,
    pub cluster_size: usize,
    pub uses_cluster_barrier: bool,
    /// Its place among the kernels that are on the GPU together.
    pub slot: KernelSlot,
    pub links: Links,
    /// The issue loop has nothing to do for an observer or for a key that is seldom set.
    pub plain_issue: bool,
    /// When its first block starts.
    pub start: Cycle,
    /// The shortest trip to the L2 and back.
    pub lookahead: Cycle,
    /// The length of the engine's windows.
    pub window: Cycle,
    /// Windows are longer than the lookahead.
    pub slack: bool,
    /// How far into a burst any run can start, and one that needs a unit.
    pub burst: [Cycle; 2],
    pub detail: bool,
    /// The kernel has run before, and instruction caches were kept.
    pub code_is_warm: bool,
    pub fence_latency: Cycle,
    /// The time that a line takes at the L1's tags, and a pass and a fill at its banks.
    pub tag_interval: Ticks,
    pub wavefront: Ticks,
    pub fill_interval: Ticks,
    /// The time that a sector takes on its way into the SM, and out of it.
    pub read_sector: Ticks,
    pub write_sector: Ticks,
}

impl Job {
    /// Prepares a kernel to be dispatched from `now` on.
    pub fn new(kernel: Kernel, gpu: &Gpu, options: &Options, now: Cycle, code_is_warm: bool) -> Result<Self> {
        let occupancy = gpu.occupancy(&kernel.launch).map_err(|cause| Error::file(&kernel.path, cause))?;
        let (warps_per_block, cluster_size) =
            (kernel.launch.warps_per_block() as usize, kernel.launch.cluster_size() as usize);
        let program = Program::new(kernel, gpu, options.coalesce);
        let lookahead = nearest_hit(gpu);
        let window = window(gpu, options, cluster_size > 1);
        let sector = |bytes_per_cycle: f64| Ticks::span(SECTOR_BYTES as f64 / bytes_per_cycle);
        Ok(Self {
            gpu: gpu.clone(),
            occupancy,
            map: MemoryMap::new(gpu),
            l1: l1_geometry(gpu, &occupancy),
            warps_per_block,
            cluster_size,
            slot: 0,
            links: Links::default(),
            plain_issue: gpu.sm.observer == "none" && gpu.opcode.is_empty() && !options.detail,
            uses_cluster_barrier: program.runs.iter().any(|run| run.head == Head::ClusterArrive),
            program,
            start: now + window,
            slack: options.slack > 0,
            lookahead,
            window,
            burst: if options.coalesce { [BURST, UNIT_REACH] } else { [1; 2] },
            detail: options.detail,
            code_is_warm,
            fence_latency: (f64::from(gpu.l2.fence_latency) * gpu.sm.clock_mhz / gpu.l2.clock_mhz) as Cycle,
            tag_interval: Ticks::span(gpu.l1.tag_interval),
            wavefront: Ticks::span(gpu.l1.wavefront_interval),
            fill_interval: Ticks::span(gpu.l1.fill_interval),
            read_sector: sector(gpu.interconnect.effective().sm_read_bytes),
            write_sector: sector(gpu.interconnect.effective().sm_write_bytes),
        })
    }
}
