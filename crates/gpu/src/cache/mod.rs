//! What the L1s, the L2 and the cache analysis share: the tag array, and the mechanisms that steer it.

mod lru;
mod policy;
mod prefetcher;
mod regions;
mod shape;
mod tags;
#[cfg(test)]
mod tests;
mod way;

pub use lru::Lru;
pub use policy::{Access, CachePolicy, Ways};
pub use prefetcher::{Prefetcher, Prefetches, Prefetching};
pub use regions::Regions;
pub use shape::LineShape;
pub use tags::{Cache, Outcome, Tags, Visit};
pub use way::{DATA_BITS, Field, Victim, Way};

/// The most ways that a set can have.
pub const MAX_WAYS: usize = 32;
/// Every sector of a line, as a mask.
pub const WHOLE_LINE: u8 = 15;

/// Spreads a number over all 64 bits.
#[inline(always)]
pub fn scramble(value: u64) -> u64 {
    warpclock_base::hashing::fibonacci(value)
}

/// Which of `count` bins a number falls in, for any positive count.
///
/// Like the XOR hashes of real caches, it deals consecutive numbers out almost perfectly evenly and
/// breaks up power-of-two strides: each run of 2^16 numbers is a low-discrepancy sequence.
#[inline(always)]
pub fn spread(number: u64, count: u32) -> u32 {
    let folded = number ^ (number >> 5 & 0x1f) ^ (number >> 10 & 0x3ff) ^ (scramble(number >> 16) >> 48);
    (((scramble(folded) >> 32) * u64::from(count)) >> 32) as u32
}

/// The shape of a cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Geometry {
    /// Sets; at least 1.
    pub sets: u32,
    /// Lines in a set: 1 to [`MAX_WAYS`].
    pub ways: u32,
}

impl Geometry {
    /// The shape nearest to `lines` lines with `ways` ways.
    pub fn new(lines: u64, ways: u32) -> Self {
        let ways = u64::from(ways).min(lines).clamp(1, MAX_WAYS as u64);
        Self { sets: ((lines + ways / 2) / ways).max(1) as u32, ways: ways as u32 }
    }

    /// The set of a line.
    #[inline(always)]
    pub fn set_of(&self, line: u64) -> u32 {
        spread(line, self.sets)
    }
}
