//! What SASS instructions are, as far as timing goes: operation classes and control bits.

mod classify;
mod control;
mod op;
mod opcode;
mod table;

pub use classify::classify;
pub use control::{COUNTERS, Control};
pub use op::{Access, Caching, MemoryOp, Op, Scope, Space, Transfer, Unit};
pub use opcode::{Format, Opcode};

/// The SM numbers whose instruction sets are known: Pascal to Blackwell.
pub const ARCHITECTURES: std::ops::RangeInclusive<u32> = 60..=121;
