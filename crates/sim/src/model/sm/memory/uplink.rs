//! An SM's way to the rest of the chip: its MSHRs, its ports, and the requests that wait for them.

use std::collections::VecDeque;

use warpclock_base::hints::prefetch;
use warpclock_engine::{Cycle, NEVER};
use warpclock_gpu::layout::SUB_CORES;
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
const PREFETCHED: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(super) enum Target {
    Line(Line),
    /// Another SM's shared memory, in so many sector-sized pieces.
    Remote {
        sm: u16,
        pieces: u8,
        wavefronts: u8,
    },
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Outgoing {
    pub target: Target,
    pub verb: Verb,
    pub pc_units: u16,
    /// When it is through the L1.
    pub earliest: Ticks,
}

/// A request that waits for an MSHR.
#[derive(Debug, Clone, Copy)]
struct Held {
    request: Outgoing,
    kernel: KernelSlot,
    /// The token of a request that must complete first.
    behind: Option<u32>,
    /// If it is its instruction's last.
    closes: Option<Issuer>,
}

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
    /// The token of a request that the next must wait for.
    pub behind: Option<u32>,
    /// Each sub-core's instructions among those.
    held_instructions: [u32; SUB_CORES],
    pub translation: Option<Box<dyn Translation>>,
}

impl Uplink {
    pub fn renewed(self, job: &Job) -> Self {
        Self { mshrs: self.mshrs.renewed(job), translation: self.translation, ..Self::default() }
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
        if !PLAIN && let (Some(translation), Target::Line(line)) = (&mut self.translation, request.target) {
            let delay = translation.translate(line.number.wrapping_mul(LINE_BYTES), request.earliest.cycle());
            request.earliest += Ticks::of(delay.min(u32::MAX.into()));
        }
        let time = self.admission(step, request.earliest, None);
        if time < step.window.end && self.held.is_empty() && self.behind.is_none() {
            self.send(step, request, step.job.slot, now, time);
        } else {
            self.queue(step, request, now);
        }
    }

    #[inline(never)]
    fn queue(&mut self, step: &mut Step, request: Outgoing, now: Cycle) {
        self.held.push_back(Held {
            request,
            kernel: step.job.slot,
            behind: self.behind.take(),
            closes: None,
        });
        if self.held.len() > 1 || self.send_held(step, now).is_none() {
            self.room = self.room.max(Ticks::of(step.window.end));
        }
    }

    /// Sends the first request that waits, if it can go in this window. Returns it, and when it found room.
    #[inline(always)]
    fn send_held(&mut self, step: &mut Step, now: Cycle) -> Option<(Held, Cycle)> {
        let held = *self.held.front()?;
        let time = Some(self.admission(step, held.request.earliest, held.behind))
            .filter(|&time| time < step.window.end)?;
        self.held.pop_front();
        if let Some(later) = self.held.get(PREFETCHED) {
            prefetch(later);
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
        let (now, target) = (step.window.start, Target::Line(line));
        let request = Outgoing { target, verb: Verb::Prefetch, pc_units: 0, earliest: Ticks::of(now) };
        if self.held.is_empty() && self.admission(step, request.earliest, None) <= now {
            self.send(step, request, kernel, now, now);
        }
    }

    /// When a request can be sent; [`NEVER`] if that hangs on an answer.
    #[inline(always)]
    fn admission(&self, step: &Step, earliest: Ticks, behind: Option<u32>) -> Cycle {
        let leaves = earliest.max(self.inward.free).max(self.outward.free).cycle();
        let cleared = if let Some(token) = behind {
            self.mshrs.completion(token).map_or(NEVER, Stamp::time)
        } else {
            0
        };
        self.mshrs
            .free_at(step.window.start)
            .unwrap_or(NEVER)
            .max(cleared)
            .max(leaves.saturating_sub(LONGEST_DELAY))
    }

    #[inline(always)]
    fn send(&mut self, step: &mut Step, request: Outgoing, kernel: KernelSlot, now: Cycle, admitted: Cycle) {
        let (job, sm, Outgoing { verb, pc_units, .. }) = (step.job, step.address.sm, request);
        let made = now.max(admitted).max(step.window.start);
        let mut room = Ticks::of(admitted);
        if let Target::Line(line) = request.target {
            let sectors = u64::from(line.sectors.count_ones());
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
        let (made, delay) = ((made - step.window.start) as u16, (leaves - made).min(u16::MAX.into()) as u16);
        match request.target {
            Target::Line(line) => {
                let target = line.number << 8 | u64::from(line.sectors | line.partial << 4);
                let request = LineRequest { target, token, delay, made, pc_units, sm, kernel, verb };
                step.outbox.send(job.map.group_of(line.number) as usize, Request::Line(request));
            }
            Target::Remote { sm: to, pieces, wavefronts } => {
                let (made, delay) = (made.into(), delay.into());
                let request = RemoteRequest { token, made, delay, sm, to, kernel, verb, pieces, wavefronts };
                step.outbox.send(step.address.gpc, Request::Remote(request));
            }
        }
    }

    /// Ends an instruction whose first request, if any, had this token. If its sub-core's queue is full of
    /// instructions that wait for MSHRs, its warp waits until it has left.
    #[inline(always)]
    pub fn close(&mut self, step: &Step, warps: &mut Warps, issue: Issue, first_token: u32) {
        let has_requests = self.token() != first_token;
        if let Some(last) = self.held.back_mut().filter(|_| has_requests) {
            let queued = &mut self.held_instructions[issue.sub_core()];
            *queued += 1;
            let waits = *queued > step.job.gpu.l1.global_queue;
            last.closes = Some(Issuer { warp: issue.warp as u8, run: issue.index, waits });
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
        let mut now = step.window.start;
        while let Some((Held { kernel, closes, .. }, time)) = self.send_held(step, now) {
            now = time;
            if let Some(Issuer { warp, run, waits }) = closes {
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
        self.held.front().map_or(NEVER, |held| {
            self.admission(step, held.request.earliest, held.behind).max(step.window.end)
        })
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.mshrs.prefetch(self.token().wrapping_sub(self.first));
        self.held.iter().take(PREFETCHED + 1).for_each(|held| prefetch(held));
    }
}
