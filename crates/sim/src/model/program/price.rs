//! What one instruction does and costs on one GPU.

use warpclock_gpu::layout::SUB_CORES;
use warpclock_gpu::{Gpu, Pipe, Timing};
use warpclock_trace::Instruction;
use warpclock_trace::isa::{Access, Caching, MemoryOp, Op, Opcode, Space, Unit};
use warpclock_trace::stream::{LINE_BYTES, SECTOR_BYTES};

use super::run::{Busy, Form, Global, HOLD, Head, Registers, Run, UNUSED, UnitUse};
use crate::model::message::Verb;

/// The cycles that an instruction always costs its warp.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cost {
    /// From its issue to its warp's next.
    pub stall: u32,
    /// The further cycles for which the branch unit holds the warp.
    pub resolution: u32,
    /// The further cycles for which it holds the issue port, for its operands or its pipe.
    pub conflict: u32,
}

impl Cost {
    /// A run's time at the port must fit in a byte.
    pub const LONGEST_CONFLICT: u32 = 4;

    /// As the control bits have it.
    pub fn compiled(instruction: &Instruction, gpu: &Gpu) -> Self {
        let control = instruction.control;
        let converges =
            instruction.op == Op::Compute(Unit::Branch) && Opcode(&instruction.opcode).converges();
        Self {
            stall: control.stall.max(1 + u8::from(control.yields)).into(),
            resolution: if converges { gpu.sm.convergence_latency } else { 0 },
            conflict: 0,
        }
    }
}

pub(super) fn unit_use(timing: &Timing, latency: u32) -> UnitUse {
    let latency = timing.latency.unwrap_or(latency).min(u16::MAX.into()) as u16;
    UnitUse { pipe: timing.holds, latency, interval: timing.interval as f32 }
}

/// A run of one instruction.
pub(super) fn alone(
    instruction: &Instruction,
    timing: &Timing,
    cost: Cost,
    code_line: u32,
    gpu: &Gpu,
) -> Run {
    let control = instruction.control;
    let emptied = awaited_counter(instruction).filter(|_| instruction.immediate == 0);
    let mut more_waits = (control.wait | emptied.map_or(0, |counter| 1 << counter)) & ((1 << HOLD) - 1);
    let waits = more_waits | 1 << HOLD;
    let first_waits = [(); 2].map(|()| {
        let entry = (more_waits.trailing_zeros() as u8).min(HOLD);
        more_waits &= more_waits.wrapping_sub(1);
        entry
    });
    let (head, mut busy) = (head(instruction, timing, gpu), [0.0; Pipe::FIXED]);
    // At one a cycle, only the issue port can be in the way.
    let can_throttle = head == Head::Fixed && (timing.interval > 1.0 || timing.holds != Pipe::FP32);
    if let Some(busy) = busy.get_mut(timing.holds.index()).filter(|_| can_throttle) {
        *busy = timing.interval as f32;
    }
    let length = cost.stall.max(1 + cost.conflict) + cost.resolution;
    Run {
        head,
        length,
        tail: length.min(u16::MAX.into()) as u16,
        waits,
        first_waits,
        more_waits,
        write: control.write.unwrap_or(UNUSED),
        read: control.read.unwrap_or(UNUSED),
        instructions: 1,
        port: 1 + cost.conflict as u8,
        pc_units: (instruction.pc / 8) as u16,
        code_line,
        busy: Busy::from(busy),
    }
}

/// The counter that a `DEPBAR` is known to wait on.
pub(super) fn awaited_counter(instruction: &Instruction) -> Option<u8> {
    (instruction.op == Op::CounterWait && instruction.operands.is_some())
        .then_some(instruction.counter % HOLD)
}

/// Whether the compiler waits for its result on a counter, and not by stall counts.
pub(super) fn is_counted(instruction: &Instruction) -> bool {
    instruction.control.write.or(instruction.control.read).is_some()
}

