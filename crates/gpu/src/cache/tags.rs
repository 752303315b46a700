//! A set-associative array of lines, under a cache policy.
//!
//! A way's tag, policy's state and owner's data take eight bytes, and a set is handled as vectors. The
//! simulator's speed hangs on how few host cache lines an access touches.

use std::fmt;

use bytemuck::cast_slice_mut;
use wide::u32x16;

use super::way::{DATA, TAG, matches, tag_of};
use super::{Access, CachePolicy, Geometry, Lru, MAX_WAYS, Victim, Way, Ways};
use crate::Gpu;
use crate::mechanism::Counters;
use warpclock_base::hints::prefetch;

/// What became of an access's line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It was there.
    Present,
    /// It was absent, and has been given a way.
    Inserted,
    /// It was absent, and stays out. Its way is a spare one, in which nothing is ever found.
    Bypassed,
}

/// The result of [`Tags::access`].
#[derive(Debug)]
pub struct Visit<'a> {
    /// The line's way.
    pub way: Way<'a>,
    /// How it came to that.
    pub outcome: Outcome,
    /// What left the way.
    pub victim: Victim,
    /// The way's number among [`Tags::places`].
    pub place: usize,
}

/// The tag array. The default one has the built-in policy.
#[derive(Default)]
pub struct Tags {
    geometry: Geometry,
    /// The ways that a set has room for: a power of two.
    width: usize,
    /// For each set, its ways' tags and then their other words, in whole host cache lines.
    memory: Vec<u32x16>,
    outside: Option<Box<dyn CachePolicy>>,
    spare: [u32; 2],
}

impl Tags {
    /// An array with a new policy of the kind that `key` names, for an SM or a slice. It has no shape yet.
    pub fn new(gpu: &Gpu, key: &'static str, place: usize) -> Self {
        Self::with_policy(gpu.outside_mechanism(key, place))
    }

    pub(super) fn with_policy(outside: Option<Box<dyn CachePolicy>>) -> Self {
        Self { outside, ..Self::default() }
    }

    /// Starts again with a new policy, as [`Tags::new`], but keeps the host's memory.
    pub fn renew(&mut self, gpu: &Gpu, key: &'static str, place: usize, geometry: Geometry) {
        self.outside = gpu.outside_mechanism(key, place);
        self.reset(geometry);
    }

    /// Empties the cache and gives it a shape. Memory is taken by [`Tags::open`].
    pub fn reset(&mut self, geometry: Geometry) {
        (self.geometry, self.width) = (geometry, (geometry.ways as usize).next_power_of_two().max(4));
        self.memory.clear();
        if let Some(policy) = &mut self.outside {
            policy.reset(geometry);
        }
    }

    /// As [`CachePolicy::report`].
    pub fn report(&mut self, counters: &mut Counters) {
        if let Some(policy) = &mut self.outside {
            policy.report(counters);
        }
    }

    /// Its shape.
    #[inline(always)]
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// How many places it has, for those who keep more about a line than a [`Way`] holds.
    #[inline(always)]
    pub fn places(&self) -> usize {
        self.geometry.sets as usize * self.width + 1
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
        self.memory.resize((2 * (self.places() - 1)).div_ceil(16), u32x16::default());
    }

    /// Starts bringing a set into the host's cache. The caller may know its ways, as for [`Tags::access_known`].
    #[inline(always)]
    pub fn prefetch(&self, set: u32, ways: Option<usize>) {
        let width = ways.unwrap_or(self.width);
        let tags = self.memory.as_ptr().cast::<u32>().wrapping_add(2 * set as usize * width);
        prefetch(tags);
        if 2 * width > u32x16::default().as_array().len() {
            prefetch(tags.wrapping_add(width));
        }
    }

    /// The host's memory that holds the sets, for those who prefetch it all.
    #[inline(always)]
    pub fn memory(&self) -> &[impl Sized] {
        &self.memory
    }

    /// The place of a line in `set`, if it is there. The policy is not told.
    #[inline(always)]
    pub fn find(&self, set: u32, line: u64) -> Option<usize> {
        let first = set as usize * self.width;
        let tags = bytemuck::cast_slice(&self.memory).get(2 * first..2 * first + self.width)?;
        let found = matches(tags, TAG, tag_of(line));
        (found != 0).then(|| first + found.trailing_zeros() as usize)
    }

