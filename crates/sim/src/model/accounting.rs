//! From warp-cycles to warp states and CPI stacks.
//!
//! Each scheduler's cycle is an issue (`base`), has no warp to issue from (`idle`), or is a stall.
//! Stalls are divided among their causes in proportion to the time that warps spent waiting for each.

use std::collections::BTreeMap;

use super::cause::Cause;
use super::program::{Cost, Program};
use super::tally::{Stalls, Tally};
use crate::results::{CpiStack, InstructionResult, KernelResult, PipeUse};
use warpclock_gpu::layout::SUB_CORES;
use warpclock_gpu::{Gpu, Pipe};
use warpclock_trace::Instruction;
use warpclock_trace::isa::{Op, Opcode};

/// Adds the warp-cycles that an instruction always costs, which need no simulating.
fn add_fixed(stalls: &mut Stalls, instruction: &Instruction, cost: Cost) {
    for (cause, cycles) in
        [(Cause::Wait, (cost.stall - 1).max(cost.conflict)), (Cause::Branch, cost.resolution)]
    {
        let sum = &mut stalls[cause as usize];
        *sum = sum.saturating_add(instruction.executions.saturating_mul(cycles.into()));
    }
}

/// The share of the time for which warps are ready but do not issue in which their pipe is busy, and
/// not only the issue port. Runs do not tell the two apart, so it is found from the instruction mix.
fn throttled_share(program: &Program) -> f64 {
    let (mut issued, mut uses) = (0.0, [0.0; Pipe::FIXED]);
    for (index, run) in (0..).zip(&program.runs) {
        let executions = program.instructions(index)[0].executions as f64;
        issued += executions * f64::from(run.instructions);
        for (uses, busy) in uses.iter_mut().zip(run.busy.to_array()) {
            *uses += executions * f64::from(busy);
        }
    }
    let span = uses.into_iter().fold(issued.max(1.0), f64::max);
    // Warps pile up behind a pipe in proportion to its load, and find it taken for half of its turns.
    let loads = uses.iter().map(|busy| busy / span);
    loads.map(|load| load * load / 2.0).sum::<f64>().min(0.5)
}

/// The work of each pipe that has any.
fn pipe_uses(program: &Program, gpu: &Gpu) -> BTreeMap<String, PipeUse> {
    let mut uses = [PipeUse::default(); Pipe::MOST];
    for (instruction, timing) in program.kernel.code.iter().zip(&program.timings) {
        let own = &mut uses[timing.pipe.index()];
        own.instructions = own.instructions.saturating_add(instruction.executions);
        own.operations = own.operations.saturating_add(match instruction.op {
            Op::Mma { macs } | Op::WarpgroupMma { macs, .. } => {
                instruction.executions.saturating_mul(2 * u64::from(macs))
            }
            _ => {
                instruction.thread_executions.saturating_mul(Opcode(&instruction.opcode).operations().into())
            }
        });
        uses[timing.holds.index()].busy_cycles += instruction.executions as f64 * timing.interval;
    }
    let named = gpu.pipe_names().into_iter().map(String::from).zip(uses);
    named.filter(|(_, used)| *used != PipeUse::default()).collect()
}

fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

