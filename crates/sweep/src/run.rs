//! A sweep from start to end: what is already done, who does the rest, and what the caller is told.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use super::plan::Sweep;
use super::results::{Outcome, SweepResult};
use super::store::{Journal, Store};
use super::{axis, local, slurm};
use warpclock_analysis::predict::recalibrated;
use warpclock_base::numbers::counted;
use warpclock_base::{Error, Progress, Result};

/// Where the points are worked out.
#[derive(Debug, Clone, Default)]
pub struct Runner {
    /// The most points at once. By default: no limit under Slurm; here, one for each core, or one in
    /// all if they are timed.
    pub jobs: Option<usize>,
    /// Submit a job array, with these further options for `sbatch`, instead of using this host.
    pub slurm: Option<Vec<String>>,
}

/// What happens as a sweep runs. It displays as a line for the user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// Something to know: how much was done earlier, an import, a job's number.
    Note(String),
    /// A point has figures or has failed.
    Finished {
        /// The points that have.
        done: usize,
        /// All of them.
        total: usize,
    },
    /// A point has failed. The sweep goes on.
    Failed {
        /// Its trace and settings.
        point: String,
        /// Why.
        cause: String,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Note(text) => out.write_str(text),
            Self::Finished { done, total } => write!(out, "{done} of {total} points done"),
            Self::Failed { point, cause } => write!(out, "{point}: {cause}"),
        }
    }
}

impl Sweep {
    /// Works out the points that `store` lacks, failed ones included, and gathers them all.
    ///
    /// A failed point is no error. If `progress` is stopped, the finished points stay in the store and
    /// the error is [`Error::Interrupted`].
    pub fn run(
        &self,
        store: &mut Store,
        runner: &Runner,
        progress: &Progress,
        mut report: impl FnMut(Event),
    ) -> Result<SweepResult> {
        let keys = self.keys();
        let mut tally = Tally::new(self, &keys, progress, &mut report);
        if let Some(caveat) = recalibrated(&axis::left_out(&self.plan.axes)).filter(|_| self.plan.model) {
            tally.note(caveat);
        }
        tally.resume(store)?;
        for (point, cause) in &self.refused {
            tally.record(&keys[*point], Err(cause.clone()));
        }
        if let Some(options) = &runner.slurm {
            slurm::points::rejoin(&mut tally, store, options)?;
        }
        for points in tally.pending_by_trace() {
            self.subject(points[0])
                .prepare(store.folder(), &self.plan.options, progress, |text| tally.note(text))?;
            self.twins(&points, store.folder(), progress).into_iter().for_each(|twins| tally.join(twins));
        }
        let spared: usize = tally.twins.values().map(Vec::len).sum();
        if spared > 0 {
            let (points, differ) =
                (counted(spared as u64, "point"), "only in keys that the trace does not read");
            tally.note(format!("{points} will take the figures of others, from which they differ {differ}"));
        }
        let ran = match &runner.slurm {
            Some(options) => slurm::points::run(&mut tally, store, options, runner.jobs),
            None => local::run(&mut tally, store.folder(), runner.jobs),
        };
        ran.and(tally.save_twins(store.folder()))?;
        let outcomes: Option<Vec<_>> = keys.iter().map(|key| tally.outcome(key).cloned()).collect();
        SweepResult::new(self, outcomes.ok_or(Error::Interrupted)?.into_iter())
    }
}

/// The outcomes so far. Points with one key, as from two copies of a trace, are worked out once.
pub(super) struct Tally<'a> {
    pub sweep: &'a Sweep,
    pub keys: &'a [String],
    pub progress: &'a Progress,
    /// For each key, its first point and its outcome.
    slots: HashMap<&'a str, (usize, Option<Outcome>)>,
    /// For a key that is worked out, the points that take its outcome.
    twins: HashMap<&'a str, Vec<usize>>,
    done: usize,
    report: &'a mut dyn FnMut(Event),
}

