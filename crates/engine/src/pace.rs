//! How many threads a shift is worth, and how long it lasts. Times are in nanoseconds.

use super::Forecast;
use super::balance::{Division, cuts};

/// The least work in a window that makes another thread worth its synchronisation.
const WORK_PER_THREAD: u64 = 4_000;
/// The least work in a window that is shared at all. With less, two cores that lie far apart were measured
/// to be slower than one.
const LEAST_SHARED_WORK: u64 = 14_000;
/// The least work in a run that is worth calling another thread to, and worth starting one for.
const WORK_PER_CALL: u64 = 50_000;
const WORK_PER_START: u64 = 500_000;

/// A partition that moves drags its state to another core. Only in a longer stage does that pay.
const LENDING_STAGE: u64 = 3_000;
/// With more partitions than this to a thread, their costs even out, and it pays only in a far longer one.
const FEW_PARTITIONS: usize = 16;
const LENDING_EVEN_STAGE: u64 = 150_000;
/// A run's first shift is short, since its division is a guess. Later ones double, up to the longest.
const FIRST_SHIFT: u64 = 250_000;
const LONGEST_SHIFT: u64 = 4_000_000;
/// Timing a window costs a few microseconds, so about one is timed in this much work.
const WORK_PER_SAMPLE: u64 = 800_000;
/// Odd, so that samples do not fall in step with a rhythm of two or four windows.
const LONGEST_STRIDE: u64 = 7;

/// What has been learnt of the work.
#[derive(Debug)]
pub(super) struct Pace {
    /// Each partition's recent cost in a window, front and back; zero until measured.
    costs: [Vec<u64>; 2],
    /// The shifts of this run so far.
    shifts: u32,
    forecast: Forecast,
    /// The work of all runs so far.
    done: u64,
}

impl Pace {
    pub fn new(partitions: [usize; 2]) -> Self {
        Self {
            costs: partitions.map(|count| vec![0; count]),
            shifts: 0,
            forecast: Forecast::default(),
            done: 0,
        }
    }

    /// Forgets the last run's costs.
    pub fn begin(&mut self, forecast: Forecast) {
        self.costs.iter_mut().for_each(|costs| costs.fill(0));
        (self.shifts, self.forecast) = (0, forecast);
    }

    /// Takes in what the partitions cost in the sampled ones of a shift's `windows`.
    pub fn learn(&mut self, measured: &[Vec<u64>; 2], division: &Division, windows: u64) {
        let samples = windows.div_ceil(division.stride).max(1);
        // A run's first windows set everything up, and are like no others.
        let memory = u64::from(self.shifts > 1);
        for (cost, measured) in self.costs.iter_mut().flatten().zip(measured.iter().flatten()) {
            *cost = (memory * *cost + measured / samples) / (memory + 1);
        }
        self.done += measured.iter().flatten().sum::<u64>() * windows / samples;
        self.shifts = self.shifts.saturating_add(1);
    }

    /// The work that is known to have been done or to be coming.
    pub fn horizon(&self) -> u64 {
        self.done.saturating_add(self.forecast.nanoseconds)
    }

    fn work(&self) -> u64 {
        self.costs.iter().flatten().sum()
    }

    /// The threads that the next shift is worth.
    pub fn worth(&self) -> usize {
        let worth = if self.shifts == 0 {
            (self.forecast.nanoseconds / WORK_PER_CALL).min(self.forecast.partitions)
        } else if self.work() < LEAST_SHARED_WORK {
            1
        } else {
            // However many threads there are, each stage takes as long as its costliest partition.
            let longest: u64 = self.costs.iter().filter_map(|costs| costs.iter().max()).sum();
            (self.work() / WORK_PER_THREAD).min(3 * self.work() / (2 * longest).max(1))
        };
        worth.min(self.horizon() / WORK_PER_START).max(1) as usize
    }

    /// How long the next shift should last.
    pub fn span(&self) -> u64 {
        (FIRST_SHIFT << self.shifts.min(8)).min(LONGEST_SHIFT)
    }

    /// The next shift's division among `team` threads. Without `timed`, nothing is learnt from it.
    pub fn divide(&self, team: usize, timed: bool) -> Division {
        let guessing = self.shifts == 0;
        let long = |costs: &Vec<u64>| {
            let least = if costs.len() <= FEW_PARTITIONS * team { LENDING_STAGE } else { LENDING_EVEN_STAGE };
            guessing || costs.iter().sum::<u64>() >= least * team as u64
        };
        let stride = (WORK_PER_SAMPLE / self.work().max(1)).min(LONGEST_STRIDE) | 1;
        Division {
            cuts: self.costs.each_ref().map(|costs| cuts(costs, team)),
            lend: self.costs.each_ref().map(|costs| team > 1 && long(costs)),
            stride: if guessing { 1 } else { stride },
            timed,
        }
    }
}
