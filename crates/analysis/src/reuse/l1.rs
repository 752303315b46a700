//! One SM's L1: the real array, the queue of misses behind it, and the log of what goes to the L2.

use super::context::{Asker, Context, Noise, Request, Sectors, Tally};
use super::deal::Seat;
use super::probe::{Findings, Probe, Scope, Touch};
use super::program::Effect;
use warpclock_gpu::L1WritePolicy;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::{Access, Cache, LineShape, Outcome, Prefetching, WHOLE_LINE};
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
        let links = gpu.interconnect.effective();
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
                    done = self.fetch(context, site, line.number, line.sectors, line.sectors);
                }
            }
            effect => {
                let is_global = kind.region == Region::Global;
                let meets_cache = effect == Effect::Store && !(is_global && context.gpu.l1.bypass);
                for line in &mut lines_of {
                    self.clock += 1;
                    let access = Access { write: true, evict_first: is_global, ..access(line) };
                    if effect == Effect::Store && context.gpu.l1.perfect {
                        continue;
                    }
                    if meets_cache {
                        self.store(context, site, access, line.partial);
                    }
                    done = self.path.send(context, Way::Out, count(line.sectors), &mut self.clock);
                    self.record(
                        &context.map,
                        site,
                        line.number,
                        line.sectors | line.partial << 4,
                        Asker::Warp,
                    );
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
        if context.is_plain {
            return self.read(context, site, access, LineShape::TRACED).0;
        }
        self.load_otherwise(context, site, access)
    }

    /// The same in an L1 that is perfect, has other lines than a trace, or has a prefetcher.
    #[inline(never)]
    fn load_otherwise(&mut self, context: &Context, site: u32, access: Access) -> u64 {
        if context.gpu.l1.perfect {
            return 0;
        }
        let (arrival, hit) = self.read(context, site, access, context.line);
        self.prefetcher.observe(access, hit);
        while let Some((line, sectors)) = self.prefetcher.wanted() {
            self.read(context, site, Access { sectors, prefetch: true, ..Access::of(line) }, context.line);
        }
        arrival
    }

    /// Reads a traced line, and fetches what is missing. Returns when that arrives, and whether it hit.
    #[inline(always)]
    fn read(&mut self, context: &Context, site: u32, access: Access, shape: LineShape) -> (u64, bool) {
        let (mut done, mut hit) = (0, true);
        for (own, needed) in shape.own(access.line, access.sectors) {
            let fill = shape.fetched(own, needed, 0);
            let (held, index) =
                self.look_up(context, site, Access { line: own, sectors: needed, ..access }, fill);
            let asked = |line, sectors| {
                if line == access.line && !access.prefetch { sectors & access.sectors } else { 0 }
            };
            let mut arrival = 0;
            for (line, sectors) in shape.traced(own, needed & held.pending(self.clock)) {
                self.tallies[site as usize].pending += count(asked(line, sectors));
                arrival = held.arrival();
            }
            let fetched = shape.fetched(own, needed & !held.valid(), held.valid());
            if fetched != 0 {
                for (line, sectors) in shape.traced(own, fetched) {
                    arrival = arrival.max(self.fetch(context, site, line, sectors, asked(line, sectors)));
                }
                self.cache.at(index).sectors.fetch(fetched, self.clock, arrival);
                hit = false;
            }
            done = done.max(arrival);
        }
        (done, hit)
    }

    /// Under write-back too a store reaches the L2 at once, which changes no hit of the L1.
    #[inline(always)]
    fn store(&mut self, context: &Context, site: u32, access: Access, partial: u8) {
        for (own, sectors) in context.line.own(access.line, access.sectors) {
            let whole = context.line.covered(access.line, access.sectors & !partial, (own, sectors));
            let access = Access { line: own, sectors, ..access };
            match context.gpu.l1.write_policy {
                L1WritePolicy::Through => _ = self.look_up(context, site, access, whole),
                L1WritePolicy::Back => {
                    _ = self.look_up(context, site, Access { evict_first: false, ..access }, whole)
                }
                L1WritePolicy::Around => {
                    self.cache
                        .find(context.l1.set_of(own), own)
                        .into_iter()
                        .for_each(|tag| tag.sectors.write(whole));
                }
                L1WritePolicy::Evict => {
                    self.cache
                        .find(context.l1.set_of(own), own)
                        .into_iter()
                        .for_each(|tag| tag.sectors.forget(WHOLE_LINE));
                    if self.findings.is_some() {
                        self.probe.forget(own, WHOLE_LINE, |geometry| geometry.set_of(own));
                    }
                }
            }
        }
    }

    /// Gives one of the cache's own lines its place, and notes the sectors that will be valid. Returns what
    /// it held, and where.
    #[inline(always)]
    fn look_up(&mut self, context: &Context, site: u32, access: Access, fill: u8) -> (Sectors, usize) {
        let (tag, outcome, index) = self.cache.access(context.l1.set_of(access.line), access);
        let (held, present) = (tag.sectors, outcome == Outcome::Present);
        tag.sectors.write(if access.write { fill } else { 0 });
        if self.findings.is_some() {
            let read = if access.write || access.prefetch { 0 } else { access.sectors };
            self.watch(
                context,
                site,
                Touch { access, read, missed: read & !held.valid(), early: 0, fill, present },
            );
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

    /// Fetches sectors of a traced line, of which a warp has `asked` for some.
    #[inline(always)]
    fn fetch(&mut self, context: &Context, site: u32, line: u64, sectors: u8, asked: u8) -> u64 {
        let before = self.clock;
        let arrival = self.path.send(context, Way::In, count(sectors), &mut self.clock);
        let tally = &mut self.tallies[site as usize];
        tally.missed += count(asked);
        tally.unasked += count(sectors & !asked);
        tally.held += if self.clock > before { count(asked) } else { 0 };
        self.record(
            &context.map,
            site,
            line,
            sectors,
            if asked == 0 { Asker::L1Prefetcher } else { Asker::Warp },
        );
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
