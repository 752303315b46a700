//! A sweep's result as text and CSV.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::csv::Rows;
use super::energy;
use super::labels::Labels;
use super::run::main_causes;
use super::text::{count, counted, duration, settings, write_table};
use warpclock_sweep::{Figures, KernelFigures, Mean, Point, SweepResult};

/// What the sweep covered: `6 points simulated on h100-sxm`.
pub fn headline(sweep: &SweepResult) -> String {
    let mut gpus: Vec<_> = sweep.points.iter().map(|point| point.gpu.as_str()).collect();
    gpus.sort_unstable();
    gpus.dedup();
    let failed =
        Some(sweep.failures()).filter(|&failed| failed > 0).map(|failed| format!(", {failed} failed"));
    let how = if sweep.predicted { "predicted by the interval model" } else { "simulated" };
    let points = counted(sweep.points.len() as u64, "point");
    format!("{points} {how} on {}{}", gpus.join(", "), failed.unwrap_or_default())
}

/// Writes a table with a row for each point.
pub fn write_text(out: &mut dyn Write, sweep: &SweepResult) -> io::Result<()> {
    let timed = sweep.is_timed();
    let mut titles = vec!["<trace"];
    titles.extend(sweep.axes.iter().map(|axis| axis.key.as_str()));
    titles.extend(
        ["cycles", "time", if timed { "GPU speed-up" } else { "speed-up" }, "energy"]
            .into_iter()
            .chain(timed.then_some("host time")),
    );
    let counters = counters(sweep);
    titles.extend(&counters);
    titles.push("<where the cycles go");
    let row = |name: &str, index: usize, figures: Option<&Figures>, speedup: Option<f64>| {
        let mut row = vec![name.to_owned()];
        row.extend(sweep.values(index).map(String::from));
        if let Some(figures) = figures {
            row.extend([count(figures.cycles), duration(figures.time_us / 1e6), ratio(speedup)]);
            row.push(
                Some(figures.energy_uj.total())
                    .filter(|&total| total > 0.0)
                    .map_or("-".into(), energy::joules),
            );
            row.extend(figures.host.as_ref().map(|host| duration(host.seconds)));
            row.resize(titles.len() - 1 - counters.len(), "-".into());
            row.extend(
                counters.iter().map(|&name| count(figures.counters.0.get(name).copied().unwrap_or(0))),
            );
        }
        row.resize(titles.len() - 1, "-".into());
        row.push(figures.map_or("failed".into(), |figures| main_causes(&figures.cpi_stack)));
        row
    };
    let labels = Labels::new(sweep.points.iter().flat_map(kernels).map(|kernel| &kernel.name));
    let rows = sweep.points.iter().enumerate().flat_map(|(index, point)| {
        let kernel = |one: &KernelFigures| {
            row(&format!("  {} {}", one.id, labels.of(&one.name)), index, Some(&one.figures), one.speedup)
        };
        let own = row(&point.trace, index, point.figures.as_ref(), point.speedup);
        Vec::from_iter([own].into_iter().chain(kernels(point).iter().map(kernel)))
    });
    writeln!(out, "{}\n", headline(sweep))?;
    write_table(out, &titles, rows)?;
    writeln!(out, "\nSpeed-ups are over {}.", settings(&sweep.baseline))?;
    if sweep.points.len() > sweep.combinations() {
        let titles =
            Vec::from_iter(sweep.axes.iter().map(|axis| axis.key.as_str()).chain(["geometric mean"]));
        let row = |(index, mean): (usize, &Mean)| {
            sweep.values(index).map(String::from).chain([ratio(mean.speedup)]).collect()
        };
        writeln!(out)?;
        write_table(out, &titles, sweep.means.iter().enumerate().map(row))?;
    }
    write_frontier(out, sweep)
}

