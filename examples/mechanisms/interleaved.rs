//! An address map: `--set l2.address_map=interleaved`.
//!
//! Plain interleaving, with no hash. Consecutive blocks of `l2.interleave_bytes` go to the slices in turn. A
//! stream is spread perfectly, but a stride that shares a factor with the number of slices camps on a few.

use std::process::ExitCode;

use warpclock::mechanism::{AddressMap, DramAddress, Mechanism, MemoryShape};

struct Interleaved {
    shape: MemoryShape,
    /// The lines in a block.
    block: u64,
}

impl Interleaved {
    /// A line's number among those of its slice.
    fn within_slice(&self, line: u64) -> u64 {
        line / self.block / u64::from(self.shape.slices) * self.block + line % self.block
    }
}

impl AddressMap for Interleaved {
    fn slice(&self, line: u64) -> u32 {
        (line / self.block % u64::from(self.shape.slices)) as u32
    }

    fn set(&self, line: u64, sets: u32) -> u32 {
        (self.within_slice(line) % u64::from(sets)) as u32
    }

    /// From the low end: the column, the channel, the bank and the row.
    fn dram(&self, line: u64) -> DramAddress {
        let MemoryShape { channels, sharers, banks, row_lines, .. } = self.shape;
        let rows = self.within_slice(line) * u64::from(sharers) / u64::from(row_lines);
        let (channel, rows) = (rows % u64::from(channels), rows / u64::from(channels));
        let (bank, row) = (rows % u64::from(banks), rows / u64::from(banks));
        DramAddress { channel: channel as u32, bank: bank as u32, row: row as u32 }
    }
}

/// It has no state, so it needs no warming.
pub fn mechanism() -> Mechanism {
    let interleaved = Mechanism::new::<dyn AddressMap>("interleaved", |setup| {
        let block = u64::from(setup.gpu.l2.interleave_bytes) / 128;
        Box::new(Interleaved { shape: MemoryShape::new(setup.gpu), block })
    });
    interleaved.warms()
}

fn main() -> ExitCode {
    warpclock::main_with([mechanism()])
}
