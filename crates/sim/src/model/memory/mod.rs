//! A bank of the L2: a slice in each partition, the link between them, and their DRAM channels.

mod access;
mod costs;
mod dram;
mod merger;
mod order;
mod slice;
#[cfg(test)]
mod tests;

pub(crate) use self::costs::nearest_hit;
use self::costs::{Costs, Route, routes};
use self::dram::Channel;
use self::merger::{Leader, Merger};
use self::order::{Key, Sorter, room};
use self::slice::Slice;
use super::cause::Cause;

use super::coarse::{Port, Ticks, ticks};
use super::message::{LineRequest, Reply, Request};
use super::tally::Timeline;
use super::time::Stamp;
use crate::results::{DramTraffic, L2Traffic};
use warpclock_engine::{Cycle, NEVER, Outbox, Window};
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::layout::Floorplan;

#[derive(Debug)]
pub(crate) struct Bank {
    map: MemoryMap,
    costs: Costs,
    routes: Vec<Route>,
    slices: [Slice; 2],
    traffic: L2Traffic,
    merger: Merger,
    copied: Vec<Warmed>,
    /// When the last of the fills so far arrives.
    horizon: Ticks,
    /// The kernel's start.
    start: Cycle,
    /// With detail, DRAM traffic over time.
    timeline: Option<Timeline>,
}

/// A line that is put in the L2 without timing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Warmed {
    pub line: u64,
    pub sectors: u8,
    pub dirty: u8,
    /// A bit for each partition whose SMs have touched it.
    pub sides: u8,
}

/// Scratch space for putting a window's requests in order.
#[derive(Debug, Default)]
pub(crate) struct Order {
    keys: Vec<Key>,
    locations: Vec<Location>,
    sorter: Sorter,
}

/// Where a request's line is in the bank.
#[derive(Debug, Clone, Copy, Default)]
struct Location {
    set: u32,
    home: u8,
}

impl Bank {
    pub fn new(gpu: &Gpu, plan: &Floorplan, number: u32) -> Self {
        let map = MemoryMap::new(gpu);
        let (costs, routes) = (Costs::new(gpu, &map), routes(gpu, plan, &map, number));
        let slices = [0, 1].map(|side| Slice::new(Channel::new(gpu, &map, 2 * number + side)));
        let (merger, copied, traffic) = Default::default();
        let mut bank = Self {
            map,
            costs,
            routes,
            slices,
            merger,
            copied,
            traffic,
            horizon: 0,
            start: 0,
            timeline: None,
        };
        bank.flush();
        bank
    }

    /// Empties the bank. What is dirty is dropped, as if it had been written back.
    pub fn flush(&mut self) {
        self.slices.iter_mut().for_each(|slice| slice.lines.reset(self.map.shape.slice));
        self.merger.clear();
        self.horizon = 0;
        self.copied.clear();
    }

    /// Forgets all times and takes on `gpu`'s clock. Its lines stay.
    pub fn restart(&mut self, gpu: &Gpu, plan: &Floorplan, number: u32) {
        let old = std::mem::replace(self, Self::new(gpu, plan, number));
        self.copied = old.copied;
        self.slices.iter_mut().zip(old.slices).for_each(|(slice, old)| slice.lines = old.lines);
    }

    /// Makes ready for a kernel.
    pub fn begin(&mut self, start: Cycle, detail: bool) {
        for slice in &mut self.slices {
            (slice.port, slice.link, slice.last_write) = (Port::default(), Port::default(), (0, 0));
            slice.dram.rest(ticks(start));
            slice.dram.traffic = DramTraffic::default();
        }
        self.traffic = L2Traffic::default();
        (self.start, self.timeline) = (start, detail.then(Timeline::default));
    }

    /// The traffic since [`Bank::begin`].
    pub fn finish(&mut self) -> (L2Traffic, DramTraffic, Timeline) {
        let mut dram = self.slices[0].dram.traffic;
        dram += self.slices[1].dram.traffic;
        (self.traffic, dram, self.timeline.take().unwrap_or_default())
    }

    #[inline(always)]
    fn dram_sectors(&self) -> u64 {
        let sectors = |slice: &Slice| slice.dram.traffic.read_sectors + slice.dram.traffic.write_sectors;
        sectors(&self.slices[0]) + sectors(&self.slices[1])
    }

    /// Notes lines that the host has copied. The bank's own thread takes them in, before the next kernel.
    pub fn warm(&mut self, lines: Vec<Warmed>) {
        self.copied.extend(lines);
    }

