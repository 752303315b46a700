//! A kernel's static code, coalesced into runs and priced for one GPU.

#![allow(missing_docs)]

use std::ops::Range;

use super::message::Verb;
use super::sm::{HOLD, UNUSED};
use warpclock_gpu::Gpu;
use warpclock_trace::isa::{Access, Caching, Op, Opcode, Scope, Space, Transfer, Unit};
use warpclock_trace::{Instruction, Kernel};

/// The most instructions in a run.
const LONGEST_RUN: u32 = 48;
/// Code is fetched in lines of this many bytes.
pub const CODE_LINE_BYTES: u32 = 128;

/// The execution units of a sub-core that can be busy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pipe {
    Multiply,
    Alu,
    Fp64,
    Tensor,
    Special,
    /// Reads of special registers.
    Register,
    Constant,
    /// Never busy.
    None,
}

impl Pipe {
    pub const COUNT: usize = 8;
    /// The first so many can take instructions of fixed latency.
    pub const FIXED: usize = 4;
}

/// Times at the [`Pipe::FIXED`] pipes, 16 bits each, so that one addition sums them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Busy(u64);

impl Busy {
    #[inline(always)]
    pub fn at(self, pipe: usize) -> u64 {
        self.0 >> (16 * pipe) & 0xffff
    }
}

impl std::ops::AddAssign for Busy {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

/// What the first instruction of a run does, beyond taking an issue slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Head {
    Fixed,
    /// Queues for a unit, and raises counters until it has been through it.
    Unit {
        pipe: Pipe,
        interval: u8,
        latency: u16,
    },
    Constant,
    Shuffle,
    Texture,
    Shared,
    Load {
        local: bool,
        load: Load,
    },
    Write {
        local: bool,
        verb: Verb,
    },
    Generic {
        verb: Verb,
        caching: Caching,
    },
    Barrier {
        waits: bool,
    },
    /// Commits a group of asynchronous copies.
    Commit,
    GroupWait {
        remaining: u8,
    },
    Fence(Scope),
    InvalidateL1,
    Sleep,
    ClusterArrive,
    ClusterWait,
    Mbarrier,
    Bulk(Transfer),
    WarpgroupArrive,
    WarpgroupMma {
        commits: bool,
        cycles: u16,
    },
    WarpgroupWait {
        remaining: u8,
    },
}

impl Head {
    /// Whether it starts, or waits for, work that goes on behind its warp.
    pub fn is_asynchronous(self) -> bool {
        match self {
            Self::Load { load, .. } => load.copy,
            Self::Commit
            | Self::GroupWait { .. }
            | Self::ClusterArrive
            | Self::ClusterWait
            | Self::Mbarrier
            | Self::Bulk(_)
            | Self::WarpgroupMma { .. }
            | Self::WarpgroupWait { .. } => true,
            _ => false,
        }
    }
}

/// The variants of a global load.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    pub verb: Verb,
    pub caching: Caching,
    /// The data goes to shared memory, and the load belongs to the warp's next group.
    pub copy: bool,
}

/// One instruction of any kind, and the fixed-latency instructions after it that wait for nothing.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
pub struct Run {
    pub head: Head,
    /// Three of the warp's slots that it waits for; [`HOLD`] stands in for none.
    pub waits: [u8; 3],
    /// Any further counters that it waits for, as bits.
    pub more_waits: u8,
    /// The counters that it raises; [`UNUSED`] stands in for none.
    pub write: u8,
    pub read: u8,
    /// Its instructions, which is how long it takes the issue port.
    pub issues: u8,
    /// How long it takes its warp, when nothing is in the way.
    pub length: u16,
    /// The part of that which follows its last instruction's issue.
    pub tail: u16,
    /// How long it takes each fixed-latency pipe.
    pub busy: Busy,
    /// The line of code that holds its last instruction.
    pub code_line: u32,
}

const _: () = assert!(size_of::<Run>() == 32);

