//! Simulates segments side by side, each on whichever replica of the GPU is free.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use super::Observer;
use super::application::Application;
use super::machine::Machine;
use super::repeats::Repeats;
use super::replica::Replica;
use super::segments::{INSTRUCTION_WORK, Piece};
use super::store::Store;
use super::timeline::Timeline;
use crate::results::Host;
use warpclock_base::{Error, Progress, Result};
use warpclock_engine::host::Placement;
use warpclock_engine::{Jobs, Recording};

/// What the replicas of one run share.
pub(super) struct Runner<'a> {
    pub application: &'a Application<'a>,
    pub progress: &'a Progress,
    pub observer: Observer<'a>,
    pub store: Option<&'a Store>,
    pub repeats: Repeats,
    placement: Placement,
    began: Instant,
    /// The summed [`weight`](warpclock_trace::Trace::weight) of the launches that are done, and of all.
    weights: Mutex<(f64, f64)>,
    /// The position of the earliest segment that has failed. Those before it go on, so it ends up the same
    /// on any threads.
    failed: AtomicUsize,
    pub host: Mutex<Host>,
    /// For a projection: the first recording, and then this one.
    pub recording: Mutex<Option<Recording>>,
}

/// What has come of some segments.
#[derive(Default)]
pub(super) struct Outcome {
    /// In order, and none after a failure. One that was cut short has the kernels that had ended. All but samples
    /// are joined into one.
    pub timelines: Vec<(Range<usize>, Timeline)>,
    /// The earliest failure; [`Error::Interrupted`] if there was only a stop.
    pub failure: Option<Error>,
}

/// Makes an outcome of pieces that end in any order. It joins them as they come, so that a long run never holds its
/// results twice.
#[derive(Default)]
struct Gathering {
    outcome: Outcome,
    /// The launches that there may be, the number of the piece that is due, and those that have ended before it.
    launches: usize,
    due: usize,
    early: BTreeMap<usize, (Piece, Timeline, Result<()>)>,
}

impl Gathering {
    fn add(&mut self, number: usize, piece: Piece, timeline: Timeline, end: Result<()>) {
        self.early.insert(number, (piece, timeline, end));
        while let Some((piece, mut timeline, end)) = self.early.remove(&self.due) {
            let Outcome { timelines, failure } = &mut self.outcome;
            self.due += 1;
            if failure.as_ref().is_some_and(|error| !matches!(error, Error::Interrupted)) {
                continue;
            }
            *failure = end.err().or(failure.take());
            if let Some((positions, joined)) = timelines.last_mut().filter(|_| !piece.is_sample) {
                positions.end = piece.positions.end;
                joined.kernels.reserve_exact(self.launches.saturating_sub(joined.kernels.len()));
                joined.append(timeline);
            } else {
                timeline.kernels.shrink_to_fit();
                timelines.push((piece.positions, timeline));
            }
        }
    }
}

impl<'a> Runner<'a> {
    pub fn new(
        application: &'a Application<'a>,
        store: Option<&'a Store>,
        progress: &'a Progress,
        observer: Observer<'a>,
        began: Instant,
    ) -> Result<Self> {
        let Application { options, trace, chosen, .. } = application;
        let placement = options.placement()?;
        Ok(Self {
            application,
            progress,
            observer,
            store,
            repeats: Repeats::new(application),
            began,
            weights: Mutex::new((0.0, chosen.iter().map(|&index| trace.weight(index) as f64).sum())),
            failed: usize::MAX.into(),
            host: Mutex::new(Host { threads: placement.asked(), threads_used: 1, ..Host::default() }),
            placement,
            recording: Mutex::new(None),
        })
    }

    /// Says that `segments` are all that is still to be simulated, as far as is known.
    pub fn expect(&self, segments: &[Range<usize>]) {
        let launches = segments.iter().flat_map(|segment| self.application.launches(segment.clone()));
        let left: f64 = launches.map(|index| self.application.trace.weight(index) as f64).sum();
        let (done, all) = &mut *self.weights.lock();
        *all = *done + left;
    }

    /// Counts more work as done, and says whether the segment at `position` is to go on.
    pub fn advance(&self, weight: f64, position: usize) -> bool {
        let (done, all) = &mut *self.weights.lock();
        *done += weight;
        self.progress.set_fraction((*done / all.max(1.0)).min(1.0));
        !self.progress.stopped() && position < self.failed.load(Relaxed)
    }

    /// Runs `segments`, which are in order. At most `count` of them have launches; if any is cut into pieces, 1.
    pub fn run(&self, segments: impl Iterator<Item = Piece> + Send, count: usize) -> Outcome {
        let Application { gpu, options, chosen, .. } = self.application;
        let (done, all) = *self.weights.lock();
        let jobs = Jobs {
            count,
            work: ((all - done) as u64).saturating_mul(INSTRUCTION_WORK),
            bytes: Machine::bytes(gpu),
        };
        let gathering = Mutex::new(Gathering { launches: chosen.len(), ..Gathering::default() });
        let (segments, used) = (Mutex::new(segments.fuse().enumerate()), AtomicUsize::new(0));
        let work = |placement| {
            let mut replica = Replica::new(self, Machine::new(gpu, options, placement));
            if options.project {
                replica.machine.engine.record(self.began, self.recording.lock().take());
            }
            let next = || segments.lock().next();
            while let Some((number, piece)) = next() {
                let (timeline, end) = replica.run(piece.clone());
                if end.as_ref().is_err_and(|error| !matches!(error, Error::Interrupted)) {
                    self.failed.fetch_min(piece.positions.start, Relaxed);
                }
                let is_last = end.is_err();
                gathering.lock().add(number, piece, timeline, end);
                if is_last {
                    break;
                }
            }
            self.host.lock().windows += replica.machine.synchronisations;
            used.fetch_add(replica.machine.engine.threads_used(), Relaxed);
            *self.recording.lock() = replica.machine.engine.recording();
        };
        self.placement.clone().in_replicas(jobs, work, || self.failed.store(0, Relaxed));
        let host = &mut *self.host.lock();
        host.threads_used = host.threads_used.max(used.into_inner().min(self.placement.threads()));
        gathering.into_inner().outcome
    }
}
