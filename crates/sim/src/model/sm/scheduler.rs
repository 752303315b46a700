//! The four warp schedulers of an SM.
//!
//! A warp's *key* is the time that it can issue, then its priority, then its number. The least key
//! says who issues next and when, so a choice is one vector minimum and takes no branch.

use wide::i32x8;

use warpclock_base::hints::{bits, rarely};
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::layout::SUB_CORES;

/// Lanes are searched in groups of this many; the second group is only for over 64 warps.
const GROUP: usize = 16;
const LANES: usize = 2 * GROUP;
const ID_BITS: u32 = 7;
const TIME_SHIFT: u32 = ID_BITS + 6;
/// The time of a warp that cannot issue until it is woken.
const ASLEEP: i32 = i32::MAX >> TIME_SHIFT;
/// Keys hold times from an epoch, which moves up once a window ends this long after it.
const EPOCH_SPAN: Cycle = 1 << 17;

#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct Lanes {
    /// The time part of each warp's key.
    times: [i32; LANES],
    /// The rest of it.
    orders: [i32; LANES],
}

impl Lanes {
    /// The least key of a group, when the issue port is free from `port` on.
    #[inline(always)]
    fn least(&self, first: usize, port: i32) -> i32 {
        let mut least = i32::MAX;
        for lane in first..first + GROUP {
            least = least.min(self.times[lane].max(port) | self.orders[lane]);
        }
        least
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Policy {
    Youngest,
    HighestSlot,
    Oldest,
    RoundRobin,
}

#[derive(Debug)]
pub(super) struct Scheduler {
    /// Each sub-core's least key.
    next: [i32; SUB_CORES],
    /// The least of those.
    least: i32,
    /// The warp that is issuing, if any.
    issuing: usize,
    /// When each issue port is free, as the time part of a key.
    ports: [i32; SUB_CORES],
    epoch: Cycle,
    policy: Policy,
    wide: bool,
    lanes: [Lanes; SUB_CORES],
}

impl Scheduler {
    pub fn new(policy: &str, warps: usize, epoch: Cycle) -> Self {
        let policy = match policy {
            "youngest" => Policy::Youngest,
            "oldest" => Policy::Oldest,
            "round-robin" => Policy::RoundRobin,
            _ => Policy::HighestSlot,
        };
        let lanes = std::array::from_fn(|sub_core| Lanes {
            times: [ASLEEP << TIME_SHIFT; LANES],
            orders: std::array::from_fn(|lane| {
                ((LANES - lane) << ID_BITS | (lane * SUB_CORES + sub_core)) as i32
            }),
        });
        let wide = warps > GROUP * SUB_CORES;
        Self {
            next: [i32::MAX; SUB_CORES],
            least: i32::MAX,
            issuing: usize::MAX,
            ports: [0; SUB_CORES],
            epoch,
            policy,
            wide,
            lanes,
        }
    }

    /// Who issues next, and when. A time far ahead may be early: that warp is then found not ready.
    #[inline(always)]
    pub fn pick(&self) -> (usize, Cycle) {
        let time = self.least >> TIME_SHIFT;
        (
            self.least as usize % (1 << ID_BITS),
            if time == ASLEEP { NEVER } else { self.epoch + time as Cycle },
        )
    }

    /// Takes a warp out of the running until [`Scheduler::issued`].
    #[inline(always)]
    pub fn take(&mut self, warp: usize) {
        *self.time(warp) = ASLEEP << TIME_SHIFT;
        self.issuing = warp;
    }

    #[inline(always)]
    fn encode(&self, time: Cycle) -> i32 {
        let near = time.saturating_sub(self.epoch).min(ASLEEP as Cycle - 1) as i32;
        (if time >= NEVER { ASLEEP } else { near }) << TIME_SHIFT
    }

    /// Sets when a warp can issue. [`Scheduler::refresh`] must follow before the next pick.
    #[inline(always)]
    pub fn set(&mut self, warp: usize, ready: Cycle) {
        *self.time(warp) = self.encode(ready);
    }

    #[inline(always)]
    fn time(&mut self, warp: usize) -> &mut i32 {
        &mut self.lanes[warp % SUB_CORES].times[warp / SUB_CORES % LANES]
    }

    /// Lets a sleeping warp issue from `ready` on.
    #[inline(always)]
    pub fn wake(&mut self, warp: usize, ready: Cycle) {
        if warp != self.issuing {
            self.set(warp, ready);
            let sub_core = warp % SUB_CORES;
            let order = self.lanes[sub_core].orders[warp / SUB_CORES % LANES];
            self.next[sub_core] =
                self.next[sub_core].min(self.encode(ready).max(self.ports[sub_core]) | order);
        }
    }

    /// Records that a warp has had the issue port until `port`, and can next issue at `ready`.
    ///
    /// The warp's own key is kept out of the vectors, and the sub-cores' keys are compared one by one:
    /// a vector load of a value that has just been stored alone would stall the host.
    #[inline(always)]
    pub fn issued(&mut self, warp: usize, port: Cycle, ready: Cycle) {
        let sub_core = warp % SUB_CORES;
        // A burst starts within its window and is short, so the port's time needs no clamping.
        let (port, ready) = (((port - self.epoch) as i32) << TIME_SHIFT, self.encode(ready));
        self.ports[sub_core] = port;
        let mut own = ready.max(port) | warp as i32;
        if self.policy == Policy::RoundRobin {
            self.rotate(warp);
            own |= (LANES as i32) << ID_BITS;
        }
        let other = |step: usize| self.next[(sub_core + step) % SUB_CORES];
        let (others, next) = (other(1).min(other(2)).min(other(3)), self.search(sub_core).min(own));
        (self.next[sub_core], self.least, self.issuing) = (next, others, usize::MAX);
        // The next burst is mostly another sub-core's, and the host can start on it before this one is through.
        if next < others {
            rarely();
            self.least = next;
        }
        *self.time(warp) = ready;
    }

    #[inline(always)]
    pub fn refresh(&mut self) {
        self.least = i32::MAX;
        for sub_core in 0..SUB_CORES {
            self.next[sub_core] = self.search(sub_core);
            self.least = self.least.min(self.next[sub_core]);
        }
    }

    #[inline(always)]
    fn search(&self, sub_core: usize) -> i32 {
        let (lanes, port) = (&self.lanes[sub_core], self.ports[sub_core]);
        let near = lanes.least(0, port);
        if self.wide { near.min(lanes.least(GROUP, port)) } else { near }
    }

    /// Of the first 64 warps, those that can issue before `end`.
    #[inline(always)]
    pub fn due(&self, end: Cycle) -> impl Iterator<Item = usize> + use<> {
        let (end, mut due) = (i32x8::splat(self.encode(end)), 0u64);
        for lanes in self.lanes.iter().rev() {
            for times in lanes.times[..GROUP].as_chunks::<8>().0.iter().rev() {
                due = due << 8 | u64::from(end.simd_gt(i32x8::from(*times)).to_bitmask());
            }
        }
        bits(due).map(|bit| bit % GROUP * SUB_CORES + bit / GROUP)
    }

    /// Gives a new warp its priority: the highest if the youngest goes first, otherwise the lowest.
    #[inline(always)]
    pub fn admit(&mut self, warp: usize) {
        let orders = &mut self.lanes[warp % SUB_CORES].orders;
        let old = orders[warp / SUB_CORES % LANES];
        let (rank, step) = match self.policy {
            Policy::HighestSlot => return,
            Policy::Youngest => (1, 1 << ID_BITS),
            Policy::Oldest | Policy::RoundRobin => (LANES as i32, -1 << ID_BITS),
        };
        for order in orders {
            let passed = if (*order < old) == (step > 0) { *order + step } else { *order };
            *order = if *order == old { rank << ID_BITS | warp as i32 } else { passed };
        }
    }

    /// Sends a warp to the back of the queue.
    #[inline(never)]
    fn rotate(&mut self, warp: usize) {
        self.admit(warp);
    }

    /// Moves the epoch to `start` if it is too old for a window that ends at `end`. Every warp's
    /// time must then be set again.
    #[inline(always)]
    pub fn renew(&mut self, start: Cycle, end: Cycle) -> bool {
        let stale = end - self.epoch > EPOCH_SPAN;
        if stale {
            let ports = self.ports.map(|port| self.epoch + (port >> TIME_SHIFT) as Cycle);
            self.epoch = start;
            self.ports = ports.map(|port| self.encode(port));
        }
        stale
    }
}
