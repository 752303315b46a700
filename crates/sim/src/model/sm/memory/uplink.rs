//! An SM's way to the rest of the chip: its MSHRs, its ports, and the requests that wait for them.

use std::collections::VecDeque;

use warpclock_base::hints::{prefetch_slice, rarely};
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::layout::{SUB_CORES, count};
use warpclock_trace::stream::{LINE_BYTES, Line};

use super::gpc_load::GpcLoad;
use super::mshrs::Mshrs;
use crate::mechanism::Translation;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{KernelSlot, LineRequest, RemoteRequest, Request, Verb};
use crate::model::program::HOLD;
use crate::model::sm::step::{Issue, Step};
use crate::model::sm::warps::Warps;
use crate::model::time::{Port, Stamp, Ticks};

/// A request is kept back until it can leave within this time, so that its message can say when.
const LONGEST_DELAY: Cycle = 1 << 14;
/// How many waiting requests are kept in the host's cache.
const PREFETCHED: usize = 16;

/// Where a request goes, in one word: a line as in [`LineRequest::target`], or else another SM.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target(u64);

impl Target {
    #[inline(always)]
    pub fn line(line: Line) -> Self {
        Self(line.number << 8 | u64::from(line.sectors | line.partial << 4))
    }

    /// Another SM's shared memory, in so many sector-sized pieces.
    pub fn remote(sm: u16, pieces: u8, wavefronts: u8) -> Self {
        Self(u64::from(sm) << 24 | u64::from(pieces) << 16 | u64::from(wavefronts) << 8)
    }

    #[inline(always)]
    fn number(self) -> u64 {
        self.0 >> 8
    }

