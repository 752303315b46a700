//! One channel's controller: it admits requests, turns the bus round for batches of writes, and issues what
//! the scheduler picks.

use std::collections::VecDeque;

use super::banks::{Banks, Plan};
use super::queue::Queue;
use super::timing::Timing;
use super::{Direction, DramQueue, DramRequest, DramScheduler, FrFcfs, IDLE, Issued, Transfer};
use crate::model::time::Ticks;
use warpclock_base::hints::prefetch;
use warpclock_gpu::Gpu;
use warpclock_gpu::cache::scramble;
use warpclock_gpu::mechanism::Counters;

use Direction::{Read, Write};

/// What every decision reads comes first.
#[derive(Debug)]
#[repr(C, align(64))]
pub(super) struct Channel {
    /// When it next decides.
    pub next: Ticks,
    /// When the bus is free, and the way that it last went.
    bus: Ticks,
    last: Option<Direction>,
    /// The sectors that can still go that way before the other has its turn.
    turn: i64,
    /// The pick that the bus waits for, until another request comes.
    awaited: Option<Choice>,
    outside: Option<Box<dyn DramScheduler>>,
    /// When the fills of the issued reads arrive, if the L2 limits them.
    fills: VecDeque<Ticks>,
    start: Ticks,
    number: u32,
    banks: Banks,
    queues: [Queue; 2],
}

/// A request that the scheduler has picked.
#[derive(Debug, Clone, Copy)]
struct Choice {
    direction: Direction,
    slot: usize,
    /// Its `ready` allows for the bus too.
    plan: Plan,
}

impl Channel {
    pub fn new(gpu: &Gpu, number: u32) -> Self {
        Self {
            next: IDLE,
            bus: Ticks::ZERO,
            last: None,
            turn: 0,
            awaited: None,
            outside: gpu.outside_mechanism("dram.scheduler", number as usize),
            fills: VecDeque::new(),
            start: Ticks::ZERO,
            number,
            banks: Banks::default(),
            queues: Default::default(),
        }
    }

    pub fn renew(&mut self, gpu: &Gpu) {
        self.outside = gpu.outside_mechanism("dram.scheduler", self.number as usize);
    }

    pub fn rest(&mut self, start: Ticks) {
        (self.next, self.bus, self.last, self.turn, self.start) = (IDLE, Ticks::ZERO, None, 0, start);
        self.awaited = None;
        self.fills.clear();
        self.banks.clear();
        self.queues.iter_mut().for_each(Queue::clear);
    }

