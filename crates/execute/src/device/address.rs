//! The address operand of an access, and its value in each lane.

use super::registers::{Lanes, Pair, Registers, RowNumber, lanes, whole};

/// `[base << shift + uniform + offset]`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Address {
    pub base: Pair<RowNumber>,
    pub shift: u32,
    pub uniform: Pair<RowNumber>,
    offset: u64,
    /// Whether it has 64 bits.
    wide: bool,
}

/// An address for each lane. The words are kept apart, since lanes seldom differ in the high one.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Addresses {
    pub low: Lanes,
    pub high: Lanes,
}

impl Address {
    pub fn new(offset: u64, wide: bool) -> Self {
        let zero = Pair { low: RowNumber::ZERO, high: RowNumber::ZERO };
        Self { base: zero, shift: 0, uniform: zero, offset, wide }
    }

    /// Its offset, if it has no registers.
    pub fn fixed(self) -> Option<u32> {
        (self.base.low == RowNumber::ZERO && self.uniform.low == RowNumber::ZERO)
            .then_some(self.offset as u32)
    }

    #[inline(always)]
    pub fn read(&self, registers: &Registers) -> Addresses {
        let word = |row| u64::from(registers.row(row)[0]);
        let offset = std::hint::black_box(
            (word(self.uniform.high) << 32 | word(self.uniform.low)).wrapping_add(self.offset),
        );
        let (low, high) = (registers.row(self.base.low), registers.row(self.base.high));
        let (shift, kept) = (self.shift & 31, u32::from(self.wide).wrapping_neg());
        let low = lanes(|lane| (low[lane] << shift).wrapping_add(offset as u32));
        let carry = |lane: usize| u32::from(low[lane] < offset as u32);
        let high =
            lanes(|lane| high[lane].wrapping_add((offset >> 32) as u32).wrapping_add(carry(lane)) & kept);
        let addresses = Addresses { low, high };
        whole(&addresses);
        addresses
    }
}

impl Addresses {
    #[inline(always)]
    pub fn short(low: Lanes) -> Self {
        Self { low, high: [0; 32] }
    }

    #[inline(always)]
    pub fn at(&self, lane: usize) -> u64 {
        u64::from(self.high[lane]) << 32 | u64::from(self.low[lane])
    }

    #[inline(always)]
    pub fn long(&self) -> Lanes<u64> {
        lanes(|lane| self.at(lane))
    }
}
