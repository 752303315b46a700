//! An SM's requests to the rest of the chip, from when they are made until they are answered.
//!
//! Every request is answered at the start of the next window, with the time that it completes. Until
//! then it has a *token*: its number within the window.

use std::ops::Range;

use super::{Address, Step};
use crate::model::cause::Cause;
use crate::model::coarse::{Port, Ticks, cycles, ticks};
use crate::model::job::Job;
use crate::model::message::{LineRequest, RemoteRequest, Request, Verb};
use crate::model::time::Stamp;
use warpclock_base::hints::prefetch_slice;
use warpclock_engine::Cycle;
use warpclock_trace::stream::Line;

/// What is known of an earlier request.
#[derive(Debug, Clone, Copy)]
pub(super) enum Outcome {
    Answered(Stamp),
    /// It was made in this window, and has this token.
    Unanswered(u32),
}

#[derive(Debug, Default)]
pub(super) struct Uplink {
    /// The answers, by token.
    answers: Vec<Stamp>,
    /// The tokens that deferred work depends on, and how many of them have been claimed.
    dependences: Vec<u32>,
    claimed: u32,
    /// The requests made before this window. A request's *serial* is this plus its token.
    earlier: u32,
    /// When each of the latest requests completes, in a ring by serial. Its length is a power of two.
    flights: Vec<Stamp>,
    inward: Port,
    outward: Port,
    /// Sectors read and written in this window.
    load: [u64; 2],
    /// This window's reads, and how many of them turned out to be merged.
    reads: u32,
    merged: u32,
    /// The share of reads that have taken the GPC's port of late, out of 256.
    unmerged: u32,
    /// Sectors that the GPC has been told of, less those that did take its port.
    overstated: i64,
    pub writes_done: Cycle,
}

impl Uplink {
    pub fn renewed(self, job: &Job) -> Self {
        let Self { mut answers, mut dependences, mut flights, .. } = self;
        answers.clear();
        dependences.clear();
        flights.clear();
        flights.resize((job.gpu.l1.outstanding as usize).next_power_of_two(), Stamp::default());
        Self { answers, dependences, flights, unmerged: 256, ..Self::default() }
    }

    #[inline(always)]
    pub fn has_sent(&self) -> bool {
        !self.answers.is_empty()
    }

    /// The token of the next request.
    #[inline(always)]
    pub fn tokens(&self) -> u32 {
        self.answers.len() as u32
    }

    #[inline(always)]
    pub fn dependences(&self, range: Range<u32>) -> &[u32] {
        &self.dependences[range.start as usize..range.end as usize]
    }

    /// The serial of the next request.
    #[inline(always)]
    pub fn serial(&self) -> u32 {
        self.earlier.wrapping_add(self.answers.len() as u32)
    }

    #[inline(always)]
    fn flight(&mut self, serial: u32) -> &mut Stamp {
        let last = self.flights.len() - 1;
        &mut self.flights[serial as usize & last]
    }

    /// What is known of the request that was made `age` requests ago, counting from 1.
    #[inline(always)]
    pub fn outcome(&mut self, age: u32) -> Outcome {
        match (self.answers.len() as u32).checked_sub(age) {
            Some(token) if age > 0 => Outcome::Unanswered(token),
            _ if age as usize <= self.flights.len() && age > 0 => {
                Outcome::Answered(*self.flight(self.serial().wrapping_sub(age)))
            }
            _ => Outcome::Answered(Stamp::default()),
        }
    }

    /// The sectors that it has read and written in this window.
    pub fn sectors(&self) -> u64 {
        self.load[0] + self.load[1]
    }

    /// Takes a token and a place among the outstanding requests. Returns when that place is free.
    #[inline(always)]
    fn admit(&mut self, step: &Step, verb: Verb, earliest: Ticks) -> (u32, Ticks) {
        let serial = self.serial();
        let free = ticks(self.flight(serial.wrapping_sub(step.job.gpu.l1.outstanding)).time());
        *self.flight(serial) = Stamp::new(cycles(free.max(earliest)) + step.job.lookahead, Cause::L2);
        // Until it is answered, a request's place says whether it writes.
        self.answers.push(Stamp::new(verb.sends_data().into(), Cause::Wait));
        (self.answers.len() as u32 - 1, free)
    }

    /// Sends a line's request, made at `now`, to the L2. Returns its token, and when there is room for
    /// it on the way.
    #[inline(always)]
    pub fn send(
        &mut self,
        step: &mut Step,
        sm: u16,
        line: Line,
        verb: Verb,
        now: Cycle,
        earliest: Ticks,
    ) -> (u32, Ticks) {
        let job = step.job;
        let (token, mut room) = self.admit(step, verb, earliest);
        let sectors = line.sectors.count_ones();
        let (read, written) =
            (sectors * u32::from(verb.returns_data()), sectors * u32::from(verb.sends_data()));
        self.load = [self.load[0] + u64::from(read), self.load[1] + u64::from(written)];
        room = room.max(self.outward.reserve(ticks(now), u64::from(written.max(1)) * job.write_sector));
        if verb.returns_data() {
            self.reads += 1;

            room = room.max(self.inward.reserve(ticks(now), u64::from(read) * job.read_sector));
        }
        let (made, delay) = offsets(step, now, room.max(earliest));
        let target = line.number << 8 | u64::from(line.sectors | line.partial << 4);
        let request = LineRequest {
            target,
            token,
            made: made as u16,
            pc_units: 0,
            kernel: 0,
            delay: delay.min(65535) as u16,
            sm,
            verb,
        };
        step.outbox.send(job.map.group_of(line.number) as usize, Request::Line(request));
        (token, room)
    }

