//! The lines of an SM's L1, and the mechanisms that steer and watch it.

use std::collections::VecDeque;

use warpclock_engine::Cycle;
use warpclock_gpu::L1WritePolicy;
use warpclock_gpu::cache::{Access, Field, LineShape, Prefetching, Regions, Tags, Visit, WHOLE_LINE, Way};
use warpclock_trace::stream::{Line, WarpStream};

use super::combiner::Combiner;
use super::outgoing::Outgoing;
use super::returns::Returns;
use super::uplink::Uplink;
use crate::mechanism::{Counters, Observer};
use crate::model::job::Job;
use crate::model::message::Verb;
use crate::model::program::PLAIN_WAYS;
use crate::model::sm::step::Step;
use crate::model::time::{Stamp, Ticks};
use crate::model::upcoming::Upcoming;

/// The sectors of a line that are on their way, and the low bits of the token of its latest request.
const PENDING: Field = Field::first(4);
const TOKEN: Field = PENDING.then(23);

/// All the tags are worth prefetching if a window looks up one line for so many of their places.
const PLACES_PER_LOOKUP: usize = 256;

/// A warp's load or store on its way through the lines.
pub(super) struct Walk<'a> {
    pub uplink: &'a mut Uplink,
    pub returns: &'a mut Returns,
    pub warp: u32,
    pub pc_units: u16,
    /// When its burst began, and when the line that is next is at the tags.
    pub now: Cycle,
    pub at_tags: Ticks,
    /// The last of the fills that it has found on their way, of those whose times are known.
    pub fill: Stamp,
    /// The lines that it will fill.
    pub fills: u64,
    /// It is a store that waits aside for a fill.
    pub is_aside: bool,
}

impl Walk<'_> {
    #[inline(always)]
    pub fn post<const PLAIN: bool>(&mut self, step: &mut Step, line: Line, verb: Verb) {
        self.uplink.post::<PLAIN>(step, Outgoing::line(line, verb, self.pc_units, self.at_tags), self.now);
    }

    #[inline(always)]
    pub fn access(&self, line: Line, write: bool, evict_first: bool) -> Access {
        let (pc, warp) = (Some(u32::from(self.pc_units) * 8), Some(self.warp));
        Access { sectors: line.sectors, write, evict_first, pc, warp, ..Access::of(line.number) }
    }
}

/// Its methods are compiled twice. `PLAIN` is for an L1 with a trace's lines and the usual ways that writes through,
/// replaces by LRU and has no prefetcher or observer, for which most of their work falls away.
#[derive(Default)]
pub(super) struct L1 {
    tags: Tags,
    shape: LineShape,
    /// The lines looked up in this window.
    lookups: u32,
    /// All the tags have been brought into the host's cache for this window.
    is_at_hand: bool,
    pub combiner: Combiner,
    /// The fills that stores wait aside for, from the oldest.
    awaited: VecDeque<u32>,
    /// Under write-back: the lines that have been written since the last flush.
    written: Vec<u64>,
    regions: Regions,
    prefetcher: Prefetching,
    pub observer: Option<Box<dyn Observer>>,
}

impl L1 {
    /// Empty and with new mechanisms, in the same memory.
    pub fn renewed(self, job: &Job, sm: usize) -> Self {
        let (gpu, mut tags) = (&job.gpu, self.tags);
        tags.renew(gpu, "l1.policy", sm, job.l1);
        Self {
            tags,
            shape: LineShape::new(gpu.l1.line_bytes, gpu.l1.sectored),
            prefetcher: Prefetching::new(gpu, "l1.prefetcher", sm),
            observer: gpu.outside_mechanism("sm.observer", sm),
            ..Self::default()
        }
    }

    /// Empties it, for a kernel that has the whole SM.
    pub fn reshape(&mut self, job: &Job) {
        self.tags.reset(job.l1);
    }

    pub fn invalidate(&mut self) {
        self.tags.reset(self.tags.geometry());
    }

    pub fn report(&mut self, counters: &mut Counters) {
        self.tags.report(counters);
        self.prefetcher.report(counters);
        self.observer.iter_mut().for_each(|observer| observer.report(counters));
    }

    /// Makes ready for an access of so many lines.
    #[inline(always)]
    pub fn open(&mut self, lines: u8) {
        self.tags.open();
        self.lookups = self.lookups.wrapping_add(lines.into());
    }

