//! What an instruction reads and writes, including what traces leave out.
//!
//! A trace names only the first register of a wide operand, takes the first operand for the destination
//! whatever it is, and has no predicates; before version 6 it has no uniform registers either. Each kind
//! of hidden register is treated as one, so that a reader depends on the latest writer.

use super::Flow;
use crate::build::site::{Register, Site};
use crate::isa::{Access, Op, Opcode, Space, Unit};

const ZERO: u8 = 255;
const UNIFORM: usize = 256;
/// The uniform registers that are not zero on any generation.
const UNIFORM_REGISTERS: u8 = 63;
/// A comparison's result.
pub(super) const PREDICATE: usize = 320;
const UNIFORM_PREDICATE: usize = 321;
const HIDDEN_UNIFORM: usize = 322;
/// The outcome of a wait on an mbarrier, and the completion of a proxy fence.
const PHASE: usize = 323;
const FENCE: usize = 324;
pub(super) const SLOTS: usize = 384;

/// A set of registers of all kinds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Slots([u64; SLOTS / 64]);

impl Slots {
    fn add(&mut self, slot: usize) {
        self.0[slot / 64] |= 1 << (slot % 64);
    }

    fn add_if(&mut self, slot: usize, condition: bool) {
        self.0[slot / 64] |= u64::from(condition) << (slot % 64);
    }

    fn add_register(&mut self, register: Register, width: u32) {
        let (base, first, end) = match register {
            Register::General(number) => (0, number, ZERO),
            Register::Uniform(number) => (UNIFORM, number, UNIFORM_REGISTERS),
            Register::Predicate(_) | Register::UniformPredicate(_) => return,
        };
        (first..end).take(width as usize).for_each(|number| self.add(base + usize::from(number)));
    }

    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |common, (a, b)| common | a & b) != 0
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The general and uniform registers alone.
    pub fn named(mut self) -> Self {
        self.0[PREDICATE / 64] = 0;
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| 64 * index + rest.trailing_zeros() as usize)
        })
    }
}

pub(super) struct Effects {
    pub op: Op,
    pub reads: Slots,
    pub writes: Slots,
}

/// The upper half of a 64-bit sum needs the carry of whatever wrote the register below its own.
pub(super) fn carry_source(site: &Site) -> Option<usize> {
    match site.destinations[..] {
        [Register::General(upper)] if upper % 2 == 1 && site.opcode().has("X") => {
            Some(usize::from(upper) - 1)
        }
        _ => None,
    }
}

pub(super) fn names_uniform_register(site: &Site) -> bool {
    // `SYNCS.EXCH` has them even in traces that show no others.
    site.op() == Op::Compute(Unit::Uniform) && !site.destinations.is_empty()
}

impl Effects {
    pub fn of(site: &Site, shows_uniform: bool) -> Self {
        let (op, opcode) = (site.op(), site.opcode());
        let mut effects = Self { op, reads: Slots::default(), writes: Slots::default() };
        let operands = [&site.destinations[..], &site.sources].concat();
        let (destinations, sources) = operands.split_at(site.results().min(operands.len()));
        for &register in destinations {
            effects.writes.add_register(register, result_width(op, opcode));
        }
        for (index, &register) in sources.iter().enumerate() {
            effects.reads.add_register(register, source_width(op, opcode, index, sources.len()));
        }
        effects.add_predicates(site);
        if !shows_uniform {
            effects.add_uniforms(site);
        }
        effects
    }

    fn add_predicates(&mut self, site: &Site) {
        let (opcode, mnemonic) = (site.opcode(), site.opcode().mnemonic());
        let uniform = self.op == Op::Compute(Unit::Uniform);
        let name = if uniform { mnemonic.strip_prefix('U').unwrap_or(mnemonic) } else { mnemonic };
        let predicate = if uniform { UNIFORM_PREDICATE } else { PREDICATE };
        let compares =
            name.ends_with("SETP") || matches!(name, "PLOP3" | "R2P" | "FCHK" | "HSETP2" | "ELECT");
        let tests = name == "LOP3" && site.destinations.is_empty() && !uniform;
        let jumps = matches!(name, "BRA" | "EXIT" | "BREAK");
        self.writes.add_if(predicate, compares || tests);
        self.reads.add_if(predicate, matches!(name, "SEL" | "FSEL" | "PLOP3" | "VOTE") || opcode.has("EX"));
        self.reads.add_if(if opcode.has("U") { UNIFORM_PREDICATE } else { PREDICATE }, jumps);
        // Only a branch can act on a wait, and until it has, nothing relies on the phase.
        self.writes.add_if(PHASE, opcode.has("PHASECHK"));
        self.reads.add_if(PHASE, jumps || name == "NANOSLEEP");
        self.writes.add_if(FENCE, name == "FENCE");
        self.reads.add_if(FENCE, matches!(self.op, Op::Bulk(_) | Op::Mbarrier | Op::Barrier { .. }));
    }

