//! The lines that one access touches, and which of their bytes.

use crate::stream::{Line, SECTOR_BYTES};
use warpclock_base::hashing::fibonacci;

/// The bytes of a line that are touched, by sector.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Covered([u32; 4]);

impl Covered {
    /// Adds 1 to 32 bytes, as far as the end of their sector.
    #[inline]
    pub fn add(&mut self, address: u64, bytes: u64) {
        self.0[(address / SECTOR_BYTES % 4) as usize] |=
            u32::MAX >> (SECTOR_BYTES - bytes) << (address % SECTOR_BYTES);
    }

    #[inline]
    pub fn has(&self, address: u64) -> bool {
        self.0[(address / SECTOR_BYTES % 4) as usize] >> (address % SECTOR_BYTES) & 1 != 0
    }

    #[inline]
    pub fn line(&self, number: u64, writes: bool) -> Line {
        let those = |test: fn(u32) -> bool| {
            (0..4).fold(0, |bits, sector| bits | u8::from(test(self.0[sector])) << sector)
        };
        let sectors = those(|bytes| bytes != 0);
        Line { number, sectors, partial: if writes { sectors & those(|bytes| bytes != u32::MAX) } else { 0 } }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Row {
    number: u64,
    pub covered: Covered,
    /// A bit for each bank, in each group of lanes, that it is read from.
    pub banks: u32,
}

/// The lines of one access, in the order of their first lanes, in a small hash table.
#[derive(Debug)]
pub(super) struct Gathered {
    /// The first one stands in for every empty slot, so that finding a line takes no unpredictable branch.
    rows: [Row; 33],
    pub count: usize,
    slots: [u8; 256],
}

impl Default for Gathered {
    #[inline]
    fn default() -> Self {
        Self { rows: [Row::default(); 33], count: 0, slots: [0; 256] }
    }
}

impl Gathered {
    #[inline]
    pub fn clear(&mut self) {
        self.rows[1..=std::mem::take(&mut self.count)].fill(Row::default());
        self.slots.fill(0);
    }

    /// The first row of this line that `fits`, or a new one.
    #[inline(always)]
    pub fn row(&mut self, number: u64, fits: impl Fn(&Row) -> bool) -> &mut Row {
        self.rows[0].number = number;
        let mut slot = (fibonacci(number) >> 56) as u8;
        let found = loop {
            let index = usize::from(self.slots[usize::from(slot)]);
            if self.rows[index].number == number && fits(&self.rows[index]) {
                break index;
            }
            slot = slot.wrapping_add(1);
        };
        self.count += usize::from(found == 0);
        let index = std::hint::select_unpredictable(found == 0, self.count, found);
        self.slots[usize::from(slot)] = index as u8;
        self.rows[index].number = number;
        &mut self.rows[index]
    }

    pub fn lines(&self, writes: bool) -> impl Iterator<Item = Line> {
        self.rows[1..=self.count].iter().map(move |row| row.covered.line(row.number, writes))
    }
}
