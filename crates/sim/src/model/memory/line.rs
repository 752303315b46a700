//! What the L2 keeps with a line: its sectors, the fill that is on its way, and whether it has a copy.

use super::mshr::MshrId;
use crate::model::time::Ticks;
use warpclock_engine::Cycle;
use warpclock_gpu::cache::{Field, Way};

/// The sectors that the latest fills were asked for.
const PENDING: Field = Field::first(4);
const FROM_DRAM: Field = PENDING.then(1);
/// The other partition may hold a copy.
const COPIED: Field = FROM_DRAM.then(1);
/// DRAM has yet to schedule the fill.
const QUEUED: Field = COPIED.then(1);
/// The fill's MSHR while it is queued, and then the low bits of its time on the [`FillClock`].
const FILL: Field = QUEUED.then(20);

/// The time in which lines keep their fills. It goes on from kernel to kernel wherever the GPU's starts.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct FillClock {
    /// What it is ahead of the GPU's, modulo 2^64.
    offset: Cycle,
    /// When the last of the fills so far arrives, in the GPU's time.
    horizon: Cycle,
}

impl FillClock {
    /// Every fill has arrived, and the GPU's time goes on from `start`.
    pub fn restart(&mut self, start: Cycle) {
        *self = Self { offset: self.offset.wrapping_add(self.horizon).wrapping_sub(start), horizon: start };
    }
}

/// When the sectors of a line are there.
#[derive(Debug, Clone, Copy)]
pub(super) enum Arrival {
    /// At this time, which is 0 if it is past.
    At {
        time: Ticks,
        from_dram: bool,
    },
    Queued(MshrId),
}

/// A sector that is dirty but not valid has been written in part.
#[derive(Debug)]
pub(super) struct Line<'a>(pub Way<'a>);

impl Line<'_> {
    /// The sectors that its latest fills were asked for, which may have come long ago.
    #[inline(always)]
    pub fn pending(&self) -> u8 {
        self.0.get(PENDING) as u8
    }

    #[inline(always)]
    pub fn add_pending(&mut self, sectors: u8) {
        self.0.set(PENDING, (self.pending() | sectors).into());
    }

    /// When its latest fill arrives. None is due after the horizon, so a time that seems to be has wrapped
    /// round from long ago.
    #[inline(always)]
    pub fn arrival(&self, clock: &FillClock, now: Cycle) -> Arrival {
        if self.0.get(QUEUED) == 1
            && let Some(mshr) = MshrId::from_number(self.0.get(FILL))
        {
            return Arrival::Queued(mshr);
        }
        let due = now
            + Cycle::from(self.0.get(FILL).wrapping_sub(now.wrapping_add(clock.offset) as u32) & FILL.most());
        let time = Ticks::of(if due <= clock.horizon { due } else { 0 });
        Arrival::At { time, from_dram: self.0.get(FROM_DRAM) == 1 }
    }

    /// Notes sectors that are on their way. The line keeps one arrival, the later of this and its last.
    #[inline(always)]
    pub fn expect(&mut self, sectors: u8, arrival: Arrival, clock: &mut FillClock, now: Cycle) {
        let last = self.arrival(clock, now);
        if self.pending() == 0 || matches!(last, Arrival::At { time: Ticks::ZERO, .. }) {
            self.0.set(PENDING, 0);
        }
        match (arrival, last) {
            (Arrival::Queued(mshr), _) if mshr.number() <= FILL.most() => {
                self.0.set(QUEUED, 1);
                self.0.set(FILL, mshr.number());
            }
            (Arrival::At { time, from_dram }, Arrival::At { time: last, .. }) => {
                let last = if self.pending() == 0 { Ticks::ZERO } else { last };
                self.arrives(time.max(last).cycle(), from_dram, clock);
            }
            _ => {}
        }
        self.add_pending(sectors);
    }

    /// Learns the time of a fill, if that is still the one that it waits for.
    #[inline(always)]
    pub fn scheduled(&mut self, mshr: MshrId, time: Cycle, clock: &mut FillClock) {
        if self.0.get(QUEUED) == 1 && self.0.get(FILL) == mshr.number() {
            self.0.set(QUEUED, 0);
            self.arrives(time, true, clock);
        }
    }

    #[inline(always)]
    fn arrives(&mut self, time: Cycle, from_dram: bool, clock: &mut FillClock) {
        self.0.set(FILL, time.wrapping_add(clock.offset) as u32);
        self.0.set(FROM_DRAM, from_dram.into());
        clock.horizon = clock.horizon.max(time);
    }

    #[inline(always)]
    pub fn copied(&self) -> bool {
        self.0.get(COPIED) == 1
    }

    #[inline(always)]
    pub fn mark_copied(&mut self) {
        self.0.set(COPIED, 1);
    }
}
