//! What is compared, and how kernels add up to a workload.

use std::collections::BTreeMap;

use serde::Serialize;

use super::export::Measured;
use super::metrics::Metric;
use warpclock_sim::results::KernelResult;

const SECTOR_BYTES: f64 = warpclock_trace::stream::SECTOR_BYTES as f64;

/// Something that is both simulated and measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    /// Elapsed SM cycles.
    Cycles,
    /// Instructions that warps executed.
    WarpInstructions,
    /// Achieved occupancy.
    Occupancy,
    /// The hit rate of global loads in the L1.
    L1HitRate,
    /// The hit rate of the SMs' reads in the L2.
    L2HitRate,
    /// The L1's hit rate over all accesses. The simulated one leaves out local and texture accesses.
    L1OverallHitRate,
    /// The L2's hit rate over all accesses. The simulated one has only the SMs' reads and writes.
    L2OverallHitRate,
    /// Sectors of global loads.
    L1LoadSectors,
    /// Sectors that SMs read from the L2.
    L2ReadSectors,
    /// Sectors that SMs wrote to the L2.
    L2WriteSectors,
    /// Sectors read from DRAM.
    DramReadSectors,
    /// Sectors written to DRAM.
    DramWriteSectors,
    /// Both together.
    DramSectors,
}

impl Quantity {
    /// All of them, in the order of reports, each with a label for people.
    pub const ALL: [(Self, &'static str); 13] = [
        (Self::Cycles, "cycles"),
        (Self::WarpInstructions, "warp instructions"),
        (Self::Occupancy, "occupancy"),
        (Self::L1HitRate, "L1 load hit rate"),
        (Self::L2HitRate, "L2 read hit rate"),
        (Self::L1OverallHitRate, "L1 overall hit rate"),
        (Self::L2OverallHitRate, "L2 overall hit rate"),
        (Self::L1LoadSectors, "L1 sectors loaded"),
        (Self::L2ReadSectors, "L2 sectors read"),
        (Self::L2WriteSectors, "L2 sectors written"),
        (Self::DramReadSectors, "DRAM sectors read"),
        (Self::DramWriteSectors, "DRAM sectors written"),
        (Self::DramSectors, "DRAM sectors"),
    ];

    /// Whether it is a percentage, whose error is in points, rather than a count, whose error is in percent.
    pub fn is_rate(self) -> bool {
        (Self::Occupancy..=Self::L2OverallHitRate).contains(&self)
    }
}

/// A simulated value beside a measured one.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize)]
pub struct Figure {
    /// The simulator's.
    pub simulated: f64,
    /// The hardware's.
    pub measured: f64,
    /// By how much the simulated value is larger: in points for percentages, otherwise in percent of the
    /// measured one. `None` if only that is zero.
    pub error: Option<f64>,
}

impl Figure {
    fn of_counts(simulated: f64, measured: f64) -> Self {
        let error = if simulated == measured { 0.0 } else { 100.0 * (simulated / measured - 1.0) };
        Self { simulated, measured, error: error.is_finite().then_some(error) }
    }

    fn of_rates(simulated: f64, measured: f64) -> Self {
        Self { simulated, measured, error: Some(simulated - measured) }
    }
}

/// The figures of a kernel, or of several together.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct Comparison {
    /// Each quantity that the export has. Cycles are always there.
    #[serde(flatten)]
    pub figures: BTreeMap<Quantity, Figure>,
    /// Each measured warp state's share of the warp-cycles, in percent.
    pub warp_states: BTreeMap<String, Figure>,
    /// The share of warp-cycles that would have to change state for the two to agree, in percent.
    pub warp_state_distance: Option<f64>,
}

impl Comparison {
    /// The figure that every comparison has.
    pub fn cycles(&self) -> Figure {
        self.figures.get(&Quantity::Cycles).copied().unwrap_or_default()
    }
}

/// Simulated and measured, in that order, in a form that can be added up.
#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    parts: [f64; 2],
    /// For rates, what the parts are shares of.
    wholes: [f64; 2],
}

impl std::ops::AddAssign for Sample {
    fn add_assign(&mut self, other: Self) {
        for side in 0..2 {
            self.parts[side] += other.parts[side];
            self.wholes[side] += other.wholes[side];
        }
    }
}

impl Sample {
    /// The shares in percent, unless a side has nothing to take a share of.
    fn rates(&self) -> Option<Figure> {
        let [simulated, measured] =
            [0, 1].map(|side| (100.0 * self.parts[side] / self.wholes[side]).min(100.0));
        (self.wholes[0] > 0.0 && self.wholes[1] > 0.0).then(|| Figure::of_rates(simulated, measured))
    }
}

/// The samples of a kernel, or of several together.
#[derive(Debug, Default)]
pub(super) struct Samples {
    quantities: BTreeMap<Quantity, Sample>,
    states: BTreeMap<String, Sample>,
}

impl Samples {
    pub fn new(kernel: &KernelResult, measured: &Measured, clock_mhz: f64) -> Self {
        let quantities = Quantity::ALL
            .iter()
            .filter_map(|&(quantity, _)| Some((quantity, sample(quantity, kernel, measured, clock_mhz)?)));
        Self { quantities: quantities.collect(), states: state_samples(kernel, measured) }
    }

