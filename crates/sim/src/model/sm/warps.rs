//! The resident warps and their scoreboards.
//!
//! A scoreboard entry holds the time at which it returns to zero, as far as that is known. An entry that
//! waits for something with no known end, such as an unanswered miss or a barrier, is also *open*. A warp
//! that needs an open entry sleeps until it is closed.

use std::ops::{Index, IndexMut};

use warpclock_base::hints::{bits, prefetch, rarely};
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::layout::SUB_CORES;
use warpclock_trace::stream::WarpStream;

use super::offsets::Offsets;
use super::scheduler::Schedulers;
use super::step::{Issue, Step};
use crate::mechanism::WarpSet;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::KernelSlot;
use crate::model::program::{HOLD, Run, UNUSED};
use crate::model::time::Stamp;
use crate::model::upcoming::Upcoming;

/// What every issue touches: two host cache lines.
#[derive(Debug, Clone, Default)]
#[repr(C, align(64))]
pub(super) struct Warp {
    /// Each dependence counter, then [`HOLD`] and [`UNUSED`].
    scoreboard: [Stamp; 8],
    /// When its last run lets it go on.
    pub free: Cycle,
    /// Its next run, and the end of that run's stretch.
    pub run: u32,
    pub stretch_end: u32,
    pub stream: WarpStream,
}

impl Warp {
    #[inline(always)]
    pub fn entry(&mut self, entry: u8) -> &mut Stamp {
        &mut self.scoreboard[usize::from(entry % 8)]
    }

    /// The last to end of the things that a run waits for.
    #[inline(always)]
    pub fn blocker(&self, run: &Run) -> Stamp {
        let entry = |entry: u8| self.scoreboard[usize::from(entry % 8)];
        let mut latest = entry(run.first_waits[0]).max(entry(run.first_waits[1])).max(entry(HOLD));
        for more in bits(run.more_waits) {
            rarely();
            latest.raise(entry(more as u8));
        }
        latest
    }

    /// When all that it has started is through.
    #[inline(always)]
    pub fn drained(&self) -> Cycle {
        self.scoreboard.iter().fold(Stamp::default(), |latest, &entry| latest.max(entry)).time()
    }
}

/// Where a warp is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Phase {
    #[default]
    Vacant,
    Running,
    /// It has exited, and keeps its registers until its open entries are closed.
    Draining,
}

/// The rest of a warp.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Seat {
    pub phase: Phase,
    pub kernel: KernelSlot,
    /// Its block's slot, and its number in that block.
    pub block: u8,
    pub member: u8,
    /// The open entries as bits, and how many things hold each.
    pub open: u8,
    holders: [u8; 8],
    pub started: Cycle,
    /// When its last store is through the L1.
    pub stored: Cycle,
}

impl Seat {
    pub fn new(kernel: KernelSlot, block: u8, member: u8, started: Cycle) -> Self {
        Self { phase: Phase::Running, kernel, block, member, started, ..Self::default() }
    }

    /// These two return how many things then hold the entry.
    #[inline(always)]
    fn add_holder(&mut self, entry: u8) -> u8 {
        let holders = &mut self.holders[usize::from(entry % 8)];
        (*holders, self.open) = (*holders + 1, self.open | 1 << (entry % 8));
        *holders
    }

    #[inline(always)]
    fn remove_holder(&mut self, entry: u8) -> u8 {
        let holders = &mut self.holders[usize::from(entry % 8)];
        *holders -= 1;
        self.open &= !(u8::from(*holders == 0) << (entry % 8));
        *holders
    }
}

/// Something for each warp slot that an SM can have. It lies within the SM, and indexing it needs no check.
pub(super) struct Slots<T>(pub [T; SLOTS]);

const SLOTS: usize = SUB_CORES * WarpSet::SLOTS;

