//! The scheduling information that the compiler attaches to each instruction.

/// Dependence counters per warp.
pub const COUNTERS: usize = 6;

/// An instruction's control bits. The hardware checks no register hazards: these are all it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Control {
    /// Cycles until the warp may issue again; 0 means 1.
    pub stall: u8,
    /// The scheduler should prefer another warp next.
    pub yields: bool,
    /// The counter held until the result is written. Below [`COUNTERS`].
    pub write: Option<u8>,
    /// The counter held until the sources are read. Below [`COUNTERS`].
    pub read: Option<u8>,
    /// Bit i: counter i must be zero before this instruction issues.
    pub wait: u8,
}

const NO_COUNTER: u32 = 7;

impl Control {
    /// Decodes the 17 bits that every generation from Maxwell on lays out alike: stall, inverted
    /// yield, write counter, read counter and wait mask. Higher bits are ignored.
    pub fn from_bits(bits: u32) -> Self {
        let counter = |shift: u32| Some((bits >> shift & 7) as u8).filter(|&n| usize::from(n) < COUNTERS);
        Self {
            stall: (bits & 15) as u8,
            yields: bits >> 4 & 1 == 0,
            write: counter(5),
            read: counter(8),
            wait: (bits >> 11 & 63) as u8,
        }
    }

    /// The inverse of [`Control::from_bits`].
    pub fn to_bits(self) -> u32 {
        let counter = |counter: Option<u8>| counter.map_or(NO_COUNTER, u32::from);
        u32::from(self.stall.min(15))
            | u32::from(!self.yields) << 4
            | counter(self.write) << 5
            | counter(self.read) << 8
            | u32::from(self.wait & 63) << 11
    }
}