    #[cold]
    fn take_in_copies(&mut self) {
        std::mem::take(&mut self.copied).into_iter().for_each(|line| self.take_in(line));
        // What they evicted was written back before the kernel began.
        self.begin(self.start, self.timeline.is_some());
    }

    /// Leaves a line in its home slice.
    fn take_in(&mut self, Warmed { line, sectors, dirty, sides }: Warmed) {
        let home = self.map.locate(line).home as usize & 1;
        let set = self.map.locate(line).set;
        self.slices[home].lines.open();
        let (mut entry, ..) = self.slices[home].admit(set, line, 0);
        entry.mark(sectors, dirty);
        if self.map.shape.sides == 2 && sides >> (1 - home) & 1 == 1 {
            entry.mark_copied();
            self.slices[1 - home].lines.open();
            self.slices[1 - home].admit(set, line, 0).0.mark(sectors, 0);
        } else if entry.copied() {
            self.slices[1 - home].invalidate(set, line, 15);
        }
    }

    pub fn advance(
        &mut self,
        window: Window,
        inbox: &[Request],
        outbox: &mut Outbox<Reply>,
        order: &mut Order,
    ) -> Cycle {
        if !self.copied.is_empty() {
            self.take_in_copies();
        }
        if inbox.is_empty() {
            return NEVER;
        }
        let before = self.dram_sectors();
        self.slices[..self.map.shape.sides as usize].iter_mut().for_each(|slice| slice.lines.open());
        self.merger.open(self.routes.last().map_or(0, |route| usize::from(route.gpc) + 1));
        serve_all(self, window, inbox, outbox, order);
        let moved = self.dram_sectors() - before;
        if let Some(timeline) = &mut self.timeline {
            timeline
                .add(window.start.saturating_sub(self.start) / (window.end - window.start), [0, 0, moved]);
        }
        NEVER
    }

    /// Finds a request's set and home, and starts bringing what it will touch into the host's cache.
    #[inline(always)]
    fn locate(&self, request: &LineRequest) -> Location {
        let (line, route) = (request.target >> 8, self.routes[usize::from(request.sm)]);
        let at = Location { home: self.map.locate(line).home, set: self.map.locate(line).set };
        let lines = |side: u8| &self.slices[usize::from(side & 1)].lines;
        lines(route.side).prefetch(at.set);
        lines(at.home).prefetch(at.set);
        self.merger.prefetch(route.gpc.into(), line);
        at
    }

    /// When a request completes at its SM, and whether it was merged with another.
    #[inline(always)]
    fn serve(&mut self, request: &LineRequest, location: Location, made: Cycle) -> (Stamp, bool) {
        let route = self.routes[usize::from(request.sm)];
        let (line, sectors) = (request.target >> 8, request.target as u8 & 15);
        let sent = made + u64::from(request.delay);
        if request.verb.sends_data() {
            return (self.travel(request, location, route, made, sent), false);
        }
        // An answer on the last quarter of its way is past the point where another read can join it.
        if let Some(done) =
            self.merger.leader(route.gpc.into(), line).join(line, sectors, sent + self.costs.nearest / 4)
        {
            let cause = if done.cause() == Cause::L2 as usize { Cause::L2 } else { Cause::Joined };
            return (Stamp::new(done.time().max(sent + self.costs.nearest), cause), true);
        }
        let done = self.travel(request, location, route, made, sent);
        *self.merger.leader(route.gpc.into(), line) = Leader::new(line, sectors, self.costs.followers, done);
        (done, false)
    }
}

/// Answers a window's requests in the order that they were made.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn serve_all(
    bank: &mut Bank,
    window: Window,
    inbox: &[Request],
    outbox: &mut Outbox<Reply>,
    order: &mut Order,
) {
    let (keys, locations) = (room(&mut order.keys, inbox.len()), room(&mut order.locations, inbox.len()));
    let (mut latest, mut in_order) = (0, true);
    for (position, request) in inbox.iter().enumerate() {
        let request = request.for_bank();
        (keys[position], locations[position]) =
            (Key::new(request.made.into(), position), bank.locate(request));
        in_order &= std::mem::replace(&mut latest, request.made) <= request.made;
    }
    for key in if in_order { keys } else { order.sorter.sort(keys, (window.end - window.start) as usize) } {
        let request = inbox[key.position()].for_bank();
        let (done, merged) =
            bank.serve(request, locations[key.position()], window.start + Cycle::from(request.made));
        outbox.send(request.sm.into(), Reply::Answer { token: request.token, done, merged });
    }
}
