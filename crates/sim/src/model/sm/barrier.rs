//! Block, warpgroup and cluster barriers, and fences. Warps that have exited count as arrived.

use super::issue::Issue;
use super::replies::Deferred;
use super::warp::{HOLD, UNUSED};
use super::{Core, Step};
use crate::model::cause::Cause;
use crate::model::coarse::cycles;
use crate::model::message::{Request, Signal};
use crate::model::time::Stamp;
use warpclock_base::hints::bits;
use warpclock_engine::Cycle;
use warpclock_trace::isa::Scope;

/// Barriers from this number on are the warpgroups' own.
pub(super) const FIRST_WARPGROUP: u8 = 16;
/// A fence joins one that started no longer ago than this; otherwise it waits for the next.
const FENCE_GATHERING: Cycle = 16;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Barrier {
    pub id: u8,
    /// The warps of the block that may come, and how many of them must.
    members: u32,
    wanted: u32,
    pub arrived: u32,
    /// Those that have come, and those of them that wait, as bits.
    came: u32,
    pub waiting: u32,
    pub latest: Cycle,
}

impl Barrier {
    #[inline(always)]
    fn is_complete(&self, live: u32) -> bool {
        self.arrived > 0 && self.arrived >= self.quorum(live)
    }

    #[inline(always)]
    /// A warp that came and then exited is among the arrivals, so it does not lower this.
    pub fn quorum(&self, live: u32) -> u32 {
        self.wanted.min((self.members & (live | self.came)).count_ones())
    }
}

/// One block's view of its cluster's barrier.
#[derive(Debug, Default)]
pub(super) struct ClusterBarrier {
    /// How often each rank is known to have arrived.
    pub arrivals: [u32; 16],
    /// When the latest even and odd rounds complete.
    done: [Cycle; 2],
    /// When the block's own latest warp arrived.
    latest: Cycle,
    pub waiting: u32,
}

impl ClusterBarrier {
    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

impl Core {
    #[inline(always)]
    pub(super) fn named_barrier(&mut self, step: &mut Step, issue: Issue, waits: bool) {
        let Some(operand) = self.warps[issue.warp].stream.barrier() else { return };
        let wanted = if operand.warps == 0 { u32::MAX } else { operand.warps.into() };
        let time = self.pass_barrier_unit(step, issue);
        self.arrive(
            step,
            issue,
            Barrier { id: operand.id, members: u32::MAX, wanted, latest: time, ..Barrier::default() },
            waits,
        );
    }

    pub(super) fn warpgroup_barrier(&mut self, step: &mut Step, issue: Issue) {
        let group = issue.warp % step.job.warps_per_block / 4;
        let (id, members) = (FIRST_WARPGROUP + group as u8, 15 << (4 * group));
        self.arrive(
            step,
            issue,
            Barrier { id, members, wanted: 4, latest: issue.time, ..Barrier::default() },
            true,
        );
    }

    /// Arrivals are counted one after another.
    #[inline(always)]
    fn pass_barrier_unit(&mut self, step: &Step, issue: Issue) -> Cycle {
        let turn = self.barrier_unit.max(issue.now);
        self.barrier_unit = turn + Cycle::from(step.job.gpu.sm.barrier_interval);
        turn.max(issue.time)
    }

    #[inline(always)]
    fn arrive(&mut self, step: &mut Step, issue: Issue, arrival: Barrier, waits: bool) {
        let slot = step.job.slot_of(issue.warp);
        let barriers = &mut self.blocks[slot].barriers;
        let place = barriers.iter().position(|barrier| barrier.id == arrival.id).unwrap_or_else(|| {
            barriers.push(arrival);
            barriers.len() - 1
        });
        let barrier = &mut barriers[place];
        (barrier.wanted, barrier.latest) = (arrival.wanted, barrier.latest.max(arrival.latest));
        let member = 1 << (issue.warp - slot * step.job.warps_per_block);
        (barrier.arrived, barrier.came) = (barrier.arrived + 1, barrier.came | member);
        if waits {
            barrier.waiting |= member;
            let cause = if arrival.id >= FIRST_WARPGROUP { Cause::Warpgroup } else { Cause::Barrier };
            *self.warps[issue.warp].slot(HOLD) = Stamp::blocked(cause).by(issue.index);
        }
        let live = self.blocks[slot].live;
        if self.blocks[slot].barriers[place].is_complete(live) {
            self.open(step, slot, place);
        }
    }

    #[inline(never)]
    fn open(&mut self, step: &mut Step, slot: usize, place: usize) {
        let block = &mut self.blocks[slot];
        let barrier = &mut block.barriers[place];
        let latency = if barrier.id >= FIRST_WARPGROUP { 0 } else { step.job.gpu.sm.barrier_latency };
        let (time, waiting) = (barrier.latest + Cycle::from(latency), barrier.waiting & block.live);
        (barrier.arrived, barrier.came, barrier.waiting) = (0, 0, 0);
        for member in bits(waiting) {
            self.release_held(step, slot * step.job.warps_per_block + member, time);
        }
    }

    #[inline(always)]
    fn release_held(&mut self, step: &Step, warp: usize, time: Cycle) {
        let until = self.warps[warp].slot(HOLD).at(time);
        self.release(step, warp, HOLD, until);
    }

