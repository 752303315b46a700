//! The time of a launch, from what its blocks ask of each resource.
//!
//! A block is a list of phases, parted by its barriers. The blocks of the first wave start together and
//! so pass through the phases together: each phase takes as long as its busiest resource, or as its chain
//! of latencies. Later waves have drifted apart, so their phases overlap.

use warpclock_gpu::Gpu;
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::Launch;
use warpclock_trace::stream::SECTOR_BYTES;

const SECTOR: f64 = SECTOR_BYTES as f64;
const SUB_CORES: f64 = warpclock_gpu::layout::SUB_CORES as f64;

// Measured by the probes on an H100, in units that follow the GPU's description.
/// Scattered atomics hold their slices this many times `l2.atomic_interval`: 41 sectors a cycle over the whole GPU.
const SCATTERED_ATOMICS: f64 = 1.57;
/// The fence in a cluster barrier, in trips to the L2: 690 cycles up to 4 warps, and 1,200 from 16.
const FENCE_TRIPS: [(f64, f64); 2] = [(4.0, 1.95), (16.0, 3.4)];
/// How much longer the dispatcher takes over the blocks of clusters.
const CLUSTER_DISPATCH: f64 = 1.5;
/// What timing a launch with events adds to the kernel's own overhead.
const EVENT_NS: f64 = 2600.0;

/// What one block does between two barriers, summed over all the times that it is there.
#[derive(Debug, Clone, Copy, Default)]
pub struct Phase {
    pub instructions: f64,
    /// Passes through the banks of the L1 and shared memory.
    pub wavefronts: f64,
    pub read_sectors: f64,
    pub written_sectors: f64,
    pub atomic_sectors: f64,
    /// The same, each weighted by the share of the L2 that it blocks: 1 over the slices that its table has.
    pub atomic_load: f64,
    pub remote_bytes: f64,
    pub remote_atomic_sectors: f64,
    /// For each warp, one after another: trips to global memory and to other blocks, and barriers.
    pub trips: f64,
    pub remote_trips: f64,
    pub barriers: f64,
    pub cluster_barriers: f64,
    /// Cluster barriers without the fence.
    pub light_barriers: f64,
}

impl Phase {
    /// The same with `work` times the demands on resources, and `length` times the chain of latencies.
    pub fn scaled(self, work: f64, length: f64) -> Self {
        Self {
            instructions: self.instructions * work,
            wavefronts: self.wavefronts * work,
            read_sectors: self.read_sectors * work,
            written_sectors: self.written_sectors * work,
            atomic_sectors: self.atomic_sectors * work,
            atomic_load: self.atomic_load * work,
            remote_bytes: self.remote_bytes * work,
            remote_atomic_sectors: self.remote_atomic_sectors * work,
            trips: self.trips * length,
            remote_trips: self.remote_trips * length,
            barriers: self.barriers * length,
            cluster_barriers: self.cluster_barriers * length,
            light_barriers: self.light_barriers * length,
        }
    }
}

/// What a block needs of an SM.
#[derive(Debug, Clone, Copy)]
pub struct Block {
    pub threads: u32,
    pub shared_bytes: u64,
    pub registers: u32,
    /// Blocks in its cluster; 1 without.
    pub cluster: u32,
}

/// A launch.
#[derive(Debug, Clone)]
pub struct Work {
    pub block: Block,
    pub blocks: f64,
    pub phases: Vec<Phase>,
    /// The memory that it reads or writes, if that is known.
    pub footprint: Option<f64>,
}

/// A GPU, as the model asks about it.
pub struct Machine<'a> {
    pub gpu: &'a Gpu,
    plan: Floorplan,
}

