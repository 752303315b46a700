//! A prediction as text and CSV.

use std::io::{self, Write};

use super::csv::Rows;
use super::names;
use super::run::main_causes;
use super::text::{NAME_WIDTH, count, counted, duration, write_table};
use warpclock_analysis::predict::{KernelPrediction, Prediction};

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
    let rows = kernels.iter().map(|kernel| {
        vec![
            kernel.id.to_string(),
            names::short(&kernel.name, NAME_WIDTH),
            count(kernel.cycles),
            duration(seconds(kernel.cycles, clock_mhz)),
            speedup(kernel.cycles, kernel.from_cycles),
            kernel.blocks_per_sm.to_string(),
            kernel.bottleneck.clone(),
            main_causes(&kernel.cpi_stack),
        ]
    });
    let titles =
        ["#", "<kernel", "cycles", "time", "speed-up", "blocks/SM", "<bottleneck", "<where the cycles go"];
    write_table(out, &titles, rows)
}

/// Writes a row for each kernel, with every figure of the JSON.
pub fn write_csv(out: &mut dyn Write, prediction: &Prediction) -> io::Result<()> {
    rows(prediction).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(prediction: &Prediction) -> Rows<'_> {
    Rows::of_records(&KernelPrediction::default(), prediction.kernels.iter()).with_origin(&prediction.origin)
}
