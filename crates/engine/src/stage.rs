//! One stage's partitions, and the share of them that a thread holds during a shift.
//!
//! No division made beforehand fits every window, so a thread puts the later of its due partitions on
//! a *shelf*. It takes them back one by one, as do neighbours that have run out of their own.

use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use warpclock_base::hints::prefetch_slice;

use super::balance::{kept, shelves};
use super::clock::Clock;
use super::mail::{Courier, Inboxes, Post, Route};
use super::sync::{ArrayQueue, Mutex};
use super::{Cycle, NEVER, Partition, Window};

/// A partition and what the engine knows of it. Whoever holds the box may run it.
#[repr(align(64))]
struct Seat<P: Partition> {
    partition: P,
    number: usize,
    inbox: Vec<P::In>,
    /// Its next event; 0 if it has mail. During a shift, [`Share::next`] has it.
    next: Cycle,
    /// Nanoseconds that it took in this shift's timed windows.
    cost: u64,
}

/// What a thread keeps from shift to shift.
pub(super) struct Desk<P: Partition> {
    pub courier: Courier<P::Out>,
    pub local: P::Local,
}

/// The locks are taken between windows, each by its only user, and are never contended.
pub(super) struct Stage<P: Partition> {
    /// Empty during a shift.
    seats: Vec<Mutex<Option<Box<Seat<P>>>>>,
    /// Each seat's cost in the last shift, where it can be read without disturbing the seat.
    costs: Vec<std::sync::atomic::AtomicU64>,
    pub desks: Vec<CachePadded<Mutex<Desk<P>>>>,
}

/// A seat on a shelf, with the number of the due partition before it.
type Loan<P> = (usize, Box<Seat<P>>);

/// The queues through which a stage's mail and partitions pass between threads.
pub(super) struct Exchange<P: Partition> {
    post: Post<P::Out>,
    shelves: Vec<ArrayQueue<Loan<P>>>,
    /// Seats that neighbours have run, on their way home.
    returns: Vec<ArrayQueue<Box<Seat<P>>>>,
}

impl<P: Partition> Stage<P> {
    pub fn new(partitions: Vec<P>, receivers: usize, threads: usize) -> Self {
        let seat = |(number, partition)| {
            Mutex::new(Some(Box::new(Seat { partition, number, inbox: Vec::new(), next: NEVER, cost: 0 })))
        };
        let desk = |_| Mutex::new(Desk { courier: Courier::new(receivers), local: P::Local::default() });
        Self {
            costs: partitions.iter().map(|_| 0.into()).collect(),
            seats: partitions.into_iter().enumerate().map(seat).collect(),
            desks: (0..threads).map(desk).map(CachePadded::new).collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.seats.len()
    }

    /// Queues for a team of up to `threads`.
    pub fn exchange(&self, threads: usize) -> Exchange<P> {
        let room = if threads > 1 { self.len().max(1) } else { 1 };
        Exchange {
            post: Post::new(threads),
            shelves: (0..threads).map(|_| ArrayQueue::new(room)).collect(),
            returns: (0..threads).map(|_| ArrayQueue::new(room)).collect(),
        }
    }

    /// Visits each partition, in order, between shifts.
    pub fn each(&self, mut visit: impl FnMut(&mut P)) {
        (0..self.len()).for_each(|number| self.visit(number, &mut visit));
    }

    pub fn visit<T>(&self, number: usize, visit: impl FnOnce(&mut P) -> T) -> T {
        visit(&mut self.seats[number].lock().as_mut().expect(HOME).partition)
    }

    /// Nanoseconds that each partition took in the last shift's timed windows.
    pub fn costs(&self) -> Vec<u64> {
        self.costs.iter().map(|cost| cost.load(Relaxed)).collect()
    }

    /// Takes hold of thread `me`'s share, `cuts[me]..cuts[me + 1]`. The other stage is cut at `receivers`.
    pub fn share<'a>(
        &'a self,
        exchange: &'a Exchange<P>,
        me: usize,
        [cuts, receivers]: [&'a [usize]; 2],
    ) -> Share<'a, P> {
        let seats: Vec<_> =
            self.seats[cuts[me]..cuts[me + 1]].iter().map(|seat| seat.lock().take()).collect();
        Share {
            stage: self,
            exchange,
            route: Route { post: &exchange.post, me, cuts: receivers },
            first: cuts[me],
            next: seats.iter().map(|seat| seat.as_ref().expect(HOME).next).collect(),
            due: Vec::with_capacity(seats.len()),
            seats,
        }
    }
}

/// The state of so many partitions stays in a host core's cache from one window to the next.
const CACHED: usize = 16;

const HOME: &str = "a seat is home unless it is on loan";

pub(super) struct Share<'a, P: Partition> {
    stage: &'a Stage<P>,
    exchange: &'a Exchange<P>,
    pub route: Route<'a, P::Out>,
    first: usize,
    seats: Vec<Option<Box<Seat<P>>>>,
    /// The seats' next events, side by side for scanning.
    next: Vec<Cycle>,
    due: Vec<usize>,
}