/// Fills in the stacks and states of a result whose `cycles` are known, `launch` of them overhead.
pub(crate) fn account(result: &mut KernelResult, program: &Program, tally: &Tally, gpu: &Gpu, launch: u64) {
    let code = &program.kernel.code;
    let issued = total(code.iter().map(|instruction| instruction.executions));
    let mut stalls = tally.stalls;
    code.iter()
        .zip(&program.costs)
        .for_each(|(instruction, &cost)| add_fixed(&mut stalls, instruction, cost));
    result.pipes = pipe_uses(program, gpu);
    result.warp_states.selected = issued;
    for &cause in Cause::ALL {
        let state = cause.state(&mut result.warp_states);
        *state = state.saturating_add(stalls[cause as usize]);
    }

    let states = &mut result.warp_states;
    let ready = states.not_selected.saturating_add(states.math_pipe_throttle);
    // While an instruction holds the port every ready warp waits, and its own once its stall count is over.
    let held = |(instruction, cost): (&Instruction, &Cost)| {
        instruction.executions.saturating_mul(cost.conflict.into())
    };
    let conflicts = total(code.iter().zip(&program.costs).map(held));
    let unhidden = |(instruction, cost): (&Instruction, &Cost)| {
        instruction.executions.saturating_mul(cost.conflict.saturating_sub(cost.stall - 1).into())
    };
    let own = total(code.iter().zip(&program.costs).map(unhidden)).min(states.wait);
    let others = (ready as f64 * conflicts as f64 / (issued as f64 + conflicts as f64).max(1.0)) as u64;
    (states.wait, states.dispatch_stall) = (states.wait - own, own + others);
    states.math_pipe_throttle = ((ready - others) as f64 * throttled_share(program)) as u64;
    states.not_selected = ready - others - states.math_pipe_throttle;

    // Each time that a full queue has room, all the warps that wait for it are ready for a cycle.
    let passes = tally.l1.shared_wavefronts as f64 / tally.l1.shared_accesses.max(1) as f64;
    let shared_interval = (SUB_CORES as f64 * passes.max(1.0) * gpu.l1.wavefront_interval).max(1.0);
    let woken = (stalls[Cause::SharedQueue as usize] as f64 / shared_interval
        + stalls[Cause::UnitQueue as usize] as f64 / gpu.pipes.special_interval) as u64;
    let woken = woken.min(states.mio_throttle);
    (states.mio_throttle, states.not_selected) = (states.mio_throttle - woken, states.not_selected + woken);

    let (schedulers, active) = (f64::from(gpu.sm.count) * SUB_CORES as f64, (result.cycles - launch) as f64);
    let base = (issued as f64 / schedulers).min(active);
    let occupied = (tally.sub_core_cycles as f64 / schedulers).clamp(base, active);
    let waiting = total(stalls.into_iter()) - stalls[Cause::NotSelected as usize];
    let weight = if waiting == 0 { 0.0 } else { (occupied - base) / waiting as f64 };
    let stack_of = |base: f64, stalls: &Stalls| {
        let mut stack = CpiStack { base, ..CpiStack::default() };
        for &cause in Cause::ALL {
            cause
                .component(&mut stack)
                .into_iter()
                .for_each(|part| *part += stalls[cause as usize] as f64 * weight);
        }
        stack
    };
    let idle = active - base - waiting as f64 * weight;
    result.cpi_stack = CpiStack { idle: idle.max(0.0), launch: launch as f64, ..stack_of(base, &stalls) };
    for &cause in Cause::ALL {
        let level = cause.level(&mut result.memory_stalls);
        level.into_iter().for_each(|level| *level += stalls[cause as usize] as f64 * weight);
    }

    for (index, (run, blamed)) in (0..).zip(program.runs.iter().zip(&tally.blame)) {
        for (position, instruction) in program.instructions(index).iter().enumerate() {
            // A run's waits for pipes and for code are spread over it; the rest are its head's doing,
            // but for a taken branch, which is its last instruction.
            let mut own = if position == 0 { *blamed } else { Stalls::default() };
            for spread in [Cause::Pipe as usize, Cause::Fetch as usize] {
                own[spread] = (blamed[spread] + position as u64) / u64::from(run.instructions);
            }
            let last = position + 1 == usize::from(run.instructions);
            for closing in [Cause::Branch as usize, Cause::Drain as usize] {
                own[closing] = if last { blamed[closing] } else { 0 };
            }
            add_fixed(&mut own, instruction, program.costs[program.span(index).start + position]);
            result.instructions.push(InstructionResult {
                pc: instruction.pc,
                opcode: instruction.opcode.to_string(),
                line: (instruction.line != 0).then_some(instruction.line),
                executions: instruction.executions,
                cpi_stack: stack_of(base * instruction.executions as f64 / issued.max(1) as f64, &own),
                ..InstructionResult::default()
            });
        }
    }
}
