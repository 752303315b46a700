//! One GPU's way through the segments that it is given.

use std::ops::Range;

use super::clock;
use super::group::Host;
use super::machine::Machine;
use super::order::groups;
use super::runner::Runner;
use super::segments::Piece;
use super::timeline::{Time, Timeline};
use super::used_sets::UsedSets;
use super::warm_up::remembered;
use warpclock_base::{Error, Result};
use warpclock_trace::Kernel;

pub(super) struct Replica<'a> {
    runner: &'a Runner<'a>,
    pub machine: Machine,
    /// The position of its segment.
    start: usize,
    /// Its caches are as the commands so far have left them.
    is_warm: bool,
    is_sample: bool,
}

impl<'a> Replica<'a> {
    pub fn new(runner: &'a Runner<'a>, machine: Machine) -> Self {
        Self { runner, machine, start: 0, is_warm: false, is_sample: false }
    }

    /// A segment's timeline, from the store or else simulated.
    pub fn run(
        &mut self,
        Piece { positions: segment, continues, is_sample }: Piece,
    ) -> (Timeline, Result<()>) {
        let Runner { application, observer, store, .. } = self.runner;
        let has_launches = application.has_launches(&segment);
        if !continues {
            (self.start, self.is_warm, self.is_sample) = (segment.start, false, is_sample);
        }
        let mut timeline = Timeline::default();
        let outcome = match store.filter(|_| has_launches) {
            None => self.simulate(segment, has_launches, true, &mut timeline),
            Some(store) => {
                let outcome = if let Some(stored) = store.load(&segment) {
                    timeline = stored;
                    let launches = application.launches(segment.clone());
                    self.runner.advance(
                        launches.map(|index| application.trace.weight(index) as f64).sum(),
                        segment.start,
                    );
                    Ok(())
                } else {
                    self.simulate(segment.clone(), true, false, &mut timeline)
                        .and_then(|()| store.save(&segment, &timeline))
                };
                // The observer may take detail away, so it comes after the store.
                timeline.kernels.iter_mut().for_each(observer);
                outcome
            }
        };
        (timeline, outcome)
    }

    fn simulate(
        &mut self,
        segment: Range<usize>,
        has_launches: bool,
        observed: bool,
        timeline: &mut Timeline,
    ) -> Result<()> {
        let Runner { application, progress, .. } = self.runner;
        if !self.runner.advance(0.0, segment.start) {
            return Err(Error::Interrupted);
        }
        if has_launches && !self.is_warm {
            self.machine.engine.begin_job();
            if !application.options.cold {
                self.machine.flush();
                let sets =
                    self.is_sample.then(|| UsedSets::of(application, segment.clone(), &self.machine.map));
                let latest = remembered(application, self.start, self.machine.l2_lines(), progress)?;
                self.machine.warm(&latest, sets.flatten().as_ref());
                let copies = application.steps[self.start..segment.start].iter();
                copies
                    .filter_map(|step| step.command.written())
                    .for_each(|(address, bytes)| self.machine.copied(address, bytes));
            }
            self.is_warm = true;
        }
        for positions in groups(&application.steps, segment.clone()) {
            let (mut group, outcome) = self.group(positions, segment.start);
            group.kernels.iter_mut().filter(|_| observed).for_each(self.runner.observer);
            timeline.append(group);
            outcome?;
        }
        Ok(())
    }

    fn group(&mut self, positions: Range<usize>, segment: usize) -> (Timeline, Result<()>) {
        let Runner { application, repeats, .. } = self.runner;
        let steps = &application.steps[positions.clone()];
        let mut host = Feed {
            runner: self.runner,
            first: positions.start,
            segment,
            running: 0.0,
            told: 0.0,
            is_repeat: false,
        };
        let mut simulate = || clock::run_within_limit(&mut self.machine, steps, positions.start, &mut host);
        let Some(index) = steps[0].launch().filter(|_| application.options.cold) else { return simulate() };
        let (mut timeline, outcome, was_simulated) = repeats.once(application, index, simulate);
        if !was_simulated {
            timeline
                .kernels
                .iter_mut()
                .for_each(|kernel| (kernel.id, kernel.stream) = (index + 1, steps[0].stream));
            self.runner.advance(application.trace.weight(index) as f64, segment);
        }
        (timeline, outcome)
    }
}

/// Gives a group the trace's kernels, and follows its progress.
struct Feed<'a> {
    runner: &'a Runner<'a>,
    /// The positions of the group and of its segment.
    first: usize,
    segment: usize,
    /// The weight of the kernels that have begun and not ended, and how much of it has been counted as done.
    running: f64,
    told: f64,
    /// The group has run before, and its progress has been counted.
    is_repeat: bool,
}

impl Feed<'_> {
    fn launch(&self, step: usize) -> Option<usize> {
        self.runner.application.steps[self.first + step].launch()
    }
}

impl Host for Feed<'_> {
    fn kernel(&mut self, step: usize) -> Result<(Kernel, bool)> {
        let (application, index) =
            (self.runner.application, self.launch(step).expect("only a launch has a kernel"));
        if !self.go_on(0.0) {
            return Err(Error::Interrupted);
        }
        self.running += if self.is_repeat { 0.0 } else { application.trace.weight(index) as f64 };
        Ok((application.trace.kernel(index)?, application.has_run[index]))
    }

    fn has_clusters(&self, step: usize) -> bool {
        let launch = self.launch(step).and_then(|index| self.runner.application.trace.launch(index).ok());
        launch.is_some_and(|launch| launch.cluster_size() > 1)
    }

    fn go_on(&mut self, share: f64) -> bool {
        let more = (share * self.running - self.told).max(0.0);
        self.told += more;
        self.runner.advance(more, self.segment)
    }

    fn again(&mut self, machine: &mut Machine) -> Result<()> {
        let Runner { application, progress, .. } = self.runner;
        self.is_repeat = true;
        if !application.options.cold {
            machine.flush();
            machine.warm(&remembered(application, self.first, machine.l2_lines(), progress)?, None);
        }
        Ok(())
    }

    fn ended(&mut self, step: usize, _: Time) {
        if self.is_repeat {
            return;
        }
        let weight =
            self.launch(step).map_or(0.0, |index| self.runner.application.trace.weight(index) as f64);
        let counted = self.told.min(weight);
        (self.running, self.told) = (self.running - weight, self.told - counted);
        self.runner.advance(weight - counted, self.segment);
    }
}
