//! One bank of the L2: a slice in each partition. Banks share nothing, so some can stand for all.

use super::context::{Asker, Context, Request, Sectors, Tally};
use super::histogram::Histogram;
use super::probe::{Findings, Probe, Scope, Touch};
use super::program::Effect;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::{Access, Cache, Outcome, Prefetching, WHOLE_LINE};
use warpclock_gpu::layout::count;
use warpclock_trace::isa::Transfer;

/// Reads of one line, from different GPCs, that can be waiting for company at once.
const OPEN_READS: usize = 4;
const POLICY: &str = "l2.policy";

/// A read in flight, which later reads from its GPC may join.
#[derive(Debug, Clone, Copy, Default)]
struct Flight {
    /// The low half of its time of arrival.
    arrival: u32,
    gpc: u8,
    sectors: u8,
    /// How many more may join.
    room: u8,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tag {
    sectors: Sectors,
    /// Sectors that have been written in part.
    begun: u8,
    /// Sectors that reads have asked for, rather than got with their neighbours.
    asked: u8,
    flights: [Flight; OPEN_READS],
}

#[derive(Debug, Default)]
struct Slice {
    cache: Cache<Tag>,
    probe: Probe,
    prefetcher: Prefetching,
    /// A store to an absent line gives it no place.
    writes_around: bool,
}

/// What banks saw in one kernel.
#[derive(Debug, Clone, Default)]
pub(super) struct Seen {
    pub tallies: Vec<Tally>,
    pub findings: Findings,
    /// Sectors read from DRAM.
    pub dram_sectors: u64,
    /// The sectors that reads would fetch from DRAM, by the least distance in either partition.
    pub dram: Histogram,
}

impl Seen {
    pub fn new(sites: usize) -> Self {
        Self { tallies: vec![Tally::default(); sites], findings: Findings::new(sites), ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        super::context::add_tallies(&mut self.tallies, &other.tallies);
        self.findings.add(&other.findings);
        self.dram_sectors += other.dram_sectors;
        self.dram.add(&other.dram, 1.0);
    }
}

#[derive(Debug, Default)]
pub(super) struct Bank {
    slices: [Slice; 2],
    /// Requests that have yet to be served, in any order of SMs.
    pub inbox: Vec<Request>,
    /// When the current kernel started.
    epoch: u64,
    latest: u64,
}

impl Bank {
    /// Empties the bank.
    pub fn reset(&mut self, context: &Context, number: u32, scope: Scope) {
        let (gpu, shape) = (context.gpu, &context.map.shape);
        for (slice, place) in self.slices.iter_mut().zip((number * shape.sides) as usize..) {
            slice.cache.tags.renew(gpu, POLICY, place, shape.slice);
            slice.probe.reset(gpu, POLICY, place, shape.slice, scope);
            slice.writes_around = !gpu.l2.write_allocate && !gpu.l2.perfect;
            slice.prefetcher = Prefetching::new(gpu, "l2.prefetcher", place);
        }
    }

    /// Forgets the distances of lines that only slices of over `lines` lines would hold.
    #[inline]
    pub fn trim(&mut self, lines: usize) {
        self.slices.iter_mut().for_each(|slice| slice.probe.trim(lines));
    }

    /// Lets all that is in flight land.
    pub fn end_kernel(&mut self) {
        self.epoch = self.latest + (1 << 24);
    }

    /// Writes a line that the host copies in.
    pub fn copy(&mut self, map: &MemoryMap, line: u64) {
        self.write(map, Access::of(line), WHOLE_LINE, None);
    }