    /// Like [`Uplink::send`], to another SM's shared memory. `request` lacks its token and times.
    pub fn send_remote(
        &mut self,
        step: &mut Step,
        gpc: usize,
        request: RemoteRequest,
        now: Cycle,
        earliest: Ticks,
    ) -> (u32, Ticks) {
        let (token, room) = self.admit(step, request.verb, earliest);
        let (made, delay) = offsets(step, now, room.max(earliest));
        step.outbox.send(gpc, Request::Remote(RemoteRequest { token, made, delay, ..request }));
        (token, room)
    }

    /// Makes the instruction that is being issued depend on a request.
    #[inline(always)]
    pub fn depend(&mut self, token: u32) {
        self.dependences.push(token);
    }

    /// The dependences noted since the last call.
    #[inline(always)]
    pub fn close_dependences(&mut self) -> Range<u32> {
        let end = self.dependences.len() as u32;
        std::mem::replace(&mut self.claimed, end)..end
    }

    /// The last answer to some dependences.
    #[inline(always)]
    pub fn latest(&self, tokens: Range<u32>) -> Stamp {
        let mut latest = Stamp::default();
        for &token in self.dependences(tokens) {
            latest.raise(self.answers[token as usize]);
        }
        latest
    }

    /// Tells the GPC how much this window's requests put through its ports. Which reads will be merged is
    /// not known yet, so the share is taken to be what it has been of late, and made good later.
    #[inline(always)]
    pub fn report_load(&mut self, step: &mut Step, address: Address) {
        let narrow = |sectors: u64| sectors.min(u32::MAX.into()) as u32;
        let (read, write) = (narrow(self.load[0]), narrow(self.load[1]));
        if read | write != 0 {
            let expected = (i64::from(read) * i64::from(self.unmerged)) >> 8;
            let told = (expected - self.overstated).clamp(i64::from(read > 0), read.into());
            self.overstated += told;
            step.outbox.send(address.gpc, Request::Load { sm: address.sm, read: told as u32, write });
        }
    }

    /// The share of this window's reads that took the GPC's port, out of 256.
    #[inline(always)]
    fn unmerged_now(&self) -> u32 {
        256 - (256 * u64::from(self.merged) / u64::from(self.reads.max(1))) as u32
    }

    #[inline(always)]
    pub fn answer(&mut self, token: u32, done: Stamp, merged: bool) {
        let writes = std::mem::replace(&mut self.answers[token as usize], done).time() != 0;
        self.writes_done = self.writes_done.max(if writes { done.time() } else { 0 });
        self.merged += u32::from(merged);
    }

    /// Holds the answers back, in order, to between two times.
    pub fn spread_over(&mut self, first: Cycle, last: Cycle) {
        // The GPC reckoned with the share of merged reads that it was told.
        let (real, told) = if self.load[1] == 0 { (self.unmerged_now(), self.unmerged) } else { (1, 1) };
        let last = first + (last - first) * u64::from(real.min(told)) / u64::from(told.max(1));
        let step = ticks(last - first) / self.answers.len().max(1) as u64;
        for (position, answer) in (1..).zip(&mut self.answers) {
            answer.raise(answer.at(first + cycles(position * step)));
        }
        if self.load[1] != 0 {
            self.writes_done = self.writes_done.max(last);
        }
    }

    /// Remembers the last window's answers by serial, and makes room for the next's.
    #[inline(always)]
    pub fn turn_over(&mut self) {
        if !self.has_sent() {
            return;
        }
        let (size, kept) = (self.flights.len(), self.answers.len().min(self.flights.len()));
        let first = self.serial().wrapping_sub(kept as u32) as usize & (size - 1);
        let (before, after) = self.answers[self.answers.len() - kept..].split_at(kept.min(size - first));
        self.flights[first..first + before.len()].copy_from_slice(before);
        self.flights[..after.len()].copy_from_slice(after);
        if self.load[0] != 0 {
            let unmerged = self.unmerged_now();
            self.overstated -= (self.load[0] as i64 * i64::from(unmerged)) >> 8;
            (self.unmerged, self.reads, self.merged) = ((self.unmerged + unmerged).div_ceil(2), 0, 0);
        }
        (self.earlier, self.claimed, self.load) = (self.serial(), 0, [0; 2]);
        self.answers.clear();
        self.dependences.clear();
    }

    /// Starts bringing the last window's requests into the host's cache.
    #[inline(always)]
    pub fn prefetch_answers(&self) {
        prefetch_slice(&self.answers);
        prefetch_slice(&self.dependences);
    }

    /// Starts bringing the ring into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch_slice(&self.flights);
    }
}

/// A request's time within the window, and its delay from then.
#[inline(always)]
fn offsets(step: &Step, now: Cycle, leaves: Ticks) -> (u32, u32) {
    let made = now.max(step.window.start);
    ((made - step.window.start) as u32, cycles(leaves).saturating_sub(made).min(u32::MAX.into()) as u32)
}
