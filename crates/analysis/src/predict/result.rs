//! What a prediction reports. It is a pure function of the calibration and the GPU.

use serde::{Deserialize, Serialize};

use warpclock_gpu::Limit;
use warpclock_sim::origin::Origin;
use warpclock_sim::results::CpiStack;

/// A whole trace on one GPU. Kernels run one after another, so theirs sum to its cycles.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Prediction {
    /// The GPU's name.
    pub gpu: String,
    /// Its SM clock.
    pub clock_mhz: f64,
    /// SM cycles, launch overheads included.
    pub cycles: u64,
    /// The instruction lines of the kernels.
    pub warp_instructions: u64,
    /// The name of the GPU that was simulated.
    pub from: String,
    /// Its SM clock.
    pub from_clock_mhz: f64,
    /// The cycles that it took.
    pub from_cycles: u64,
    /// The keys in which the two GPUs differ, but which the model leaves out.
    pub ignored: Vec<String>,
    /// What it was made from.
    #[serde(default)]
    pub origin: Origin,
    /// Everything that qualifies it.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Each launch, in order.
    pub kernels: Vec<KernelPrediction>,
}

impl Prediction {
    /// [`Prediction::ignored`] as a line for the user, unless it is empty.
    pub fn caveat(&self) -> Option<String> {
        super::keys::caveat(&self.ignored)
    }
}

/// One launch.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct KernelPrediction {
    /// Its position among the trace's launches, from 1.
    pub id: usize,
    /// Its name as traced.
    pub name: String,
    /// SM cycles, the launch overhead included.
    pub cycles: u64,
    /// The trace's instruction lines.
    pub warp_instructions: u64,
    /// Blocks that fit on an SM.
    pub blocks_per_sm: u32,
    /// Why not more.
    pub occupancy_limit: Limit,
    /// What takes longest: `latency`, or the busiest unit, such as `issue`, `l1` or `dram`.
    pub bottleneck: String,
    /// Where the cycles go.
    pub cpi_stack: CpiStack,
    /// Its cycles on the GPU that was simulated.
    pub from_cycles: u64,
    /// Where those went.
    pub from_cpi_stack: CpiStack,
}
