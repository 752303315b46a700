//! Choosing the trials within a budget, and running them.
//!
//! Cold launches depend on no other, so each has trials of its own. A warm launch's cycles are those of a run of
//! the whole trace, so all share their trials.

use std::collections::{BTreeMap, HashMap};

use super::Limit;
use super::resources::RESOURCES;
use super::signs::Signs;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::origin::hardware_keys;
use warpclock_sim::results::KernelResult;
use warpclock_sim::{Options, simulate_watched};
use warpclock_trace::Trace;

/// The most trials of any launch.
pub const TRIALS: usize = 7;
/// Those of the first round. The second has pairs if no single resource helped, and otherwise more of them.
const FIRST_ROUND: usize = 5;
/// A resource is not tried if its signs cover less of the time than this.
const LEAST_PROMISE: f64 = 0.04;
/// Twice as much of a resource that alone limits a kernel saves half its time. Under this, pairs are tried.
const HELPS: f64 = 0.1;

/// The indices in [`RESOURCES`] of what is relaxed together.
type Trial = Vec<usize>;

pub(super) struct Trials<'a> {
    trace: &'a dyn Trace,
    gpu: &'a Gpu,
    options: &'a Options,
    plain: &'a [KernelResult],
    progress: &'a Progress,
    settings: HashMap<usize, Vec<(String, String)>>,
    /// For each launch, what has been tried.
    found: Vec<Vec<(Trial, Limit)>>,
    /// The warp instructions of all trials so far.
    simulated: f64,
}

impl<'a> Trials<'a> {
    pub fn new(
        trace: &'a dyn Trace,
        gpu: &'a Gpu,
        options: &'a Options,
        plain: &'a [KernelResult],
        progress: &'a Progress,
    ) -> Self {
        let found = vec![Vec::new(); plain.len()];
        Self { trace, gpu, options, plain, progress, settings: HashMap::new(), found, simulated: 0.0 }
    }

    pub fn run(&mut self) -> Result<()> {
        let all = Vec::from_iter(0..self.plain.len());
        let groups = Vec::from_iter(all.chunks(if self.options.cold { 1 } else { all.len().max(1) }));
        let ranked = Vec::from_iter(groups.iter().map(|group| self.rank(group)));
        let first = |ranked: &Vec<usize>| ranked.iter().take(FIRST_ROUND).map(|&one| vec![one]).collect();
        self.round(&groups, ranked.iter().map(first).collect())?;
        let second = groups.iter().zip(&ranked).map(|(group, ranked)| self.second_round(group, ranked));
        self.round(&groups, second.collect())
    }

    /// The most promising resources that can be relaxed. Each kernel's own favourite counts twice, so that
    /// what matters a little to all kernels does not crowd it out.
    fn rank(&mut self, group: &[usize]) -> Vec<usize> {
        let mut promises = vec![0.0; RESOURCES.len()];
        for launch in group.iter().map(|&index| &self.plain[index]) {
            let signs = Signs::new(launch, self.gpu);
            let own = RESOURCES
                .iter()
                .map(|resource| ((resource.promise)(&signs) * launch.active_ns()).min(launch.duration_ns));
            let own = Vec::from_iter(own);
            let most = own.iter().copied().fold(0.0, f64::max);
            promises.iter_mut().zip(own).for_each(|(sum, ns)| *sum += if ns == most { 2.0 * ns } else { ns });
        }
        let least = LEAST_PROMISE * self.time_of(group);
        let mut ranked = Vec::from_iter((0..RESOURCES.len()).filter(|&index| promises[index] >= least));
        ranked.sort_by(|&a, &b| promises[b].total_cmp(&promises[a]));
        let (gpu, settings) = (self.gpu, &mut self.settings);
        let can_relax = |&index: &usize| {
            !settings
                .entry(index)
                .or_insert_with(|| RESOURCES[index].settings(gpu, &hardware_keys(gpu)))
                .is_empty()
        };
        ranked.into_iter().filter(can_relax).take(TRIALS).collect()
    }

    fn time_of(&self, group: &[usize]) -> f64 {
        group.iter().map(|&index| self.plain[index].duration_ns).sum()
    }

