//! One SM's L1: the real array, the queue of misses behind it, and the log of what goes to the L2.

use super::context::{Context, Noise, Request, Sectors, Tally};
use super::deal::Seat;
use super::probe::{Findings, Probe, Scope, Touch};
use super::program::Effect;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::{Access, Cache, Outcome};
use warpclock_gpu::layout::count;
use warpclock_trace::isa::{Caching, Transfer};
use warpclock_trace::stream::{Line, Region, SECTOR_BYTES, WarpStream};

/// Ports count time in parts of a cycle.
const PORT_UNIT: u64 = 64;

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
    gpc: u8,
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
        self.cache.reset(context.l1);
        self.cache.open();
        (self.clock, self.executed, self.gpc) = (0, 0, seat.gpc as u8);
        self.tallies.clear();
        self.tallies.resize(context.sites(), Tally::default());
        self.findings = setup.probe.map(|scope| {
            self.probe.reset(context.l1, scope);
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

    /// Takes a request of `lines` lines from `stream`, adding `local` to local ones. Returns when it is done.
    #[inline(always)]
    pub fn request(
        &mut self,
        context: &Context,
        site: u32,
        lines: u32,
        local: u64,
        stream: &mut WarpStream,
    ) -> u64 {
        let kind = context.program.sites[site as usize];
        let base = if kind.region == Region::Local { local } else { 0 };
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
                    done = done.max(self.load(context, site, line, caching == Caching::Normal));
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
                        self.look_up(context, site, line.number, [0, line.sectors & !line.partial], true);
                    }
                    done = self.path.send(context, Way::Out, count(line.sectors), &mut self.clock);
                    self.record(&context.map, site, line.number, line.sectors | line.partial << 4);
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
    fn load(&mut self, context: &Context, site: u32, line: Line, promote: bool) -> u64 {
        self.clock += 1;
        let (held, index) = self.look_up(context, site, line.number, [line.sectors; 2], promote);
        let (missed, pending) = (line.sectors & !held.valid(), line.sectors & held.pending(self.clock));
        if missed | pending == 0 {
            return 0;
        }
        self.tallies[site as usize].pending += count(pending);
        let mut arrival = if pending == 0 { 0 } else { held.arrival() };
        if missed != 0 {
            arrival = arrival.max(self.fetch(context, site, line.number, missed));
            self.cache.at(index).sectors.fetch(missed, self.clock, arrival);
        }
        arrival
    }

    /// Gives a line its place, reading some sectors and filling some. Returns what it held, and where.
    #[inline(always)]
    fn look_up(
        &mut self,
        context: &Context,
        site: u32,
        line: u64,
        [read, fill]: [u8; 2],
        promote: bool,
    ) -> (Sectors, usize) {
        let access = Access { evict_first: !promote, ..Access::of(line) };
        let (tag, outcome, index) = self.cache.access(context.l1.set_of(line), access);
        let (held, present) = (tag.sectors, outcome == Outcome::Present);
        tag.sectors.write(fill);
        if self.findings.is_some() {
            self.watch(
                context,
                site,
                Touch { line, read, missed: read & !held.valid(), early: 0, fill, present },
            );
        }
        (held, index)
    }

    #[inline(never)]
    fn watch(&mut self, context: &Context, site: u32, touch: Touch) {
        let Some(Findings { samples, ways }) = &mut self.findings else { return };
        let sample = (touch.read != 0).then(|| &mut samples[site as usize]);
        let ways = (context.program.sites[site as usize].region == Region::Global).then_some(ways);
        self.probe.watch(touch, sample, ways, |geometry| geometry.set_of(touch.line));
    }

    #[inline(always)]
    fn fetch(&mut self, context: &Context, site: u32, line: u64, sectors: u8) -> u64 {
        let before = self.clock;
        let arrival = self.path.send(context, Way::In, count(sectors), &mut self.clock);
        let tally = &mut self.tallies[site as usize];
        tally.missed += count(sectors);
        tally.held += if self.clock > before { count(sectors) } else { 0 };
        self.record(&context.map, site, line, sectors);
        arrival
    }

    #[inline(always)]
    fn record(&mut self, map: &MemoryMap, site: u32, line: u64, masks: u8) {
        let bank = map.pair_of(line);
        if bank < self.banks {
            self.log.push(Request { time: self.clock, line, site, bank: bank as u16, gpc: self.gpc, masks });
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
