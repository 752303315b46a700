//! One value for each lane of a warp.

/// The addresses of a warp's active lanes.
#[derive(Debug, Clone, Default)]
pub struct Lanes {
    /// Bit i: lane i is active.
    pub mask: u32,
    /// By lane; those outside the mask mean nothing.
    pub addresses: [u64; 32],
}

/// The lanes of a mask, in order.
#[inline]
pub(super) fn active(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize & 31);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl Lanes {
    /// Gives the first active lane `base`, and each later one a step more than the one before.
    #[inline(always)]
    pub fn fill(&mut self, mask: u32, base: u64, mut step: impl FnMut() -> Option<i64>) -> Option<()> {
        let mut take = self.stepping(mask, base);
        (1..mask.count_ones()).try_for_each(|_| step().map(&mut take))
    }

    /// Like [`Lanes::fill`], for a caller that has the steps: the result is to be given one for each later lane.
    #[inline(always)]
    pub fn stepping(&mut self, mut mask: u32, mut address: u64) -> impl FnMut(i64) {
        self.mask = mask;
        self.addresses[mask.trailing_zeros() as usize & 31] = address;
        #[inline(always)]
        move |step| {
            (mask, address) = (mask & mask.wrapping_sub(1), address.wrapping_add_signed(step));
            self.addresses[mask.trailing_zeros() as usize & 31] = address;
        }
    }

    /// Gives each active lane the next address.
    pub fn list(&mut self, mask: u32, mut next: impl FnMut() -> Option<u64>) -> Option<()> {
        self.mask = mask;
        active(mask).try_for_each(|lane| next().map(|address| self.addresses[lane] = address))
    }

    /// Splits the lanes of `mask` into those with equal keys, in the order of their first lanes.
    pub(super) fn groups<K: PartialEq>(
        &self,
        mut mask: u32,
        key: impl Fn(u64) -> K,
    ) -> impl Iterator<Item = (K, u32)> {
        std::iter::from_fn(move || {
            let first = key(self.addresses[active(mask).next()?]);
            let same = active(mask).filter(|&lane| key(self.addresses[lane]) == first);
            let group = same.fold(0, |group, lane| group | 1 << lane);
            mask &= !group;
            Some((first, group))
        })
    }
}
