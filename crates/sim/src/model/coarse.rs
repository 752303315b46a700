//! Time in 256ths of a cycle, untyped.

use warpclock_engine::Cycle;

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
