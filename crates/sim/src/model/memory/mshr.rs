//! The L2's MSHRs: a slice group's latest fills, by serial number.
//!
//! A line keeps only the number of its last fill, so it need not be found again when DRAM schedules that.
//! The ring grows until it holds every fill that is on its way, so one that has left it has arrived.

use super::waiters::{List, Waiter, Waiters};
use crate::model::ring::Ring;
use crate::model::time::{Stamp, Ticks};
use crate::model::upcoming::Upcoming;
use warpclock_base::hints::prefetch;

const FIRST_LENGTH: u32 = 64;
/// The fills in a window from which they are worth prefetching.
const BUSY: u32 = 4;

/// A fill's serial number. It wraps round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct MshrId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Source {
    /// It is a copy of what its home has.
    #[default]
    Home,
    Dram,
    /// DRAM has yet to schedule it. A `far` one was asked for from the other partition.
    Queued {
        far: bool,
    },
}

/// The default one arrived long ago.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Fill {
    /// When it is in its home. While it is queued, the earliest that this can be.
    pub time: Ticks,
    pub source: Source,
}

impl Fill {
    #[inline(always)]
    pub fn new(time: Ticks, source: Source) -> Self {
        Self { time, source }
    }

    #[inline(always)]
    pub fn is_queued(&self) -> bool {
        matches!(self.source, Source::Queued { .. })
    }
}

/// A [`Fill`] and the requests that wait for it, in half a line of the host's cache. Most have only the first.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(32))]
struct Mshr {
    time: Ticks,
    source: Source,
    first: Option<Waiter>,
    others: List,
}

const _: () = assert!(size_of::<Mshr>() == 32);

impl Mshr {
    #[inline(always)]
    fn fill(&self) -> Fill {
        Fill::new(self.time, self.source)
    }
}

#[derive(Debug, Default)]
pub(super) struct Mshrs {
    ring: Ring<Mshr>,
    /// The number of the next fill.
    next: u32,
    /// What that was when it was last prefetched.
    prefetched: u32,
    waiters: Waiters,
}

impl Mshrs {
    /// Takes every fill to have arrived. None may be queued.
    pub fn rest(&mut self) {
        self.ring.renew(FIRST_LENGTH);
    }

    /// Starts the numbers again, for an empty L2.
    pub fn restart(&mut self) {
        self.next = 0;
    }

    /// Adds a fill. Those that were in their homes by `past` can be forgotten.
    #[inline(always)]
    pub fn add(&mut self, fill: Fill, past: Ticks) -> MshrId {
        let number = self.next;
        let oldest = self.ring[number].fill();
        if oldest.is_queued() || oldest.time > past {
            self.grow();
        }
        // Nothing waits for a fill that is not queued.
        let mshr = &mut self.ring[number];
        (mshr.time, mshr.source, self.next) = (fill.time, fill.source, number.wrapping_add(1));
        MshrId(number)
    }

    #[cold]
    fn grow(&mut self) {
        self.ring.double(self.next);
    }

    /// The latest fill whose number is `low` under `mask`.
    #[inline(always)]
    pub fn recall(&self, low: u32, mask: u32) -> (MshrId, Fill) {
        let latest = self.next.wrapping_sub(1);
        let age = latest.wrapping_sub(low) & mask;
        let number = latest.wrapping_sub(age);
        (MshrId(number), if self.ring.reaches(age) { self.ring[number].fill() } else { Fill::default() })
    }

    /// Lets a request wait for a fill that is queued.
    #[inline(always)]
    pub fn wait(&mut self, id: MshrId, waiter: Waiter) {
        match &mut self.ring[id.0] {
            Mshr { first: first @ None, .. } => *first = Some(waiter),
            Mshr { others, .. } => self.waiters.push(others, waiter),
        }
    }

    /// Starts bringing the latest fills and the next into the host's cache, if a window is to be as busy as the last.
    #[inline(always)]
    pub fn prefetch_recent(&mut self, upcoming: &mut Upcoming) {
        let fills = self.next.wrapping_sub(std::mem::replace(&mut self.prefetched, self.next)).min(128);
        if fills >= BUSY {
            self.ring.prefetch(self.next.wrapping_sub(3 * fills), 4 * fills + BUSY, upcoming);
        }
    }

    /// Starts bringing a fill into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, id: MshrId) {
        prefetch(&self.ring[id.0]);
    }

    /// Learns when a fill is in its home, if its request had no `crossing` to make, and answers what waited.
    #[inline(always)]
    pub fn schedule(
        &mut self,
        id: MshrId,
        time: Ticks,
        crossing: Ticks,
        mut answer: impl FnMut(Waiter, Stamp),
    ) {
        let mshr = &mut self.ring[id.0];
        let is_far = std::mem::replace(&mut mshr.source, Source::Dram) == (Source::Queued { far: true });
        mshr.time = mshr.time.max(if is_far { time + crossing } else { time });
        let mut next = mshr.first.take();
        while let Some(waiter) = next {
            answer(waiter, waiter.answer(mshr.time.cycle()));
            next = self.waiters.pop(&mut mshr.others);
        }
    }
}
