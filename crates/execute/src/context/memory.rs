//! Allocations: where they lie, and what they are for.

use std::collections::BTreeMap;
use std::io;

use warpclock_gpu::Gpu;

use super::arena::Arena;
use crate::device::Memory;
use crate::status::{Failure, Status};

/// Both ranges lie far from what Linux and the sanitizers give a process, so that a pointer says what it is.
const DEVICE_START: u64 = 0x2000_0000_0000;
const SHARED_START: u64 = 0x3000_0000_0000;
const SHARED_BYTES: u64 = 256 << 30;

/// Who can use an allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The device alone.
    Device,
    /// Both, as memory of the device.
    Managed,
    /// Both, as memory of the host.
    Pinned,
}

#[derive(Debug, Clone, Copy)]
pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
    pub kind: Kind,
}

pub struct Allocator {
    /// The device's own memory, and what the host shares.
    arenas: [Arena; 2],
    allocations: BTreeMap<u64, Allocation>,
    pub capacity: u64,
    /// The bytes of [`Kind::Device`].
    pub used: u64,
}

/// The bytes of a GPU's memory.
pub fn capacity(gpu: &Gpu) -> u64 {
    (gpu.dram.size_gib * f64::from(1 << 30)) as u64
}

impl Allocator {
    pub fn new(gpu: &Gpu) -> io::Result<Self> {
        let capacity = capacity(gpu);
        // Twice the capacity leaves room for what rounding wastes.
        let arenas = [Arena::new(DEVICE_START, 2 * capacity)?, Arena::new(SHARED_START, SHARED_BYTES)?];
        Ok(Self { arenas, allocations: BTreeMap::new(), capacity, used: 0 })
    }

    /// The memory that a host program maps, at the same addresses.
    pub fn shared(&self) -> &Arena {
        &self.arenas[1]
    }

    fn arena(&mut self, kind: Kind) -> &mut Arena {
        &mut self.arenas[usize::from(kind != Kind::Device)]
    }

    pub fn allocate(&mut self, memory: &mut Memory, bytes: u64, kind: Kind) -> Result<u64, Failure> {
        let (counted, left) = (if kind == Kind::Device { bytes } else { 0 }, self.capacity - self.used);
        let address = (counted <= left).then(|| self.arena(kind).take(bytes)).flatten().ok_or_else(|| {
            Status::MemoryAllocation
                .because(format!("{bytes} bytes are asked for, and {left} of dram.size_gib are free"))
        })?;
        self.used += counted;
        self.allocations.insert(address, Allocation { address, bytes, kind });
        self.expose(memory, address, address);
        Ok(address)
    }

    /// Lets kernels reach the allocation that starts at `allocation` through `address`.
    pub fn expose(&mut self, memory: &mut Memory, allocation: u64, address: u64) {
        let Allocation { bytes, kind, .. } = self.allocations[&allocation];
        // SAFETY: the range lies in an arena, which is mapped for as long as the context that owns both
        // it and `memory`. Kernels run only while that context is borrowed for them, and so no slice is.
        unsafe { memory.map(address, self.arena(kind).pointer(allocation), bytes) };
    }

    pub fn free(&mut self, memory: &mut Memory, address: u64) -> bool {
        let Some(Allocation { bytes, kind, .. }) = self.allocations.remove(&address) else { return false };
        memory.unmap(address);
        self.arena(kind).give_back(address, bytes);
        self.used -= if kind == Kind::Device { bytes } else { 0 };
        true
    }

    /// Whether `address` is in one of the ranges that allocations come from.
    pub fn covers(&self, address: u64) -> bool {
        self.arenas.iter().any(|arena| arena.addresses().contains(&address))
    }

    /// The allocation that holds `address`.
    pub fn holder(&self, address: u64) -> Option<Allocation> {
        let (_, &allocation) = self.allocations.range(..=address).next_back()?;
        (address - allocation.address < allocation.bytes.max(1)).then_some(allocation)
    }

    /// The allocation that holds all of a range.
    pub fn check(&self, address: u64, bytes: u64) -> Result<Allocation, Failure> {
        let refuse = |reason: String| Status::InvalidValue.because(reason);
        let holder =
            self.holder(address).ok_or_else(|| refuse(format!("{address:#x} is in no allocation")))?;
        match holder.address + holder.bytes - address {
            left if left < bytes => Err(refuse(format!(
                "{bytes} bytes are asked for at {address:#x}, and its allocation has {left} from there"
            ))),
            _ => Ok(holder),
        }
    }

    pub fn bytes(&mut self, address: u64, bytes: u64) -> Result<&mut [u8], Failure> {
        let kind = self.check(address, bytes)?.kind;
        Ok(self.arena(kind).bytes(address, bytes))
    }

    /// Copies between allocations, a piece at a time.
    pub fn copy(&mut self, to: u64, from: u64, bytes: u64) -> Result<(), Failure> {
        const PIECE: u64 = 64 << 10;
        let mut piece = Vec::new();
        for done in (0..bytes).step_by(PIECE as usize) {
            let length = PIECE.min(bytes - done);
            // Going backwards keeps an overlap from being overwritten before it is read.
            let offset = if to > from { bytes - done - length } else { done };
            (*self.bytes(from + offset, length)?).clone_into(&mut piece);
            self.bytes(to + offset, length)?.copy_from_slice(&piece);
        }
        Ok(())
    }
}
