//! A *shift*: some windows with one division of the partitions among a team of threads.

use std::sync::Arc;

use super::balance::Division;
use super::barrier::Barrier;
use super::clock::Clock;
use super::stage::{Exchange, Stage};
use super::{Cycle, NEVER, PAUSE, Partition, Window};

/// What a thread votes for after the front stage; the least wins. A thread with nothing for the back stage
/// adds its next event to [`NEXT_EVENT`]. If all do, that stage and its meeting are left out.
const LAST_WINDOW: u64 = 0;
const BACK_IS_DUE: u64 = 1;
const NEXT_EVENT: u64 = 2;

/// What all threads work on.
pub(super) struct System<F: Partition, B: Partition> {
    pub front: Stage<F>,
    pub back: Stage<B>,
    pub barrier: Barrier,
}

pub(super) struct Shift<F: Partition, B: Partition> {
    pub division: Division,
    pub exchanges: Arc<(Exchange<F>, Exchange<B>)>,
    /// Where the first window starts, and how long each is.
    pub start: Cycle,
    pub length: Cycle,
    /// No window starts at or after this time.
    pub limit: Cycle,
    /// It begins a run, and the back stage is to be woken.
    pub opens: bool,
}

/// How far a shift came.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Report {
    pub windows: u64,
    /// The end of the last window, and the start of the next; [`NEVER`] at quiescence.
    pub end: Cycle,
    pub next: Cycle,
    /// A partition has asked for the run to end here.
    pub paused: bool,
    /// Nanoseconds from the first window to the last, on the thread's clock.
    pub took: u64,
}

impl<F: Partition, B: Partition<In = F::Out, Out = F::In>> System<F, B> {
    pub fn new(front: Vec<F>, back: Vec<B>, threads: usize, spin: bool) -> Self {
        let (fronts, backs) = (front.len(), back.len());
        Self {
            front: Stage::new(front, backs, threads),
            back: Stage::new(back, fronts, threads),
            barrier: Barrier::new(threads, spin),
        }
    }

    /// Queues for a team of up to `threads`.
    pub fn exchanges(&self, threads: usize) -> Arc<(Exchange<F>, Exchange<B>)> {
        Arc::new((self.front.exchange(threads), self.back.exchange(threads)))
    }

    /// One thread's part in a shift; `None` if another has panicked. The shift ends at quiescence, a pause or
    /// the limit, or with a sampled window in which any thread's `enough` says so.
    pub fn work(
        &self,
        me: usize,
        shift: &Shift<F, B>,
        clock: &mut Clock,
        mut enough: impl FnMut() -> bool,
    ) -> Option<Report> {
        let Division { cuts: [fronts, backs], lend, timed, .. } = &shift.division;
        let mut team = self.barrier.join(me, shift.division.team());
        let mut front = self.front.share(&shift.exchanges.0, me, [fronts, backs]);
        let mut back = self.back.share(&shift.exchanges.1, me, [backs, fronts]);
        let (mut front_desk, mut back_desk) = (self.front.desks[me].lock(), self.back.desks[me].lock());
        if shift.opens {
            back.wake(shift.start);
        }
        let (mut windows, mut end, mut next) = (0, shift.start, shift.start);
        let (began, mut going, mut paused, mut back_next) = (clock.now(), true, false, 0);
        while going && !paused && next < shift.limit {
            let window = Window { start: next, end: (next + shift.length).min(NEVER) };
            let sampled = shift.division.samples(windows);
            let timed = sampled && *timed;

            let front_next = front.advance(window, &mut front_desk, lend[0], timed.then_some(clock));
            let back_is_due = front_desk.courier.dispatch(&front.route) || back_next < window.end;
            let vote = match () {
                () if sampled && enough() => LAST_WINDOW,
                () if back_is_due => BACK_IS_DUE,
                () => front_next.min(back_next) + NEXT_EVENT,
            };
            let verdict = team.meet(vote)?;
            going = verdict != LAST_WINDOW;
            front.reclaim();

            next = if verdict >= NEXT_EVENT {
                verdict - NEXT_EVENT
            } else {
                front_desk.courier.collect(&front.route, &mut back);
                back_next = back.advance(window, &mut back_desk, lend[1], timed.then_some(clock));
                let mail = if back_desk.courier.dispatch(&back.route) { window.end } else { NEVER };
                let next = team.meet(front_next.min(back_next).min(mail))?;
                back.reclaim();
                back_desk.courier.collect(&back.route, &mut front);
                next
            };
            (paused, next) = (next == PAUSE, next.max(window.end));
            (windows, end) = (windows + 1, window.end);
        }
        let took = clock.now() - began;
        // Everything is let go of before the caller looks at it.
        drop((front.release(), back.release(), front_desk, back_desk));
        team.meet(0)?;
        Some(Report { windows, end, next, paused, took })
    }
}
