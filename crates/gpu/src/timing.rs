//! Which pipe an instruction takes, and for how long. Every model gets its rates from here.

use warpclock_trace::isa::{Format, Op, Opcode, Unit};

use crate::Gpu;
use crate::layout::SUB_CORES;

/// The rows of tensor memory.
const TILE_ROWS: u32 = 128;

/// An execution unit of a sub-core: a built-in one, or one that the description adds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pipe(u8);

macro_rules! pipes {
    ($($(#[$doc:meta])* $constant:ident = $index:literal, $name:literal;)*) => {
        impl Pipe {
            $($(#[$doc])* pub const $constant: Self = Self($index);)*
            const NAMES: &[&str] = &[$($name),*];
        }
    };
}

pipes! {
    /// FP32 multiply-add.
    FP32 = 0, "fp32";
    /// Integer multiply-add.
    MULTIPLY = 1, "multiply";
    /// Integer addition, logic and moves.
    ALU = 2, "alu";
    /// Double precision.
    FP64 = 3, "fp64";
    /// Matrix products.
    TENSOR = 4, "tensor";
    /// Packed FP16.
    HALF = 5, "half";
    /// The uniform datapath.
    UNIFORM = 6, "uniform";
    /// Branches, barriers, and all else that needs no more than its issue slot.
    CONTROL = 7, "control";
    /// Transcendentals and conversions.
    SPECIAL = 8, "special";
    /// Reads of special registers.
    SPECIAL_REGISTER = 9, "special_register";
    /// Constant loads.
    CONSTANT = 10, "constant";
    /// Loads, stores, atomics, shuffles and copies, which the keys of `l1` and `tma` time.
    MEMORY = 11, "memory";
}

impl Pipe {
    /// The first so many can take instructions whose latency the compiler has allowed for.
    pub const FIXED: usize = 8;
    /// The most pipes that a sub-core can have.
    pub const MOST: usize = 24;

    /// Whether a pipe of this name is not one that a description adds.
    pub fn is_built_in(name: &str) -> bool {
        Self::NAMES.contains(&name)
    }

    /// A number below [`Pipe::MOST`].
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// What one warp instruction costs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    /// The pipe whose work it is.
    pub pipe: Pipe,
    /// The pipe that it holds. Most GPUs have one datapath for several kinds of work.
    pub holds: Pipe,
    /// The cycles for which it holds that, summed over the sub-cores that it takes; 0 if nothing
    /// but the issue port limits it.
    pub interval: f64,
    /// From its turn at the pipe to its result, if the description gives that. Otherwise the
    /// compiler's stall counts, or the keys of the memory system, decide.
    pub latency: Option<u32>,
    /// An `opcode` key has changed it.
    pub described: bool,
}

impl Gpu {
    /// The timing of an opcode, given with its suffixes, whose class is `op`.
    pub fn timing(&self, opcode: &str, op: Op) -> Timing {
        let mut timing = self.class_timing(Opcode(opcode), op);
        let setting = |field| self.opcode.setting(Opcode(opcode), field);
        if let Some(pipe) = setting("pipe").and_then(|value| self.pipe_named(value.word()?)) {
            let own = self.unit_timing(pipe);
            timing = Timing { latency: own.latency.or(timing.latency), described: true, ..own };
        }
        if let Some(interval) = setting("interval").and_then(|value| value.number()) {
            (timing.interval, timing.described) = (interval, true);
        }
        if let Some(latency) = setting("latency").and_then(|value| value.number()) {
            (timing.latency, timing.described) = (Some(latency as u32), true);
        }
        timing
    }

    /// The names of its pipes, by [`Pipe::index`]: the built-in ones, then those that `opcode` keys name.
    pub fn pipe_names(&self) -> Vec<&str> {
        let mut names = Pipe::NAMES.to_vec();
        for name in self.opcode.pipes() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    fn pipe_named(&self, name: &str) -> Option<Pipe> {
        let index = self.pipe_names().iter().position(|&known| known == name)?;
        (index < Pipe::MOST).then_some(Pipe(index as u8))
    }

    /// The timing of a pipe's ordinary instruction.
    pub fn unit_timing(&self, pipe: Pipe) -> Timing {
        let pipes = &self.pipes;
        let (holds, interval, latency) = match pipe {
            // With 16 lanes or fewer, FP32 has no datapath beside the multiplier's.
            Pipe::FP32 if pipes.fp32_interval >= 2.0 => (Pipe::MULTIPLY, pipes.fp32_interval, None),
            Pipe::FP32 => (pipe, pipes.fp32_interval, None),
            Pipe::MULTIPLY => (pipe, pipes.multiply_interval, None),
            Pipe::HALF => (Pipe::MULTIPLY, pipes.multiply_interval, None),
            Pipe::ALU => (pipe, pipes.alu_interval, None),
            Pipe::FP64 => (pipe, pipes.fp64_interval, Some(pipes.fp64_latency)),
            Pipe::SPECIAL => (pipe, pipes.special_interval, Some(pipes.special_latency)),
            Pipe::SPECIAL_REGISTER => {
                (pipe, pipes.special_register_interval, Some(pipes.special_register_latency))
            }
            Pipe::CONSTANT => (pipe, self.fetch.constant_interval.into(), None),
            Pipe::UNIFORM | Pipe::CONTROL | Pipe::MEMORY => (pipe, 0.0, None),
            _ => (pipe, 1.0, None),
        };
        Timing { pipe, holds, interval, latency, described: false }
    }

    fn class_timing(&self, opcode: Opcode, op: Op) -> Timing {
        let pipe = match op {
            Op::Compute(Unit::Fp32) => Pipe::FP32,
            Op::Compute(Unit::Multiply) if opcode.mnemonic().starts_with('H') => Pipe::HALF,
            Op::Compute(Unit::Multiply) if opcode.mnemonic().starts_with('F') => {
                // A packed pair takes the FP32 lanes twice.
                let single = self.unit_timing(Pipe::FP32);
                return Timing { interval: 2.0 * single.interval, ..single };
            }
            Op::Compute(Unit::Multiply) => Pipe::MULTIPLY,
            Op::Compute(Unit::Alu) => Pipe::ALU,
            Op::Compute(Unit::Fp64) => Pipe::FP64,
            Op::Compute(Unit::Special) => Pipe::SPECIAL,
            Op::Compute(Unit::SpecialRegister) => Pipe::SPECIAL_REGISTER,
            Op::Compute(Unit::Uniform) => Pipe::UNIFORM,
            Op::Mma { macs } => return self.product_timing(opcode, macs, false),
            Op::WarpgroupMma { macs, .. } => return self.product_timing(opcode, macs, true),
            Op::Constant => Pipe::CONSTANT,
            Op::Memory(_) | Op::Shuffle | Op::Texture | Op::Bulk(_) | Op::AsyncStore => Pipe::MEMORY,
            _ => Pipe::CONTROL,
        };
        let timing = self.unit_timing(pipe);
        match pipe {
            Pipe::MULTIPLY if opcode.is_wide_product() => {
                Timing { interval: 2.0 * timing.interval, ..timing }
            }
            Pipe::HALF if opcode.has("MMA") && self.pipes.half_on_tensor => {
                Timing { holds: Pipe::TENSOR, ..timing }
            }
            _ => timing,
        }
    }

    fn product_timing(&self, opcode: Opcode, macs: u32, warpgroup: bool) -> Timing {
        let pipes = &self.pipes;
        let fp16 = if warpgroup { pipes.warpgroup_macs_per_cycle } else { pipes.mma_macs_per_cycle };
        let sums = if opcode.has_fp32_sums() { pipes.fp32_sum_rate } else { 1.0 };
        let (holds, rate) = match opcode.product_format() {
            Format::Fp64 if pipes.fp64_macs_per_cycle > 0.0 => (Pipe::TENSOR, pipes.fp64_macs_per_cycle),
            Format::Fp64 => (Pipe::FP64, 32.0 / pipes.fp64_interval),
            Format::Tf32 => (Pipe::TENSOR, fp16 * pipes.tf32_rate),
            Format::Fp16 => (Pipe::TENSOR, fp16 * sums),
            Format::Fp8 => (Pipe::TENSOR, fp16 * pipes.fp8_rate * sums),
            Format::Fp4 => (Pipe::TENSOR, fp16 * pipes.fp4_rate),
            Format::Int8 => (Pipe::TENSOR, fp16 * pipes.int8_rate),
            Format::Int4 => (Pipe::TENSOR, fp16 * pipes.int4_rate),
            Format::Binary => (Pipe::TENSOR, fp16 * pipes.binary_rate),
        };
        // A tile in tensor memory is spread over the sub-cores by its rows, and a short one leaves some idle.
        let (sub_cores, used) = match opcode.is_tensor_memory_product() {
            true => {
                (SUB_CORES as f64, f64::from(opcode.tile()[0].clamp(1, TILE_ROWS)) / f64::from(TILE_ROWS))
            }
            false => (1.0, 1.0),
        };
        let interval = f64::from(macs) / rate / used;
        let after = if warpgroup { pipes.tensor_latency } else { pipes.mma_latency };
        let latency = Some(((interval / sub_cores).round() as u32).saturating_add(after));
        Timing { pipe: Pipe::TENSOR, holds, interval, latency, described: false }
    }
}
