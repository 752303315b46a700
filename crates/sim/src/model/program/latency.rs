//! Stall counts for latencies other than those that the code was compiled for.
//!
//! The hardware checks no hazards: the compiler stalls a warp until a fixed-latency result is there. Where
//! the description changes such a latency, the stalls are changed as the compiler would have.

use warpclock_gpu::{Gpu, Timing};
use warpclock_trace::Instruction;
use warpclock_trace::isa::{Op, Unit};

use super::price::{Cost, is_counted};

/// The latency that NVIDIA's compiler allows for.
fn compiled(op: Op) -> u32 {
    if op == Op::Compute(Unit::Fp64) { 8 } else { 4 }
}

pub(super) fn restall(code: &[Instruction], timings: &[Timing], costs: &mut [Cost], gpu: &Gpu) {
    for (index, instruction) in code.iter().enumerate() {
        let fixed = matches!(instruction.op, Op::Compute(_)) && !is_counted(instruction);
        let is_plain = matches!(instruction.op, Op::Compute(Unit::Fp32 | Unit::Multiply | Unit::Alu));
        let Some(latency) =
            timings[index].latency.or(is_plain.then_some(gpu.pipes.fixed_latency)).filter(|_| fixed)
        else {
            continue;
        };
        let (stall, compiled) = (&mut costs[index].stall, compiled(instruction.op));
        if *stall >= compiled {
            *stall = (*stall - compiled + latency).max(1);
        }
    }
}
