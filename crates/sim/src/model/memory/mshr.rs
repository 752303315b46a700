//! The L2's MSHRs: a slice group's latest fills, by serial number.
//!
//! A line keeps only the number of its last fill, so it need not be found again when DRAM schedules that.
//! The ring grows until it holds every fill that is on its way, so one that has left it has arrived.

use super::waiters::{List, Waiter, Waiters};
use crate::model::time::{Stamp, Ticks};
use warpclock_base::hints::prefetch;

const FIRST_LENGTH: usize = 64;
/// The fills in a window from which they are worth prefetching.
const BUSY: u32 = 8;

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

#[derive(Debug)]
pub(super) struct Mshrs {
    /// Its length is a power of two.
    ring: Vec<Mshr>,
    /// The number of the next fill.
    next: u32,
    /// What that was when it was last prefetched.
    prefetched: u32,
    waiters: Waiters,
}

impl Default for Mshrs {
    fn default() -> Self {
        Self {
            ring: vec![Mshr::default(); FIRST_LENGTH],
            next: 0,
            prefetched: 0,
            waiters: Waiters::default(),
        }
    }
}

impl Mshrs {
    /// Takes every fill to have arrived. None may be queued.
    pub fn rest(&mut self) {
        self.ring.clear();
        self.ring.resize(FIRST_LENGTH, Mshr::default());
    }

    /// Starts the numbers again, for an empty L2.
    pub fn restart(&mut self) {
        self.next = 0;
    }

    #[inline(always)]
    fn place(&self, MshrId(number): MshrId) -> usize {
        number as usize & (self.ring.len().wrapping_sub(1))
    }

    /// Adds a fill. Those that were in their homes by `past` can be forgotten.
    #[inline(always)]
    pub fn add(&mut self, fill: Fill, past: Ticks) -> MshrId {
        let id = MshrId(self.next);
        let oldest = self.ring[self.place(id)].fill();
        if oldest.is_queued() || oldest.time > past {
            self.grow();
        }
        // Nothing waits for a fill that is not queued.
        let place = self.place(id);
        (self.ring[place].time, self.ring[place].source) = (fill.time, fill.source);
        self.next = id.0.wrapping_add(1);
        id
    }

    #[cold]
    fn grow(&mut self) {
        let length = self.ring.len();
        self.ring.extend_from_within(..);
        for ahead in 0..length as u32 {
            let place = self.place(MshrId(self.next.wrapping_add(ahead)));
            self.ring[place] = Mshr::default();
        }
    }

    /// The latest fill whose number is `low` under `mask`.
    #[inline(always)]
    pub fn recall(&self, low: u32, mask: u32) -> (MshrId, Fill) {
        let latest = self.next.wrapping_sub(1);
        let age = latest.wrapping_sub(low) & mask;
        let id = MshrId(latest.wrapping_sub(age));
        (
            id,
            if (age as usize) < self.ring.len() { self.ring[self.place(id)].fill() } else { Fill::default() },
        )
    }

    /// Lets a request wait for a fill that is queued.
    #[inline(always)]
    pub fn wait(&mut self, id: MshrId, waiter: Waiter) {
        let place = self.place(id);
        match &mut self.ring[place] {
            Mshr { first: first @ None, .. } => *first = Some(waiter),
            Mshr { others, .. } => self.waiters.push(others, waiter),
        }
    }

    /// Starts bringing what a window will touch into the host's cache, if it is to be as busy as the last.
    #[inline(always)]
    pub fn prefetch_recent(&mut self) {
        let fills = self.next.wrapping_sub(std::mem::replace(&mut self.prefetched, self.next)).min(128);
        if fills >= BUSY {
            (0..fills).step_by(2).for_each(|ahead| self.prefetch(MshrId(self.next.wrapping_add(ahead))));
        }
    }

    /// Starts bringing a fill into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, id: MshrId) {
        prefetch(self.ring.as_ptr().wrapping_add(self.place(id)));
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
        let place = self.place(id);
        let mshr = &mut self.ring[place];
        let is_far = std::mem::replace(&mut mshr.source, Source::Dram) == (Source::Queued { far: true });
        mshr.time = mshr.time.max(if is_far { time + crossing } else { time });
        let mut next = mshr.first.take();
        while let Some(waiter) = next {
            answer(waiter, waiter.answer(mshr.time.cycle()));
            next = self.waiters.pop(&mut mshr.others);
        }
    }
}
