//! How near each pipe and each level of memory comes to its peak, while blocks run.

use std::collections::BTreeMap;

use warpclock_gpu::layout::SUB_CORES;
use warpclock_gpu::{Gpu, Pipe};
use warpclock_sim::results::{KernelResult, PeakShares, PipeUse};
use warpclock_trace::stream::{LINE_BYTES, SECTOR_BYTES};

/// Fills in a launch's shares of the peaks of `gpu`.
pub fn fill(launch: &mut KernelResult, gpu: &Gpu) {
    launch.peak_shares = shares(launch, gpu);
    launch.pipes = pipes(launch, gpu);
}

/// A launch's pipes, with their shares.
pub fn pipes(launch: &KernelResult, gpu: &Gpu) -> BTreeMap<String, PipeUse> {
    let (mut pipes, cycles) = (launch.pipes.clone(), sub_core_cycles(launch, gpu));
    pipes.values_mut().for_each(|used| used.peak_share = (used.busy_cycles / cycles).min(1.0));
    pipes
}

fn sub_core_cycles(launch: &KernelResult, gpu: &Gpu) -> f64 {
    launch.active_cycles() * f64::from(gpu.sm.count) * SUB_CORES as f64
}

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
    let passes = l1.shared_wavefronts as f64
        + bytes(l1.load_sectors + l1.store_sectors + l1.local_load_sectors + l1.local_store_sectors)
            / LINE_BYTES as f64;
    let shares = PeakShares {
        issue: launch.warp_instructions as f64 / sub_core_cycles(launch, gpu),
        l1: passes * gpu.l1.wavefront_interval / sm_cycles,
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
    let pipes = pipes(launch, gpu);
    let pipes = pipes.iter().map(|(name, used)| (name.as_str(), used.peak_share));
    let used = pipes.chain(shares(launch, gpu).parts()).filter(|unit| unit.1 > 0.0);
    used.map(|(name, share)| (name.replace('_', " "), share)).collect()
}

/// The one of [`all`] that is nearest to its peak.
pub fn busiest(launch: &KernelResult, gpu: &Gpu) -> Option<(String, f64)> {
    all(launch, gpu).into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}

/// What the L2 can send to the SMs, in GB/s: the least of its slices and the two kinds of port.
pub fn l2_gb_s(gpu: &Gpu) -> f64 {
    let (ports, slices) =
        (&gpu.interconnect, f64::from(gpu.l2.slices) * gpu.l2.slice_bytes * gpu.l2.clock_mhz);
    let links =
        (f64::from(gpu.sm.count) * ports.sm_read_bytes).min(f64::from(ports.gpcs) * ports.gpc_read_bytes);
    slices.min(links * gpu.sm.clock_mhz) / 1000.0
}

/// A launch's place on the roofline. Rates are in operations per nanosecond.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Roofline {
    /// The kind of arithmetic that is nearest to its peak: floating point, or `integer` if it has none.
    pub pipe: &'static str,
    /// Its rate.
    pub gops: f64,
    /// Its peak, at the launch's clock.
    pub peak_gops: f64,
    /// Its operations for each byte that DRAM moved, if it moved any.
    pub per_dram_byte: Option<f64>,
    /// The same for the bytes between the SMs and the L2.
    pub per_l2_byte: Option<f64>,
}

/// The place of a launch, or of a sum of launches, that does any arithmetic.
pub fn roofline(launch: &KernelResult, gpu: &Gpu) -> Option<Roofline> {
    let used = |name: &str| launch.pipes.get(name).copied().unwrap_or_default();
    // What a sub-core can do in a cycle, given a lane's operations in one instruction.
    let rate = |pipe, each: f64| each * 32.0 / gpu.unit_timing(pipe).interval;
    let packed = if gpu.pipes.half_on_tensor { 8.0 } else { 4.0 };
    // The tensor cores' rate depends on the products' shapes and types, so it is that of those that ran.
    let (tensor, integer) = (used("tensor"), used("alu").operations + used("multiply").operations);
    let kinds = [
        ("fp32", used("fp32").operations, rate(Pipe::FP32, 2.0)),
        ("fp64", used("fp64").operations, rate(Pipe::FP64, 2.0)),
        ("half", used("half").operations, rate(Pipe::HALF, packed)),
        ("tensor", tensor.operations, tensor.operations as f64 / tensor.busy_cycles.max(1.0)),
    ];
    let cycles = |kind: &(_, u64, f64)| kind.1 as f64 / kind.2;
    let busiest = kinds.into_iter().filter(|kind| kind.1 > 0).max_by(|a, b| cycles(a).total_cmp(&cycles(b)));
    let otherwise =
        (integer > 0).then(|| ("integer", integer, rate(Pipe::ALU, 1.0) + rate(Pipe::MULTIPLY, 2.0)));
    let (pipe, operations, rate) = busiest.or(otherwise)?;
    let per_byte = |sectors: u64| (sectors > 0).then(|| operations as f64 / (sectors * SECTOR_BYTES) as f64);
    let KernelResult { l2, dram, .. } = launch;
    Some(Roofline {
        pipe,
        gops: operations as f64 / launch.active_ns(),
        peak_gops: rate * sub_core_cycles(launch, gpu) / launch.active_ns(),
        per_dram_byte: per_byte(dram.read_sectors + dram.write_sectors),
        per_l2_byte: per_byte(l2.read_sectors + l2.write_sectors + l2.atomic_sectors),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_h100_at_full_fp32_rate_is_on_its_published_roof_of_67_teraflops() {
        let gpu = Gpu::preset("h100-sxm").unwrap();
        let instructions = 132 * 4 * 1980;
        let fp32 = PipeUse {
            instructions,
            operations: 64 * instructions,
            busy_cycles: instructions as f64,
            peak_share: 0.0,
        };
        let mut launch = KernelResult { cycles: 1980, duration_ns: 1000.0, ..KernelResult::default() };
        (launch.pipes, launch.dram.read_sectors) = ([("fp32".into(), fp32)].into(), 52_375);
        let place = roofline(&launch, &gpu).unwrap();
        assert_eq!((place.pipe, place.gops.round(), place.peak_gops.round()), ("fp32", 66_908.0, 66_908.0));
        assert_eq!((place.per_dram_byte.map(f64::round), place.per_l2_byte), (Some(40.0), None));
        assert_eq!(all(&launch, &gpu), [("fp32".into(), 1.0), ("dram".into(), 0.5)]);
    }
}
