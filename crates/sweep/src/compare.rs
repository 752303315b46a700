//! Points against each other: speed-ups over the baseline, their means, and curves that go flat.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::axis::{Axis, combination, stride};
use super::figures::Busiest;
use super::results::{Point, SweepResult};
use warpclock_analysis::units::Unit;
use warpclock_base::nearest::hint;
use warpclock_base::numbers::percent;
use warpclock_base::{Error, Result};

/// A step is flat if the time changes by less than this, times the relative change of the key.
const FLAT: f64 = 0.04;
/// A unit is named as the cause from this share of its peak.
const NEAR_PEAK: f64 = 0.6;
/// The most flat curves that get a note.
const MOST_NOTES: usize = 12;

/// One combination over all traces.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Mean {
    /// Each varied key's value.
    pub settings: Map<String, Value>,
    /// The geometric mean of its speed-ups, if it has one on every trace.
    pub speedup: Option<f64>,
    /// The same of its energies over the baseline's.
    #[serde(default)]
    pub energy: Option<f64>,
    /// No other combination beats it in one of those without losing in the other.
    #[serde(default)]
    pub on_frontier: bool,
}

/// Finds the time-energy frontier: from the fastest on, each that takes less energy than all before it.
fn mark_frontier(means: &mut [Mean]) {
    let mut known =
        Vec::from_iter(means.iter_mut().filter_map(|mean| Some((mean.speedup?, mean.energy?, mean))));
    known.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.total_cmp(&b.1)));
    let mut best = (0.0, f64::INFINITY);
    for (speedup, energy, mean) in known {
        best = if energy < best.1 { (speedup, energy) } else { best };
        mean.on_frontier = (speedup, energy) == best;
    }
}

/// The combination that has the `named` values, and the first value of every other key.
pub(super) fn find(axes: &[Axis], named: &[(String, String)]) -> Result<usize> {
    let mut positions = vec![0; axes.len()];
    for (key, value) in named {
        let Some(index) = axes.iter().position(|axis| axis.key == *key) else {
            let keys = Vec::from_iter(axes.iter().map(|axis| &axis.key));
            return Err(Error::invalid(format!(
                "the baseline names `{key}`, which is not varied{}",
                hint(key, &keys)
            )));
        };
        let number = value.parse::<f64>().ok();
        let is_same = |own: &String| {
            own.eq_ignore_ascii_case(value) || (number.is_some() && own.parse().ok() == number)
        };
        let values = &axes[index].values;
        let absent = || {
            Error::invalid(format!(
                "the baseline has {key}={value}, and the values are {}",
                values.join(", ")
            ))
        };
        positions[index] = values.iter().position(is_same).ok_or_else(absent)?;
    }
    Ok(positions.iter().enumerate().map(|(index, position)| position * stride(axes, index)).sum())
}

impl SweepResult {
    /// Works out every speed-up over the combination with the `named` values; a key that is not named has its
    /// first value. With none named, a trace's baseline is its first point that has figures.
    pub fn compare_with(&mut self, named: &[(String, String)]) -> Result<()> {
        let (baseline, designs) = (find(&self.axes, named)?, self.combinations());
        let ratio = |base: f64, own: f64| (base > 0.0 && own > 0.0).then(|| base / own);
        let mut energies = Vec::new();
        for points in self.points.chunks_mut(designs) {
            let mut candidates =
                if named.is_empty() { &points[..] } else { &points[baseline..=baseline] }.iter();
            let base = candidates.find_map(|point| point.figures.clone()).unwrap_or_default();
            for Point { speedup, figures, .. } in points {
                *speedup = figures.as_ref().and_then(|own| ratio(base.time_us, own.time_us));
                energies.push(
                    figures.as_ref().and_then(|own| ratio(own.energy_uj.total(), base.energy_uj.total())),
                );
                for kernel in figures.iter_mut().flat_map(|own| &mut own.kernels) {
                    let same = base.kernels.binary_search_by_key(&kernel.id, |other| other.id).ok();
                    kernel.speedup =
                        same.and_then(|at| ratio(base.kernels[at].figures.time_us, kernel.figures.time_us));
                }
            }
        }
        let speedups = Vec::from_iter(self.points.iter().map(|point| point.speedup));
        let over_traces = |ratios: &[Option<f64>], design: usize| {
            let logs = ratios[design..].iter().step_by(designs).map(|ratio| ratio.map(f64::ln));
            logs.sum::<Option<f64>>().map(|sum| (sum / (ratios.len() / designs) as f64).exp())
        };
        let mean = |design: usize| Mean {
            settings: self.points[design].settings.clone(),
            speedup: over_traces(&speedups, design),
            energy: over_traces(&energies, design),
            on_frontier: false,
        };
        self.means = (0..designs).map(mean).collect();
        mark_frontier(&mut self.means);
        self.baseline = self.points[baseline].settings.clone();
        Ok(())
    }

