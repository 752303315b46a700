//! Time finer than a cycle, contended resources, and times that remember their cause.

use super::cause::Cause;
use warpclock_engine::{Cycle, NEVER};

/// 1/256 of an SM cycle. Other clocks and fractional rates are converted to it once, on load.
pub(crate) type Ticks = u64;

const TICK_BITS: u32 = 8;

#[inline(always)]
pub(crate) fn ticks(cycles: Cycle) -> Ticks {
    cycles << TICK_BITS
}

/// The cycle in which a tick falls.
#[inline(always)]
pub(crate) fn cycles(ticks: Ticks) -> Cycle {
    ticks >> TICK_BITS
}

/// A duration given in SM cycles.
pub(crate) fn span(cycles: f64) -> Ticks {
    (cycles * f64::from(1 << TICK_BITS)).round() as Ticks
}

/// A resource that serves one user at a time.
///
/// Every resource on a request's way is reserved as of the moment that the request is made, and the
/// request waits for the longest of their queues. Reserving each for the moment of arrival would let
/// a request that is held up elsewhere leave a hole that nobody can use.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Port {
    pub free: Ticks,
}

impl Port {
    /// Takes the port for `cost`, and returns when that turn starts.
    #[inline(always)]
    pub fn reserve(&mut self, now: Ticks, cost: Ticks) -> Ticks {
        let start = self.free.max(now);
        self.free = start + cost;
        start
    }
}

/// A time, the run that is waited for until then, and why. Ordered by time, so that the latest of
/// several carries the blame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) struct Stamp(u64);

impl Stamp {
    const CAUSE_BITS: u32 = 5;
    const RUN_BITS: u32 = 19;
    /// Runs from this one on are all blamed as this one.
    pub const LAST_RUN: u32 = (1 << Self::RUN_BITS) - 1;

    #[inline(always)]
    pub fn new(time: Cycle, cause: Cause) -> Self {
        Self(time << (Self::CAUSE_BITS + Self::RUN_BITS) | cause as u64)
    }

    /// Until somebody else acts.
    pub fn blocked(cause: Cause) -> Self {
        Self::new(NEVER, cause)
    }

    /// Names the run, in a stamp that names none yet.
    #[inline(always)]
    pub fn by(self, run: u32) -> Self {
        Self(self.0 | u64::from(run.min(Self::LAST_RUN)) << Self::CAUSE_BITS)
    }

    /// The same blame at another time.
    #[inline(always)]
    pub fn at(self, time: Cycle) -> Self {
        let bits = Self::CAUSE_BITS + Self::RUN_BITS;
        Self(time << bits | self.0 & ((1 << bits) - 1))
    }

    #[inline(always)]
    pub fn time(self) -> Cycle {
        self.0 >> (Self::CAUSE_BITS + Self::RUN_BITS)
    }

    #[inline(always)]
    pub fn run(self) -> u32 {
        (self.0 >> Self::CAUSE_BITS) as u32 & Self::LAST_RUN
    }

    /// The cause, as an index into [`Cause::ALL`].
    #[inline(always)]
    pub fn cause(self) -> usize {
        self.0 as usize & ((1 << Self::CAUSE_BITS) - 1)
    }

    /// Moves this stamp to `other`, if that is later.
    #[inline(always)]
    pub fn raise(&mut self, other: Self) {
        *self = (*self).max(other);
    }
}
