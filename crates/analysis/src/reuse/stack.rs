//! Exact reuse distances of a sectored cache, in O(log n) an access for n distinct lines.
//!
//! Each line holds the stamp of its last use, and a line's distance is the number of stamps after its
//! own (Bennett and Kruskal). Stamps are bits, with a Fenwick tree over whole words.

use rustc_hash::FxHashMap;

/// The distance of a sector that no cache would hold.
pub(super) const NEVER: u32 = u32::MAX;
/// Stamps are renumbered when they outnumber the lines this many times.
const SPARSEST: usize = 16;

#[derive(Debug, Clone, Copy)]
struct Use {
    stamp: u32,
    /// For each sector, the line's longest distance since the sector was filled.
    distances: [u32; 4],
}

/// An LRU stack of lines of four sectors.
#[derive(Debug, Default)]
pub(super) struct Stack {
    lines: FxHashMap<u64, Use>,
    stamps: Stamps,
}

impl Stack {
    pub fn clear(&mut self) {
        self.lines.clear();
        self.stamps.restart(0);
    }

    /// Makes `line` the most recent, and fills the sectors in `fill`.
    ///
    /// Returns each sector's distance before that: a fully associative LRU cache held the sector if
    /// it has more lines than the distance.
    #[inline]
    pub fn touch(&mut self, line: u64, fill: u8) -> [u32; 4] {
        if self.stamps.next as usize >= SPARSEST * (self.lines.capacity() + 64) {
            self.renumber();
        }
        let stamps = &mut self.stamps;
        let last = (self.lines.entry(line))
            .and_modify(|last| {
                let distance = stamps.remove(last.stamp);
                last.distances = last.distances.map(|longest| longest.max(distance));
            })
            .or_insert(Use { stamp: 0, distances: [NEVER; 4] });
        let before = last.distances;
        last.stamp = stamps.push();
        last.distances =
            std::array::from_fn(|sector| if fill >> sector & 1 == 1 { 0 } else { before[sector] });
        before
    }

    /// Drops sectors of a line from caches of every size. Returns whether the line was ever used.
    pub fn forget(&mut self, line: u64, sectors: u8) -> bool {
        let last = self.lines.get_mut(&line);
        last.is_some_and(|last| {
            (0..4)
                .filter(|sector| sectors >> sector & 1 == 1)
                .for_each(|sector| last.distances[sector] = NEVER);
            true
        })
    }

    /// Forgets all but the latest `most` lines, once there are a quarter more.
    #[inline]
    pub fn trim(&mut self, most: usize) {
        if self.lines.len() > most + most / 4 {
            // A new table has no tombstones, which would make the old one grow.
            let (old, stamps) = (std::mem::take(&mut self.lines), &self.stamps);
            self.lines.reserve(most + most / 4 + 1);
            self.lines.extend(old.into_iter().filter(|(_, last)| (stamps.after(last.stamp) as usize) < most));
            self.renumber();
        }
    }

    /// Closes the gaps between stamps, so that memory follows the lines and not the accesses.
    #[cold]
    fn renumber(&mut self) {
        let count = self.lines.len() as u32;
        self.lines.values_mut().for_each(|last| last.stamp = count - 1 - self.stamps.after(last.stamp));
        self.stamps.restart(count);
    }
}

/// A set of stamps, to which only the next one can be added.
#[derive(Debug, Default)]
struct Stamps {
    next: u32,
    /// The word that is being filled. Most reuse ends here, and never reaches the tree.
    open: u64,
    words: Vec<u64>,
    /// `tree[i]` counts the stamps in words `i & (i + 1)` to `i`.
    tree: Vec<u32>,
    /// The stamps in `words`.
    closed: u32,
}

impl Stamps {
    /// Leaves the first `count` stamps and no others.
    fn restart(&mut self, count: u32) {
        self.words.clear();
        self.tree.clear();
        self.closed = 0;
        (0..count / 64).for_each(|_| self.close(u64::MAX));
        (self.next, self.open) = (count, (1 << (count % 64)) - 1);
    }

