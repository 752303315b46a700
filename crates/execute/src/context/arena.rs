//! One range of addresses and the memory behind it. The same requests always get the same addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::MmapMut;

/// As the driver does, small allocations are packed this closely, and large ones have whole pages.
const SMALL_UNIT: u64 = 512;
const PAGE: u64 = 2 << 20;

/// Only the pages that are used take up the host's memory.
pub struct Arena {
    start: u64,
    file: File,
    map: MmapMut,
    /// The free ranges' ends, by their starts.
    free: BTreeMap<u64, u64>,
    /// Their lengths and starts.
    by_length: BTreeSet<(u64, u64)>,
}

#[cfg(target_os = "linux")]
fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("warpclock", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn memory_file() -> io::Result<File> {
    tempfile::tempfile()
}

fn unit(bytes: u64) -> u64 {
    if bytes > PAGE / 2 { PAGE } else { SMALL_UNIT }
}

impl Arena {
    pub fn new(start: u64, bytes: u64) -> io::Result<Self> {
        let (file, bytes) = (memory_file()?, bytes.next_multiple_of(PAGE));
        file.set_len(bytes)?;
        // SAFETY: the file has no name and never shrinks. A program that shares it may write it at any
        // time, as it may write memory that it shares with a GPU; any bytes are valid data.
        let map = unsafe { MmapMut::map_mut(&file)? };
        let mut arena = Self { start, file, map, free: BTreeMap::new(), by_length: BTreeSet::new() };
        arena.offer(start..start + bytes);
        Ok(arena)
    }

    pub fn addresses(&self) -> Range<u64> {
        self.start..self.start + self.map.len() as u64
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where `address` is in this process.
    pub fn pointer(&mut self, address: u64) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add((address - self.start) as usize)
    }

    pub fn bytes(&mut self, address: u64, bytes: u64) -> &mut [u8] {
        &mut self.map[(address - self.start) as usize..][..bytes as usize]
    }

    fn offer(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.by_length.insert((range.end - range.start, range.start));
            self.free.insert(range.start, range.end);
        }
    }

    fn withdraw(&mut self, start: u64) -> Option<u64> {
        let end = self.free.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        Some(end)
    }

    /// Takes zeroed memory from the smallest free range that has room.
    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let (unit, length) = (unit(bytes), bytes.max(1).checked_next_multiple_of(unit(bytes))?);
        let fits = |&&(room, start): &&(u64, u64)| start.next_multiple_of(unit) + length <= start + room;
        let (_, start) = *self.by_length.range((length, 0)..).find(fits)?;
        let (address, end) = (start.next_multiple_of(unit), self.withdraw(start)?);
        self.offer(start..address);
        self.offer(address + length..end);
        Some(address)
    }

    /// Gives back what `take` gave for that many bytes.
    pub fn give_back(&mut self, address: u64, bytes: u64) {
        let length = bytes.max(1).next_multiple_of(unit(bytes));
        if !self.release(address, length) {
            self.bytes(address, length).fill(0);
        }
        let before = self.free.range(..address).next_back().filter(|&(_, &end)| end == address);
        let start = before.map_or(address, |(&start, _)| start);
        self.withdraw(start);
        let end = self.withdraw(address + length).unwrap_or(address + length);
        self.offer(start..end);
    }

    /// Zeroes a range by returning its pages to the system, where that is possible.
    fn release(&self, address: u64, bytes: u64) -> bool {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags as Flags, fallocate};
            fallocate(&self.file, Flags::PUNCH_HOLE | Flags::KEEP_SIZE, address - self.start, bytes).is_ok()
        }
        #[cfg(not(target_os = "linux"))]
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_memory_comes_back_whole_and_zeroed() {
        let mut arena = Arena::new(PAGE, 3 * PAGE).unwrap();
        let sizes = [4, 513, PAGE / 2 + 1, 8];
        let taken = sizes.map(|bytes| arena.take(bytes).unwrap());
        assert_eq!(taken, [PAGE, PAGE + 512, 2 * PAGE, PAGE + 1536]);
        assert_eq!(arena.take(PAGE + 1), None);
        for index in [1, 3, 0, 2] {
            arena.bytes(taken[index], sizes[index]).fill(7);
            arena.give_back(taken[index], sizes[index]);
        }
        assert_eq!(arena.take(3 * PAGE), Some(PAGE));
        assert!(arena.bytes(PAGE, 2 * PAGE).chunks(512).all(|part| part == [0; 512]));
        assert_eq!(arena.take(u64::MAX), None);
    }
}
