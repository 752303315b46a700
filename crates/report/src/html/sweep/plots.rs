//! A sweep's plots: speed-ups by workload, one for each varied key, and the host's speed against `slack` and `threads`.

use std::collections::BTreeMap;

use crate::html::chart::{Axis, Plot, Series};
use crate::html::number::short;
use warpclock_sweep::{self as sweep, SweepResult};

/// More lines than this cannot be told apart, so they are averaged.
const MAX_LINES: usize = 9;

/// More workloads than this have no room for their names.
const MAX_WORKLOADS: usize = 48;
pub(super) const BY_WORKLOAD: &str = "speedup-by-workload";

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
    /// The GPU's, over the baseline.
    Speedup,
    /// The host's, over the first value of the key.
    HostSpeedup,
    /// How far the cycles are from those at the first value of the key.
    Drift,
}

/// The plots of every key that has several values.
pub fn plots(sweep: &SweepResult) -> Vec<NamedPlot> {
    let mut plots = Vec::from_iter(by_workload(sweep));
    for (index, axis) in sweep.axes.iter().enumerate().filter(|(_, axis)| axis.values.len() > 1) {
        let measures: &[Measure] = match axis.key.as_str() {
            sweep::Axis::SLACK => &[Measure::HostSpeedup, Measure::Drift],
            sweep::Axis::THREADS => &[Measure::HostSpeedup],
            _ => &[Measure::Speedup],
        };
        plots.extend(measures.iter().map(|&measure| plot(sweep, index, measure)));
    }
    plots.extend(super::frontier::plot(sweep));
    plots.retain(|one| !one.plot.is_empty());
    plots
}

/// A group of bars for each trace and one for their geometric mean, with a bar for each design. Of many
/// designs, it has the baseline and the fastest.
fn by_workload(sweep: &SweepResult) -> Option<NamedPlot> {
    let (mut names, designs) =
        (Vec::from_iter(super::trace_names(sweep).into_iter().map(String::from)), sweep.combinations());
    if names.len() < 2 || designs < 2 || sweep.axes.iter().all(|axis| axis.is_host()) {
        return None;
    }
    let mut shown = Vec::from_iter(0..sweep.means.len());
    let rank = |design: usize| {
        (sweep.means[design].settings == sweep.baseline, sweep.means[design].speedup.map(f64::to_bits))
    };
    shown.sort_by_key(|&design| std::cmp::Reverse(rank(design)));
    shown.truncate(MAX_LINES - 1);
    shown.sort_unstable();
    let mut caption = "Speed-up by workload".to_owned();
    if shown.len() < designs {
        caption += &format!(", of the baseline and the {} fastest other designs", shown.len() - 1);
    }
    if names.len() > MAX_WORKLOADS {
        caption += &format!(", for the first {MAX_WORKLOADS}; the mean is of all {}", names.len());
    }
    names.truncate(MAX_WORKLOADS);
    names.iter_mut().for_each(|name| name.truncate(name.trim_end_matches(".wct").len()));
    let traces = names.len();
    names.push("geometric mean".into());
    let bars = |design: usize| {
        let speedups = sweep.points[design..].iter().step_by(designs).take(traces).map(|point| point.speedup);
        let speedups = speedups.chain([sweep.means[design].speedup]).enumerate();
        Series::bars(
            super::settings(sweep, design),
            speedups.filter_map(|(at, speedup)| Some((at as f64, speedup?))),
        )
    };
    let width = if (traces + 1) * (shown.len() + 1) > 24 { 1100 } else { 540 };
    let plot =
        Plot::new(Axis::categories("Workload", names), Axis::linear("Speed-up").format(|y| short(y) + "×"));
    let plot = shown.into_iter().map(bars).fold(plot.size(width, 300), Plot::series);
    Some(NamedPlot { name: BY_WORKLOAD.into(), caption, plot })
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