    /// Constants and moves start chains of uniform instructions, which are interleaved too freely to guess.
    /// What can be told is that a value from the vector side or from a special register is needed soon.
    fn add_uniforms(&mut self, site: &Site) {
        let mnemonic = site.opcode().mnemonic();
        let computes = self.op == Op::Compute(Unit::Uniform) && !matches!(mnemonic, "ULDC" | "UMOV" | "R2UR");
        self.writes.add_if(HIDDEN_UNIFORM, matches!(mnemonic, "S2UR" | "R2UR" | "LDCU"));
        self.reads
            .add_if(HIDDEN_UNIFORM, computes || matches!(self.op, Op::Bulk(_) | Op::WarpgroupMma { .. }));
    }
}

/// Traces omit the register that indexes a constant load. A recent result that nothing else seems to read
/// must be for such a load.
pub(super) fn guess_constant_indices(all: &mut [Effects], flow: &Flow) {
    const REACH: usize = 12;
    for load in 0..all.len() {
        if all[load].op != Op::Constant || !all[load].reads.is_empty() {
            continue;
        }
        let before = (0..load).rev().take(REACH).take_while(|&index| flow.falls_through[index]);
        let is_unread = |producer: usize| {
            let result = all[producer].writes.named();
            let mut later =
                (producer + 1..all.len()).take(4 * REACH).take_while(|&index| flow.falls_through[index - 1]);
            let next_use =
                later.find(|&index| all[index].reads.meets(&result) || all[index].writes.meets(&result));
            next_use.is_some_and(|index| index >= load && !all[index].reads.meets(&result))
        };
        if let Some(producer) = before.into_iter().find(|&index| is_unread(index)) {
            all[load].reads = all[producer].writes.named();
        }
    }
}

fn registers(bytes: u8) -> u32 {
    u32::from(bytes).div_ceil(4)
}

/// Registers for one lane's data.
fn data_width(opcode: Opcode) -> u32 {
    opcode.matrices().map_or(registers(opcode.access_bytes()), u32::from)
}

/// Registers for the A, B and C tiles of a warp's matrix product.
fn tile_widths(opcode: Opcode) -> [u32; 3] {
    let [m, n, k] = opcode.matrix_shape().unwrap_or([16, 8, 16]);
    let (input_bits, result_bits) = match opcode.mnemonic() {
        "DMMA" => (64, 64),
        "HMMA" if [m, n, k] == [8, 8, 4] => return [2; 3],
        "HMMA" if opcode.has("TF32") => (32, 32),
        "HMMA" => (16, if opcode.has("F32") { 32 } else { 16 }),
        "BMMA" => (1, 32),
        _ => (8, 32),
    };
    [m * k * input_bits, n * k * input_bits, m * n * result_bits].map(|bits| bits.div_ceil(32 * 32))
}

/// Whether a conversion's result, then its source, has 64 bits.
fn wide_conversion(opcode: Opcode) -> [bool; 2] {
    let (float, integer) = (opcode.has("F64"), opcode.has_any(&["S64", "U64"]));
    match opcode.mnemonic() {
        "I2F" => [float, integer],
        "F2I" => [integer, float],
        "F2F" => [opcode.suffixes().next() == Some("F64"), opcode.suffixes().nth(1) == Some("F64")],
        _ => [float; 2],
    }
}

/// How many registers an opcode's operands span.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Widths {
    result: u8,
    /// Each source if there are several, and one that is alone.
    sources: [u8; 4],
    lone_source: u8,
}

impl Widths {
    pub fn of(op: Op, opcode: Opcode) -> Self {
        let small = |width: u32| width.try_into().unwrap_or(u8::MAX);
        let source = |slot, sources| small(source_width(op, opcode, slot, sources));
        let (result, sources) = (small(result_width(op, opcode)), [0, 1, 2, 3].map(|slot| source(slot, 2)));
        Self { result, sources, lone_source: source(0, 1) }
    }

    /// Those of the result and of each source.
    pub fn with(self, has_several_sources: bool) -> (u32, [u32; 4]) {
        let mut sources = self.sources;
        sources[0] = if has_several_sources { sources[0] } else { self.lone_source };
        (self.result.into(), sources.map(u32::from))
    }
}

fn result_width(op: Op, opcode: Opcode) -> u32 {
    match op {
        Op::Memory(_) | Op::Constant => data_width(opcode),
        Op::Mma { .. } => tile_widths(opcode)[2],
        Op::Compute(Unit::Fp64) => 2,
        Op::Compute(Unit::Special) => 1 + u32::from(wide_conversion(opcode)[0]),
        _ => 1 + u32::from(opcode.has_any(&["WIDE", "64"]) || opcode.0 == "CS2R"),
    }
}

fn source_width(op: Op, opcode: Opcode, index: usize, sources: usize) -> u32 {
    match op {
        Op::Memory(memory) => {
            let address = 1 + u32::from(matches!(memory.space, Space::Global | Space::Generic));
            match memory.access {
                Access::Load => address,
                Access::Copy => 1 + u32::from(index > 0),
                // An address held in uniform registers may be missing, but the data never is.
                _ if index == 0 && sources > 1 => address,
                _ => data_width(opcode),
            }
        }
        Op::Mma { .. } => tile_widths(opcode)[index.min(2)],
        Op::WarpgroupMma { .. } => 4,
        Op::Compute(Unit::Fp64) => 2,
        Op::Compute(Unit::Special) => 1 + u32::from(wide_conversion(opcode)[1]),
        _ => 1 + u32::from(opcode.has("WIDE") && index == 2),
    }
}
