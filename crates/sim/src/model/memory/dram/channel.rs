//! One channel's controller: it admits requests, turns the bus round for batches of writes, and issues what
//! the scheduler picks.
//!
//! Requests enter in the order that they came, so one that finds no room holds up all behind it. Nothing that
//! comes later can then change what the controller does until there is room, so those decisions are made at
//! once, ahead of time. No request ever waits outside the controller, however long the line for it is.

use std::collections::VecDeque;

use super::banks::{Banks, Plan};
use super::queue::Queue;
use super::timing::Timing;
use super::{Direction, DramQueue, DramRequest, DramScheduler, FrFcfs, IDLE, Issued, Transfer};
use crate::model::time::Ticks;
use crate::model::upcoming::Upcoming;
use warpclock_base::hints::rarely;
use warpclock_gpu::Gpu;
use warpclock_gpu::cache::scramble;
use warpclock_gpu::mechanism::Counters;

use Direction::{Read, Write};

/// With so many requests in a window, all of a channel is worth bringing into the host's cache.
const BUSY: u32 = 3;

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
    /// When the latest request entered.
    entrance: Ticks,
    /// The pick that the bus waits for, until another request comes.
    awaited: Option<Choice>,
    outside: Option<Box<dyn DramScheduler>>,
    /// When the fills of the issued reads arrive, if the L2 limits them.
    fills: VecDeque<Ticks>,
    start: Ticks,
    number: u32,
    /// The requests since it was last prefetched.
    arrivals: u32,
    banks: Banks,
    /// Writes that have been gathered beyond those that the scheduler sees.
    gathered: VecDeque<Transfer>,
    queues: [Queue; 2],
}

/// A request that the scheduler has picked.
#[derive(Debug, Clone, Copy)]
struct Choice {
    direction: Direction,
    slot: u8,
}

impl Channel {
    pub fn new(gpu: &Gpu, number: u32) -> Self {
        Self {
            next: IDLE,
            bus: Ticks::ZERO,
            last: None,
            turn: 0,
            entrance: Ticks::ZERO,
            awaited: None,
            outside: gpu.outside_mechanism("dram.scheduler", number as usize),
            fills: VecDeque::new(),
            start: Ticks::ZERO,
            number,
            arrivals: 0,
            banks: Banks::default(),
            gathered: VecDeque::new(),
            queues: Default::default(),
        }
    }

    pub fn renew(&mut self, gpu: &Gpu) {
        self.outside = gpu.outside_mechanism("dram.scheduler", self.number as usize);
    }

    pub fn rest(&mut self, start: Ticks) {
        (self.next, self.bus, self.last, self.turn, self.start) = (IDLE, Ticks::ZERO, None, 0, start);
        (self.entrance, self.awaited) = (Ticks::ZERO, None);
        self.fills.clear();
        self.gathered.clear();
        self.banks.clear();
        self.queues.iter_mut().for_each(Queue::clear);
    }

    pub fn report(&mut self, counters: &mut Counters) {
        if let Some(scheduler) = &mut self.outside {
            scheduler.report(counters);
        }
    }

