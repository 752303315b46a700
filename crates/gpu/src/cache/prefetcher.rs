//! The prefetcher: which lines a cache fetches unasked.

use std::collections::VecDeque;
use std::fmt;

use super::{Access, WHOLE_LINE};
use crate::Gpu;
use crate::mechanism::{Counters, Kind};

/// Watches the reads of one SM's L1 or of one slice of the L2. The built-in `none` asks for nothing.
pub trait Prefetcher: Send {
    /// Sees a read, and whether all its sectors were there or on their way. It is not shown prefetches.
    fn observe(&mut self, access: &Access, hit: bool, wanted: &mut Prefetches);

    /// Adds what it has counted since the last call, at a kernel's end.
    fn report(&mut self, _counters: &mut Counters) {}
}

impl Kind for dyn Prefetcher {
    const KEYS: &'static [&'static str] = &["l1.prefetcher", "l2.prefetcher"];
}

/// What a prefetcher asks for after one read. Sectors that the cache has are not fetched again.
#[derive(Debug, Default)]
pub struct Prefetches(VecDeque<(u64, u8)>);

impl Prefetches {
    /// The most lines that can wait to be fetched. Further ones are dropped.
    pub const MOST: usize = 64;
    /// No memory has lines from this one on, so a stride that wraps round asks for nothing.
    const END: u64 = 1 << 45;

    /// Asks for a whole line.
    pub fn line(&mut self, line: u64) {
        self.sectors(line, WHOLE_LINE);
    }

    /// Asks for a mask of a line's sectors.
    pub fn sectors(&mut self, line: u64, sectors: u8) {
        if self.0.len() < Self::MOST && line < Self::END && sectors & WHOLE_LINE != 0 {
            self.0.push_back((line, sectors & WHOLE_LINE));
        }
    }
}

/// A cache's prefetcher, if it has one, with what that has asked for.
#[derive(Default)]
pub struct Prefetching(Option<Box<(Box<dyn Prefetcher>, Prefetches)>>);

impl Prefetching {
    /// A new one of the kind that `key` names, for an SM or a slice.
    pub fn new(gpu: &Gpu, key: &'static str, place: usize) -> Self {
        Self(gpu.outside_mechanism(key, place).map(|outside| Box::new((outside, Prefetches::default()))))
    }

    /// Whether there is one.
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Shows it a read. What it then wants comes from [`Prefetching::wanted`], which must be emptied.
    #[inline(always)]
    pub fn observe(&mut self, access: Access, hit: bool) {
        if let Some((prefetcher, wanted)) = self.0.as_deref_mut() {
            prefetcher.observe(&access, hit, wanted);
        }
    }

    /// The next line that it wants, and its sectors.
    #[inline(always)]
    pub fn wanted(&mut self) -> Option<(u64, u8)> {
        self.0.as_deref_mut()?.1.0.pop_front()
    }

    /// As [`Prefetcher::report`].
    pub fn report(&mut self, counters: &mut Counters) {
        if let Some((prefetcher, _)) = self.0.as_deref_mut() {
            prefetcher.report(counters);
        }
    }
}

impl fmt::Debug for Prefetching {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Prefetching").field(&self.is_on()).finish()
    }
}
