//! The four warp schedulers of an SM: when each warp can issue, and which does.
//!
//! A warp in slot `n` of the SM is in slot `n / 4` of sub-core `n % 4`.

mod by_age;
mod highest_slot;
mod policy;
mod round_robin;
#[cfg(test)]
mod tests;

use warpclock_base::hints::{bits, rarely};
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::Gpu;
use warpclock_gpu::layout::SUB_CORES;
use wide::i32x8;

use self::policy::{Policy, ask};
use crate::mechanism::{Counters, Pick, Stall, Turn, WarpScheduler, WarpSet};

/// Slots are searched in groups of this many; the second group is only for over 64 warps.
const GROUP: usize = 16;
/// The time of a warp that cannot issue until it is woken. It is all ones, with room for a sub-core's number.
const ASLEEP: i32 = i32::MAX / SUB_CORES as i32;
/// Times count from an epoch, which moves up once a window ends this long after it.
const EPOCH_SPAN: Cycle = 1 << 26;

/// When each of a sub-core's warps can issue.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(32))]
struct Times([i32; WarpSet::SLOTS]);

impl Times {
    /// The warps of a group that can issue by `time`.
    #[inline(always)]
    fn ready(&self, first: usize, time: i32) -> u32 {
        let (limit, mut ready) = (i32x8::splat(time + 1), 0);
        for eight in self.0[first..first + GROUP].as_chunks::<8>().0.iter().rev() {
            ready = ready << 8 | limit.simd_gt(i32x8::from(*eight)).to_bitmask();
        }
        ready << first
    }

    /// The earliest time in a group, but for one warp's.
    #[inline(always)]
    fn earliest(&self, first: usize, but: usize) -> i32 {
        /// Slid along the times, it hides one of them.
        static MASK: [i32; 2 * WarpSet::SLOTS] = {
            let mut mask = [0; 2 * WarpSet::SLOTS];
            mask[WarpSet::SLOTS] = ASLEEP;
            mask
        };
        let (mask, mut earliest) = (&MASK[WarpSet::SLOTS - but..], ASLEEP);
        for (time, hidden) in self.0[first..first + GROUP].iter().zip(&mask[first..first + GROUP]) {
            earliest = earliest.min(time | hidden);
        }
        earliest
    }
}

/// Each one's times lie apart from the others'. A vector load of what has just been stored alone stalls the host.
#[derive(Default)]
#[repr(C)]
struct SubCore {
    /// When it next issues, above its number. While a warp has its turn, that is without it.
    next: i32,
    /// When its issue port is free.
    port: i32,
    policy: Policy,
    times: Times,
}

#[derive(Default)]
pub(super) struct Schedulers {
    /// The warp that has its turn, if any.
    issuing: usize,
    epoch: Cycle,
    wide: bool,
    /// A policy has picked a warp that was not ready.
    pub wayward: bool,
    sub_cores: [SubCore; SUB_CORES],
}

#[inline(always)]
fn key(time: i32, sub_core: usize) -> i32 {
    time * SUB_CORES as i32 + sub_core as i32
}

impl Schedulers {
    pub fn new(gpu: &Gpu, sm: usize) -> Self {
        Self {
            issuing: usize::MAX,
            epoch: 0,
            wide: gpu.sm.max_warps as usize > GROUP * SUB_CORES,
            wayward: false,
            sub_cores: std::array::from_fn(|number| SubCore {
                next: i32::MAX,
                port: 0,
                policy: Policy::new(gpu, sm * SUB_CORES + number),
                times: Times([ASLEEP; WarpSet::SLOTS]),
            }),
        }
    }

    /// The next warp to issue and when, which has its turn until [`Schedulers::issued`]; or else the
    /// time from `end` on at which one may. A time far ahead may be early: the warp is then not ready.
    #[inline(always)]
    pub fn pick(&mut self, end: Cycle) -> Result<(usize, Cycle), Cycle> {
        loop {
            let least = self.sub_cores[0]
                .next
                .min(self.sub_cores[1].next)
                .min(self.sub_cores[2].next.min(self.sub_cores[3].next)) as usize;
            let (sub_core, time) = (least % SUB_CORES, (least / SUB_CORES) as i32);
            let now = self.epoch + time as Cycle;
            if now >= end {
                return Err(if time == ASLEEP { NEVER } else { now });
            }
            let times = &self.sub_cores[sub_core].times;
            let ready = WarpSet(times.ready(0, time) | if self.wide { times.ready(GROUP, time) } else { 0 });
            match ask!(&mut self.sub_cores[sub_core].policy, pick(ready, now)) {
                Pick::Warp(slot) if ready.contains(slot) => {
                    self.sub_cores[sub_core].next = key(self.earliest(sub_core, slot), sub_core);
                    self.issuing = slot * SUB_CORES + sub_core;
                    return Ok((self.issuing, now));
                }
                Pick::Warp(_) => {
                    self.wayward = true;
                    return Err(NEVER);
                }
                Pick::Idle(cycles) => {
                    rarely();
                    self.sub_cores[sub_core].port = time + i32::from(cycles.max(1));
                    self.sub_cores[sub_core].next = key(self.sub_cores[sub_core].port, sub_core);
                }
            }
        }
    }