    /// Starts bringing what every decision reads into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, upcoming: &mut Upcoming) {
        upcoming.values(std::ptr::from_ref(self).cast::<u8>(), std::mem::offset_of!(Self, queues));
        self.queues.iter().for_each(|queue| upcoming.start(queue));
    }

    /// Then its banks and its reads, if it is busy.
    #[inline(always)]
    pub fn prefetch_tables(&mut self, upcoming: &mut Upcoming) {
        if std::mem::take(&mut self.arrivals) >= BUSY {
            self.banks.prefetch(upcoming);
            self.queues[Read as usize].prefetch(upcoming);
        }
    }

    /// Whether a request can enter at `now`. If not, the next time at which that may have changed.
    #[inline(always)]
    fn room(&mut self, timing: &Timing, direction: Direction, now: Ticks) -> Result<(), Ticks> {
        let queue = &self.queues[direction as usize];
        if queue.len() >= timing.queue && (direction == Read || queue.sectors >= timing.batch) {
            return Err(self.next);
        }
        let (Some(most), Read) = (timing.outstanding, direction) else { return Ok(()) };
        while self.fills.front().is_some_and(|&fill| fill <= now) {
            self.fills.pop_front();
        }
        if queue.len() as usize + self.fills.len() < most {
            return Ok(());
        }
        Err(self.next.min(self.fills.front().copied().unwrap_or(IDLE)))
    }

    /// Reads go at once. Writes wait until they make a batch or fill the queue, and then for their turn.
    #[inline(always)]
    fn is_due(&self, timing: &Timing, direction: Direction) -> bool {
        let queue = &self.queues[direction as usize];
        let in_batch = self.last == Some(Write) && self.turn > 0;
        queue.live != 0
            && (direction == Read || in_batch || queue.sectors >= timing.batch || queue.len() >= timing.queue)
    }

    /// Takes a request, and returns when it enters.
    #[inline(always)]
    pub fn push(
        &mut self,
        timing: &Timing,
        direction: Direction,
        transfer: Transfer,
        issued: &mut Vec<Issued>,
    ) -> Ticks {
        if self.banks.is_clear() {
            // Each channel is at another point of its round of refreshes.
            let phase = timing.refi / timing.banks.into() * (scramble(self.number.into()) >> 56) / 256;
            self.banks.start(timing, self.start + phase);
        }
        self.arrivals += 1;
        let mut since = transfer.since.max(self.entrance);
        loop {
            if self.next >= since {
                let Err(change) = self.room(timing, direction, since) else { break };
                since = change;
                if self.next > since {
                    continue;
                }
            }
            self.decide(timing, issued);
        }
        (self.entrance, self.awaited) = (since, None);
        let (queue, transfer) = (&mut self.queues[direction as usize], Transfer { since, ..transfer });
        queue.sectors += i64::from(transfer.sectors);
        if direction == Read || queue.len() < timing.queue {
            queue.enter(transfer, &self.banks);
        } else {
            self.gathered.push_back(transfer);
        }
        if direction == Read || self.is_due(timing, Write) {
            self.next = self.next.min(self.bus.max(since));
        }
        since
    }

    /// Makes the decision that is due at [`Channel::next`], and sets the time of the one after it.
    #[inline(always)]
    pub fn decide(&mut self, timing: &Timing, issued: &mut Vec<Issued>) {
        decide(self, timing, issued);
    }

    #[inline(always)]
    fn decide_next(&mut self, timing: &Timing) -> Option<Issued> {
        let now = self.next;
        let awaited = self.awaited.take();
        let Some(choice) = (if awaited.is_some() { awaited } else { self.choose(timing, now) }) else {
            self.next = IDLE;
            return None;
        };
        // Each direction is compiled apart, and then indexes nothing by it.
        match choice.direction {
            Read => self.try_issue(timing, Choice { direction: Read, ..choice }, now),
            Write => self.try_issue(timing, Choice { direction: Write, ..choice }, now),
        }
    }

    /// Issues a pick, or lets the bus wait for it.
    #[inline(always)]
    fn try_issue(&mut self, timing: &Timing, choice: Choice, now: Ticks) -> Option<Issued> {
        let plan = self.plan(timing, choice);
        if plan.ready > now {
            (self.next, self.awaited) = (plan.ready, Some(choice));
            return None;
        }
        Some(self.issue(timing, choice, plan, now))
    }

    /// When the bus can take a request.
    #[inline(always)]
    fn bus_for(&self, timing: &Timing, direction: Direction) -> Ticks {
        let turns = self.last.is_some_and(|last| last != direction);
        self.bus + if turns { timing.turnaround[direction as usize] } else { Ticks::ZERO }
    }

    /// Its `ready` allows for the bus too.
    #[inline(always)]
    fn plan(&self, timing: &Timing, Choice { direction, slot }: Choice) -> Plan {
        let mut plan = self.queues[direction as usize].plan(timing, &self.banks, slot.into());
        plan.ready = plan.ready.max(self.bus_for(timing, direction));
        plan
    }

    /// Picks from the direction whose turn it is. The other goes instead if the bus could turn round for it
    /// and back again before that pick is ready.
    #[inline(always)]
    fn choose(&mut self, timing: &Timing, now: Ticks) -> Option<Choice> {
        let (direction, is_contested) = match [Read, Write].map(|direction| self.is_due(timing, direction)) {
            [false, false] => return None,
            [true, false] => (Read, false),
            [false, true] => (Write, false),
            [true, true] => (if (self.last == Some(Write)) == (self.turn > 0) { Write } else { Read }, true),
        };
        let choice = self.pick(timing, direction, now);
        if is_contested {
            let (ready, other) =
                (self.plan(timing, choice).ready, if direction == Read { Write } else { Read });
            if ready > now.max(self.bus_for(timing, other)) + timing.turnaround[direction as usize] {
                return Some(self.overtaker(timing, other, now, ready).unwrap_or(choice));
            }
        }
        Some(choice)
    }

    #[inline(never)]
    fn overtaker(
        &mut self,
        timing: &Timing,
        direction: Direction,
        now: Ticks,
        before: Ticks,
    ) -> Option<Choice> {
        let choice = self.pick(timing, direction, now);
        let back = self.plan(timing, choice).ready.max(now) + timing.turnaround[1 - direction as usize];
        (back < before).then_some(choice)
    }

    #[inline(always)]
    fn pick(&mut self, timing: &Timing, direction: Direction, now: Ticks) -> Choice {
        let (now, queue) = (now.max(self.bus_for(timing, direction)), &self.queues[direction as usize]);
        let view = || DramQueue { queue, banks: &self.banks, timing, direction, now };
        let slot = match &mut self.outside {
            None if queue.live.is_power_of_two() => view().oldest().0,
            None => FrFcfs.pick(&view()).0,
            Some(scheduler) => {
                rarely();
                let picked = scheduler.pick(&view());
                if queue.live >> picked.0 & 1 == 1 { picked.0 } else { view().oldest().0 }
            }
        };
        Choice { direction, slot: slot as u8 }
    }

    #[inline(always)]
    fn issue(
        &mut self,
        timing: &Timing,
        Choice { direction, slot }: Choice,
        plan: Plan,
        now: Ticks,
    ) -> Issued {
        let turned = self.last.is_some_and(|last| last != direction);
        if self.last != Some(direction) || self.turn <= 0 {
            self.turn = timing.batch;
        }
        let transfer = self.queues[direction as usize].take(slot.into());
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
            rarely();
            scheduler.served(&DramRequest::new(&transfer, direction, !plan.activates(), now));
        }
        if direction == Read && timing.outstanding.is_some() {
            self.fills.push_back(now + timing.latency);
        }
        if direction == Write
            && let Some(next) = self.gathered.pop_front()
        {
            self.queues[Write as usize].enter(Transfer { since: now, ..next }, &self.banks);
        }
        let [reads, writes] = &self.queues;
        self.next = if reads.live | writes.live == 0 { IDLE } else { self.bus };
        let Transfer { kernel, owner, .. } = transfer;
        Issued { time: now, kernel, activated: plan.activates(), turned, owner }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn decide(channel: &mut Channel, timing: &Timing, issued: &mut Vec<Issued>) {
    if let Some(transfer) = channel.decide_next(timing) {
        issued.push(transfer);
    }
}