/// The designs that no other beats in both time and energy, the fastest first.
fn write_frontier(out: &mut dyn Write, sweep: &SweepResult) -> io::Result<()> {
    let mut best = Vec::from_iter(sweep.means.iter().enumerate().filter(|(_, mean)| mean.on_frontier));
    if best.is_empty() {
        return Ok(());
    }
    if sweep.combinations() > 1 && !sweep.axes.iter().all(|axis| axis.is_host()) {
        best.sort_by_key(|(_, mean)| std::cmp::Reverse(mean.speedup.map(f64::to_bits)));
        let titles = Vec::from_iter(sweep.axes.iter().map(|axis| axis.key.as_str()).chain([
            "speed-up",
            "energy",
            "energy × time",
        ]));
        let row = |(index, mean): (usize, &Mean)| {
            let product = mean.energy.zip(mean.speedup).map(|(energy, speedup)| energy / speedup);
            sweep
                .values(index)
                .map(String::from)
                .chain([mean.speedup, mean.energy, product].map(ratio))
                .collect()
        };
        writeln!(
            out,
            "\nNo other design beats these in both time and energy, which are over the baseline's:"
        )?;
        write_table(out, &titles, best.into_iter().map(row))?;
    }
    writeln!(out, "{}", energy::basis(&sweep.notes))
}

fn ratio(speedup: Option<f64>) -> String {
    speedup.map_or("-".into(), |speedup| format!("{speedup:.3}"))
}

/// The names of all that mechanisms counted at any point.
pub(super) fn counters(sweep: &SweepResult) -> BTreeSet<&str> {
    let figures = sweep.points.iter().flat_map(|point| &point.figures);
    figures.flat_map(|figures| figures.counters.0.keys()).map(String::as_str).collect()
}

/// A point's launches, if it has them.
pub(super) fn kernels(point: &Point) -> &[KernelFigures] {
    point.figures.as_ref().map_or(&[], |figures| &figures.kernels)
}

/// Writes a row for each point, or for each of its launches if it has them, with a column for each varied
/// key and each figure of the JSON.
pub fn write_csv(out: &mut dyn Write, sweep: &SweepResult) -> io::Result<()> {
    rows(sweep).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(sweep: &SweepResult) -> Rows<'_> {
    let all = || sweep.points.iter().filter_map(|point| point.figures.as_ref());
    let mut figures = all().next().cloned().unwrap_or_default();
    for other in all() {
        figures.counters.absorb(&other.counters);
        figures.pipes.extend(other.pipes.clone());
    }
    let kernel =
        figures.kernels.first().map(|kernel| KernelFigures { figures: figures.clone(), ..kernel.clone() });
    let layout = Point { figures: Some(figures), ..sweep.points.first().cloned().unwrap_or_default() };
    let lines = sweep.points.iter().enumerate().flat_map(|(index, point)| {
        (0..kernels(point).len().max(1)).map(move |kernel| (index, kernels(point).get(kernel)))
    });
    let origins = Vec::from_iter(lines.clone().map(|(index, _)| sweep.origin_index(index)));
    Rows::of_records(
        &record(&layout, kernel.as_ref()),
        lines.map(|(index, kernel)| record(&sweep.points[index], kernel)),
    )
    .with_origins(sweep.origin.all(), move |row| origins[row])
}

/// A point's fields, with its settings among them, and with one `kernel`'s figures in place of its own.
fn record(point: &Point, kernel: Option<&KernelFigures>) -> Map<String, Value> {
    let fields = |value: serde_json::Result<Value>| {
        if let Ok(Value::Object(fields)) = value { fields } else { Map::new() }
    };
    let Point { trace, gpu, settings, speedup, error, .. } = point;
    let mut record = fields(Ok(json!({"trace": trace, "gpu": gpu})));
    record.extend(settings.clone());
    if let Some(kernel) = kernel {
        record.extend(fields(Ok(json!({"kernel": kernel.id, "name": kernel.name}))));
    }
    record.insert("speedup".into(), kernel.map_or(*speedup, |kernel| kernel.speedup).into());
    record.extend(fields(serde_json::to_value(
        kernel.map(|kernel| &kernel.figures).or(point.figures.as_ref()),
    )));
    record.shift_remove("kernels");
    record.insert("error".into(), error.clone().into());
    record
}
