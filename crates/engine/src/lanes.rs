//! Jobs that do not depend on each other, run side by side in *lanes*.
//!
//! Each lane has an engine of its own, and lanes never wait for each other. They share the threads evenly,
//! so those of a lane that finds no more jobs go to the others. Times are in nanoseconds.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Each lane holds a whole system in memory, which is what limits them.
const MOST_LANES: usize = 6;
/// The least work that pays for setting up a system.
const WORK_PER_LANE: u64 = 2_000_000;

/// Work that can be done in any order.
#[derive(Debug, Clone, Copy, Default)]
pub struct Jobs {
    /// How many there are.
    pub count: usize,
    /// A guess at the time that all take on one thread.
    pub work: u64,
}

impl Jobs {
    /// The lanes that they are worth.
    pub fn lanes(self, threads: usize) -> usize {
        threads.min(self.count).min((self.work / WORK_PER_LANE).min(MOST_LANES as u64) as usize).max(1)
    }
}

/// One of the lanes.
#[derive(Debug, Clone)]
pub(super) struct Lane {
    number: usize,
    /// The lanes that are still at work, as bits.
    open: Arc<AtomicU32>,
}

impl Lane {
    pub fn open(lanes: usize) -> impl Iterator<Item = Self> {
        let open = Arc::new(AtomicU32::new((1 << lanes) - 1));
        (0..lanes).map(move |number| Self { number, open: Arc::clone(&open) })
    }

    /// Which of `threads` it may use now.
    pub fn share(&self, threads: usize) -> Range<usize> {
        share(self.open.load(Relaxed), self.number, threads)
    }

    pub fn close(&self) {
        self.open.fetch_and(!(1 << self.number), Relaxed);
    }
}

fn share(open: u32, lane: usize, threads: usize) -> Range<usize> {
    let (before, lanes) = ((open & ((1 << lane) - 1)).count_ones() as usize, open.count_ones() as usize);
    before * threads / lanes..(before + 1) * threads / lanes
}

/// When the last of `jobs` ends in `lanes` lanes, if a job takes `time(job, team)` with a team of that size.
pub(super) fn makespan(jobs: usize, lanes: usize, threads: usize, time: impl Fn(usize, usize) -> u64) -> u64 {
    // Each lane's job, and the part of it that is left.
    let mut running: Vec<_> = (0..lanes.min(jobs)).map(|lane| (lane, lane, 1.0)).collect();
    let (mut waiting, mut now) = (running.len()..jobs, 0.0);
    loop {
        let open = running.iter().map(|&(lane, ..)| 1 << lane).sum();
        let whole = |lane, job| time(job, share(open, lane, threads).len()).max(1) as f64;
        let ends = running.iter().map(|&(lane, job, left)| left * whole(lane, job)).enumerate();
        let Some((first, step)) = ends.min_by(|a, b| a.1.total_cmp(&b.1)) else { return now as u64 };
        running.iter_mut().for_each(|(lane, job, left)| *left -= step / whole(*lane, *job));
        now += step;
        match waiting.next() {
            Some(job) => running[first] = (running[first].0, job, 1.0),
            None => _ = running.remove(first),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_lanes_threads_go_to_the_others() {
        let lanes: Vec<_> = Lane::open(3).collect();
        assert_eq!(Vec::from_iter(lanes.iter().map(|lane| lane.share(8))), [0..2, 2..5, 5..8]);
        lanes[1].close();
        assert_eq!([lanes[0].share(8), lanes[2].share(8)], [0..4, 4..8]);
        lanes[0].close();
        assert_eq!(lanes[2].share(8), 0..8);
    }

    #[test]
    fn lanes_are_limited_by_threads_jobs_work_and_memory() {
        let lanes =
            |count, milliseconds: u64, threads| Jobs { count, work: milliseconds * 1_000_000 }.lanes(threads);
        assert_eq!([lanes(9, 99, 2), lanes(3, 99, 8), lanes(9, 5, 8), lanes(9, 0, 8)], [2, 3, 2, 1]);
        assert_eq!(lanes(99, 999, 64), MOST_LANES);
    }

    #[test]
    fn the_last_job_speeds_up_when_it_is_left_alone() {
        // A second thread saves a quarter of a job's time.
        let time = |job: usize, team: usize| [400, 400, 1600][job] * [4, 3][team - 1] / 4;
        assert_eq!(makespan(3, 1, 2, time), 300 + 300 + 1200);
        assert_eq!(makespan(3, 2, 2, time), 400 + 1200);
        assert_eq!(makespan(2, 2, 2, |job, team| time(job + 1, team)), 400 + 900);
    }
}