    /// The way at a place, whichever line has it now.
    #[inline(always)]
    pub fn way(&mut self, place: usize) -> Way<'_> {
        let tag = place + (place & !(self.width - 1));
        match cast_slice_mut(&mut self.memory).get_mut(tag..).and_then(|words| words.split_first_mut()) {
            Some((tag, rest)) if self.width.wrapping_sub(1) < rest.len() => {
                Way { tag, word: &mut rest[self.width - 1] }
            }
            _ => {
                let [tag, word] = &mut self.spare;
                Way { tag, word }
            }
        }
    }

    /// Finds a line in `set`, or makes room for it unless the policy keeps it out.
    #[inline(always)]
    pub fn access(&mut self, set: u32, access: Access) -> Visit<'_> {
        // Compiled for each width that a set can have, so that it has no loops.
        match self.width {
            _ if self.outside.is_some() => self.access_outside(set, access),
            4 => self.access_lru::<4>(set, self.geometry.ways, access),
            8 => self.access_lru::<8>(set, self.geometry.ways, access),
            16 => self.access_lru::<16>(set, self.geometry.ways, access),
            _ => self.access_lru::<MAX_WAYS>(set, self.geometry.ways, access),
        }
    }

    /// The same, for a caller who knows that the policy is the built-in one, and that there are so many
    /// ways: a power of two, from 4.
    #[inline(always)]
    pub fn access_known<const WAYS: usize>(&mut self, set: u32, access: Access) -> Visit<'_> {
        debug_assert!(self.outside.is_none() && self.geometry.ways as usize == WAYS && self.width == WAYS);
        self.access_lru::<WAYS>(set, WAYS as u32, access)
    }

    #[inline(always)]
    fn access_lru<const WIDTH: usize>(&mut self, set: u32, ways: u32, access: Access) -> Visit<'_> {
        let sets = cast_slice_mut::<_, u32>(&mut self.memory).as_chunks_mut::<WIDTH>().0.as_chunks_mut().0;
        let [tags, words] = &mut sets[set as usize];
        visit::<_, true>(
            &mut Lru,
            [tags, words],
            &mut self.spare,
            Geometry { ways, ..self.geometry },
            set,
            &access,
        )
    }

    #[cold]
    #[inline(never)]
    fn access_outside(&mut self, set: u32, access: Access) -> Visit<'_> {
        let policy = self.outside.as_deref_mut().expect("the caller has checked");
        let both = &mut cast_slice_mut(&mut self.memory)[2 * set as usize * self.width..][..2 * self.width];
        visit::<_, false>(
            policy,
            both.split_at_mut(self.width).into(),
            &mut self.spare,
            self.geometry,
            set,
            &access,
        )
    }
}

/// A policy that `FILLS` names the first vacant way as its victim, if there is one.
#[inline(always)]
fn visit<'a, P: CachePolicy + ?Sized, const FILLS: bool>(
    policy: &mut P,
    [tags, words]: [&'a mut [u32]; 2],
    spare: &'a mut [u32; 2],
    geometry: Geometry,
    set: u32,
    access: &Access,
) -> Visit<'a> {
    let (width, tag) = (tags.len(), tag_of(access.line));
    let mut ways = Ways { set, count: geometry.ways, tags, words };
    let found = matches(tags, TAG, tag);
    let (mut way, mut outcome, mut victim) =
        (found.trailing_zeros() as usize & (width - 1), Outcome::Present, Victim::default());
    if found != 0 {
        policy.hit(&mut ways, way, access);
    } else if policy.bypass(&ways, access) {
        *spare = [0; 2];
        let ([tag, word], place) = (spare, geometry.sets as usize * width);
        return Visit { way: Way { tag, word }, outcome: Outcome::Bypassed, victim, place };
    } else {
        way = if FILLS { usize::MAX } else { matches(tags, u32::MAX, 0).trailing_zeros() as usize };
        if way >= ways.count() {
            way = policy.victim(&mut ways, access);
            way = if way < ways.count() { way } else { way % ways.count() };
        }
        way &= width - 1;
        policy.insert(&mut ways, way, access);
        (outcome, victim) = (Outcome::Inserted, Victim(std::mem::replace(&mut tags[way], tag)));
        words[way] &= !DATA;
    }
    let place = set as usize * width + way;
    Visit { way: Way { tag: &mut tags[way], word: &mut words[way] }, outcome, victim, place }
}

impl fmt::Debug for Tags {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Tags").field("geometry", &self.geometry).finish_non_exhaustive()
    }
}

/// [`Tags`] with an entry of any size beside each line, for the analyses.
#[derive(Debug, Default)]
pub struct Cache<E> {
    /// The array.
    pub tags: Tags,
    entries: Vec<E>,
}

impl<E: Copy + Default> Cache<E> {
    /// Empties the cache and gives it a shape. Memory is taken by [`Cache::open`].
    pub fn reset(&mut self, geometry: Geometry) {
        self.tags.reset(geometry);
    }

    /// Makes a reset cache ready for use.
    #[inline(always)]
    pub fn open(&mut self) {
        self.tags.open();
        self.entries.resize(self.tags.places(), E::default());
    }

    /// A line's entry, if it is there. The policy is not told.
    #[inline(always)]
    pub fn find(&mut self, set: u32, line: u64) -> Option<&mut E> {
        self.entries.get_mut(self.tags.find(set, line)?)
    }

    /// The entry at a place.
    #[inline(always)]
    pub fn at(&mut self, place: usize) -> &mut E {
        &mut self.entries[place]
    }

    /// As [`Tags::access`]. Returns the line's entry, which is new unless it was there, and its place.
    #[inline(always)]
    pub fn access(&mut self, set: u32, access: Access) -> (&mut E, Outcome, usize) {
        let Visit { outcome, place, .. } = self.tags.access(set, access);
        let entry = &mut self.entries[place];
        if outcome != Outcome::Present {
            *entry = E::default();
        }
        (entry, outcome, place)
    }
}
