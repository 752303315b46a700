//! One SM's L1: the real array, the queue of misses behind it, and the log of what goes to the L2.

use super::context::{Asker, Context, Noise, Request, Sectors, Tally};
use super::deal::Seat;
use super::probe::{Findings, Probe, Scope, Touch};
use super::program::Effect;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::{Access, Cache, Outcome, Prefetching};
use warpclock_gpu::layout::{count, local_base};
use warpclock_trace::isa::{Caching, Transfer};
use warpclock_trace::stream::{Line, Region, SECTOR_BYTES, WarpStream};

/// Ports count time in parts of a cycle.
const PORT_UNIT: u64 = 64;
const POLICY: &str = "l1.policy";

#[derive(Debug, Clone, Copy, Default)]
struct Tag {
    sectors: Sectors,
}

/// How one SM is replayed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Setup {
    pub seat: Seat,
    /// Resident blocks.
    pub blocks: u32,
    /// Whether `l1.outstanding` holds.
    pub limited: bool,
    /// If it is probed, how much of it.
    pub probe: Option<Scope>,
}

/// The direction of a request's data.
#[derive(Debug, Clone, Copy)]
enum Way {
    In,
    Out,
}

/// The way to the L2 and back.
#[derive(Debug, Default)]
struct Path {
    /// When each entry of the miss queue is free, in a ring.
    entries: Vec<u64>,
    oldest: usize,
    limited: bool,
    noise: Noise,
    /// For each [`Way`]: when the port is free, and a sector's time in it.
    ports: [(u64, u64); 2],
    /// The latency of the current request's lines.
    latency: u64,
}

#[derive(Debug, Default)]
pub(super) struct L1 {
    cache: Cache<Tag>,
    /// When the next line can be looked up.
    pub clock: u64,
    path: Path,
    seat: Seat,
    prefetcher: Prefetching,
    probe: Probe,
    /// Present if this SM is probed.
    pub findings: Option<Findings>,
    pub tallies: Vec<Tally>,
    /// Requests so far, those of no lane included.
    pub executed: u64,
    /// Requests to the first `banks` banks, in order of time.
    pub log: Vec<Request>,
    pub banks: u32,
}

impl L1 {
    pub fn reset(&mut self, context: &Context, setup: Setup) {
        let (gpu, seat) = (context.gpu, setup.seat);
        self.cache.tags.renew(gpu, POLICY, seat.sm, context.l1);
        self.prefetcher = Prefetching::new(gpu, "l1.prefetcher", seat.sm);
        self.cache.open();
        (self.clock, self.executed, self.seat) = (0, 0, seat);
        self.tallies.clear();
        self.tallies.resize(context.sites(), Tally::default());
        self.findings = setup.probe.map(|scope| {
            self.probe.reset(gpu, POLICY, seat.sm, context.l1, scope);
            Findings::new(context.sites())
        });

        // An SM has an even share of its GPC's port.
        let sharers = context.deal.seats.len().div_ceil(context.plan.gpcs.len()) as f64;
        let port = |own: f64, shared: f64| {
            (0, ((SECTOR_BYTES * PORT_UNIT) as f64 / own.min(shared / sharers)) as u64)
        };
        let links = &gpu.interconnect;
        let path = &mut self.path;
        path.ports = [
            port(links.sm_read_bytes, links.gpc_read_bytes),
            port(links.sm_write_bytes, links.gpc_write_bytes),
        ];
        path.entries.clear();
        path.entries.resize(gpu.l1.outstanding.max(1) as usize, 0);
        (path.oldest, path.limited) = (0, setup.limited);
        path.noise = Noise::new(seat.index);
    }

    pub fn invalidate(&mut self) {
        self.cache.reset(self.cache.tags.geometry());
        self.cache.open();
        if self.findings.is_some() {
            self.probe.empty();
        }
    }

    /// Takes a request of `lines` lines from the `stream` of the warp in a slot. Returns when it is done.
    #[inline(always)]
    pub fn request(
        &mut self,
        context: &Context,
        site: u32,
        lines: u32,
        warp: u8,
        stream: &mut WarpStream,
    ) -> u64 {
        let kind = context.program.sites[site as usize];
        let base = if kind.region == Region::Local { local_base(self.seat.sm, warp.into()) } else { 0 };
        let by_warp = Access { pc: Some(kind.pc), warp: Some(warp.into()), ..Access::default() };
        let access = |line: Line| Access { line: line.number, sectors: line.sectors, ..by_warp };
        let (mut sectors, mut done) = (0, 0);
        let mut lines_of = (0..lines).map(|_| {
            let line = stream.line(kind.region);
            sectors += count(line.sectors);
            Line { number: line.number.wrapping_add(base), ..line }
        });
        self.path.latency = 0;
        self.executed += 1;
        match kind.effect {
            Effect::Load(caching @ (Caching::Normal | Caching::Streaming)) => {
                for line in &mut lines_of {
                    let evict_first = caching == Caching::Streaming;
                    done = done.max(self.load(context, site, Access { evict_first, ..access(line) }));
                }
            }
            Effect::Load(Caching::Bypass) | Effect::Bulk(Transfer::Load | Transfer::Prefetch) => {
                for line in &mut lines_of {
                    self.clock += 1;
                    done = self.fetch(context, site, line.number, line.sectors);
                }
            }
            effect => {
                for line in &mut lines_of {
                    self.clock += 1;
                    if effect == Effect::Store {
                        let evict_first = kind.region == Region::Global;
                        let access = Access { write: true, evict_first, ..access(line) };
                        self.look_up(context, site, access, line.sectors & !line.partial);
                    }
                    done = self.path.send(context, Way::Out, count(line.sectors), &mut self.clock);
                    self.record(&context.map, site, line.number, line.sectors | line.partial << 4, Asker::Warp);
                }
            }
        }
        let tally = &mut self.tallies[site as usize];
        tally.requests += u64::from(lines > 0);
        tally.sectors += sectors;
        done.max(self.clock + u64::from(context.gpu.l1.latency))
    }

