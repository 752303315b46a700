//! NVIDIA's containers of code: an executable holds fat binaries, which hold cubins and PTX.

mod attributes;
mod cubin;
mod executable;
mod fat;

pub use attributes::{KernelInfo, Parameter};
pub use cubin::{Cubin, Place, Relocation, Section, Space, Target, Variable};
pub(crate) use executable::Executable;
pub use fat::{FatBinary, Form, Image};

/// The largest fat binary, image or section.
pub const MAX_BYTES: u64 = 1 << 31;

/// The little-endian number of `N` bytes at `offset`, if it is all there.
pub(crate) fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes.get(offset..)?.get(..N)?);
    Some(u64::from_le_bytes(word))
}
