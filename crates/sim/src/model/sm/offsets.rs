//! Warps' clocks when windows are longer than the trip to the L2.
//!
//! Waiting for the window's end would stretch every load to the window's length. So a load is given
//! the latency that its instruction has had of late, and its warp goes on. When the answers come, the
//! error is settled: a warp that went on too early is held back by as much, and one that went on too
//! late keeps the difference as an *offset*, which is taken off its next waits and off its exit.
//! Without slack, no guess falls within its window, and none of this changes anything.

use warpclock_engine::Cycle;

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

#[derive(Debug, Default)]
pub(super) struct Offsets {
    /// Empty without slack.
    accounts: Vec<Account>,
    /// The offset of the last warp that made a request.
    leader: i64,
}

impl Offsets {
    pub fn new(slack: bool, warps: usize) -> Self {
        Self { accounts: vec![Account::default(); if slack { warps } else { 0 }], leader: 0 }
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
        if let Some(account) = self.accounts.get_mut(warp).filter(|_| late > 0) {
            account.offset = account.offset.min(-(late as i64));
        }
    }

    /// A warp's true time less its simulated time.
    #[inline(always)]
    pub fn of(&self, warp: usize) -> i64 {
        self.accounts.get(warp).map_or(0, |account| account.offset + account.late_start)
    }

    /// Books the error of a load that a warp took to end at `guessed`.
    pub fn book(&mut self, warp: usize, issued: Cycle, guessed: Cycle, answered: Cycle, source: Source) {
        let account = &mut self.accounts[warp];
        if issued >= account.guessed {
            account.close_batch();
        }
        // Data that another SM asked for comes no sooner for this warp being early, and data that another
        // warp asked for is partly on that warp's time, which is only known roughly.
        match source {
            Source::Own => self.leader = account.offset,
            Source::Warp => account.offset = account.offset.max((account.offset + self.leader) / 2),
            Source::Sm => (account.offset, self.leader) = (account.offset.max(0), 0),
        }
        (account.guessed, account.answered) = (account.guessed.max(guessed), account.answered.max(answered));
    }

    /// Turns the errors that have been booked into offsets.
    pub fn close_batches(&mut self) {
        self.accounts.iter_mut().for_each(Account::close_batch);
    }

    /// What is left of a warp's offset, after it has been moved.
    pub fn leave(&mut self, warp: usize, left: i64) {
        let account = &mut self.accounts[warp];
        account.late_start = left.clamp(account.late_start, 0);
        account.offset = left - account.late_start;
    }
}
