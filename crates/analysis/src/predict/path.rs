//! A chain of intervals, as a function of the latencies that a design may change.

use serde::{Deserialize, Serialize};

use warpclock_gpu::Gpu;

/// The latencies of global loads at which warps are timed.
pub(super) const LADDER: [f64; 6] = [32.0, 128.0, 256.0, 512.0, 1024.0, 4096.0];

/// A latency inside the SM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Delay {
    Shared,
    Special,
    Tensor,
    Constant,
    Barrier,
    Branch,
}

impl Delay {
    pub const ALL: [Self; 6] =
        [Self::Shared, Self::Special, Self::Tensor, Self::Constant, Self::Barrier, Self::Branch];

    pub fn cycles(self, gpu: &Gpu) -> f64 {
        f64::from(match self {
            Self::Shared => gpu.l1.shared_latency,
            Self::Special => gpu.pipes.special_latency,
            Self::Tensor => gpu.pipes.tensor_latency,
            Self::Constant => gpu.fetch.constant_latency,
            Self::Barrier => gpu.sm.barrier_latency,
            Self::Branch => gpu.sm.branch_latency,
        })
    }
}

/// A warp's or a block's time when it has an SM to itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Path {
    /// Its length at each rung of the ladder.
    pub cycles: [f32; LADDER.len()],
    /// How often it waits out each [`Delay`].
    pub delays: [f32; Delay::ALL.len()],
    /// The part of it that is sleep, whose cycles follow the clock.
    #[serde(default)]
    pub sleep_ns: f32,
}

impl Path {
    /// Its length if every global load takes `latency`.
    pub fn at(&self, latency: f64) -> f64 {
        let low = LADDER.partition_point(|&rung| rung <= latency).clamp(1, LADDER.len() - 1) - 1;
        let [from, to] = [low, low + 1].map(|rung| f64::from(self.cycles[rung]));
        from + (to - from) * (latency - LADDER[low]) / (LADDER[low + 1] - LADDER[low])
    }

    /// What it gains on `gpu`, if it was timed on `from`.
    pub fn growth(&self, from: &Gpu, gpu: &Gpu) -> f64 {
        let gain = |(delay, count): (Delay, f32)| f64::from(count) * (delay.cycles(gpu) - delay.cycles(from));
        let sleep = f64::from(self.sleep_ns) * (gpu.sm.clock_mhz - from.sm.clock_mhz) / 1000.0;
        Delay::ALL.into_iter().zip(self.delays).map(gain).sum::<f64>() + sleep
    }
}
