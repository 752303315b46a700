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
use wide::i16x16;

use self::policy::{Policy, ask};
use crate::mechanism::{Counters, Pick, Stall, Turn, WarpScheduler, WarpSet};
use crate::model::job::LONGEST_WINDOW;

/// Slots are searched in groups of this many; the second group is only for over 64 warps.
const GROUP: usize = 16;
/// The time of a warp that cannot issue until it is woken.
const ASLEEP: i16 = i16::MAX;
/// That of one which can issue so much later that the time is not kept. No window reaches it.
const FAR: i16 = ASLEEP - 1;
/// Times count from an epoch, which moves up once a window ends this long after it. No window is longer.
const EPOCH_SPAN: Cycle = LONGEST_WINDOW;

/// When each of a sub-core's warps can issue. So short, a group's times are searched in a few instructions.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(16))]
struct Times([i16; WarpSet::SLOTS]);

impl Times {
    #[inline(always)]
    fn group(&self, first: usize) -> [i16; GROUP] {
        self.0.as_chunks().0[first / GROUP]
    }

    /// The warps of a group that can issue before `time`.
    #[inline(always)]
    fn ready(&self, first: usize, time: i16) -> u32 {
        i16x16::splat(time).simd_gt(i16x16::from(self.group(first))).to_bitmask() << first
    }

    /// Those of all groups that can issue by `time`.
    #[inline(always)]
    fn ready_by(&self, time: i16, wide: bool) -> WarpSet {
        let after = time.wrapping_add(1);
        WarpSet(self.ready(0, after) | if wide { self.ready(GROUP, after) } else { 0 })
    }

    #[inline(always)]
    fn earliest(&self, wide: bool) -> i16 {
        // No time is negative, and the host has one instruction for the least unsigned one.
        let earliest =
            |first| self.group(first).into_iter().fold(u16::MAX, |least, time| least.min(time as u16)) as i16;
        if wide { earliest(0).min(earliest(GROUP)) } else { earliest(0) }
    }
}

/// Each one's times lie apart from the others'. A vector load of what has just been stored alone stalls the host.
#[derive(Default)]
#[repr(C, align(64))]
struct SubCore {
    /// When it next issues, above its number.
    next: u32,
    /// When its issue port is free.
    port: i16,
    policy: Policy,
    times: Times,
    /// The default policy's next pick, unless a warp has been woken since the last turn.
    choice: Option<u8>,
}

impl SubCore {
    /// Its policy's pick, unless that is a warp which is not ready.
    #[inline(always)]
    fn ask<const PLAIN: bool>(&mut self, ready: WarpSet, now: Cycle) -> Option<Pick> {
        let pick = ask!(PLAIN, &mut self.policy, pick(ready, now));
        (PLAIN || !matches!(pick, Pick::Warp(slot) if !ready.contains(slot))).then_some(pick)
    }
}

#[derive(Default)]
pub(super) struct Schedulers {
    /// The warp that has its turn, if any.
    issuing: usize,
    /// The least of the sub-cores' `next`, between turns.
    least: u32,
    epoch: Cycle,
    wide: bool,
    /// A policy has picked a warp that was not ready.
    pub wayward: bool,
    sub_cores: [SubCore; SUB_CORES],
}

#[inline(always)]
fn key(time: i16, sub_core: usize) -> u32 {
    u32::from(time as u16) * SUB_CORES as u32 + sub_core as u32
}

/// A time, which is so long after the epoch, as a warp's is kept.
#[inline(always)]
fn encode(passed: Cycle, time: Cycle) -> i16 {
    passed.min(FAR as Cycle) as i16 + i16::from(time >= NEVER)
}

impl Schedulers {
    pub fn new(gpu: &Gpu, sm: usize) -> Self {
        Self {
            issuing: usize::MAX,
            least: u32::MAX,
            epoch: 0,
            wide: gpu.sm.max_warps as usize > GROUP * SUB_CORES,
            wayward: false,
            sub_cores: std::array::from_fn(|number| SubCore {
                next: key(ASLEEP, number),
                port: 0,
                choice: None,
                policy: Policy::new(gpu, sm * SUB_CORES + number),
                times: Times([ASLEEP; WarpSet::SLOTS]),
            }),
        }
    }

