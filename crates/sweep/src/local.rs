//! Points on this host's cores.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::point::Worker;
use super::run::Tally;
use super::store::Journal;
use warpclock_base::{Progress, Result};
use warpclock_sim::Options;

const REFRESH: Duration = Duration::from_millis(100);

/// Works out the pending points, `jobs` at a time, until they are done or the sweep is stopped.
pub(super) fn run(tally: &mut Tally, store: &Path, jobs: Option<usize>) -> Result<()> {
    if tally.sweep.plan.model {
        // One point of each trace first, which leaves its calibration in the store for the others.
        let firsts: Vec<_> = tally.pending_by_trace().iter().map(|points| points[0]).collect();
        run_points(tally, &firsts, store, jobs)?;
    }
    run_points(tally, &tally.pending(), store, jobs)
}

fn run_points(tally: &mut Tally, pending: &[usize], store: &Path, jobs: Option<usize>) -> Result<()> {
    let (sweep, keys, progress) = (tally.sweep, tally.keys, tally.progress);
    if pending.is_empty() {
        return Ok(());
    }
    // Whole points share nothing, so they use cores better than one point's threads do. Timed points
    // would disturb each other.
    let Options { threads, partitions, .. } = &sweep.plan.options;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let alone = sweep.plan.timings || partitions.is_some();
    let jobs =
        jobs.unwrap_or(if alone { 1 } else { cores / threads.unwrap_or(1).max(1) }).clamp(1, pending.len());
    let threads = (jobs > 1).then_some((cores / jobs).max(1));

    let journal = Mutex::new(Journal::create(store)?);
    let parts: Vec<_> = (0..jobs).map(|_| progress.part()).collect();
    let next = AtomicUsize::new(0);
    let (sender, finished) = mpsc::channel();
    let work = |part: &Progress, sender: mpsc::Sender<_>| {
        let mut worker = Worker::new(sweep, store, threads, part);
        while let Some(&point) = pending.get(next.fetch_add(1, Relaxed)).filter(|_| !part.stopped()) {
            let Some(outcome) = worker.evaluate(point) else { break };
            let saved = journal.lock().append(&keys[point], sweep.describe(point), &outcome);
            part.set_fraction(0.0);
            let _ = sender.send(saved.map(|()| (point, outcome)));
        }
    };
    thread::scope(|scope| {
        for (part, sender) in parts.iter().zip(std::iter::repeat_n(sender, jobs)) {
            scope.spawn(move || work(part, sender));
        }
        loop {
            match finished.recv_timeout(REFRESH) {
                Ok(Ok((point, outcome))) => tally.record(&keys[point], outcome),
                Ok(Err(unsaved)) => {
                    progress.stop();
                    return Err(unsaved);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            tally.show(parts.iter().map(Progress::fraction).sum());
        }
    })
}
