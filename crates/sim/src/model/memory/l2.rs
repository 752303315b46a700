//! A slice group's part of the L2: its pairs of slices, and how a request's line is cut into their lines.

use std::ops::Range;

use super::ledger::Account;
use super::mshr::MshrId;
use super::slice::{PLAIN_WAYS, Slice};
use super::trip::{Backing, Progress, Target, Trip};
use crate::model::message::{KernelSlot, Verb};
use crate::model::time::{Stamp, Ticks};
use crate::model::upcoming::Upcoming;
use warpclock_engine::Cycle;
use warpclock_gpu::address::{Location, MemoryShape};
use warpclock_gpu::cache::{Access, Geometry, WHOLE_LINE};
use warpclock_gpu::layout::local_base;
use warpclock_gpu::mechanism::Counters;
use warpclock_gpu::{Gpu, WritePolicy};
use warpclock_trace::stream::LINE_BYTES;

/// A request as the L2 takes it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Demand {
    pub access: Access,
    pub verb: Verb,
    /// The sectors that a write covers only in part.
    pub partial: u8,
    pub kernel: KernelSlot,
    /// The SM's partition.
    pub side: u8,
    /// When it was made, and when it can leave its SM.
    pub made: Cycle,
    pub sent: Cycle,
}

/// When a request is done in the L2: at a time, and no sooner than so long after an MSHR's fill.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Completion {
    pub done: Stamp,
    pub queued: Option<(MshrId, Ticks)>,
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

#[derive(Debug)]
pub(super) struct L2 {
    pairs: Vec<[Slice; 2]>,
    numbers: Range<u32>,
    shape: MemoryShape,
    /// The L2's lines in a request's line: 1, 2 or 4. Each has its own sets.
    parts: u32,
    /// If its lines are twice a request's: the sectors that come with a line's other half.
    other_half: Option<u8>,
    /// Lines are long, or there is a prefetcher.
    has_followups: bool,
    /// It is one pair, with the usual ways, lines of 128 bytes that it allocates and writes back, built-in mechanisms, and no perfect part.
    pub is_plain: bool,
}

impl L2 {
    pub fn new(gpu: &Gpu, shape: MemoryShape, numbers: Range<u32>) -> Self {
        let pair = |pair: u32| {
            let is_half = shape.slices_of(pair..pair + 1) < shape.sides;
            [0, 1].map(|side| Slice::new(gpu, slice_number(&shape, pair, side), is_half))
        };
        let pairs: Vec<_> = numbers.clone().map(pair).collect();
        let is_long = u64::from(gpu.l2.line_bytes) > LINE_BYTES;
        let (l2, has_followups) = (&gpu.l2, is_long || pairs[0][0].prefetcher.is_on());
        let is_usual = pairs.len() == 1
            && u64::from(l2.line_bytes) == LINE_BYTES
            && shape.slice.ways as usize == PLAIN_WAYS
            && l2.write_allocate
            && l2.write_policy == WritePolicy::WriteBack;
        Self {
            has_followups,
            is_plain: is_usual && l2.policy == "lru" && !(has_followups || l2.perfect || gpu.dram.perfect),
            pairs,
            numbers,
            shape,
            parts: (LINE_BYTES as u32 / gpu.l2.line_bytes).max(1),
            other_half: is_long.then_some(if gpu.l2.sectored { 0 } else { WHOLE_LINE }),
        }
    }

    fn slices(&mut self) -> impl Iterator<Item = &mut Slice> {
        let sides = self.shape.sides as usize;
        self.pairs.iter_mut().flat_map(move |pair| &mut pair[..sides])
    }

    /// Empties it, and gives it new mechanisms.
    pub fn renew(&mut self, gpu: &Gpu) {
        let (shape, first) = (self.shape, self.numbers.start * self.shape.sides);
        let geometry = Geometry { sets: shape.slice.sets * self.parts, ..shape.slice };
        for (number, slice) in (first..).zip(self.slices()) {
            slice.renew(gpu, number.min(shape.slices - 1) as usize, geometry);
        }
    }

    pub fn rest(&mut self) {
        self.slices().for_each(Slice::rest);
    }

    pub fn report(&mut self, counters: &mut Counters) {
        self.slices().for_each(|slice| slice.report(counters));
    }

    #[inline(always)]
    pub fn open(&mut self) {
        for pair in &mut self.pairs {
            pair[..self.shape.sides as usize].iter_mut().for_each(|slice| slice.lines.open());
        }
    }

    #[inline(always)]
    pub fn has(&self, at: Location) -> bool {
        self.numbers.contains(&at.pair.into())
    }

    #[inline(always)]
    fn index<const PLAIN: bool>(&self, at: Location) -> usize {
        if PLAIN { 0 } else { usize::from(at.pair) - self.numbers.start as usize }
    }

    /// Starts bringing the sets that a request will touch into the host's cache.
    #[inline(always)]
    pub fn prefetch<const PLAIN: bool>(&self, at: Location, side: u8) {
        let (pair, set) =
            (&self.pairs[self.index::<PLAIN>(at)], if PLAIN { at.set } else { at.set * self.parts });
        for side in [side, at.home] {
            pair[usize::from(side & 1)].lines.prefetch(set, PLAIN.then_some(PLAIN_WAYS));
        }
    }

    /// The sectors and the set of each of its lines within a request's.
    #[inline(always)]
    fn parts<const PLAIN: bool>(&self, at: Location) -> impl Iterator<Item = (u8, u32)> + use<PLAIN> {
        let parts = if PLAIN { 1 } else { self.parts };
        let width = 4 >> parts.trailing_zeros();
        (0..parts).map(move |part| (WHOLE_LINE >> (4 - width) << (part * width), at.set * parts + part))
    }

