//! Resident blocks, from their launch to their last warp's exit.

use smallvec::SmallVec;

use super::barrier::{Barrier, ClusterBarrier};
use super::mbarrier::Mbarriers;
use super::warp::{Pending, Warp, WarpTail};
use super::{Core, SUB_CORES, Step};
use crate::model::cause::Cause;
use crate::model::message::{Peer, Request};
use warpclock_base::Error;
use warpclock_engine::{Cycle, NEVER};

/// How much earlier than the warp before it a warp reads its next segment.
const READ_AHEAD_BYTES: usize = 12;

/// What barriers and exits touch comes first, in one host cache line.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct Block {
    /// Its warps that have not exited, as bits.
    pub live: u32,
    /// When the last of the others exited.
    end: Cycle,
    /// The barriers that it has used.
    pub barriers: SmallVec<[Barrier; 1]>,
    /// Its position in the grid.
    pub position: [u32; 3],
    pub rank: u8,
    /// The blocks of its cluster, by rank; empty without clusters.
    pub peers: Vec<Peer>,
    pub cluster_barrier: ClusterBarrier,
    pub mbarriers: Mbarriers,
}

/// The time for which something has at least one occupant.
#[derive(Debug, Default)]
pub(super) struct Residency {
    occupants: u32,
    since: Cycle,
    /// When the last occupant left.
    pub until: Cycle,
}

impl Residency {
    fn enter(&mut self, time: Cycle) {
        if self.occupants == 0 {
            self.since = time.max(self.until);
        }
        self.occupants += 1;
    }

    /// Returns the length of the occupied span that this ends, or 0.
    fn leave(&mut self, time: Cycle) -> Cycle {
        self.occupants -= 1;
        self.until = self.until.max(time);
        if self.occupants == 0 { self.until.saturating_sub(self.since) } else { 0 }
    }
}

impl Core {
    /// Starts a block in a free slot.
    #[inline(always)]
    pub(super) fn launch(&mut self, step: &mut Step, slot: usize, number: u64, time: Cycle) {
        let (kernel, size) = (&step.job.program.kernel, step.job.warps_per_block);

        let warps = slot * size..(slot + 1) * size;
        if self.warps.len() < warps.end {
            self.warps.resize_with(warps.end, Warp::default);
            self.tails.resize_with(warps.end, WarpTail::default);
        }
        let streams = self.warps[warps.clone()].iter_mut().map(|warp| &mut warp.stream);
        let rests = self.tails[warps.clone()].iter_mut().map(|tail| &mut tail.rest);
        let position = match kernel.open_whole_block(number, streams.zip(rests)) {
            Ok(position) => position,
            Err(error) => return self.error = Some(error),
        };
        if self.blocks.len() <= slot {
            self.blocks.resize_with(slot + 1, Block::default);
        }
        let block = &mut self.blocks[slot];
        (block.live, block.end, block.position) = (u32::MAX >> (32 - size), time, position);
        block.rank = (number % step.job.cluster_size as u64) as u8;
        block.peers.clear();
        block.barriers.clear();
        if step.job.asynchronous {
            block.mbarriers.clear();
            block.cluster_barrier.clear();
        }
        self.residency.enter(time);
        for (member, id) in (0..).zip(warps) {
            // One warp's registers are set up in each cycle.
            let started = time + member;
            self.tails[id].started = started;
            self.segmented |= !self.tails[id].rest.is_empty();
            if let Some(pending) = self.pending.get_mut(id) {
                *pending = Pending::default();
            }
            self.warps[id].start(started.max(step.window.start));
            self.slack.start(id, step.window.start.saturating_sub(started));
            self.sub_cores[id % SUB_CORES].residency.enter(started);
            self.scheduler.admit(id);
            if let Some(first) = self.next_stretch(step, id) {
                self.warps[id].run = first;
                self.scheduler.set(id, started);
            } else {
                self.warps[id].stretch_end = 0;
            }
        }
    }

    /// Retires the warps of a new block that have no instructions, once it knows its cluster.
    pub(super) fn retire_empty(&mut self, step: &mut Step, slot: usize) {
        let size = step.job.warps_per_block;
        for id in slot * size..(slot + 1) * size {
            if self.error.is_none() && self.warps[id].stretch_end == 0 {
                self.exit(step, id, 0, self.warps[id].free);
            }
        }
    }

    /// Moves a warp on to its next stretch and returns that stretch's first run; `None` at its end.
    #[inline(always)]
    pub(super) fn next_stretch(&mut self, step: &Step, id: usize) -> Option<u32> {
        if self.warps[id].stream.at_end() && !self.refill(step, id) {
            return None;
        }
        let warp = &mut self.warps[id];
        let Some(runs) = step.job.program.stretches.get(warp.stream.stretch() as usize) else {
            self.reject_stream(step);
            return None;
        };
        warp.stretch_end = runs.end;
        Some(runs.start)
    }

    /// Decompresses a warp's next segment early, by a lead of its own. Warps that run in step would otherwise
    /// all do so in one window, and every other thread would wait for them.
    #[inline(always)]
    pub(super) fn read_ahead(&mut self, step: &Step, id: usize) {
        if self.segmented && self.warps[id].stream.unread() < id * READ_AHEAD_BYTES {
            self.refill(step, id);
        }
    }

    #[inline(never)]
    fn refill(&mut self, step: &Step, id: usize) -> bool {
        let more = step.job.program.kernel.refill(&mut self.warps[id].stream, &mut self.tails[id].rest);
        more.unwrap_or_else(|error| {
            self.error = Some(error);
            false
        })
    }

    #[cold]
    fn reject_stream(&mut self, step: &Step) {
        self.error = Some(Error::file(
            &step.job.program.kernel.path,
            "damaged: a warp jumps outside the kernel's code",
        ));
    }

    /// Ends a warp whose last run, `last`, let it go at `time`.
    #[inline(never)]
    pub(super) fn exit(&mut self, step: &mut Step, id: usize, last: u32, time: Cycle) {
        let tail = &self.tails[id];
        let slot = step.job.slot_of(id);
        // Its registers are needed until its stores have left them.
        let end = time.max(self.warps[id].drained()) + Cycle::from(step.job.gpu.sm.exit_latency);
        step.tally.stall(last, Cause::Drain, end - time);
        let end = self.slack.true_time(id, end);
        step.tally.warp_cycles += end.saturating_sub(tail.started);
        step.tally.sub_core_cycles += self.sub_cores[id % SUB_CORES].residency.leave(end);
        self.warps[id].free = NEVER;

        let block = &mut self.blocks[slot];
        block.live &= !(1 << (id - slot * step.job.warps_per_block));
        block.end = block.end.max(end);
        if step.job.asynchronous {
            block.mbarriers.forget(id);
        }
        self.count_as_arrived(step, slot, time);
        if let Block { live: 0, end, .. } = self.blocks[slot] {
            step.tally.sm_cycles += self.residency.leave(end);
            step.outbox.send(
                self.address.dispatcher,
                Request::BlockDone { kernel: 0, sm: self.address.sm, slot: slot as u8, time: end },
            );
        }
    }
}