    /// Writes at a line's home. Its copy is written too if that is the way from the SM of a store, on the
    /// side `near`, else dropped.
    fn write(&mut self, map: &MemoryMap, access: Access, masks: u8, near: Option<usize>) {
        let (line, access) = (access.line, Access { write: true, ..access });
        let (home, sectors) = (map.locate(line).home as usize, masks & 15);
        let store = |slice: &mut Slice| {
            if near.is_none()
                || !slice.writes_around
                || slice.cache.find(map.locate(line).set, line).is_some()
            {
                slice.write(map, access, masks);
            }
        };
        store(&mut self.slices[home]);
        let copy = &mut self.slices[1 - home];
        if near.is_some_and(|near| near != home) {
            store(copy);
        } else if copy.probe.forget(line, sectors, set_of(map, line))
            && let Some(tag) = copy.cache.find(map.locate(line).set, line)
        {
            tag.sectors.forget(sectors);
        }
    }

    /// Serves the inbox in order of time.
    pub fn serve(&mut self, context: &Context, seen: &mut Seen) {
        let mut inbox = std::mem::take(&mut self.inbox);
        inbox.sort_by_key(|request| request.time);
        inbox.drain(..).for_each(|request| self.take(context, request, seen));
        self.inbox = inbox;
    }

    #[inline(always)]
    fn take(&mut self, context: &Context, mut request: Request, seen: &mut Seen) {
        request.time += self.epoch;
        self.latest = self.latest.max(request.time);
        let (map, line, site) = (&context.map, request.line, &context.program.sites[request.site as usize]);
        let (near, home) = (map.side_of(request.gpc.into()) as usize, map.locate(line).home as usize);
        let (sectors, prefetch) = (request.masks & WHOLE_LINE, request.asker != Asker::Warp);
        let access =
            Access { sectors, prefetch, pc: Some(site.pc), sm: Some(request.sm.into()), ..Access::of(line) };
        match site.effect {
            Effect::Load(_) | Effect::Bulk(Transfer::Load | Transfer::Prefetch) => {
                let hit = self.read(context, request, access, [near, home], seen);
                if !prefetch {
                    self.slices[near].prefetcher.observe(access, hit);
                }
            }
            Effect::Atomic | Effect::Bulk(Transfer::Reduce) => self.write(map, access, sectors, None),
            Effect::Store | Effect::Bulk(Transfer::Store) => {
                self.write(map, access, request.masks, Some(near))
            }
        }
    }

    /// Serves all inboxes as one, since a prefetcher may want a line of any bank.
    pub fn serve_together(banks: &mut [Self], context: &Context, seen: &mut Seen) {
        let mut requests: Vec<_> =
            banks.iter_mut().flat_map(|bank| std::mem::take(&mut bank.inbox)).collect();
        requests.sort_by_key(|request| request.time);
        for request in requests {
            let (bank, near) = (usize::from(request.bank), context.map.side_of(request.gpc.into()) as usize);
            banks[bank].take(context, request, seen);
            while let Some((line, masks)) = banks[bank].slices[near].prefetcher.wanted() {
                let wish = Request { line, masks, asker: Asker::L2Prefetcher, ..request };
                banks[context.map.pair_of(line) as usize].take(context, wish, seen);
            }
        }
    }

