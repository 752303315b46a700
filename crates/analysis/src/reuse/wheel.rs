//! The warps of an SM in the order in which they are ready, to within a tick.

/// Cycles in a tick. Warps that are ready in the same tick go in the order in which they came.
pub(super) const TICK: u64 = 64;
const SLOTS: u64 = u64::BITS as u64;

/// A timing wheel of up to 256 warps.
#[derive(Debug)]
pub(super) struct Wheel {
    tick: u64,
    /// Bit i: the slot of `tick + i` has warps.
    occupied: u64,
    /// Each slot's first and last warp.
    ends: [[u8; 2]; SLOTS as usize],
    next: [u8; 256],
}

impl Default for Wheel {
    fn default() -> Self {
        Self { tick: 0, occupied: 0, ends: [[0; 2]; SLOTS as usize], next: [0; 256] }
    }
}

impl Wheel {
    /// The start of the current tick.
    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.tick * TICK
    }

    /// Adds a warp. One that is ready beyond the wheel's reach comes out early, and must go in again.
    #[inline(always)]
    pub fn push(&mut self, warp: u8, ready: u64) {
        let ahead = (ready / TICK).saturating_sub(self.tick).min(SLOTS - 1);
        let [first, last] = &mut self.ends[((self.tick + ahead) % SLOTS) as usize];
        let link = if self.occupied >> ahead & 1 == 1 { &mut self.next[usize::from(*last)] } else { first };
        (*link, *last) = (warp, warp);
        self.occupied |= 1 << ahead;
    }

    /// Moves on to the next warp's tick, and takes the warp out.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<u8> {
        let ahead = std::num::NonZero::new(self.occupied)?.trailing_zeros();
        self.tick += u64::from(ahead);
        let [first, last] = &mut self.ends[(self.tick % SLOTS) as usize];
        let warp = std::mem::replace(first, self.next[usize::from(*first)]);
        self.occupied = (self.occupied >> ahead) - u64::from(warp == *last);
        Some(warp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warps_come_out_by_tick_and_then_in_order_of_arrival() {
        let mut wheel = Wheel::default();
        for (warp, at) in [(0, 5 * TICK + 9), (1, TICK), (2, 5 * TICK), (3, 1000 * TICK)] {
            wheel.push(warp, at);
        }
        let popped = std::iter::from_fn(|| wheel.pop().map(|warp| (warp, wheel.now() / TICK)));
        assert_eq!(popped.collect::<Vec<_>>(), [(1, 1), (0, 5), (2, 5), (3, SLOTS - 1)]);
    }
}
