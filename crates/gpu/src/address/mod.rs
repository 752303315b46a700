//! Where an address lives: in which slice and set of the L2, and in which channel, bank and row of DRAM.
//!
//! A line's *home* is one slice. With two L2 partitions, slices `2n` and `2n + 1` are a *pair*, one in each
//! partition, and the other may hold a copy. An odd last slice is a pair of half slices. A *slice group* is
//! some pairs with the channels behind them, and shares nothing with another.

mod hashed;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

pub use hashed::Hashed;

use crate::Gpu;
use crate::cache::Geometry;
use crate::mechanism::Kind;
use warpclock_base::hints::rarely;
use warpclock_trace::stream::LINE_BYTES;

/// A line's place in DRAM.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct DramAddress {
    /// Among the [`MemoryShape::channels`] behind its slice.
    pub channel: u32,
    /// Within the channel. Consecutive banks are in different bank groups.
    pub bank: u32,
    /// Within the bank.
    pub row: u32,
}

/// Maps lines, which are addresses over 128, to the L2 and DRAM. Each answer is taken modulo its count.
///
/// It must be a pure function: every part of the chip asks, in any order.
pub trait AddressMap: Send + Sync {
    /// The home slice. With two partitions, the even slices are in one and the odd ones in the other.
    fn slice(&self, line: u64) -> u32;

    /// The set, if a slice has `sets` of them.
    fn set(&self, line: u64, sets: u32) -> u32;

    /// The channel, bank and row.
    fn dram(&self, line: u64) -> DramAddress;
}

impl Kind for dyn AddressMap {
    const KEYS: &'static [&'static str] = &["l2.address_map"];
}

/// The counts that an address map deals lines out to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryShape {
    /// Slices.
    pub slices: u32,
    /// Partitions: 1 or 2.
    pub sides: u32,
    /// The shape of one slice, in lines of 128 bytes.
    pub slice: Geometry,
    /// The channels behind one slice.
    pub channels: u32,
    /// The slices in front of one channel. This or `channels` is 1.
    pub sharers: u32,
    /// Banks in a channel.
    pub banks: u32,
    /// Lines in a row.
    pub row_lines: u32,
}

impl MemoryShape {
    /// The shape of a GPU's memory. Slices and channels come in the nearest whole ratio.
    pub fn new(gpu: &Gpu) -> Self {
        let (sides, slices, channels) =
            (gpu.l2.partitions.clamp(1, 2), gpu.l2.slices.max(1), gpu.dram.channels.max(1));
        let lines = (gpu.l2.size_mib * f64::from(1 << 20)) as u64 / LINE_BYTES;
        let ratio = |many: u32, few: u32| ((many + few / 2) / few).max(1);
        Self {
            slices,
            sides,
            slice: Geometry::new(lines / u64::from(slices), gpu.l2.ways),
            channels: ratio(channels, slices),
            sharers: ratio(slices, channels),
            banks: gpu.dram.banks.max(1),
            row_lines: (gpu.dram.row_bytes / LINE_BYTES as u32).max(1),
        }
    }

    /// Pairs of slices; with one partition, slices.
    #[inline(always)]
    pub fn pairs(&self) -> u32 {
        self.slices.div_ceil(self.sides)
    }

    /// Slice groups.
    pub fn groups(&self) -> u32 {
        self.pairs().div_ceil(self.sharers)
    }

    /// The slices of some pairs. The last pair may have one fewer than the others.
    pub fn slices_of(&self, pairs: std::ops::Range<u32>) -> u32 {
        (pairs.end * self.sides).min(self.slices) - pairs.start * self.sides
    }

    /// The place of one slice's set.
    #[inline(always)]
    fn location(&self, slice: u32, set: u32) -> Location {
        let split = self.sides - 1;
        let pair = (slice >> split) as u16;
        if slice | split < self.slices {
            Location { pair, home: (slice & split) as u8, set }
        } else {
            Location { pair, home: (set & 1) as u8, set: set / 2 }
        }
    }

    /// The lines that the whole L2 holds.
    pub fn lines(&self) -> u64 {
        u64::from(self.slices) * u64::from(self.slice.sets) * u64::from(self.slice.ways)
    }
}

/// A line's place in the L2.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Location {
    /// Its pair of slices.
    pub pair: u16,
    /// The partition that is its home.
    pub home: u8,
    /// Its set, in either slice.
    pub set: u32,
}

/// A GPU's address map, applied to its shape.
#[derive(Clone)]
pub struct MemoryMap {
    /// The counts.
    pub shape: MemoryShape,
    /// 2^32 over `shape.sharers`, rounded up.
    per_group: u64,
    hashed: Hashed,
    outside: Option<Arc<dyn AddressMap>>,
}

impl MemoryMap {
    /// The map of a GPU.
    pub fn new(gpu: &Gpu) -> Self {
        let shape = MemoryShape::new(gpu);
        let outside = gpu.outside_mechanism::<dyn AddressMap>("l2.address_map", 0).map(Arc::from);
        Self {
            shape,
            per_group: (1u64 << 32).div_ceil(shape.sharers.into()),
            hashed: Hashed::new(gpu),
            outside,
        }
    }

    /// The pair of a line.
    #[inline(always)]
    pub fn pair_of(&self, line: u64) -> u32 {
        let Some(map) = &self.outside else { return self.hashed.pair(line) };
        rarely();
        (map.slice(line) % self.shape.slices) >> (self.shape.sides - 1)
    }

    /// The slice group of a line.
    #[inline(always)]
    pub fn group_of(&self, line: u64) -> u32 {
        ((u64::from(self.pair_of(line)) * self.per_group) >> 32) as u32
    }

    /// The place of a line in the L2.
    #[inline(always)]
    pub fn locate(&self, line: u64) -> Location {
        self.locate_in(line, self.shape.slice)
    }

    /// The same, if slices had another shape.
    #[inline(always)]
    pub fn locate_in(&self, line: u64, Geometry { sets, .. }: Geometry) -> Location {
        let Some(map) = &self.outside else { return self.hashed.locate(line, sets) };
        rarely();
        self.shape.location(map.slice(line) % self.shape.slices, map.set(line, sets) % sets)
    }

    /// The place of a line in DRAM.
    #[inline(always)]
    pub fn dram(&self, line: u64) -> DramAddress {
        let Some(map) = &self.outside else { return self.hashed.dram(line) };
        rarely();
        let DramAddress { channel, bank, row } = map.dram(line);
        DramAddress { channel: channel % self.shape.channels, bank: bank % self.shape.banks, row }
    }

    /// The partition that a GPC is wired to. As on the H100, half of the GPCs share it with the next.
    #[inline(always)]
    pub fn side_of(&self, gpc: usize) -> u32 {
        (gpc ^ gpc >> 1) as u32 & (self.shape.sides - 1)
    }
}

impl fmt::Debug for MemoryMap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("MemoryMap").field("shape", &self.shape).finish_non_exhaustive()
    }
}