impl<T: Default> Default for Slots<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| T::default()))
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, warp: usize) -> &T {
        &self.0[warp % SLOTS]
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    #[inline(always)]
    fn index_mut(&mut self, warp: usize) -> &mut T {
        &mut self.0[warp % SLOTS]
    }
}

#[derive(Default)]
pub(super) struct Warps {
    pub hot: Slots<Warp>,
    pub seats: Slots<Seat>,
    pub schedulers: Schedulers,
    pub offsets: Offsets,
    /// Those that have finished draining, for their blocks to retire.
    pub drained: Vec<u8>,
}

impl Warps {
    /// Leaves none, and starts new schedulers.
    pub fn renew(&mut self, job: &Job, sm: usize) {
        let slots = job.gpu.sm.max_warps as usize;
        self.seats.0.iter_mut().take(slots).for_each(|seat| seat.phase = Phase::Vacant);
        (self.schedulers, self.offsets) = (Schedulers::new(&job.gpu, sm), Offsets::new(job.slack, slots));
        self.hot.0.iter_mut().take(if job.slack { slots } else { 0 }).for_each(|warp| warp.free = 0);
        self.drained.clear();
    }

    /// Gives a slot to a new warp, which cannot issue until it is woken.
    #[inline(always)]
    pub fn start(&mut self, step: &Step, id: usize, seat: Seat) {
        let warp = &mut self.hot[id];
        // Under slack, the slot's last warp may have been late too.
        let vacant = if self.offsets.is_on() { warp.free.max(step.window.start) } else { step.window.start };
        (warp.scoreboard, warp.free) = (Default::default(), seat.started.max(vacant));
        self.seats[id] = seat;
        self.offsets.start(id, vacant.saturating_sub(seat.started));
        self.schedulers.admit(id);
    }

    #[inline(always)]
    pub fn stream(&mut self, warp: usize) -> &mut WarpStream {
        &mut self.hot[warp].stream
    }

    /// Holds a run's counters until its result is written and its sources are read.
    #[inline(always)]
    pub fn raise(&mut self, issue: Issue, result: Stamp, sources: Stamp) {
        let warp = &mut self.hot[issue.warp];
        warp.entry(issue.run.write).raise(result);
        warp.entry(issue.run.read).raise(sources);
    }

    /// Holds an entry of the warp that is issuing.
    #[inline(always)]
    pub fn hold(&mut self, warp: usize, entry: u8, until: Stamp) {
        self.hot[warp].entry(entry).raise(until);
    }

    /// Opens an entry of the warp that is issuing. One that can count no more stops the warp.
    #[inline(always)]
    pub fn open(&mut self, warp: usize, entry: u8) {
        let seat = &mut self.seats[warp];
        if seat.add_holder(entry) == u8::MAX {
            rarely();
            seat.add_holder(HOLD);
        }
    }

    /// Stops the warp that is issuing until it is [resumed](Warps::resume).
    #[inline(always)]
    pub fn suspend(&mut self, issue: Issue, cause: Cause) {
        *self.hot[issue.warp].entry(HOLD) = issue.stamp(issue.time, cause);
        self.open(issue.warp, HOLD);
    }

    #[inline(always)]
    pub fn resume(&mut self, step: &Step, warp: usize, time: Cycle) {
        let until = self.hot[warp].entry(HOLD).at(time);
        self.close(step, warp, HOLD, until);
    }

    /// Gives one of the things that hold an entry open its end.
    #[inline(always)]
    pub fn close(&mut self, step: &Step, warp: usize, entry: u8, until: Stamp) {
        self.hold(warp, entry, until);
        let seat = &mut self.seats[warp];
        let left = seat.remove_holder(entry);
        let has_room_again = left == u8::MAX - 1;
        if has_room_again {
            rarely();
            seat.remove_holder(HOLD);
            self.hot[warp].entry(HOLD).raise(until);
        }
        if left == 0 || has_room_again {
            match seat.phase {
                Phase::Running => self.wake_for(step, warp, if has_room_again { HOLD } else { entry }),
                Phase::Draining if seat.open == 0 => self.drained.push(warp as u8),
                _ => {}
            }
        }
    }

