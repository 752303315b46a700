//! How a cache's own lines and sectors lie over those of a trace, which have 128 and 32 bytes.

use warpclock_base::hints::bits;
use warpclock_trace::stream::LINE_BYTES;

use super::WHOLE_LINE;

/// The size of a cache's lines, and what a miss fetches. A line has four sectors, of at least 32 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LineShape {
    /// A traced line is two to this power of the cache's, or the other way round. One of them is 0.
    split: u32,
    joined: u32,
    sectored: bool,
}

impl Default for LineShape {
    fn default() -> Self {
        Self::TRACED
    }
}

impl LineShape {
    /// That of a trace.
    pub const TRACED: Self = Self { split: 0, joined: 0, sectored: true };

    /// Lines of a power of two from 32 to 512 bytes.
    pub fn new(bytes: u32, sectored: bool) -> Self {
        let (own, traced) = (bytes.max(1).ilog2(), LINE_BYTES.ilog2());
        Self { split: traced.saturating_sub(own), joined: own.saturating_sub(traced), sectored }
    }

    /// The mask of all sectors of one of the cache's lines. A short line keeps its sectors' traced places.
    #[inline(always)]
    fn whole(self, own: u64) -> u8 {
        let width = 4 >> self.split;
        (WHOLE_LINE >> (4 - width)) << ((own as u32 & ((1 << self.split) - 1)) * width)
    }

    /// The cache's lines, and their sectors, that hold some sectors of a traced line.
    #[inline(always)]
    pub fn own(self, line: u64, sectors: u8) -> impl Iterator<Item = (u64, u8)> {
        parts(
            self.split,
            #[inline(always)]
            move |piece| {
                let piece = u64::from(piece);
                let own = (line << self.split | piece) >> self.joined;
                let first = (line as usize & ((1 << self.joined) - 1)) * 4;
                let coarse =
                    || bits(sectors).fold(0, |mask, sector| mask | 1 << ((first + sector) >> self.joined));
                let sectors = if self.joined == 0 { sectors & self.whole(own) } else { coarse() };
                (self.split == 0 || sectors != 0).then_some((own, sectors))
            },
        )
    }

    /// What is fetched when `missing` sectors of one of the cache's lines are needed, if `valid` are there.
    #[inline(always)]
    pub fn fetched(self, own: u64, missing: u8, valid: u8) -> u8 {
        if self.sectored || missing == 0 { missing } else { self.whole(own) & !valid }
    }

    /// The traced lines and sectors that make up some sectors of one of the cache's lines.
    #[inline(always)]
    pub fn traced(self, own: u64, sectors: u8) -> impl Iterator<Item = (u64, u8)> {
        parts(
            self.joined,
            #[inline(always)]
            move |part| {
                let has = |sector: u32| (sectors >> ((4 * part + sector) >> self.joined) & 1) << sector;
                let sectors = if self.joined == 0 { sectors } else { (0..4).map(has).sum() };
                (sectors != 0).then_some((own << self.joined >> self.split | u64::from(part), sectors))
            },
        )
    }

    /// The sectors of one of the cache's lines that a write of whole traced sectors leaves whole.
    #[inline(always)]
    pub fn covered(self, line: u64, written: u8, (own, sectors): (u64, u8)) -> u8 {
        let is_covered =
            |&sector: &usize| self.traced(own, 1 << sector).all(|it| it.0 == line && it.1 & !written == 0);
        if self.joined == 0 {
            sectors & written
        } else {
            bits(sectors).filter(is_covered).map(|sector| 1 << sector).sum()
        }
    }
}

/// What `part` makes of each of two to the power `bits` parts. Unlike `filter_map`, it is always inlined, so
/// that nothing is left of it for a single part.
#[inline(always)]
fn parts<T>(bits: u32, part: impl Fn(u32) -> Option<T>) -> impl Iterator<Item = T> {
    struct Parts<F>(std::ops::Range<u32>, F);

    impl<T, F: Fn(u32) -> Option<T>> Iterator for Parts<F> {
        type Item = T;

        #[inline(always)]
        fn next(&mut self) -> Option<T> {
            loop {
                if let Some(found) = self.1(self.0.next()?) {
                    return Some(found);
                }
            }
        }

        /// Tests for the end last, so that a single part makes no loop.
        #[inline(always)]
        fn for_each<G: FnMut(T)>(mut self, mut each: G) {
            while self.0.start != self.0.end {
                if let Some(found) = self.1(self.0.start) {
                    each(found);
                }
                self.0.start += 1;
                if self.0.start == self.0.end {
                    break;
                }
            }
        }
    }

    Parts(0..1 << bits, part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lines_split_a_traced_one_and_long_ones_join_them() {
        let own = |bytes| Vec::from_iter(LineShape::new(bytes, true).own(5, 0b1011));
        assert_eq!(own(32), [(20, 0b0001), (21, 0b0010), (23, 0b1000)]);
        assert_eq!(own(64), [(10, 0b0011), (11, 0b1000)]);
        assert_eq!((own(128), own(256), own(512)), (vec![(5, 0b1011)], vec![(2, 0b1100)], vec![(1, 0b0010)]));
        let whole = |bytes, own| {
            let shape = LineShape::new(bytes, false);
            Vec::from_iter(shape.traced(own, shape.fetched(own, 0b1000, 0)))
        };
        assert_eq!((whole(64, 11), whole(256, 2)), (vec![(5, 0b1100)], vec![(4, 15), (5, 15)]));
        assert_eq!(LineShape::new(256, true).covered(5, 0b1011, (2, 0b1100)), 0b0100);
    }
}
