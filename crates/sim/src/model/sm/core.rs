//! An SM's window: its mail, and its warps' turns.

use warpclock_base::{Error, Result};
use warpclock_engine::{Cycle, Window};
use warpclock_gpu::layout::SUB_CORES;

use super::block::Block;
use super::feed::outside_code;
use super::groups::Arrival;
use super::pipes::measure_crowding;
use super::polls::Polls;
use super::residents::Residents;
use super::step::Step;
use super::units::{End, Units};
use super::warps::Phase;
use crate::mechanism::Counters;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{KernelSlot, Reply, Signal};
use crate::model::time::Stamp;
use crate::model::upcoming::Upcoming;

#[derive(Default)]
pub(super) struct Core {
    units: Units,
    residents: Residents,
    /// The last window's [`Step::epoch`].
    epoch: Cycle,
    pub issued: u64,
    /// Scratch space.
    arrivals: Vec<Arrival>,
}

impl Core {
    /// Empties it for `job`'s GPU, in the same memory.
    pub fn renew(&mut self, job: &Job, sm: usize) {
        let Units { warps, pipes, lsu, blocks, barrier_unit, copies, products, polls } = &mut self.units;
        warps.renew(job, sm);
        *lsu = std::mem::take(lsu).renewed(job, sm);
        blocks.clear();
        (*pipes, *barrier_unit, *copies, *products, *polls) = Default::default();
        self.residents.clear();
        (self.epoch, self.issued) = (0, 0);
    }

    pub fn forget_translation(&mut self) {
        self.units.lsu.forget_translation();
    }

    /// Starts bringing what every window touches into the host's cache.
    #[inline(always)]
    pub fn prefetch_units(&self, upcoming: &mut Upcoming) {
        let Units { warps, pipes, lsu, blocks, .. } = &self.units;
        upcoming.value(&warps.schedulers);
        upcoming.start(blocks);
        upcoming.start(&self.epoch);
        upcoming.start(&warps.offsets);
        upcoming.value(&self.residents);
        upcoming.value(lsu);
        upcoming.value(pipes);
    }

    /// Runs a window, and returns the time of the next event.
    #[inline(always)]
    pub fn run(&mut self, step: &mut Step, inbox: &[Reply]) -> Result<Cycle> {
        let (window, issued) = (step.window, self.issued);
        if self.epoch != step.epoch {
            let passed = step.epoch - std::mem::replace(&mut self.epoch, step.epoch);
            self.units.pipes.iter_mut().for_each(|pipes| pipes.advance(passed));
        }
        if self.units.warps.schedulers.renew(window.start, window.end) {
            self.units.warps.wake_far(step);
        }
        self.receive(step, inbox)?;
        self.residents.feed.read_ahead(step, &mut self.units.warps)?;
        let is_plain = step.job.plain_issue && step.jobs.len() == 1 && !self.units.polls.are_possible();
        let is_plain = is_plain && self.units.warps.schedulers.is_plain();
        let mut next = 0;
        while next < window.end {
            if self.residents.has_successors_due() {
                self.residents.start_successors(step, &mut self.units)?;
            }
            next = if is_plain { issue_plain(self, step) } else { issue_watched(self, step) }?;
        }
        if next == self.units.warps.schedulers.horizon() {
            next = self.units.warps.wake_far(step);
        }
        if self.units.warps.schedulers.wayward {
            return Err(Error::invalid(format!(
                "the scheduler `{}` picked a warp that was not ready",
                step.job.gpu.sm.scheduler
            )));
        }
        self.issued += measure_crowding(&mut self.units.pipes, step);
        if step.job.detail {
            let counts = [self.issued - issued, self.units.lsu.sectors(), 0];
            step.tally.timeline.add(window.start.saturating_sub(step.job.start) / step.job.window, counts);
        }
        Ok(next.min(self.units.lsu.end(step)))
    }

    /// Then the warps that are due, and the tables that the units point to.
    #[inline(always)]
    pub fn prefetch_tables(&self, window: Window, answers: usize, upcoming: &mut Upcoming) {
        let units = &self.units;
        units.warps.schedulers.due(window.end).for_each(|warp| units.warps.prefetch(warp, upcoming));
        units.blocks.iter().take(16).for_each(|block| block.prefetch(upcoming));
        units.lsu.prefetch(answers, upcoming);
        self.residents.prefetch_tenant(upcoming);
    }

    /// Then the warps that so many answers may wake.
    #[inline(always)]
    pub fn prefetch_warps(&mut self, window: Window, answers: usize, upcoming: &mut Upcoming) {
        let Units { warps, lsu, .. } = &mut self.units;
        lsu.prefetch_waiting(warps, answers, upcoming);
        warps.schedulers.due(window.end).for_each(|warp| upcoming.start(warps.hot[warp].stream.upcoming()));
        lsu.prefetch_tags(upcoming);
    }

    /// Gives warps their turns until the window ends. Returns when the next can issue, or 0 if a successor is due.
    #[inline(always)]
    fn issue<const PLAIN: bool>(&mut self, step: &mut Step) -> Result<Cycle> {
        let (mut job, end) = (step.job, step.window.end);
        self.units.warps.schedulers.begin();
        loop {
            let (warp, now) = match self.units.warps.schedulers.pick::<PLAIN>(end) {
                Ok(turn) => turn,
                Err(next) => return Ok(next),
            };
            step.tally.upcoming.occasion();
            if !PLAIN {
                step.select(self.units.warps.seats[warp].kernel);
                job = step.job;
            }
            let fetch = self.residents.fetch(if PLAIN { 0 } else { job.slot });
            let (burst, end) = self.units.turn::<PLAIN>(step, job, fetch, warp, now);
            let (ready, is_inherited) = match end {
                End::Stalled(ready) => (ready, false),
                End::OutOfStream => (
                    self.residents.go_on_or_exit(step, &mut self.units, warp)?,
                    self.residents.has_successors_due(),
                ),
                End::OutsideCode => return Err(outside_code(step)),
            };
            let port = now + Cycle::from(burst.port());
            self.units.warps.schedulers.issued::<PLAIN>(warp, burst.instructions(), port, ready);
            if is_inherited {
                return Ok(0);
            }
        }
    }

