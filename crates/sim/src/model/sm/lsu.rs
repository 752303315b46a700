//! The load-store unit: the sub-cores' queues, the L1's tags, and the data banks that the L1 and
//! shared memory have in common. The L1 is sectored and writes through.

use super::issue::{Issue, SOURCES_READ};
use super::replies::Deferred;
use super::uplink::Outcome;
use super::warp::UNUSED;
use super::{Core, SUB_CORES, Step};
use crate::model::cause::Cause;
use crate::model::coarse::{Ticks, cycles, ticks};
use crate::model::message::Verb;
use crate::model::program::Load;
use crate::model::time::Stamp;
use warpclock_engine::Cycle;
use warpclock_gpu::cache::{DATA_BITS, Field};
use warpclock_gpu::layout::local_base;
use warpclock_trace::isa::Caching;
use warpclock_trace::stream::{Line, Region};

/// The deepest that a sub-core's queue can be.
const QUEUE: usize = 16;
/// A shuffle takes this much longer than a shared load.
const SHUFFLE_EXTRA: Cycle = 3;

/// When each of a sub-core's latest instructions of one kind left its queue.
#[derive(Debug, Default)]
pub(super) struct Queue {
    departures: [Cycle; QUEUE],
    next: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Path {
    Shared,
    Global,
}

/// An access on its way through the L1.
#[derive(Debug, Clone, Copy)]
pub(super) struct Passage {
    /// When it issues, and when its first tag is read.
    pub time: Cycle,
    pub start: Cycle,
    /// Its passes through the banks.
    pub passes: u8,
    /// The token of its first request, if it makes any.
    pub first_token: u32,
}

impl Core {
    /// Puts an instruction through its sub-core's queue, to a unit that can take it at `turn`. Returns
    /// when it issues and when it leaves the queue.
    #[inline(always)]
    pub(super) fn enqueue(
        &mut self,
        step: &mut Step,
        issue: Issue,
        path: Path,
        turn: Ticks,
    ) -> (Cycle, Cycle) {
        let (l1, sub_core) = (&step.job.gpu.l1, &mut self.sub_cores[issue.warp % SUB_CORES]);
        let (depth, cause) = match path {
            Path::Shared => (l1.shared_queue, Cause::SharedQueue),
            Path::Global => (l1.global_queue, Cause::GlobalQueue),
        };
        let queue = &mut sub_core.queues[path as usize];
        let time =
            issue.time.max(queue.departures[queue.next.wrapping_sub((depth as usize).min(QUEUE)) % QUEUE]);
        step.tally.stall(issue.index, cause, time - issue.time);
        let addressed = sub_core.address_unit.max(issue.now);
        sub_core.address_unit = addressed + Cycle::from(l1.issue_interval);
        let departure = addressed.max(cycles(turn));
        queue.departures[queue.next % QUEUE] = departure;
        queue.next = queue.next.wrapping_add(1);
        (time, departure.max(time))
    }

    /// Takes the banks for some wavefronts.
    #[inline(always)]
    fn through_banks(&mut self, step: &mut Step, issue: Issue, wavefronts: Cycle, latency: Cycle) -> Cycle {
        let turn = self.l1.data.reserve(ticks(issue.now), ticks(wavefronts));
        let (time, start) = self.enqueue(step, issue, Path::Shared, turn);
        let sources = issue.stamp(start + SOURCES_READ, Cause::SharedSources);
        self.raise(issue, issue.stamp(start + latency + 2 * (wavefronts - 1), Cause::Shared), sources);
        time
    }

    #[inline(always)]
    pub(super) fn shared(&mut self, step: &mut Step, issue: Issue, wavefronts: u8) -> Cycle {
        // An access that no lane executes still goes down the pipe, as the hardware's counters show.
        let wavefronts = wavefronts.max(1);
        step.tally.l1.shared_accesses += 1;
        step.tally.l1.shared_wavefronts += u64::from(wavefronts);
        self.through_banks(step, issue, wavefronts.into(), step.job.gpu.l1.shared_latency.into())
    }

