//! Watches one cache array, and finds what other sizes and shapes would have done in its place.

use super::histogram::Histogram;
use super::stack::{NEVER, Stack};
use warpclock_gpu::Gpu;
use warpclock_gpu::cache::{Access, Cache, Geometry};
use warpclock_gpu::layout::count;

/// The associativities that are tried.
pub(super) const WAYS: [u32; 6] = [1, 2, 4, 8, 16, 32];
/// The multiples of its size that are tried.
pub(super) const SIZES: [f64; 5] = [0.5, 0.75, 1.0, 2.0, 4.0];
const SHADOWS: usize = WAYS.len() + SIZES.len();

/// One use of a line, and what the real array made of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Touch {
    /// As the array's policy saw it.
    pub access: Access,
    /// The sectors that are read.
    pub read: u8,
    /// Those of them that the array lacked.
    pub missed: u8,
    /// Others that it held, but that count as misses whatever its size.
    pub early: u8,
    /// The sectors that a write or a miss makes valid.
    pub fill: u8,
    /// Whether the array held the line.
    pub present: bool,
}

/// What probes saw of one instruction's reads.
#[derive(Debug, Clone, Default)]
pub(super) struct Sample {
    /// The distances of sectors that hit in the real array.
    pub hit: Histogram,
    /// The distances of those that missed.
    pub missed: Histogram,
    /// Misses that were a sector's first use, on a line that was present.
    pub sector: u64,
    /// Misses that a fully associative array would not have had.
    pub conflict: u64,
    pub stride: Stride,
}

impl Sample {
    pub fn add(&mut self, other: &Self) {
        self.hit.add(&other.hit, 1.0);
        self.missed.add(&other.missed, 1.0);
        self.sector += other.sector;
        self.conflict += other.conflict;
        self.stride = self.stride.max(other.stride);
    }
}

/// The step between successive lines that wins a majority vote (Boyer and Moore).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stride {
    lead: u64,
    votes: u64,
    step: u64,
    last: u64,
}

impl Stride {
    #[inline]
    fn vote(&mut self, line: u64) {
        let step = line.abs_diff(std::mem::replace(&mut self.last, line));
        if self.lead == 0 {
            self.step = step;
        }
        self.lead = if step == self.step { self.lead + 1 } else { self.lead - 1 };
        self.votes += 1;
    }

    /// In lines, if most steps were the same.
    pub fn lines(&self) -> Option<u64> {
        (self.step > 1 && 2 * self.lead > self.votes).then_some(self.step)
    }
}

/// How another array compared with the real one, on the same reads.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Comparison {
    pub sectors: u64,
    pub extra_misses: i64,
}

/// What the probes of a level saw in one kernel.
#[derive(Debug, Clone, Default)]
pub(super) struct Findings {
    /// By site.
    pub samples: Vec<Sample>,
    /// For each of [`WAYS`], and then of [`SIZES`].
    pub shadows: [Comparison; SHADOWS],
}

impl Findings {
    pub fn new(sites: usize) -> Self {
        Self { samples: vec![Sample::default(); sites], ..Self::default() }
    }

    pub fn sizes(&self) -> impl Iterator<Item = Comparison> + use<> {
        self.shadows.into_iter().skip(WAYS.len())
    }

