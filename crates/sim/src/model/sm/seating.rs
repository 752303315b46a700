//! Which of a block's warp slots each of its warps takes, and so which sub-core.
//!
//! Each block of an SM starts one sub-core further round than the one before it. Work that only a block's first
//! warp does, such as the end of a reduction, is then spread over all four. A warpgroup keeps its four slots.

use warpclock_gpu::layout::SUB_CORES;

/// How many sub-cores round a block's warps are moved.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Seating(u8);

impl Seating {
    /// That of the SM's next block.
    #[inline(always)]
    pub fn next(self) -> Self {
        Self((self.0 + 1) % SUB_CORES as u8)
    }

    /// What a block has for each of its slots, in the order of its warps. Those left over from the fours stay.
    #[inline(always)]
    pub fn by_warp<T>(self, slots: &mut [T]) -> impl Iterator<Item = &mut T> {
        let (fours, rest) = slots.as_chunks_mut::<SUB_CORES>();
        let turned = fours.iter_mut().flat_map(move |four| {
            let (last, first) = four.split_at_mut(self.0.into());
            first.iter_mut().chain(last)
        });
        turned.chain(rest)
    }

    /// The number of the warp in one of a block's `warps` slots.
    pub fn warp_in(self, slot: u8, warps: usize) -> usize {
        let mut slots = Vec::from_iter(0..warps as u8);
        self.by_warp(&mut slots).take_while(|it| **it != slot).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_four_is_turned_and_the_rest_stay() {
        let (seating, mut slots) = (Seating::default().next(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(Vec::from_iter(seating.by_warp(&mut slots).map(|it| *it)), [1, 2, 3, 0, 5, 6, 7, 4, 8, 9]);
        assert_eq!([0, 1, 4, 9].map(|slot| seating.warp_in(slot, 10)), [3, 0, 7, 9]);
    }
}
