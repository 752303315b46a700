//! A sweep's result as text and CSV.

use std::io::{self, Write};

use serde_json::{Map, Value};

use super::csv::Rows;
use super::run::main_causes;
use super::text::{count, counted, duration, write_table};
use warpclock_sweep::{Point, SweepResult};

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
        ["cycles", "time", if timed { "GPU speed-up" } else { "speed-up" }]
            .into_iter()
            .chain(timed.then_some("host time")),
    );
    titles.push("<where the cycles go");
    let row = |(index, point): (usize, &Point)| {
        let mut row = vec![point.trace.clone()];
        row.extend(sweep.values(index).map(String::from));
        if let Some(figures) = &point.figures {
            row.extend([count(figures.cycles), duration(figures.time_us / 1e6)]);
            row.push(point.speedup.map_or("-".into(), |speedup| format!("{speedup:.3}")));
            row.extend(figures.host.as_ref().map(|host| duration(host.seconds)));
        }
        row.resize(titles.len() - 1, "-".into());
        row.push(point.figures.as_ref().map_or("failed".into(), |figures| main_causes(&figures.cpi_stack)));
        row
    };
    writeln!(out, "{}\n", headline(sweep))?;
    write_table(out, &titles, sweep.points.iter().enumerate().map(row))
}

/// Writes a row for each point, with a column for each varied key and each figure of the JSON.
pub fn write_csv(out: &mut dyn Write, sweep: &SweepResult) -> io::Result<()> {
    rows(sweep).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(sweep: &SweepResult) -> Rows<'_> {
    let record = |point: &Point| {
        let mut record = Map::new();
        let Ok(Value::Object(fields)) = serde_json::to_value(point) else { return record };
        for (name, value) in fields {
            match value {
                Value::Object(settings) if name == "settings" => record.extend(settings),
                value => record.extend([(name, value)]),
            }
        }
        record
    };
    let all = || sweep.points.iter().filter_map(|point| point.figures.as_ref());
    let mut figures = all().next().cloned().unwrap_or_default();
    all().for_each(|other| figures.counters.absorb(&other.counters));
    let layout = Point { figures: Some(figures), ..sweep.points.first().cloned().unwrap_or_default() };
    Rows::of_records(&record(&layout), sweep.points.iter().map(record))
        .with_origins(sweep.origin.all(), |point| point / sweep.combinations())
}