    /// For each trace and each numeric key whose curve is flat at its fast end: what is busy there.
    pub(super) fn flat_curves(&self) -> Vec<String> {
        let traces = (0..self.points.len()).step_by(self.combinations());
        let curves = traces.flat_map(|first| (0..self.axes.len()).map(move |axis| (first, axis)));
        curves.filter_map(|(first, axis)| self.flat_curve(first, axis)).take(MOST_NOTES).collect()
    }

    /// The curve is the one through the fastest of the trace's points, which start at `first`.
    fn flat_curve(&self, first: usize, axis: usize) -> Option<String> {
        let Axis { key, values } = Some(&self.axes[axis]).filter(|axis| !axis.is_host())?;
        let time = |point: usize| Some(self.points[point].figures.as_ref()?.time_us);
        let timed = (first..first + self.combinations()).filter_map(|point| Some((point, time(point)?)));
        let (fastest, least) = timed.min_by(|a, b| a.1.total_cmp(&b.1))?;
        let step = stride(&self.axes, axis);
        let start = fastest - fastest / step % values.len() * step;
        let on_curve = |(at, value): (usize, &String)| {
            Some((value.parse::<f64>().ok()?, time(start + at * step)?, start + at * step))
        };
        let mut curve = Vec::from_iter(values.iter().enumerate().filter_map(on_curve));
        curve.sort_by(|a, b| a.0.total_cmp(&b.0));
        if curve.last()?.1 > curve[0].1 * 1.01 {
            curve.reverse();
        }
        // From the fast end back, for as long as the time stays the same.
        let end = *curve.last()?;
        let change = |value: f64| (value - end.0).abs() / value.abs().max(end.0.abs());
        let is_flat = |point: &&(f64, f64, usize)| (point.1 - end.1).abs() <= FLAT * change(point.0) * end.1;
        let from = curve.iter().rev().skip(1).take_while(is_flat).last().filter(|_| end.1 < 1.05 * least)?;
        let value = |point| combination(&self.axes, point).nth(axis).map_or("", |pair| pair.1);
        let Point { trace, figures, .. } = &self.points[end.2];
        let cause = cause(figures.as_ref()?.busiest.as_ref()?)?;
        Some(format!(
            "{trace} gains nothing from {key}={} to {}: there {cause}; `warpclock explain` tests what limits it",
            value(from.2),
            value(end.2)
        ))
    }
}

fn cause(busiest: &Busiest) -> Option<String> {
    let Some(Unit { meaning, keys, .. }) = Unit::named(&busiest.unit) else {
        return Some(format!("the busiest unit is {}", busiest.unit));
    };
    Some(match busiest.share {
        None => format!("the model's time is that of {meaning} ({keys})"),
        Some(share) if share >= NEAR_PEAK => {
            format!("{} of the peak of {meaning} is used ({keys})", percent(share, 1.0))
        }
        Some(share) => format!(
            "no unit is near its peak, so latency or too little parallel work sets the time (the most is {} of {meaning}, {keys})",
            percent(share, 1.0)
        ),
    })
}
