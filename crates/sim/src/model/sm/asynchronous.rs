//! Work that goes on behind a warp: copy groups, bulk (TMA) copies and warpgroup matrix products.

use super::issue::{Issue, SOURCES_READ};
use super::replies::Deferred;
use super::warp::{HOLD, UNUSED};
use super::{Core, SUB_CORES, Step};
use crate::model::cause::Cause;
use crate::model::coarse::{cycles, ticks};
use crate::model::message::Verb;
use crate::model::program::Pipe;
use warpclock_engine::Cycle;
use warpclock_trace::isa::Transfer;
use warpclock_trace::stream::{LINE_BYTES, Region};

/// Products that can wait in front of a tensor core.
const PRODUCT_QUEUE: Cycle = 10;

impl Core {
    /// Closes a group of copies, and holds the instruction's counter until they are complete.
    pub(super) fn commit_copies(&mut self, issue: Issue) {
        let group = self.pending[issue.warp].copies.commit();
        self.hold_for_group(issue, group, issue.run.write.min(issue.run.read));
    }

    pub(super) fn await_copies(&mut self, issue: Issue, remaining: u8) {
        if let Some(group) = self.pending[issue.warp].copies.awaited(remaining) {
            self.hold_for_group(issue, group, HOLD);
        }
    }

    fn hold_for_group(&mut self, issue: Issue, group: u8, slot: u8) {
        if self.uplink.has_sent() {
            self.deferred.push(Deferred::Group { warp: issue.warp as u8, group, slot, closes: slot != HOLD });
        }
        if slot != UNUSED {
            self.warps[issue.warp].slot(slot).raise(*self.pending[issue.warp].copies.done(group));
        }
    }

    /// A copy by the tensor memory accelerator, which sends a line in each cycle.
    #[inline(always)]
    pub(super) fn bulk(&mut self, step: &mut Step, issue: Issue, transfer: Transfer) -> Cycle {
        let operand = self.warps[issue.warp].stream.bulk();
        if operand.bytes == 0 && operand.lines == 0 {
            return issue.time;
        }
        let tma = &step.job.gpu.tma;
        let turn = self.tma.max(issue.now);
        self.tma = turn + Cycle::from(tma.interval.max(operand.lines));
        let start = turn.max(issue.time);
        let verb = match transfer {
            Transfer::Load | Transfer::Prefetch => Verb::Read,
            Transfer::Store => Verb::Write,
            Transfer::Reduce => Verb::Reduce,
        };
        let mut last = start;
        for sent in 0..operand.lines {
            let line = self.warps[issue.warp].stream.line(Region::Global);

            let earliest = ticks(start + Cycle::from(tma.latency) + Cycle::from(sent));
            let (token, free) = self.uplink.send(step, self.address.sm, line, verb, issue.now, earliest);
            last = last.max(cycles(free.max(earliest)));
            if transfer == Transfer::Load {
                self.uplink.depend(token);
            }
        }
        self.l1.data.reserve(ticks(issue.now), ticks(u64::from(operand.bytes) / LINE_BYTES));
        let sources = issue.stamp(start + SOURCES_READ, Cause::GlobalSources);
        self.raise(issue, sources, sources);
        match transfer {
            Transfer::Load => {
                let (block, tokens) = (step.job.slot_of(issue.warp) as u8, self.uplink.close_dependences());
                let waits = !tokens.is_empty();
                self.defer(step, Deferred::Bulk { block, operand, tokens, earliest: last }, waits);
            }
            Transfer::Store | Transfer::Reduce => {
                self.pending[issue.warp].copies.all.raise(issue.stamp(last, Cause::L2))
            }
            Transfer::Prefetch => {}
        }
        issue.time
    }

    /// A warp's quarter of a warpgroup product, which takes its tensor core for `length`.
    pub(super) fn product(&mut self, step: &mut Step, issue: Issue, commits: bool, length: Cycle) -> Cycle {
        let free = &mut self.sub_cores[issue.warp % SUB_CORES].pipes[Pipe::Tensor as usize];
        let turn = (*free).max(issue.time);
        *free = turn + length;
        let time = issue.time.max(turn.saturating_sub(PRODUCT_QUEUE * length));
        step.tally.stall(issue.index, Cause::ProductQueue, time - issue.time);
        let done =
            issue.stamp(turn + length + Cycle::from(step.job.gpu.pipes.tensor_latency), Cause::Product);
        let products = &mut self.pending[issue.warp].products;
        products.all.raise(done);
        if commits {
            products.commit();
        }
        self.raise(issue, done, issue.stamp(turn + SOURCES_READ, Cause::Product));
        time
    }

    pub(super) fn await_products(&mut self, issue: Issue, remaining: u8) {
        let products = &mut self.pending[issue.warp].products;
        if let Some(group) = products.awaited(remaining) {
            self.warps[issue.warp].slot(HOLD).raise(*products.done(group));
        }
    }
}
