//! The L2's MSHRs: the fills that DRAM has yet to schedule, and the requests that wait for each.
//!
//! Once a fill is scheduled its time is known and kept in its line, so later requests need no entry.
//! A write that finds DRAM's queue full waits in the same way, for room.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use crate::model::cause::Cause;
use crate::model::time::{Stamp, Ticks};
use warpclock_engine::Cycle;

/// Names an item of a [`Pool`].
#[derive(Debug)]
pub(super) struct Id<T>(NonZeroU32, std::marker::PhantomData<T>);

pub(super) type MshrId = Id<Mshr>;
pub(super) type WaiterId = Id<Waiter>;

impl<T> Id<T> {
    #[inline(always)]
    pub fn from_number(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(|number| Self(number, std::marker::PhantomData))
    }

    /// Never 0.
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.0.get()
    }
}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

/// Items that come and go. The last place to be freed is the next to be used, as it is in the host's cache.
#[derive(Debug)]
pub(super) struct Pool<T> {
    items: Vec<T>,
    free: Vec<Id<T>>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: Vec::new() }
    }
}

impl<T: Copy> Pool<T> {
    fn clear(&mut self) {
        self.items.clear();
        self.free.clear();
    }

    #[inline(always)]
    pub fn add(&mut self, item: T) -> Id<T> {
        if let Some(id) = self.free.pop() {
            self[id] = item;
            return id;
        }
        self.items.push(item);
        Id::from_number(self.items.len() as u32).expect("one has just been added")
    }

    /// Starts bringing an item into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, id: Option<Id<T>>) {
        if let Some(id) = id {
            warpclock_base::hints::prefetch(self.items.as_ptr().wrapping_add(id.number() as usize - 1));
        }
    }

    #[inline(always)]
    pub fn take(&mut self, id: Id<T>) -> T {
        self.free.push(id);
        self[id]
    }
}

impl<T> Index<Id<T>> for Pool<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id<T>) -> &T {
        &self.items[id.number() as usize - 1]
    }
}

impl<T> IndexMut<Id<T>> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.items[id.number() as usize - 1]
    }
}

#[derive(Debug, Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Mshr {
    /// The fill reaches its home `latency` after this time, or after DRAM schedules it if that is later.
    pub earliest: Ticks,
    pub latency: Ticks,
    /// The places of its line in the home slice and in the other, where it has them.
    pub places: [Option<NonZeroU32>; 2],
    pub waiters: Option<WaiterId>,
    /// The home slice, within the group.
    pub slice: u16,
}

/// A request whose answer waits for an MSHR.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
pub(super) struct Waiter {
    /// Its answer if the fill were there.
    pub earliest: Stamp,
    /// From the fill's arrival at its home to the answer.
    pub after: u32,
    pub token: u32,
    pub next: Option<WaiterId>,
    /// Where the merger remembers it, if others may join it.
    pub leader: Option<NonZeroU32>,
    pub sm: u16,
    /// It rides on another SM's answer.
    pub merged: bool,
}

impl Waiter {
    /// Its answer, for a fill that reaches its home in cycle `filled`.
    #[inline(always)]
    pub fn answer(&self, filled: Cycle) -> Stamp {
        let own = self.earliest.cause() == Cause::Dram as usize;
        self.earliest
            .max(Stamp::new(filled + Cycle::from(self.after), if own { Cause::Dram } else { Cause::Joined }))
    }
}

#[derive(Debug, Default)]
pub(super) struct Mshrs {
    pub entries: Pool<Mshr>,
    pub waiters: Pool<Waiter>,
}

impl Mshrs {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.waiters.clear();
    }

    #[inline(always)]
    pub fn wait(&mut self, mshr: MshrId, waiter: Waiter) -> WaiterId {
        let first = &mut self.entries[mshr].waiters;
        *first.insert(self.waiters.add(Waiter { next: *first, ..waiter }))
    }

    /// Lets a read wait with another SM's, for an answer no sooner than `earliest`.
    #[inline(always)]
    pub fn follow(&mut self, leader: WaiterId, sm: u16, token: u32, earliest: Cycle) {
        let led = self.waiters[leader];
        let earliest = Stamp::new(earliest.max(led.earliest.time()), Cause::Joined);
        let follower = Waiter { earliest, token, leader: None, sm, merged: true, ..led };
        self.waiters[leader].next = Some(self.waiters.add(follower));
    }
}
