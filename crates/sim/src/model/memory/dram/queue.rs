//! A channel's requests of one direction, as its scheduler sees them.
//!
//! Sets of requests are bit masks, in which lower bits are older, so a pick seldom looks at more than one.

use wide::u8x16;

use super::Transfer;
use super::banks::{Banks, Plan};
use super::timing::Timing;
use crate::model::upcoming::Upcoming;
use warpclock_base::hints::bits;

const SLOTS: usize = u64::BITS as usize;

#[derive(Debug)]
#[repr(C, align(64))]
pub(super) struct Queue {
    /// The slots in use, and those of them whose row is open for them.
    pub live: u64,
    pub hits: u64,
    /// The sectors of all its requests, and of the writes gathered behind them.
    pub sectors: i64,
    /// Each slot's bank again, side by side for searching.
    banks: [u8; SLOTS],
    slots: [Transfer; SLOTS],
}

impl Default for Queue {
    fn default() -> Self {
        let slots = [Transfer::default(); SLOTS];
        Self { live: 0, hits: 0, sectors: 0, banks: [0; SLOTS], slots }
    }
}

impl Queue {
    pub fn clear(&mut self) {
        (self.live, self.hits, self.sectors) = (0, 0, 0);
    }

    /// Starts bringing its requests into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, upcoming: &mut Upcoming) {
        let used = self.live.trailing_zeros() as usize..SLOTS - self.live.leading_zeros() as usize;
        upcoming.slice(self.slots.get(used).unwrap_or_default());
    }

    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.live.count_ones()
    }

    #[inline(always)]
    pub fn at(&self, slot: usize) -> &Transfer {
        &self.slots[slot % SLOTS]
    }

    /// Shows the scheduler a request. There must be fewer than [`SLOTS`].
    #[inline(always)]
    pub fn enter(&mut self, transfer: Transfer, banks: &Banks) {
        if self.live.leading_zeros() == 0 {
            self.close_gaps();
        }
        let slot = (SLOTS - self.live.leading_zeros() as usize) % SLOTS;
        (self.slots[slot], self.banks[slot]) = (transfer, transfer.bank);
        self.live |= 1 << slot;
        self.hits |= u64::from(banks.is_open(&transfer)) << slot;
    }

    #[inline(always)]
    pub fn plan(&self, timing: &Timing, banks: &Banks, slot: usize) -> Plan {
        banks.plan(timing, self.at(slot), self.hits >> (slot % SLOTS) & 1 == 1)
    }

    #[inline(never)]
    fn close_gaps(&mut self) {
        let [live, hits] = [&mut self.live, &mut self.hits].map(std::mem::take);
        for (to, from) in bits(live).enumerate() {
            (self.slots[to], self.banks[to]) = (self.slots[from], self.banks[from]);
            self.live |= 1 << to;
            self.hits |= (hits >> from & 1) << to;
        }
    }

    #[inline(always)]
    pub fn take(&mut self, slot: usize) -> Transfer {
        self.live &= !(1 << slot);
        self.hits &= self.live;
        self.sectors -= i64::from(self.at(slot).sectors);
        *self.at(slot)
    }

    /// The requests for a bank.
    #[inline(always)]
    pub fn of_bank(&self, bank: u8) -> u64 {
        let mut found = 0;
        for (index, &banks) in self.banks.as_chunks().0.iter().enumerate() {
            found |= u64::from(u8x16::from(banks).simd_eq(u8x16::splat(bank)).to_bitmask()) << (16 * index);
        }
        found & self.live
    }

    /// Learns that a bank has opened a row.
    #[inline(always)]
    pub fn opened(&mut self, bank: u8, row: u32) {
        if self.live != 0 {
            let waiting = self.of_bank(bank);
            self.hits &= !waiting;
            for slot in bits(waiting) {
                self.hits |= u64::from(self.at(slot).row == row) << slot;
            }
        }
    }
}
