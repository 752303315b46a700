//! What accesses coalesced to, remembered by their steps from lane to lane. Most accesses repeat an
//! earlier one from another base.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::record::{Item, Items};
use warpclock_base::hashing::fibonacci;

/// Long steps are hashed as far as this.
const HASHED_BYTES: usize = 400;

/// The way from an access's first lane to its others, in any spelling.
#[derive(Debug, Clone, Copy)]
pub struct Steps<'a> {
    /// Tells spellings apart.
    pub(super) spelling: u8,
    /// Short steps themselves, or the hash of those in `long`.
    digest: u64,
    long: &'a [u8],
}

impl<'a> Steps<'a> {
    /// Steps that one number tells, in the spelling numbered `spelling`.
    #[inline(always)]
    pub fn short(spelling: u8, digest: u64) -> Self {
        Self { spelling, digest, long: &[] }
    }

    /// Steps of any length.
    #[inline(always)]
    pub fn long(spelling: u8, long: &'a [u8]) -> Self {
        let digest = FxBuildHasher.hash_one((long.len(), &long[..long.len().min(HASHED_BYTES)]));
        Self { spelling, digest, long }
    }
}

#[derive(Debug, Default, Clone)]
pub(super) struct Pattern {
    /// The coalescer, the mask and the base's offset in its line; then the steps' digest.
    key: [u64; 2],
    /// With line numbers counted from the base's.
    item: Option<Item>,
    /// The encoded lines, then any long steps.
    bytes: Vec<u8>,
    steps: u32,
}

impl Pattern {
    /// Appends its item for a base in `line`, if it is this pattern.
    #[inline(always)]
    pub fn recall(&self, key: u64, steps: Steps, line: u64, out: &mut Items) -> bool {
        let has_steps = || match self.steps {
            0 => steps.long.is_empty(),
            length => self.bytes[self.bytes.len() - length as usize..] == *steps.long,
        };
        let known = self.item.as_ref().filter(|_| self.key == [key, steps.digest] && has_steps());
        known.map(|item| out.copy(*item, &self.bytes, line)).is_some()
    }

    /// Becomes the pattern of the last of `items`.
    pub fn remember(&mut self, key: u64, steps: Steps, line: u64, items: &Items) {
        let Some(&(mut item)) = items.all.last() else { return };
        self.bytes.clear();
        if let Item::Packed(packed) = &mut item {
            (packed.first, packed.last) = (packed.first.wrapping_sub(line), packed.last.wrapping_sub(line));
            self.bytes.extend_from_slice(&items.encoded[std::mem::take(&mut packed.start) as usize..]);
        }
        self.bytes.extend_from_slice(steps.long);
        (self.key, self.item, self.steps) = ([key, steps.digest], Some(item), steps.long.len() as u32);
    }
}

/// Up to 2 to the power of `BITS` patterns, whose steps have up to `LONGEST` bytes.
#[derive(Debug, Default)]
pub(super) struct Patterns<const BITS: u32, const LONGEST: usize> {
    /// Part of the hash of what came last to each place. Irregular accesses get no further than these,
    /// which stay in the host's cache.
    tags: Vec<u16>,
    patterns: Vec<Pattern>,
}

impl<const BITS: u32, const LONGEST: usize> Patterns<BITS, LONGEST> {
    /// The one place where this pattern can be, unless it is new there.
    #[inline(always)]
    pub fn place(&mut self, key: u64, steps: Steps) -> Option<usize> {
        if self.tags.is_empty() {
            self.tags.resize(1 << BITS, 0);
            self.patterns.resize(1 << BITS, Pattern::default());
        }
        let hash = fibonacci(key ^ fibonacci(steps.digest).rotate_left(29));
        let (place, tag) = ((hash >> (u64::BITS - BITS)) as usize, (hash >> 32) as u16);
        (std::mem::replace(&mut self.tags[place], tag) == tag && steps.long.len() <= LONGEST).then_some(place)
    }

    #[inline(always)]
    pub fn at(&mut self, place: usize) -> &mut Pattern {
        &mut self.patterns[place]
    }
}
