//! The start of a window: answers to the last window's requests, signals and new blocks.
//!
//! While a request is unanswered, what waits for it is held until the window's end, which no answer
//! can precede (but see [`super::slack`]). The true time replaces that here.

use std::ops::Range;

use super::slack::Source;
use super::warp::UNUSED;
use super::{Core, SUB_CORES, Step};
use crate::model::cause::Cause;
use crate::model::message::{Reply, Signal};
use crate::model::time::Stamp;
use warpclock_base::hints::bits;
use warpclock_engine::Cycle;
use warpclock_trace::stream::BulkOperand;

/// Work that needs the answers to this window's requests. It is done in the order that it arose.
#[derive(Debug, Clone)]
pub(super) enum Deferred {
    /// Holds a counter until a load's data is there; or, for a `copy`, the warp's open group.
    Load {
        warp: u8,
        slot: u8,
        copy: bool,
        /// Under slack: it made requests of its own.
        own: bool,
        /// The passes through the banks in which its data is read out, once it is there.
        passes: u8,
        run: u32,
        issued: Cycle,
        guessed: Cycle,
        tokens: Range<u32>,
    },
    /// Holds a slot until a group of copies is complete. If it `closes` the group, finds that time.
    Group {
        warp: u8,
        group: u8,
        slot: u8,
        closes: bool,
    },
    Fence {
        warp: u8,
        slot: u8,
        run: u32,
    },
    /// Completes a bulk load's bytes on its mbarriers.
    Bulk {
        block: u8,
        operand: BulkOperand,
        tokens: Range<u32>,
        earliest: Cycle,
    },
    ArriveAfterCopies {
        warp: u8,
        offset: u32,
        arrivals: u16,
        earliest: Stamp,
    },
}

impl Core {
    #[inline(always)]
    pub(super) fn receive(&mut self, step: &mut Step, inbox: &[Reply]) {
        // A window of one cycle is still too long for a latency of 0.
        debug_assert!(
            step.job.slack
                || step.job.window == 1
                || !inbox.iter().any(|reply| reply.precedes(step.window.start)),
            "late mail for {:?}: {inbox:?}",
            step.window
        );
        // Most mail is answers, and they come first. The rest is what has to be gone through again.
        let mut others = inbox.len();
        for (position, reply) in inbox.iter().enumerate() {
            match *reply {
                Reply::Answer { token, done, merged } => self.uplink.answer(token, done, merged),
                _ => others = others.min(position),
            }
        }
        let rest = &inbox[others..];
        for reply in rest {
            if let Reply::Queue { first, last } = *reply {
                self.uplink.spread_over(first + step.job.lookahead, last + step.job.lookahead);
            }
        }

        let mut deferred = std::mem::take(&mut self.deferred);
        for work in deferred.drain(..) {
            self.complete(step, work);
        }
        self.deferred = deferred;
        self.uplink.turn_over();
        if self.slack.is_on() {
            self.settle_accounts(step);
        }

        for reply in rest {
            match *reply {
                Reply::Answer { .. } | Reply::Queue { .. } => {}
                Reply::Signal { to, delay, signal } => {
                    let time = step.window.start.saturating_add_signed(delay.into());
                    let slot = usize::from(to.slot());
                    let block = self.blocks.get(slot).filter(|block| block.live != 0);
                    if block.is_some_and(|block| block.peers.get(usize::from(block.rank)) == Some(&to)) {
                        self.receive_signal(step, slot, Stamp::new(time, Cause::Mbarrier), signal);
                    }
                }
                Reply::Launch { slot, block, time, .. } => {
                    self.launch(step, slot.into(), block, time);
                    if step.job.cluster_size == 1 {
                        self.retire_empty(step, slot.into());
                    }
                }
                Reply::Peer { slot, rank, peer } if self.error.is_none() => {
                    self.blocks[usize::from(slot)].peers.push(peer);
                    if usize::from(rank) + 1 == step.job.cluster_size {
                        self.retire_empty(step, slot.into());
                    }
                }
                Reply::Peer { .. } => {}
            }
        }
    }

    /// Does some work now or, if it `waits` for this window's requests, once they are answered.
    pub(super) fn defer(&mut self, step: &mut Step, work: Deferred, waits: bool) {
        if waits { self.deferred.push(work) } else { self.complete(step, work) }
    }

    /// Whether a warp has a copy whose requests are not answered yet.
    pub(super) fn is_copying(&self, id: u8) -> bool {
        self.deferred
            .iter()
            .any(|work| matches!(work, Deferred::Load { warp, copy: true, .. } if *warp == id))
    }

    #[inline(always)]
    fn complete(&mut self, step: &mut Step, work: Deferred) {
        match work {
            Deferred::Load { warp, slot, copy, own, passes, run, issued, guessed, tokens } => {
                let answer = self.uplink.latest(tokens);
                let returned = &mut self.sub_cores[usize::from(warp) % SUB_CORES].returned;
                // Results go back to the registers at 64 bytes a cycle.
                let reading = 2 * Cycle::from(passes);
                *returned =
                    answer.at(answer.time() + reading - 2).max(returned.at(returned.time() + reading));
                let done = returned.by(run);
                step.tally.miss_latency.record(done.time().saturating_sub(issued));
                let source = match own {
                    false => Source::Warp,
                    true if answer.cause() == Cause::Joined as usize => Source::Sm,
                    true => Source::Own,
                };
                if own {
                    self.learn(run, issued, answer);
                }
                if copy {
                    self.pending[usize::from(warp)].copies.all.raise(done);
                } else if !self.slack.is_on()
                    || self.book(step, warp.into(), issued, guessed, done.time(), source)
                {
                    self.settle(step, warp, slot, done);
                }
            }
            Deferred::Group { warp, group, slot, closes } => {
                let copies = &mut self.pending[usize::from(warp)].copies;
                let all = if closes { copies.all } else { Stamp::default() };
                copies.done(group).raise(all);
                let done = *copies.done(group);
                self.settle(step, warp, slot, done);
            }
            Deferred::Fence { warp, slot, run } => {
                self.settle(step, warp, slot, Stamp::new(self.uplink.writes_done, Cause::Fence).by(run));
            }
            Deferred::Bulk { block, operand, tokens, earliest } => {
                let done = self.uplink.latest(tokens).max(Stamp::new(earliest, Cause::L2));
                let bytes = -(operand.bytes.min(i32::MAX as u32) as i32);
                let signal = Signal::Mbarrier { offset: operand.mbarrier, arrivals: 0, bytes, pieces: 0 };
                for rank in bits(operand.ranks) {
                    self.signal_rank(step, block.into(), rank as u8, done, signal);
                }
            }
            Deferred::ArriveAfterCopies { warp, offset, arrivals, earliest } => {
                let tail = &self.pending[usize::from(warp)];
                let when = earliest.at(earliest.time().max(tail.copies.all.time()));
                self.change_mbarrier(step, step.job.slot_of(warp.into()), offset, arrivals, -1, when);
            }
        }
    }

    #[inline(always)]
    fn settle(&mut self, step: &Step, warp: u8, slot: u8, until: Stamp) {
        if slot != UNUSED {
            self.hold(step, warp.into(), slot, until);
            self.reschedule(step, warp.into());
        }
    }
}
