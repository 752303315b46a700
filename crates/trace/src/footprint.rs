//! The global memory that a launch touches: enough to warm a cache, and to tell whether two launches conflict.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::stream::Line;
use super::{Kernel, Survey};
use warpclock_base::Result;
use warpclock_base::hashing::fibonacci;

/// Lines are kept by the page, with four bits for the sectors of each.
pub const PAGE_LINES: u64 = 32;
/// The most that is kept in order: 256 MiB of lines, more than any cache holds.
const MOST_LINES: u64 = 1 << 21;
const MOST_PAGES: usize = 1 << 18;
/// The most ranges that are read, and that are written. Beyond it the nearest are joined.
const MOST_RANGES: usize = 1 << 12;
/// Pages whose last touches fall in one of this many parts of a launch are kept in the order of their
/// addresses, which compresses well.
const EPOCHS: u64 = 256;

/// One line of a [`LaunchFootprint`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Touch {
    /// Its address, divided by the size of a line.
    pub line: u64,
    /// Bit i: sector i is read or written. Never 0.
    pub sectors: u8,
    /// Bit i: sector i is written.
    pub written: u8,
    /// More than one block touches it.
    pub shared: bool,
}

/// The lines of one page of a [`LaunchFootprint`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Page {
    /// The number of its first line, divided by [`PAGE_LINES`].
    pub number: u64,
    /// Four bits for each line: the sectors that are read or written.
    pub sectors: u128,
    /// Likewise those that are written.
    pub written: u128,
    /// A bit for each line that more than one block touches.
    pub shared: u32,
}

impl Page {
    /// A bit for each line that has any of its four in `sectors`.
    pub fn lines_in(sectors: u128) -> u32 {
        let half = |sectors: u64| {
            let pairs = sectors | sectors >> 1;
            let steps =
                [(3, 0x0303_0303_0303_0303), (6, 0x000f_000f_000f_000f), (12, 0xff_0000_00ff), (24, 0xffff)];
            let ones = (pairs | pairs >> 2) & (u64::MAX / 15);
            steps.into_iter().fold(ones, |bits, (shift, kept)| (bits | bits >> shift) & kept) as u32
        };
        half(sectors as u64) | half((sectors >> 64) as u64) << 16
    }
}

/// How many lines have any of their sectors in a page's mask.
fn count(sectors: u128) -> u64 {
    Page::lines_in(sectors).count_ones().into()
}

/// The global lines that a launch touches.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LaunchFootprint {
    /// The line numbers that it reads, in order. The ranges may take in lines between those.
    pub reads: Vec<Range<u64>>,
    /// Likewise those that it writes.
    pub writes: Vec<Range<u64>>,
    /// By their last touch, oldest first.
    pub(crate) pages: Vec<Page>,
}

fn overlap(mut a: &[Range<u64>], mut b: &[Range<u64>]) -> bool {
    while let ([first, rest_a @ ..], [second, rest_b @ ..]) = (a, b) {
        match (first.end <= second.start, second.end <= first.start) {
            (true, _) => a = rest_a,
            (_, true) => b = rest_b,
            _ => return true,
        }
    }
    false
}

impl LaunchFootprint {
    /// Works it out from the kernel's instructions.
    pub fn of(kernel: &Kernel) -> Result<Self> {
        Ok(Survey::of(kernel)?.footprint)
    }

    /// Its lines, roughly in the order of their last touch. Those before the last 256 MiB are left out.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = Touch> {
        self.pages.iter().flat_map(|page| {
            let touch = |index: u64| {
                let [sectors, written] =
                    [page.sectors, page.written].map(|all| (all >> (4 * index)) as u8 & 15);
                let line = page.number.wrapping_mul(PAGE_LINES) + index;
                (sectors != 0).then_some(Touch {
                    line,
                    sectors,
                    written,
                    shared: page.shared >> index & 1 != 0,
                })
            };
            (0..PAGE_LINES).filter_map(touch)
        })
    }

    /// The same lines by the page.
    pub fn pages(&self) -> &[Page] {
        &self.pages
    }

    /// How many [`LaunchFootprint::lines`] gives.
    pub fn len(&self) -> usize {
        self.pages.iter().map(|page| count(page.sectors) as usize).sum()
    }

    /// Whether the launch touches no global memory.
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        for &Page { number, sectors, written, shared } in &self.pages {
            let words = [u128::from(number) << 32 | u128::from(shared), sectors, written];
            hash.update(words.map(u128::to_le_bytes).as_flattened());
        }
        hash.digest()
    }

    /// Whether either writes a line that the other touches.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        overlap(&self.writes, &other.writes)
            || overlap(&self.writes, &other.reads)
            || overlap(&self.reads, &other.writes)
    }
}

#[derive(Clone, Copy, Default)]
struct Seen {
    page: u64,
    time: u64,
    /// The sectors that are read, then those that are written; two lines to a byte.
    sectors: [[u8; 16]; 2],
    /// The block that touched it last; then a bit for each line that any block, and an earlier one, touched.
    block: u32,
    lines: u32,
    earlier: u32,
    shared: u32,
}

