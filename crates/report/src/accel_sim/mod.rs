//! A result in the form of Accel-Sim's log, as far as its scripts read that.

mod power;

use std::io::{self, Write};

pub use power::{POWER_REPORT, write_power};
use warpclock_sim::origin::{MODEL, VERSION};
use warpclock_sim::results::{KernelResult, RunResult};

/// `run_simulations.py` looks for this with `strings`, and keeps one copy of the program under each such name.
static BUILD: [u8; 96] = terminated(&["accelsim-commit-", MODEL, "_warpclock-", VERSION]);
/// `job_status.py` takes these words, anywhere in a log, for a job's outcome.
const VERDICTS: [(&str, &str); 4] = [
    ("failed", "unsuccessful"),
    ("Failed", "Unsuccessful"),
    ("passed", "went past"),
    ("deadlock", "standstill"),
];

/// The parts, between zero bytes.
const fn terminated<const N: usize>(mut parts: &[&str]) -> [u8; N] {
    let (mut bytes, mut length) = ([0; N], 1);
    while let [part, rest @ ..] = parts {
        bytes.split_at_mut(length).1.split_at_mut(part.len()).0.copy_from_slice(part.as_bytes());
        (parts, length) = (rest, length + part.len());
    }
    bytes
}

/// Writes the notes, and a block of statistics for each kernel. The closing line is left out after an interruption, as
/// scripts take it for the sign of a complete run.
pub fn write_log(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let build = String::from_utf8_lossy(std::hint::black_box(&BUILD)).replace('\0', "");
    writeln!(out, "Accel-Sim [build {build}]")?;
    writeln!(out, "*** GPGPU-Sim statistics from warpclock [build {build}] ***")?;
    for note in &run.notes {
        let note = VERDICTS.iter().fold(note.clone(), |note, (word, other)| note.replace(word, other));
        writeln!(out, "note: {}", note.replace(char::is_control, " "))?;
    }
    let mut totals = KernelResult::default();
    for kernel in &run.kernels {
        // Kernels may overlap.
        let end = totals.cycles.max(kernel.start + kernel.cycles);
        totals.absorb(kernel);
        totals.cycles = end;
        write_kernel(out, run, kernel, &totals)?;
        write_traffic(out, &totals)?;
        write_rates(out, run, &totals)?;
    }
    if !run.interrupted {
        writeln!(out, "GPGPU-Sim: *** simulation thread exiting ***\nGPGPU-Sim: *** exit detected ***")?;
    }
    Ok(())
}

fn write_kernel(
    out: &mut dyn Write,
    run: &RunResult,
    kernel: &KernelResult,
    totals: &KernelResult,
) -> io::Result<()> {
    let per_cycle = |amount: u64, cycles: u64| amount as f64 / cycles.max(1) as f64;
    writeln!(out, "\nkernel_name = {}", kernel.name.replace(char::is_control, " "))?;
    writeln!(out, "kernel_launch_uid = {}", kernel.id)?;
    writeln!(out, "gpu_sim_cycle = {}", kernel.cycles)?;
    writeln!(out, "gpu_sim_insn = {}", kernel.thread_instructions)?;
    writeln!(out, "gpu_ipc = {:12.4}", per_cycle(kernel.thread_instructions, kernel.cycles))?;
    writeln!(out, "gpu_tot_sim_cycle = {}", totals.cycles)?;
    writeln!(out, "gpu_tot_sim_insn = {}", totals.thread_instructions)?;
    writeln!(out, "gpu_tot_ipc = {:12.4}", per_cycle(totals.thread_instructions, totals.cycles))?;
    writeln!(out, "gpu_occupancy = {:.4}%", 100.0 * kernel.occupancy)?;
    writeln!(
        out,
        "L2_BW  = {:12.4} GB/Sec",
        per_cycle(super::run::l2_bytes(kernel), kernel.cycles) * run.clock_mhz / 1e3
    )?;
    writeln!(out, "kernel_avg_power = {:.4}", kernel.watts)?;
    writeln!(out, "gpgpu_n_tot_w_icount = {}", totals.warp_instructions)
}

fn write_traffic(out: &mut dyn Write, KernelResult { l1, l2, dram, .. }: &KernelResult) -> io::Result<()> {
    // Hits on lines that are on their way count as hits, and stores pass through the L1 without a lookup.
    let accesses = [
        ("Total_core_cache", 'R', l1.load_hits, l1.load_sectors),
        ("Total_core_cache", 'W', 0, l1.store_sectors),
        ("L2_cache", 'R', l2.read_hits - l2.local_read_hits, l2.read_sectors - l2.local_read_sectors),
        ("L2_cache", 'W', l2.write_hits - l2.local_write_hits, l2.write_sectors - l2.local_write_sectors),
    ];
    for (cache, kind, hits, all) in accesses {
        for (outcome, sectors) in
            [("HIT", hits), ("MISS", all.saturating_sub(hits)), ("MSHR_HIT", 0), ("TOTAL_ACCESS", all)]
        {
            writeln!(out, "\t{cache}_stats_breakdown[GLOBAL_ACC_{kind}][{outcome}] = {sectors}")?;
        }
    }
    for (cache, kind, all) in [
        ("Total_core_cache", 'R', l1.local_load_sectors),
        ("Total_core_cache", 'W', l1.local_store_sectors),
        ("L2_cache", 'R', l2.local_read_sectors),
        ("L2_cache", 'W', l2.local_write_sectors),
    ] {
        writeln!(out, "\t{cache}_stats_breakdown[LOCAL_ACC_{kind}][TOTAL_ACCESS] = {all}")?;
    }
    writeln!(out, "gpgpu_n_shmem_bkconflict = {}", l1.shared_wavefronts.saturating_sub(l1.shared_accesses))?;
    writeln!(out, "total dram reads = {}", dram.read_sectors)?;
    writeln!(out, "total dram writes = {}", dram.write_sectors)
}

/// Host time is known for the whole run only, so a kernel is given its share by instructions.
fn write_rates(out: &mut dyn Write, run: &RunResult, totals: &KernelResult) -> io::Result<()> {
    let share = totals.warp_instructions as f64 / run.warp_instructions.max(1) as f64;
    let seconds = (run.host.seconds * share).max(1e-6);
    let whole = seconds.ceil() as u64;
    let (days, hours, minutes) = (whole / 86_400, whole / 3600 % 24, whole / 60 % 60);
    let cycle_rate = totals.cycles as f64 / seconds;
    writeln!(
        out,
        "gpgpu_simulation_time = {days} days, {hours} hrs, {minutes} min, {} sec ({whole} sec)",
        whole % 60
    )?;
    writeln!(out, "gpgpu_simulation_rate = {:.0} (inst/sec)", totals.thread_instructions as f64 / seconds)?;
    writeln!(out, "gpgpu_simulation_rate = {cycle_rate:.0} (cycle/sec)")?;
    writeln!(out, "gpgpu_silicon_slowdown = {:.0}x", run.clock_mhz * 1e6 / cycle_rate.max(1.0))
}
