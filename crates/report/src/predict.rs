//! A prediction as text and CSV.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::csv::Rows;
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
    let seconds = |cycles: u64, mhz: &f64| cycles as f64 / (mhz * 1e6);
    let speedup = |cycles: u64, from_cycles: u64| {
        format!("{:.2}", seconds(from_cycles.max(1), from_clock_mhz) / seconds(cycles.max(1), clock_mhz))
    };
    writeln!(
        out,
        "{} predicted on {gpu} at {clock_mhz} MHz: {}, {}",
        counted(kernels.len() as u64, "kernel"),
        counted(*cycles, "cycle"),
        duration(seconds(*cycles, clock_mhz)),
    )?;
    writeln!(
        out,
        "Calibrated on {from} at {from_clock_mhz} MHz: {}, {}; the speed-up over it is {}\n",
        counted(*from_cycles, "cycle"),
        duration(seconds(*from_cycles, from_clock_mhz)),
        speedup(*cycles, *from_cycles),
    )?;
    let labels = Labels::new(kernels.iter().map(|kernel| &kernel.name));
    let rows = kernels.iter().map(|kernel| {
        vec![
            kernel.id.to_string(),
            labels.of(&kernel.name).into(),
            count(kernel.cycles),
            duration(seconds(kernel.cycles, clock_mhz)),
            speedup(kernel.cycles, kernel.from_cycles),
            kernel.blocks_per_sm.to_string(),
            kernel.bottleneck.clone(),
            main_causes(&kernel.cpi_stack),
        ]
    });
    let titles =
        ["#", "<kernel", "cycles", "time", "speed-up", "blocks/SM", "<takes longest", "<where the cycles go"];
    write_table(out, &titles, rows)?;
    writeln!(out)?;
    for Unit { name, meaning, keys } in units(prediction) {
        writeln!(out, "{name} is {meaning} ({keys})")?;
    }
    let [before, after] = stacks_ns(prediction);
    writeln!(out, "{}", largest_change(&before, &after))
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
        sums[0] += kernel.from_cpi_stack.map(|cycles| cycles * 1000.0 / prediction.from_clock_mhz);
        sums[1] += kernel.cpi_stack.map(|cycles| cycles * 1000.0 / prediction.clock_mhz);
    }
    sums
}

/// Writes a row for each kernel, with every figure of the JSON.
pub fn write_csv(out: &mut dyn Write, prediction: &Prediction) -> io::Result<()> {
    rows(prediction).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(prediction: &Prediction) -> Rows<'_> {
    Rows::of_records(&KernelPrediction::default(), prediction.kernels.iter()).with_origin(&prediction.origin)
}