/// A footprint as it is gathered, in bounded memory.
#[derive(Default)]
pub(crate) struct Gatherer {
    seen: Vec<Seen>,
    places: FxHashMap<u64, u32>,
    /// By a hash of their numbers, the places of the pages that were touched last.
    recent: [[u32; 32]; 32],
    /// What is read and what is written, and the lines touched and written, in pages that have left `seen`.
    ranges: [Vec<Range<u64>>; 2],
    counts: [u64; 2],
}

/// Sorts ranges, and joins those that meet and then the nearest, until few enough are left.
fn tidy(ranges: &mut Vec<Range<u64>>) {
    let join = |ranges: &mut Vec<Range<u64>>, gap: u64| {
        ranges.dedup_by(|next, kept| {
            let is_near = next.start <= kept.end.saturating_add(gap);
            kept.end = if is_near { kept.end.max(next.end) } else { kept.end };
            is_near
        })
    };
    ranges.sort_unstable_by_key(|range| range.start);
    join(ranges, 0);
    if let Some(surplus) = ranges.len().checked_sub(MOST_RANGES + 1) {
        let mut gaps = Vec::from_iter(ranges.windows(2).map(|pair| pair[1].start - pair[0].end));
        join(ranges, *gaps.select_nth_unstable(surplus).1);
    }
}

impl Gatherer {
    #[inline(always)]
    pub fn touch(&mut self, line: Line, writes: bool, block: u64, time: u64) {
        let page = line.number / PAGE_LINES;
        let slot = (fibonacci(page) >> 54) as usize;
        let mut place = self.recent.as_flattened()[slot];
        if self.seen.get(place as usize).is_none_or(|seen| seen.page != page) {
            place = self.find(page);
            self.recent.as_flattened_mut()[slot] = place;
        }
        let (seen, index) = (&mut self.seen[place as usize], (line.number % PAGE_LINES) as usize);
        if std::mem::replace(&mut seen.block, block as u32) != block as u32 {
            seen.earlier = seen.lines;
        }
        seen.lines |= 1 << index;
        seen.shared |= seen.earlier & 1 << index;
        seen.time = seen.time.max(time);
        seen.sectors[usize::from(writes)][index / 2] |= line.sectors << (4 * (index % 2));
    }

    #[inline(never)]
    fn find(&mut self, page: u64) -> u32 {
        if self.seen.len() >= 4 * MOST_PAGES {
            self.seen
                .select_nth_unstable_by_key(MOST_PAGES, |seen| (std::cmp::Reverse(seen.time), seen.page));
            let older = self.seen.split_off(MOST_PAGES);
            self.account(&older);
            self.places = (0..).zip(&self.seen).map(|(place, seen)| (seen.page, place)).collect();
        }
        *self.places.entry(page).or_insert_with(|| {
            self.seen.push(Seen { page, ..Seen::default() });
            self.seen.len() as u32 - 1
        })
    }

    fn account(&mut self, pages: &[Seen]) {
        for seen in pages {
            let masks @ [read, written] = seen.sectors.map(u128::from_le_bytes);
            self.counts = [self.counts[0] + count(read | written), self.counts[1] + count(written)];
            for (ranges, mut mask) in self.ranges.iter_mut().zip(masks) {
                while mask != 0 {
                    let index = mask.trailing_zeros() / 4;
                    mask &= !(15 << (4 * index));
                    let line = seen.page * PAGE_LINES + u64::from(index);
                    match ranges.last_mut() {
                        Some(last) if last.end == line => last.end = line.saturating_add(1),
                        _ => ranges.push(line..line.saturating_add(1)),
                    }
                }
                if ranges.len() > 4 * MOST_PAGES {
                    tidy(ranges);
                }
            }
        }
        self.ranges.iter_mut().for_each(tidy);
    }

    /// Also returns how many lines are touched, and how many written.
    pub fn finish(mut self) -> (LaunchFootprint, [u64; 2]) {
        let mut seen = std::mem::take(&mut self.seen);
        let epoch = seen.iter().map(|seen| seen.time).max().unwrap_or(0) / EPOCHS + 1;
        seen.sort_unstable_by_key(|seen| (seen.time / epoch, seen.page));
        self.account(&seen);
        let mut lines = 0;
        let latest = seen.iter().rev().take(MOST_PAGES).map_while(|seen| {
            let [read, written] = seen.sectors.map(u128::from_le_bytes);
            lines += count(read | written);
            (lines <= MOST_LINES).then_some(Page {
                number: seen.page,
                sectors: read | written,
                written,
                shared: seen.shared,
            })
        });
        let mut pages = Vec::from_iter(latest);
        pages.reverse();
        let [reads, writes] = self.ranges;
        (LaunchFootprint { reads, writes, pages }, self.counts)
    }
}
