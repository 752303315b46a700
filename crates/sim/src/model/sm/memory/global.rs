//! A warp's access to global or local memory, or to another block's shared memory: through the pipeline
//! and the L1, out by the uplink, and back in order.

use std::num::NonZeroU16;
use std::ops::Range;

use warpclock_base::hints::rarely;
use warpclock_engine::Cycle;
use warpclock_gpu::layout::{SUB_CORES, local_base};
use warpclock_trace::isa::Caching;
use warpclock_trace::stream::{Footprint, Line, Region};

use super::forecast::Forecast;
use super::l1::{L1, Walk};
use super::outgoing::{Outgoing, Remote};
use super::pipeline::{Passage, Path, Pipeline};
use super::returns::{Miss, Returns};
use super::uplink::Uplink;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{Peer, Verb};
use crate::model::program::{Global, Registers, UNUSED};
use crate::model::sm::groups::WarpGroups;
use crate::model::sm::step::{Issue, Step};
use crate::model::sm::warps::Warps;
use crate::model::time::{Stamp, Ticks};

#[derive(Default)]
pub(super) struct GlobalPath {
    pub l1: L1,
    pub uplink: Uplink,
    pub returns: [Returns; SUB_CORES],
    /// Only under slack.
    pub forecast: Option<Box<Forecast>>,
}

/// An access that has had its turn at the tags.
#[derive(Debug, Clone, Copy)]
struct Lookup {
    passage: Passage,
    lines: u8,
    /// Its passes through the banks, and when the last of them starts.
    passes: u8,
    end: Cycle,
}

/// Takes the tags and the banks for an access that some lane executes.
#[inline(always)]
fn look_up(
    step: &mut Step,
    pipeline: &mut Pipeline,
    issue: Issue,
    footprint: Footprint,
    (writes, registers): (bool, Registers),
) -> Lookup {
    let (lines, passes, now) = (footprint.lines, footprint.wavefronts.max(1), Ticks::of(issue.now));
    step.tally.upcoming.occasion();
    // A write takes a further pass to bring its data from the registers.
    let (tags, data) =
        (step.job.tag_interval * lines.into(), step.job.wavefront * (u64::from(passes) + u64::from(writes)));
    let turn = pipeline.tags.reserve(now, tags).max(pipeline.banks.reserve(now, data));
    let passage = pipeline.enqueue(step, issue, Path::Global, turn, registers);
    Lookup {
        passage,
        lines,
        passes,
        end: passage.start + tags.max(data).cycle().saturating_sub(1).max(registers.result.into()),
    }
}

#[inline(always)]
fn next_line(step: &Step, warps: &mut Warps, warp: usize, local: bool) -> Line {
    let (region, base) =
        if local { (Region::Local, local_base(step.address.sm.into(), warp)) } else { (Region::Global, 0) };
    let line = warps.stream(warp).line(region);
    Line { number: line.number.wrapping_add(base), ..line }
}

impl GlobalPath {
    pub fn renewed(mut self, job: &Job, sm: usize) -> Self {
        self.returns.iter_mut().for_each(Returns::clear);
        let forecast = job.slack.then(|| Box::new(Forecast::new()));
        Self {
            l1: self.l1.renewed(job, sm),
            uplink: self.uplink.renewed(job),
            returns: self.returns,
            forecast,
        }
    }

    #[inline(always)]
    fn walk(&mut self, warp: usize, pc_units: u16, now: Cycle, start: Cycle) -> (&mut L1, Walk<'_>) {
        let (uplink, returns) = (&mut self.uplink, &mut self.returns[warp % SUB_CORES]);
        let (warp, at_tags, fill) = (warp as u32, Ticks::of(start), Stamp::default());
        (
            &mut self.l1,
            Walk { uplink, returns, warp, pc_units, now, at_tags, fill, fills: 0, is_aside: false },
        )
    }

