//! One way of a set, in two words: its tag above two sector masks, and its policy's state above its data.

use wide::{u32x4, u32x8};

use super::{WHOLE_LINE, scramble};

/// The bits of data that a cache's owner can keep with each line.
pub const DATA_BITS: u32 = 27;
pub(super) const DATA: u32 = (1 << DATA_BITS) - 1;
/// The bits of a line's number that its tag gives.
pub(super) const TAG_BITS: u32 = 24;
const TAG_SHIFT: u32 = 32 - TAG_BITS;
pub(super) const TAG: u32 = u32::MAX << TAG_SHIFT;
const DIRTY_SHIFT: u32 = 4;

/// A line's tag, which is never 0. Two lines of one set share one only if they are over 2 GiB apart, and
/// then with a chance of one in 16 million.
#[inline(always)]
pub(super) fn tag_of(line: u64) -> u32 {
    (((line ^ scramble(line >> TAG_BITS) >> 40) as u32) << TAG_SHIFT).max(1 << TAG_SHIFT)
}

/// Bit i is set if `values[i] & mask == wanted`. There are 4 values, or a multiple of 8.
#[inline(always)]
pub(super) fn matches(values: &[u32], mask: u32, wanted: u32) -> u32 {
    let (eights, rest) = values.as_chunks();
    let mut found = 0;
    for (index, &eight) in eights.iter().enumerate() {
        found |= (u32x8::from(eight) & u32x8::splat(mask)).simd_eq(u32x8::splat(wanted)).to_bitmask()
            << (8 * index);
    }
    if let Some(&four) = rest.first_chunk() {
        found = (u32x4::from(four) & u32x4::splat(mask)).simd_eq(u32x4::splat(wanted)).to_bitmask();
    }
    found
}

/// A named part of the [`DATA_BITS`] that a cache's owner keeps with a line.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    /// The lowest bits.
    pub const fn first(bits: u32) -> Self {
        Self { shift: 0, bits: 0 }.then(bits)
    }

    /// The bits that follow this field.
    pub const fn then(self, bits: u32) -> Self {
        assert!(self.shift + self.bits + bits <= DATA_BITS, "a line has no room for this field");
        Self { shift: self.shift + self.bits, bits }
    }

    /// Its greatest value.
    #[inline(always)]
    pub const fn most(self) -> u32 {
        (1 << self.bits) - 1
    }
}

/// What a cache's owner keeps with a line. All of it is 0 in a new one.
#[derive(Debug)]
pub struct Way<'a> {
    pub(super) tag: &'a mut u32,
    pub(super) word: &'a mut u32,
}

impl Way<'_> {
    /// The sectors that can be read, or that are on their way.
    #[inline(always)]
    pub fn valid(&self) -> u8 {
        Victim(*self.tag).valid()
    }

    /// The sectors that are newer than the next level's.
    #[inline(always)]
    pub fn dirty(&self) -> u8 {
        Victim(*self.tag).dirty()
    }

    /// Adds valid and dirty sectors.
    #[inline(always)]
    pub fn mark(&mut self, valid: u8, dirty: u8) {
        *self.tag |= u32::from(valid | dirty << DIRTY_SHIFT);
    }

    /// Makes sectors neither valid nor dirty.
    #[inline(always)]
    pub fn forget(&mut self, sectors: u8) {
        *self.tag &= !u32::from(sectors | sectors << DIRTY_SHIFT);
    }

    /// A field of its data.
    #[inline(always)]
    pub fn get(&self, field: Field) -> u32 {
        *self.word >> field.shift & field.most()
    }

    /// Keeps as many low bits of `value` as the field has.
    #[inline(always)]
    pub fn set(&mut self, field: Field, value: u32) {
        *self.word = *self.word & !(field.most() << field.shift) | (value & field.most()) << field.shift;
    }
}

/// What made room for a line. It has no sectors if nothing had to.
#[derive(Debug, Clone, Copy, Default)]
pub struct Victim(pub(super) u32);

impl Victim {
    /// As [`Way::valid`].
    #[inline(always)]
    pub fn valid(self) -> u8 {
        self.0 as u8 & WHOLE_LINE
    }

    /// As [`Way::dirty`].
    #[inline(always)]
    pub fn dirty(self) -> u8 {
        self.0 as u8 >> DIRTY_SHIFT
    }

    /// Its number, given the bits of that above the tag's.
    #[inline(always)]
    pub(super) fn line(self, region: u64) -> u64 {
        region << TAG_BITS | u64::from(self.0 >> TAG_SHIFT) ^ scramble(region) >> 40
    }
}
