//! Mbarriers. A phase ends when its arrivals and its bytes have all come.
//!
//! An arrival is counted as soon as it is known, perhaps ahead of its time, and the phase ends at the
//! latest of their times. A wait holds its instruction's counter, not the warp, so that an early peek
//! costs nothing until its result is used.

use super::issue::{Issue, SOURCES_READ};
use super::replies::Deferred;
use super::warp::{HOLD, UNUSED};
use super::{Core, Step};
use crate::model::cause::Cause;
use crate::model::message::Signal;
use crate::model::time::Stamp;
use warpclock_engine::{Cycle, NEVER};
use warpclock_trace::isa::Op;
use warpclock_trace::stream::{MbarrierAction, SECTOR_BYTES};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Mbarrier {
    pub offset: u32,
    count: u32,
    pub arrivals: i64,
    pub bytes: i64,
    /// Counts from the parity of the first.
    pub phase: u64,
    latest: Stamp,
    /// When the previous phase ended.
    flipped: Stamp,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Waiter {
    pub offset: u32,
    pub odd: bool,
    pub warp: usize,
    pub slot: u8,
    pub run: u32,
    /// What the slot would hold if the phase had already ended.
    floor: Stamp,
}

/// A block's mbarriers and those who wait for them.
#[derive(Debug, Default)]
pub(super) struct Mbarriers {
    pub barriers: Vec<Mbarrier>,
    pub waiters: Vec<Waiter>,
}

impl Mbarriers {
    pub fn clear(&mut self) {
        self.barriers.clear();
        self.waiters.clear();
    }

    pub fn forget(&mut self, warp: usize) {
        self.waiters.retain(|waiter| waiter.warp != warp);
    }

    #[cold]
    fn raise_floors(&mut self, warp: usize, slot: u8, until: Stamp) {
        let waiters = self.waiters.iter_mut().filter(|waiter| (waiter.warp, waiter.slot) == (warp, slot));
        waiters.for_each(|waiter| waiter.floor.raise(until));
    }

    pub fn get(&self, offset: u32) -> Option<&Mbarrier> {
        self.barriers.iter().find(|barrier| barrier.offset == offset)
    }

    /// When the phase of this parity ended, unless it is still going on.
    fn ended(&self, offset: u32, odd: bool) -> Option<Stamp> {
        self.get(offset).filter(|barrier| (barrier.phase % 2 == 1) != odd).map(|barrier| barrier.flipped)
    }
}

impl Core {
    /// An instruction that acts on mbarriers.
    pub(super) fn mbarriers(&mut self, step: &mut Step, issue: Issue) {
        let slot = step.job.slot_of(issue.warp);
        let latency = Cycle::from(step.job.gpu.tma.mbarrier_latency);
        let done = issue.stamp(issue.time + latency, Cause::Mbarrier);
        let effect = Stamp::new(issue.time + latency / 2, Cause::Mbarrier);
        self.raise(issue, done, issue.stamp(issue.time + SOURCES_READ, Cause::SharedSources));
        for _ in 0..self.warps[issue.warp].stream.byte() {
            let operand = self.warps[issue.warp].stream.mbarrier();
            let (rank, offset) = (operand.rank, operand.offset);
            let few = |arrivals: u32| arrivals.min(u16::MAX.into()) as u16;
            match operand.action {
                MbarrierAction::Init { count, odd } => {
                    let barriers = &mut self.blocks[slot].mbarriers.barriers;
                    barriers.retain(|barrier| barrier.offset != offset);
                    let (arrivals, phase) = (count.into(), odd.into());
                    barriers.push(Mbarrier {
                        offset,
                        count,
                        arrivals,
                        phase,
                        flipped: effect,
                        ..Mbarrier::default()
                    });
                    self.wake_waiters(step, slot, offset);
                }
                MbarrierAction::Arrive { arrivals, bytes } => {
                    let stores = step.job.program.instructions(issue.index as usize)[0].op == Op::AsyncStore;
                    let data = if stores { bytes.unsigned_abs().into() } else { 0 };
                    let pieces = u64::div_ceil(data, SECTOR_BYTES).min(u8::MAX.into()) as u8;
                    self.signal_rank(
                        step,
                        slot,
                        rank,
                        effect,
                        Signal::Mbarrier { offset, arrivals: few(arrivals), bytes, pieces },
                    );
                }
                MbarrierAction::ArriveAfterCopies { arrivals } => {
                    // A byte that is still expected keeps the phase open.
                    self.change_mbarrier(step, slot, offset, 0, 1, effect);
                    let (warp, arrivals) = (issue.warp as u8, few(arrivals));
                    let work = Deferred::ArriveAfterCopies { warp, offset, arrivals, earliest: effect };
                    self.defer(step, work, self.is_copying(warp));
                }
                MbarrierAction::Wait { odd } => self.await_phase(issue, slot, offset, odd, done),
                // A barrier that is retired is not used again before it is set up again.
                MbarrierAction::Invalidate => {}
            }
        }
    }

    fn await_phase(&mut self, issue: Issue, block: usize, offset: u32, odd: bool, done: Stamp) {
        let slot = if issue.run.write == UNUSED { HOLD } else { issue.run.write };
        let (mbarriers, counter) = (&mut self.blocks[block].mbarriers, self.warps[issue.warp].slot(slot));
        match mbarriers.ended(offset, odd) {
            Some(ended) => counter.raise(done.max(ended.by(issue.index))),
            None => {
                let blocked = Stamp::blocked(Cause::Mbarrier).by(issue.index);
                let floor = if counter.time() == blocked.time() { done } else { done.max(*counter) };
                mbarriers.waiters.push(Waiter {
                    offset,
                    odd,
                    warp: issue.warp,
                    slot,
                    run: issue.index,
                    floor,
                });
                *counter = blocked;
            }
        }
    }

    /// Holds a warp's slot until a load is done, even if a wait for an mbarrier holds it now and ends sooner.
    #[inline(always)]
    pub(super) fn hold(&mut self, step: &Step, warp: usize, slot: u8, until: Stamp) {
        let counter = self.warps[warp].slot(slot);
        counter.raise(until);
        if counter.time() == NEVER {
            self.blocks[step.job.slot_of(warp)].mbarriers.raise_floors(warp, slot, until);
        }
    }

    /// Delivers a signal that takes effect at `when` to any block of the cluster.
    pub(super) fn signal_rank(
        &mut self,
        step: &mut Step,
        slot: usize,
        rank: u8,
        when: Stamp,
        signal: Signal,
    ) {
        let block = &self.blocks[slot];
        if rank == block.rank || block.peers.is_empty() {
            self.receive_signal(step, slot, when, signal);
        } else {
            self.signal_peer(step, slot, rank, when.time(), signal);
        }
    }

    pub(super) fn receive_signal(&mut self, step: &mut Step, slot: usize, when: Stamp, signal: Signal) {
        match signal {
            Signal::Mbarrier { offset, arrivals, bytes, .. } => {
                self.change_mbarrier(step, slot, offset, arrivals, bytes, when)
            }
            Signal::Arrived { rank, times } => self.rank_arrived(step, slot, rank, times, when.time()),
        }
    }

    pub(super) fn change_mbarrier(
        &mut self,
        step: &Step,
        slot: usize,
        offset: u32,
        arrivals: u16,
        bytes: i32,
        when: Stamp,
    ) {
        let barriers = &mut self.blocks[slot].mbarriers.barriers;
        let Some(barrier) = barriers.iter_mut().find(|barrier| barrier.offset == offset) else { return };
        barrier.arrivals -= i64::from(arrivals);
        barrier.bytes += i64::from(bytes);
        barrier.latest.raise(when);
        if barrier.arrivals <= 0 && barrier.bytes == 0 {
            barrier.arrivals += i64::from(barrier.count);
            barrier.phase += 1;
            barrier.flipped =
                barrier.latest.at(barrier.latest.time() + Cycle::from(step.job.gpu.tma.mbarrier_latency) / 2);
            self.wake_waiters(step, slot, offset);
        }
    }

    fn wake_waiters(&mut self, step: &Step, block: usize, offset: u32) {
        let mut place = 0;
        while let Some(&waiter) = self.blocks[block].mbarriers.waiters.get(place) {
            let mbarriers = &mut self.blocks[block].mbarriers;
            let Some(ended) = mbarriers.ended(offset, waiter.odd).filter(|_| waiter.offset == offset) else {
                place += 1;
                continue;
            };
            mbarriers.waiters.remove(place);
            let until = waiter.floor.max(ended.by(waiter.run));
            match mbarriers
                .waiters
                .iter_mut()
                .find(|other| (other.warp, other.slot) == (waiter.warp, waiter.slot))
            {
                Some(other) => other.floor.raise(until),
                None => self.release(step, waiter.warp, waiter.slot, until),
            }
        }
    }
}
