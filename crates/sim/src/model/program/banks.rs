//! Conflicts at the banks of the register file (Huerta et al., MICRO 2025).
//!
//! A bank gives one operand a cycle. An instruction holds the issue port until all of its reads fit in
//! the next few cycles. That matters only while the port is in demand, so the code is taken to issue
//! without a pause, as it then does between one warp and another.

use warpclock_gpu::{Gpu, Timing};
use warpclock_trace::Instruction;
use warpclock_trace::isa::{Op, Unit};

use super::price::Cost;

pub(super) fn add_conflicts(code: &[Instruction], timings: &[Timing], costs: &mut [Cost], gpu: &Gpu) {
    let (banks, window) = (gpu.sm.register_banks as usize, gpu.sm.operand_window);
    // The reads that each bank has yet to make, and what each operand slot keeps of each bank.
    let (mut backlog, mut kept) = (vec![0u32; banks], vec![[None; 4]; banks]);
    for ((instruction, timing), cost) in code.iter().zip(timings).zip(costs) {
        if matches!(instruction.op, Op::Compute(Unit::Fp32 | Unit::Multiply | Unit::Alu | Unit::Fp64)) {
            let (sources, widths) = (instruction.sources, instruction.widths().1);
            for (slot, first) in
                sources.iter().enumerate().filter_map(|(slot, first)| Some((slot, (*first)?)))
            {
                let is_reused = instruction.reuse >> slot & 1 == 1;
                for register in (u32::from(first)..).take(widths[slot] as usize) {
                    let bank = register as usize % banks;
                    let was_kept = std::mem::replace(&mut kept[bank][slot], is_reused.then_some(register));
                    backlog[bank] +=
                        u32::from(was_kept != Some(register) && !sources[..slot].contains(&Some(first)));
                }
            }
            cost.conflict = backlog
                .iter()
                .max()
                .map_or(0, |reads| reads.saturating_sub(window))
                .min(Cost::LONGEST_CONFLICT);
        }
        // A pipe that is half a warp wide takes its operands over two cycles.
        let passed = cost.stall.min(timing.interval as u32).max(1);
        backlog.iter_mut().for_each(|reads| *reads = reads.saturating_sub(cost.conflict + passed));
    }
}