    pub fn report(&mut self, counters: &mut Counters) {
        if let Some(scheduler) = &mut self.outside {
            scheduler.report(counters);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        (0..4).for_each(|line| prefetch(std::ptr::from_ref(self).cast::<u8>().wrapping_add(64 * line)));
        self.queues.iter().for_each(|queue| prefetch(queue));
    }

    #[inline(always)]
    pub fn is_full(&self, timing: &Timing) -> bool {
        !self.has_room(timing, Write)
    }

    #[inline(always)]
    fn has_room(&self, timing: &Timing, direction: Direction) -> bool {
        let queued = self.queues[direction as usize].len();
        let is_limited =
            matches!(timing.outstanding, Some(most) if queued as usize + self.fills.len() >= most);
        queued < timing.queue && !(direction == Read && is_limited)
    }

    /// Reads go at once. Writes wait until they make a batch or fill the queue, and then for their turn.
    #[inline(always)]
    fn is_due(&self, timing: &Timing, direction: Direction) -> bool {
        let queue = &self.queues[direction as usize];
        let in_batch = self.last == Some(Write) && self.turn > 0;
        queue.live != 0
            && (direction == Read || in_batch || queue.sectors >= timing.batch || self.is_full(timing))
    }

    #[inline(always)]
    pub fn push(&mut self, timing: &Timing, direction: Direction, transfer: Transfer) {
        if self.banks.is_clear() {
            // Each channel is at another point of its round of refreshes.
            let phase = timing.refi / timing.banks.into() * (scramble(self.number.into()) >> 56) / 256;
            self.banks.start(timing, self.start + phase);
        }
        self.banks.prefetch(transfer.bank);
        self.awaited = None;
        let admitted = self.queues[direction as usize].backlog.is_empty() && self.has_room(timing, direction);
        let queue = &mut self.queues[direction as usize];
        queue.sectors += i64::from(transfer.sectors);
        if admitted {
            queue.enter(transfer);
        } else {
            queue.backlog.push_back(transfer);
        }
        if direction == Read || self.is_due(timing, Write) {
            self.next = self.next.min(self.bus.max(transfer.since));
        }
    }

    /// Moves the oldest of a backlog into the queue, if there is room. Returns it.
    #[inline(always)]
    fn admit(&mut self, timing: &Timing, direction: Direction, now: Ticks) -> Option<Transfer> {
        if self.queues[direction as usize].backlog.is_empty() || !self.has_room(timing, direction) {
            return None;
        }
        let queue = &mut self.queues[direction as usize];
        let transfer = Transfer { since: now, ..queue.backlog.pop_front()? };
        if let Some(later) = queue.backlog.get(4) {
            prefetch(later);
        }
        queue.enter(transfer);
        Some(transfer)
    }

    /// Makes the decision that is due at [`Channel::next`], and sets the time of the one after it.
    #[inline(always)]
    pub fn decide(&mut self, timing: &Timing) -> Option<Issued> {
        let now = self.next;
        while self.fills.front().is_some_and(|&fill| fill <= now) {
            self.fills.pop_front();
            self.admit(timing, Read, now);
            self.awaited = None;
        }
        let choice = match self.awaited.take() {
            Some(awaited) => Some(awaited),
            None => self.choose(timing, now),
        };
        if let Some(choice) = choice
            && choice.plan.ready <= now
        {
            return Some(self.issue(timing, choice, now));
        }
        (self.next, self.awaited) = (choice.map_or(IDLE, |choice| choice.plan.ready), choice);
        if let (Some(&fill), false) = (self.fills.front(), self.queues[Read as usize].backlog.is_empty()) {
            self.next = self.next.min(fill);
        }
        None
    }

    /// Picks from the direction whose turn it is. The other goes instead if the bus could turn round for it
    /// and back again before that pick is ready.
    #[inline(always)]
    fn choose(&mut self, timing: &Timing, now: Ticks) -> Option<Choice> {
        let writes_first = (self.last == Some(Write)) == (self.turn > 0);
        let mut chosen: Option<Choice> = None;
        for second in [false, true] {
            let direction = if writes_first == second { Read } else { Write };
            if !self.is_due(timing, direction) {
                continue;
            }
            let choice = self.pick(timing, direction, now);
            let back = timing.turnaround[1 - direction as usize];
            if chosen.is_none_or(|first| choice.plan.ready + back < first.plan.ready) {
                chosen = Some(choice);
            }
            if choice.plan.ready <= now {
                break;
            }
        }
        chosen
    }

    #[inline(always)]
    fn pick(&mut self, timing: &Timing, direction: Direction, now: Ticks) -> Choice {
        let turns = self.last.is_some_and(|last| last != direction);
        let now = now.max(self.bus + if turns { timing.turnaround[direction as usize] } else { Ticks::ZERO });
        let queue = &mut self.queues[direction as usize];
        queue.sort_out(&self.banks);
        let queue = &*queue;
        let view = DramQueue { queue, banks: &self.banks, timing, direction, now };
        let slot = match &mut self.outside {
            None if queue.live.is_power_of_two() => view.oldest().0,
            None => FrFcfs.pick(&view).0,
            Some(scheduler) => {
                let picked = scheduler.pick(&view);
                if queue.live >> picked.0 & 1 == 1 { picked.0 } else { view.oldest().0 }
            }
        };
        let mut plan = self.banks.plan(timing, queue.at(slot));
        plan.ready = plan.ready.max(now);
        Choice { direction, slot, plan }
    }

    #[inline(always)]
    fn issue(&mut self, timing: &Timing, Choice { direction, slot, plan }: Choice, now: Ticks) -> Issued {
        let turned = self.last.is_some_and(|last| last != direction);
        if self.last != Some(direction) || self.turn <= 0 {
            self.turn = timing.batch;
        }
        let transfer = self.queues[direction as usize].take(slot);
        let end = now + timing.sector[direction as usize] * transfer.sectors.into();
        self.banks.serve(timing, &transfer, direction, plan, [now, end]);
        (self.bus, self.last) = (end, Some(direction));
        self.turn -= i64::from(transfer.sectors);
        if plan.activates() {
            self.bus += timing.activation[direction as usize];
            for queue in &mut self.queues {
                queue.opened(transfer.bank, transfer.row);
            }
        }
        if let Some(scheduler) = &mut self.outside {
            scheduler.served(&DramRequest::new(&transfer, direction, !plan.activates(), now));
        }
        if direction == Read && timing.outstanding.is_some() {
            self.fills.push_back(now + timing.latency);
        }
        let admitted = self.admit(timing, direction, now).and_then(|next| next.owner);
        let [reads, writes] = &self.queues;
        self.next = if reads.sectors + writes.sectors == 0 { IDLE } else { self.bus };
        let owner = if direction == Read { transfer.owner } else { admitted };
        Issued { time: now, kernel: transfer.kernel, activated: plan.activates(), turned, owner }
    }
}
