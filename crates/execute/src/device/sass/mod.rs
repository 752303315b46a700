//! From the text that `nvdisasm` prints to instructions that are ready to execute.

mod decoder;
mod function;
mod listing;
mod operand;

pub(super) use decoder::{Decoded, Decoder};
pub use function::Function;
pub(super) use function::{INSTRUCTION_BYTES, Instruction};
pub(super) use listing::Line;
