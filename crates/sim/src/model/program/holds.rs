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

/// The cycles that another warp's instruction costs a warp in whose way it is, on average: one for its issue, and
/// more for its hold. That stops every stall count of the sub-core, so it delays a warp wherever in one it falls.
pub(super) fn obstruction(executions: impl Iterator<Item = u64> + Clone, costs: &[Cost]) -> f32 {
    let sum = |part: fn(&Cost) -> u32| -> f64 {
        executions.clone().zip(costs).map(|(count, cost)| count as f64 * f64::from(part(cost))).sum()
    };
    let issued = sum(|_| 1).max(1.0);
    (1.0 + sum(|cost| cost.conflict) / issued * sum(|cost| cost.stall) / issued) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_obstruct_for_as_long_as_the_mean_stall_count() {
        let costs = [(2, 0), (6, 2)].map(|(stall, conflict)| Cost { stall, conflict, resolution: 0 });
        assert_eq!(obstruction([3, 1].into_iter(), &costs), 1.0 + 0.5 * 3.0);
        assert_eq!([[3, 0], [0, 0]].map(|counts| obstruction(counts.into_iter(), &costs)), [1.0; 2]);
    }
}
