//! An SM's window: its mail, the lives of its blocks, and its warps' turns.

use std::slice::from_ref;

use warpclock_base::hints::{prefetch, prefetch_slice};
use warpclock_base::{Error, Result};
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::layout::SUB_CORES;

use super::block::Block;
use super::feed::{Feed, outside_code};
use super::groups::Arrival;
use super::pipes::measure_crowding;
use super::polls::Polls;
use super::step::Step;
use super::tenant::Tenant;
use super::units::{End, Units, branch_penalty};
use super::warps::{Phase, Seat};
use crate::mechanism::Counters;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{KernelSlot, Reply, Request, Signal};
use crate::model::time::Stamp;

#[derive(Default)]
pub(super) struct Core {
    units: Units,
    feed: Feed,
    /// By kernel slot.
    tenants: Vec<Tenant>,
    resident_blocks: u32,
    /// The slots whose blocks have ended, and have successors.
    inherited: Vec<u8>,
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
        self.tenants.clear();
        self.inherited.clear();
        (self.resident_blocks, self.epoch, self.issued) = (0, 0, 0);
    }

    pub fn forget_translation(&mut self) {
        self.units.lsu.forget_translation();
    }

    /// Starts bringing what every window touches into the host's cache.
    #[inline(always)]
    pub fn prefetch_units(&self) {
        let Units { warps, pipes, lsu, blocks, .. } = &self.units;
        prefetch_slice(from_ref(&warps.schedulers));
        prefetch_slice(pipes);
        prefetch_slice(from_ref(lsu));
        prefetch(blocks);
        prefetch(&self.tenants);
        prefetch(&self.feed);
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
        self.prefetch(step);
        self.receive(step, inbox)?;
        for warp in self.units.warps.schedulers.due(window.end) {
            self.feed.read_ahead(step, &mut self.units.warps, warp)?;
        }
        let is_plain = step.job.plain_issue && step.jobs.len() == 1 && !self.units.polls.are_possible();
        let is_plain = is_plain && self.units.warps.schedulers.is_plain();
        let mut next = 0;
        while next < window.end {
            self.start_successors(step)?;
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

    /// Starts bringing what this window will touch into the host's cache.
    #[inline(always)]
    fn prefetch(&mut self, step: &Step) {
        let units = &mut self.units;
        units.warps.schedulers.due(step.window.end).for_each(|warp| units.warps.prefetch(warp));
        units.blocks.iter().take(16).for_each(Block::prefetch);
        units.lsu.prefetch();
    }

    /// Gives warps their turns until the window ends. Returns when the next can issue, or 0 to have a successor started.
    #[inline(always)]
    fn issue<const PLAIN: bool>(&mut self, step: &mut Step) -> Result<Cycle> {
        let (mut job, end) = (step.job, step.window.end);
        self.units.warps.schedulers.begin();
        loop {
            let (warp, now) = match self.units.warps.schedulers.pick::<PLAIN>(end) {
                Ok(turn) => turn,
                Err(next) => return Ok(next),
            };
            if !PLAIN {
                step.select(self.units.warps.seats[warp].kernel);
                job = step.job;
            }
            let fetch = &mut self.tenants[if PLAIN { 0 } else { usize::from(job.slot) }].fetch;
            let (burst, end) = self.units.turn::<PLAIN>(step, job, fetch, warp, now);
            let (ready, is_inherited) = match end {
                End::Stalled(ready) => (ready, false),
                End::OutOfStream => (self.go_on_or_exit(step, warp)?, !self.inherited.is_empty()),
                End::OutsideCode => return Err(outside_code(step)),
            };
            let port = now + Cycle::from(burst.port());
            self.units.warps.schedulers.issued::<PLAIN>(warp, burst.instructions(), port, ready);
            if is_inherited {
                return Ok(0);
            }
        }
    }

    /// Gives a warp its next segment and returns when it can issue, or else ends it.
    #[inline(never)]
    fn go_on_or_exit(&mut self, step: &mut Step, id: usize) -> Result<Cycle> {
        let warp = &mut self.units.warps.hot[id];
        let following = warp.run;
        if self.feed.advance(step, warp, id)? {
            warp.free += branch_penalty(step, following, warp.run);
            return Ok(self.units.warps.ready(step, id));
        }
        self.exit(step, id);
        Ok(NEVER)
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
            self.retire(step, warp.into());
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
                    time = time.max(self.units.lsu.receive_multicast(step, bytes.into()));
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
                self.launch(step, slot, first_warp, block, time)?;
                if step.job.cluster_size == 1 {
                    self.start_warps(step, slot)?;
                }
            }
            Reply::Successor { slot, block, time } => {
                let present = &mut self.units.blocks[usize::from(slot)];
                present.successor = Some((block, time));
                self.inherited.extend((present.resident == 0).then_some(slot));
            }
            Reply::Peer { slot, rank, peer } => {
                let block = &mut self.units.blocks[usize::from(slot)];
                step.select(block.kernel);
                block.peers.push(peer);
                if usize::from(rank) + 1 == step.job.cluster_size {
                    self.start_warps(step, slot)?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn start_successors(&mut self, step: &mut Step) -> Result<()> {
        while let Some(slot) = self.inherited.pop() {
            let Block { kernel, first_warp, end, successor, .. } = self.units.blocks[usize::from(slot)];
            let (block, earliest) = successor.expect("an inherited slot has a successor");
            let time = earliest.max(end + Cycle::from(step.job.gpu.launch.block_latency));
            take_apart(self, step, Reply::Launch { kernel, slot, first_warp, block, time })?;
        }
        Ok(())
    }

    /// Puts a block in a free slot.
    #[inline(always)]
    fn launch(&mut self, step: &mut Step, slot: u8, first_warp: u8, number: u64, time: Cycle) -> Result<()> {
        let (job, units) = (step.job, &mut self.units);
        self.tenants.resize_with(self.tenants.len().max(usize::from(job.slot) + 1), Tenant::default);
        let tenant = &mut self.tenants[usize::from(job.slot)];
        if !tenant.has_come {
            *tenant = Tenant::new(job);
            if self.resident_blocks == 0 {
                units.lsu.reshape(job);
            }
        }
        let slots = usize::from(first_warp)..usize::from(first_warp) + job.warps_per_block;
        let position = self.feed.open(step, &mut units.warps, slots.clone(), number)?;
        units.blocks.resize_with(units.blocks.len().max(usize::from(slot) + 1), Block::default);
        units.blocks[usize::from(slot)].start(step, number, position, first_warp, time);
        units.polls.start(step, slots.clone(), position);
        self.resident_blocks += 1;
        tenant.blocks.enter(time);
        for (member, id) in (0..).zip(slots) {
            let started = time + Cycle::from(member) * Cycle::from(job.gpu.launch.warp_interval);
            units.warps.start(step, id, Seat::new(job.slot, slot, member, started));
            units.copies.forget(id);
            units.products.forget(id);
            tenant.sub_cores[id % SUB_CORES].enter(started);
        }
        Ok(())
    }

    /// Lets a new block's warps go, once it knows its cluster. Those with no instructions end at once.
    #[inline(always)]
    fn start_warps(&mut self, step: &mut Step, slot: u8) -> Result<()> {
        let first = usize::from(self.units.blocks[usize::from(slot)].first_warp);
        for id in first..first + step.job.warps_per_block {
            let warps = &mut self.units.warps;
            if self.feed.advance(step, &mut warps.hot[id], id)? {
                warps.schedulers.wake(id, warps.hot[id].free);
            } else {
                warps.hot[id].run = 1;
                self.exit(step, id);
            }
        }
        Ok(())
    }

    /// Ends a warp that has issued its last run.
    #[inline(always)]
    fn exit(&mut self, step: &mut Step, id: usize) {
        let warps = &mut self.units.warps;
        let (block, time) = (&mut self.units.blocks[usize::from(warps.seats[id].block)], warps.hot[id].free);
        warps.seats[id].phase = Phase::Vacant;
        block.exit(step, warps, id, time);
        if warps.seats[id].open == 0 {
            self.retire(step, id)
        } else {
            warps.seats[id].phase = Phase::Draining
        }
    }

    /// Frees the slot of a warp that has exited. Its registers are needed until its accesses are through.
    fn retire(&mut self, step: &mut Step, id: usize) {
        let warps = &mut self.units.warps;
        let (seat, warp) = (warps.seats[id], &warps.hot[id]);
        step.select(seat.kernel);
        let end = warp.free.max(warp.drained()) + Cycle::from(step.job.gpu.sm.exit_latency);
        step.tally.stall(warp.run - 1, Cause::Drain, end - warp.free);
        let (end, tenant) =
            (end.saturating_add_signed(warps.offsets.of(id)), &mut self.tenants[usize::from(seat.kernel)]);
        step.tally.warp_cycles += end.saturating_sub(seat.started);
        step.tally.sub_core_cycles += tenant.sub_cores[id % SUB_CORES].leave(end);
        warps.seats[id].phase = Phase::Vacant;
        warps.schedulers.retire(id);

        let block = &mut self.units.blocks[usize::from(seat.block)];
        (block.resident, block.end) = (block.resident - 1, block.end.max(end));
        if block.resident == 0 {
            let (sm, slot, kernel, time) = (step.address.sm, seat.block, seat.kernel, block.end);
            step.tally.sm_cycles += tenant.blocks.leave(time);
            step.outbox.send(step.address.dispatcher, Request::BlockDone { sm, slot, kernel, time });
            self.inherited.extend(block.successor.map(|_| slot));
            self.resident_blocks -= 1;
            if self.resident_blocks == 0 {
                self.units.lsu.flush(step, time, time);
            }
        }
    }

    /// Ends a kernel. Returns when its last block here ended, and when its last write was acknowledged.
    pub fn finish(&mut self, kernel: KernelSlot, counters: &mut Counters) -> (Cycle, Cycle) {
        let Some(tenant) = self.tenants.get_mut(usize::from(kernel)).filter(|tenant| tenant.has_come) else {
            return (0, 0);
        };
        self.units.warps.schedulers.report(counters);
        self.units.lsu.report(counters);
        (std::mem::take(tenant).blocks.until, self.units.lsu.written(kernel))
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

#[inline(never)]
fn take_apart(core: &mut Core, step: &mut Step, reply: Reply) -> Result<()> {
    core.take(step, reply)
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
