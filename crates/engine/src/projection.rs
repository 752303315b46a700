//! What a job would take on more threads than the host has.
//!
//! One thread times every partition in every window, and a [`Twin`] for each size of team deals out those
//! costs. A stage waits for its busiest thread, so one interrupt among its partitions would count in full.
//! The job is therefore recorded twice, and each time is the lesser of the two. Times are in nanoseconds.

use serde::{Deserialize, Serialize};

use super::Forecast;
use super::clock::Clock;
use super::replicas::{Jobs, makespan};
use super::twin::Twin;

const THREADS: [usize; 7] = [2, 4, 8, 16, 32, 56, 64];
const SYNCHRONISATIONS_US: [u32; 3] = [1, 3, 10];
/// The times that a first recording keeps, 128 MiB of them. Later ones are taken from the second alone.
const MOST_TIMES: usize = 32 << 20;

/// An estimate, not a measurement: it leaves out what threads lose or gain in the host's caches.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Projection {
    /// The measured time on one thread, without the work of projecting.
    pub one_thread_seconds: f64,
    /// The part of it outside the windows, which a team cannot share.
    pub serial_seconds: f64,
    /// Each thread count at each cost of a synchronisation.
    pub points: Vec<Projected>,
}

/// The projection for one kind of host.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Projected {
    /// Its threads, each with a core of its own.
    pub threads: usize,
    /// What it takes them to synchronise once, in microseconds.
    pub synchronisation_us: u32,
    /// The projected time.
    pub seconds: f64,
    /// The time on one thread over that.
    pub speedup: f64,
    /// The same from the first recording alone, with the host's interrupts and first page faults in it.
    pub noisy_speedup: f64,
}

/// A job as it was timed.
#[derive(Debug)]
pub struct Recording {
    /// What it projects.
    pub projection: Projection,
    times: Vec<u32>,
}

pub(super) struct Projector {
    jobs: Jobs,
    /// One for each size of team that a replica can have, from the smallest.
    twins: Vec<Twin>,
    /// Where each job began, and where the last ended.
    marks: Vec<Mark>,
    /// The first recording, if this is the second, and how many of its times have been used.
    first: Option<Recording>,
    used: usize,
    times: Vec<u32>,
    /// The work in windows, and all the time in shifts, recording and projecting included.
    in_windows: u64,
    in_shifts: u64,
    /// The time outside shifts up to the last mark, as it was measured.
    outside: u64,
}

/// The time that has gone by up to some point.
struct Mark {
    /// Outside the windows.
    serial: u64,
    /// [`Twin::spent`] for each twin.
    spent: Vec<(u64, u64)>,
}

impl Projector {
    pub fn new(partitions: [usize; 2], jobs: Jobs, first: Option<Recording>) -> Self {
        let shares = |threads: usize| {
            (1..=jobs.replicas(threads))
                .flat_map(move |replicas| [threads / replicas, threads.div_ceil(replicas)])
        };
        let teams = std::collections::BTreeSet::from_iter(THREADS.into_iter().flat_map(shares));
        let twins = teams.into_iter().map(|team| Twin::new(team, partitions)).collect();
        let (marks, times) = Default::default();
        Self { jobs, twins, marks, first, used: 0, times, in_windows: 0, in_shifts: 0, outside: 0 }
    }

    /// Begins a run.
    pub fn expect(&mut self, forecast: Forecast) {
        self.twins.iter_mut().for_each(|twin| twin.expect(forecast));
    }

    /// Begins a job, or ends the last.
    pub fn mark(&mut self, now: u64) {
        let measured = now - self.in_shifts - std::mem::replace(&mut self.outside, now - self.in_shifts);
        let serial = self.marks.last().map_or(0, |mark| mark.serial) + self.lesser(measured);
        self.marks.push(Mark { serial, spent: self.twins.iter().map(Twin::spent).collect() });
    }

    /// The next time of the recording, or the first recording's if that is less.
    fn lesser(&mut self, time: u64) -> u64 {
        self.used += 1;
        if self.first.is_none() && self.used <= MOST_TIMES {
            self.times.push(u32::try_from(time).unwrap_or(u32::MAX));
        }
        let other = self.first.as_ref().and_then(|first| first.times.get(self.used - 1));
        other.filter(|&&other| other != u32::MAX).map_or(time, |&other| time.min(other.into()))
    }

    /// Takes in a shift of one window, which was set up from `entered` on and `took` so long.
    pub fn window(&mut self, mut costs: [Vec<u64>; 2], took: u64, entered: u64, clock: &mut Clock) {
        let set_up = self.lesser(clock.now() - entered - took);
        let handling = self.lesser(took.saturating_sub(costs.iter().flatten().sum()));
        costs.iter_mut().flatten().for_each(|cost| *cost = self.lesser(*cost));
        self.twins.iter_mut().for_each(|twin| twin.window(&costs, handling, set_up));
        self.in_windows += handling + costs.iter().flatten().sum::<u64>();
        self.in_shifts += clock.now() - entered;
    }

    /// The whole job's time on `threads`, if a synchronisation takes so long.
    fn time(&self, threads: usize, synchronisation: u64) -> u64 {
        let twin = |team: usize| self.twins.partition_point(|twin| twin.threads < team);
        let until = |mark: &Mark, team: usize| {
            let (time, synchronisations) = mark.spent[twin(team)];
            mark.serial + time + synchronisations * synchronisation
        };
        let run = |run: usize, team| until(&self.marks[run + 1], team) - until(&self.marks[run], team);
        let runs = makespan(self.marks.len() - 1, self.jobs.replicas(threads), threads, run);
        self.marks[0].serial + self.twins[twin(threads)].starting() + runs
    }

    pub fn finish(mut self, now: u64) -> Recording {
        self.mark(now);
        let seconds = |nanoseconds: u64| nanoseconds as f64 * 1e-9;
        let serial = self.marks.last().map_or(0, |mark| mark.serial);
        let one_thread_seconds = seconds(serial + self.in_windows);
        let mut noisy = self.first.iter().flat_map(|first| &first.projection.points);
        let hosts = THREADS.into_iter().flat_map(|threads| SYNCHRONISATIONS_US.map(|us| (threads, us)));
        let points = hosts.map(|(threads, synchronisation_us)| {
            let seconds = seconds(self.time(threads, 1000 * u64::from(synchronisation_us)));
            let speedup = one_thread_seconds / seconds;
            let noisy_speedup = noisy.next().map_or(speedup, |point| point.speedup);
            Projected { threads, synchronisation_us, seconds, speedup, noisy_speedup }
        });
        let projection =
            Projection { one_thread_seconds, serial_seconds: seconds(serial), points: points.collect() };
        Recording { projection, times: self.times }
    }
}
