//! The requests whose answers wait for a fill that DRAM has yet to schedule, in a list for each fill.

use std::num::NonZeroU32;

use crate::model::cause::Cause;
use crate::model::time::Stamp;
use warpclock_engine::Cycle;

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
    free: List,
}

impl Waiters {
    #[inline(always)]
    pub fn push(&mut self, list: &mut List, waiter: Waiter) {
        let item = (waiter, *list);
        *list = match self.free.0 {
            Some(place) => {
                self.free = std::mem::replace(&mut self.places[place.get() as usize - 1], item).1;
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
        let (waiter, next) = &mut self.places[list.0?.get() as usize - 1];
        (self.free, *list) = (*list, std::mem::replace(next, self.free));
        Some(*waiter)
    }
}
