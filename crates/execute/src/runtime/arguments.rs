//! Reading a call's arguments and the structures that they point to, and storing its results.

use bytemuck::NoUninit;

use super::{Reply, Runtime};
use crate::binary::number;
use crate::process::Call;
use crate::status::Status;

/// The longest list of handles or attributes that a call may give.
const MAX_ITEMS: u64 = 1 << 24;

impl Call {
    /// An argument of 32 bits, whose word's upper half may be anything.
    pub(super) fn unsigned(&self, index: usize) -> u32 {
        self.words[index] as u32
    }

    /// The `dim3` in this word and the next.
    pub(super) fn dim3(&self, index: usize) -> [u32; 3] {
        [self.unsigned(index), (self.words[index] >> 32) as u32, self.unsigned(index + 1)]
    }
}

/// A copy of one of the program's structures. Fields are found by their offsets in `driver_types.h`.
pub struct Fields(Vec<u8>);

impl Fields {
    pub fn word(&self, offset: usize) -> u64 {
        number::<8>(&self.0, offset).unwrap_or(0)
    }

    pub fn unsigned(&self, offset: usize) -> u32 {
        number::<4>(&self.0, offset).unwrap_or(0) as u32
    }

    pub fn words<const N: usize>(&self, offset: usize) -> [u64; N] {
        std::array::from_fn(|index| self.word(offset + 8 * index))
    }

    pub fn unsigneds<const N: usize>(&self, offset: usize) -> [u32; N] {
        std::array::from_fn(|index| self.unsigned(offset + 4 * index))
    }
}

pub fn check_pointer(address: u64) -> Reply {
    Ok(Status::InvalidValue.unless(address != 0, "a pointer is null")?)
}

impl Runtime<'_> {
    pub(super) fn fields(&mut self, address: u64, bytes: usize) -> Reply<Fields> {
        if bytes == 0 {
            return Ok(Fields(Vec::new()));
        }
        check_pointer(address)?;
        Ok(Fields(self.guest.read(address, bytes)?))
    }

    /// An array of `count` items of `bytes` each.
    pub(super) fn items(&mut self, address: u64, count: u64, bytes: usize) -> Reply<Vec<Fields>> {
        Status::InvalidValue.unless(count <= MAX_ITEMS, format_args!("a list of {count} is too long"))?;
        Ok(self
            .fields(address, count as usize * bytes)?
            .0
            .chunks(bytes)
            .map(|item| Fields(item.into()))
            .collect())
    }

    /// An array of pointers or handles.
    pub(super) fn list(&mut self, address: u64, count: u64) -> Reply<Vec<u64>> {
        Ok(self.items(address, count, 8)?.iter().map(|item| item.word(0)).collect())
    }

    pub(super) fn put_bytes(&mut self, address: u64, bytes: &[u8]) -> Reply {
        check_pointer(address)?;
        Ok(self.guest.write(address, bytes)?)
    }

    pub(super) fn put(&mut self, address: u64, value: impl NoUninit) -> Reply {
        self.put_bytes(address, bytemuck::bytes_of(&value))
    }

    /// Stores a result that the program need not ask for.
    pub(super) fn offer(&mut self, address: u64, value: impl NoUninit) -> Reply {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }
}
