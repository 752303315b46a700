//! A set-associative array of lines with LRU replacement, used for the L1s and the L2 slices.
//!
//! A way's tag, recency and owner's data take eight bytes, and a set is handled as vectors. The
//! simulator's speed hangs on how few host cache lines an access touches.

#![allow(missing_docs)]

use bytemuck::{cast_slice, cast_slice_mut};
use wide::{u32x4, u32x8, u32x16};

use warpclock_base::hints::{prefetch, rarely};

/// The most ways that a set can have.
pub const MAX_WAYS: usize = 32;

/// Spreads a number over all 64 bits.
#[inline(always)]
pub fn scramble(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Which of `count` bins a number falls in, for any positive count.
///
/// Like the XOR hashes of real caches, it deals consecutive numbers out almost perfectly evenly and
/// breaks up power-of-two strides: each run of 2^16 numbers is a low-discrepancy sequence.
#[inline(always)]
pub fn spread(number: u64, count: u32) -> u32 {
    let folded = number ^ (number >> 5 & 0x1f) ^ (number >> 10 & 0x3ff) ^ (scramble(number >> 16) >> 48);
    (((scramble(folded) >> 32) * u64::from(count)) >> 32) as u32
}

/// The shape of a cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Geometry {
    /// Sets; at least 1.
    pub sets: u32,
    /// Lines in a set: 1 to [`MAX_WAYS`].
    pub ways: u32,
}

impl Geometry {
    /// The shape nearest to `lines` lines with `ways` ways.
    pub fn new(lines: u64, ways: u32) -> Self {
        let ways = u64::from(ways).min(lines).clamp(1, MAX_WAYS as u64);
        Self { sets: ((lines + ways / 2) / ways).max(1) as u32, ways: ways as u32 }
    }

    /// The set of a line.
    #[inline(always)]
    pub fn set_of(&self, line: u64) -> u32 {
        spread(line, self.sets)
    }
}

const FLAG_BITS: u32 = 8;
/// The bits of data that a cache's owner can keep with each line.
pub const DATA_BITS: u32 = 27;
const DATA: u32 = (1 << DATA_BITS) - 1;

/// First each way's tag, or 0 if it is empty, above its flags. Then each way's rank above its data:
/// rank 0 is the next victim, and `ways - 1` the most recent.
type Set<const WIDTH: usize> = [[u32; WIDTH]; 2];

/// Bit i is set if `values[i] & mask == wanted`.
#[inline(always)]
fn matches<const WIDTH: usize>(values: &[u32; WIDTH], mask: u32, wanted: u32) -> u32 {
    let (eights, rest) = values.as_chunks();
    let mut found = 0;
    for (index, &eight) in eights.iter().enumerate() {
        found |= (u32x8::from(eight) & u32x8::splat(mask)).simd_eq(u32x8::splat(wanted)).to_bitmask()
            << (8 * index);
    }
    if let Some(&four) = rest.first_chunk() {
        found = (u32x4::from(four) & u32x4::splat(mask)).simd_eq(u32x4::splat(wanted)).to_bitmask();
    }
    found
}

/// Compiles an expression for each width that a set can have, so that it has no loops.
macro_rules! for_width {
    ($tags:ident, $width:ident => $body:expr) => {
        match $tags.width {
            4 => {
                const $width: usize = 4;
                $body
            }
            8 => {
                const $width: usize = 8;
                $body
            }
            16 => {
                const $width: usize = 16;
                $body
            }
            _ => {
                const $width: usize = MAX_WAYS;
                $body
            }
        }
    };
}

/// 24 bits of a line's number, above room for its flags. Two lines of one set share them only if they are
/// over 2 GiB apart, and then with a chance of one in 16 million.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tag(u32);

impl Tag {
    #[inline(always)]
    pub fn of(line: u64) -> Self {
        Self((((line ^ scramble(line >> 24) >> 40) as u32) << FLAG_BITS).max(1 << FLAG_BITS))
    }
}

/// Where a line is, or where it would go.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    /// The index of the set's first way.
    first: usize,
    way: usize,
    tag: Tag,
    /// Whether the line is there.
    pub present: bool,
}

impl Place {
    /// A number below [`Tags::places`], for those who keep more about a line than a [`Way`] holds.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.first + self.way
    }
}

/// What a cache's owner keeps with a line.
#[derive(Debug)]
pub struct Way<'a> {
    tag: &'a mut u32,
    word: &'a mut u32,
}

impl Way<'_> {
    #[inline(always)]
    pub fn flags(&self) -> u8 {
        *self.tag as u8
    }

    #[inline(always)]
    pub fn set_flags(&mut self, flags: u8) {
        *self.tag = *self.tag & !0xff | u32::from(flags);
    }

    #[inline(always)]
    pub fn data(&self) -> u32 {
        *self.word & DATA
    }

    /// Keeps the low [`DATA_BITS`] of `data`.
    #[inline(always)]
    pub fn set_data(&mut self, data: u32) {
        *self.word = *self.word & !DATA | data & DATA;
    }
}

/// What made room for a line. All is zero if nothing had to.
#[derive(Debug, Clone, Copy, Default)]
pub struct Victim {
    /// Stands for its number: neighbouring lines have neighbouring tags.
    pub tag: u32,
    pub flags: u8,
}

#[derive(Debug, Default)]
pub struct Tags {
    geometry: Geometry,
    /// The ways that a set has room for: a power of two.
    width: usize,
    /// The sets, in whole host cache lines.
    memory: Vec<u32x16>,
}

impl Tags {
    /// Empties the cache and gives it a shape. Memory is taken by [`Tags::open`].
    pub fn reset(&mut self, geometry: Geometry) {
        (self.geometry, self.width) = (geometry, (geometry.ways as usize).next_power_of_two().max(4));
        self.memory.clear();
    }

