//! Putting a window's requests in the order that they were made.

use warpclock_base::hints::bits;

/// Up to this many are sorted by comparison. More are counted by cycle, of which a window has few.
const FEW: usize = 20;

/// An item's cycle within the window, above its position among the items.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(super) struct Key(u64);

impl Key {
    #[inline(always)]
    pub fn new(cycle: u32, position: usize) -> Self {
        Self(u64::from(cycle) << 32 | position as u64)
    }

    #[inline(always)]
    pub fn cycle(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        self.0 as u32 as usize
    }
}

#[derive(Debug, Default)]
pub(super) struct Sorter {
    /// For each cycle, its number of keys, and then the place of its next. All 0 between uses.
    counts: Vec<[u32; 64]>,
    /// The cycles that have keys, as bits.
    used: Vec<u64>,
    sorted: Vec<Key>,
}

impl Sorter {
    /// Sorts keys whose positions ascend, and whose cycles are below `length`.
    #[inline(always)]
    pub fn sort<'a>(&'a mut self, keys: &'a mut [Key], length: usize) -> &'a [Key] {
        if keys.len() <= FEW {
            keys.sort_unstable();
            return keys;
        }
        self.counts.resize(length.div_ceil(64), [0; 64]);
        self.used.resize(length.div_ceil(64), 0);
        let (counts, used) = (self.counts.as_flattened_mut(), &mut self.used[..]);
        for key in &*keys {
            counts[key.cycle()] += 1;
            used[key.cycle() / 64] |= 1 << (key.cycle() % 64);
        }
        let mut total = 0;
        for (word, &used) in used.iter().enumerate() {
            for bit in bits(used) {
                total += std::mem::replace(&mut counts[64 * word + bit], total);
            }
        }
        let sorted = room(&mut self.sorted, keys.len());
        for &key in &*keys {
            sorted[counts[key.cycle()] as usize] = key;
            counts[key.cycle()] += 1;
        }
        for (word, used) in used.iter_mut().enumerate() {
            if std::mem::take(used) != 0 {
                self.counts[word] = [0; 64];
            }
        }
        sorted
    }
}

/// The first `length` items of scratch space that only ever grows.
#[inline(always)]
pub(super) fn room<T: Clone + Default>(scratch: &mut Vec<T>, length: usize) -> &mut [T] {
    if scratch.len() < length {
        scratch.resize(length, T::default());
    }
    &mut scratch[..length]
}