    pub(super) fn shuffle(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        self.through_banks(step, issue, 1, Cycle::from(step.job.gpu.l1.shared_latency) + SHUFFLE_EXTRA)
    }

    /// A texture fetch has no traced address, and is taken to hit. It filters a quad in a cycle.
    pub(super) fn texture(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let turn = self.l1.tags.reserve(ticks(issue.now), ticks(8));
        let (time, start) = self.enqueue(step, issue, Path::Global, turn);
        let result = issue.stamp(start + Cycle::from(step.job.gpu.l1.texture_latency), Cause::L1);
        self.raise(issue, result, issue.stamp(start + SOURCES_READ, Cause::GlobalSources));
        time
    }

    /// Takes the tags and the banks for a global or local access. Also returns its number of lines, and
    /// when its last wavefront starts.
    #[inline(always)]
    fn through_tags(&mut self, step: &mut Step, issue: Issue, writes: bool) -> Option<(Passage, u8, Cycle)> {
        let footprint = self.warps[issue.warp].stream.footprint();
        if footprint.lines == 0 {
            return None;
        }
        self.l1.lines.open();
        let passes = footprint.wavefronts.max(1);
        self.l1.lookups = self.l1.lookups.saturating_add(footprint.lines.into());
        let tags = u64::from(footprint.lines) * step.job.tag_interval;
        // A write takes a further pass to bring its data from the registers.
        let data = ticks(u64::from(passes) + u64::from(writes));
        let turn = self.l1.tags.reserve(ticks(issue.now), tags);
        let banks = self.l1.data.reserve(ticks(issue.now), data);
        let (time, start) = self.enqueue(step, issue, Path::Global, turn.max(banks));
        let passage = Passage { time, start, passes, first_token: self.uplink.tokens() };
        Some((passage, footprint.lines, start + cycles(tags.max(data)) - 1))
    }

    #[inline(always)]
    fn next_line(&mut self, warp: usize, local: bool) -> Line {
        let (region, base) = if local {
            (Region::Local, local_base(self.address.sm.into(), warp))
        } else {
            (Region::Global, 0)
        };
        let line = self.warps[warp].stream.line(region);
        Line { number: line.number.wrapping_add(base), ..line }
    }

    #[inline(always)]
    pub(super) fn load(&mut self, step: &mut Step, issue: Issue, local: bool, load: Load) -> Cycle {
        let Some((passage, lines, end)) = self.through_tags(step, issue, false) else {
            return issue.time;
        };
        // The addresses may be the same, so a load stays behind its warp's stores until they are through.
        let behind = self.warps[issue.warp].stored().saturating_sub(passage.start);
        let (start, end) = (passage.start + behind, end + behind);
        let mut done = Stamp::new(end + Cycle::from(step.job.gpu.l1.latency), Cause::L1);
        let (mut sectors, mut missed, mut fills, mut room) = (0, 0, 0, 0);
        for position in 0..u64::from(lines) {
            let mut line = self.next_line(issue.warp, local);
            sectors += line.sectors.count_ones();
            if load.caching != Caching::Bypass {
                let mut way = self.l1.way(line.number, load.caching == Caching::Normal);
                let (valid, mut pending) = (way.valid(), way.dirty());
                if pending != 0 {
                    let needed = line.sectors & pending != 0;
                    match self.uplink.outcome(
                        self.uplink.serial().wrapping_sub(way.get(Field::first(DATA_BITS)))
                            % (1 << DATA_BITS),
                    ) {
                        Outcome::Unanswered(token) if needed => self.uplink.depend(token),
                        Outcome::Answered(fill) if fill.time() <= issue.now => pending = 0,
                        Outcome::Answered(fill) if needed => done.raise(fill),
                        _ => {}
                    }
                }
                way.forget(15);
                way.mark(valid | line.sectors, pending | line.sectors & !valid);
                line.sectors &= !valid;
                if line.sectors == 0 {
                    continue;
                }
                way.set(Field::first(DATA_BITS), self.uplink.serial());
                fills += 1;
            }
            missed += line.sectors.count_ones();
            let earliest = ticks(start) + position * step.job.tag_interval;
            let (token, free) = self.uplink.send(step, self.address.sm, line, load.verb, issue.now, earliest);
            self.uplink.depend(token);
            room = room.max(free);
        }
        // A miss that finds no room holds up the tags, and a fill takes the banks.
        self.l1.tags.free = self.l1.tags.free.max(room);
        self.l1.data.free += fills * step.job.fill_interval;
        if !local {
            step.tally.l1.load_sectors += u64::from(sectors);
            step.tally.l1.load_hits += u64::from(sectors - missed);
        }
        self.finish_load(step, issue, Passage { start, ..passage }, done, load.copy);
        passage.time
    }