    /// Whether its policy is the default, and it has no more than the usual 64 warps.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        !self.wide && matches!(self.sub_cores[0].policy, Policy::HighestSlot(_))
    }

    /// Comes before a window's first pick.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.least = self.sub_cores.iter().fold(u32::MAX, |least, it| least.min(it.next));
    }

    /// The next warp to issue and when, which has its turn until [`Schedulers::issued`]; or else the
    /// time from `end` on at which one may. That may only be the [horizon](Schedulers::horizon).
    /// `PLAIN` says that it [is plain](Schedulers::is_plain).
    #[inline(always)]
    pub fn pick<const PLAIN: bool>(&mut self, end: Cycle) -> Result<(usize, Cycle), Cycle> {
        let wide = !PLAIN && self.wide;
        loop {
            let (sub_core, time) = (self.least as usize % SUB_CORES, self.least / SUB_CORES as u32);
            let now = self.epoch + Cycle::from(time);
            if now >= end {
                return Err(if time == ASLEEP as u32 { NEVER } else { now });
            }
            let it = &mut self.sub_cores[sub_core];
            let pick = match it.choice {
                Some(slot) if PLAIN => Some(Pick::Warp(slot.into())),
                _ => it.ask::<PLAIN>(it.times.ready_by(time as i16, wide), now),
            };
            match pick {
                Some(Pick::Warp(slot)) => {
                    it.times.0[slot % WarpSet::SLOTS] = ASLEEP;
                    self.issuing = slot % WarpSet::SLOTS * SUB_CORES + sub_core;
                    return Ok((self.issuing, now));
                }
                None => {
                    self.wayward = true;
                    return Err(NEVER);
                }
                Some(Pick::Idle(cycles)) => {
                    it.port = time as i16 + cycles.clamp(1, Pick::LONGEST_IDLE) as i16;
                    it.next = key(it.port, sub_core);
                    self.begin();
                }
            }
        }
    }

    /// Ends a warp's turn: it has had the issue port until `port`, and can next issue at `ready`.
    #[inline(always)]
    pub fn issued<const PLAIN: bool>(&mut self, warp: usize, instructions: u32, port: Cycle, ready: Cycle) {
        let (sub_core, slot) = (warp % SUB_CORES, warp / SUB_CORES % WarpSet::SLOTS);
        // A turn starts within its window and is short, so the port's time needs no clamping.
        let (port, time) = ((port - self.epoch) as i16, encode(ready - self.epoch, ready));
        let it = &mut self.sub_cores[sub_core];
        let stall = if ready >= NEVER { Stall::Long } else { Stall::Until(ready) };
        ask!(PLAIN, &mut it.policy, issued(Turn { warp: slot, instructions, stall }));
        let next = it.times.earliest(!PLAIN && self.wide).min(time).max(port);
        // The default policy can be asked any number of times. Asked now, it is off the host's critical path.
        let ready = WarpSet(it.times.ready_by(next, false).0 | u32::from(time <= next) << slot);
        it.choice = match if PLAIN { it.ask::<PLAIN>(ready, 0) } else { None } {
            Some(Pick::Warp(slot)) => Some(slot as u8),
            _ => None,
        };
        (it.next, it.port, it.times.0[slot], self.issuing) = (key(next, sub_core), port, time, usize::MAX);
        let other = |step: usize| self.sub_cores[sub_core ^ step].next;
        self.least = other(1).min(other(2)).min(other(3));
        // The next turn is mostly another sub-core's, and the host can start on it before this one is through.
        if self.sub_cores[sub_core].next < self.least {
            rarely();
            self.least = self.sub_cores[sub_core].next;
        }
    }

    #[inline(always)]
    fn encode(&self, time: Cycle) -> i16 {
        encode(time.saturating_sub(self.epoch), time)
    }

    /// Whether a warp has its turn.
    #[inline(always)]
    pub fn is_issuing(&self, warp: usize) -> bool {
        warp == self.issuing
    }

    /// Sets when a warp that does not have its turn can issue. If that is later than it was,
    /// [`Schedulers::refresh`] must follow.
    #[inline(always)]
    pub fn wake(&mut self, warp: usize, ready: Cycle) {
        let (sub_core, time) = (warp % SUB_CORES, self.encode(ready));
        let it = &mut self.sub_cores[sub_core];
        (it.choice, it.times.0[warp / SUB_CORES % WarpSet::SLOTS]) = (None, time);
        it.next = it.next.min(key(time.max(it.port), sub_core));
    }

    pub fn refresh(&mut self) {
        for (number, it) in self.sub_cores.iter_mut().enumerate() {
            it.next = key(it.times.earliest(self.wide).max(it.port), number);
        }
    }

    /// Of the first 64 warps, those that can issue before `end`.
    #[inline(always)]
    pub fn due(&self, end: Cycle) -> impl Iterator<Item = usize> + use<> {
        let (end, mut due) = (self.encode(end), 0u64);
        for SubCore { times, .. } in self.sub_cores.iter().rev() {
            due = due << GROUP | u64::from(times.ready(0, end));
        }
        bits(due).map(|bit| bit % GROUP * SUB_CORES + bit / GROUP)
    }

    #[inline(always)]
    pub fn admit(&mut self, warp: usize) {
        ask!(false, &mut self.sub_cores[warp % SUB_CORES].policy, admit(warp / SUB_CORES));
    }

    #[inline(always)]
    pub fn retire(&mut self, warp: usize) {
        ask!(false, &mut self.sub_cores[warp % SUB_CORES].policy, retire(warp / SUB_CORES));
    }

    pub fn report(&mut self, counters: &mut Counters) {
        self.sub_cores.iter_mut().for_each(|sub_core| ask!(false, &mut sub_core.policy, report(counters)));
    }

    /// The time from which warps are [far](Schedulers::far).
    #[inline(always)]
    pub fn horizon(&self) -> Cycle {
        self.epoch + FAR as Cycle
    }

    /// The warps that can issue at times too far ahead to be kept.
    pub fn far(&self) -> impl Iterator<Item = usize> + use<> {
        let far = self.sub_cores.each_ref().map(|it| {
            let before = |time| it.times.ready(0, time) | it.times.ready(GROUP, time);
            before(ASLEEP) & !before(FAR)
        });
        (0..SUB_CORES)
            .flat_map(move |sub_core| bits(far[sub_core]).map(move |slot| slot * SUB_CORES + sub_core))
    }

    /// Moves the epoch to `start` if it is too old for a window that ends at `end`. Returns whether it has:
    /// the warps that were far must then be woken again.
    #[inline(always)]
    pub fn renew(&mut self, start: Cycle, end: Cycle) -> bool {
        let is_old = end - self.epoch > EPOCH_SPAN;
        if is_old {
            let passed = (start - std::mem::replace(&mut self.epoch, start)).min(FAR as Cycle) as i16;
            for it in &mut self.sub_cores {
                it.port = (it.port - passed).max(0);
                it.times.0 = it.times.0.map(|time| if time >= FAR { time } else { (time - passed).max(0) });
            }
            self.refresh();
        }
        is_old
    }
}