    /// Takes in the answers to requests, signals and new blocks.
    #[inline(always)]
    fn receive(&mut self, step: &mut Step, inbox: &[Reply]) -> Result<()> {
        // A window of one cycle is still too long for a latency of 0.
        debug_assert!(
            step.job.slack
                || step.job.window == 1
                || !inbox.iter().any(|reply| reply.precedes(step.window.start)),
            "late mail for {:?}: {inbox:?}",
            step.window
        );
        let units = &mut self.units;
        let rest = units.lsu.receive(step, inbox);
        for sub_core in 0..SUB_CORES {
            if units.lsu.has_misses(sub_core) {
                end_loads(units, step, sub_core, &mut self.arrivals);
            }
        }
        while let Some(load) = units.lsu.next_bulk() {
            units.complete_bulk(step, load);
        }
        units.lsu.begin(step, &mut units.warps);
        if step.job.slack {
            units.warps.offsets.close_batches();
            for block in units.blocks.iter_mut().filter(|block| block.live != 0) {
                step.select(block.kernel);
                block.realign(step, &mut units.warps);
            }
            units.warps.schedulers.refresh();
        }
        while let Some(warp) = self.units.warps.drained.pop() {
            self.residents.retire(step, &mut self.units, warp.into());
        }
        for &reply in rest {
            self.take(step, reply)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, step: &mut Step, reply: Reply) -> Result<()> {
        match reply {
            Reply::Answer { .. } | Reply::Queue { .. } => {}
            Reply::Visits { wavefronts } => self.units.lsu.host(step, wavefronts.into()),
            Reply::Prefetch { line, sectors, kernel } => self.units.lsu.relay(step, line, sectors, kernel),
            Reply::Signal { to, delay, signal } => {
                let mut time = step.window.start.saturating_add_signed(delay.into());
                if let Signal::Bulk { bytes, multicast: true, .. } = signal {
                    // Under slack, it may have come before the window.
                    let late = step.window.start.saturating_sub(time);
                    time = time.max(self.units.lsu.receive_multicast(step, bytes.into()) - late);
                }
                let when = Stamp::new(time, Cause::Mbarrier);
                if let Some(block) =
                    self.units.blocks.get_mut(usize::from(to.slot())).filter(|block| block.is(to))
                {
                    step.select(block.kernel);
                    block.receive(step, &mut self.units.warps, when, signal);
                }
            }
            Reply::Flag { warp, time, timed_out } => {
                Polls::end(step, &mut self.units.warps, warp.into(), time, timed_out)
            }
            Reply::TimeOut => {
                self.units.blocks.iter_mut().for_each(|block| block.time_out(step, &mut self.units.warps))
            }
            Reply::Launch { kernel, slot, first_warp, block, time } => {
                step.select(kernel);
                self.residents.launch(step, &mut self.units, [slot, first_warp], block, time)?;
            }
            Reply::Successor { slot, block, time } => {
                self.residents.name_successor(&mut self.units, slot, block, time)
            }
            Reply::Peer { slot, rank, peer } => {
                let block = &mut self.units.blocks[usize::from(slot)];
                step.select(block.kernel);
                block.peers.push(peer);
                if usize::from(rank) + 1 == step.job.cluster_size {
                    self.residents.start_warps(step, &mut self.units, slot)?;
                }
            }
        }
        Ok(())
    }

    /// Ends a kernel. Returns when its last block here ended, and when its last write was acknowledged.
    pub fn finish(&mut self, kernel: KernelSlot, counters: &mut Counters) -> (Cycle, Cycle) {
        let Some(ended) = self.residents.finish(kernel) else { return (0, 0) };
        self.units.warps.schedulers.report(counters);
        self.units.lsu.report(counters);
        (ended, self.units.lsu.written(kernel))
    }

    pub fn has_expiring_wait(&self) -> bool {
        self.units.blocks.iter().any(Block::has_expiring_wait)
    }

    /// A line for each warp of a kernel that has not exited.
    pub fn stuck(&self, job: &Job) -> Vec<String> {
        let Units { warps, blocks, .. } = &self.units;
        let seats = warps
            .seats
            .0
            .iter()
            .enumerate()
            .filter(|(_, seat)| seat.phase != Phase::Vacant && seat.kernel == job.slot);
        seats.map(|(id, seat)| blocks[usize::from(seat.block)].describe_wait(job, warps, id)).collect()
    }
}

/// Ends the loads of a sub-core whose answers have come. `arrivals` is scratch space.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn end_loads(units: &mut Units, step: &mut Step, sub_core: usize, arrivals: &mut Vec<Arrival>) {
    let Units { warps, lsu, copies, blocks, .. } = units;
    while let Some((id, done)) = lsu.next_copy(step, warps, sub_core) {
        copies.of(id).land(step, warps, id, done, arrivals);
        while !arrivals.is_empty() {
            blocks[usize::from(warps.seats[id].block)].arrive_after_copies(step, warps, arrivals.remove(0));
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn issue_plain(core: &mut Core, step: &mut Step) -> Result<Cycle> {
    core.issue::<true>(step)
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn issue_watched(core: &mut Core, step: &mut Step) -> Result<Cycle> {
    core.issue::<false>(step)
}
