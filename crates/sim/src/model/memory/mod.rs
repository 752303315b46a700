//! A slice group: pairs of L2 slices, the links between the partitions, and the DRAM channels behind them.
//!
//! It takes a window's requests in the order that they were made. A hit is answered at once, with the time at
//! which it will complete. A miss waits in an MSHR, and is answered by the window in which DRAM schedules it:
//! its way back is no shorter than a window, so that is never too late.

mod costs;
mod dram;
mod l2;
mod ledger;
mod line;
mod merger;
mod mshr;
mod order;
mod requests;
mod slice;
#[cfg(test)]
mod tests;
mod trip;
mod waiters;

use std::ops::Range;

pub(crate) use self::costs::nearest_hit;
use self::costs::{Costs, Route, routes};
use self::dram::Dram;
pub use self::dram::{DramQueue, DramRequest, DramScheduler, FrFcfs, Queued};
use self::l2::L2;
pub(crate) use self::l2::Warmed;
use self::ledger::Ledger;
use self::merger::Merger;
use self::mshr::Mshrs;
pub(crate) use self::requests::Order;
use self::requests::{answer_fills, preview, serve_all, take_in};
use self::trip::Backing;
use super::message::{KernelSlot, PREFETCHED_MAIL, Reply, Request};
use super::tally::Timeline;
use super::time::Ticks;
use super::upcoming::Upcoming;
use crate::results::{DramTraffic, L2Traffic};
use warpclock_engine::{Cycle, NEVER, Outbox, Window};
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::layout::Floorplan;
use warpclock_gpu::mechanism::Counters;

#[derive(Debug)]
pub(crate) struct SliceGroup {
    l2: L2,
    backing: Backing,
    merger: Merger,
    routes: Vec<Route>,
    ledger: Ledger,
    warmed: Vec<Warmed>,
    /// With detail, the time from which timelines count.
    timeline_start: Option<Cycle>,
    number: u32,
    /// The SM clock that its costs were worked out for.
    clock_mhz: f64,
}

fn pairs_of(map: &MemoryMap, group: u32) -> Range<u32> {
    group * map.shape.sharers..((group + 1) * map.shape.sharers).min(map.shape.pairs())
}

impl SliceGroup {
    pub fn new(gpu: &Gpu, plan: &Floorplan, map: &MemoryMap, number: u32) -> Self {
        let pairs = pairs_of(map, number);
        let mut l2 = L2::new(gpu, map.shape, pairs.clone());
        l2.renew(gpu);
        Self {
            l2,
            backing: Backing {
                costs: Costs::new(gpu, map, pairs.clone()),
                links: Default::default(),
                mshrs: Mshrs::default(),
                dram: Dram::new(gpu, &map.shape, pairs),
                map: map.clone(),
            },
            merger: Merger::default(),
            routes: routes(gpu, plan, map, number),
            ledger: Ledger::default(),
            warmed: Vec::new(),
            timeline_start: None,
            number,
            clock_mhz: gpu.sm.clock_mhz,
        }
    }

    /// Leaves it as new, mechanisms included. What is dirty is dropped, as if it had been written back.
    pub fn flush(&mut self, gpu: &Gpu) {
        self.l2.renew(gpu);
        self.backing.dram.renew(gpu);
        self.backing.mshrs.restart();
        self.warmed.clear();
    }

    /// Makes ready for kernels, on a quiet GPU whose SM clock may have changed. It keeps its lines and
    /// forgets every time, so `start` may be earlier than before.
    pub fn begin(&mut self, gpu: &Gpu, plan: &Floorplan, start: Cycle, detail: bool) {
        // Only a run that was stopped leaves fills behind.
        if self.backing.dram.next() < Ticks::of(NEVER) {
            answer_fills(self, Ticks::of(NEVER), &mut Vec::new(), &mut Outbox::new(self.routes.len()));
        }
        let Backing { costs, links, dram, map, .. } = &mut self.backing;
        if std::mem::replace(&mut self.clock_mhz, gpu.sm.clock_mhz) != gpu.sm.clock_mhz {
            *costs = Costs::new(gpu, map, pairs_of(map, self.number));
            dram.retime(gpu, &map.shape, pairs_of(map, self.number));
            self.routes = routes(gpu, plan, map, self.number);
        }
        *links = Default::default();
        dram.rest(Ticks::of(start));
        self.backing.mshrs.rest();
        self.l2.rest();
        self.merger.clear();
        self.ledger = Ledger::default();
        self.timeline_start = detail.then_some(start);
    }

    /// Takes a kernel's traffic, and what the mechanisms have counted since they last said.
    pub fn finish(
        &mut self,
        kernel: KernelSlot,
        counters: &mut Counters,
    ) -> (L2Traffic, DramTraffic, Timeline) {
        self.l2.report(counters);
        self.backing.dram.report(counters);
        self.ledger.take(kernel)
    }

    /// Notes lines to hold, oldest first. Its own thread takes them in, when it next advances.
    pub fn warm(&mut self, mut lines: Vec<Warmed>) {
        if self.warmed.is_empty() { self.warmed = lines } else { self.warmed.append(&mut lines) }
    }

    /// As [`Partition::prefetch`](warpclock_engine::Partition::prefetch): itself, its units, and what they point to.
    #[inline(always)]
    pub fn prefetch<const LEAD: usize>(&mut self, inbox: &[Request], upcoming: &mut Upcoming) {
        // Little mail and no misses mean a quiet GPU, whose state is in the host's cache already.
        let is_busy = inbox.len() >= PREFETCHED_MAIL;
        match LEAD {
            3 if is_busy => upcoming.value(self),
            2 if is_busy || self.backing.dram.next() < Ticks::of(NEVER) => {
                upcoming.slice(&inbox[..inbox.len().min(8 * PREFETCHED_MAIL)]);
                self.l2.prefetch_slices(upcoming);
                self.backing.dram.prefetch_channels(upcoming);
                if is_busy {
                    upcoming.slice(&self.routes);
                }
            }
            1 if is_busy || self.backing.dram.next() < Ticks::of(NEVER) => {
                self.backing.mshrs.prefetch_recent(upcoming);
                self.backing.dram.prefetch_tables(upcoming);
                // More take so long to sort that their places have come by then.
                if inbox.len() < 2 * PREFETCHED_MAIL {
                    preview(self, inbox);
                }
            }
            _ => {}
        }
    }

    /// Returns its next event.
    pub fn advance(
        &mut self,
        window: Window,
        inbox: &[Request],
        outbox: &mut Outbox<Reply>,
        order: &mut Order,
    ) -> Cycle {
        if !self.warmed.is_empty() {
            take_in(self);
        }
        if !inbox.is_empty() {
            self.l2.open();
            self.merger.open(self.routes.last().map_or(0, |route| usize::from(route.gpc) + 1));
        }
        match inbox {
            [] => {}
            _ if self.l2.is_plain => serve_all::<true>(self, window, inbox, outbox, order),
            _ => serve_all::<false>(self, window, inbox, outbox, order),
        }
        if self.backing.dram.next() < Ticks::of(window.end) || self.backing.dram.untaken() != 0 {
            answer_fills(self, Ticks::of(window.end), &mut order.issued, outbox);
        }
        if let Some(start) = self.timeline_start {
            self.ledger.close_window(window.start.saturating_sub(start) / (window.end - window.start));
        }
        self.backing.dram.next().cycle()
    }
}
