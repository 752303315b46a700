//! A channel's banks: their open rows and refreshes, and when their timings let a request go.

use super::timing::Timing;
use super::{Direction, IDLE, Transfer};
use crate::model::time::Ticks;
use crate::model::upcoming::Upcoming;
use warpclock_base::hints::rarely;

/// The most bank groups.
const GROUPS: usize = 16;

#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
struct Bank {
    row: u32,
    /// When the row closes if no request for it has come.
    closes: Ticks,
    /// The earliest precharge: after tRAS, and after tRTP or tWR.
    precharge: Ticks,
    /// When the first refresh since the activation starts.
    refresh: Ticks,
}

/// How a request could be served.
#[derive(Debug, Clone, Copy)]
pub(super) struct Plan {
    /// The earliest column command.
    pub ready: Ticks,
    /// Unless its row is open: the activation, and the next refresh after that.
    opening: Option<[Ticks; 2]>,
}

impl Plan {
    #[inline(always)]
    pub fn activates(&self) -> bool {
        self.opening.is_some()
    }
}

#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Banks {
    /// Empty until the channel is first used.
    banks: Vec<Bank>,
    /// The earliest activation after tRRD and tFAW, and when each of the last four leaves the tFAW window.
    activation: Ticks,
    window: [Ticks; 4],
    /// When each bank group takes its next column command.
    groups: [Ticks; GROUPS],
}

impl Banks {
    pub fn clear(&mut self) {
        let mut banks = std::mem::take(&mut self.banks);
        banks.clear();
        *self = Self { banks, ..Self::default() };
    }

    #[inline(always)]
    pub fn is_clear(&self) -> bool {
        self.banks.is_empty()
    }

    /// Starts with every row closed. The banks refresh in turn from `phase` on.
    #[cold]
    pub fn start(&mut self, timing: &Timing, phase: Ticks) {
        let step = timing.refi / timing.banks.into();
        self.banks.extend((0..timing.banks.into()).map(|bank| Bank {
            row: u32::MAX,
            closes: Ticks::ZERO,
            precharge: Ticks::ZERO,
            refresh: if timing.rfc == Ticks::ZERO { IDLE } else { phase + step * bank },
        }));
    }

    /// Starts bringing the banks into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, upcoming: &mut Upcoming) {
        upcoming.slice(&self.banks);
    }

    /// Whether a request finds its row open. A refresh or a time-out then waits for it.
    #[inline(always)]
    pub fn is_open(&self, transfer: &Transfer) -> bool {
        let bank = &self.banks[usize::from(transfer.bank)];
        (bank.row == transfer.row) & (transfer.since <= bank.closes) & (transfer.since < bank.refresh)
    }

    /// No request that needs an activation is ready before this.
    #[inline(always)]
    pub fn earliest_opened(&self, timing: &Timing) -> Ticks {
        self.activation + timing.rcd
    }

    #[inline(always)]
    pub fn plan(&self, timing: &Timing, transfer: &Transfer, is_open: bool) -> Plan {
        let group = self.groups[group_of(timing, transfer)];
        if is_open {
            return Plan { ready: group, opening: None };
        }
        let (bank, since) = (&self.banks[usize::from(transfer.bank)], transfer.since);
        let closed = bank.precharge.later(since.min(bank.closes)) + timing.rp;
        let (mut activation, mut refresh) = (since.later(closed).later(self.activation), bank.refresh);
        if activation >= refresh {
            rarely();
            refresh += timing.refi * (activation - refresh).ratio(timing.refi);
            activation = activation.later(refresh + timing.rfc);
            refresh += timing.refi;
        }
        Plan { ready: group.later(activation + timing.rcd), opening: Some([activation, refresh]) }
    }

    /// Carries out a plan with a column command at `now`, whose data leaves the bus at `end`.
    #[inline(always)]
    pub fn serve(
        &mut self,
        timing: &Timing,
        transfer: &Transfer,
        direction: Direction,
        plan: Plan,
        [now, end]: [Ticks; 2],
    ) {
        let bank = &mut self.banks[usize::from(transfer.bank)];
        if let Some([activation, refresh]) = plan.opening {
            (bank.row, bank.refresh, bank.precharge) = (transfer.row, refresh, activation + timing.ras);
            let [_, second, third, fourth] = self.window;
            self.window = [second, third, fourth, activation + timing.faw];
            self.activation = second.max(activation + timing.rrd);
        }
        bank.precharge = bank.precharge.max(end + timing.recovery[direction as usize]);
        bank.closes = now + timing.row_life;
        self.groups[group_of(timing, transfer)] = now + timing.ccd_l * transfer.sectors.into();
    }
}

#[inline(always)]
fn group_of(timing: &Timing, transfer: &Transfer) -> usize {
    usize::from(transfer.bank & timing.group_bits) % GROUPS
}
