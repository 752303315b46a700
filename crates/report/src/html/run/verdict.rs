//! The bottleneck in a sentence.

use super::memory::{dram_gb_s, stall_levels};
use super::number::{percent, short};
use warpclock_gpu::Gpu;
use warpclock_sim::results::KernelResult;

/// Above this share of its peak, DRAM's queues and not its latency set the wait for data.
const SATURATED: f64 = 0.6;
/// A smaller share of the cycles is not called a bottleneck.
const DOMINANT: f64 = 0.3;

/// Names the largest cause in a stack. The waits for memory, and for compute, count as one each.
pub(super) fn sentence(sum: &KernelResult, gpu: &Gpu) -> String {
    let stack = &sum.cpi_stack;
    let share = |cycles: f64| percent(cycles / sum.cycles.max(1) as f64);
    let bandwidth = dram_gb_s(sum, gpu);
    let level = stall_levels(&sum.memory_stalls).into_iter().max_by(|a, b| a.value.total_cmp(&b.value));
    let data = format!("wait for data, most of all from {}", level.map_or("memory", |level| level.label));
    let saturated = format!(
        "wait for memory, while DRAM moves {} GB/s, {} of its peak",
        short(bandwidth),
        percent(bandwidth / gpu.dram.bandwidth_gb_s)
    );
    let memory = if bandwidth >= SATURATED * gpu.dram.bandwidth_gb_s {
        ("DRAM bandwidth", stack.mem_data + stack.mem_struct, saturated.as_str())
    } else if stack.mem_data >= stack.mem_struct {
        ("Waiting for memory", stack.mem_data, data.as_str())
    } else {
        ("Memory throughput", stack.mem_struct, "wait for room in a memory pipe")
    };
    let compute = if stack.com_data >= stack.com_struct {
        ("Instruction latency", stack.com_data, "wait for the result of an earlier computation")
    } else {
        ("Compute throughput", stack.com_struct, "wait for a busy execution unit")
    };
    let causes = [
        (stack.base, ("The issue rate", stack.base, "issue an instruction")),
        (stack.mem_data + stack.mem_struct, memory),
        (stack.com_data + stack.com_struct, compute),
        (
            stack.control,
            ("Control flow", stack.control, "wait for a branch or for instructions to be fetched"),
        ),
        (stack.sync, ("Synchronisation", stack.sync, "wait at a barrier or a fence")),
        (stack.idle, ("Too little parallel work", stack.idle, "find a scheduler with no warp to run")),
        (stack.launch, ("Launch overhead", stack.launch, "pass outside any kernel's blocks")),
    ];
    match causes.into_iter().filter(|cause| cause.0 > 0.0).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((size, (name, cycles, what))) if size < DOMINANT * sum.cycles as f64 => {
            format!("No one cause dominates. {name} is the largest: {} of the cycles {what}.", share(cycles))
        }
        Some((_, (name, cycles, what))) => {
            format!("{name} is the bottleneck: {} of the cycles {what}.", share(cycles))
        }
        None => "No kernel was simulated.".into(),
    }
}
