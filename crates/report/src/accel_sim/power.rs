//! AccelWattch's report, as far as its scripts read that.

use std::io::{self, Write};

use warpclock_sim::energy::Energy;
use warpclock_sim::results::RunResult;

/// Where AccelWattch writes, in the working folder.
pub const POWER_REPORT: &str = "accelwattch_power_report.log";

/// Its components, in the order that its scripts rely on.
const COMPONENTS: &str = "IBP, ICP, DCP, TCP, CCP, SHRDP, RFP, INTP, FPUP, DPUP, INT_MUL24P, INT_MUL32P, INT_MULP, \
    INT_DIVP, FP_MULP, FP_DIVP, FP_SQRTP, FP_LGP, FP_SINP, FP_EXP, DP_MULP, DP_DIVP, TENSORP, TEXP, SCHEDP, L2CP, \
    MCP, NOCP, DRAMP, PIPEP, IDLE_COREP, CONSTP STATICP";

/// Writes each kernel's mean power, and that of each component.
pub fn write_power(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    for kernel in &run.kernels {
        writeln!(out, "kernel_name = {}", kernel.name.replace(char::is_control, " "))?;
        writeln!(out, "kernel_launch_uid = {}\n\nKernel Average Power Data:", kernel.id)?;
        writeln!(out, "kernel_avg_power = {:.4}", kernel.watts)?;
        let watts = kernel.energy_uj.map(|part| 1e3 * part / kernel.duration_ns.max(f64::EPSILON));
        for label in COMPONENTS.split_whitespace() {
            writeln!(out, "gpu_avg_{label} = {:.4}", component(&watts, label.trim_end_matches(',')))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Each part goes to the nearest of its components, so that they sum to the whole.
fn component(parts: &Energy, label: &str) -> f64 {
    match label {
        "DCP" => parts.l1,
        "SHRDP" => parts.shared,
        "INTP" => parts.integer,
        "FPUP" => parts.fp32 + parts.half,
        "DPUP" => parts.fp64,
        "FP_SINP" => parts.special,
        "TENSORP" => parts.tensor,
        "SCHEDP" => parts.issue,
        "L2CP" => parts.l2,
        "NOCP" => parts.links,
        "DRAMP" => parts.dram,
        "PIPEP" => parts.mechanisms,
        "IDLE_COREP" => parts.idle_sm,
        "CONSTP" => parts.constant,
        "STATICP" => parts.leakage + parts.active_sm,
        _ => 0.0,
    }
}
