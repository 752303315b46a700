//! One static instruction of a kernel.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::isa::{Control, Op};

/// A file that code was compiled from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceFile {
    /// As the compiler saw it.
    pub path: String,
    /// Its content, where the trace keeps that.
    pub text: Option<String>,
}

impl Hash for SourceFile {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}

/// What a load from constant memory read, over all its executions in a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConstantReads {
    /// The bank.
    pub bank: u8,
    /// The lowest offset in it.
    pub lowest: u32,
    /// The highest offset in it.
    pub highest: u32,
    /// The distinct addresses of each execution, summed. The hardware serves them one after another.
    pub addresses: u64,
}

impl ConstantReads {
    pub(crate) fn add_to(self, all: &mut FxHashMap<u32, Self>, key: u32) {
        let sum = all.entry(key).or_insert(Self { addresses: 0, ..self });
        (sum.lowest, sum.highest) = (sum.lowest.min(self.lowest), sum.highest.max(self.highest));
        sum.addresses += self.addresses;
    }
}

/// One static instruction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instruction {
    /// Its offset in its function.
    pub pc: u32,
    /// The opcode with its suffixes, as traced.
    pub opcode: Arc<str>,
    /// Its class.
    pub op: Op,
    /// Its control bits, from a listing or derived.
    pub control: Control,
    /// For `CounterWait` and `WarpgroupWait`, how many may remain; for `Sleep`, nanoseconds.
    pub immediate: u32,
    /// For `CounterWait`, the dependence counter that it waits on.
    pub counter: u8,
    /// It counts towards the ordinals of [`FlagStep`](crate::FlagStep)s. False in a kernel that has none.
    pub reaches_flags: bool,
    /// Its guard, such as `@!P0`, if it has one and the SASS is known.
    pub guard: Option<Arc<str>>,
    /// Its operands as the disassembler prints them, if it has any and the SASS is known.
    pub operands: Option<Arc<str>>,
    /// The first general register that it writes.
    pub destination: Option<u8>,
    /// The first general register that it reads through each operand slot. `RZ` is none.
    pub sources: [Option<u8>; 4],
    /// Bit i: slot i keeps its register for the next instruction. From a listing, or derived.
    pub reuse: u8,
    /// Its source file, if that is known.
    pub file: Option<Arc<SourceFile>>,
    /// Its source line, or 0.
    pub line: u32,
    /// For `Constant`, what it read, if that is known.
    pub constant: Option<ConstantReads>,
    /// How many times warps execute it, counting the streams' contents.
    pub executions: u64,
    /// The lanes of those executions, summed. A `.wct` of version 1 has only the launch's mean.
    pub thread_executions: u64,
    /// Worked out from the opcode, once for all that have it.
    pub(crate) widths: crate::build::Widths,
}

impl Instruction {
    /// How many registers its destination spans, and each of its sources.
    pub fn widths(&self) -> (u32, [u32; 4]) {
        self.widths.with(self.sources[1..].iter().any(Option::is_some))
    }

    /// As much of its SASS as is known: guard, opcode and operands.
    pub fn sass(&self) -> String {
        let parts = [self.guard.as_deref(), Some(&*self.opcode), self.operands.as_deref()];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }
}
