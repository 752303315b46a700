//! Jobs that do not depend on each other, run side by side on *replicas* of the system.
//!
//! Each replica has an engine of its own, and replicas never wait for each other. They share the threads evenly,
//! so those of a replica that finds no more jobs go to the others. Times are in nanoseconds.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Each replica holds a whole system in memory, which is what limits them.
const MOST_REPLICAS: usize = 32;
/// The least work that pays for setting up a system.
const WORK_PER_REPLICA: u64 = 2_000_000;

/// Work that can be done in any order.
#[derive(Debug, Clone, Copy, Default)]
pub struct Jobs {
    /// How many there are.
    pub count: usize,
    /// A guess at the time that all take on one thread.
    pub work: u64,
    /// The host memory that a replica takes.
    pub bytes: u64,
}

impl Jobs {
    /// The most replicas that fit in half of `memory`. The rest is left to the jobs' inputs and results.
    pub(crate) fn fitting(self, memory: u64) -> usize {
        (memory / 2 / self.bytes.max(1)).max(1) as usize
    }

    /// The replicas that they are worth.
    pub fn replicas(self, threads: usize) -> usize {
        threads.min(self.count).min((self.work / WORK_PER_REPLICA).min(MOST_REPLICAS as u64) as usize).max(1)
    }
}

/// One of the replicas.
#[derive(Debug, Clone)]
pub(super) struct Replica {
    number: usize,
    /// The replicas that are still at work, as bits.
    open: Arc<AtomicU64>,
}

impl Replica {
    pub fn open(replicas: usize) -> impl Iterator<Item = Self> {
        let open = Arc::new(AtomicU64::new((1 << replicas) - 1));
        (0..replicas).map(move |number| Self { number, open: Arc::clone(&open) })
    }

    /// Which of `threads` it may use now.
    pub fn share(&self, threads: usize) -> Range<usize> {
        share(self.open.load(Relaxed), self.number, threads)
    }

    pub fn close(&self) {
        self.open.fetch_and(!(1 << self.number), Relaxed);
    }
}

fn share(open: u64, replica: usize, threads: usize) -> Range<usize> {
    let (before, replicas) =
        ((open & ((1 << replica) - 1)).count_ones() as usize, open.count_ones() as usize);
    before * threads / replicas..(before + 1) * threads / replicas
}

/// When the last of `jobs` ends in `replicas` replicas, if a job takes `time(job, team)` with a team of that size.
pub(super) fn makespan(
    jobs: usize,
    replicas: usize,
    threads: usize,
    time: impl Fn(usize, usize) -> u64,
) -> u64 {
    // Each replica's job, and the part of it that is left.
    let mut running: Vec<_> = (0..replicas.min(jobs)).map(|replica| (replica, replica, 1.0)).collect();
    let (mut waiting, mut now) = (running.len()..jobs, 0.0);
    loop {
        let open = running.iter().map(|&(replica, ..)| 1u64 << replica).sum();
        let whole = |replica, job| time(job, share(open, replica, threads).len()).max(1) as f64;
        let ends = running.iter().map(|&(replica, job, left)| left * whole(replica, job)).enumerate();
        let Some((first, step)) = ends.min_by(|a, b| a.1.total_cmp(&b.1)) else { return now as u64 };
        running.iter_mut().for_each(|(replica, job, left)| *left -= step / whole(*replica, *job));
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
    fn a_closed_replicas_threads_go_to_the_others() {
        let replicas: Vec<_> = Replica::open(3).collect();
        assert_eq!(Vec::from_iter(replicas.iter().map(|replica| replica.share(8))), [0..2, 2..5, 5..8]);
        replicas[1].close();
        assert_eq!([replicas[0].share(8), replicas[2].share(8)], [0..4, 4..8]);
        replicas[0].close();
        assert_eq!(replicas[2].share(8), 0..8);
    }

    #[test]
    fn replicas_are_limited_by_threads_jobs_work_and_memory() {
        let replicas = |count, milliseconds: u64, threads| {
            Jobs { count, work: milliseconds * 1_000_000, bytes: 0 }.replicas(threads)
        };
        assert_eq!(
            [replicas(9, 99, 2), replicas(3, 99, 8), replicas(9, 5, 8), replicas(9, 0, 8)],
            [2, 3, 2, 1]
        );
        assert_eq!(replicas(99, 999, 64), MOST_REPLICAS);
        let jobs = Jobs { bytes: 100, ..Jobs::default() };
        assert_eq!([50, 399, 400].map(|memory| jobs.fitting(memory)), [1, 1, 2]);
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