    pub fn add(&mut self, other: &Self) {
        self.samples.iter_mut().zip(&other.samples).for_each(|(sum, sample)| sum.add(sample));
        for (sum, comparison) in self.shadows.iter_mut().zip(other.shadows) {
            sum.sectors += comparison.sectors;
            sum.extra_misses += comparison.extra_misses;
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Tag {
    valid: u8,
}

/// Some of the sets of an array of another shape.
#[derive(Debug, Default)]
struct Shadow {
    whole: Geometry,
    first: u32,
    /// None, if the array is not to be tried.
    sets: u32,
    cache: Cache<Tag>,
}

/// The sets that shadows follow: part `index` of `parts` equal ones.
#[derive(Debug, Clone, Copy)]
pub(super) struct Share {
    pub index: u32,
    pub parts: u32,
}

/// How much of an array a probe follows.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scope {
    /// The stack has one line in this many, a power of two, and its distances are scaled up (SHARDS).
    pub thinning: u32,
    /// Without it, no other associativity is tried.
    pub shadows: Option<Share>,
    /// Whether other sizes are tried too.
    pub resizes: bool,
}

/// A fully associative stack and arrays of other shapes, beside a real array.
#[derive(Debug, Default)]
pub(super) struct Probe {
    stack: Stack,
    lines: u32,
    thinning: u32,
    shadows: [Shadow; SHADOWS],
}

impl Probe {
    /// Starts beside an empty array, which has the policy that `key` names at this `place`.
    pub fn reset(&mut self, gpu: &Gpu, key: &'static str, place: usize, real: Geometry, scope: Scope) {
        (self.lines, self.thinning) = (real.sets * real.ways, scope.thinning);
        let resized = |times: f64| match scope.resizes {
            true => Geometry::new((f64::from(self.lines) * times) as u64, real.ways),
            false => real,
        };
        let shapes =
            WAYS.map(|ways| Geometry::new(self.lines.into(), ways)).into_iter().chain(SIZES.map(resized));
        for (shadow, whole) in self.shadows.iter_mut().zip(shapes) {
            (shadow.whole, shadow.sets) = (whole, 0);
            if let Some(Share { index, parts }) = scope.shadows.filter(|_| whole != real) {
                shadow.first = whole.sets * (index % parts) / parts;
                shadow.sets = (whole.sets / parts).max(1);
                shadow.cache.tags.renew(gpu, key, place, Geometry { sets: shadow.sets, ..whole });
            }
        }
        self.empty();
    }

    /// Follows the real array in forgetting all lines.
    pub fn empty(&mut self) {
        self.stack.clear();
        for shadow in self.shadows.iter_mut().filter(|shadow| shadow.sets > 0) {
            shadow.cache.reset(Geometry { sets: shadow.sets, ..shadow.whole });
        }
    }

    /// Lets the stack forget what only a cache of over `most` lines would hold.
    pub fn trim(&mut self, most: usize) {
        self.stack.trim(most / self.thinning as usize);
    }

    /// Follows the real array in dropping sectors. Returns false if no array can have the line.
    pub fn forget(&mut self, line: u64, sectors: u8, set_of: impl Fn(Geometry) -> u32) -> bool {
        let known = self.stack.forget(line, sectors);
        for shadow in self.shadows.iter_mut().filter(|shadow| known && shadow.sets > 0) {
            let set = set_of(shadow.whole).wrapping_sub(shadow.first);
            if set < shadow.sets
                && let Some(tag) = shadow.cache.find(set, line)
            {
                tag.valid &= !sectors;
            }
        }
        known
    }

    /// Follows one use of a line, and returns its sectors' distances if the stack has it.
    ///
    /// The read goes into `sample` and `ways`, where they are given. `set_of` is the array's hash.
    #[inline]
    pub fn watch(
        &mut self,
        touch: Touch,
        mut sample: Option<&mut Sample>,
        mut ways: Option<&mut [Comparison; SHADOWS]>,
        set_of: impl Fn(Geometry) -> u32,
    ) -> [u32; 4] {
        let line = touch.access.line;
        for (index, shadow) in self.shadows.iter_mut().enumerate().filter(|(_, shadow)| shadow.sets > 0) {
            let set = set_of(shadow.whole).wrapping_sub(shadow.first);
            if set < shadow.sets {
                let missed = shadow.access(set, touch);
                if let Some(ways) = &mut ways {
                    ways[index].sectors += count(touch.read);
                    ways[index].extra_misses += count(missed) as i64 - count(touch.missed) as i64;
                }
            }
        }
        if let Some(sample) = &mut sample {
            sample.stride.vote(line);
        }
        // This hash is not that of the sets, so that lines which crowd into one set are sampled too.
        let hash = (line ^ line >> 12).wrapping_mul(0x6a09_e667_f3bc_c909) >> 32;
        if (hash * u64::from(self.thinning)) >> 32 != 0 {
            return [NEVER; 4];
        }
        let distances = self.stack.touch(line, touch.fill).map(|lines| lines.saturating_mul(self.thinning));
        if let Some(sample) = sample {
            for sector in (0..4).filter(|sector| touch.read >> sector & 1 == 1) {
                let distance = if touch.early >> sector & 1 == 1 { NEVER } else { distances[sector] };
                if (touch.missed | touch.early) >> sector & 1 == 0 {
                    sample.hit.record(distance, 1.0);
                } else {
                    sample.missed.record(distance, 1.0);
                    sample.sector += u64::from(distance == NEVER && touch.present);
                    sample.conflict += u64::from(distance < self.lines);
                }
            }
        }
        distances
    }
}

impl Shadow {
    /// Returns the sectors that missed.
    fn access(&mut self, set: u32, touch: Touch) -> u8 {
        self.cache.open();
        let (tag, ..) = self.cache.access(set, touch.access);
        let valid = tag.valid;
        *tag = Tag { valid: valid | touch.fill };
        touch.read & !valid
    }
}