fn head(instruction: &Instruction, timing: &Timing, gpu: &Gpu) -> Head {
    let remaining = instruction.immediate.min(255) as u8;
    match instruction.op {
        // A trace has no lanes for these, so a predicate is taken to hold unless it never does.
        Op::Compute(_) if &*instruction.opcode == "PREEXIT" && instruction.thread_executions > 0 => {
            Head::LaunchDependents
        }
        Op::Compute(_) if &*instruction.opcode == "ACQBULK" && instruction.thread_executions > 0 => {
            Head::AwaitPrimary
        }
        Op::Compute(_) | Op::Mma { .. } => {
            // An uncounted read of a special register is that of the clock, which takes no trip.
            let is_idle = timing.holds == Pipe::SPECIAL_REGISTER && !timing.described;
            match (is_counted(instruction), timing.holds.index() < Pipe::FIXED) {
                (false, true) => Head::Fixed,
                (false, false) if is_idle => Head::Fixed,
                _ => Head::Unit(unit_use(timing, gpu.pipes.special_register_latency)),
            }
        }
        Op::Memory(op) => {
            let (verb, local) = (verb(op, gpu), op.space == Space::Local);
            let registers = registers(instruction, op, gpu);
            let global = Global {
                verb,
                caching: op.caching,
                local,
                copy: op.access == Access::Copy,
                commits: false,
                registers,
                form: Form::General,
                previews: 0,
            };
            match op.space {
                Space::Shared => Head::Shared(registers),
                Space::Generic => Head::Generic(global),
                _ if verb.sends_data() => Head::Write(global),
                _ => Head::Load(global),
            }
        }
        Op::WarpgroupMma { .. } if Opcode(&instruction.opcode).is_tensor_memory_product() => {
            let turn = unit_use(&Timing { interval: timing.interval / SUB_CORES as f64, ..*timing }, 0);
            Head::WarpgroupMma {
                commits: false,
                whole_sm: true,
                wavefronts: tile_wavefronts(instruction),
                turn,
            }
        }
        Op::WarpgroupMma { commits, .. } => Head::WarpgroupMma {
            commits,
            whole_sm: false,
            wavefronts: operand_wavefronts(instruction),
            turn: unit_use(&Timing { interval: timing.interval + gpu.pipes.product_gap, ..*timing }, 0),
        },
        Op::Constant => {
            // Lanes with different addresses are served one after another.
            let passes = instruction
                .constant
                .map_or(1.0, |reads| reads.addresses as f64 / instruction.executions.max(1) as f64);
            Head::Constant {
                interval: (timing.interval * passes.max(1.0)) as f32,
                replays: (timing.interval * (passes - 1.0)).round() as u16,
            }
        }
        Op::Shuffle => Head::Shuffle,
        Op::Texture => Head::Texture,
        Op::CopyCommit | Op::BulkCommit => Head::Commit,
        Op::CounterWait => Head::GroupWait { remaining },
        Op::Barrier { waits } => Head::Barrier { waits },
        Op::Fence(scope) => Head::Fence(scope),
        Op::InvalidateL1 => Head::InvalidateL1,
        Op::Sleep => Head::Sleep,
        Op::ClusterArrive => Head::ClusterArrive,
        Op::ClusterWait => Head::ClusterWait,
        Op::Mbarrier | Op::AsyncStore => {
            Head::Mbarrier { after_products: Opcode(&instruction.opcode).mnemonic() == "UTCBAR" }
        }
        Op::Bulk(transfer) => Head::Bulk(transfer),
        Op::WarpgroupArrive => Head::WarpgroupArrive,
        Op::WarpgroupWait => Head::WarpgroupWait { remaining },
    }
}

/// A warp's quarter of the rows that a warpgroup product reads from shared memory: one of 32 bytes for each
/// column of the result, and one for each of its rows unless those come from registers.
fn operand_wavefronts(instruction: &Instruction) -> u8 {
    let Some([m, n, _]) = Opcode(&instruction.opcode).matrix_shape() else { return 0 };
    let from_registers =
        instruction.sources.iter().flatten().any(|&source| Some(source) != instruction.destination);
    let rows = u64::from(n) + if from_registers { 0 } else { m.into() };
    (rows * SECTOR_BYTES / LINE_BYTES / SUB_CORES as u64) as u8
}

/// The same for all of a product in tensor memory. Its first factor may be there too, and a pair of SMs share
/// the second.
fn tile_wavefronts(instruction: &Instruction) -> u8 {
    let opcode = Opcode(&instruction.opcode);
    let [m, n, _] = opcode.tile();
    let is_resident = instruction.operands.as_deref().is_some_and(|operands| operands.starts_with("tmem"));
    let rows = (n >> u32::from(opcode.has("2CTA"))) + if is_resident { 0 } else { m };
    (u64::from(rows) * SECTOR_BYTES / LINE_BYTES) as u8
}

/// An address is one register, or two if it is global. A copy has one of each.
fn registers(instruction: &Instruction, op: MemoryOp, gpu: &Gpu) -> Registers {
    let words = Opcode(&instruction.opcode).matrices().unwrap_or(op.bytes.div_ceil(4));
    let address = if matches!(op.space, Space::Shared | Space::Local) { 1 } else { 2 };
    let (sent, returned) = match op.access {
        Access::Load => (0, words),
        Access::Copy => (1, 0),
        Access::Store | Access::Reduce => (words, 0),
        Access::Atomic => (words, words),
    };
    let (sources, interval) = (u32::from(address + sent), gpu.l1.operand_interval);
    let lanes = instruction.thread_executions as f64 / instruction.executions.max(1) as f64;
    let readout = (f64::from(returned) * lanes / 32.0).ceil().max(1.0) as u32 - 1;
    let narrow = |cycles: u32| cycles.min(u8::MAX.into()) as u8;
    Registers {
        entry: narrow((sources * interval).saturating_sub(gpu.l1.issue_interval)),
        sources: narrow((sources - 1) * interval),
        result: narrow(readout * gpu.l1.return_interval),
    }
}

fn verb(op: MemoryOp, gpu: &Gpu) -> Verb {
    match (op.access, op.float) {
        (Access::Load, _) if op.caching == Caching::Bypass && !gpu.l2.coherent_copies => Verb::ReadHome,
        (Access::Load | Access::Copy, _) if op.prefetch_sectors >= 4 => Verb::ReadAhead,
        (Access::Load | Access::Copy, _) => Verb::Read,
        (Access::Store, _) => Verb::Write,
        (Access::Reduce, false) => Verb::Reduce,
        (Access::Reduce, true) => Verb::ReduceFloat,
        (Access::Atomic, false) => Verb::Atomic,
        (Access::Atomic, true) => Verb::AtomicFloat,
    }
}
