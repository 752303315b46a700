//! Stall counts: each instruction issues once its fixed-latency sources are ready and its pipe is free.
//!
//! The distances are the smallest that NVIDIA's compiler leaves between such instructions in its listings.

use super::Flow;
use super::counters::is_variable;
use super::effects::{Effects, PREDICATE, SLOTS, carry_source};
use crate::build::site::{Register, Site};
use crate::isa::{Access, Control, Op, Unit};

const LONGEST_STALL: u64 = 15;
/// Cycles from a comparison to a branch on it, and from any result to a change of function or of lanes.
const BRANCH_DISTANCE: u64 = 13;
const DRAIN_DISTANCE: u64 = 7;
/// A counter is raised a cycle late, so a wait on it cannot come straight after.
const COUNTER_DISTANCE: u64 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pipe {
    Fma,
    Alu,
    Fp64,
    Special,
    Uniform,
    Tensor,
    Memory,
    Constant,
    Other,
}

struct Timing {
    pipe: Pipe,
    /// Cycles until the pipe takes another instruction.
    interval: u64,
    /// Cycles until an instruction on the same pipe can use the result. Other pipes take one more.
    latency: u64,
    /// The least stall count.
    stall: u64,
}

fn timing(site: &Site, op: Op, architecture: u32) -> Timing {
    let opcode = site.opcode();
    let on = |pipe, interval, latency| Timing { pipe, interval, latency, stall: 1 };
    let stalling = |stall| Timing { stall, ..on(Pipe::Other, 1, 1) };
    match op {
        // Before Volta every pipe was a whole warp wide, and none forwarded faster than another.
        Op::Compute(Unit::Fp32 | Unit::Multiply | Unit::Alu) if architecture < 70 => on(Pipe::Alu, 1, 6),
        Op::Compute(Unit::Fp32) => on(Pipe::Fma, if architecture <= 80 { 2 } else { 1 }, 4),
        Op::Compute(Unit::Multiply) if opcode.0.starts_with("HFMA2.MMA") => on(Pipe::Other, 1, 9),
        Op::Compute(Unit::Multiply) if opcode.0.starts_with('H') => on(Pipe::Fma, 2, 5),
        Op::Compute(Unit::Multiply) if opcode.has_any(&["WIDE", "HI"]) => on(Pipe::Fma, 4, 4),
        Op::Compute(Unit::Multiply) => on(Pipe::Fma, 2, 4),
        Op::Compute(Unit::Alu) => on(Pipe::Alu, 2, 4),
        Op::Compute(Unit::Fp64) => on(Pipe::Fp64, 2, 8),
        Op::Compute(Unit::Special) => on(Pipe::Special, 8, 0),
        Op::Compute(Unit::Uniform) if opcode.mnemonic() == "R2UR" => on(Pipe::Alu, 2, 10),
        Op::Compute(Unit::Uniform) => on(Pipe::Uniform, 2, 4),
        Op::Compute(Unit::Branch) if matches!(opcode.mnemonic(), "BSSY" | "SSY" | "ENDCOLLECTIVE") => {
            stalling(1)
        }
        Op::Compute(Unit::Branch) => stalling(5),
        Op::Mma { macs } => {
            on(Pipe::Tensor, u64::from(macs / 320).clamp(2, 8), 16 + u64::from(macs / 256).min(16))
        }
        Op::WarpgroupMma { macs, .. } => on(Pipe::Tensor, u64::from(macs / 2730).clamp(4, 12), 0),
        // A load into the zero register only keeps two others apart, and is never executed.
        Op::Memory(memory)
            if memory.access == Access::Load && site.destinations == [Register::General(u8::MAX)] =>
        {
            stalling(1)
        }
        Op::Memory(_) | Op::Shuffle | Op::Texture => on(Pipe::Memory, 4, 0),
        Op::Barrier { .. } | Op::Fence(_) => on(Pipe::Memory, 6, 0),
        Op::Constant => on(Pipe::Constant, 8, 0),
        Op::Compute(_) if opcode.mnemonic() == "S2UR" => on(Pipe::Constant, 8, 0),
        Op::CounterWait => stalling(4),
        Op::WarpgroupArrive => stalling(6),
        _ => stalling(1),
    }
}

/// The last writer of a register.
#[derive(Clone, Copy)]
struct Written {
    issued: u64,
    latency: u64,
    pipe: Pipe,
}

pub(super) fn assign(
    code: &[&Site],
    effects: &[Effects],
    flow: &Flow,
    architecture: u32,
    controls: &mut [Control],
) {
    let mut written: [Option<Written>; SLOTS] = [None; SLOTS];
    let mut pipe_free = [0; Pipe::Other as usize + 1];
    // When the last instruction issued, its least stall, and when the last result will have drained.
    let (mut now, mut least, mut drained) = (0, 0, 0);
    for (index, (site, effects)) in code.iter().zip(effects).enumerate() {
        let timing = timing(site, effects.op, architecture);
        let is_branch = effects.op == Op::Compute(Unit::Branch);
        let mut issue = (now + least).max(pipe_free[timing.pipe as usize]);
        for slot in effects.reads.iter().chain(carry_source(site)) {
            let Some(writer) = written[slot] else { continue };
            let distance = match timing.pipe {
                _ if is_branch && slot >= PREDICATE => BRANCH_DISTANCE,
                pipe => writer.latency + u64::from(pipe != writer.pipe && pipe != Pipe::Special),
            };
            issue = issue.max(writer.issued + distance);
        }
        if matches!(site.opcode().mnemonic(), "BSYNC" | "CALL" | "RET" | "WARPSYNC") {
            issue = issue.max(drained);
        }
        match index.checked_sub(1).filter(|&previous| flow.falls_through[previous]) {
            Some(previous) => {
                let raised = [controls[previous].write, controls[previous].read].into_iter().flatten();
                if raised.into_iter().any(|counter| controls[index].wait >> counter & 1 != 0) {
                    issue = issue.max(now + COUNTER_DISTANCE);
                }
                controls[previous].stall = (issue - now).min(LONGEST_STALL) as u8;
                // For a longer wait the compiler has put in an instruction that can stall for the rest.
                if let Some(earlier) = previous.checked_sub(1).map(|earlier| &mut controls[earlier].stall) {
                    let rest = (issue - now).saturating_sub(LONGEST_STALL);
                    *earlier = (u64::from(*earlier) + rest).min(LONGEST_STALL) as u8;
                }
                controls[previous].yields = issue - now > least.max(2);
            }
            // Only a jump leads here, and it takes longer than any result.
            None => issue += 2 * LONGEST_STALL,
        }
        let result = (!is_variable(effects.op)).then_some(Written {
            issued: issue,
            latency: timing.latency,
            pipe: timing.pipe,
        });
        effects.writes.iter().for_each(|slot| written[slot] = result);
        if result.is_some() && !effects.writes.is_empty() {
            drained = issue + DRAIN_DISTANCE;
        }
        pipe_free[timing.pipe as usize] = issue + timing.interval;
        controls[index].stall = timing.stall as u8;
        (now, least) = (issue, timing.stall);
    }
}