    /// Two resources that are both near their peak hide each other's gain, so pairs are of the most promising
    /// and of those that saved most.
    fn second_round(&self, group: &[usize], ranked: &[usize]) -> Vec<Trial> {
        let best = |index: usize| self.found[index].iter().map(|found| found.1.saved).fold(0.0, f64::max);
        let unhelped = Vec::from_iter(group.iter().copied().filter(|&index| best(index) < HELPS));
        let mut trials = Vec::from_iter(ranked.iter().skip(FIRST_ROUND).map(|&one| vec![one]));
        if ranked.len() >= 2 && self.time_of(&unhelped) > self.time_of(group) / 2.0 {
            let saved = |resource: usize| {
                let own = |&index: &usize| {
                    Some(
                        self.found[index].iter().find(|found| found.0 == [resource])?.1.saved
                            * self.plain[index].duration_ns,
                    )
                };
                unhelped.iter().filter_map(own).sum::<f64>()
            };
            let mut helpful = Vec::from_iter(ranked.iter().copied().take(FIRST_ROUND));
            helpful.sort_by(|&a, &b| saved(b).total_cmp(&saved(a)));
            let mut pairs = vec![helpful[..2].to_vec(), ranked[..2].to_vec()];
            pairs.iter_mut().for_each(|pair| pair.sort_unstable());
            pairs.dedup();
            trials.splice(..0, pairs);
        }
        trials.truncate(TRIALS - FIRST_ROUND);
        trials
    }

    /// Runs each group's trials. Groups that want the same one have it in one run.
    fn round(&mut self, groups: &[&[usize]], wanted: Vec<Vec<Trial>>) -> Result<()> {
        let mut launches = BTreeMap::<Trial, Vec<usize>>::new();
        for (group, trials) in groups.iter().zip(wanted) {
            trials.into_iter().for_each(|trial| launches.entry(trial).or_default().extend(*group));
        }
        launches.into_iter().try_for_each(|(trial, launches)| self.simulate(&trial, &launches))
    }

    fn simulate(&mut self, trial: &Trial, launches: &[usize]) -> Result<()> {
        let mut settings = Vec::from_iter(trial.iter().flat_map(|index| &self.settings[index]).cloned());
        settings.sort();
        settings.dedup();
        let (mut gpu, mut options) = (self.gpu.clone(), self.options.clone());
        if gpu.set_all(settings.clone()).is_err() {
            // The keys cannot all be that good at once.
            return Ok(());
        }
        if launches.len() < self.plain.len() {
            let neighbours = launches.chunk_by(|&a, &b| self.plain[a].id + 1 == self.plain[b].id);
            options.kernels =
                neighbours.map(|run| self.plain[run[0]].id..=self.plain[run[run.len() - 1]].id).collect();
        }
        let result = simulate_watched(self.trace, &gpu, &options, &self.progress.part())?;
        for relaxed in &result.kernels {
            let Ok(index) = self.plain.binary_search_by_key(&relaxed.id, |launch| launch.id) else {
                continue;
            };
            let limit = Limit {
                resource: Vec::from_iter(trial.iter().map(|&one| RESOURCES[one].name)).join(" + "),
                settings: settings.iter().map(|(key, value)| format!("{key}={value}")).collect(),
                cycles: relaxed.cycles,
                duration_ns: relaxed.duration_ns,
                saved: 1.0 - relaxed.duration_ns / self.plain[index].duration_ns.max(f64::EPSILON),
            };
            self.found[index].push((trial.clone(), limit));
        }
        self.simulated += result.warp_instructions as f64;
        self.progress.set_fraction(self.runs() / (TRIALS + 1) as f64);
        if result.interrupted { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The work so far, in plain runs, the plain run included.
    pub fn runs(&self) -> f64 {
        1.0 + self.simulated
            / self.plain.iter().map(|launch| launch.warp_instructions as f64).sum::<f64>().max(1.0)
    }

    /// Each launch's trials by the time that they save. A pair is kept only if it beats both its halves.
    pub fn into_limits(self) -> impl Iterator<Item = Vec<Limit>> {
        self.found.into_iter().map(|found| {
            let is_new = |(trial, limit): &&(Trial, Limit)| {
                let mut halves =
                    found.iter().filter(|other| other.0.len() < trial.len() && trial.contains(&other.0[0]));
                halves.all(|half| limit.saved > half.1.saved + super::LEAST_SAVING / 2.0)
            };
            let mut limits = Vec::from_iter(found.iter().filter(is_new).map(|found| found.1.clone()));
            limits.sort_by(|a, b| b.saved.total_cmp(&a.saved));
            limits
        })
    }
}