    /// Starts bringing the tags into the host's cache, if the last window used enough of them.
    #[inline(always)]
    pub fn prefetch(&mut self, upcoming: &mut Upcoming) {
        self.is_at_hand = std::mem::take(&mut self.lookups) as usize * PLACES_PER_LOOKUP > self.tags.places();
        if self.is_at_hand {
            upcoming.slice(self.tags.memory());
        }
    }

    /// Starts bringing the sets of a warp's next so many accesses into the host's cache, if it is a plain L1.
    #[inline(always)]
    pub fn preview(&self, stream: &mut WarpStream, accesses: u8) {
        if accesses != 0 && !self.is_at_hand {
            stream.preview(
                accesses,
                #[inline(always)]
                |line| self.tags.prefetch(self.tags.geometry().set_of(line), Some(PLAIN_WAYS)),
            );
        }
    }

    /// Shows the observer an access.
    #[inline(always)]
    pub fn show<const PLAIN: bool>(&mut self, walk: &Walk, access: Access, hit: bool) {
        if !PLAIN && let Some(observer) = &mut self.observer {
            observer.access(&access, hit, walk.at_tags.cycle());
        }
    }

    /// Finds one of the cache's own lines or makes room for it, and writes back what that evicts.
    #[inline(always)]
    fn visit<const PLAIN: bool>(&mut self, step: &mut Step, walk: &mut Walk, access: Access) -> Visit<'_> {
        let set = self.tags.geometry().set_of(access.line);
        let visit = if PLAIN {
            self.tags.access_known::<PLAIN_WAYS>(set, access)
        } else {
            self.tags.access(set, access)
        };
        if !PLAIN && visit.victim.dirty() != 0 {
            let own = self.regions.line(visit.place, visit.victim);
            write_back(self.shape, step, walk, own, visit.victim.dirty(), visit.victim.valid());
        }
        visit
    }

    /// Reads a traced line, and asks for what is missing. Returns the sectors of `access` that missed.
    #[inline(always)]
    pub fn read<const PLAIN: bool>(
        &mut self,
        step: &mut Step,
        walk: &mut Walk,
        access: Access,
        verb: Verb,
    ) -> u8 {
        let (shape, mut missed) = (if PLAIN { LineShape::TRACED } else { self.shape }, 0);
        shape.own(access.line, access.sectors).for_each(
            #[inline(always)]
            |(own, needed)| {
                let mut way =
                    self.visit::<PLAIN>(step, walk, Access { line: own, sectors: needed, ..access }).way;
                let (valid, mut pending) = (way.valid(), way.get(PENDING) as u8);
                if pending != 0 {
                    let token = fill_token(&way, walk.uplink);
                    let waits = needed & pending != 0 && !access.prefetch;
                    match token.map(|token| (token, walk.uplink.mshrs.completion(token))) {
                        Some((_, Some(fill))) if fill.time() <= walk.now => pending = 0,
                        Some((_, Some(fill))) if waits => walk.fill.raise(fill),
                        Some((token, None)) if waits => walk.returns.merge_with(token),
                        _ => {}
                    }
                    way.set(PENDING, pending.into());
                }
                let fetched = shape.fetched(own, needed & !valid, valid);
                if fetched != 0 {
                    shape.traced(own, fetched).for_each(
                        #[inline(always)]
                        |(number, sectors)| {
                            way.set(TOKEN, walk.uplink.token());
                            walk.post::<PLAIN>(step, Line { number, sectors, partial: 0 }, verb);
                            missed |= if number == access.line { sectors & access.sectors } else { 0 };
                        },
                    );
                    way.mark(fetched, 0);
                    way.set(PENDING, (pending | fetched).into());
                    walk.fills += 1;
                }
            },
        );
        if !PLAIN && !access.prefetch {
            self.prefetcher.observe(access, missed == 0);
        }
        missed
    }

    /// Fetches what the prefetcher has asked for. Returns how many lines that was.
    pub fn fetch_ahead(&mut self, step: &mut Step, walk: &mut Walk) -> u64 {
        let mut lines = 0;
        while let Some((line, sectors)) = self.prefetcher.wanted() {
            self.read::<false>(
                step,
                walk,
                Access { sectors, prefetch: true, ..Access::of(line) },
                Verb::Read,
            );
            lines += 1;
        }
        lines
    }

    /// Stores to a traced line. Returns whether the store must go on to the L2.
    #[inline(always)]
    pub fn write<const PLAIN: bool>(
        &mut self,
        step: &mut Step,
        walk: &mut Walk,
        access: Access,
        partial: u8,
    ) -> bool {
        let (shape, policy) = if PLAIN {
            (LineShape::TRACED, L1WritePolicy::Through)
        } else {
            (self.shape, step.job.gpu.l1.write_policy)
        };
        let (places, mut goes_on) = (self.tags.places(), policy != L1WritePolicy::Back);
        shape.own(access.line, access.sectors).for_each(
            #[inline(always)]
            |(own, sectors)| {
                let whole = shape.covered(access.line, access.sectors & !partial, (own, sectors));
                let access = Access { line: own, sectors, ..access };
                match policy {
                    L1WritePolicy::Through => {
                        let mut way = self.visit::<PLAIN>(step, walk, access).way;
                        way.mark(whole, 0);
                        if way.get(PENDING) as u8 & sectors != 0
                            && let Some(token) = fill_token(&way, walk.uplink)
                        {
                            if walk.uplink.mshrs.completion(token).is_some_and(|fill| fill.time() <= walk.now)
                            {
                                way.set(PENDING, 0);
                            } else {
                                self.set_aside(
                                    walk.uplink,
                                    token,
                                    std::mem::replace(&mut walk.is_aside, true),
                                    step.job.gpu.l1.waiting_stores,
                                );
                            }
                        }
                    }
                    L1WritePolicy::Around | L1WritePolicy::Evict => {
                        let Some(place) = self.tags.find(self.tags.geometry().set_of(own), own) else {
                            return;
                        };
                        let mut way = self.tags.way(place);
                        if policy == L1WritePolicy::Evict {
                            way.forget(WHOLE_LINE)
                        } else {
                            way.mark(whole, 0)
                        }
                    }
                    L1WritePolicy::Back => {
                        let Visit { mut way, place, .. } =
                            self.visit::<PLAIN>(step, walk, Access { evict_first: false, ..access });
                        let was_clean = way.dirty() == 0;
                        way.mark(whole, sectors);
                        // A line that the policy keeps out has the spare place.
                        goes_on |= place + 1 == places;
                        self.regions.note(place, places, own);
                        if was_clean {
                            self.remember(own);
                        }
                    }
                }
            },
        );
        goes_on
    }

    /// A store waits aside for a fill, or for a later one than it did `already`. If there is no room for it,
    /// the L1 stands still until the oldest such store can go on.
    #[cold]
    fn set_aside(&mut self, uplink: &mut Uplink, fill: u32, already: bool, room: u32) {
        if already {
            self.awaited.pop_back();
        }
        self.awaited.push_back(fill);
        if self.awaited.len() > room as usize {
            uplink.behind = self.awaited.pop_front();
        }
    }

    fn remember(&mut self, own: u64) {
        if self.written.len() > 2 * self.tags.places() {
            let tags = &self.tags;
            self.written.sort_unstable();
            self.written.dedup();
            self.written.retain(|&own| tags.find(tags.geometry().set_of(own), own).is_some());
        }
        self.written.push(own);
    }

    /// Whether it may hold what the L2 lacks.
    #[inline(always)]
    pub fn is_dirty(&self) -> bool {
        !self.written.is_empty()
    }

    /// Writes every dirty line back.
    pub fn flush(&mut self, step: &mut Step, walk: &mut Walk) {
        for own in self.written.drain(..) {
            let Some(place) = self.tags.find(self.tags.geometry().set_of(own), own) else { continue };
            let mut way = self.tags.way(place);
            let (dirty, valid) = (way.dirty(), way.valid());
            way.forget(dirty);
            way.mark(valid, 0);
            write_back(self.shape, step, walk, own, dirty, valid);
        }
    }
}

/// The token of a line's latest request, unless that was made too long ago to tell.
#[inline(always)]
fn fill_token(way: &Way, uplink: &Uplink) -> Option<u32> {
    let age = uplink.token().wrapping_sub(way.get(TOKEN)) & TOKEN.most();
    (age != 0).then(|| uplink.token().wrapping_sub(age))
}

fn write_back(shape: LineShape, step: &mut Step, walk: &mut Walk, own: u64, dirty: u8, valid: u8) {
    for (number, sectors) in shape.traced(own, dirty) {
        let partial = shape.traced(own, dirty & !valid).find(|it| it.0 == number).map_or(0, |it| it.1);
        walk.post::<false>(step, Line { number, sectors, partial }, Verb::Write);
    }
}