    /// Holds a load's counters, or its group, until `done` and the requests that it depends on.
    #[inline(always)]
    fn finish_load(&mut self, step: &mut Step, issue: Issue, passage: Passage, mut done: Stamp, copy: bool) {
        let Passage { time, start, passes, first_token } = passage;
        let tokens = self.uplink.close_dependences();
        if !tokens.is_empty() {
            let (mut guess, mut own) = (Stamp::new(step.window.end, Cause::L2), false);
            if self.slack.is_on() {
                (guess, own) = self.guess(step, issue, time, tokens.clone(), first_token);
            }
            done.raise(guess);
            let (warp, slot, guessed) = (issue.warp as u8, issue.run.write, guess.time());
            self.deferred.push(Deferred::Load {
                warp,
                slot,
                copy,
                own,
                passes,
                run: issue.index,
                issued: time,
                guessed,
                tokens,
            });
        }
        let (done, sources) = (done.by(issue.index), issue.stamp(start + SOURCES_READ, Cause::GlobalSources));
        if copy {
            self.pending[issue.warp].copies.all.raise(done);
        }
        let result = if copy || issue.run.write == UNUSED { sources } else { done };
        self.hold(step, issue.warp, issue.run.write, result);
        self.warps[issue.warp].slot(issue.run.read).raise(sources);
    }

    /// A store or an atomic to global or local memory.
    #[inline(always)]
    pub(super) fn write(&mut self, step: &mut Step, issue: Issue, local: bool, verb: Verb) -> Cycle {
        let Some((passage, lines, end)) = self.through_tags(step, issue, true) else { return issue.time };
        let (start, mut sectors, mut room) = (passage.start, 0, 0);
        for position in 0..u64::from(lines) {
            let line = self.next_line(issue.warp, local);
            if verb == Verb::Write {
                // A global store takes a line that is evicted first.
                let mut way = self.l1.way(line.number, local);
                way.mark(line.sectors & !line.partial, 0);

                sectors += line.sectors.count_ones();
                if lines == 1
                    && line.partial != 0
                    && self.l1.combine(line, start, step.job.gpu.l1.combine_window.into())
                {
                    continue;
                }
            }
            let earliest = ticks(start) + position * step.job.tag_interval;
            let (token, free) = self.uplink.send(step, self.address.sm, line, verb, issue.now, earliest);
            if verb.returns_data() {
                self.uplink.depend(token);
            }
            room = room.max(free);
        }
        self.l1.tags.free = self.l1.tags.free.max(room);
        step.tally.l1.store_sectors += if local { 0 } else { u64::from(sectors) };
        self.finish_write(step, issue, passage, end.max(cycles(room)));
        passage.time
    }

    #[inline(always)]
    pub(super) fn finish_write(&mut self, step: &mut Step, issue: Issue, passage: Passage, sent: Cycle) {
        self.finish_load(step, issue, passage, Stamp::new(sent, Cause::GlobalSources), false);
        let stored = sent.max(passage.start + Cycle::from(step.job.gpu.l1.store_latency));
        self.warps[issue.warp].slot(UNUSED).raise(issue.stamp(stored, Cause::Drain));
    }
}
