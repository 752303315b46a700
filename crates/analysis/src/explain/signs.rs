//! What one simulation shows of a launch's resources, as shares of its time in which each may matter.

use crate::peaks;
use warpclock_gpu::layout::SUB_CORES;
use warpclock_gpu::{Gpu, Limit};
use warpclock_sim::results::{KernelResult, PeakShares};

/// A unit that is less busy than this is not held to be a queue's cause.
const BUSY: f64 = 0.15;

/// A launch on the GPU that it ran on. Shares are of its active time, on the SMs that have work.
pub(super) struct Signs<'a> {
    pub launch: &'a KernelResult,
    pub gpu: &'a Gpu,
    /// Over the whole GPU.
    pub peak: PeakShares,
    pub blocks: f64,
    /// The cycles for which a scheduler has a warp, on average.
    occupied: f64,
}

impl<'a> Signs<'a> {
    pub fn new(launch: &'a KernelResult, gpu: &'a Gpu) -> Self {
        let occupied = (launch.active_cycles() - launch.cpi_stack.idle).max(f64::EPSILON);
        let blocks = launch.grid.into_iter().map(f64::from).product();
        Self { launch, gpu, peak: peaks::shares(launch, gpu), blocks, occupied }
    }

    /// The share of some cycles of the CPI stack.
    pub fn stall(&self, cycles: f64) -> f64 {
        cycles / self.occupied
    }

    /// The share of some warp-cycles.
    pub fn state(&self, warp_cycles: u64) -> f64 {
        warp_cycles as f64 / self.launch.warp_states.total().max(1) as f64
    }

    /// A share of the whole GPU's peak, as one of the peak of the SMs that have work.
    pub fn in_use(&self, share: f64) -> f64 {
        share * (f64::from(self.gpu.sm.count) / self.blocks).max(1.0)
    }

    /// How busy a pipe is, in the sub-cores that have a warp.
    pub fn pipe(&self, name: &str) -> f64 {
        let busy = self.launch.pipes.get(name).map_or(0.0, |used| used.busy_cycles);
        self.stall(busy / (f64::from(self.gpu.sm.count) * SUB_CORES as f64))
    }

    /// The waits for results, divided among the pipes by their instructions times their latencies.
    pub fn waits_for(&self, pipes: &[&str]) -> f64 {
        let keys = &self.gpu.pipes;
        let weight = |name: &str| {
            let latency = match name {
                "fp32" | "multiply" | "alu" | "half" | "uniform" => keys.fixed_latency,
                "fp64" => keys.fp64_latency,
                "special" => keys.special_latency,
                "special_register" => keys.special_register_latency,
                "tensor" => keys.tensor_latency,
                _ => 1,
            };
            self.launch.pipes.get(name).map_or(0.0, |used| used.instructions as f64) * f64::from(latency)
        };
        let all: f64 = self.launch.pipes.keys().map(|name| weight(name)).sum();
        self.stall(self.launch.cpi_stack.com_data) * pipes.iter().map(|name| weight(name)).sum::<f64>()
            / all.max(1.0)
    }

    /// The waits for data from beyond the L1, and for room to ask for more.
    pub fn outside(&self) -> f64 {
        let (levels, stack) = (&self.launch.memory_stalls, &self.launch.cpi_stack);
        self.stall(levels.l2 + levels.dram + stack.mem_struct)
    }

    /// A unit's share of its peak. One that warps queue for can be the limit well below its peak.
    pub fn queued(&self, share: f64, waits: f64) -> f64 {
        if share < BUSY { share } else { share.max(waits.min(2.0 * share)) }
    }

    /// How many times the GPU is filled with blocks.
    pub fn waves(&self) -> f64 {
        self.blocks / f64::from(self.gpu.sm.count * self.launch.blocks_per_sm.max(1))
    }

    /// The waits that more warps could hide, if there are more blocks and one of `limits` keeps them out.
    pub fn crowded_by(&self, limits: &[Limit]) -> f64 {
        let is_limit = self.waves() > 1.0 && limits.contains(&self.launch.occupancy_limit);
        let busiest = peaks::busiest(self.launch, self.gpu).map_or(0.0, |unit| unit.1);
        if is_limit { 0.6 * (1.0 - busiest) } else { 0.0 }
    }
}
