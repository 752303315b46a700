//! A stand-in for a team of threads, which is dealt recorded costs. It sizes teams, cuts stages and lends
//! partitions by the engine's own rules, knowing only the windows before. Times are in nanoseconds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Forecast;
use super::balance::{Division, kept, shelves};
use super::pace::Pace;

/// The time from asking for a thread until it can ask for another.
const THREAD_START: u64 = 100_000;

pub(super) struct Twin {
    pub threads: usize,
    started: usize,
    pace: Pace,
    /// The shift under way: its division, its end, its windows so far and their sampled costs.
    division: Option<Division>,
    deadline: u64,
    windows: u64,
    sampled: [Vec<u64>; 2],
    time: u64,
    synchronisations: u64,
}

impl Twin {
    pub fn new(threads: usize, partitions: [usize; 2]) -> Self {
        Self {
            threads,
            started: 1,
            pace: Pace::new(partitions),
            division: None,
            deadline: 0,
            windows: 0,
            sampled: partitions.map(|count| vec![0; count]),
            time: 0,
            synchronisations: 0,
        }
    }

    /// Begins a run.
    pub fn expect(&mut self, forecast: Forecast) {
        self.end_shift();
        self.pace.begin(forecast);
    }

    /// The time of all windows so far apart from their synchronisations, and the number of those.
    pub fn spent(&self) -> (u64, u64) {
        (self.time, self.synchronisations)
    }

    /// The time that starting its threads has taken: their number doubles with each step.
    pub fn starting(&self) -> u64 {
        u64::from(self.started.next_power_of_two().ilog2()) * THREAD_START
    }

    /// Adds a window. The team shares `handling`, the engine's own work in it; a new shift costs `set_up`.
    pub fn window(&mut self, costs: &[Vec<u64>; 2], handling: u64, set_up: u64) {
        let opening = self.division.is_none();
        let division =
            self.division.get_or_insert_with(|| self.pace.divide(self.pace.worth().min(self.threads), true));
        let team = division.team();
        if opening {
            self.time += set_up;
            (self.deadline, self.started) = (self.time + self.pace.span(), self.started.max(team));
        }
        if team > 1 {
            // A shift begins with a call and ends with a meeting. Its first and last windows have both
            // stages, and the others no back stage unless something in it is due.
            let back_is_due = costs[1].iter().any(|&cost| cost > 0);
            self.synchronisations += if opening { 5 } else { 1 + u64::from(back_is_due) };
        }
        let stages = (0..2).map(|stage| busiest(&costs[stage], &division.cuts[stage], division.lend[stage]));
        self.time += stages.sum::<u64>() + handling / team as u64;
        let sampled = division.samples(self.windows);
        self.windows += 1;
        if sampled {
            self.sampled
                .iter_mut()
                .flatten()
                .zip(costs.iter().flatten())
                .for_each(|(sum, cost)| *sum += cost);
            if self.time >= self.deadline {
                self.end_shift();
            }
        }
    }

    fn end_shift(&mut self) {
        if let Some(division) = self.division.take() {
            self.pace.learn(&self.sampled, &division, std::mem::take(&mut self.windows));
            self.sampled.iter_mut().for_each(|costs| costs.fill(0));
        }
    }
}

/// When the last thread finishes a stage. A partition that costs nothing was not due.
fn busiest(costs: &[u64], cuts: &[usize], lend: bool) -> u64 {
    let (mut shelved, mut free) = (Vec::new(), BinaryHeap::new());
    for (thread, cut) in cuts.windows(2).enumerate() {
        let mut due = costs[cut[0]..cut[1]].iter().copied().filter(|&cost| cost > 0);
        let count = due.clone().count();
        // A thread with nothing to do looks at the shelves before they are filled.
        if count > 0 {
            let time: u64 = due.by_ref().take(if lend { kept(count) } else { count }).sum();
            free.push(Reverse((time, thread)));
        }
        shelved.push(due);
    }
    let mut end = 0;
    while let Some(Reverse((time, thread))) = free.pop() {
        end = time;
        if let Some(cost) = shelves(thread, shelved.len()).find_map(|owner| shelved[owner].next()) {
            free.push(Reverse((time + cost, thread)));
        }
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_take_from_the_shelf_of_a_thread_that_is_behind() {
        let (costs, cuts) = ([10, 10, 0, 10, 10, 5, 0], [0, 5, 6, 7]);
        assert_eq!(busiest(&costs, &cuts, false), 40);
        assert_eq!(busiest(&costs, &cuts, true), 25);
    }

    #[test]
    fn even_work_divides_and_one_partition_does_not() {
        let project = |front: Vec<u64>, partitions| {
            let mut twin = Twin::new(8, [front.len(), 8]);
            twin.expect(Forecast { nanoseconds: 1 << 30, partitions });
            let costs = [front, vec![0; 8]];
            (0..100).for_each(|_| twin.window(&costs, 0, 0));
            twin
        };
        let even = project(vec![10_000; 16], 16);
        assert_eq!((even.time, even.started), (100 * 20_000, 8));
        assert_eq!(even.synchronisations, 100 + 4 * 4);
        let single = project([vec![160_000], vec![0; 15]].concat(), 1);
        assert_eq!((single.time, single.started, single.synchronisations), (100 * 160_000, 1, 0));
    }
}