/// A kernel as the SMs execute it.
#[derive(Debug)]
pub struct Program {
    pub kernel: Kernel,
    pub runs: Vec<Run>,
    /// The index of each run's first instruction.
    firsts: Vec<u32>,
    /// Each stretch's runs.
    pub stretches: Vec<Range<u32>>,
    /// The address of each line of code that is executed, in lines.
    pub code_lines: Vec<u32>,
    /// For each fixed-latency pipe, the longest that one instruction takes it.
    pub intervals: [u64; Pipe::FIXED],
}

impl Program {
    pub fn new(kernel: Kernel, gpu: &Gpu, coalesce: bool) -> Self {
        let mut boundary = vec![!coalesce; kernel.code.len() + 1];
        for stretch in &kernel.stretches {
            boundary[stretch.first as usize] = true;
            boundary[(stretch.first + stretch.length) as usize] = true;
        }
        let (mut runs, mut firsts, mut code_lines) = (Vec::<Run>::new(), Vec::new(), Vec::new());
        let mut intervals = [0; Pipe::FIXED];
        let mut run_of = Vec::with_capacity(boundary.len());
        for (index, instruction) in kernel.code.iter().enumerate() {
            if code_lines.last() != Some(&(instruction.pc / CODE_LINE_BYTES)) {
                code_lines.push(instruction.pc / CODE_LINE_BYTES);
            }
            run_of.push(runs.len() as u32);
            let alone = Run::of(instruction, code_lines.len() as u32 - 1, gpu);
            intervals = std::array::from_fn(|pipe| intervals[pipe].max(alone.busy.at(pipe)));
            if boundary[index] || !runs.last_mut().is_some_and(|run| run.absorb(&alone)) {
                runs.push(alone);
                firsts.push(index as u32);
            }
        }
        run_of.push(runs.len() as u32);
        let stretches = (kernel.stretches.iter())
            .map(|stretch| run_of[stretch.first as usize]..run_of[(stretch.first + stretch.length) as usize])
            .collect();
        Self { kernel, runs, firsts, stretches, code_lines, intervals }
    }

    /// The instructions of a run.
    pub fn instructions(&self, run: usize) -> &[Instruction] {
        &self.kernel.code[self.firsts[run] as usize..][..usize::from(self.runs[run].issues)]
    }
}

/// The cycles from an instruction's issue to its warp's next.
pub fn stall_of(instruction: &Instruction) -> u16 {
    let control = instruction.control;
    u16::from(control.stall.max(1 + u8::from(control.yields)))
}

/// The further cycles for which the branch unit holds the warp.
pub fn resolution_of(instruction: &Instruction, gpu: &Gpu) -> u16 {
    let converges = instruction.op == Op::Compute(Unit::Branch) && Opcode(&instruction.opcode).converges();
    if converges { gpu.sm.convergence_latency.min(255) as u16 } else { 0 }
}

impl Run {
    fn of(instruction: &Instruction, code_line: u32, gpu: &Gpu) -> Self {
        let control = instruction.control;
        let mut more_waits = control.wait & 63;
        let waits = [(); 3].map(|()| {
            let slot = (more_waits.trailing_zeros() as u8).min(HOLD);
            more_waits &= more_waits.wrapping_sub(1);
            slot
        });
        let (head, pipe, interval) = price(instruction, gpu);
        let length = stall_of(instruction) + resolution_of(instruction, gpu);
        let busy = Busy(u64::from(interval.min(255)).unbounded_shl(16 * pipe as u32));
        Self {
            head,
            waits,
            more_waits,
            write: control.write.unwrap_or(UNUSED),
            read: control.read.unwrap_or(UNUSED),
            issues: 1,
            length,
            busy,
            tail: length,
            code_line,
        }
    }

    /// Appends a run of one instruction, if nothing is lost by that.
    fn absorb(&mut self, next: &Self) -> bool {
        let holds_warp = matches!(
            self.head,
            Head::Barrier { waits: true }
                | Head::GroupWait { .. }
                | Head::Fence(_)
                | Head::Sleep
                | Head::ClusterWait
                | Head::WarpgroupArrive
                | Head::WarpgroupWait { .. }
        ) || self.head == Head::Mbarrier && self.write == UNUSED;

        let fits = next.head == Head::Fixed
            && next.waits[0] == HOLD
            && !holds_warp
            && u32::from(self.issues) < LONGEST_RUN;
        if fits {
            self.issues += 1;
            self.length += next.length;
            self.tail = next.tail;
            self.busy += next.busy;
            self.code_line = next.code_line;
        }
        fits
    }
}

