//! A simulation's result as text and CSV.

use std::io::{self, Write};

use super::csv::Rows;
use super::names;
use super::text::{NAME_WIDTH, count, counted, duration, percent, shape, write_table};
use warpclock_sim::results::{CpiStack, KernelResult, Latency, RunResult};
use warpclock_trace::stream::SECTOR_BYTES;

/// How many instructions of each kernel are listed, where the result has them.
const COSTLIEST: usize = 10;

/// Writes a summary and tables with a row for each kernel.
pub fn write_text(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    writeln!(
        out,
        "{} on {} at {} MHz: {}, {}, {}{}",
        counted(run.kernels.len() as u64, "kernel"),
        run.gpu,
        run.clock_mhz,
        counted(run.cycles, "cycle"),
        duration(seconds(run, run.cycles)),
        counted(run.warp_instructions, "warp instruction"),
        if run.interrupted { " (interrupted)" } else { "" },
    )?;
    write_times(out, run)?;
    write_memory(out, run)?;
    write_cluster_traffic(out, run)?;
    write_counters(out, run)?;
    run.kernels.iter().try_for_each(|kernel| write_instructions(out, kernel))?;
    writeln!(out, "\nSimulated in {}.", duration(run.host.seconds))?;
    run.host.projection.iter().try_for_each(|projection| super::projection::write_text(out, projection))
}

/// Writes a row for each kernel, with every figure of the JSON that is not a list.
pub fn write_csv(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    rows(run).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(run: &RunResult) -> Rows<'_> {
    // The sum has every counter that any launch has.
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

fn seconds(run: &RunResult, cycles: u64) -> f64 {
    cycles as f64 / (run.clock_mhz * 1e6)
}

fn gb_per_second(run: &RunResult, kernel: &KernelResult, bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / 1e9 / seconds(run, kernel.cycles.max(1)))
}

fn percentiles(latency: &Latency) -> [String; 3] {
    [latency.p50, latency.p90, latency.p99]
        .map(|cycles| if latency.count > 0 { count(cycles) } else { "-".into() })
}

/// Writes a table whose rows start with a kernel's number and name, unless it would be empty.
fn write_kernels<'a>(
    out: &mut dyn Write,
    titles: &[&str],
    kernels: impl IntoIterator<Item = &'a KernelResult>,
    cells: impl Fn(&KernelResult) -> Vec<String>,
) -> io::Result<()> {
    let row = |kernel: &KernelResult| {
        [kernel.id.to_string(), names::short(&kernel.name, NAME_WIDTH)]
            .into_iter()
            .chain(cells(kernel))
            .collect()
    };
    let rows: Vec<_> = kernels.into_iter().map(row).collect();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    write_table(out, &[&["#", "<kernel"], titles].concat(), rows)
}

fn write_times(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let titles = ["grid", "block", "cycles", "time", "IPC", "occupancy", "<where the cycles go"];
    write_kernels(out, &titles, &run.kernels, |kernel| {
        vec![
            shape(kernel.grid),
            shape(kernel.block),
            count(kernel.cycles),
            duration(seconds(run, kernel.cycles)),
            format!("{:.2}", kernel.warp_instructions as f64 / kernel.cycles.max(1) as f64),
            percent(kernel.occupancy, 1.0),
            main_causes(&kernel.cpi_stack),
        ]
    })
}

fn write_memory(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let titles = ["L1 hits", "L2 hits", "L2 GB/s", "DRAM GB/s", "miss cycles p50", "p90", "p99"];
    write_kernels(out, &titles, &run.kernels, |kernel| {
        let KernelResult { l1, l2, dram, .. } = kernel;
        let mut cells = vec![
            percent(l1.load_hits as f64, l1.load_sectors as f64),
            percent(l2.read_hits as f64, l2.read_sectors as f64),
            gb_per_second(run, kernel, l2_bytes(kernel)),
            gb_per_second(run, kernel, (dram.read_sectors + dram.write_sectors) * SECTOR_BYTES),
        ];
        cells.extend(percentiles(&kernel.miss_latency));
        cells
    })
}

fn write_cluster_traffic(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let titles = ["cluster", "SM-to-SM messages", "bytes", "GB/s", "cycles p50", "p90", "p99"];
    let kernels = run.kernels.iter().filter(|kernel| kernel.cluster_network.messages > 0);
    write_kernels(out, &titles, kernels, |kernel| {
        let traffic = kernel.cluster_network;
        let mut cells = vec![
            kernel.cluster_size.to_string(),
            count(traffic.messages),
            count(traffic.bytes),
            gb_per_second(run, kernel, traffic.bytes),
        ];
        cells.extend(percentiles(&kernel.cluster_latency));
        cells
    })
}

fn write_counters(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let sums = KernelResult::sum(&run.kernels).counters;
    if sums.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let rows = sums.0.iter().map(|(name, &sum)| vec![names::short(name, 2 * NAME_WIDTH), count(sum)]);
    write_table(out, &["<counter", "over all kernels"], rows)
}

fn write_instructions(out: &mut dyn Write, kernel: &KernelResult) -> io::Result<()> {
    let mut costs: Vec<_> = kernel.instructions.iter().map(|one| (one.cpi_stack.total(), one)).collect();
    if costs.is_empty() {
        return Ok(());
    }
    costs.sort_by(|a, b| b.0.total_cmp(&a.0));
    writeln!(
        out,
        "\nCostliest instructions of kernel {}, {}",
        kernel.id,
        names::short(&kernel.name, NAME_WIDTH)
    )?;
    let rows = costs.into_iter().take(COSTLIEST).map(|(cycles, instruction)| {
        vec![
            format!("{:04x}", instruction.pc),
            names::short(&instruction.opcode, NAME_WIDTH),
            instruction.line.map_or("-".into(), |line| line.to_string()),
            count(instruction.executions),
            count(cycles.round() as u64),
            percent(cycles, kernel.cycles as f64),
            main_causes(&instruction.cpi_stack),
        ]
    });
    write_table(out, &["pc", "<opcode", "line", "executions", "cycles", "share", "<cause"], rows)
}