    /// Returns whether the sectors were there or on their way.
    fn read(
        &mut self,
        context: &Context,
        request: Request,
        access: Access,
        [near, home]: [usize; 2],
        seen: &mut Seen,
    ) -> bool {
        let Request { time, line, site, gpc, masks: sectors, .. } = request;
        let (map, latency) = (&context.map, context.latency);
        let (is_counted, mut uncounted) = (request.asker != Asker::L2Prefetcher, Tally::default());
        let tally = if is_counted { &mut seen.tallies[site as usize] } else { &mut uncounted };
        tally.sectors += count(sectors);
        let [first, second] = &mut self.slices;
        let (slice, other) = if near == 0 { (first, second) } else { (second, first) };
        let (tag, present) = claim(&mut slice.cache, map, access);
        if context.gpu.l2.perfect {
            tag.sectors.write(WHOLE_LINE);
        }

        let flight = &mut tag.flights[usize::from(gpc) / map.shape.sides as usize % OPEN_READS];
        let in_flight = flight.arrival.wrapping_sub(time as u32) as i32 > 0;
        if flight.room > 0 && in_flight && flight.gpc == gpc && sectors == flight.sectors {
            flight.room -= 1;
            tally.held += count(sectors);
            return true;
        }

        let wanted = fetched(context, sectors, context.program.sites[site as usize].prefetch_sectors);
        let missed = sectors & !tag.sectors.valid();
        let pending = sectors & tag.sectors.pending(time);
        // The near slice learns that a far sector's neighbour comes with it only when both arrive.
        let early = if near == home { 0 } else { pending & !tag.asked };
        tag.asked |= sectors;
        tally.missed += count(missed | early);
        tally.pending += count(pending & !early);
        let mut at_home = None;
        if missed != 0 {
            let absent = wanted & !tag.sectors.valid();
            let mut arrival = time + latency.dram;
            if home == near {
                seen.dram_sectors += count(absent);
            } else {
                let (tag, present) = claim(&mut other.cache, map, access);
                let missed = absent & !tag.sectors.valid();
                if missed != 0 {
                    seen.dram_sectors += count(missed);
                    tag.sectors.fetch(missed, time, arrival);
                }
                arrival = time.max(tag.sectors.arrival()) + latency.far;
                let touch = Touch { access, read: absent, missed, early: 0, fill: absent, present };
                at_home = Some(other.probe.watch(touch, None, None, set_of(map, line)));
            }
            tag.sectors.fetch(absent, time, arrival);
        }
        let served = latency.near + if missed | pending == 0 { time } else { tag.sectors.arrival() };
        *flight = Flight {
            arrival: served as u32,
            gpc,
            sectors,
            room: context.gpu.interconnect.merged_reads.clamp(1, 255) as u8 - 1,
        };

        let [read, lacked] = [sectors, missed].map(|mask| if is_counted { mask } else { 0 });
        let touch =
            Touch { access, read, missed: lacked, early, fill: wanted & tag.sectors.valid(), present };
        let Findings { samples, shadows } = &mut seen.findings;
        let distances =
            slice.probe.watch(touch, Some(&mut samples[site as usize]), Some(shadows), set_of(map, line));
        let within = |mask: u8| (0..4).filter(move |sector| mask >> sector & 1 == 1);
        let longest = within(sectors).map(|sector| distances[sector]).max().unwrap_or(0);
        for sector in within(wanted) {
            let at_home = at_home.map_or(longest, |distances| distances[sector]);
            seen.dram.record(distances[sector].min(longest).min(at_home), 1.0);
        }
        missed == 0
    }
}

/// The sectors that a miss fetches: those that the L2 takes together, or the whole line if a hint asks for it.
fn fetched(context: &Context, sectors: u8, prefetch_sectors: u8) -> u8 {
    if prefetch_sectors >= 4 { 15 } else { context.gpu.l2.fetched(sectors) }
}

/// A line's set in a slice of any shape.
fn set_of(map: &MemoryMap, line: u64) -> impl Fn(warpclock_gpu::cache::Geometry) -> u32 {
    move |slice| map.locate_in(line, slice).set
}

/// Makes a line the most recent of its set. Returns its tag, and whether it was there.
#[inline]
fn claim<'a>(cache: &'a mut Cache<Tag>, map: &MemoryMap, access: Access) -> (&'a mut Tag, bool) {
    cache.open();
    let (tag, outcome, _) = cache.access(map.locate(access.line).set, access);
    (tag, outcome == Outcome::Present)
}

impl Slice {
    fn write(&mut self, map: &MemoryMap, access: Access, masks: u8) {
        let (tag, present) = claim(&mut self.cache, map, access);
        // As in the simulator, a second write to part of a sector is taken to complete it.
        let fill = masks & 15 & (!(masks >> 4) | tag.begun);
        tag.begun |= masks;
        tag.sectors.write(fill);
        self.probe.watch(
            Touch { access, read: 0, missed: 0, early: 0, fill, present },
            None,
            None,
            set_of(map, access.line),
        );
    }
}
