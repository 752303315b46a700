//! The requests whose answers wait for a fill that DRAM has yet to schedule, in a list for each fill.

use std::num::NonZeroU32;

use crate::model::cause::Cause;
use crate::model::time::Stamp;
use warpclock_base::hints::prefetch;
use warpclock_engine::Cycle;

/// A free place is brought into the host's cache so many waiters before its turn.
const PREFETCHED: usize = 8;

#[derive(Debug, Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Waiter {
    /// Its answer if the fill were there.
    pub earliest: Stamp,
    /// From the fill's arrival at its home to the answer.
    pub after: u32,
    pub token: u32,
    pub sm: u16,
    /// It rides on another SM's answer.
    pub merged: bool,
}

impl Waiter {
    /// Its answer, for a fill that reaches its home in cycle `filled`.
    #[inline(always)]
    pub fn answer(self, filled: Cycle) -> Stamp {
        let own = self.earliest.cause() == Cause::Dram as usize;
        self.earliest
            .max(Stamp::new(filled + Cycle::from(self.after), if own { Cause::Dram } else { Cause::Joined }))
    }
}

/// The first place of a list, counted from 1.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct List(Option<NonZeroU32>);

/// The last place to be freed is the next to be used, as it is in the host's cache.
#[derive(Debug, Default)]
pub(super) struct Waiters {
    places: Vec<(Waiter, List)>,
    free: Vec<NonZeroU32>,
}

impl Waiters {
    #[inline(always)]
    pub fn push(&mut self, list: &mut List, waiter: Waiter) {
        let item = (waiter, *list);
        if let Some(later) = self.free.get(self.free.len().wrapping_sub(PREFETCHED)) {
            prefetch(self.places.as_ptr().wrapping_add(later.get() as usize - 1));
        }
        *list = match self.free.pop() {
            Some(place) => {
                self.places[place.get() as usize - 1] = item;
                List(Some(place))
            }
            None => {
                self.places.push(item);
                List(NonZeroU32::new(self.places.len() as u32))
            }
        };
    }

    #[inline(always)]
    pub fn pop(&mut self, list: &mut List) -> Option<Waiter> {
        let place = list.0?;
        let (waiter, next) = self.places[place.get() as usize - 1];
        self.free.push(place);
        *list = next;
        Some(waiter)
    }
}