    #[inline(always)]
    fn sectors(self) -> u64 {
        count(self.0 as u8)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Outgoing {
    pub target: Target,
    pub is_remote: bool,
    pub verb: Verb,
    pub pc_units: u16,
    /// When it is through the L1.
    pub earliest: Ticks,
}

impl Outgoing {
    #[inline(always)]
    pub fn line(line: Line, verb: Verb, pc_units: u16, earliest: Ticks) -> Self {
        Self { target: Target::line(line), is_remote: false, verb, pc_units, earliest }
    }
}

/// A request that waits for an MSHR. Tens of thousands can, so it is kept short.
#[derive(Debug, Clone, Copy)]
struct Held {
    request: Outgoing,
    kernel: KernelSlot,
    /// It follows the first of [`Uplink::awaited`].
    is_behind: bool,
    /// It is the last of the first of [`Uplink::issuers`].
    closes: bool,
}

/// An instruction whose requests wait.
#[derive(Debug, Clone, Copy)]
struct Issuer {
    warp: u8,
    run: u32,
    /// Its sub-core's queue was full, so the warp waits for this.
    waits: bool,
}

#[derive(Default)]
pub(super) struct Uplink {
    pub mshrs: Mshrs,
    inward: Port,
    outward: Port,
    pub load: GpcLoad,
    /// The token of this window's first request.
    first: u32,
    /// The latest time at which a request has found room. The L1's tags stand still until then.
    pub room: Ticks,
    held: VecDeque<Held>,
    issuers: VecDeque<Issuer>,
    /// The tokens of requests that must complete before some of those are sent.
    awaited: VecDeque<u32>,
    /// The token of a request that the next must wait for.
    pub behind: Option<u32>,
    /// Each sub-core's instructions among those.
    held_instructions: [u32; SUB_CORES],
    pub translation: Option<Box<dyn Translation>>,
}

impl Uplink {
    pub fn renewed(mut self, job: &Job) -> Self {
        self.held.clear();
        Self {
            mshrs: self.mshrs.renewed(job),
            held: self.held,
            translation: self.translation,
            ..Self::default()
        }
    }

    /// The token of the next request.
    #[inline(always)]
    pub fn token(&self) -> u32 {
        self.mshrs.sent().wrapping_add(self.held.len() as u32)
    }

    /// Sends a request that is made at `now`, or keeps it until there is room. Only a `PLAIN` one is
    /// known to need no translation.
    #[inline(always)]
    pub fn post<const PLAIN: bool>(&mut self, step: &mut Step, mut request: Outgoing, now: Cycle) {
        if !PLAIN
            && !request.is_remote
            && let Some(translation) = &mut self.translation
        {
            let delay = translation
                .translate(request.target.number().wrapping_mul(LINE_BYTES), request.earliest.cycle());
            request.earliest += Ticks::of(delay.min(u32::MAX.into()));
        }
        if self.held.is_empty() && self.behind.is_none() {
            let time = self.admission(step, request.earliest);
            if time < step.window.end {
                return self.send(step, request, step.job.slot, now, time);
            }
        }
        self.held.push_back(Held {
            request,
            kernel: step.job.slot,
            is_behind: self.behind.is_some(),
            closes: false,
        });
        if self.behind.is_none() || !self.follow(step, now) {
            self.room = self.room.max(Ticks::of(step.window.end));
        }
    }

    /// Puts the request that has just been kept behind another. Returns whether it could be sent all the same.
    #[inline(never)]
    fn follow(&mut self, step: &mut Step, now: Cycle) -> bool {
        self.awaited.extend(self.behind.take());
        self.held.len() == 1 && self.send_held(step, now).is_some()
    }

    /// When the first request that waits can be sent; [`NEVER`] if there is none, or if that hangs on an answer.
    #[inline(always)]
    fn next_admission(&self, step: &Step) -> Cycle {
        let Some(held) = self.held.front() else { return NEVER };
        let time = self.admission(step, held.request.earliest);
        if !held.is_behind {
            return time;
        }
        time.max(self.mshrs.completion(self.awaited[0]).map_or(NEVER, Stamp::time))
    }

    /// Sends the first request that waits, if it can go in this window. Returns it, and when it found room.
    #[inline(always)]
    fn send_held(&mut self, step: &mut Step, now: Cycle) -> Option<(Held, Cycle)> {
        let time = Some(self.next_admission(step)).filter(|&time| time < step.window.end)?;
        let held = self.held.pop_front()?;
        if held.is_behind {
            self.awaited.pop_front();
        }
        self.send(step, held.request, held.kernel, now, time);
        Some((held, time.max(now)))
    }

    /// Takes the port for another SM's multicast, and returns when that has passed.
    pub fn take_in(&mut self, step: &Step, sectors: u64) -> Cycle {
        self.inward.reserve(Ticks::of(step.window.start), step.job.read_sector * sectors);
        self.inward.free.cycle()
    }

    /// Sends a prefetch into the L2 at the start of the window, or drops it if it would have to wait.
    pub fn relay(&mut self, step: &mut Step, line: Line, kernel: KernelSlot) {
        let now = step.window.start;
        let request = Outgoing::line(line, Verb::Prefetch, 0, Ticks::of(now));
        if self.held.is_empty() && self.admission(step, request.earliest) <= now {
            self.send(step, request, kernel, now, now);
        }
    }

    /// When a request can be sent; [`NEVER`] if that hangs on an answer.
    #[inline(always)]
    fn admission(&self, step: &Step, earliest: Ticks) -> Cycle {
        let leaves = earliest.max(self.inward.free).max(self.outward.free).cycle();
        if leaves >= step.window.end + LONGEST_DELAY {
            rarely();
            return leaves - LONGEST_DELAY;
        }
        self.mshrs.free_at(step.window.start).unwrap_or(NEVER)
    }

    #[inline(always)]
    fn send(&mut self, step: &mut Step, request: Outgoing, kernel: KernelSlot, now: Cycle, admitted: Cycle) {
        let (job, sm, Outgoing { verb, pc_units, .. }) = (step.job, step.address.sm, request);
        let made = now.max(admitted).max(step.window.start);
        let mut room = Ticks::of(admitted);
        if !request.is_remote {
            let sectors = request.target.sectors();
            let (read, written) =
                (sectors * u64::from(verb.returns_data()), sectors * u64::from(verb.sends_data()));
            self.load.add(read, written);
            room = room.max(self.outward.reserve(Ticks::of(made), job.write_sector * written.max(1)));
            if verb.returns_data() {
                room = room.max(self.inward.reserve(Ticks::of(made), job.read_sector * read));
            }
        }
        self.room = self.room.max(room);
        let leaves = room.max(request.earliest).cycle().max(made);
        let token = self.mshrs.allocate(leaves, verb.sends_data(), kernel);
        let (made, delay) = ((made - step.window.start) as u16, (leaves - made) as u16);
        let Target(target) = request.target;
        if request.is_remote {
            let (made, delay, [_, wavefronts, pieces, ..]) =
                (made.into(), delay.into(), target.to_le_bytes());
            let to = (target >> 24) as u16;
            let request = RemoteRequest { token, made, delay, sm, to, kernel, verb, pieces, wavefronts };
            step.outbox.send(step.address.gpc, Request::Remote(request));
        } else {
            let group = job.map.group_of(request.target.number()) as usize;
            let request = LineRequest { target, token, delay, made, pc_units, sm, kernel, verb };
            step.outbox.send(group, Request::Line(request));
        }
    }

    /// Ends an instruction whose first request, if any, had this token. If its sub-core's queue is full of
    /// instructions that wait for MSHRs, its warp waits until it has left.
    #[inline(always)]
    pub fn close(&mut self, step: &Step, warps: &mut Warps, issue: Issue, first_token: u32) {
        if !self.held.is_empty()
            && self.token() != first_token
            && let Some(last) = self.held.back_mut()
        {
            let queued = &mut self.held_instructions[issue.sub_core()];
            *queued += 1;
            let waits = *queued > step.job.gpu.l1.global_queue;
            last.closes = true;
            self.issuers.push_back(Issuer { warp: issue.warp as u8, run: issue.index, waits });
            if waits {
                warps.open(issue.warp, HOLD);
            }
        }
    }

    /// Holds the last window's requests back, in order, to between two times.
    pub fn spread_over(&mut self, first: Cycle, last: Cycle) {
        let count = self.mshrs.sent().wrapping_sub(self.first);
        let gap = Ticks::of(self.load.own_share(last - first)) / count.max(1).into();
        for position in 0..count {
            let time = first + (gap * u64::from(position + 1)).cycle();
            self.mshrs.hold_back(self.first.wrapping_add(position), time);
        }
    }

    /// Starts a window, once its answers are in, with the requests that now find room.
    #[inline(always)]
    pub fn begin(&mut self, step: &mut Step, warps: &mut Warps) {
        self.load.turn_over();
        self.first = self.mshrs.sent();
        if !self.held.is_empty() {
            send_due(self, step, warps);
        }
    }

    #[inline(always)]
    fn send_due(&mut self, step: &mut Step, warps: &mut Warps) {
        let mut now = step.window.start;
        while let Some((Held { kernel, closes, .. }, time)) = self.send_held(step, now) {
            now = time;
            if closes && let Some(Issuer { warp, run, waits }) = self.issuers.pop_front() {
                self.held_instructions[usize::from(warp) % SUB_CORES] -= 1;
                if waits {
                    step.select(kernel);
                    warps.close(step, warp.into(), HOLD, Stamp::new(time, Cause::GlobalQueue).by(run));
                }
            }
        }
        if !self.held.is_empty() {
            self.room = self.room.max(Ticks::of(step.window.end));
        }
    }

    /// Ends a window. Returns when a request that waits can be sent.
    #[inline(always)]
    pub fn end(&mut self, step: &mut Step) -> Cycle {
        self.load.report(step);
        self.next_admission(step).max(step.window.end)
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.mshrs.prefetch(self.token().wrapping_sub(self.first));
        let held = self.held.as_slices().0;
        prefetch_slice(&held[..held.len().min(PREFETCHED)]);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn send_due(uplink: &mut Uplink, step: &mut Step, warps: &mut Warps) {
    uplink.send_due(step, warps);
}
