//! Estimates a whole application from some of its launches.
//!
//! A *unit* is a launch, or launches that overlap. Units are put in strata by what the trace says they do, and
//! each stratum is sampled in rounds until the interval of the total is narrow enough.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use super::runner::{Outcome, Runner};
use super::segments::{Cutter, Piece};
use super::strata::{Stratum, stratify};
use super::timeline::Timeline;
use crate::results::Sampling;
use warpclock_base::Result;

/// The standard deviations in a 95% interval.
const DEVIATIONS: f64 = 1.96;
/// An allowance for what warming from footprints adds to the error, in percent.
const WARM_UP_PERCENT: f64 = 0.3;
/// The share of the allowed error that rounds aim for. It makes an error beyond the allowed one rare.
const MARGIN: f64 = 0.75;

/// What is known of one stratum.
struct Tally {
    stratum: Stratum,
    /// The timelines' cycles and picoseconds, for its first units.
    seen: Vec<[f64; 2]>,
    /// How many are to have been simulated after this round.
    planned: usize,
}

impl Tally {
    fn mean(&self) -> [f64; 2] {
        [0, 1].map(|kind| self.seen.iter().map(|unit| unit[kind]).sum::<f64>() / self.seen.len() as f64)
    }

    fn total(&self) -> f64 {
        self.mean()[0] * self.stratum.units.len() as f64
    }

    /// The variance of its total with `count` samples. A few that happen to agree prove little, so the spread
    /// that was expected beforehand counts as one more.
    fn variance(&self, count: usize) -> f64 {
        let (mean, units, count) = (self.mean()[0], self.stratum.units.len() as f64, count as f64);
        let squares = self.seen.iter().map(|unit| (unit[0] - mean).powi(2)).sum::<f64>();
        let expected = (self.stratum.spread * mean).powi(2);
        let each = squares / self.seen.len() as f64 + expected / count;
        units * (units - count) * each / count
    }

    /// What one more sample takes off the variance for its cost, if it may be taken in this round.
    fn gain(&self) -> Option<f64> {
        let most = self.stratum.units.len().min(3 * self.seen.len() + 1);
        let saved = || self.variance(self.planned) - self.variance(self.planned + 1);
        (self.planned < most).then(|| saved() / self.stratum.work as f64)
    }
}

/// Plans the next round, and says whether there is one.
fn plan(tallies: &mut [Tally], percent: f64) -> bool {
    let total: f64 = tallies.iter().map(Tally::total).sum();
    let allowed = (total * percent / 100.0 / DEVIATIONS).powi(2);
    let mut variance: f64 = tallies.iter().map(|tally| tally.variance(tally.planned)).sum();
    // The bits of floats that are not negative are in their order.
    let offer = |index: usize, tally: &Tally| tally.gain().map(|gain| (gain.max(0.0).to_bits(), index));
    let mut offers =
        BinaryHeap::from_iter(tallies.iter().enumerate().filter_map(|(index, tally)| offer(index, tally)));
    let mut any = false;
    while let Some((_, index)) = offers.pop().filter(|_| variance > allowed) {
        let tally = &mut tallies[index];
        variance -= tally.variance(tally.planned) - tally.variance(tally.planned + 1);
        (tally.planned, any) = (tally.planned + 1, true);
        // A stratum that has had its share must be seen again before lesser ones are given more.
        match offer(index, tally) {
            Some(next) => offers.push(next),
            None if tally.planned < tally.stratum.units.len() => variance -= tally.variance(tally.planned),
            None => {}
        }
    }
    any
}

/// The whole application's timeline, with only the kernels that were simulated. `None` if a sample would save
/// little. If the run is cut short, there is no estimate.
pub(super) fn estimate(runner: &Runner, percent: f64) -> Result<Option<(Outcome, Option<Sampling>)>> {
    let application = runner.application;
    let (units, copies): (Vec<_>, Vec<_>) =
        Cutter::shortest(application).segments().partition(|unit| application.has_launches(unit));
    let strata = stratify(application, &units, runner.progress)?;
    let work =
        |count: fn(&Stratum) -> usize| strata.iter().map(|it| it.work as f64 * count(it) as f64).sum::<f64>();
    if 3.0 * work(|_| 1) > work(|stratum| stratum.units.len()) {
        return Ok(None);
    }
    let mut tallies =
        Vec::from_iter(strata.into_iter().map(|stratum| Tally { stratum, seen: Vec::new(), planned: 1 }));
    let warm_up = if application.options.cold { 0.0 } else { WARM_UP_PERCENT.min(percent / 2.0) };
    let (mut done, mut round) = (BTreeMap::new(), copies);
    loop {
        let fresh = |tally: &Tally| tally.stratum.units[tally.seen.len()..tally.planned].to_vec();
        round.extend(tallies.iter().flat_map(fresh).map(|unit| units[unit].clone()));
        round.sort_by_key(|unit| unit.start);
        runner.expect(&round);
        let count = round.len();
        let Outcome { timelines, failure } =
            runner.run(round.drain(..).map(|unit| Piece { is_sample: true, ..unit.into() }), count);
        done.extend(timelines.into_iter().map(|(unit, timeline)| (unit.start, (unit, timeline))));
        if failure.is_some() {
            return Ok(Some((Outcome { timelines: done.into_values().collect(), failure }, None)));
        }
        for tally in &mut tallies {
            let timelines = fresh(tally).into_iter().map(|unit| &done[&units[unit].start].1);
            tally
                .seen
                .extend(timelines.map(|timeline| [timeline.cycles as f64, timeline.picoseconds as f64]));
        }
        if !plan(&mut tallies, MARGIN * (percent - warm_up)) {
            break;
        }
    }
    let (total, variance) =
        tallies.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.total(), sum.1 + it.variance(it.planned)));
    let sampling = Sampling {
        error_percent: 100.0 * DEVIATIONS * variance.sqrt() / total.max(1.0) + warm_up,
        launches: application.chosen.len(),
        simulated: done.values().map(|(_, timeline)| timeline.kernels.len()).sum(),
        strata: tallies.len(),
        estimates: Sampling::ESTIMATES.map(String::from).into(),
    };
    fill_in(&mut done, &tallies, &units);
    Ok(Some((Outcome { timelines: done.into_values().collect(), failure: None }, Some(sampling))))
}

/// Gives each unit that was not simulated its stratum's mean, and says how many each that was stands for.
fn fill_in(done: &mut BTreeMap<usize, (Range<usize>, Timeline)>, tallies: &[Tally], units: &[Range<usize>]) {
    for tally in tallies {
        let (members, mean) = (&tally.stratum.units, tally.mean());
        for (rank, unit) in members.iter().map(|&unit| &units[unit]).enumerate() {
            // Rounding each mean would add up over many units.
            let [cycles, picoseconds] =
                mean.map(|mean| (mean * (rank + 1) as f64) as u64 - (mean * rank as f64) as u64);
            let guess = || (unit.clone(), Timeline { cycles, picoseconds, ..Timeline::default() });
            for kernel in &mut done.entry(unit.start).or_insert_with(guess).1.kernels {
                kernel.stands_for = Some(members.len() as f64 / tally.seen.len() as f64);
            }
        }
    }
}