    pub fn add(&mut self, other: &Self) {
        for (&quantity, &sample) in &other.quantities {
            *self.quantities.entry(quantity).or_default() += sample;
        }
        for (state, &sample) in &other.states {
            *self.states.entry(state.clone()).or_default() += sample;
        }
    }

    pub fn comparison(&self) -> Comparison {
        let figures = self.quantities.iter().filter_map(|(&quantity, sample)| {
            let [simulated, measured] = sample.parts;
            Some((
                quantity,
                if quantity.is_rate() { sample.rates()? } else { Figure::of_counts(simulated, measured) },
            ))
        });
        let warp_states: BTreeMap<_, _> =
            self.states.iter().filter_map(|(state, sample)| Some((state.clone(), sample.rates()?))).collect();
        let gaps = warp_states.values().filter_map(|figure| figure.error).map(|error| error.abs() / 2.0);
        Comparison { figures: figures.collect(), warp_state_distance: gaps.reduce(|a, b| a + b), warp_states }
    }
}

fn sample(quantity: Quantity, kernel: &KernelResult, measured: &Measured, clock_mhz: f64) -> Option<Sample> {
    let KernelResult { l1, l2, dram, .. } = kernel;
    let get = |metric| measured.get(metric);
    let count = |ours: u64, theirs: Option<f64>| {
        Some(Sample { parts: [ours as f64, theirs?.round()], wholes: [0.0; 2] })
    };
    let hits = |part: u64, whole: u64, their_part, their_whole| {
        Some(Sample { parts: [part as f64, get(their_part)?], wholes: [whole as f64, get(their_whole)?] })
    };
    // A measured percentage without its counts is weighted as the simulated one is.
    let rate = |part: f64, whole: u64, percent| {
        Some(Sample { parts: [part, get(percent)? / 100.0 * whole as f64], wholes: [whole as f64; 2] })
    };
    let sectors = |sectors, bytes| get(sectors).or_else(|| Some(get(bytes)? / SECTOR_BYTES));
    let dram_reads = || sectors(Metric::DramReads, Metric::DramReadBytes);
    let dram_writes = || sectors(Metric::DramWrites, Metric::DramWriteBytes);
    match quantity {
        Quantity::Cycles => count(
            kernel.cycles,
            measured
                .cycles()
                .filter(|&cycles| cycles > 0.0)
                .or_else(|| Some(get(Metric::Seconds)? * clock_mhz * 1e6)),
        ),
        Quantity::WarpInstructions => count(kernel.warp_instructions, get(Metric::Instructions)),
        Quantity::Occupancy => {
            rate(kernel.occupancy * kernel.cycles as f64, kernel.cycles, Metric::Occupancy)
        }
        Quantity::L1HitRate => hits(l1.load_hits, l1.load_sectors, Metric::L1LoadHits, Metric::L1Loads)
            .or_else(|| rate(l1.load_hits as f64, l1.load_sectors, Metric::L1LoadHitRate)),
        Quantity::L2HitRate => hits(l2.read_hits, l2.read_sectors, Metric::L2ReadHits, Metric::L2Reads),
        Quantity::L1OverallHitRate => {
            rate(l1.load_hits as f64, l1.load_sectors + l1.store_sectors, Metric::L1HitRate)
        }
        Quantity::L2OverallHitRate => {
            rate((l2.read_hits + l2.write_hits) as f64, l2.read_sectors + l2.write_sectors, Metric::L2HitRate)
        }
        Quantity::L1LoadSectors => count(l1.load_sectors, get(Metric::L1Loads)),
        Quantity::L2ReadSectors => count(l2.read_sectors, get(Metric::L2Reads)),
        Quantity::L2WriteSectors => count(l2.write_sectors, get(Metric::L2Writes)),
        Quantity::DramReadSectors => count(dram.read_sectors, dram_reads()),
        Quantity::DramWriteSectors => count(dram.write_sectors, dram_writes()),
        Quantity::DramSectors => {
            let summed = dram_reads().zip(dram_writes()).map(|(reads, writes)| reads + writes);
            let from_rate = || Some(get(Metric::DramBytesPerSecond)? * get(Metric::Seconds)? / SECTOR_BYTES);
            count(dram.read_sectors + dram.write_sectors, summed.or_else(from_rate))
        }
    }
}

/// The states of the first family that was measured, each as a share of all of those states.
fn state_samples(kernel: &KernelResult, measured: &Measured) -> BTreeMap<String, Sample> {
    let ours = kernel.warp_states.parts();
    let mut first_family = None;
    let states: Vec<_> = (measured.metrics.iter())
        .filter_map(|(metric, &value)| match metric {
            Metric::State(family, state) if family == *first_family.get_or_insert(family) => {
                let simulated = ours.iter().find(|part| part.0 == state).map_or(0, |part| part.1);
                Some((state.clone(), [simulated as f64, value]))
            }
            _ => None,
        })
        .collect();
    let [simulated, measured] = [0, 1].map(|side| states.iter().map(|state| state.1[side]).sum::<f64>());
    if states.len() < 2 || measured == 0.0 {
        return BTreeMap::new();
    }
    let scale = if first_family == Some(&0) { 1.0 } else { simulated / measured };
    let wholes = [simulated, measured * scale];
    states
        .into_iter()
        .map(|(state, [ours, theirs])| (state, Sample { parts: [ours, theirs * scale], wholes }))
        .collect()
}
