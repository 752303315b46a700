//! A sweep's points as tasks.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Work;
use super::batches::{Batches, Client};
use crate::plan::Sweep;
use crate::point::Worker;
use crate::run::Tally;
use crate::store::{Journal, Store};
use warpclock_base::{Error, Progress, Result, files};

#[derive(Serialize, Deserialize)]
pub(super) struct Tasks {
    sweep: Sweep,
    /// Each task's points, with their keys.
    pub tasks: Vec<Vec<(usize, String)>>,
}

impl Tasks {
    pub fn run(&self, points: &[(usize, String)], store: &Path, threads: Option<usize>) -> Result<()> {
        let (mut journal, progress) = (Journal::create(store)?, Progress::default());
        let mut worker = Worker::new(&self.sweep, store, threads, &progress);
        for (point, key) in points {
            let outcome = worker.evaluate(*point).ok_or(Error::Interrupted)?;
            journal.append(key, self.sweep.describe(*point), &outcome)?;
        }
        Ok(())
    }
}

impl Client for (&mut Tally<'_>, &mut Store) {
    type Item = usize;
    const ITEM: &'static str = "point";

    fn work(&self, tasks: &[Vec<usize>]) -> (Work, usize) {
        let mut sweep = self.0.sweep.clone();
        // The tasks run in the store.
        sweep.plan.options.partitions = sweep.plan.options.partitions.as_deref().map(files::resolve);
        let cpus = tasks.iter().flatten().filter_map(|&point| sweep.design(point).ok()?.1.threads).max();
        let keyed =
            |points: &Vec<usize>| points.iter().map(|&point| (point, self.0.keys[point].clone())).collect();
        (Work::Points(Box::new(Tasks { tasks: tasks.iter().map(keyed).collect(), sweep })), cpus.unwrap_or(1))
    }

    fn note(&mut self, note: String) {
        self.0.note(note);
    }

    fn gather(&mut self) -> Result<()> {
        self.1.read_new(|key, outcome| self.0.record(key, outcome))?;
        self.0.show(0.0);
        Ok(())
    }
}

/// Waits for an array that an earlier sweep on this store left in the queue.
pub(crate) fn rejoin(tally: &mut Tally, store: &mut Store, options: &[String]) -> Result<()> {
    let folder = store.folder().to_owned();
    Batches::new(&folder, options, tally.progress).rejoin(&mut (tally, store))
}

/// Submits the pending points and waits for them.
pub(crate) fn run(
    tally: &mut Tally,
    store: &mut Store,
    options: &[String],
    at_once: Option<usize>,
) -> Result<()> {
    // The model's cost is in calibrating, so its points go by the trace.
    let groups = match tally.sweep.plan.model {
        true => tally.pending_by_trace(),
        false => tally.pending().chunks(1).map(Vec::from).collect(),
    };
    let folder = store.folder().to_owned();
    Batches::new(&folder, options, tally.progress).run(&mut (&mut *tally, store), &groups, at_once)?;
    let lost = format!("its Slurm task ended without a result; see the logs in {}", folder.display());
    for point in tally.pending() {
        tally.record(&tally.keys[point], Err(lost.clone()));
    }
    Ok(())
}
