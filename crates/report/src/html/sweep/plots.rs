//! A sweep's plots: one for each varied key, and the host's speed against `slack` and `threads`.

use std::collections::BTreeMap;

use crate::html::chart::{Axis, Plot, Series};
use crate::html::number::short;
use warpclock_sweep::{self as sweep, SweepResult};

/// More lines than this cannot be told apart, so they are averaged.
const MAX_LINES: usize = 9;

/// A plot with its names.
#[derive(Debug, Clone)]
pub struct NamedPlot {
    /// What is plotted, and against which key: `speedup-sm.count`.
    pub name: String,
    /// The same for people.
    pub caption: String,
    /// The plot.
    pub plot: Plot,
}

#[derive(Clone, Copy)]
enum Measure {
    /// The GPU's, over the trace's first point.
    Speedup,
    /// The host's, over the first value of the key.
    HostSpeedup,
    /// How far the cycles are from those at the first value of the key.
    Drift,
}

/// The plots of every key that has several values.
pub fn plots(sweep: &SweepResult) -> Vec<NamedPlot> {
    let mut plots = Vec::new();
    for (index, axis) in sweep.axes.iter().enumerate().filter(|(_, axis)| axis.values.len() > 1) {
        let measures: &[Measure] = match axis.key.as_str() {
            sweep::Axis::SLACK => &[Measure::HostSpeedup, Measure::Drift],
            sweep::Axis::THREADS => &[Measure::HostSpeedup],
            _ => &[Measure::Speedup],
        };
        plots.extend(measures.iter().map(|&measure| plot(sweep, index, measure)));
    }
    plots
}

fn plot(sweep: &SweepResult, index: usize, measure: Measure) -> NamedPlot {
    let sweep::Axis { key, values } = &sweep.axes[index];
    let stride: usize = sweep.axes[index + 1..].iter().map(|axis| axis.values.len()).product();
    let (per_trace, traces) = (sweep.combinations(), sweep.points.len() / sweep.combinations());
    let each_setting = sweep.points.len() / values.len() <= MAX_LINES;

    // For each line, by its first point: each value's ratios.
    let mut lines = BTreeMap::<usize, Vec<Vec<f64>>>::new();
    for point in 0..sweep.points.len() {
        let position = point / stride % values.len();
        let first = point - position * stride;
        let line = match (each_setting, traces <= MAX_LINES) {
            (true, _) => first,
            (false, true) => point - point % per_trace,
            (false, false) => 0,
        };
        let ratios = lines.entry(line).or_insert_with(|| vec![Vec::new(); values.len()]);
        ratios[position].extend(measure.ratio(sweep, point, first));
    }
    let names = super::trace_names(sweep);
    let name = |first: usize| {
        let trace = (1 < traces && traces <= MAX_LINES).then(|| names[first / per_trace].to_owned());
        let others = sweep.axes.iter().zip(sweep.values(first));
        let others = others.filter(|(axis, _)| each_setting && axis.key != *key && axis.values.len() > 1);
        let others = others.map(|(axis, value)| format!("{}={value}", axis.key));
        trace.into_iter().chain(others).collect::<Vec<_>>().join(" ")
    };

    let (x, positions) = horizontal(key, values);
    let (short_name, label, caption, format): (_, _, _, fn(f64) -> String) = match measure {
        Measure::Speedup => ("speedup", "Speed-up", format!("Speed-up against {key}"), |y| short(y) + "×"),
        Measure::HostSpeedup => {
            ("host-speedup", "Host speed-up", format!("Simulation speed over {key}={}", values[0]), |y| {
                short(y) + "×"
            })
        }
        Measure::Drift => ("drift", "Drift", format!("Difference in cycles from {key}={}", values[0]), |y| {
            short(y * 100.0) + "%"
        }),
    };
    let offset = if matches!(measure, Measure::Drift) { 1.0 } else { 0.0 };
    let mut plot = Plot::new(x, Axis::linear(label).format(format));
    for (first, ratios) in lines {
        let mean = |ratios: &Vec<f64>| {
            (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
        };
        let mut points: Vec<_> =
            positions.iter().zip(&ratios).map(|(&x, ratios)| (x, mean(ratios) - offset)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        plot = plot.series(Series::line(name(first), points));
    }
    let caption = if each_setting { caption } else { caption + ", geometric mean" };
    NamedPlot { name: format!("{short_name}-{key}"), caption, plot }
}

impl Measure {
    /// `first` is the point that differs from `point` only in having the key's first value.
    fn ratio(self, sweep: &SweepResult, point: usize, first: usize) -> Option<f64> {
        let figures = |index: usize| sweep.points[index].figures.as_ref();
        match self {
            Self::Speedup => sweep.points[point].speedup,
            Self::HostSpeedup => {
                Some(figures(first)?.host.as_ref()?.seconds / figures(point)?.host.as_ref()?.seconds)
            }
            Self::Drift => {
                Some(1.0 + (figures(point)?.cycles as f64 / figures(first)?.cycles as f64 - 1.0).abs())
            }
        }
    }
}

/// An axis that suits the values, and where each lies on it.
fn horizontal(key: &str, values: &[String]) -> (Axis, Vec<f64>) {
    let Ok(numbers) = values.iter().map(|value| value.parse()).collect::<Result<Vec<f64>, _>>() else {
        return (
            Axis::categories(key, values.to_vec()),
            (0..values.len()).map(|index| index as f64).collect(),
        );
    };
    let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    let wide = least > 0.0 && numbers.iter().any(|&number| number > 16.0 * least);
    let axis = if wide { Axis::log2(key) } else { Axis::spanning(key) };
    (axis.format(short).whole(numbers.iter().all(|number| number.fract() == 0.0)), numbers)
}
