//! A sweep's designs by time and energy.

use super::NamedPlot;
use crate::html::chart::{Axis, Plot, Series};
use crate::html::number::short;
use warpclock_sweep::{Mean, SweepResult};

/// Each design against the baseline, and a line through those that no other beats in both.
pub(super) fn plot(sweep: &SweepResult) -> Option<NamedPlot> {
    let place = |(design, mean): (usize, &Mean)| Some((design, (1.0 / mean.speedup?, mean.energy?)));
    let mut all = Vec::from_iter(sweep.means.iter().enumerate().filter_map(place));
    if all.len() < 2 || sweep.axes.iter().all(|axis| axis.is_host()) {
        return None;
    }
    all.sort_by(|a, b| a.1.0.total_cmp(&b.1.0));
    let (best, beaten): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| sweep.means[one.0].on_frontier);
    let places = |designs: &[(usize, (f64, f64))]| Vec::from_iter(designs.iter().map(|one| one.1));
    let names =
        |designs: &[(usize, _)]| Vec::from_iter(designs.iter().map(|one| super::settings(sweep, one.0)));
    let axis = |label| Axis::spanning(label).format(|ratio| short(ratio) + "×");
    let mut plot = Plot::new(axis("Time"), axis("Energy"))
        .series(Series::line("frontier", places(&best)).labels(names(&best)));
    if !beaten.is_empty() {
        plot = plot.series(Series::points("beaten in both", places(&beaten)).labels(names(&beaten)));
    }
    Some(NamedPlot {
        name: "time-energy".into(),
        caption: "Energy against time, over the baseline".into(),
        plot,
    })
}
