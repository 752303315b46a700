//! Where threads meet between stages, and agree on the earliest next event.
//!
//! It is a dissemination barrier. In step k of a meeting a thread shows what it knows, and reads what the
//! thread 2^k places before it shows. No cache line has two writers, and a step moves one between cores.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_utils::CachePadded;

use super::sync::{AtomicU64, Condvar, Mutex, spin_until};

/// The count of a signal whose thread will never come.
const ABANDONED: u64 = u64::MAX / 2;

/// A count that threads can wait on: they spin for a while, and then park.
#[derive(Default)]
pub(super) struct Signal {
    /// Twice the count, plus 1 if a thread may be parked. In one word, neither can miss the other.
    state: AtomicU64,
    lock: Mutex<()>,
    wake: Condvar,
}

impl Signal {
    pub fn count(&self) -> u64 {
        self.state.load(Acquire) / 2
    }

    /// Raises the count to `count`, and publishes the caller's writes to those who wait.
    pub fn raise(&self, count: u64) {
        if self.state.fetch_max(2 * count, AcqRel) & 1 != 0 {
            let _guard = self.lock.lock();
            self.wake.notify_all();
        }
    }

    /// Returns once the count has reached `count`. Without `spin`, it parks at once.
    pub fn wait(&self, count: u64, spin: bool) {
        if spin && spin_until(|| self.count() >= count) {
            return;
        }
        let mut guard = self.lock.lock();
        while self.state.fetch_or(1, Acquire) / 2 < count {
            self.wake.wait(&mut guard);
        }
    }
}

/// What one thread shows in one step.
#[derive(Default)]
struct Notice {
    /// The latest meeting that it has been shown in.
    meeting: Signal,
    /// The least value known, for even meetings and for odd, so that a slow reader is never overtaken.
    least: [AtomicU64; 2],
}

/// A reusable barrier that also finds the least of the values that threads bring.
pub(super) struct Barrier {
    /// By step, and then by thread.
    notices: Vec<Vec<CachePadded<Notice>>>,
    /// The meetings that thread 0 has been through. It is in every team.
    held: CachePadded<AtomicU64>,
    pub spin: bool,
}

impl Barrier {
    /// A barrier for teams of up to `threads`.
    pub fn new(threads: usize, spin: bool) -> Self {
        let step = |_| (0..threads).map(|_| CachePadded::default()).collect();
        Self { notices: (0..steps(threads)).map(step).collect(), held: CachePadded::default(), spin }
    }

    /// Thread `me`'s part in the meetings of a new team, which thread 0 has called together. The value of a
    /// team's last meeting cannot be relied on: the next team may be under way before it is read.
    pub fn join(&self, me: usize, team: usize) -> Attendance<'_> {
        Attendance { barrier: self, me, team, meeting: self.held.load(Relaxed) }
    }

    /// Releases everyone, now and from now on.
    pub fn abandon(&self) {
        self.notices.iter().flatten().for_each(|notice| notice.meeting.raise(ABANDONED));
    }
}

fn steps(team: usize) -> usize {
    team.next_power_of_two().ilog2() as usize
}

pub(super) struct Attendance<'a> {
    barrier: &'a Barrier,
    me: usize,
    team: usize,
    meeting: u64,
}

impl Attendance<'_> {
    /// Waits until the whole team has come, and returns the least of their values; `None` if a thread
    /// has panicked and will never come.
    pub fn meet(&mut self, mut least: u64) -> Option<u64> {
        self.meeting += 1;
        let Self { barrier, me, team, meeting } = *self;
        for (step, notices) in barrier.notices[..steps(team)].iter().enumerate() {
            let (own, other) = (&notices[me], &notices[(me + team - (1 << step)) % team]);
            own.least[meeting as usize % 2].store(least, Relaxed);
            own.meeting.raise(meeting);
            other.meeting.wait(meeting, barrier.spin);
            least = least.min(other.least[meeting as usize % 2].load(Relaxed));
            if other.meeting.count() == ABANDONED {
                return None;
            }
        }
        if me == 0 {
            barrier.held.store(meeting, Relaxed);
        }
        Some(least)
    }
}
