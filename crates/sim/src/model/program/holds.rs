//! Instructions that hold the issue port while their pipe takes them in: Nsight Compute's `dispatch_stall`.

use warpclock_gpu::{Gpu, Pipe, Timing};
use warpclock_trace::Instruction;
use warpclock_trace::isa::Opcode;

use super::price::Cost;

/// A hold that is a part of a cycle falls on every so many instructions, as a whole one.
pub(super) fn add_holds(code: &[Instruction], timings: &[Timing], costs: &mut [Cost], gpu: &Gpu) {
    let (mut owed, mut last) = (0.0, Pipe::FP32);
    for ((instruction, timing), cost) in code.iter().zip(timings).zip(costs) {
        if timing.holds == Pipe::MULTIPLY && Opcode(&instruction.opcode).is_wide_product() {
            owed += gpu.pipes.wide_product_hold;
        } else if timing.holds == Pipe::FP32 && last != Pipe::FP32 {
            // FP32 is two half pipes. A stream of it takes them in turn, but one that starts may find its half busy.
            owed += gpu.pipes.fp32_start_hold;
        }
        cost.conflict = (cost.conflict + owed as u32).min(Cost::LONGEST_CONFLICT);
        (owed, last) = (f64::fract(owed), timing.holds);
    }
}
