//! What a sweep keeps of one simulation or prediction.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use warpclock_analysis::peaks;
use warpclock_analysis::predict::{KernelPrediction, Prediction};
use warpclock_gpu::Gpu;
use warpclock_gpu::mechanism::Counters;
use warpclock_sim::energy::Energy;
use warpclock_sim::results::{
    CpiStack, DramTraffic, Host, KernelResult, L1Traffic, L2Traffic, PipeUse, RunResult,
};

/// A point's sums over its kernels, or one kernel's part of them.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Figures {
    /// SM cycles.
    pub cycles: u64,
    /// The same in microseconds, which compares across clocks.
    pub time_us: f64,
    /// The kernels' energy.
    #[serde(default)]
    pub energy_uj: Energy,
    /// That over their time.
    #[serde(default)]
    pub watts: f64,
    /// The energy-delay product: microjoules times microseconds.
    #[serde(default)]
    pub energy_delay: f64,
    /// The trace's instruction lines.
    pub warp_instructions: u64,
    /// Where the cycles went.
    pub cpi_stack: CpiStack,
    /// L1 traffic, if simulated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l1: Option<L1Traffic>,
    /// L2 traffic, if simulated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2: Option<L2Traffic>,
    /// DRAM traffic, if simulated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dram: Option<DramTraffic>,
    /// How the host did the work, if timings were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    /// The work of each pipe, if simulated.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pipes: BTreeMap<String, PipeUse>,
    /// What registered mechanisms counted.
    #[serde(default, skip_serializing_if = "Counters::is_empty")]
    pub counters: Counters,
    /// The unit that is nearest to its peak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busiest: Option<Busiest>,
    /// Each launch, if that was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<KernelFigures>,
    /// Its notes, which a store keeps. A [`crate::SweepResult`] has those of all points together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// One launch of a point.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct KernelFigures {
    /// Its position among the trace's launches, from 1.
    pub id: usize,
    /// Its name as traced.
    pub name: String,
    /// Its time at the baseline, over its time at this point.
    pub speedup: Option<f64>,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The unit that is nearest to its peak.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Busiest {
    /// Its name, as [`warpclock_analysis::units::Unit`] knows it.
    pub unit: String,
    /// Its share of its peak, from 0 to 1. The interval model gives none, and names what takes longest.
    pub share: Option<f64>,
}

impl Figures {
    /// Those that follow from a time and an energy.
    fn spent(duration_ns: f64, energy_uj: Energy) -> Self {
        let (time_us, watts) = (duration_ns / 1000.0, energy_uj.watts(duration_ns));
        Self { time_us, energy_uj, watts, energy_delay: time_us * energy_uj.total(), ..Self::default() }
    }

    /// Those of a run on `gpu`, with or without each of its launches.
    pub(super) fn simulated(run: &RunResult, gpu: &Gpu, per_kernel: bool) -> Self {
        let own = |launch: &KernelResult| Self {
            cycles: launch.cycles,
            warp_instructions: launch.warp_instructions,
            cpi_stack: launch.cpi_stack,
            l1: Some(launch.l1),
            l2: Some(launch.l2),
            dram: Some(launch.dram),
            pipes: peaks::pipes(launch, gpu),
            counters: launch.counters.clone(),
            busiest: peaks::busiest(launch, gpu).map(|(unit, share)| Busiest { unit, share: Some(share) }),
            ..Self::spent(launch.duration_ns, launch.energy_uj)
        };
        let kernel = |launch: &KernelResult| KernelFigures::new(launch.id, &launch.name, own(launch));
        let sum = KernelResult::sum(&run.kernels);
        let Self { time_us, watts, energy_delay, .. } = Self::spent(run.kernel_ns(), sum.energy_uj);
        Self {
            cycles: run.cycles,
            time_us,
            watts,
            energy_delay,
            warp_instructions: run.warp_instructions,
            kernels: run.kernels.iter().filter(|_| per_kernel).map(kernel).collect(),
            notes: run.notes.clone(),
            ..own(&sum)
        }
    }

    /// Those of a prediction, with or without each of its launches.
    pub(super) fn predicted(prediction: &Prediction, per_kernel: bool) -> Self {
        let own = |launch: &KernelPrediction| Self {
            cycles: launch.cycles,
            warp_instructions: launch.warp_instructions,
            cpi_stack: launch.cpi_stack,
            busiest: Some(Busiest { unit: launch.bottleneck.clone(), share: None }),
            ..Self::spent(launch.duration_ns, launch.energy_uj)
        };
        let &Prediction { cycles, warp_instructions, ref kernels, .. } = prediction;
        let kernel = |launch: &KernelPrediction| KernelFigures::new(launch.id, &launch.name, own(launch));
        let mut sum = Self {
            cycles,
            warp_instructions,
            busiest: kernels.iter().max_by_key(|launch| launch.cycles).and_then(|launch| own(launch).busiest),
            kernels: kernels.iter().filter(|_| per_kernel).map(kernel).collect(),
            ..Self::spent(prediction.durations_ns()[0], prediction.energy_uj())
        };
        kernels.iter().for_each(|kernel| sum.cpi_stack += kernel.cpi_stack);
        sum
    }
}

impl KernelFigures {
    fn new(id: usize, name: &str, figures: Figures) -> Self {
        Self { id, name: name.into(), speedup: None, figures }
    }
}
