//! What the simulation corrects: the model's error on the simulated GPU is put down to each of its doubtful
//! quantities, as far as that can explain it.

use super::overlap;
use super::waves::Waves;

/// How far each factor of [`Corrections`] may be off, as a logarithm.
const INSIDE_DOUBT: f64 = 0.32;
const OUTSIDE_DOUBT: f64 = 0.19;
const SM_DOUBT: f64 = 0.17;
const L2_DOUBT: f64 = 0.15;
const DRAM_DOUBT: f64 = 0.086;
const SM_SERIAL_DOUBT: f64 = 0.15;
const MEMORY_SERIAL_DOUBT: f64 = 0.6;
const START_DOUBT: f64 = 0.45;
/// The share of the simulated misses' queueing that may be missing from the model.
const QUEUEING_DOUBT: f64 = 0.051;
/// No correction is more than this many times its doubt.
const MOST_DOUBTS: f64 = 4.0;
const QUANTITIES: usize = 9;

#[derive(Debug, Clone, Copy)]
pub(super) struct Corrections {
    /// Factors on a block's time inside the SM, and on its waits for the L2 and DRAM.
    pub latency: [f64; 2],
    /// Factors on the load on the SMs, on the way to the L2, and on DRAM.
    pub loads: [f64; 3],
    /// Factors on how far the SMs' load, and the memory system's, add to the latency.
    pub serial: [f64; 2],
    pub start: f64,
    /// The share of the loads that a block waits for in queues, though no unit is full on average.
    pub queueing: f64,
    /// The share of writes to the hottest line that go one at a time.
    pub hot_line: f64,
}

impl Corrections {
    /// Those that are so many doubts away from none.
    fn at(doubts: [f64; QUANTITIES], queueing: f64, hot_line: f64) -> Self {
        let doubts = doubts.map(|doubts| doubts.clamp(-MOST_DOUBTS, MOST_DOUBTS));
        let factor = |index: usize, doubt: f64| (doubts[index] * doubt).exp();
        Self {
            latency: [factor(0, INSIDE_DOUBT), factor(1, OUTSIDE_DOUBT)],
            loads: [factor(2, SM_DOUBT), factor(3, L2_DOUBT), factor(4, DRAM_DOUBT)],
            serial: [factor(5, SM_SERIAL_DOUBT), factor(6, MEMORY_SERIAL_DOUBT)],
            start: factor(7, START_DOUBT),
            queueing: doubts[8].max(0.0) * QUEUEING_DOUBT * queueing,
            hot_line,
        }
    }

    /// The smallest that bring `waves` near to `active` cycles, by least squares.
    pub fn explaining(waves: &Waves, active: f64) -> Self {
        let (none, queueing) = ([0.0; QUANTITIES], waves.measured_queueing());
        // Many writes to one line may be combined, so the simulation tells how many had to queue.
        let unexplained = overlap::remainder(overlap::KERNEL, active, waves.cycles(Self::at(none, 0.0, 0.0)));
        let hot_line = (unexplained / waves.hot_line.max(1.0)).min(1.0);
        let error = |doubts| (waves.cycles(Self::at(doubts, queueing, hot_line)) / active).ln();
        let bare = error(none);
        let effects: [f64; QUANTITIES] = std::array::from_fn(|index| {
            let mut trial = none;
            trial[index] = -bare.signum();
            (error(trial) - bare) * trial[index]
        });
        let slope = effects.iter().map(|effect| effect * effect).sum::<f64>() + 1e-4;
        let mut step = -bare / slope;
        for _ in 0..2 {
            step -= error(effects.map(|effect| effect * step)) / slope;
        }
        Self::at(effects.map(|effect| effect * step), queueing, hot_line)
    }
}
