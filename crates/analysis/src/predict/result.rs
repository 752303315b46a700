//! What a prediction reports. It is a pure function of the calibration and the GPU.

use serde::{Deserialize, Serialize};

use warpclock_gpu::Limit;
use warpclock_sim::energy::Energy;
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
    /// Such keys, for whose values it was calibrated again. They are then not among the `ignored`.
    #[serde(default)]
    pub recalibrated: Vec<String>,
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
    /// The kernels' time on its GPU, and on the one that was simulated.
    pub fn durations_ns(&self) -> [f64; 2] {
        let sum = |time: fn(&KernelPrediction) -> f64| self.kernels.iter().map(time).sum();
        [sum(|kernel| kernel.duration_ns), sum(|kernel| kernel.from_duration_ns)]
    }

    /// The kernels' energy.
    pub fn energy_uj(&self) -> Energy {
        let mut sum = Energy::default();
        self.kernels.iter().for_each(|kernel| sum += kernel.energy_uj);
        sum
    }

    /// The figures of `renewed`, which was calibrated again for the keys that this one ignores, beside the
    /// simulated GPU of this one.
    #[must_use]
    pub fn renewed_by(self, renewed: Self) -> Self {
        let with_first = |(kernel, first): (KernelPrediction, &KernelPrediction)| {
            let &KernelPrediction { from_cycles, from_duration_ns, from_cpi_stack, .. } = first;
            KernelPrediction { from_cycles, from_duration_ns, from_cpi_stack, ..kernel }
        };
        let kernels = renewed.kernels.into_iter().zip(&self.kernels).map(with_first).collect();
        let Self { from, from_clock_mhz, from_cycles, ignored, .. } = self;
        Self { from, from_clock_mhz, from_cycles, kernels, recalibrated: ignored, ..renewed }
    }

    /// [`Prediction::ignored`] or [`Prediction::recalibrated`] as a line for the user, unless they are empty.
    pub fn caveat(&self) -> Option<String> {
        super::keys::caveat(&self.ignored).or_else(|| super::keys::recalibrated(&self.recalibrated))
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
    /// The SM clock that it runs at.
    #[serde(default)]
    pub clock_mhz: f64,
    /// How long it takes.
    #[serde(default)]
    pub duration_ns: f64,
    /// Its energy.
    #[serde(default)]
    pub energy_uj: Energy,
    /// That over its duration.
    #[serde(default)]
    pub watts: f64,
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
    /// Its time there.
    #[serde(default)]
    pub from_duration_ns: f64,
    /// Where those went.
    pub from_cpi_stack: CpiStack,
}