    /// Completes the barriers that only waited for a warp that has now exited.
    pub(super) fn count_as_arrived(&mut self, step: &mut Step, slot: usize, time: Cycle) {
        let live = self.blocks[slot].live;
        for place in 0..self.blocks[slot].barriers.len() {
            let barrier = &mut self.blocks[slot].barriers[place];
            if barrier.is_complete(live) {
                barrier.latest = barrier.latest.max(time);
                self.open(step, slot, place);
            }
        }
        if step.job.uses_cluster_barrier {
            self.announce(step, slot, time);
        }
    }

    pub(super) fn cluster_arrive(&mut self, step: &mut Step, issue: Issue) {
        let time = self.pass_barrier_unit(step, issue);
        let arrivals = &mut self.pending[issue.warp].cluster_arrivals;
        *arrivals = arrivals.saturating_add(1);
        self.announce(step, step.job.slot_of(issue.warp), time);
    }

    /// Tells the cluster, if all of a block's warps have now arrived once more.
    fn announce(&mut self, step: &mut Step, slot: usize, time: Cycle) {
        let (block, first) = (&mut self.blocks[slot], slot * step.job.warps_per_block);
        let times = bits(block.live)
            .map(|member| self.pending[first + member].cluster_arrivals)
            .min()
            .unwrap_or(u32::MAX);
        let (barrier, rank) = (&mut block.cluster_barrier, block.rank);
        barrier.latest = barrier.latest.max(time);
        if times > barrier.arrivals[usize::from(rank)] {
            let time = barrier.latest;
            for other in (0..block.peers.len() as u8).filter(|&other| other != rank) {
                self.signal_peer(step, slot, other, time, Signal::Arrived { rank, times });
            }
            self.rank_arrived(
                step,
                slot,
                rank,
                times,
                time + Cycle::from(step.job.gpu.cluster.barrier_latency),
            );
        }
    }

    /// Sends a signal to another block of a cluster.
    pub(super) fn signal_peer(
        &mut self,
        step: &mut Step,
        slot: usize,
        rank: u8,
        time: Cycle,
        signal: Signal,
    ) {
        if let Some(&to) = self.blocks[slot].peers.get(usize::from(rank)) {
            let delay = time.saturating_sub(step.window.start).min(u32::MAX.into()) as u32;
            step.outbox.send(
                self.address.gpc,
                Request::Signal { kernel: 0, sm: self.address.sm, to, delay, signal },
            );
        }
    }

    pub(super) fn rank_arrived(&mut self, step: &Step, slot: usize, rank: u8, times: u32, time: Cycle) {
        let block = &mut self.blocks[slot];
        let barrier = &mut block.cluster_barrier;
        let known = &mut barrier.arrivals[usize::from(rank % 16)];
        let round = known.wrapping_add(1) as usize % 2;
        (*known, barrier.done[round]) = (times.max(*known), barrier.done[round].max(time));
        for member in bits(barrier.waiting & block.live) {
            let warp = slot * step.job.warps_per_block + member;
            if let Some(time) = self.cluster_release(step, warp) {
                self.blocks[slot].cluster_barrier.waiting &= !(1 << member);
                self.release_held(step, warp, time);
            }
        }
    }

    /// When the round that a warp last arrived for completes, if every rank has arrived for it.
    fn cluster_release(&self, step: &Step, warp: usize) -> Option<Cycle> {
        let block = &self.blocks[step.job.slot_of(warp)];
        let (barrier, round) = (&block.cluster_barrier, self.pending[warp].cluster_arrivals);
        let complete = barrier.arrivals[..block.peers.len().max(1)].iter().all(|&times| times >= round);
        complete.then_some(barrier.done[round as usize % 2])
    }

    pub(super) fn cluster_wait(&mut self, step: &Step, issue: Issue) {
        let until = self.cluster_release(step, issue.warp).map(|time| Stamp::new(time, Cause::Barrier));
        if until.is_none() {
            let block = &mut self.blocks[step.job.slot_of(issue.warp)];
            block.cluster_barrier.waiting |= 1 << (issue.warp % step.job.warps_per_block);
        }
        self.warps[issue.warp]
            .slot(HOLD)
            .raise(until.unwrap_or(Stamp::blocked(Cause::Barrier)).by(issue.index));
    }

    pub(super) fn fence(&mut self, step: &mut Step, issue: Issue, scope: Scope) {
        let slot = if issue.run.write == UNUSED { HOLD } else { issue.run.write };
        let mut done =
            issue.time.max(cycles(self.l1.data.free)) + Cycle::from(step.job.gpu.l1.shared_latency);
        if scope == Scope::Gpu {
            // One fence at a time makes the trip to every slice, for all the warps that asked in time.
            if issue.time > self.fence.0 + FENCE_GATHERING {
                let start = issue.time.max(self.fence.1);
                self.fence = (start, start + step.job.fence_latency);
            }
            done = self.fence.1.max(self.uplink.writes_done);
            if self.uplink.has_sent() {
                done = done.max(step.window.end);
                self.deferred.push(Deferred::Fence { warp: issue.warp as u8, slot, run: issue.index });
            }
        }
        self.warps[issue.warp].slot(slot).raise(issue.stamp(done, Cause::Fence));
    }
}