    #[inline(always)]
    pub fn load<const PLAIN: bool>(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        pipeline: &mut Pipeline,
        issue: Issue,
        (load, footprint): (Global, Footprint),
        copies: &mut WarpGroups,
    ) -> Cycle {
        let mut lookup = look_up(step, pipeline, issue, footprint, (false, load.registers));
        let (job, first_token) = (step.job, self.uplink.token());
        // The addresses may be the same, so a load stays behind its warp's stores until they are through.
        let behind = warps.seats[issue.warp].stored.saturating_sub(lookup.passage.start);
        (lookup.passage.start, lookup.end) = (lookup.passage.start + behind, lookup.end + behind);
        let bypasses = load.caching == Caching::Bypass || !PLAIN && job.gpu.l1.bypass && !load.local;
        let (l1, mut walk) = self.walk(issue.warp, issue.run.pc_units, issue.now, lookup.passage.start);
        let (mut sectors, mut missed) = (0, 0);
        l1.open(lookup.lines);
        for _ in 0..lookup.lines {
            let line = next_line(step, warps, issue.warp, load.local);
            let access = walk.access(line, false, load.caching != Caching::Normal);
            let missing = if !PLAIN && job.gpu.l1.perfect {
                0
            } else if bypasses {
                walk.post::<PLAIN>(step, line, load.verb);
                line.sectors
            } else {
                l1.read::<PLAIN>(step, &mut walk, access, load.verb)
            };
            l1.show::<PLAIN>(&walk, access, missing == 0);
            (sectors, missed) = (sectors + line.sectors.count_ones(), missed + missing.count_ones());
            walk.at_tags += job.tag_interval;
        }
        let own = first_token..walk.uplink.token();
        if missed != 0 {
            l1.combiner.close();
        }
        if !PLAIN {
            pipeline.tags.free += job.tag_interval * l1.fetch_ahead(step, &mut walk);
        }
        // A miss that finds no room holds up the tags, and a fill takes the banks. A copy's passes are its fills.
        pipeline.tags.free = pipeline.tags.free.max(walk.uplink.room);
        pipeline.banks.free += job.fill_interval * if load.copy { 0 } else { walk.fills };
        let traffic = &mut step.tally.l1;
        let (all, hits) = match load.local {
            false => (&mut traffic.load_sectors, &mut traffic.load_hits),
            true => (&mut traffic.local_load_sectors, &mut traffic.local_load_hits),
        };
        (*all, *hits) = (*all + u64::from(sectors), *hits + u64::from(sectors - missed));

        let done = walk
            .fill
            .max(Stamp::new(lookup.end + Cycle::from(job.gpu.l1.latency), Cause::L1))
            .by(issue.index);
        let sources = issue.sources_read(
            step,
            lookup.passage.start + Cycle::from(load.registers.sources),
            Cause::GlobalSources,
        );
        warps.raise(issue, if load.copy { sources } else { done }, sources);
        self.uplink.close(step, warps, issue, first_token);
        let waits = self.await_answers(step, warps, issue, lookup, own, Some(load));
        if load.copy || load.commits {
            let copies = copies.of(issue.warp);
            copies.add(done);
            if waits {
                copies.start();
            }
            if load.commits {
                copies.commit(warps, issue.warp, UNUSED);
            }
        }
        lookup.passage.time
    }

    /// Holds an access's result until its `own` requests, and those that it has merged with, are answered.
    /// Returns whether there are any.
    #[inline(always)]
    fn await_answers(
        &mut self,
        step: &Step,
        warps: &mut Warps,
        issue: Issue,
        lookup: Lookup,
        own: Range<u32>,
        load: Option<Global>,
    ) -> bool {
        let (returns, has_own) = (&mut self.returns[issue.sub_core()], own.start != own.end);
        if !has_own && !returns.has_joined() {
            return false;
        }
        let entry = if load.is_some_and(|load| load.copy) { UNUSED } else { issue.run.write };
        let (copy, issued) = (load.is_some_and(|load| load.copy || load.commits), lookup.passage.time);
        let guess = match &mut self.forecast {
            Some(forecast) if !copy && self.uplink.mshrs.sent() == self.uplink.token() => {
                rarely();
                forecast.guess(step, (issue.warp, issue.index), issued, own.clone(), returns)
            }
            _ => None,
        };
        match guess {
            Some(guess) => warps.hold(issue.warp, entry, guess.by(issue.index)),
            None => warps.open(issue.warp, entry),
        }
        returns.push(Miss {
            warp: issue.warp as u8,
            entry,
            copy,
            own: has_own,
            passes: lookup.passes,
            merged: 0,
            tokens: [own.start, own.end],
            run: issue.index,
            issued,
            guess: guess
                .map(|guess| NonZeroU16::new((guess.time() - issued) as u16).unwrap_or(NonZeroU16::MIN)),
        });
        true
    }

