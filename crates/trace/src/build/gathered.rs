//! The lines that one access touches, and which of their bytes.

use wide::u32x4;

use crate::stream::{Line, SECTOR_BYTES};
use warpclock_base::hashing::fibonacci;

/// Room for a row for each lane and one more. As a power of two, it needs no checks of bounds.
const ROWS: usize = 64;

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

    #[inline(always)]
    pub fn line(&self, number: u64, writes: bool) -> Line {
        let unlike = |bytes: u32| !u32x4::new(self.0).simd_eq(u32x4::splat(bytes)).to_bitmask() as u8 & 15;
        Line { number, sectors: unlike(0), partial: if writes { unlike(0) & unlike(u32::MAX) } else { 0 } }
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
    rows: [Row; ROWS],
    pub count: usize,
    slots: [u8; 256],
}

impl Default for Gathered {
    #[inline]
    fn default() -> Self {
        Self { rows: [Row::default(); ROWS], count: 0, slots: [0; 256] }
    }
}

impl Gathered {
    #[inline]
    pub fn clear(&mut self) {
        self.count = 0;
        self.slots.fill(0);
    }

    /// The first row of this line that `fits`, or a new one.
    #[inline(always)]
    pub fn row(&mut self, number: u64, fits: impl Fn(&Row) -> bool) -> &mut Row {
        self.rows[0].number = number;
        self.rows[(self.count + 1) % ROWS] = Row { number, ..Row::default() };
        let mut slot = (fibonacci(number) >> 56) as u8;
        let found = loop {
            let index = usize::from(self.slots[usize::from(slot)]) % ROWS;
            if self.rows[index].number == number && fits(&self.rows[index]) {
                break index;
            }
            slot = slot.wrapping_add(1);
        };
        self.count += usize::from(found == 0);
        let index = std::hint::select_unpredictable(found == 0, self.count, found);
        self.slots[usize::from(slot)] = index as u8;
        &mut self.rows[index % ROWS]
    }

    #[inline(always)]
    pub fn lines(&self, writes: bool) -> impl Iterator<Item = Line> {
        self.rows[1..=self.count].iter().map(move |row| row.covered.line(row.number, writes))
    }
}
