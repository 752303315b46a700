//! A prediction as text and CSV.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::csv::Rows;
use super::energy;
use super::html::cpi::largest_change;
use super::labels::Labels;
use super::run::main_causes;
use super::text::{count, counted, duration, write_table};
use warpclock_analysis::predict::{KernelPrediction, Prediction};
use warpclock_analysis::units::Unit;
use warpclock_sim::results::CpiStack;

/// Writes a summary and a table with a row for each kernel.
pub fn write_text(out: &mut dyn Write, prediction: &Prediction) -> io::Result<()> {
    let Prediction { gpu, clock_mhz, cycles, from, from_clock_mhz, from_cycles, kernels, .. } = prediction;
    let [time, from_time] = prediction.durations_ns();
    let speedup = |time: f64, from_time: f64| format!("{:.2}", from_time.max(1.0) / time.max(1.0));
    writeln!(
        out,
        "{} predicted on {gpu} at {clock_mhz} MHz: {}, {}",
        counted(kernels.len() as u64, "kernel"),
        counted(*cycles, "cycle"),
        duration(time / 1e9),
    )?;
    writeln!(
        out,
        "Calibrated on {from} at {from_clock_mhz} MHz: {}, {}; the speed-up over it is {}\n",
        counted(*from_cycles, "cycle"),
        duration(from_time / 1e9),
        speedup(time, from_time),
    )?;
    let labels = Labels::new(kernels.iter().map(|kernel| &kernel.name));
    let rows = kernels.iter().map(|kernel| {
        vec![
            kernel.id.to_string(),
            labels.of(&kernel.name).into(),
            count(kernel.cycles),
            duration(kernel.duration_ns / 1e9),
            speedup(kernel.duration_ns, kernel.from_duration_ns),
            energy::watts(kernel.watts),
            kernel.blocks_per_sm.to_string(),
            kernel.bottleneck.clone(),
            main_causes(&kernel.cpi_stack),
        ]
    });
    let titles = [
        "#",
        "<kernel",
        "cycles",
        "time",
        "speed-up",
        "power",
        "blocks/SM",
        "<takes longest",
        "<where the cycles go",
    ];
    write_table(out, &titles, rows)?;
    writeln!(out)?;
    for Unit { name, meaning, keys } in units(prediction) {
        writeln!(out, "{name} is {meaning} ({keys})")?;
    }
    let [before, after] = stacks_ns(prediction);
    writeln!(out, "{}", largest_change(&before, &after))?;
    writeln!(out, "\n{}", energy::summary(&prediction.energy_uj(), time, &prediction.notes))
}

/// The units that take longest in any kernel, each once.
pub(super) fn units(prediction: &Prediction) -> impl Iterator<Item = Unit> {
    let names = BTreeSet::from_iter(prediction.kernels.iter().map(|kernel| kernel.bottleneck.as_str()));
    names.into_iter().filter_map(Unit::named)
}

/// The whole CPI stack in nanoseconds, as simulated and as predicted.
pub(super) fn stacks_ns(prediction: &Prediction) -> [CpiStack; 2] {
    let mut sums = [CpiStack::default(); 2];
    for kernel in &prediction.kernels {
        let [before, after] = kernel_stacks_ns(kernel);
        sums[0] += before;
        sums[1] += after;
    }
    sums
}

/// The same of one kernel.
pub(super) fn kernel_stacks_ns(kernel: &KernelPrediction) -> [CpiStack; 2] {
    let in_ns = |stack: CpiStack, all: u64, ns: f64| stack.map(|cycles| cycles * ns / all.max(1) as f64);
    [
        in_ns(kernel.from_cpi_stack, kernel.from_cycles, kernel.from_duration_ns),
        in_ns(kernel.cpi_stack, kernel.cycles, kernel.duration_ns),
    ]
}

/// Writes a row for each kernel, with every figure of the JSON.
pub fn write_csv(out: &mut dyn Write, prediction: &Prediction) -> io::Result<()> {
    rows(prediction).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(prediction: &Prediction) -> Rows<'_> {
    Rows::of_records(&KernelPrediction::default(), prediction.kernels.iter()).with_origin(&prediction.origin)
}