    #[inline(always)]
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    #[inline(always)]
    pub fn places(&self) -> usize {
        self.geometry.sets as usize * self.width
    }

    /// Makes a reset cache ready for use, on the thread that will use it.
    #[inline(always)]
    pub fn open(&mut self) {
        if self.memory.is_empty() {
            self.allocate();
        }
    }

    #[cold]
    fn allocate(&mut self) {
        self.memory.resize((2 * self.places()).div_ceil(16), u32x16::default());
    }

    /// Starts bringing a set into the host's cache, here and in a cache of the same shape.
    #[inline(always)]
    pub fn prefetch_with(&self, twin: &Self, set: u32) {
        let first = 2 * set as usize * self.width;
        for cache in [self, twin] {
            let tags = cache.memory.as_ptr().cast::<u32>().wrapping_add(first);
            prefetch(tags);
            prefetch(tags.wrapping_add(self.width));
        }
    }

    /// Brings every set into the host's cache. It reads them, since a host drops most of so many hints.
    #[inline(always)]
    pub fn prefetch_all(&self) {
        let mut sum = 0;
        for line in &self.memory {
            sum ^= line.as_array()[0];
        }
        std::hint::black_box(sum);
    }

    /// Looks for a line in `set`, changing nothing.
    #[inline(always)]
    pub fn find(&self, set: u32, line: u64) -> Place {
        for_width!(self, WIDTH => search::<WIDTH>(&cast_slice(&self.memory)[set as usize], set, Tag::of(line)))
    }

    /// Gives the place to its line, with no flags and no data if the line was absent.
    ///
    /// With `promote`, the line becomes the most recent; without, a line that evicts another is the
    /// next victim.
    #[inline(always)]
    pub fn claim(&mut self, place: Place, promote: bool) -> (Way<'_>, Victim) {
        let top = self.geometry.ways - 1;
        for_width!(self, WIDTH => {
            take(&mut sets::<WIDTH>(&mut self.memory)[place.first / WIDTH], place, top, promote)
        })
    }

    /// [`Tags::find`] and [`Tags::claim`] in one. Also returns whether the line was there.
    #[inline(always)]
    pub fn access(&mut self, set: u32, tag: Tag, promote: bool) -> (Way<'_>, Victim, bool) {
        let top = self.geometry.ways - 1;
        for_width!(self, WIDTH => {
            let ways = &mut sets::<WIDTH>(&mut self.memory)[set as usize];
            let place = search(ways, set, tag);
            let (way, victim) = take(ways, place, top, promote);
            (way, victim, place.present)
        })
    }
}

#[inline(always)]
fn sets<const WIDTH: usize>(memory: &mut [u32x16]) -> &mut [Set<WIDTH>] {
    cast_slice_mut(memory).as_chunks_mut().0.as_chunks_mut().0
}

#[inline(always)]
fn search<const WIDTH: usize>([tags, words]: &Set<WIDTH>, set: u32, tag: Tag) -> Place {
    let found = matches(tags, u32::MAX << FLAG_BITS, tag.0);
    let way = if found != 0 {
        found
    } else {
        rarely();
        matches(words, !DATA, 0)
    }
    .trailing_zeros() as usize;
    Place { first: set as usize * WIDTH, way, tag, present: found != 0 }
}

#[inline(always)]
fn take<const WIDTH: usize>(
    [tags, words]: &mut Set<WIDTH>,
    place: Place,
    top: u32,
    promote: bool,
) -> (Way<'_>, Victim) {
    let way = place.way % WIDTH;
    let (tag, mut word) = (tags[way], words[way]);
    if promote || tag == 0 {
        for other in &mut *words {
            *other -= u32::from(*other > word | DATA) << DATA_BITS;
        }
        word = top << DATA_BITS | word & DATA;
    }
    let mut victim = Victim::default();
    if !place.present {
        rarely();
        victim = Victim { tag: tag >> FLAG_BITS, flags: tag as u8 };
        (tags[way], word) = (place.tag.0, word & !DATA);
    }
    words[way] = word;
    (Way { tag: &mut tags[way], word: &mut words[way] }, victim)
}

/// [`Tags`] with an entry of any size beside each line, for the analyses.
#[derive(Debug, Default)]
pub struct Cache<E> {
    tags: Tags,
    entries: Vec<E>,
}

impl<E: Copy + Default> Cache<E> {
    /// Empties the cache and gives it a shape. Memory is taken by [`Cache::open`].
    pub fn reset(&mut self, geometry: Geometry) {
        self.tags.reset(geometry);
        self.entries.clear();
    }

    pub fn geometry(&self) -> Geometry {
        self.tags.geometry()
    }

    /// Makes a reset cache ready for use.
    #[inline(always)]
    pub fn open(&mut self) {
        self.tags.open();
        self.entries.resize(self.tags.places(), E::default());
    }

    /// Looks for a line in `set`, changing nothing.
    #[inline(always)]
    pub fn find(&self, set: u32, line: u64) -> Place {
        self.tags.find(set, line)
    }

    /// A place's position among the entries, which stays valid until the cache is reset.
    #[inline(always)]
    pub fn index(&self, place: Place) -> usize {
        place.index()
    }

    #[inline(always)]
    pub fn at(&mut self, index: usize) -> Option<&mut E> {
        self.entries.get_mut(index)
    }

    /// As [`Tags::claim`]. If the line was absent, the entry is still the victim's (the default one if
    /// the way was empty), for the caller to replace.
    #[inline(always)]
    pub fn claim(&mut self, place: Place, promote: bool) -> &mut E {
        self.tags.claim(place, promote);
        &mut self.entries[place.index()]
    }
}
