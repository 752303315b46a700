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
    /// Of the loads that the warp last had in flight together, the last guess, and the last answer's true time.
    guessed: Cycle,
    answered: Cycle,
}

impl Account {
    fn close_batch(&mut self) {
        if self.guessed != 0 {
            self.offset = self.answered as i64 - self.guessed as i64;
        }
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

    /// The true time of something that a warp does at `time`.
    #[inline(always)]
    pub fn truly(&self, warp: usize, time: Cycle) -> Cycle {
        time.saturating_add_signed(self.of(warp))
    }

    /// A warp has waited from `since` for something whose true time is `end`, and goes on at `resumes`.
    pub fn waited(&mut self, warp: usize, since: Cycle, end: Cycle, resumes: Cycle) {
        if self.is_on() {
            self.leave(warp, self.truly(warp, since).max(end) as i64 - resumes as i64);
        }
    }

    /// Books the error of a load that a warp took to end at `guessed`. It could not have before `soonest`.
    pub fn book(
        &mut self,
        warp: usize,
        [issued, soonest]: [Cycle; 2],
        guessed: Cycle,
        answered: Cycle,
        source: Source,
    ) {
        let account = &mut self.accounts[warp];
        if issued >= account.guessed {
            account.close_batch();
        }
        // Data comes on the time of the warp that asked for it. Which of this SM's that was is not known.
        let requester = match source {
            Source::Own => account.offset,
            Source::Warp => (account.offset + self.leader) / 2,
            Source::Sm => 0,
        };
        if !matches!(source, Source::Warp) {
            self.leader = requester;
        }
        let answered =
            answered.saturating_add_signed(requester).max(soonest.saturating_add_signed(account.offset));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_add_up_along_a_chain_of_loads_but_not_for_one_fill() {
        let offset = |loads: &[(Cycle, Cycle, Cycle, Source)]| {
            let mut offsets = Offsets::new(true, 1);
            for &(issued, guessed, answered, source) in loads {
                offsets.book(0, [issued, issued + 30], guessed, answered, source);
            }
            offsets.close_batches();
            offsets.of(0)
        };
        assert_eq!(offset(&[(100, 400, 500, Source::Own), (400, 700, 750, Source::Own)]), 150);
        assert_eq!(offset(&[(100, 400, 500, Source::Own), (110, 410, 510, Source::Own)]), 100);
        assert_eq!(offset(&[(100, 130, 500, Source::Sm), (130, 160, 500, Source::Sm)]), 370);
        assert_eq!(offset(&[(100, 700, 400, Source::Own), (700, 1000, 1000, Source::Sm)]), 0);
    }

    #[test]
    fn a_wait_leaves_a_warp_as_late_as_what_it_waited_for() {
        let mut offsets = Offsets::new(true, 1);
        offsets.waited(0, 100, 500, 700);
        assert_eq!(offsets.of(0), -200);
        offsets.waited(0, 800, 750, 800);
        assert_eq!(offsets.truly(0, 800), 750);
    }
}
