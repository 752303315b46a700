//! `hashed`: addresses are dealt out evenly at any stride, as by the XOR hashes of real GPUs.

use super::{AddressMap, DramAddress, Location, MemoryShape};
use crate::Gpu;
use crate::cache::{scramble, spread};
use warpclock_base::hints::rarely;
use warpclock_trace::stream::LINE_BYTES;

/// The built-in address map.
#[derive(Debug, Clone, Copy)]
pub struct Hashed {
    shape: MemoryShape,
    /// Slices shifted by this are pairs.
    split: u32,
    /// The pair that an odd last slice is, or else the number after the last pair.
    half_pair: u32,
    /// Lines shifted by this travel together.
    interleave: u32,
    /// The bits of a line whose parity, with that of its page's constant, is its partition.
    partition_bits: u64,
    page: u32,
    /// 2^64 over the lines that fill one row of every channel.
    per_row: u64,
}

impl Hashed {
    /// The map of a GPU.
    pub fn new(gpu: &Gpu) -> Self {
        let (shape, l2) = (MemoryShape::new(gpu), &gpu.l2);
        let shift = |bytes: u64| (bytes / LINE_BYTES).max(1).ilog2();
        let channels = (shape.slices * shape.channels).div_ceil(shape.sharers);
        let bits = l2.partition_bits.iter().fold(0, |bits, &bit| bits | 1u64.unbounded_shl(bit));
        Self {
            shape,
            split: shape.sides - 1,
            half_pair: shape.slices / shape.sides,
            interleave: shift(l2.interleave_bytes.into()),
            partition_bits: bits / LINE_BYTES,
            page: shift(u64::from(l2.page_kib) * 1024),
            per_row: (u64::MAX / (u64::from(channels) * u64::from(shape.row_lines))).saturating_add(1),
        }
    }

    /// The pair of a line's slice, which is quicker to find than the slice.
    #[inline(always)]
    pub(super) fn pair(&self, line: u64) -> u32 {
        spread(line >> self.interleave, self.shape.slices) >> self.split
    }

    /// The place of a line, if a slice has `sets` sets.
    #[inline(always)]
    pub(super) fn locate(&self, line: u64, sets: u32) -> Location {
        let (split, pair) = (self.split, self.pair(line));
        let parity = (line & self.partition_bits).count_ones() ^ (scramble(line >> self.page) >> 63) as u32;
        // Pairs and sets are cut from one hash, so that together they are used as evenly as each.
        let fine = spread(line >> self.interleave, self.shape.slices * sets) - (pair << split) * sets;
        let within = (line & ((1 << self.interleave) - 1)) as u32;
        let at = Location { pair: pair as u16, home: (parity & split) as u8, set: (fine >> split) + within };
        if pair == self.half_pair {
            rarely();
            return self.shape.location(self.shape.slices - 1, (fine + within) % sets);
        }
        if at.set >= sets {
            rarely();
            return Location { set: at.set % sets, ..at };
        }
        at
    }
}

impl AddressMap for Hashed {
    fn slice(&self, line: u64) -> u32 {
        let Location { pair, home, .. } = self.locate(line, 1);
        u32::from(pair) << self.split | u32::from(home)
    }

    fn set(&self, line: u64, sets: u32) -> u32 {
        let Location { pair, home, set } = self.locate(line, sets);
        if u32::from(pair) == self.half_pair { 2 * set + u32::from(home) } else { set }
    }

    #[inline(always)]
    fn dram(&self, line: u64) -> DramAddress {
        let row = ((u128::from(line) * u128::from(self.per_row)) >> 64) as u64;
        let channel = (((scramble(line >> self.interleave) >> 8) as u32 as u64
            * u64::from(self.shape.channels))
            >> 32) as u32;
        DramAddress { channel, bank: spread(row, self.shape.banks), row: (row ^ row >> 32) as u32 }
    }
}