impl<'a> Tally<'a> {
    fn new(
        sweep: &'a Sweep,
        keys: &'a [String],
        progress: &'a Progress,
        report: &'a mut dyn FnMut(Event),
    ) -> Self {
        let slots = keys.iter().enumerate().rev().map(|(point, key)| (key.as_str(), (point, None))).collect();
        Self { sweep, keys, progress, slots, twins: HashMap::new(), done: 0, report }
    }

    /// Takes up earlier figures. Earlier failures are tried again, since their cause may have passed.
    fn resume(&mut self, store: &mut Store) -> Result<()> {
        store.rewind();
        store.read_new(|key, outcome| {
            if let (Some((_, slot @ None)), Ok(_)) = (self.slots.get_mut(key), &outcome) {
                *slot = Some(outcome);
                self.done += 1;
            }
        })?;
        if store.unusable > 0 {
            let points = counted(store.unusable, "point");
            self.note(format!("the store has {points} of an older model, or damaged; those are not used"));
        }
        if self.done > 0 {
            self.note(format!("{} of {} points were already done", self.done, self.slots.len()));
        }
        Ok(())
    }

    /// Has the first of some pending points worked out for them all.
    fn join(&mut self, mut twins: Vec<usize>) {
        self.twins.insert(&self.keys[twins.remove(0)], twins);
    }

    /// Stores the outcomes that points have taken from their twins.
    fn save_twins(&self, store: &Path) -> Result<()> {
        let taken = self
            .twins
            .values()
            .flatten()
            .filter_map(|&point| Some((point, self.outcome(&self.keys[point])?)));
        let mut taken = taken.peekable();
        if taken.peek().is_none() {
            return Ok(());
        }
        let mut journal = Journal::create(store)?;
        taken.try_for_each(|(point, outcome)| {
            journal.append(&self.keys[point], self.sweep.describe(point), outcome)
        })
    }

    fn outcome(&self, key: &str) -> Option<&Outcome> {
        self.slots[key].1.as_ref()
    }

    /// The points still to do. Those of long traces come first, so that short ones fill the end.
    pub fn pending(&self) -> Vec<usize> {
        let taking = HashSet::<_>::from_iter(self.twins.values().flatten());
        let open = self.slots.values().filter(|slot| slot.1.is_none() && !taking.contains(&slot.0));
        let mut points: Vec<_> = open.map(|slot| slot.0).collect();
        points.sort_by_key(|&point| {
            (std::cmp::Reverse(self.sweep.subject(point).bytes), self.sweep.subject_index(point), point)
        });
        points
    }

    /// The same, divided by trace.
    pub fn pending_by_trace(&self) -> Vec<Vec<usize>> {
        let same_trace = |&a: &usize, &b: &usize| self.sweep.subject_index(a) == self.sweep.subject_index(b);
        self.pending().chunk_by(same_trace).map(Vec::from).collect()
    }

    /// Notes an outcome for a point and its twins, unless its point has one or is not this sweep's.
    pub fn record(&mut self, key: &str, outcome: Outcome) {
        let Some((point, slot @ None)) = self.slots.get_mut(key) else { return };
        if let Err(cause) = slot.insert(outcome.clone()) {
            (self.report)(Event::Failed { point: self.sweep.describe(*point), cause: cause.clone() });
        }
        self.done += 1;
        (self.report)(Event::Finished { done: self.done, total: self.slots.len() });
        for twin in self.twins.get(key).cloned().unwrap_or_default() {
            self.record(&self.keys[twin], outcome.clone());
        }
    }

    pub fn note(&mut self, text: String) {
        (self.report)(Event::Note(text));
    }

    /// Publishes the progress, given the summed fractions of the points under way.
    pub fn show(&self, under_way: f64) {
        self.progress.set_fraction(((self.done as f64 + under_way) / self.slots.len() as f64).min(1.0));
    }
}
