//! A validation as text and CSV.

use std::io::{self, Write};

use serde_json::Value;

use super::text::{NAME_WIDTH, count, counted, write_table};
use super::{csv, names};
use warpclock_analysis::validate::{Comparison, Figure, Quantity, Unpaired, Validation, Workload};

/// Warp states with a smaller share on both sides, in percent, are left out of the text.
const SMALLEST_SHARE: f64 = 1.0;

/// Writes one workload in full, or a row for each of several.
pub fn write_text(out: &mut dyn Write, validation: &Validation) -> io::Result<()> {
    let Validation { mean_error, worst_error, workloads, .. } = validation;
    if let [workload] = &workloads[..] {
        write_workload(out, workload)?;
    } else {
        let rows = workloads.iter().map(|workload| {
            let labels = [names::short(&workload.name, NAME_WIDTH), workload.gpu.clone()];
            (labels, &workload.total)
        });
        write_rows(out, ["<workload", "<GPU"], rows.collect())?;
        let workloads = counted(workloads.len() as u64, "workload");
        writeln!(
            out,
            "\nMean absolute cycle error over {workloads}: {mean_error:.1}%; the worst is {worst_error:.1}%."
        )?;
    }
    workloads.iter().try_for_each(|workload| {
        write_unpaired(out, workload, "only in the trace", "kernel", &workload.only_in_trace)?;
        write_unpaired(out, workload, "only in the export", "ID", &workload.only_in_export)
    })
}

/// Writes a row for each launch, with empty cells where it has no partner.
pub fn write_csv(out: &mut dyn Write, validation: &Validation) -> io::Result<()> {
    let mut header: Vec<String> = ["workload", "gpu", "id", "export_id", "name"].map(String::from).into();
    for (quantity, _) in Quantity::ALL {
        let key = serde_json::to_value(quantity)?;
        header.extend(
            ["simulated", "measured", "error"]
                .map(|side| format!("{}.{side}", key.as_str().unwrap_or_default())),
        );
    }
    header.push("warp_state_distance".into());
    let rows = validation.workloads.iter().flat_map(|workload| {
        let row = |id: Option<usize>, export_id: Option<usize>, name: &str, comparison: &Comparison| {
            let mut row: Vec<Value> = vec![
                workload.name.as_str().into(),
                workload.gpu.as_str().into(),
                id.into(),
                export_id.into(),
                name.into(),
            ];
            for (quantity, _) in Quantity::ALL {
                let figure = comparison.figures.get(&quantity);
                let sides = figure.map_or([None; 3], |figure| {
                    [Some(figure.simulated), Some(figure.measured), figure.error]
                });
                row.extend(sides.map(Value::from));
            }
            row.push(comparison.warp_state_distance.into());
            row
        };
        let nothing = Comparison::default();
        let paired = workload
            .kernels
            .iter()
            .map(|one| row(Some(one.id), Some(one.export_id), &one.name, &one.comparison));
        let traced = workload.only_in_trace.iter().map(|one| row(Some(one.id), None, &one.name, &nothing));
        let exported = workload.only_in_export.iter().map(|one| row(None, Some(one.id), &one.name, &nothing));
        paired.chain(traced).chain(exported).collect::<Vec<_>>()
    });
    let count = |one: &Workload| one.kernels.len() + one.only_in_trace.len() + one.only_in_export.len();
    let of_row = validation.workloads.iter().enumerate().flat_map(|(index, one)| vec![index; count(one)]);
    let of_row = Vec::from_iter(of_row);
    csv::Rows::new(header, rows).with_origins(validation.origin.all(), |row| of_row[row]).write(out)
}

/// A figure's simulated value, measured value and error, for people.
pub fn cells(figure: &Figure, is_rate: bool) -> [String; 3] {
    let value = |value: f64| if is_rate { format!("{value:.1}%") } else { count(value as u64) };
    let unit = if is_rate { " pt" } else { "%" };
    let error = figure.error.map_or("-".into(), |error| format!("{error:+.1}{unit}"));
    [value(figure.simulated), value(figure.measured), error]
}

