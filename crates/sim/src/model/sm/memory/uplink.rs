//! An SM's way to the rest of the chip: its MSHRs, its ports, and the requests that wait for them.

use warpclock_base::hints::rarely;
use warpclock_engine::{Cycle, NEVER};
use warpclock_trace::stream::{LINE_BYTES, Line};

use super::backlog::{Backlog, Issuer};
use super::gpc_load::GpcLoad;
use super::mshrs::Mshrs;
use super::outgoing::{Outgoing, Remote};
use crate::mechanism::Translation;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{KernelSlot, LineRequest, RemoteRequest, Reply, Request, Verb};
use crate::model::program::HOLD;
use crate::model::sm::step::{Issue, Step};
use crate::model::sm::warps::Warps;
use crate::model::time::{Port, Stamp, Ticks};
use crate::model::upcoming::Upcoming;

/// A request is kept back until it can leave within this time, so that its message can say when.
const LONGEST_DELAY: Cycle = 1 << 14;

#[derive(Default)]
pub(super) struct Uplink {
    pub mshrs: Mshrs,
    inward: Port,
    outward: Port,
    pub load: GpcLoad,
    /// As [`LineRequest::port_wait`].
    port_wait: u8,
    /// The token of this window's first request.
    first: u32,
    /// The latest time at which a request has found room. The L1's tags stand still until then.
    pub room: Ticks,
    held: Backlog,
    /// The token of a request that the next must wait for.
    pub behind: Option<u32>,
    pub translation: Option<Box<dyn Translation>>,
}

impl Uplink {
    pub fn renewed(self, job: &Job) -> Self {
        Self {
            mshrs: self.mshrs.renewed(job),
            held: self.held.cleared(),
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
            let delay =
                translation.translate(request.number().wrapping_mul(LINE_BYTES), request.earliest.cycle());
            request.earliest += Ticks::of(delay.min(u32::MAX.into()));
        }
        if self.held.len() | usize::from(self.behind.is_some()) == 0 {
            let time = self.admission(step, &request);
            if time < step.window.end {
                return self.send(step, request, step.job.slot, now, time);
            }
        }
        let behind = self.behind.take();
        self.held.push(request, step.job.slot, behind);
        if !(behind.is_some() && self.held.len() == 1 && self.send_at_once(step, now)) {
            self.room = self.room.max(Ticks::of(step.window.end));
        }
    }

    /// Sends the only request that waits, if what it is behind completes in this window.
    #[inline(never)]
    fn send_at_once(&mut self, step: &mut Step, now: Cycle) -> bool {
        self.send_held(step, now).is_some()
    }

    /// When the first request that waits can be sent; [`NEVER`] if there is none, or if that hangs on an answer.
    #[inline(always)]
    fn next_admission(&self, step: &Step) -> Cycle {
        let Some((request, behind)) = self.held.first() else { return NEVER };
        let time = self.admission(step, request);
        let Some(token) = behind else { return time };
        time.max(self.mshrs.completion(token).map_or(NEVER, Stamp::time))
    }

    /// Sends the first request that waits, if it can go in this window. Returns when it found room, its kernel,
    /// and the instruction that it ends.
    #[inline(always)]
    fn send_held(&mut self, step: &mut Step, now: Cycle) -> Option<(Cycle, KernelSlot, Option<Issuer>)> {
        let time = Some(self.next_admission(step)).filter(|&time| time < step.window.end)?;
        let (held, issuer) = self.held.pop()?;
        // The usual requests are compiled once more, with their verbs as constants.
        match held.request {
            read @ Outgoing { is_remote: false, verb: Verb::Read, .. } => self.send(
                step,
                Outgoing { is_remote: false, verb: Verb::Read, ..read },
                held.kernel,
                now,
                time,
            ),
            other => self.send(step, other, held.kernel, now, time),
        }
        Some((time.max(now), held.kernel, issuer))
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
        if self.held.is_empty() && self.admission(step, &request) <= now {
            self.send(step, request, kernel, now, now);
        }
    }

