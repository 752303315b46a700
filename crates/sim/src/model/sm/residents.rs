//! The lives of an SM's blocks and warps: their launch, their streams, their exit, and their successors.

use warpclock_base::Result;
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::layout::SUB_CORES;

use super::block::Block;
use super::feed::Feed;
use super::fetch::Fetch;
use super::seating::Seating;
use super::step::Step;
use super::tenant::Tenant;
use super::units::{Units, branch_penalty};
use super::warps::{Phase, Seat};
use crate::model::cause::Cause;
use crate::model::message::{KernelSlot, Request};
use crate::model::upcoming::Upcoming;

#[derive(Default)]
pub(super) struct Residents {
    pub feed: Feed,
    /// By kernel slot.
    tenants: Vec<Tenant>,
    blocks: u32,
    /// That of the next block.
    seating: Seating,
    /// The slots whose blocks have ended, and have successors.
    inherited: Vec<u8>,
}

impl Residents {
    /// Leaves none, in the same memory.
    pub fn clear(&mut self) {
        self.tenants.clear();
        self.inherited.clear();
        (self.blocks, self.seating) = (0, Seating::default());
    }

    #[inline(always)]
    pub fn prefetch_tenant(&self, upcoming: &mut Upcoming) {
        upcoming.slice(self.tenants.get(..1).unwrap_or_default());
    }

    #[inline(always)]
    pub fn fetch(&mut self, kernel: KernelSlot) -> &mut Fetch {
        &mut self.tenants[usize::from(kernel)].fetch
    }

    /// Puts a block of the current kernel in a free slot. One of a cluster waits to be told its peers.
    #[inline(always)]
    pub fn launch(
        &mut self,
        step: &mut Step,
        units: &mut Units,
        [slot, first_warp]: [u8; 2],
        number: u64,
        time: Cycle,
    ) -> Result<()> {
        let job = step.job;
        self.tenants.resize_with(self.tenants.len().max(usize::from(job.slot) + 1), Tenant::default);
        let tenant = &mut self.tenants[usize::from(job.slot)];
        if !tenant.has_come {
            *tenant = Tenant::new(job);
            if self.blocks == 0 {
                units.lsu.reshape(job);
            }
        }
        let slots = usize::from(first_warp)..usize::from(first_warp) + job.warps_per_block;
        let seating = self.seating;
        let position = self.feed.open(step, &mut units.warps, (slots.clone(), seating), number)?;
        units.blocks.resize_with(units.blocks.len().max(usize::from(slot) + 1), Block::default);
        units.blocks[usize::from(slot)].start(step, number, position, (first_warp, seating), time);
        units.polls.start(step, (slots.clone(), seating), position);
        (self.blocks, self.seating) = (self.blocks + 1, seating.next());
        tenant.blocks.enter(time);
        for (member, id) in (0..).zip(slots) {
            let started = time + Cycle::from(member) * Cycle::from(job.gpu.launch.warp_interval);
            units.warps.start(step, id, Seat::new(job.slot, slot, member, started));
            units.copies.forget(id);
            units.products.forget(id);
            tenant.sub_cores[id % SUB_CORES].enter(started);
        }
        if job.cluster_size == 1 { self.start_warps(step, units, slot) } else { Ok(()) }
    }

    /// Lets a new block's warps go, once it knows its cluster. Those with no instructions end at once.
    #[inline(always)]
    pub fn start_warps(&mut self, step: &mut Step, units: &mut Units, slot: u8) -> Result<()> {
        let first = usize::from(units.blocks[usize::from(slot)].first_warp);
        for id in first..first + step.job.warps_per_block {
            let warps = &mut units.warps;
            if self.feed.advance(step, &mut warps.hot[id], id)? {
                warps.schedulers.wake(id, warps.hot[id].free);
            } else {
                warps.hot[id].run = 1;
                self.exit(step, units, id);
            }
        }
        Ok(())
    }

    /// Ends a warp that has issued its last run.
    #[inline(always)]
    fn exit(&mut self, step: &mut Step, units: &mut Units, id: usize) {
        let warps = &mut units.warps;
        let (block, time) = (&mut units.blocks[usize::from(warps.seats[id].block)], warps.hot[id].free);
        warps.seats[id].phase = Phase::Vacant;
        block.exit(step, warps, id, time);
        if warps.seats[id].open == 0 {
            self.retire(step, units, id)
        } else {
            warps.seats[id].phase = Phase::Draining
        }
    }

    /// Frees the slot of a warp that has exited. Its registers are needed until its accesses are through.
    pub fn retire(&mut self, step: &mut Step, units: &mut Units, id: usize) {
        let warps = &mut units.warps;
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

        let block = &mut units.blocks[usize::from(seat.block)];
        (block.resident, block.end) = (block.resident - 1, block.end.max(end));
        if block.resident == 0 {
            let (sm, slot, kernel, time) = (step.address.sm, seat.block, seat.kernel, block.end);
            step.tally.sm_cycles += tenant.blocks.leave(time);
            step.outbox.send(step.address.dispatcher, Request::BlockDone { sm, slot, kernel, time });
            self.inherited.extend(block.successor.map(|_| slot));
            self.blocks -= 1;
            if self.blocks == 0 {
                units.lsu.flush(step, time, time);
            }
        }
    }

    /// Gives a warp its next segment and returns when it can issue, or else ends it.
    #[inline(never)]
    pub fn go_on_or_exit(&mut self, step: &mut Step, units: &mut Units, id: usize) -> Result<Cycle> {
        let warp = &mut units.warps.hot[id];
        let following = warp.run;
        if self.feed.advance(step, warp, id)? {
            warp.free += branch_penalty(step, following, warp.run);
            return Ok(units.warps.ready(step, id));
        }
        self.exit(step, units, id);
        Ok(NEVER)
    }

    /// Names the block that takes a slot when its present one ends, which it may have already.
    pub fn name_successor(&mut self, units: &mut Units, slot: u8, block: u64, earliest: Cycle) {
        let present = &mut units.blocks[usize::from(slot)];
        present.successor = Some((block, earliest));
        self.inherited.extend((present.resident == 0).then_some(slot));
    }

    #[inline(always)]
    pub fn has_successors_due(&self) -> bool {
        !self.inherited.is_empty()
    }

    #[inline(never)]
    pub fn start_successors(&mut self, step: &mut Step, units: &mut Units) -> Result<()> {
        while let Some(slot) = self.inherited.pop() {
            let Block { kernel, first_warp, end, successor, .. } = units.blocks[usize::from(slot)];
            let (block, earliest) = successor.expect("an inherited slot has a successor");
            step.select(kernel);
            let time = earliest.max(end + Cycle::from(step.job.gpu.launch.block_latency));
            self.launch(step, units, [slot, first_warp], block, time)?;
        }
        Ok(())
    }

    /// Ends a kernel. Returns when its last block ended, if it has had any here.
    pub fn finish(&mut self, kernel: KernelSlot) -> Option<Cycle> {
        let tenant = self.tenants.get_mut(usize::from(kernel)).filter(|tenant| tenant.has_come)?;
        Some(std::mem::take(tenant).blocks.until)
    }
}
