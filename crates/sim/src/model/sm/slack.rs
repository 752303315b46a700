//! Keeping time when windows are longer than the trip to the L2.
//!
//! Waiting for the window's end would stretch every load to the window's length. So a load is given
//! the latency that its instruction has had of late, and its warp goes on. When the answers come, the
//! error is settled: a warp that went on too early is held back by as much, and one that went on too
//! late keeps the difference as an *offset*, which is taken off its next waits and off its exit.
//! Without slack, no guess falls within its window, and none of this changes anything.

use std::ops::Range;

use super::issue::Issue;
use super::{Core, SUB_CORES, Step};
use crate::model::cause::Cause;
use crate::model::time::Stamp;
use warpclock_base::hints::bits;
use warpclock_engine::{Cycle, NEVER};

/// Instructions whose latency is remembered, by their run's index.
const SITES: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Slack {
    /// Each site's recent latency and what served it; 0 if it has had none.
    latencies: Vec<Stamp>,
    /// The guess for each of this window's requests, by token.
    expected: Vec<Stamp>,
    /// The guess for each sub-core's latest miss.
    returned: [Stamp; SUB_CORES],
    accounts: Vec<Account>,
    /// The offset of the last warp that made a request.
    leader: i64,
}

/// Whose request brought a load's data.
#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
    Own,
    Warp,
    Sm,
}

#[derive(Debug, Clone, Copy, Default)]
struct Account {
    /// The warp's true time less its simulated time, in two parts: from wrong guesses, and from a late start.
    offset: i64,
    late_start: i64,
    /// Of the loads that the warp last had in flight together, the last guess and the last answer.
    guessed: Cycle,
    answered: Cycle,
}

impl Account {
    fn close_batch(&mut self) {
        self.offset += self.answered as i64 - self.guessed as i64;
        (self.guessed, self.answered) = (0, 0);
    }
}

impl Slack {
    pub fn new(slack: bool, warps: usize) -> Self {
        if !slack {
            return Self::default();
        }
        Self {
            latencies: vec![Stamp::default(); SITES],
            accounts: vec![Account::default(); warps],
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        !self.accounts.is_empty()
    }

    /// Opens the account of a warp that starts so much later than it should have.
    #[inline(always)]
    pub fn start(&mut self, warp: usize, late: Cycle) {
        if let Some(account) = self.accounts.get_mut(warp) {
            *account = Account { late_start: -(late as i64), ..Account::default() };
        }
    }

    /// Notes that a warp was woken so much later than it should have been.
    pub fn woken(&mut self, warp: usize, late: Cycle) {
        if let Some(account) = self.accounts.get_mut(warp) {
            account.offset = account.offset.min(-(late as i64));
        }
    }

    /// The true time of something that a warp does at `time`.
    #[inline(always)]
    pub fn true_time(&self, warp: usize, time: Cycle) -> Cycle {
        self.accounts
            .get(warp)
            .map_or(time, |account| time.saturating_add_signed(account.offset + account.late_start))
    }
}

impl Core {
    /// When a load that issues at `time` is expected to complete, at most the window's end. Also
    /// returns whether it made requests of its own.
    pub(super) fn guess(
        &mut self,
        step: &Step,
        issue: Issue,
        time: Cycle,
        tokens: Range<u32>,
        first_own: u32,
    ) -> (Stamp, bool) {
        let (slack, end) = (&mut self.slack, Stamp::new(step.window.end, Cause::L2));
        let latency = slack.latencies[issue.index as usize % SITES];
        let own = if latency.time() == 0 { end } else { latency.at(time + latency.time()) };
        slack.expected.resize(first_own as usize, end);
        slack.expected.resize(self.uplink.tokens() as usize, own);
        let sub_core = issue.warp % SUB_CORES;
        let returned = &mut slack.returned[sub_core];
        returned.raise(self.sub_cores[sub_core].returned);
        self.uplink
            .dependences(tokens)
            .iter()
            .for_each(|&token| returned.raise(slack.expected[token as usize]));
        ((*returned).min(end), self.uplink.tokens() > first_own)
    }

    /// Learns a site's latency from a load's own requests.
    pub(super) fn learn(&mut self, run: u32, issued: Cycle, answer: Stamp) {
        let (latency, new) =
            (&mut self.slack.latencies[run as usize % SITES], answer.time().saturating_sub(issued));
        *latency = answer.at(if latency.time() == 0 { new } else { (3 * latency.time() + new) / 4 });
    }

    /// Books the error of a guess. Returns whether the warp has yet to be told the answer.
    pub(super) fn book(
        &mut self,
        step: &Step,
        warp: usize,
        issued: Cycle,
        guessed: Cycle,
        answered: Cycle,
        source: Source,
    ) -> bool {
        let account = &mut self.slack.accounts[warp];
        if issued >= account.guessed {
            account.close_batch();
        }
        // Data that another SM asked for comes no sooner for this warp being early, and data that another
        // warp asked for is partly on that warp's time, which is only known roughly.
        match source {
            Source::Own => self.slack.leader = account.offset,
            Source::Warp => account.offset = account.offset.max((account.offset + self.slack.leader) / 2),
            Source::Sm => {
                account.offset = account.offset.max(0);
                self.slack.leader = 0
            }
        }
        let passed = guessed < step.window.start && self.warps[warp].free >= guessed;
        // An answer that is still ahead simply takes the place of a guess that was not acted on.
        let guessed = if passed { guessed } else { step.window.start.max(answered) };
        (account.guessed, account.answered) = (account.guessed.max(guessed), account.answered.max(answered));
        !passed
    }

    /// Moves each warp as near to its true time as the window's start allows.
    pub(super) fn settle_accounts(&mut self, step: &mut Step) {
        self.slack.expected.clear();
        self.slack.returned = Default::default();
        self.slack.accounts.iter_mut().for_each(Account::close_batch);
        let size = step.job.warps_per_block;
        for slot in 0..self.blocks.len() {
            let block = &self.blocks[slot];
            // Warps that have just met at a barrier keep one time: that of the latest.
            if block.barriers.iter().any(|barrier| barrier.latest + step.job.window >= step.window.start) {
                let shift = self.shift_together(step, slot * size, block.live);
                for barrier in &mut self.blocks[slot].barriers {
                    barrier.latest = barrier.latest.saturating_add_signed(shift);
                }
            } else {
                bits(block.live).for_each(|member| _ = self.shift_together(step, slot * size + member, 1));
            }
        }
    }

    /// Moves some warps, given as bits from `first`, by their greatest offset. Returns how far.
    fn shift_together(&mut self, step: &mut Step, first: usize, members: u32) -> i64 {
        let ids = || bits(members).map(|member| first + member);
        let offset = ids()
            .map(|id| self.slack.accounts[id].offset + self.slack.accounts[id].late_start)
            .max()
            .unwrap_or(0);
        let mut shift = offset;
        if offset < 0 {
            let ready = ids()
                .map(|id| self.warps[id].ready(&step.job.program.runs))
                .min()
                .filter(|&ready| ready < NEVER);
            shift = offset.max(-(ready.unwrap_or(0).saturating_sub(step.window.start) as i64));
        }
        step.tally.slack_offset = step.tally.slack_offset.max(offset.unsigned_abs());
        for id in ids() {
            let account = &mut self.slack.accounts[id];
            account.late_start = (offset - shift).clamp(account.late_start, 0);
            account.offset = offset - shift - account.late_start;
            if shift != 0 {
                self.warps[id].shift(shift);
                self.reschedule(step, id);
            }
        }
        shift
    }
}