    /// When a request can be sent; [`NEVER`] if that hangs on an answer.
    #[inline(always)]
    fn admission(&self, step: &Step, request: &Outgoing) -> Cycle {
        let leaves = request.earliest.max(self.inward.free).max(self.outward.free).cycle();
        if leaves >= step.window.end + LONGEST_DELAY {
            rarely();
            return leaves - LONGEST_DELAY;
        }
        self.mshrs.free_at(request.is_bulk, step.window.start).unwrap_or(NEVER)
    }

    #[inline(always)]
    fn send(&mut self, step: &mut Step, request: Outgoing, kernel: KernelSlot, now: Cycle, admitted: Cycle) {
        let (job, sm, Outgoing { verb, pc_units, .. }) = (step.job, step.address.sm, request);
        let made = now.max(admitted).max(step.window.start);
        let mut room = Ticks::of(admitted);
        if !request.is_remote {
            let sectors = request.sectors();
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
        if let Some(Remote { sm: to, pieces, wavefronts }) = request.other_sm() {
            let (made, delay) = (made.into(), delay.into());
            let request = RemoteRequest { token, made, delay, sm, to, kernel, verb, pieces, wavefronts };
            step.outbox.send(step.address.gpc, Request::Remote(request));
        } else {
            let group = job.map.group_of(request.number()) as usize;
            let request = LineRequest {
                target: request.target,
                token,
                delay,
                made,
                pc_units,
                sm,
                kernel,
                verb,
                port_wait: self.port_wait,
            };
            step.outbox.send(group, Request::Line(request));
        }
    }

    /// Ends an instruction whose first request, if any, had this token. If its sub-core's queue is full of
    /// instructions that wait for MSHRs, its warp waits until it has left.
    #[inline(always)]
    pub fn close(&mut self, step: &Step, warps: &mut Warps, issue: Issue, first_token: u32) {
        let has_held = !self.held.is_empty() && self.token() != first_token;
        if has_held && self.held.close(issue.warp, issue.index, step.job.gpu.l1.global_queue) {
            warps.open(issue.warp, HOLD);
        }
    }

    /// Takes in what a window's mail says of the GPC's ports.
    #[inline(always)]
    pub fn hear_of_ports(&mut self, step: &Step, mail: &[Reply]) {
        self.port_wait = 0;
        for reply in mail {
            if let Reply::Queue { first, last } = *reply {
                let wait = last.saturating_sub(step.window.start) / LineRequest::PORT_WAIT_UNIT;
                self.port_wait = self.port_wait.max(wait.min(u8::MAX.into()) as u8);
                self.spread_over(first + step.job.lookahead, last + step.job.lookahead);
            }
        }
    }

    /// Holds the last window's requests back, in order, to between two times.
    fn spread_over(&mut self, first: Cycle, last: Cycle) {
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
        while let Some((time, kernel, issuer)) = self.send_held(step, now) {
            now = time;
            step.tally.upcoming.occasion();
            if let Some(Issuer { warp, run, waits: true }) = issuer {
                step.select(kernel);
                warps.close(step, warp.into(), HOLD, Stamp::new(time, Cause::GlobalQueue).by(run));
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
    pub fn prefetch(&self, answers: usize, upcoming: &mut Upcoming) {
        self.mshrs.prefetch(self.token().wrapping_sub(self.first), answers, upcoming);
        self.held.prefetch(self.mshrs.sent().wrapping_sub(self.first) as usize, upcoming);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn send_due(uplink: &mut Uplink, step: &mut Step, warps: &mut Warps) {
    uplink.send_due(step, warps);
}

/// Returns the mail from the first that is no answer.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
pub(super) fn take_answers<'a>(uplink: &mut Uplink, inbox: &'a [Reply]) -> &'a [Reply] {
    let (mut others, mut riders) = (inbox.len(), 0);
    for (position, reply) in inbox.iter().enumerate() {
        if let Reply::Answer { token, done, merged } = *reply {
            uplink.mshrs.answer(token, done);
            riders += u32::from(merged);
        } else {
            others = others.min(position);
        }
    }
    uplink.load.answered(riders);
    &inbox[others..]
}