fn write_workload(out: &mut dyn Write, workload: &Workload) -> io::Result<()> {
    let Workload { name, gpu, clock_mhz, total, kernels, .. } = workload;
    writeln!(
        out,
        "{name} on {gpu} at {clock_mhz} MHz: {} paired\n",
        counted(kernels.len() as u64, "kernel")
    )?;
    let row =
        |label: &str, figure, is_rate| [label.into()].into_iter().chain(cells(figure, is_rate)).collect();
    let figures = Quantity::ALL
        .iter()
        .filter_map(|(quantity, label)| Some(row(label, total.figures.get(quantity)?, quantity.is_rate())));
    write_table(out, &["<", "simulated", "measured", "error"], figures)?;
    if let Some(distance) = total.warp_state_distance {
        let is_large = |state: &(_, &Figure)| state.1.simulated.max(state.1.measured) >= SMALLEST_SHARE;
        let mut states: Vec<_> = total.warp_states.iter().filter(is_large).collect();
        states.sort_by(|a, b| b.1.measured.total_cmp(&a.1.measured));
        writeln!(out)?;
        let rows = states.into_iter().map(|(state, figure)| row(state, figure, true));
        write_table(out, &["<warp state", "simulated", "measured", "error"], rows)?;
        writeln!(out, "{distance:.1}% of warp-cycles are in another state than measured.")?;
    }
    if kernels.len() > 1 {
        writeln!(out)?;
        let rows = kernels
            .iter()
            .map(|one| ([one.id.to_string(), names::short(&one.name, NAME_WIDTH)], &one.comparison));
        write_rows(out, ["#", "<kernel"], rows.collect())?;
    }
    Ok(())
}

/// Writes the cycles of each row, and the errors of the other main figures that any row has.
fn write_rows(
    out: &mut dyn Write,
    labels: [&str; 2],
    rows: Vec<([String; 2], &Comparison)>,
) -> io::Result<()> {
    let others = [
        (Quantity::L1HitRate, "L1 hits"),
        (Quantity::L2HitRate, "L2 hits"),
        (Quantity::L1OverallHitRate, "L1 overall"),
        (Quantity::L2OverallHitRate, "L2 overall"),
        (Quantity::L2ReadSectors, "L2 reads"),
        (Quantity::DramSectors, "DRAM"),
    ];
    let others: Vec<_> = others
        .into_iter()
        .filter(|other| rows.iter().any(|row| row.1.figures.contains_key(&other.0)))
        .collect();
    let has_states = rows.iter().any(|row| row.1.warp_state_distance.is_some());
    let mut titles = [&labels[..], &["cycles", "measured", "error"]].concat();
    titles.extend(others.iter().map(|other| other.1).chain(has_states.then_some("warp states")));
    let rows = rows.into_iter().map(|(labels, comparison)| {
        let errors = others.iter().map(|(quantity, _)| {
            comparison.figures.get(quantity).map(|figure| cells(figure, quantity.is_rate())[2].clone())
        });
        let distance =
            has_states.then(|| comparison.warp_state_distance.map(|distance| format!("{distance:.1}%")));
        let rest = errors.chain(distance).map(|cell| cell.unwrap_or_else(|| "-".into()));
        labels.into_iter().chain(cells(&comparison.cycles(), false)).chain(rest).collect()
    });
    write_table(out, &titles, rows)
}

fn write_unpaired(
    out: &mut dyn Write,
    workload: &Workload,
    place: &str,
    noun: &str,
    list: &[Unpaired],
) -> io::Result<()> {
    if !list.is_empty() {
        writeln!(
            out,
            "\n{}: {} {place}, and not compared:",
            workload.name,
            counted(list.len() as u64, "kernel")
        )?;
    }
    list.iter()
        .try_for_each(|one| writeln!(out, "  {noun} {}: {}", one.id, names::short(&one.name, 2 * NAME_WIDTH)))
}
