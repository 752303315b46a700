//! The memory pipeline's contended parts: the sub-cores' queues, the L1's tags, and the data banks that
//! the L1 and shared memory have in common.

use warpclock_engine::Cycle;
use warpclock_gpu::layout::SUB_CORES;

use crate::model::cause::Cause;
use crate::model::program::Registers;
use crate::model::sm::step::{Issue, Step};
use crate::model::time::{Port, Ticks};

/// The deepest that a sub-core's queue can be.
const DEEPEST: usize = 16;

/// When each of a sub-core's latest instructions of one kind left its queue.
#[derive(Debug, Default)]
struct Queue {
    next: usize,
    departures: [Cycle; DEEPEST],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Path {
    Shared,
    Global,
}

#[derive(Debug, Default)]
struct Entrance {
    /// When it can next hand an instruction over.
    address_unit: Cycle,
    queues: [Queue; 2],
}

/// When an instruction issues, and when it leaves its queue.
#[derive(Debug, Clone, Copy)]
pub(super) struct Passage {
    pub time: Cycle,
    pub start: Cycle,
}

#[derive(Debug, Default)]
pub(super) struct Pipeline {
    pub tags: Port,
    pub banks: Port,
    entrances: [Entrance; SUB_CORES],
}

impl Pipeline {
    /// Puts an instruction through its sub-core's queue, to a unit that can take it at `turn`.
    #[inline(always)]
    pub fn enqueue(
        &mut self,
        step: &mut Step,
        issue: Issue,
        path: Path,
        turn: Ticks,
        registers: Registers,
    ) -> Passage {
        let (l1, entrance) = (&step.job.gpu.l1, &mut self.entrances[issue.sub_core()]);
        let (depth, cause) = match path {
            Path::Shared => (l1.shared_queue, Cause::SharedQueue),
            Path::Global => (l1.global_queue, Cause::GlobalQueue),
        };
        let queue = &mut entrance.queues[path as usize];
        let time = issue.time.max(queue.departures[queue.next.wrapping_sub(depth as usize) % DEEPEST]);
        step.tally.stall(issue.index, cause, time - issue.time);
        let addressed = entrance.address_unit.max(issue.now);
        entrance.address_unit = addressed + Cycle::from(l1.issue_interval + u32::from(registers.entry));
        let departure = addressed.max(turn.cycle());
        queue.departures[queue.next % DEEPEST] = departure;
        queue.next = queue.next.wrapping_add(1);
        Passage { time, start: departure.max(time) }
    }
}
