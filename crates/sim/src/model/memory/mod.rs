//! A slice group: pairs of L2 slices, the links between the partitions, and the DRAM channels behind them.
//!
//! It takes a window's requests in the order that they were made. A hit is answered at once, with the time at
//! which it will complete. A miss waits in an MSHR, and is answered in the window in which DRAM schedules it:
//! its way back is no shorter than a window, so that is never too late.

mod costs;
mod dram;
mod l2;
mod ledger;
mod line;
mod merger;
mod mshr;
mod order;
mod slice;
#[cfg(test)]
mod tests;
mod trip;

use std::ops::Range;

pub(crate) use self::costs::nearest_hit;
use self::costs::{Costs, Route, routes};
use self::dram::{Dram, Issued};
pub use self::dram::{DramQueue, DramRequest, DramScheduler, FrFcfs, Queued};
pub(crate) use self::l2::Warmed;
use self::l2::{Demand, L2};
use self::ledger::Ledger;
use self::merger::{Answer, Leader, Merger};
use self::mshr::{Mshrs, Waiter};
use self::order::{Key, Sorter, room};
use self::trip::Backing;
use super::cause::Cause;
use super::message::{KernelSlot, LineRequest, Reply, Request, Verb};
use super::tally::Timeline;
use super::time::{Stamp, Ticks};
use crate::results::{DramTraffic, L2Traffic};
use warpclock_engine::{Cycle, Outbox, Window};
use warpclock_gpu::Gpu;
use warpclock_gpu::address::{Location, MemoryMap};
use warpclock_gpu::cache::Access;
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

