//! Time finer than a cycle, contended resources, and times that remember their cause.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use super::cause::Cause;
use warpclock_engine::Cycle;

/// A time or a duration in 65,536ths of an SM cycle. Other clocks and fractional rates are converted to it
/// once, on load.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) struct Ticks(u64);

impl Ticks {
    const BITS: u32 = 16;
    pub const ZERO: Self = Self(0);

    /// The start of a cycle, or so many whole cycles.
    #[inline(always)]
    pub const fn of(cycles: Cycle) -> Self {
        Self(cycles << Self::BITS)
    }

    /// A duration given in SM cycles.
    pub fn span(cycles: f64) -> Self {
        Self((cycles * f64::from(1 << Self::BITS)).round() as u64)
    }

    /// The cycle in which it falls.
    #[inline(always)]
    pub fn cycle(self) -> Cycle {
        self.0 >> Self::BITS
    }

    /// How many whole times `unit` goes into it.
    #[inline(always)]
    pub fn ratio(self, unit: Self) -> u64 {
        self.0 / unit.0
    }

    /// Like `max`, but never made into a branch, which the host would often guess wrongly.
    #[inline(always)]
    pub fn later(self, other: Self) -> Self {
        std::hint::select_unpredictable(self > other, self, other)
    }

    #[inline(always)]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Ticks {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Ticks {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Ticks {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<u64> for Ticks {
    type Output = Self;

    #[inline(always)]
    fn mul(self, times: u64) -> Self {
        Self(self.0 * times)
    }
}

impl Div<u64> for Ticks {
    type Output = Self;

    #[inline(always)]
    fn div(self, parts: u64) -> Self {
        Self(self.0 / parts)
    }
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
    /// The numbers of later runs wrap round.
    pub const LAST_RUN: u32 = (1 << Self::RUN_BITS) - 1;

    #[inline(always)]
    pub fn new(time: Cycle, cause: Cause) -> Self {
        Self(time << (Self::CAUSE_BITS + Self::RUN_BITS) | cause as u64)
    }

    /// Names the run, in a stamp that names none yet.
    #[inline(always)]
    pub fn by(self, run: u32) -> Self {
        Self(self.0 | u64::from(run & Self::LAST_RUN) << Self::CAUSE_BITS)
    }

    /// The same time and cause, with no run.
    #[inline(always)]
    pub fn unblamed(self) -> Self {
        Self(self.0 & !(u64::from(Self::LAST_RUN) << Self::CAUSE_BITS))
    }

    /// The same blame at another time.
    #[inline(always)]
    pub fn at(self, time: Cycle) -> Self {
        let bits = Self::CAUSE_BITS + Self::RUN_BITS;
        Self(time << bits | self.0 & ((1 << bits) - 1))
    }

    /// The same blame so much later.
    #[inline(always)]
    pub fn after(self, cycles: Cycle) -> Self {
        Self(self.0.wrapping_add(cycles << (Self::CAUSE_BITS + Self::RUN_BITS)))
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