    #[inline]
    fn push(&mut self) -> u32 {
        self.open |= 1 << (self.next % 64);
        self.next += 1;
        if self.next.is_multiple_of(64) {
            let word = std::mem::take(&mut self.open);
            self.close(word);
        }
        self.next - 1
    }

    fn close(&mut self, word: u64) {
        let index = self.words.len();
        self.closed += word.count_ones();
        self.tree.push(self.closed - self.in_first(index & (index + 1)));
        self.words.push(word);
    }

    #[inline]
    fn in_first(&self, mut words: usize) -> u32 {
        let mut count = 0;
        while words > 0 {
            count += self.tree[words - 1];
            words &= words - 1;
        }
        count
    }

    #[inline]
    fn after(&self, stamp: u32) -> u32 {
        let index = stamp as usize / 64;
        let later = |word: u64| (word >> (stamp % 64) >> 1).count_ones();
        match self.words.get(index) {
            None => later(self.open),
            Some(&word) => later(word) + self.closed - self.in_first(index + 1) + self.open.count_ones(),
        }
    }

    /// Removes a stamp, and counts those after it.
    #[inline]
    fn remove(&mut self, stamp: u32) -> u32 {
        let after = self.after(stamp);
        let mut index = stamp as usize / 64;
        self.closed -= u32::from(index < self.words.len());
        *self.words.get_mut(index).unwrap_or(&mut self.open) &= !(1 << (stamp % 64));
        while let Some(count) = self.tree.get_mut(index) {
            *count -= 1;
            index |= index + 1;
        }
        after
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Lines from a range of any size up to 400, with the sectors to fill.
    fn accesses() -> impl Strategy<Value = Vec<(u64, u8)>> {
        (1..400u64).prop_flat_map(|lines| prop::collection::vec((0..lines, 0..16u8), 0..3000))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_distance_is_the_depth_in_a_plain_stack(accesses in accesses(), renumber_every in 1..2000usize) {
            let (mut stack, mut plain) = (Stack::default(), Vec::new());
            for (index, (line, _)) in accesses.into_iter().enumerate() {
                let depth = plain.iter().position(|&other| other == line);
                depth.map(|depth| plain.remove(depth));
                plain.insert(0, line);
                prop_assert_eq!(stack.touch(line, 15), [depth.map_or(NEVER, |depth| depth as u32); 4]);
                if index % renumber_every == 0 {
                    stack.renumber();
                }
            }
        }

        #[test]
        fn distances_tell_what_a_sectored_cache_of_any_size_holds(accesses in accesses(), size in 1..300u32) {
            let (mut stack, mut cache) = (Stack::default(), Vec::<(u64, u8)>::new());
            for (line, fill) in accesses {
                let valid = cache.iter().position(|entry| entry.0 == line).map_or(0, |at| cache.remove(at).1);
                cache.insert(0, (line, valid | fill));
                cache.truncate(size as usize);
                let held = stack.touch(line, fill).map(|distance| distance < size);
                prop_assert_eq!(held, [0, 1, 2, 3].map(|sector| valid >> sector & 1 == 1));
            }
        }
    }

    #[test]
    fn a_trimmed_stack_keeps_the_distances_of_its_latest_lines() {
        let mut stack = Stack::default();
        for line in 0..10_000 {
            stack.touch(line, 1);
            stack.trim(100);
        }
        assert!(stack.lines.capacity() < 300);
        assert_eq!([stack.touch(9900, 1)[0], stack.touch(9000, 1)[0]], [99, NEVER]);
    }

    #[test]
    fn memory_follows_the_lines_and_not_the_accesses() {
        let mut stack = Stack::default();
        for access in 0..100_000 {
            assert_eq!(stack.touch(access % 100, 1)[0], if access < 100 { NEVER } else { 99 });
        }
        assert!(stack.stamps.words.len() < 100);
    }
}
