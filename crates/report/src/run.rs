//! A simulation's result as text and CSV.

use std::io::{self, Write};

use super::csv::Rows;
use super::energy;
use super::labels::Labels;
use super::names;
use super::text::{NAME_WIDTH, count, counted, duration, percent, shape, write_table};
use warpclock_analysis::peaks;
use warpclock_sim::results::{CpiStack, InstructionResult, KernelResult, Latency, PipeUse, RunResult};
use warpclock_trace::stream::SECTOR_BYTES;

/// How many instructions of each kernel are listed, where the result has them.
const COSTLIEST: usize = 10;
/// How many units are named with their shares of peak.
const BUSIEST: usize = 5;
const SASS_WIDTH: usize = 60;

/// Writes a summary and tables with a row for each kernel.
pub fn write_text(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    writeln!(
        out,
        "{} on {} at {} MHz: {}, {}, {}{}",
        counted(
            run.sampling.as_ref().map_or(run.kernels.len(), |sampling| sampling.launches) as u64,
            "kernel"
        ),
        run.gpu,
        run.clock_mhz,
        counted(run.cycles, "cycle"),
        duration(run.kernel_ns() / 1e9),
        counted(run.warp_instructions, "warp instruction"),
        if run.interrupted { " (interrupted)" } else { "" },
    )?;
    write_application(out, run)?;
    let labels = &Labels::new(run.kernels.iter().map(|kernel| &kernel.name));
    write_times(out, run, labels)?;
    write_memory(out, run, labels)?;
    write_cluster_traffic(out, run, labels)?;
    write_peaks(out, run, labels)?;
    write_sums(out, run)?;
    write_energy(out, run)?;
    run.kernels.iter().try_for_each(|kernel| write_instructions(out, kernel, labels))?;
    writeln!(
        out,
        "\nSimulated in {}. To test what would help, use `warpclock explain`.",
        duration(run.host.seconds)
    )?;
    run.host.projection.iter().try_for_each(|projection| super::projection::write_text(out, projection))
}

/// What the first line leaves out: that it is an estimate, overlap, and copies.
fn write_application(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let summed: u64 = run.kernels.iter().map(|kernel| kernel.cycles).sum();
    if let Some(sampling) = run.sampling.as_ref().filter(|sampling| sampling.simulated < sampling.launches) {
        let (error, sample) = (sampling.error_percent, counted(sampling.simulated as u64, "kernel"));
        writeln!(
            out,
            "The cycles and times are estimates, within {error:.2}% at 95% confidence, from the {sample} below."
        )?;
    } else if summed > run.cycles {
        writeln!(out, "Kernels overlap: their own cycles sum to {}.", count(summed))?;
    }
    if run.copies.is_empty() {
        return Ok(());
    }
    let bytes = counted(run.copies.iter().fold(0, |sum, copy| copy.bytes.saturating_add(sum)), "byte");
    writeln!(
        out,
        "With the copies ({bytes} in {}), the application takes {}.",
        count(run.copies.len() as u64),
        duration(run.elapsed_ns * 1e-9)
    )
}

/// Writes a row for each kernel, with every figure of the JSON that is not a list.
pub fn write_csv(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    rows(run).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(run: &RunResult) -> Rows<'_> {
    // The sum has every pipe and counter that any launch has.
    Rows::of_records(&KernelResult::sum(&run.kernels), run.kernels.iter()).with_origin(&run.origin)
}

/// The three largest parts of a stack, with their shares.
pub fn main_causes(stack: &CpiStack) -> String {
    let total = stack.total();
    let mut parts = stack.parts();
    parts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let large = parts.iter().take(3).filter(|part| part.1 > 0.005 * total);
    large
        .map(|(name, cycles)| format!("{name} {:.0}%", 100.0 * cycles / total))
        .collect::<Vec<_>>()
        .join(", ")
}

/// What the SMs read from the L2 and wrote to it.
pub(super) fn l2_bytes(KernelResult { l2, .. }: &KernelResult) -> u64 {
    (l2.read_sectors + l2.write_sectors + l2.atomic_sectors) * SECTOR_BYTES
}

fn gb_per_second(kernel: &KernelResult, bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / kernel.duration_ns.max(f64::EPSILON))
}

fn percentiles(latency: &Latency) -> [String; 3] {
    [latency.p50, latency.p90, latency.p99]
        .map(|cycles| if latency.count > 0 { count(cycles) } else { "-".into() })
}

/// Writes a table whose rows start with a kernel's number and name, unless it would be empty.
fn write_kernels<'a>(
    out: &mut dyn Write,
    labels: &Labels,
    titles: &[&str],
    kernels: impl IntoIterator<Item = &'a KernelResult>,
    cells: impl Fn(&KernelResult) -> Vec<String>,
) -> io::Result<()> {
    let row = |kernel: &KernelResult| {
        [kernel.id.to_string(), labels.of(&kernel.name).into()].into_iter().chain(cells(kernel)).collect()
    };
    let rows: Vec<_> = kernels.into_iter().map(row).collect();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    write_table(out, &[&["#", "<kernel"], titles].concat(), rows)
}

fn write_times(out: &mut dyn Write, run: &RunResult, labels: &Labels) -> io::Result<()> {
    let titles = ["grid", "block", "cycles", "time", "power", "IPC", "occupancy", "<where the cycles go"];
    write_kernels(out, labels, &titles, &run.kernels, |kernel| {
        vec![
            shape(kernel.grid),
            shape(kernel.block),
            count(kernel.cycles),
            duration(kernel.duration_ns / 1e9),
            energy::watts(kernel.watts),
            format!("{:.2}", kernel.warp_instructions as f64 / kernel.cycles.max(1) as f64),
            percent(kernel.occupancy, 1.0),
            main_causes(&kernel.cpi_stack),
        ]
    })
}

