//! The tensor memory accelerator, which makes bulk copies behind the warps.

use std::collections::VecDeque;

use warpclock_engine::Cycle;
use warpclock_trace::isa::Transfer;
use warpclock_trace::stream::{BulkOperand, Region};

use super::mshrs::Mshrs;
use super::outgoing::Outgoing;
use super::returns::Awaited;
use super::uplink::Uplink;
use crate::model::cause::Cause;
use crate::model::message::Verb;
use crate::model::sm::step::{Issue, Step};
use crate::model::sm::warps::Warps;
use crate::model::time::{Port, Stamp, Ticks};

/// A bulk load, which completes its bytes on mbarriers.
#[derive(Debug, Clone, Copy)]
pub(in crate::model::sm) struct BulkLoad {
    /// The slot of the block that asked for it, and when.
    pub block: u8,
    pub asked: Cycle,
    /// Under slack, its warp's offset then.
    pub offset: i64,
    pub operand: BulkOperand,
    /// When it completes; until it is answered, the earliest that this can be.
    pub done: Stamp,
}

#[derive(Debug, Default)]
pub(super) struct Tma {
    unit: Port,
    /// They complete in order.
    loads: VecDeque<(BulkLoad, Awaited)>,
    /// When the latest did.
    landed: Stamp,
}

impl Tma {
    /// Makes a copy's requests. Returns when its turn starts, and when its last request leaves.
    #[inline(always)]
    pub fn copy(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        issue: Issue,
        (transfer, operand): (Transfer, BulkOperand),
        uplink: &mut Uplink,
    ) -> (Cycle, Cycle) {
        let tma = &step.job.gpu.tma;
        let line_interval = Ticks::span(tma.line_interval);
        let length = Ticks::of(tma.interval.into()).max(line_interval * operand.lines.into());
        let start = self.unit.reserve(Ticks::of(issue.now), length).cycle().max(issue.time);
        let verb = match transfer {
            Transfer::Load => Verb::Read,
            Transfer::Prefetch => Verb::Prefetch,
            Transfer::Store => Verb::Write,
            Transfer::Reduce => Verb::Reduce,
        };
        let (first_token, mut last) = (uplink.token(), start);
        for sent in 0..operand.lines {
            let line = warps.stream(issue.warp).line(Region::Global);
            let earliest = Ticks::of(start + Cycle::from(tma.latency)) + line_interval * sent.into();
            let request = Outgoing::line(line, verb, issue.run.pc_units, earliest);
            uplink.post::<false>(step, Outgoing { is_bulk: true, ..request }, issue.now);
            last = earliest.max(uplink.room).cycle();
        }
        uplink.close(step, warps, issue, first_token);
        if transfer == Transfer::Load && operand.lines > 0 {
            let (block, done) = (warps.seats[issue.warp].block, Stamp::new(last, Cause::L2));
            let load =
                BulkLoad { block, asked: issue.time, offset: warps.offsets.of(issue.warp), operand, done };
            self.loads.push_back((load, Awaited::new(first_token..uplink.token())));
        }
        (start, last)
    }

    /// The first load, if all its answers have come.
    #[inline(always)]
    pub fn landed(&mut self, mshrs: &Mshrs) -> Option<BulkLoad> {
        let answer = self.loads.front_mut()?.1.poll(mshrs)?;
        let (load, _) = self.loads.pop_front()?;
        self.landed.raise(load.done.max(answer));
        Some(BulkLoad { done: self.landed, ..load })
    }
}
