//! The ways in which a launch ends early.

use std::fmt;

/// Why a launch ended early. The first five reach the program as CUDA errors; the others end the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// An access outside every allocation, or outside shared or local memory.
    IllegalAddress,
    /// An access that is not aligned to its size.
    MisalignedAddress,
    /// A failed `assert`.
    Assert,
    /// `__trap()`, or a bad `free`.
    Trap,
    /// A jump out of the code, or an operand that the hardware refuses.
    IllegalInstruction,
    /// An instruction or device function that is not provided.
    Unsupported,
    /// No thread can go on.
    Deadlock,
    /// The caller asked it to stop.
    Interrupted,
    /// The trace could not be built.
    Trace,
}

/// A launch that ended early.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// Its class.
    pub kind: FaultKind,
    /// What happened, with the kernel, thread and source line.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

/// Why an instruction did not finish.
pub(super) enum Stop {
    /// It has done nothing, and is to be tried again after other warps have run.
    Wait,
    /// It cannot be done ahead of the blocks before it.
    InOrder,
    /// A fault in this lane, whose message still lacks its place.
    Fault(u8, Box<Fault>),
}

impl Stop {
    #[cold]
    pub fn fault(kind: FaultKind, lane: usize, message: impl Into<String>) -> Self {
        Self::Fault(lane as u8, Box::new(Fault { kind, message: message.into() }))
    }
}
