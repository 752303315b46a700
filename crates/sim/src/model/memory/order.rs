//! Putting a window's requests in the order that they were made, to within a 64th of the window.

use warpclock_base::hints::bits;

const SPANS: usize = u64::BITS as usize;

/// A counting sort, with its scratch space.
#[derive(Debug, Default)]
pub(super) struct Sorter<T>(Vec<T>);

impl<T: Clone + Default> Sorter<T> {
    /// What `convert` makes of each item, in the order of their cycles, which are below `length`, and else as
    /// they came.
    #[inline(always)]
    pub fn sort<I>(
        &mut self,
        items: &[I],
        (cycle, length): (impl Fn(&I) -> u16, u64),
        mut convert: impl FnMut(&I, &mut T),
    ) -> &[T] {
        let shift = length.div_ceil(SPANS as u64).next_power_of_two().ilog2();
        let span = |item| (usize::from(cycle(item)) >> shift) % SPANS;
        let (mut places, mut used, mut total) = ([0u32; SPANS], 0u64, 0);
        for span in items.iter().map(span) {
            places[span] += 1;
            used |= 1 << span;
        }
        bits(used).for_each(|span| total += std::mem::replace(&mut places[span], total));
        if self.0.len() < items.len() {
            self.0.resize(items.len(), T::default());
        }
        let sorted = &mut self.0[..items.len()];
        for item in items {
            let place = &mut places[span(item)];
            convert(item, &mut sorted[std::mem::replace(place, *place + 1) as usize]);
        }
        sorted
    }
}