    /// A store or an atomic.
    #[inline(always)]
    pub fn write<const PLAIN: bool>(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        pipeline: &mut Pipeline,
        issue: Issue,
        (write, footprint): (Global, Footprint),
    ) -> Cycle {
        let lookup = look_up(step, pipeline, issue, footprint, (true, write.registers));
        let (job, first_token, start) = (step.job, self.uplink.token(), lookup.passage.start);
        let (l1, mut walk) = self.walk(issue.warp, issue.run.pc_units, issue.now, start);
        let bypasses = !PLAIN && job.gpu.l1.bypass && !write.local;
        let mut sectors = 0;
        l1.open(lookup.lines);
        for _ in 0..lookup.lines {
            let line = next_line(step, warps, issue.warp, write.local);
            let access = walk.access(line, true, !write.local);
            l1.show::<PLAIN>(&walk, access, false);
            let mut goes_on = true;
            if write.verb == Verb::Write {
                sectors += u64::from(line.sectors.count_ones());
                goes_on = (PLAIN || !job.gpu.l1.perfect)
                    && (bypasses || l1.write::<PLAIN>(step, &mut walk, access, line.partial))
                    && !l1.combiner.joins(line, lookup.lines, start, job.gpu.l1.combine_window.into());
            }
            if goes_on {
                walk.post::<PLAIN>(step, line, write.verb);
            }
            walk.at_tags += job.tag_interval;
        }
        let traffic = &mut step.tally.l1;
        *if write.local { &mut traffic.local_store_sectors } else { &mut traffic.store_sectors } += sectors;
        self.finish_write(step, warps, pipeline, issue, lookup, (first_token, write.verb, write.registers))
    }

    /// The part of an access that goes to other blocks' shared memory.
    pub fn remote(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        pipeline: &mut Pipeline,
        issue: Issue,
        verb: Verb,
        peers: &[Peer],
    ) -> Cycle {
        let turn = pipeline.tags.reserve(Ticks::of(issue.now), step.job.wavefront);
        let (passage, first_token) =
            (pipeline.enqueue(step, issue, Path::Global, turn, Registers::default()), self.uplink.token());
        for _ in 0..warps.stream(issue.warp).byte() {
            let operand = warps.stream(issue.warp).remote();
            let Some(peer) = peers.get(usize::from(operand.rank)) else { continue };
            let (pieces, wavefronts) = (operand.sectors.max(operand.wavefronts), operand.wavefronts);
            let request = Outgoing::remote(
                Remote { sm: peer.sm(), pieces, wavefronts },
                verb,
                Ticks::of(passage.start),
            );
            self.uplink.post::<false>(step, request, issue.now);
        }
        let lookup = Lookup { passage, lines: 0, passes: 1, end: passage.start };
        self.finish_write(step, warps, pipeline, issue, lookup, (first_token, verb, Registers::default()))
    }

    #[inline(always)]
    fn finish_write(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        pipeline: &mut Pipeline,
        issue: Issue,
        lookup: Lookup,
        (first_token, verb, registers): (u32, Verb, Registers),
    ) -> Cycle {
        let (start, sent) = (lookup.passage.start, lookup.end.max(self.uplink.room.cycle()));
        pipeline.tags.free = pipeline.tags.free.max(self.uplink.room);
        warps.raise(
            issue,
            issue.stamp(sent, Cause::GlobalSources),
            issue.sources_read(step, start + Cycle::from(registers.sources), Cause::GlobalSources),
        );
        self.uplink.close(step, warps, issue, first_token);
        if verb.returns_data() {
            self.await_answers(step, warps, issue, lookup, first_token..self.uplink.token(), None);
        }
        let stored = sent.max(start + Cycle::from(step.job.gpu.l1.store_latency));
        warps.hold(issue.warp, UNUSED, issue.stamp(sent, Cause::Drain));
        let seat = &mut warps.seats[issue.warp];
        seat.stored = seat.stored.max(stored);
        lookup.passage.time
    }

    #[cold]
    pub fn flush(&mut self, step: &mut Step, now: Cycle, time: Cycle) {
        let (l1, mut walk) = self.walk(0, 0, now.min(step.window.end - 1), time);
        l1.flush(step, &mut walk);
    }
}
