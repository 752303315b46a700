//! The page of a sweep: what each setting is worth.

mod frontier;
mod plots;

use maud::{Markup, html};

pub use plots::{NamedPlot, plots};

use super::number::{compact, short};
use super::{Cell, Page, Table, cpi, figure, figures};
use crate::energy::{joules, watts};
use crate::labels::Labels;
use crate::sweep::{counters, headline, kernels};
use crate::text::{self, counted, duration};
use warpclock_sweep::{KernelFigures, Mean, Point, SweepResult};

/// The page for `sweep`.
pub fn page(sweep: &SweepResult) -> String {
    let traces = sweep.points.len() / sweep.combinations();
    let keys: Vec<_> = sweep.axes.iter().map(|axis| axis.key.as_str()).collect();
    let over = if traces == 1 { sweep.points[0].trace.clone() } else { counted(traces as u64, "trace") };
    let mut page = Page::new("sweep", format!("{} on {over}", keys.join(" × ")), headline(sweep));
    if let Some(sentence) = fastest(sweep) {
        page = page.summary(sentence);
    }
    page = page.warnings(&sweep.notes);
    let (wide, plots): (Vec<_>, Vec<_>) =
        plots(sweep).into_iter().partition(|one| one.name == plots::BY_WORKLOAD);
    let drawn = |one: NamedPlot| figure(&one.caption, one.plot);
    if !plots.is_empty() {
        page = page.section(
            "Plots",
            &format!("Speed-ups are over {}, and in time, not cycles.", text::settings(&sweep.baseline)),
            html! { @for one in wide { (drawn(one)) } (figures(plots.into_iter().map(drawn))) },
        );
    }
    page = page.section(
        "Points",
        "A bar's length is the point's time against the trace's slowest.",
        table(sweep),
    );
    if sweep.points.iter().any(|point| !kernels(point).is_empty()) {
        page = page.section("Kernels", "Each launch at each point, up to 10,000.", kernel_table(sweep));
    }
    if sweep.failures() > 0 {
        let failed = sweep.points.iter().enumerate().filter_map(|(index, point)| {
            Some([
                Cell::name(&point.trace),
                Cell::text(settings(sweep, index)),
                Cell::text(point.error.as_ref()?),
            ])
        });
        page =
            page.section("Failed points", "", html! { (Table::new(["Trace", "Settings", "Cause"], failed)) });
    }
    page.origin(&sweep.origin).finish()
}

/// Each trace's name without the folders that all share, since a cell or a key shows only its start.
fn trace_names(sweep: &SweepResult) -> Vec<&str> {
    let names = || sweep.points.iter().step_by(sweep.combinations()).map(|point| point.trace.as_str());
    let first = names().next().unwrap_or_default();
    let folders = first.rmatch_indices('/').map(|(end, _)| &first[..=end]);
    let mut shared = folders.filter(|folder| names().all(|name| name.starts_with(folder) && name != *folder));
    let length = shared.next().map_or(0, str::len);
    names().map(|name| &name[length..]).collect()
}

fn settings(sweep: &SweepResult, point: usize) -> String {
    let pairs = sweep.axes.iter().zip(sweep.values(point));
    pairs.map(|(axis, value)| format!("{}={value}", axis.key)).collect::<Vec<_>>().join(", ")
}

/// The best design against the worst, among those that ran on every trace.
fn fastest(sweep: &SweepResult) -> Option<String> {
    let designs = sweep.combinations();
    let traces = sweep.points.len() / designs;
    let mean = |(design, mean): (usize, &Mean)| Some((design, mean.speedup?));
    let mut means: Vec<_> = sweep.means.iter().enumerate().filter_map(mean).collect();
    means.sort_by(|a, b| b.1.total_cmp(&a.1));
    let [(best, high), .., (worst, low)] = means[..] else { return None };
    if sweep.axes.iter().all(|axis| axis.is_host()) {
        return None;
    }
    if high / low < 1.005 {
        let alike = "These settings make no difference: all designs are within 0.5% of each other.";
        return sweep.caveat().is_none().then(|| alike.into());
    }
    let mean = if traces > 1 { ", as a geometric mean over the traces" } else { "" };
    let (best, worst) = (settings(sweep, best), settings(sweep, worst));
    Some(format!(
        "The fastest design, {best}, is {} times as fast as the slowest, {worst}{mean}.",
        short(high / low)
    ))
}