impl<P: Partition> Share<'_, P> {
    /// Makes every partition due at `time`.
    pub fn wake(&mut self, time: Cycle) {
        self.next.fill(time);
    }

    /// Advances the partitions that are due and, with `lend`, those of neighbours that are behind.
    /// Returns the earliest next event of those that it ran and of its idle ones. A clock times them.
    pub fn advance(
        &mut self,
        window: Window,
        desk: &mut Desk<P>,
        lend: bool,
        clock: Option<&mut Clock>,
    ) -> Cycle {
        let mut earliest = NEVER;
        self.due.clear();
        for (index, &next) in self.next.iter().enumerate() {
            if next < window.end {
                self.due.push(index);
            } else {
                earliest = earliest.min(next);
            }
        }
        let (me, kept) = (self.route.me, if lend { kept(self.due.len()) } else { self.due.len() });
        for pair in self.due[kept.saturating_sub(1)..].windows(2) {
            let loan = (self.first + pair[0], self.seats[pair[1]].take().expect(HOME));
            assert!(self.exchange.shelves[me].push(loan).is_ok(), "a shelf has room for every seat");
        }

        let mut timer = clock.map(|clock| (clock.now(), clock));
        let mut run = |seat: &mut Seat<P>, desk: &mut Desk<P>| {
            seat.next =
                seat.partition.advance(window, &seat.inbox, &mut desk.courier.outbox, &mut desk.local);
            seat.inbox.clear();
            earliest = earliest.min(seat.next);
            if let Some((since, clock)) = &mut timer {
                let now = clock.now();
                seat.cost += (now - std::mem::replace(since, now)).max(1);
            }
            seat.next
        };
        desk.courier.begin_batch(self.first, &self.route);
        for turn in 0..kept {
            if self.due.len() > CACHED {
                self.look_ahead(turn, window, &mut desk.local);
            }
            let index = self.due[turn];
            self.next[index] = run(self.seats[index].as_mut().expect(HOME), desk);
        }
        if lend {
            let mut last = self.due[..kept].last().map(|index| self.first + index);
            for owner in shelves(me, self.route.cuts.len() - 1) {
                while let Some((before, mut seat)) = self.exchange.shelves[owner].pop() {
                    if last.replace(seat.number) != Some(before) {
                        desk.courier.begin_batch(seat.number, &self.route);
                    }
                    run(&mut seat, desk);
                    if owner == me {
                        self.seat(seat);
                    } else {
                        assert!(self.exchange.returns[owner].push(seat).is_ok(), "every seat has a way home");
                    }
                }
            }
        }
        earliest
    }

    /// Lets the partitions that follow a turn start bringing their state into the host's cache.
    #[inline(always)]
    fn look_ahead(&mut self, turn: usize, window: Window, local: &mut P::Local) {
        if let Some(seat) = self.due_seat(turn + 4) {
            prefetch_slice(std::slice::from_ref(seat));
        }
        self.prefetch::<3>(turn, window, local);
        self.prefetch::<2>(turn, window, local);
        self.prefetch::<1>(turn, window, local);
    }

    /// The seat that has this turn in the window, unless it is on the shelf.
    #[inline(always)]
    fn due_seat(&mut self, turn: usize) -> Option<&mut Seat<P>> {
        self.seats[*self.due.get(turn)?].as_deref_mut()
    }

    #[inline(always)]
    fn prefetch<const LEAD: usize>(&mut self, turn: usize, window: Window, local: &mut P::Local) {
        if let Some(seat) = self.due_seat(turn + LEAD) {
            seat.partition.prefetch::<LEAD>(window, &seat.inbox, local);
        }
    }

    fn seat(&mut self, seat: Box<Seat<P>>) {
        let index = seat.number - self.first;
        (self.next[index], self.seats[index]) = (seat.next, Some(seat));
    }

    /// Takes back what neighbours ran. All threads must have met since.
    pub fn reclaim(&mut self) {
        while let Some(seat) = self.exchange.returns[self.route.me].pop() {
            self.seat(seat);
        }
    }

    /// Puts the partitions back in the stage.
    pub fn release(self) {
        for (seat, next) in self.seats.into_iter().zip(self.next) {
            let mut seat = seat.expect(HOME);
            let number = seat.number;
            seat.next = next;
            self.stage.costs[number].store(std::mem::take(&mut seat.cost), Relaxed);
            *self.stage.seats[number].lock() = Some(seat);
        }
    }
}

impl<P: Partition> Inboxes<P::In> for Share<'_, P> {
    #[inline]
    fn open(&mut self, partition: usize) -> &mut Vec<P::In> {
        self.next[partition - self.first] = 0;
        &mut self.seats[partition - self.first].as_mut().expect(HOME).inbox
    }
}