/// Scratch space for putting a window's requests in order.
#[derive(Debug, Default)]
pub(crate) struct Order {
    keys: Vec<Key>,
    locations: Vec<Location>,
    sorter: Sorter,
    issued: Vec<Issued>,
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
                clock: Default::default(),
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
        self.backing.clock = Default::default();
        self.warmed.clear();
    }

    /// Makes ready for kernels, on a quiet GPU whose SM clock may have changed. It keeps its lines and
    /// forgets every time, so `start` may be earlier than before.
    pub fn begin(&mut self, gpu: &Gpu, plan: &Floorplan, start: Cycle, detail: bool) {
        // Only a run that was stopped leaves fills behind.
        self.catch_up(Ticks::of(warpclock_engine::NEVER), &mut Vec::new(), |_, _| {});
        let Backing { costs, links, clock, dram, map, .. } = &mut self.backing;
        if std::mem::replace(&mut self.clock_mhz, gpu.sm.clock_mhz) != gpu.sm.clock_mhz {
            *costs = Costs::new(gpu, map, pairs_of(map, self.number));
            dram.retime(gpu, &map.shape, pairs_of(map, self.number));
            self.routes = routes(gpu, plan, map, self.number);
        }
        *links = Default::default();
        clock.restart(start);
        dram.rest(Ticks::of(start));
        self.backing.mshrs = Mshrs::default();
        self.l2.rest();
        self.merger.clear();
        self.ledger.clear();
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
        serve_all(self, window, inbox, outbox, order);
        if let Some(start) = self.timeline_start {
            self.ledger.close_window(window.start.saturating_sub(start) / (window.end - window.start));
        }
        self.backing.dram.next().cycle()
    }

    /// Finds a request's set and home, and starts bringing what it will touch into the host's cache.
    #[inline(always)]
    fn locate(&self, request: &LineRequest) -> Location {
        let (at, route) = (self.backing.map.locate(request.line()), self.routes[usize::from(request.sm)]);
        self.l2.prefetch(at, route.side);
        self.merger.prefetch(Merger::place(route.gpc, request.line()));
        at
    }

    /// Lets DRAM decide all that falls before `until`, and answers the requests that waited for that.
    #[inline(always)]
    fn catch_up(&mut self, until: Ticks, issued: &mut Vec<Issued>, mut send: impl FnMut(u16, Reply)) {
        self.backing.dram.run(until, |transfer| issued.push(transfer));
        for Issued { time, kernel, activated, turned, owner } in issued.drain(..) {
            let traffic = &mut self.ledger.account(kernel).dram;
            traffic.row_opens += u64::from(activated);
            traffic.row_hits += u64::from(!activated);
            traffic.turnarounds += u64::from(turned);
            let Some(owner) = owner else { continue };
            let mshr = self.backing.mshrs.entries.take(owner);
            let filled = mshr.earliest.max(time) + mshr.latency;
            self.l2.scheduled(&mut self.backing, owner, &mshr, filled);
            let mut next = mshr.waiters;
            while let Some(id) = next {
                let waiter = self.backing.mshrs.waiters.take(id);
                let done = waiter.answer(filled.cycle());
                if let Some(place) = waiter.leader {
                    self.merger.leader(place).answered(id, done);
                }
                send(waiter.sm, Reply::Answer { token: waiter.token, done, merged: waiter.merged });
                next = waiter.next;
            }
        }
    }

    #[inline(always)]
    fn serve(&mut self, request: &LineRequest, at: Location, made: Cycle, outbox: &mut Outbox<Reply>) {
        let LineRequest { token, sm, kernel, verb, .. } = *request;
        let (line, sectors, route) = (request.line(), request.sectors(), self.routes[usize::from(sm)]);
        let (sent, Costs { nearest, followers, .. }) =
            (made + Cycle::from(request.delay), self.backing.costs);
        let leader = matches!(verb, Verb::Read | Verb::ReadAhead).then(|| Merger::place(route.gpc, line));
        // An answer on the last quarter of its way is past the point where another read can join it.
        match leader.and_then(|place| self.merger.leader(place).join(line, sectors, sent + nearest / 4)) {
            Some(Answer::Known(led)) => {
                let cause = if led.cause() == Cause::L2 as usize { Cause::L2 } else { Cause::Joined };
                let done = Stamp::new(led.time().max(sent + nearest), cause);
                return outbox.send(sm.into(), Reply::Answer { token, done, merged: true });
            }
            Some(Answer::Awaited(led)) => return self.backing.mshrs.follow(led, sm, token, sent + nearest),
            None => {}
        }
        let (write, prefetch) = (verb.sends_data(), verb == Verb::Prefetch);
        let access = Access {
            sectors,
            write,
            prefetch,
            pc: Some(request.pc()),
            sm: Some(sm.into()),
            ..Access::of(line)
        };
        let demand =
            Demand { access, verb, partial: request.partial(), kernel, side: route.side, made, sent };
        let completion = self.l2.serve(&mut self.backing, self.ledger.account(kernel), at, demand);
        let done = completion.done.at(completion.done.time() + Cycle::from(route.latency));
        let answer = if let Some((mshr, further)) = completion.queued {
            let after = route.latency.saturating_add(further.cycle() as u32);
            let waiter = Waiter { earliest: done, after, token, next: None, leader, sm, merged: false };
            Answer::Awaited(self.backing.mshrs.wait(mshr, waiter))
        } else {
            outbox.send(sm.into(), Reply::Answer { token, done, merged: false });
            Answer::Known(done)
        };
        if let Some(place) = leader {
            *self.merger.leader(place) = Leader::new(line, sectors, followers, answer);
        }
        // The line may be another group's, so the SM passes the wish on.
        while let Some((line, sectors)) = self.l2.wanted(at, route.side) {
            outbox.send(sm.into(), Reply::Prefetch { line, sectors, kernel });
        }
    }
}

/// Serves a window's requests in the order that they were made, with DRAM's decisions between them.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn serve_all(
    group: &mut SliceGroup,
    window: Window,
    inbox: &[Request],
    outbox: &mut Outbox<Reply>,
    order: &mut Order,
) {
    let (keys, locations) = (room(&mut order.keys, inbox.len()), room(&mut order.locations, inbox.len()));
    let (mut latest, mut in_order) = (0, true);
    for (position, request) in inbox.iter().enumerate() {
        let request = request.for_l2();
        (keys[position], locations[position]) =
            (Key::new(request.made.into(), position), group.locate(request));
        in_order &= std::mem::replace(&mut latest, request.made) <= request.made;
    }
    let keys = if in_order { &*keys } else { order.sorter.sort(keys, (window.end - window.start) as usize) };
    let mut keys = keys.iter();
    loop {
        let key = keys.next();
        let made = key.map_or(window.end, |key| window.start + key.cycle() as Cycle);
        if group.backing.dram.next() < Ticks::of(made) {
            group.catch_up(Ticks::of(made), &mut order.issued, |sm, reply| outbox.send(sm.into(), reply));
        }
        let Some(key) = key else { return };
        group.serve(inbox[key.position()].for_l2(), locations[key.position()], made, outbox);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn take_in(group: &mut SliceGroup) {
    group.l2.open();
    let Backing { map, costs, .. } = &group.backing;
    for warmed in std::mem::take(&mut group.warmed) {
        group.l2.take_in(map.locate(warmed.line), warmed, !costs.write_through);
    }
}