fn kernel_table(sweep: &SweepResult) -> Markup {
    let all = sweep
        .points
        .iter()
        .enumerate()
        .flat_map(|(index, point)| kernels(point).iter().map(move |one| (index, one)));
    let (labels, names) = (Labels::new(all.clone().map(|(_, kernel)| &kernel.name)), trace_names(sweep));
    let row = |(index, kernel): (usize, &KernelFigures)| {
        [
            Cell::name(names[index / sweep.combinations()]),
            Cell::words(settings(sweep, index)),
            Cell::number(kernel.id as f64, kernel.id),
            Cell::kernel(&labels, &kernel.name),
            Cell::optional(Some(kernel.figures.time_us / 1e6), duration),
            Cell::optional(kernel.speedup, |speedup| format!("{speedup:.3}")),
            cpi::cell(&kernel.figures.cpi_stack, 1.0),
        ]
    };
    let headings = ["Trace", "Settings", "Launch", "Kernel", "Time", "Speed-up", "CPI stack"];
    html! { (cpi::legend()) (Table::new(headings, all.take(10_000).map(row))) }
}

fn table(sweep: &SweepResult) -> Markup {
    let (timed, names) = (sweep.is_timed(), trace_names(sweep));
    let time = |point: &Point| point.figures.as_ref().map(|figures| figures.time_us / 1e6);
    let slowest: Vec<_> = sweep
        .points
        .chunks(sweep.combinations())
        .map(|points| points.iter().filter_map(time).fold(0.0, f64::max))
        .collect();
    let row = |(index, point): (usize, &Point)| {
        let figures = point.figures.as_ref()?;
        let setting = |value: &str| {
            value.parse().map_or_else(|_| Cell::text(value), |number| Cell::number(number, value))
        };
        let known = |figure: f64| (figure > 0.0).then_some(figure);
        let mut row = vec![Cell::name(names[index / sweep.combinations()])];
        row.extend(sweep.values(index).map(setting));
        row.extend([
            Cell::count(figures.cycles),
            Cell::optional(time(point), duration),
            Cell::optional(point.speedup, |speedup| format!("{speedup:.3}")),
            Cell::optional(known(figures.energy_uj.total()), joules),
            Cell::optional(known(figures.watts), watts),
            Cell::optional(known(figures.energy_delay), compact),
        ]);
        row.extend(timed.then(|| Cell::optional(figures.host.as_ref().map(|host| host.seconds), duration)));
        row.push(cpi::cell(&figures.cpi_stack, time(point)? / slowest[index / sweep.combinations()]));
        Some(row)
    };
    let counters = counters(sweep);
    let row = |(index, point): (usize, &Point)| {
        let own = &point.figures.as_ref()?.counters.0;
        let counts = counters.iter().map(|&name| Cell::count(own.get(name).copied().unwrap_or(0)));
        Some(Vec::from_iter(row((index, point))?.into_iter().chain(counts)))
    };
    let headings = ["Trace"].into_iter().chain(sweep.axes.iter().map(|axis| axis.key.as_str()));
    let headings = headings
        .chain(["Cycles", "Time", "GPU speed-up", "Energy", "Power", "Energy × time, µJ µs"])
        .chain(timed.then_some("Host time"));
    html! { (cpi::legend()) (Table::new(headings.chain(["CPI stack"]).chain(counters.iter().copied()), sweep.points.iter().enumerate().filter_map(row))) }
}
