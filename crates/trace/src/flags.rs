//! Waits on flags in global memory, such as grid barriers and locks.
//!
//! A trace has no values, and how often a warp polled says only how slow the tracer was. So the builder
//! keeps one round of each polling loop, and works out which writes it was waiting for.

use std::ops::Range;

use super::Kernel;

/// What an access does to a flag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FlagAction {
    /// Writes it, which counts as one signal.
    Signal,
    /// Polls it until it has had this many signals, the warp's own included.
    Await(u32),
    /// Polls it until no other warp holds it, and then holds it.
    Acquire,
    /// Lets go of it.
    Release,
}

/// One warp's access to a flag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FlagStep {
    /// The block's number in the grid, x fastest.
    pub block: u64,
    /// The warp's number in the block.
    pub warp: u8,
    /// How many instructions that [reach flags](crate::Instruction::reaches_flags) the warp has executed
    /// before, with or without lanes. One access may have several steps.
    pub ordinal: u32,
    /// The flag's number in its kernel.
    pub flag: u32,
    /// What is done.
    pub action: FlagAction,
}

impl Kernel {
    /// The part of [`Kernel::flags`] that is of one warp of the block at `position`.
    pub fn flag_steps(&self, position: [u32; 3], warp: u32) -> Range<usize> {
        let whose = (super::launch::linear(position, self.launch.grid), warp);
        let key = |step: &FlagStep| (step.block, u32::from(step.warp));
        self.flags.partition_point(|step| key(step) < whose)
            ..self.flags.partition_point(|step| key(step) <= whose)
    }
}