    #[inline(always)]
    fn earliest(&self, sub_core: usize, but: usize) -> i32 {
        let times = &self.sub_cores[sub_core].times;
        let near = times.earliest(0, but);
        if self.wide { near.min(times.earliest(GROUP, but)) } else { near }
    }

    /// Ends a warp's turn: it has had the issue port until `port`, and can next issue at `ready`.
    #[inline(always)]
    pub fn issued(&mut self, warp: usize, instructions: u32, port: Cycle, ready: Cycle) {
        let (sub_core, slot) = (warp % SUB_CORES, warp / SUB_CORES % WarpSet::SLOTS);
        // A turn starts within its window and is short, so the port's time needs no clamping.
        let (port, time) = ((port - self.epoch) as i32, self.encode(ready));
        (self.sub_cores[sub_core].port, self.sub_cores[sub_core].times.0[slot], self.issuing) =
            (port, time, usize::MAX);
        self.sub_cores[sub_core].next =
            self.sub_cores[sub_core].next.min(key(time, sub_core)).max(key(port, sub_core));
        let stall = if ready >= NEVER { Stall::Long } else { Stall::Until(ready) };
        ask!(&mut self.sub_cores[sub_core].policy, issued(Turn { warp: slot, instructions, stall }));
    }

    #[inline(always)]
    fn encode(&self, time: Cycle) -> i32 {
        let near = time.saturating_sub(self.epoch).min(ASLEEP as Cycle - 1) as i32;
        if time >= NEVER { ASLEEP } else { near }
    }

    /// Sets when a warp can issue. If that is later than it was, [`Schedulers::refresh`] must follow.
    #[inline(always)]
    pub fn wake(&mut self, warp: usize, ready: Cycle) {
        if warp != self.issuing {
            let (sub_core, time) = (warp % SUB_CORES, self.encode(ready));
            self.sub_cores[sub_core].times.0[warp / SUB_CORES % WarpSet::SLOTS] = time;
            self.sub_cores[sub_core].next =
                self.sub_cores[sub_core].next.min(key(time.max(self.sub_cores[sub_core].port), sub_core));
        }
    }

    pub fn refresh(&mut self) {
        for sub_core in 0..SUB_CORES {
            self.sub_cores[sub_core].next =
                key(self.earliest(sub_core, WarpSet::SLOTS).max(self.sub_cores[sub_core].port), sub_core);
        }
    }

    /// Of the first 64 warps, those that can issue before `end`.
    #[inline(always)]
    pub fn due(&self, end: Cycle) -> impl Iterator<Item = usize> + use<> {
        let (last, mut due) = (self.encode(end) - 1, 0u64);
        for SubCore { times, .. } in self.sub_cores.iter().rev() {
            due = due << GROUP | u64::from(times.ready(0, last));
        }
        bits(due).map(|bit| bit % GROUP * SUB_CORES + bit / GROUP)
    }

    #[inline(always)]
    pub fn admit(&mut self, warp: usize) {
        ask!(&mut self.sub_cores[warp % SUB_CORES].policy, admit(warp / SUB_CORES));
    }

    #[inline(always)]
    pub fn retire(&mut self, warp: usize) {
        ask!(&mut self.sub_cores[warp % SUB_CORES].policy, retire(warp / SUB_CORES));
    }

    pub fn report(&mut self, counters: &mut Counters) {
        self.sub_cores.iter_mut().for_each(|sub_core| ask!(&mut sub_core.policy, report(counters)));
    }

    /// Moves the epoch to `start` if it is too old for a window that ends at `end`.
    #[inline(always)]
    pub fn renew(&mut self, start: Cycle, end: Cycle) {
        if end - self.epoch > EPOCH_SPAN {
            let passed = start - std::mem::replace(&mut self.epoch, start);
            let times = self.sub_cores.iter_mut().flat_map(|it| it.times.0.iter_mut().chain([&mut it.port]));
            for time in times.filter(|time| **time != ASLEEP) {
                *time = (*time as Cycle).saturating_sub(passed) as i32;
            }
            self.refresh();
        }
    }
}
