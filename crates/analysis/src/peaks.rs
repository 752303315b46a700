//! How near each pipe and each level of memory comes to its peak, while blocks run.

use warpclock_gpu::Gpu;
use warpclock_gpu::layout::SUB_CORES;
use warpclock_sim::results::{KernelResult, PeakShares};
use warpclock_trace::stream::{LINE_BYTES, SECTOR_BYTES};

/// The shares of a launch, or of a sum of launches, on `gpu`. Every SM counts, whether or not it has work.
pub fn shares(launch: &KernelResult, gpu: &Gpu) -> PeakShares {
    let KernelResult { l1, l2, dram, cluster_network, .. } = launch;
    let bytes = |sectors: u64| sectors as f64 * SECTOR_BYTES as f64;
    let (cycles, ns) = (launch.active_cycles(), launch.active_ns());
    let (sm_cycles, l2_cycles) = (cycles * f64::from(gpu.sm.count), ns * gpu.l2.clock_mhz / 1000.0);
    let (read, written, ports) =
        (bytes(l2.read_sectors), bytes(l2.write_sectors + l2.atomic_sectors), &gpu.interconnect);
    // Reads that a GPC merges reach each of their SMs.
    let missed = bytes(l1.load_sectors.saturating_sub(l1.load_hits)).max(read);
    let passes = l1.shared_wavefronts as f64 + bytes(l1.load_sectors + l1.store_sectors) / LINE_BYTES as f64;
    let shares = PeakShares {
        issue: launch.warp_instructions as f64 / (sm_cycles * SUB_CORES as f64),
        l1: passes / sm_cycles,
        sm_port: (missed / ports.sm_read_bytes).max(written / ports.sm_write_bytes) / sm_cycles,
        gpc_port: (read / ports.gpc_read_bytes).max(written / ports.gpc_write_bytes)
            / (cycles * f64::from(ports.gpcs)),
        cluster_network: cluster_network.bytes as f64 / gpu.cluster.bytes_per_cycle / sm_cycles,
        l2: (read + written + bytes(l2.fabric_sectors))
            / (l2_cycles * f64::from(gpu.l2.slices) * gpu.l2.slice_bytes),
        l2_fabric: bytes(l2.fabric_sectors) / (l2_cycles * 2.0 * gpu.l2.fabric_bytes),
        dram: bytes(dram.read_sectors + dram.write_sectors) / (ns * gpu.dram.bandwidth_gb_s),
    };
    shares.map(|share| share.min(1.0))
}

/// Every unit that the launch uses, with its share of its peak: the pipes, and then the rest.
pub fn all(launch: &KernelResult, gpu: &Gpu) -> Vec<(String, f64)> {
    let levels = shares(launch, gpu).parts().into_iter().map(|(name, share)| (name.replace('_', " "), share));
    levels.filter(|unit| unit.1 > 0.0).collect()
}

/// The one of [`all`] that is nearest to its peak.
pub fn busiest(launch: &KernelResult, gpu: &Gpu) -> Option<(String, f64)> {
    all(launch, gpu).into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}
