//! The cache policy: which lines enter a cache, how they rank, and which leaves.

use super::way::{DATA, DATA_BITS, matches};
use super::{Geometry, WHOLE_LINE};
use crate::mechanism::{Counters, Kind};

/// One line's part of a memory access, as a cache's mechanisms see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Access {
    /// Its address over 128.
    pub line: u64,
    /// Its four sectors, as a mask.
    pub sectors: u8,
    /// A store or an atomic.
    pub write: bool,
    /// It is not expected to be used again: a streaming load, or a global store in the L1.
    pub evict_first: bool,
    /// No instruction waits for it.
    pub prefetch: bool,
    /// The instruction's address. Lines that warm a cache have none.
    pub pc: Option<u32>,
    /// The warp's slot in its SM, in the L1.
    pub warp: Option<u32>,
    /// The SM, in the L2.
    pub sm: Option<u32>,
}

impl Access {
    /// A read of a whole line, by nobody in particular.
    #[inline(always)]
    pub fn of(line: u64) -> Self {
        Self { line, sectors: WHOLE_LINE, ..Self::default() }
    }
}

/// The ways of one set, each with a small number that belongs to the policy and starts at 0.
#[derive(Debug)]
pub struct Ways<'a> {
    pub(super) set: u32,
    pub(super) count: u32,
    /// These are padded to a power of two.
    pub(super) tags: &'a [u32],
    pub(super) words: &'a mut [u32],
}

impl Ways<'_> {
    /// The greatest state. A policy that needs more keeps its own table, by set and way.
    pub const MAX_STATE: u8 = (u32::MAX >> DATA_BITS) as u8;

    #[inline(always)]
    pub(super) fn reborrow(&mut self) -> Ways<'_> {
        Ways { words: self.words, ..*self }
    }

    /// The set's number.
    #[inline(always)]
    pub fn set(&self) -> usize {
        self.set as usize
    }

    /// How many there are.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Whether a way has no line yet.
    #[inline(always)]
    pub fn is_vacant(&self, way: usize) -> bool {
        self.tags[way] == 0
    }

    /// A way's state.
    #[inline(always)]
    pub fn state(&self, way: usize) -> u8 {
        (self.words[way] >> DATA_BITS) as u8
    }

    /// Gives a way a state, of at most [`Ways::MAX_STATE`].
    #[inline(always)]
    pub fn set_state(&mut self, way: usize, state: u8) {
        self.words[way] = u32::from(state.min(Self::MAX_STATE)) << DATA_BITS | self.words[way] & DATA;
    }

    /// The first way with this state.
    #[inline(always)]
    pub fn find(&self, state: u8) -> Option<usize> {
        let way = matches(self.words, !DATA, u32::from(state) << DATA_BITS).trailing_zeros();
        (way < self.count && state <= Self::MAX_STATE).then_some(way as usize)
    }

    /// Gives a way a state, and lowers by one every state that was above its own, as in a ranking.
    #[inline(always)]
    pub fn promote(&mut self, way: usize, state: u8) {
        self.promote_from(way, self.state(way), state);
    }

    /// The same, for a caller who knows the way's `old` state.
    #[inline(always)]
    pub(super) fn promote_from(&mut self, way: usize, old: u8, state: u8) {
        let data = self.words[way] & DATA;
        for word in &mut *self.words {
            *word -= u32::from(*word >> DATA_BITS > u32::from(old)) << DATA_BITS;
        }
        self.words[way] = u32::from(state.min(Self::MAX_STATE)) << DATA_BITS | data;
    }
}

/// Decides bypass, insertion and victim, for one SM's L1 or one slice of the L2.
pub trait CachePolicy: Send {
    /// The cache is empty now, and has this shape.
    fn reset(&mut self, _geometry: Geometry) {}

    /// Whether a line that is absent stays out of the cache.
    fn bypass(&mut self, _ways: &Ways, _access: &Access) -> bool {
        false
    }

    /// The way that a full set gives up, taken modulo [`Ways::count`].
    fn victim(&mut self, ways: &mut Ways, access: &Access) -> usize;

    /// A line is about to enter `way`, which is vacant or still has the victim and its state.
    fn insert(&mut self, ways: &mut Ways, way: usize, access: &Access);

    /// The line was found in `way`, though perhaps not all of its sectors.
    fn hit(&mut self, ways: &mut Ways, way: usize, access: &Access);

    /// Adds what it has counted since the last call, at a kernel's end.
    fn report(&mut self, _counters: &mut Counters) {}
}

impl Kind for dyn CachePolicy {
    const KEYS: &'static [&'static str] = &["l1.policy", "l2.policy"];
}
