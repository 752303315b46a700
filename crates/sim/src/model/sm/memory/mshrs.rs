//! The L1's miss status holding registers: one for each request that is on its way.
//!
//! They are used in a ring, as the L1 returns its misses in order: a request gets the register of the one
//! that was sent `l1.outstanding` before it, once that has completed. A request's *token* is its serial number.
//! The tensor memory accelerator's requests are numbered in the same ring, and are limited by `tma.outstanding`.

use warpclock_base::hints::rarely;
use warpclock_engine::Cycle;

use crate::model::by_kernel::ByKernel;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::KernelSlot;
use crate::model::ring::Ring;
use crate::model::time::Stamp;
use crate::model::upcoming::Upcoming;

/// Under slack, so many times more requests are remembered, since a register is freed before its answer.
const SLACK_MARGIN: u32 = 8;

/// All the registers are worth prefetching if a window has one answer for so many.
const REGISTERS_PER_ANSWER: usize = 32;

/// A request's completion; until it is answered, the earliest that this can be.
#[derive(Debug, Clone, Copy, Default)]
struct Mshr(Stamp);

impl Mshr {
    const UNANSWERED: u32 = 1;
    const WRITES: u32 = 2;
    const KERNEL_SHIFT: u32 = 2;

    #[inline(always)]
    fn new(leaves: Cycle, writes: bool, kernel: KernelSlot) -> Self {
        let marks =
            Self::UNANSWERED | (Self::WRITES * u32::from(writes)) | u32::from(kernel) << Self::KERNEL_SHIFT;
        Self(Stamp::new(leaves, Cause::L2).by(marks))
    }

    #[inline(always)]
    fn is_unanswered(self) -> bool {
        self.0.run() & Self::UNANSWERED != 0
    }

    #[inline(always)]
    fn writes(self) -> bool {
        self.0.run() & Self::WRITES != 0
    }

    #[inline(always)]
    fn kernel(self) -> KernelSlot {
        (self.0.run() >> Self::KERNEL_SHIFT) as KernelSlot
    }

    #[inline(always)]
    fn answered(self, done: Stamp) -> Self {
        Self(done.max(done.at(self.0.time())).by(self.0.run() & !Self::UNANSWERED))
    }
}

#[derive(Debug, Default)]
pub(super) struct Mshrs {
    /// The latest requests, by token.
    ring: Ring<Mshr>,
    /// How many requests may be on their way when the L1 makes one, and when the accelerator does.
    counts: [u32; 2],
    /// The token of the next request to be sent.
    sent: u32,
    /// Under slack, the time that requests have taken of late, in sixteenths of a cycle.
    latency: Option<Cycle>,
    /// When each kernel's last write so far is acknowledged.
    written: ByKernel<Cycle>,
}

impl Mshrs {
    pub fn renewed(self, job: &Job) -> Self {
        let (counts, mut ring) = ([job.gpu.l1.outstanding, job.gpu.tma.outstanding], self.ring);
        ring.renew(counts[0].max(counts[1]) * if job.slack { SLACK_MARGIN } else { 1 });
        let latency = job.slack.then_some(32 * job.lookahead);
        Self { ring, counts, sent: 0, latency, written: ByKernel::default() }
    }

    /// The token of the next request to be sent.
    #[inline(always)]
    pub fn sent(&self) -> u32 {
        self.sent
    }

    /// When the next request can have a register, if that is known.
    #[inline(always)]
    pub fn free_at(&self, is_bulk: bool, window_start: Cycle) -> Option<Cycle> {
        let last = self.ring[self.sent.wrapping_sub(self.counts[usize::from(is_bulk)])];
        let Some(latency) = self.latency else { return (!last.is_unanswered()).then_some(last.0.time()) };
        rarely();
        if self.ring[self.sent].is_unanswered() {
            return None;
        }
        Some(if last.is_unanswered() {
            (last.0.time() + latency / 16).max(window_start)
        } else {
            last.0.time()
        })
    }

    /// Gives that register to a request, and returns its token.
    #[inline(always)]
    pub fn allocate(&mut self, leaves: Cycle, writes: bool, kernel: KernelSlot) -> u32 {
        let token = self.sent;
        (self.ring[token], self.sent) = (Mshr::new(leaves, writes, kernel), token.wrapping_add(1));
        token
    }

    #[inline(always)]
    pub fn answer(&mut self, token: u32, done: Stamp) {
        let mshr = self.ring[token];
        if let Some(latency) = &mut self.latency {
            rarely();
            *latency = *latency - *latency / 16 + done.time().saturating_sub(mshr.0.time());
        }
        self.settle(token, mshr.answered(done));
    }

    /// Makes a request complete no sooner than `time`, whether or not it has been answered.
    #[inline(always)]
    pub fn hold_back(&mut self, token: u32, time: Cycle) {
        let old = self.ring[token].0;
        self.settle(token, Mshr(old.max(old.at(time))));
    }

    #[inline(always)]
    fn settle(&mut self, token: u32, mshr: Mshr) {
        self.ring[token] = mshr;
        let written = self.written.select(mshr.kernel());
        *written = (*written).max(mshr.0.time() * Cycle::from(mshr.writes()));
    }

    /// The register of a request. One that has not been sent is unanswered, and one of long ago has completed.
    #[inline(always)]
    fn of(&self, token: u32) -> Mshr {
        let age = self.sent.wrapping_sub(token).wrapping_sub(1);
        if !self.ring.reaches(age) {
            return if age as i32 >= 0 { Mshr::default() } else { Mshr::new(0, true, 0) };
        }
        self.ring[token]
    }

    /// When a request completes and what serves it, if that is known.
    #[inline(always)]
    pub fn completion(&self, token: u32) -> Option<Stamp> {
        let mshr = self.of(token);
        (!mshr.is_unanswered()).then_some(mshr.0.unblamed())
    }

    /// Takes the requests from one token up to another off their front, for as long as they are answered, and
    /// raises `latest` to each answer. `Some` if none is left.
    #[inline(always)]
    pub fn await_all(&self, [first, end]: &mut [u32; 2], latest: &mut Stamp) -> Option<()> {
        let (mut token, end, mut last) = (*first, *end, *latest);
        while token != end
            && let Some(done) = self.completion(token)
        {
            (token, last) = (token.wrapping_add(1), last.max(done));
        }
        (*first, *latest) = (token, last);
        (token == end).then_some(())
    }

    /// The first of some requests that is not known to be over as a write, or else their end.
    pub fn first_open_write(&self, from: u32, end: u32) -> u32 {
        let oldest = self.sent.wrapping_sub(self.ring.length());
        let mut token = if from.wrapping_sub(oldest) as i32 > 0 { from } else { oldest };
        let is_over = |mshr: Mshr| !mshr.is_unanswered() || !mshr.writes();
        while end.wrapping_sub(token) as i32 > 0 {
            if !is_over(self.of(token)) {
                return token;
            }
            token = token.wrapping_add(1);
        }
        end
    }

    /// When the last of a kernel's writes that have been answered is acknowledged.
    pub fn written(&self, kernel: KernelSlot) -> Cycle {
        self.written.get(kernel).copied().unwrap_or(0)
    }

    /// Starts bringing the registers that were used last, and those to be used next, into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, recent: u32, answers: usize, upcoming: &mut Upcoming) {
        // DRAM answers some windows late. If there are many answers, they may be in any of the host's lines.
        let all = self.ring.length();
        let reach = if answers * REGISTERS_PER_ANSWER >= all as usize { all } else { recent.min(all) };
        self.ring.prefetch(self.sent.wrapping_sub(3 * reach), 4 * reach, upcoming);
    }
}
