//! The threads: how they start, wait for a call, work a shift and end.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::Partition;
use super::barrier::{Barrier, Signal};
use super::clock::Clock;
use super::host::{Pin, Placement};
use super::shift::{Report, Shift, System};

/// The partitions of a system, and the threads that may run them.
pub(super) struct Crew<F: Partition, B: Partition> {
    pub(super) system: System<F, B>,
    handles: Mutex<Vec<JoinHandle<()>>>,
    /// Each thread's call to the next shift.
    calls: Vec<CachePadded<Signal>>,
    /// What they are called to; `None` sends them home.
    call: Mutex<Option<Arc<Call<F, B>>>>,
    /// The longest that a thread has waited for a CPU in a shift, in nanoseconds.
    pub(super) queued: AtomicU64,
}

pub(super) struct Call<F: Partition, B: Partition> {
    pub shift: Shift<F, B>,
    /// The CPU of each thread; empty if the system is to choose.
    pub cpus: Vec<usize>,
}

impl<F: Partition, B: Partition<In = F::Out, Out = F::In>> Crew<F, B> {
    pub fn new(front: Vec<F>, back: Vec<B>, placement: &Placement) -> Self {
        let threads = placement.threads().min(front.len().max(back.len())).max(1);
        Self {
            system: System::new(front, back, threads, placement.spins()),
            handles: Mutex::default(),
            calls: (0..threads).map(|_| CachePadded::default()).collect(),
            call: Mutex::new(None),
            queued: 0.into(),
        }
    }

    pub(super) fn partitions(&self) -> [usize; 2] {
        [self.system.front.len(), self.system.back.len()]
    }

    /// Thread `me`'s answer to a call.
    pub(super) fn work(
        &self,
        me: usize,
        member: &mut Member,
        call: &Call<F, B>,
        enough: impl FnMut() -> bool,
    ) -> Option<Report> {
        let Member { clock, pin } = member;
        let alone = call.shift.division.team() == 1;
        pin.set(call.cpus.get(me).copied().filter(|_| !alone));
        if alone {
            return self.system.work(me, &call.shift, clock, enough);
        }
        clock.watch();
        let before = clock.queued();
        let report = self.system.work(me, &call.shift, clock, enough);
        self.queued.fetch_max(clock.queued() - before, Relaxed);
        report
    }

    /// Starts threads, which help by starting the others. Those that the system refuses are reported.
    pub(super) fn start(self: &Arc<Self>, mut threads: Range<usize>, refuse: Sender<usize>)
    where
        F: 'static,
        B: 'static,
    {
        while !threads.is_empty() {
            let me = threads.start + (threads.len() - 1) / 2;
            let later = me + 1..std::mem::replace(&mut threads.end, me);
            // The report is complete when no sender is left, so a thread with none to start gets none.
            let report = (!later.is_empty()).then(|| refuse.clone());
            let crew = Arc::clone(self);
            let life = move || {
                report.into_iter().for_each(|refuse| crew.start(later.clone(), refuse));
                crew.serve(me);
            };
            match std::thread::Builder::new().spawn(life) {
                Ok(handle) => self.handles.lock().push(handle),
                Err(_) => _ = refuse.send(me),
            }
        }
    }

    /// The life of a thread other than the caller's.
    fn serve(&self, me: usize) {
        let (_guard, mut member) = (Abandon(&self.system.barrier), Member::new(Instant::now()));
        for number in 1.. {
            self.calls[me].wait(number, self.system.barrier.spin);
            let Some(call) = self.call.lock().clone() else { return };
            if self.work(me, &mut member, &call, || false).is_none() {
                return;
            }
        }
    }
}

impl<F: Partition, B: Partition> Crew<F, B> {
    /// The most threads that it can have.
    pub(super) fn threads(&self) -> usize {
        self.calls.len()
    }

    /// Sends every thread home, even from a shift if the caller has panicked, and waits for it.
    pub(super) fn dismiss(&self) {
        drop(Abandon(&self.system.barrier));
        self.summon(self.threads(), None);
        // A thread's panic has been passed on already, by the shift that it ended.
        std::mem::take(&mut *self.handles.lock()).into_iter().for_each(|handle| _ = handle.join());
    }

    /// Calls the other threads of a team.
    pub(super) fn summon(&self, team: usize, call: Option<Arc<Call<F, B>>>) {
        *self.call.lock() = call;
        self.calls[1..team].iter().for_each(|signal| signal.raise(signal.count() + 1));
    }
}

/// What each thread has of its own.
pub(super) struct Member {
    pub clock: Clock,
    pub pin: Pin,
}

impl Member {
    pub fn new(now: Instant) -> Self {
        Self { clock: Clock::new(now), pin: Pin::default() }
    }
}

/// Releases the other threads if its own panics.
struct Abandon<'a>(&'a Barrier);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.abandon();
        }
    }
}