fn write_memory(out: &mut dyn Write, run: &RunResult, labels: &Labels) -> io::Result<()> {
    let titles = ["L1 hits", "L2 hits", "L2 GB/s", "DRAM GB/s", "miss cycles p50", "p90", "p99"];
    write_kernels(out, labels, &titles, &run.kernels, |kernel| {
        let KernelResult { l1, l2, dram, .. } = kernel;
        let mut cells = vec![
            percent(l1.load_hits as f64, l1.load_sectors as f64),
            percent(l2.read_hits as f64, l2.read_sectors as f64),
            gb_per_second(kernel, l2_bytes(kernel)),
            gb_per_second(kernel, (dram.read_sectors + dram.write_sectors) * SECTOR_BYTES),
        ];
        cells.extend(percentiles(&kernel.miss_latency));
        cells
    })
}

fn write_cluster_traffic(out: &mut dyn Write, run: &RunResult, labels: &Labels) -> io::Result<()> {
    let titles = ["cluster", "SM-to-SM messages", "bytes", "GB/s", "cycles p50", "p90", "p99"];
    let kernels = run.kernels.iter().filter(|kernel| kernel.cluster_network.messages > 0);
    write_kernels(out, labels, &titles, kernels, |kernel| {
        let traffic = kernel.cluster_network;
        let mut cells = vec![
            kernel.cluster_size.to_string(),
            count(traffic.messages),
            count(traffic.bytes),
            gb_per_second(kernel, traffic.bytes),
        ];
        cells.extend(percentiles(&kernel.cluster_latency));
        cells
    })
}

/// The units that are nearest to their peaks.
fn write_peaks(out: &mut dyn Write, run: &RunResult, labels: &Labels) -> io::Result<()> {
    let Some(gpu) = &run.origin.gpu else { return Ok(()) };
    write_kernels(out, labels, &["<shares of peak"], &run.kernels, |kernel| {
        let mut units = peaks::all(kernel, gpu);
        units.sort_by(|a, b| b.1.total_cmp(&a.1));
        let shown = units.iter().take(BUSIEST).map(|(name, share)| format!("{name} {:.0}%", 100.0 * share));
        vec![Vec::from_iter(shown).join(", ")]
    })
}

/// Each pipe's work and the mechanisms' counters, over all kernels.
fn write_sums(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let KernelResult { pipes, counters, .. } = KernelResult::sum(&run.kernels);
    if !pipes.is_empty() {
        let row = |(name, used): (&String, &PipeUse)| {
            vec![names::cut(name, NAME_WIDTH), count(used.instructions), count(used.operations)]
        };
        writeln!(out)?;
        write_table(out, &["<pipe", "warp instructions", "operations"], pipes.iter().map(row))?;
    }
    if !counters.is_empty() {
        let rows = counters.0.iter().map(|(name, &sum)| vec![names::cut(name, 2 * NAME_WIDTH), count(sum)]);
        writeln!(out)?;
        write_table(out, &["<counter", "count"], rows)?;
    }
    Ok(())
}

/// The energy, and the clocks if any kernel ran below the GPU's own.
fn write_energy(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let Some(least) = run.kernels.iter().map(|kernel| kernel.clock_mhz).reduce(f64::min) else {
        return Ok(());
    };
    let energy = KernelResult::sum(&run.kernels).energy_uj;
    writeln!(out, "\n{}", energy::summary(&energy, run.kernel_ns(), &run.notes))?;
    let slowed = run.kernels.iter().filter(|kernel| kernel.clock_mhz < run.clock_mhz).count() as u64;
    if slowed > 0 {
        let kernels = counted(slowed, "kernel");
        writeln!(
            out,
            "Load lowered the clock of {kernels}, down to {least} MHz. `--set sm.clock_locked=true` holds it."
        )?;
    }
    Ok(())
}

/// The costliest instructions, and those that waste most.
fn write_instructions(out: &mut dyn Write, kernel: &KernelResult, labels: &Labels) -> io::Result<()> {
    let mut table = |what: &str,
                     measure: fn(&InstructionResult) -> f64,
                     titles: &[&str],
                     cells: &dyn Fn(&InstructionResult) -> Vec<String>| {
        let mut listed = Vec::from_iter(kernel.instructions.iter().filter(|one| measure(one) > 0.0));
        if listed.is_empty() {
            return Ok(());
        }
        listed.sort_by(|a, b| measure(b).total_cmp(&measure(a)));
        writeln!(out, "\n{what} of kernel {}, {}", kernel.id, labels.of(&kernel.name))?;
        let row = |one: &InstructionResult| {
            let line = one.line.map_or("-".into(), |line| line.to_string());
            let which =
                [format!("{:04x}", one.pc), names::cut(one.text(), SASS_WIDTH), line, count(one.executions)];
            which.into_iter().chain(cells(one)).collect()
        };
        let titles = [&["pc", "<instruction", "line", "executions"], titles].concat();
        write_table(out, &titles, listed.into_iter().take(COSTLIEST).map(row))
    };
    table("Costliest instructions", |one| one.cpi_stack.total(), &["cycles", "share", "<cause"], &|one| {
        let cycles = one.cpi_stack.total();
        vec![count(cycles.round() as u64), percent(cycles, kernel.cycles as f64), main_causes(&one.cpi_stack)]
    })?;
    table(
        "Wasted accesses",
        |one| one.waste().excess as f64,
        &["<fault", "each takes", "would take"],
        &|one| {
            let waste = one.waste();
            let each =
                |count: u64| format!("{:.1} {}", count as f64 / one.executions.max(1) as f64, waste.unit);
            vec![waste.fault.into(), each(waste.count), each(waste.count - waste.excess)]
        },
    )
}
