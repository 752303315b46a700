//! The heap behind `malloc` and `free` in kernels.

use std::collections::{BTreeMap, BTreeSet};

const ALIGNMENT: u64 = 16;

/// Hands out offsets, best fit first.
#[derive(Default)]
pub(super) struct Heap {
    /// Sizes by offset.
    used: BTreeMap<u64, u64>,
    /// The gaps below the last block in use, as size and offset.
    gaps: BTreeSet<(u64, u64)>,
}

impl Heap {
    /// Where the last block in use before `offset` ends.
    fn end_before(&self, offset: u64) -> u64 {
        self.used.range(..offset).next_back().map_or(0, |(start, bytes)| start + bytes)
    }

    pub fn allocate(&mut self, bytes: u64, capacity: u64) -> Option<u64> {
        let bytes = bytes.max(1).checked_next_multiple_of(ALIGNMENT)?;
        let start = match self.gaps.range((bytes, 0)..).next().copied() {
            Some(gap @ (size, start)) => {
                self.gaps.remove(&gap);
                self.gaps.extend((size > bytes).then_some((size - bytes, start + bytes)));
                start
            }
            None => Some(self.end_before(u64::MAX)).filter(|top| bytes <= capacity - top)?,
        };
        self.used.insert(start, bytes);
        Some(start)
    }

    /// Returns whether a block started there.
    pub fn free(&mut self, start: u64) -> bool {
        let Some(bytes) = self.used.remove(&start) else { return false };
        let (from, end) = (self.end_before(start), start + bytes);
        self.gaps.remove(&(start - from, from));
        if let Some((&next, _)) = self.used.range(start..).next() {
            self.gaps.remove(&(next - end, end));
            self.gaps.insert((next - from, from));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_join_and_a_full_heap_refuses() {
        let mut heap = Heap::default();
        let blocks = [1, 16, 17, 16].map(|bytes| heap.allocate(bytes, 80).unwrap());
        assert_eq!(blocks, [0, 16, 32, 64]);
        assert_eq!(heap.allocate(1, 80), None);
        assert!(heap.free(0) && heap.free(32) && heap.free(16) && !heap.free(16));
        assert_eq!([48, 16, 1].map(|bytes| heap.allocate(bytes, 80)), [Some(0), Some(48), None]);
    }
}