impl<'a> Machine<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, plan: Floorplan::new(gpu) }
    }

    /// The blocks that run at once, and the SMs that they use; `None` if none fits.
    pub fn resident(&self, block: Block) -> Option<(f64, f64)> {
        let shared_bytes = block.shared_bytes.try_into().ok()?;
        let launch = Launch {
            block: [block.threads, 1, 1],
            shared_bytes,
            registers: block.registers,
            ..Launch::default()
        };
        let per_sm = self.gpu.occupancy(&launch).ok()?.blocks;
        let blocks = f64::from(self.plan.resident_clusters(block.cluster, per_sm) * block.cluster);
        (blocks > 0.0).then_some((blocks, blocks / f64::from(per_sm)))
    }

    /// From the event before a launch to the event after it.
    pub fn microseconds(&self, work: &Work) -> Option<f64> {
        let gpu = self.gpu;
        let (resident, sms) = self.resident(work.block)?;
        let first = work.blocks.min(resident);
        let (full, last) = (((work.blocks - first) / resident).floor(), (work.blocks - first) % resident);
        let later = |blocks| self.wave(work, blocks, sms, true) + f64::from(gpu.launch.block_latency);
        let waves = self.wave(work, first, sms, false)
            + full * later(resident)
            + if last > 0.0 { later(last) } else { 0.0 };
        let dispatch =
            gpu.launch.block_interval * if work.block.cluster > 1 { CLUSTER_DISPATCH } else { 1.0 };
        Some((waves.max(work.blocks * dispatch) + gpu.launch_cycles()) / gpu.sm.clock_mhz + EVENT_NS / 1000.0)
    }

    /// Of the sectors that leave the SMs, the share that goes on to DRAM when the launch is repeated.
    fn miss_rate(&self, work: &Work) -> f64 {
        let moved = work.blocks
            * SECTOR
            * work.phases.iter().map(|phase| phase.read_sectors + phase.written_sectors).sum::<f64>();
        let (footprint, l2) =
            (work.footprint.unwrap_or(moved).min(moved), self.gpu.l2.size_mib * f64::from(1 << 20));
        // What both partitions read is held twice.
        let held = l2 / f64::from(self.gpu.l2.partitions + 1);
        ((footprint - held) / (l2 - held)).clamp(0.0, 1.0) * footprint / moved.max(1.0)
    }

    fn wave(&self, work: &Work, blocks: f64, sms: f64, overlapped: bool) -> f64 {
        let gpu = self.gpu;
        let l2_cycle = gpu.sm.clock_mhz / gpu.l2.clock_mhz;
        let (trips, ports, misses) = (gpu.trips(), gpu.interconnect.effective(), self.miss_rate(work));
        let l2_trip = trips.l2 + (trips.spread + trips.far) / 2.0;
        let trip = trips.l1 + l2_trip + misses * (trips.dram + trips.row);
        let remote_trip = f64::from(2 * gpu.cluster.latency + gpu.l1.latency);
        let warps = f64::from(work.block.threads.div_ceil(32));
        let barrier = f64::from(gpu.sm.barrier_latency + 2 * gpu.l1.shared_latency)
            + f64::from(gpu.sm.barrier_interval) * warps;
        let light_barrier = f64::from(gpu.cluster.barrier_latency) + barrier;
        let [(few, short), (many, long)] = FENCE_TRIPS;
        let fence = l2_trip * (short + (long - short) * ((warps - few) / (many - few)).clamp(0.0, 1.0));
        let dram_bytes = gpu.dram_available_gb_s() * gpu.dram.read_efficiency * 1000.0 / gpu.sm.clock_mhz;
        let l2_bytes = (f64::from(gpu.l2.slices) * gpu.l2.slice_bytes / l2_cycle)
            .min(f64::from(gpu.interconnect.gpcs) * ports.gpc_read_bytes);
        let per_sm = (blocks / sms).max(1.0);

        let (mut in_step, mut totals, mut waits) = (0.0, [0.0; 7], 0.0);
        for phase in &work.phases {
            let moved = blocks * (phase.read_sectors + phase.written_sectors) * SECTOR;
            let chain = phase.trips * trip
                + phase.remote_trips * remote_trip
                + phase.instructions / warps * f64::from(gpu.pipes.fixed_latency);
            let wait = phase.barriers * barrier
                + phase.light_barriers * light_barrier
                + phase.cluster_barriers * (light_barrier + fence);
            let busy = [
                per_sm * phase.instructions / SUB_CORES,
                per_sm * phase.wavefronts,
                per_sm * (phase.written_sectors + phase.atomic_sectors) * SECTOR / ports.sm_write_bytes,
                per_sm
                    * (phase.remote_bytes
                        + phase.remote_atomic_sectors * f64::from(gpu.cluster.atomic_bytes))
                    / gpu.cluster.bytes_per_cycle,
                moved / l2_bytes
                    + blocks * phase.atomic_load * SCATTERED_ATOMICS * gpu.l2.atomic_interval * l2_cycle,
                moved * misses / dram_bytes,
                chain,
            ];
            in_step += busy.into_iter().fold(0.0, f64::max);
            totals.iter_mut().zip(busy).for_each(|(total, busy)| *total += busy);
            waits += wait;
        }
        waits + if overlapped { totals.into_iter().fold(0.0, f64::max) } else { in_step }
    }
}