    /// Returns when the line's data arrives, or an earlier time if it is there.
    #[inline(always)]
    fn load(&mut self, context: &Context, site: u32, access: Access) -> u64 {
        self.clock += 1;
        let (held, index) = self.look_up(context, site, access, access.sectors);
        let (missed, pending) = (access.sectors & !held.valid(), access.sectors & held.pending(self.clock));
        let mut arrival = 0;
        if pending != 0 {
            self.tallies[site as usize].pending += count(pending);
            arrival = held.arrival();
        }
        if missed != 0 {
            arrival = arrival.max(self.fetch(context, site, access.line, missed));
            self.cache.at(index).sectors.fetch(missed, self.clock, arrival);
        }
        if self.prefetcher.is_on() {
            self.prefetch(context, site, access, missed == 0);
        }
        arrival
    }

    /// Shows a read to the prefetcher, and fetches what that wants.
    #[inline(never)]
    fn prefetch(&mut self, context: &Context, site: u32, seen: Access, hit: bool) {
        self.prefetcher.observe(seen, hit);
        while let Some((line, sectors)) = self.prefetcher.wanted() {
            let access = Access { line, sectors, prefetch: true, evict_first: false, ..seen };
            let (held, index) = self.look_up(context, site, access, sectors);
            let absent = sectors & !held.valid();
            if absent != 0 {
                let arrival = self.path.send(context, Way::In, count(absent), &mut self.clock);
                self.cache.at(index).sectors.fetch(absent, self.clock, arrival);
                self.tallies[site as usize].unasked += count(absent);
 self.record(&context.map, site, line, absent, Asker::L1Prefetcher);
            }
        }
    }

    /// Gives a line its place, and fills some sectors. Returns what it held, and where.
    #[inline(always)]
    fn look_up(&mut self, context: &Context, site: u32, access: Access, fill: u8) -> (Sectors, usize) {
        let (tag, outcome, index) = self.cache.access(context.l1.set_of(access.line), access);
        let (held, present) = (tag.sectors, outcome == Outcome::Present);
        tag.sectors.write(fill);
        if self.findings.is_some() {
            let read = if access.write || access.prefetch { 0 } else { access.sectors };
            self.watch(context, site, Touch { access, read, missed: read & !held.valid(), early: 0, fill, present });
        }
        (held, index)
    }

    #[inline(never)]
    fn watch(&mut self, context: &Context, site: u32, touch: Touch) {
        let Some(Findings { samples, shadows }) = &mut self.findings else { return };
        let sample = (touch.read != 0).then(|| &mut samples[site as usize]);
        let ways = (context.program.sites[site as usize].region == Region::Global).then_some(shadows);
        self.probe.watch(touch, sample, ways, |geometry| geometry.set_of(touch.access.line));
    }

    #[inline(always)]
    fn fetch(&mut self, context: &Context, site: u32, line: u64, sectors: u8) -> u64 {
        let before = self.clock;
        let arrival = self.path.send(context, Way::In, count(sectors), &mut self.clock);
        let tally = &mut self.tallies[site as usize];
        tally.missed += count(sectors);
        tally.held += if self.clock > before { count(sectors) } else { 0 };
        self.record(&context.map, site, line, sectors, Asker::Warp);
        arrival
    }

    #[inline(always)]
    fn record(&mut self, map: &MemoryMap, site: u32, line: u64, masks: u8, asker: Asker) {
        let bank = map.pair_of(line);
        if bank < self.banks {
            let (bank, sm, gpc) = (bank as u16, self.seat.sm as u16, self.seat.gpc as u8);
            self.log.push(Request { time: self.clock, line, site, bank, sm, gpc, asker, masks });
        }
    }
}

impl Path {
    /// Sends a line, holding `clock` until the queue has room. Returns when the reply arrives.
    #[inline(always)]
    fn send(&mut self, context: &Context, way: Way, sectors: u64, clock: &mut u64) -> u64 {
        if self.latency == 0 {
            // As in Nugteren's model the latency is drawn, so that warps and SMs drift apart.
            self.latency = context.latency.typical + self.noise.below(context.latency.spread);
        }
        let entry = &mut self.entries[self.oldest];
        if self.limited {
            *clock = (*clock).max(*entry);
        }
        let (free, cost) = &mut self.ports[way as usize];
        *free = (*free).max(*clock * PORT_UNIT) + sectors * *cost;
        *entry = *free / PORT_UNIT + self.latency;
        let arrival = *entry;
        self.oldest = if self.oldest + 1 == self.entries.len() { 0 } else { self.oldest + 1 };
        arrival
    }
}