/// What an instruction does, and which fixed-latency pipe it takes for how long.
fn price(instruction: &Instruction, gpu: &Gpu) -> (Head, Pipe, u32) {
    let pipes = &gpu.pipes;
    let counted = instruction.control.write.or(instruction.control.read).is_some();
    let compute = |pipe, interval: u32, latency: u32| {
        if counted || pipe == Pipe::Special {
            let (interval, latency) = (interval.min(255) as u8, latency.min(u16::MAX.into()) as u16);
            (Head::Unit { pipe, interval, latency }, Pipe::None, 0)
        } else {
            (Head::Fixed, pipe, interval)
        }
    };
    let short = pipes.special_register_latency;
    let remaining = instruction.immediate.min(255) as u8;
    let head = match instruction.op {
        Op::Compute(unit) => {
            return match unit {
                // At one a cycle there is a second pipe, and only the issue port can be in the way.
                Unit::Fp32 if pipes.fp32_interval <= 1 => compute(Pipe::None, 0, short),
                Unit::Fp32 => compute(Pipe::Multiply, pipes.fp32_interval, short),
                Unit::Multiply => {
                    let passes = 1 + u32::from(Opcode(&instruction.opcode).is_wide_product());
                    compute(Pipe::Multiply, pipes.multiply_interval.saturating_mul(passes), short)
                }
                Unit::Alu => compute(Pipe::Alu, pipes.alu_interval, short),
                Unit::Fp64 => compute(Pipe::Fp64, pipes.fp64_interval, pipes.fp64_latency),
                Unit::Special => compute(Pipe::Special, pipes.special_interval, pipes.special_latency),

                Unit::SpecialRegister if counted => {
                    compute(Pipe::Register, pipes.special_register_interval, short)
                }
                Unit::Uniform | Unit::Branch | Unit::SpecialRegister | Unit::None => {
                    compute(Pipe::None, 0, short)
                }
            };
        }
        Op::Mma { macs } => {
            let interval = (f64::from(macs) / pipes.mma_macs_per_cycle).round().max(1.0) as u32;
            return compute(Pipe::Tensor, interval, interval.saturating_add(short));
        }
        Op::Memory(op) => {
            let verb = match (op.access, op.float) {
                (Access::Load | Access::Copy, _) if op.prefetch_sectors >= 4 => Verb::ReadAhead,
                (Access::Load | Access::Copy, _) => Verb::Read,
                (Access::Store, _) => Verb::Write,
                (Access::Reduce, false) => Verb::Reduce,
                (Access::Reduce, true) => Verb::ReduceFloat,
                (Access::Atomic, false) => Verb::Atomic,
                (Access::Atomic, true) => Verb::AtomicFloat,
            };
            let (local, caching) = (op.space == Space::Local, op.caching);
            match op.space {
                Space::Shared => Head::Shared,
                Space::Generic => Head::Generic { verb, caching },
                _ if verb.sends_data() => Head::Write { local, verb },
                _ => Head::Load { local, load: Load { verb, caching, copy: op.access == Access::Copy } },
            }
        }
        Op::WarpgroupMma { macs, commits } => {
            let cycles = (f64::from(macs) / pipes.warpgroup_macs_per_cycle).round().max(1.0) as u16;
            Head::WarpgroupMma { commits, cycles }
        }
        Op::Constant => Head::Constant,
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
        Op::Mbarrier | Op::AsyncStore => Head::Mbarrier,
        Op::Bulk(transfer) => Head::Bulk(transfer),
        Op::WarpgroupArrive => Head::WarpgroupArrive,
        Op::WarpgroupWait => Head::WarpgroupWait { remaining },
    };
    (head, Pipe::None, 0)
}