    /// When a warp that is not issuing can issue its next run. What it waits for until then is left in [`HOLD`].
    #[inline(always)]
    pub fn ready(&mut self, step: &Step, id: usize) -> Cycle {
        let (warp, seat) = (&mut self.hot[id], &self.seats[id]);
        match step.job.program.runs.get(warp.run as usize) {
            Some(run) if run.waits & seat.open == 0 && seat.phase == Phase::Running => {
                *warp.entry(HOLD) = warp.blocker(run);
                warp.free.max(warp.entry(HOLD).time())
            }
            _ => NEVER,
        }
    }

    /// Tells the scheduler when a warp can issue.
    #[inline(always)]
    pub fn wake(&mut self, step: &Step, warp: usize) {
        if !self.schedulers.is_issuing(warp) {
            let ready = self.ready(step, warp);
            self.schedulers.wake(warp, ready);
        }
    }

    /// The same when one entry has been closed, which changes nothing for a warp that waits for others. Its
    /// stream has left the host's cache meanwhile.
    #[inline(always)]
    fn wake_for(&mut self, step: &Step, warp: usize, entry: u8) {
        let waits = step.job.program.runs.get(self.hot[warp].run as usize).map_or(0, |run| run.waits);
        if entry == HOLD || (waits >> (entry % 8) & 1 == 1) & (waits & self.seats[warp].open == 0) {
            prefetch(self.hot[warp].stream.upcoming());
            prefetch(self.hot[warp].stream.upcoming().wrapping_add(64));
            self.wake(step, warp);
        }
    }

    /// Tells the scheduler again when its [far](Schedulers::far) warps can issue. Returns the first such time.
    #[inline(never)]
    pub fn wake_far(&mut self, step: &mut Step) -> Cycle {
        let mut first = NEVER;
        for warp in self.schedulers.far() {
            step.select(self.seats[warp].kernel);
            first = first.min(self.ready(step, warp));
            self.wake(step, warp);
        }
        first
    }

    /// Under slack, notes that warps which have just been released should have gone on before this window.
    #[inline(always)]
    pub fn note_lateness(&mut self, step: &Step, warp: usize) {
        if self.offsets.is_on() && !self.schedulers.is_issuing(warp) {
            let ready = self.ready(step, warp);
            self.offsets.woken(warp, step.window.start.saturating_sub(ready));
        }
    }

    /// Under slack, moves some warps, given as bits from `first`, by their greatest offset. Returns how far.
    pub fn shift_together(&mut self, step: &mut Step, first: usize, members: u32) -> i64 {
        let ids = || bits(members).map(|member| first + member);
        let offset = ids().map(|id| self.offsets.of(id)).max().unwrap_or(0);
        let mut shift = offset;
        if offset < 0 {
            let ready = ids().map(|id| self.ready(step, id)).min().filter(|&ready| ready < NEVER);
            shift = offset.max(-(ready.unwrap_or(0).saturating_sub(step.window.start) as i64));
        }
        step.tally.slack_offset = step.tally.slack_offset.max(offset.unsigned_abs());
        for id in ids() {
            self.offsets.leave(id, offset - shift);
            if shift != 0 {
                let (warp, seat) = (&mut self.hot[id], &mut self.seats[id]);
                warp.free = warp.free.saturating_add_signed(shift);
                seat.stored = seat.stored.saturating_add_signed(shift);
                warp.scoreboard = warp.scoreboard.map(|it| it.at(it.time().saturating_add_signed(shift)));
                self.wake(step, id);
            }
        }
        shift
    }

    /// Starts bringing a warp into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, warp: usize, upcoming: &mut Upcoming) {
        upcoming.start(&self.hot[warp]);
        prefetch(&self.seats[warp]);
    }
}

const _: () = assert!(UNUSED == 7);
