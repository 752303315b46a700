//! Putting a window's requests in the order that they were made, to within a 64th of the window.

use warpclock_gpu::address::Location;

const SPANS: usize = 64;
/// Up to this many are sorted by comparison. More are counted by span.
const FEW: usize = 12;

/// A request's span of the window, its position among the requests, and where its line is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Key {
    span: u32,
    pub position: u32,
    pub at: Location,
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
        for (position, (item, key)) in items.iter().zip(&mut *keys).enumerate() {
            let (cycle, at) = describe(item);
            *key = Key { span: (u32::from(cycle) >> shift) % SPANS as u32, position: position as u32, at };
            places[key.span as usize] += 1;
        }
        if keys.len() <= FEW {
            keys.sort_unstable_by_key(|key| u64::from(key.span) << 32 | u64::from(key.position));
            return keys;
        }
        let (sorted, mut total) = (room(&mut self.sorted, keys.len()), 0);
        places.iter_mut().for_each(|place| total += std::mem::replace(place, total));
        for key in &*keys {
            let place = &mut places[key.span as usize % SPANS];
            sorted[std::mem::replace(place, *place + 1) as usize] = *key;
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