    #[inline(always)]
    pub fn serve<const PLAIN: bool>(
        &mut self,
        backing: &mut Backing,
        account: &mut Account,
        at: Location,
        demand: Demand,
    ) -> Completion {
        let Demand { access, verb, kernel, made, sent, .. } = demand;
        let (index, mut completion, mut hit) = (self.index::<PLAIN>(at), Completion::default(), true);
        let l2 = &mut account.l2[usize::from(access.line >= local_base(0, 0))];
        // Others who find this request's fill wait for it, so that time allows for the request's own wait in
        // its SM, up to the time in which they could have fetched the line themselves.
        let turn = Ticks::of(sent.min(made + backing.costs.nearest));
        for (reach, set) in self.parts::<PLAIN>(at) {
            let access = Access { sectors: access.sectors & reach, ..access };
            if !PLAIN && access.sectors == 0 {
                continue;
            }
            let home = 2 * index + usize::from(at.home & 1);
            let (pair, at) =
                (&mut self.pairs[index], Target { access, set, reach, home, far: at.home != demand.side });
            let progress = Progress { turn, ..Progress::default() };
            let mut trip = Trip::<PLAIN> {
                backing,
                l2,
                dram: &mut account.dram,
                kernel,
                now: Ticks::of(made),
                progress,
            };
            match verb {
                Verb::Read | Verb::ReadAhead | Verb::ReadHome | Verb::Prefetch => {
                    if verb == Verb::ReadHome && at.far {
                        pair[usize::from(demand.side & 1)].invalidate(set, &access);
                    }
                    hit &= trip.read(pair, at, verb == Verb::ReadAhead)
                }
                Verb::Write => trip.write(pair, at, demand.partial),
                _ => trip.atomic(pair, at, verb),
            }
            let mut progress = trip.progress;
            progress.wait(Ticks::of(sent));
            completion.done.raise(Stamp::new(progress.done().cycle(), progress.cause()));
            completion.queued = progress.queued.or(completion.queued);
        }
        if !PLAIN && self.has_followups {
            self.follow_up(backing, account, at, demand, hit);
        }
        completion
    }

    /// Shows a read to the prefetcher, and gives the other half of a long line the same use as this one.
    #[inline(never)]
    fn follow_up(
        &mut self,
        backing: &mut Backing,
        account: &mut Account,
        at: Location,
        demand: Demand,
        hit: bool,
    ) {
        let (index, reads) = (self.index::<false>(at), !demand.verb.sends_data());
        if reads && !demand.access.prefetch {
            self.pairs[index][usize::from(demand.side & 1)].prefetcher.observe(demand.access, hit);
        }
        let (Some(sectors), line) = (self.other_half, demand.access.line ^ 1) else { return };
        let at = backing.map.locate(line);
        if self.has(at) {
            let index = self.index::<false>(at);
            let access = Access {
                line,
                sectors: if reads { sectors } else { 0 },
                prefetch: true,
                write: false,
                ..demand.access
            };
            let home = 2 * index + usize::from(at.home & 1);
            let at = Target { access, set: at.set, reach: WHOLE_LINE, home, far: at.home != demand.side };
            let (now, Account { l2: [l2, _], dram, .. }) = (Ticks::of(demand.made), account);
            let progress = Progress { turn: now, ..Progress::default() };
            Trip::<false> { backing, l2, dram, kernel: demand.kernel, now, progress }
                .accompany(&mut self.pairs[index], at);
        }
    }

    /// The next line that the prefetcher of a request's first slice wants, and its sectors.
    #[inline(always)]
    pub fn wanted(&mut self, at: Location, side: u8) -> Option<(u64, u8)> {
        let index = self.index::<false>(at);
        if self.has_followups { self.pairs[index][usize::from(side & 1)].prefetcher.wanted() } else { None }
    }

    #[inline(always)]
    pub fn prefetch_slices(&self, upcoming: &mut Upcoming) {
        upcoming.slice(&self.pairs[..1]);
    }

    /// Leaves a line in its home, and a copy in the other partition if that has touched it. What it evicts
    /// is taken to have been written back.
    #[inline(always)]
    pub fn take_in(&mut self, at: Location, warmed: Warmed, writes_back: bool) {
        let (index, home) = (self.index::<false>(at), usize::from(at.home & 1));
        let copied = self.shape.sides == 2 && warmed.sides >> (1 - home) & 1 == 1;
        for (reach, set) in self.parts::<false>(at).filter(|(reach, _)| warmed.sectors & reach != 0) {
            let (sectors, dirty) = (warmed.sectors & reach, warmed.dirty & reach);
            let access = Access { sectors, write: dirty != 0, ..Access::of(warmed.line) };
            let pair = &mut self.pairs[index];
            let mut line = pair[home].admit::<false>(set, access).line;
            line.0.mark(sectors, if writes_back { dirty } else { 0 });
            if copied {
                line.mark_copied();
                pair[1 - home].admit::<false>(set, access).line.0.mark(sectors, 0);
            } else if dirty != 0 && line.copied() {
                pair[1 - home].invalidate(set, &Access { sectors: dirty, ..access });
            }
        }
    }
}

fn slice_number(shape: &MemoryShape, pair: u32, side: u32) -> usize {
    (pair * shape.sides + side).min(shape.slices - 1) as usize
}
