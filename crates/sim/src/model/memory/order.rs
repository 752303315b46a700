//! Putting a window's requests in the order that they were made, to within a 64th of the window.

use warpclock_gpu::address::Location;

const SPANS: usize = 64;
/// Up to this many are sorted by comparison. More are counted by span.
const FEW: usize = 12;

/// A request's span of the window above its position among the requests, and where its line is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Key {
    rank: u64,
    pub at: Location,
}

impl Key {
    #[inline(always)]
    fn span(self) -> usize {
        (self.rank >> 32) as usize % SPANS
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        self.rank as u32 as usize
    }
}

#[derive(Debug, Default)]
pub(super) struct Sorter {
    keys: Vec<Key>,
    sorted: Vec<Key>,
}

impl Sorter {
    /// Sorts items by the cycle, below `length`, that `describe` gives, and else leaves them as they came.
    #[inline(always)]
    pub fn sort<T>(
        &mut self,
        items: &[T],
        length: u64,
        mut describe: impl FnMut(&T) -> (u16, Location),
    ) -> &[Key] {
        let shift = length.div_ceil(SPANS as u64).next_power_of_two().ilog2();
        let (keys, mut places) = (room(&mut self.keys, items.len()), [0u32; SPANS]);
        for ((position, item), key) in (0..).zip(items).zip(&mut *keys) {
            let (cycle, at) = describe(item);
            *key = Key { rank: u64::from(cycle) >> shift << 32 | position, at };
            places[key.span()] += 1;
        }
        if keys.len() <= FEW {
            keys.sort_unstable_by_key(|key| key.rank);
            return keys;
        }
        let (sorted, mut total) = (room(&mut self.sorted, keys.len()), 0);
        places.iter_mut().for_each(|place| total += std::mem::replace(place, total));
        for &key in &*keys {
            sorted[places[key.span()] as usize] = key;
            places[key.span()] += 1;
        }
        sorted
    }
}

/// The first `length` items of scratch space that only ever grows.
#[inline(always)]
fn room(scratch: &mut Vec<Key>, length: usize) -> &mut [Key] {
    if scratch.len() < length {
        scratch.resize(length, Key::default());
    }
    &mut scratch[..length]
}
