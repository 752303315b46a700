//! *Phrases*: executed instructions that come again with nothing changed but where their accesses begin, and the
//! masks of those that are *loose*.
//!
//! A phrase is recorded again as its number and those addresses and masks, and the builder writes it in a few steps.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::coalesce::{Coalescer, Windows};
use super::gathered::Gathered;
use super::lanes::{Lanes, active};
use super::paths::Spacing;
use super::record::{Item, Items, Record};
use super::role::Role;
use super::rule::Rule;
use super::site::Known;
use crate::isa::Space;
use crate::stream::LINE_BYTES;

/// An instruction with more items than this is in no phrase.
const MOST_ITEMS: usize = 8;
/// The most families, which take up to 20 KiB each.
const MOST_FAMILIES: usize = 1 << 11;
/// A family's lanes lie so near each other that a stream has their lines as steps.
const REACH_BYTES: u64 = 1 << 28;
const UNKNOWN: u32 = u32::MAX;

/// How much of a phrase comes before one of its instructions.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Before {
    pub items: u32,
    pub stores: u32,
    pub idle: u32,
    pub loose: u32,
    /// Where the instructions end that lie in one stretch with this one, and need only be written.
    pub plain_until: u32,
}

/// Where an item comes from.
#[derive(Debug, Clone, Copy)]
enum Source {
    /// Its place among the items.
    Fixed(u32),
    Family(u32),
}

/// Executed instructions, kept to be recorded again.
#[derive(Debug, Clone)]
pub struct Phrase {
    pub(super) records: Vec<Record>,
    /// Their site numbers; those of the loose ones; and the site and mask of each other one that lacks lanes.
    pub(super) sites: Vec<u32>,
    pub(super) loose: Vec<u32>,
    pub(super) idle: Vec<(u32, u32)>,
    /// For each instruction, and for the end.
    pub(super) before: Vec<Before>,
    sources: Vec<Source>,
}

impl Default for Phrase {
    fn default() -> Self {
        let (records, sites, loose, idle, sources) = Default::default();
        Self { records, sites, loose, idle, sources, before: vec![Before::default()] }
    }
}

/// One of a recorder's phrases.
#[derive(Debug, Clone, Copy)]
pub struct PhraseId(u32);

/// One item of a phrase as it was recorded again, with the first address of its access.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pick {
    pub item: u32,
    pub base: u64,
}

/// Accesses that differ only in their first address.
#[derive(Debug)]
struct Family {
    coalescer: Coalescer,
    /// With each lane's distance from the first.
    lanes: Lanes,
}

#[derive(Debug, Default)]
pub(super) struct Phrases {
    all: Vec<Phrase>,
    families: Vec<Family>,
    numbers: FxHashMap<(u16, u32, [u64; 32]), u32>,
    /// For each family and each offset of the first address in its line, the place of the item.
    places: Vec<[u32; LINE_BYTES as usize]>,
    /// A family's items count their lines from that of the first address.
    pub items: Items,
    /// Those of the current piece.
    pub picks: Vec<Pick>,
    pub masks: Vec<u32>,
    gathered: Box<Gathered>,
}

/// The first instructions of a phrase, as they were recorded again.
#[derive(Clone, Copy)]
pub(super) struct Said<'a> {
    pub phrase: &'a Phrase,
    pub length: usize,
    pub picks: &'a [Pick],
    pub masks: &'a [u32],
    pub items: &'a Items,
}

impl Said<'_> {
    /// Where the instructions from `index` on end that need only be written, and lie in one stretch.
    #[inline(always)]
    pub fn plain_until(&self, index: usize) -> usize {
        // Only the next instruction tells whether a copy was recorded twice.
        let ends_in_copy = self.phrase.records[self.length - 1].site.role == Role::Copy;
        (self.length - usize::from(ends_in_copy)).min(self.phrase.before[index].plain_until as usize)
    }

    #[inline(always)]
    pub fn picks(&self, records: Range<usize>) -> &[Pick] {
        let before = &self.phrase.before;
        &self.picks[before[records.start].items as usize..before[records.end].items as usize]
    }

    /// The places of some instructions' loose masks.
    #[inline(always)]
    pub fn loose(&self, records: Range<usize>) -> Range<usize> {
        self.phrase.before[records.start].loose as usize..self.phrase.before[records.end].loose as usize
    }

    /// One instruction as if it had been recorded alone. Its items take the place of those in `out`.
    #[inline(always)]
    pub fn spell_out(&self, index: usize, out: &mut Items) -> Record {
        let (record, picks) = (self.phrase.records[index], self.picks(index..index + 1));
        out.clear();
        for pick in picks {
            out.copy(self.items.all[pick.item as usize], &self.items.encoded, pick.base / LINE_BYTES);
        }
        if let [pick] = picks {
            out.note_word(record.site.role, 0, pick.base);
        }
        let mask = self.masks[self.loose(index..index + 1)].first().copied().unwrap_or(record.mask);
        Record { items: out.all.len() as u32, mask, ..record }
    }
}

impl Phrases {
    /// Adds an instruction whose items are the last of `items`, if those can come again as they are.
    pub fn add_fixed(&mut self, phrase: &mut Phrase, record: Record, items: &Items) -> bool {
        let own = &items.all[items.all.len() - record.items as usize..];
        let is_kept = |item: &Item| !matches!(item, Item::Packed(_));
        let fits = own.len() <= MOST_ITEMS && own.iter().all(is_kept);
        if fits {
            phrase.sources.extend((self.items.all.len() as u32..).take(own.len()).map(Source::Fixed));
            self.items.all.extend(own);
            phrase.push(record);
        }
        fits
    }

    /// Adds an access, if it would coalesce in the same way from any other line.
    pub fn add_access(
        &mut self,
        phrase: &mut Phrase,
        record: Record,
        coalescer: Coalescer,
        lanes: &Lanes,
    ) -> bool {
        let (base, mut distances) = (lanes.addresses[lanes.mask.trailing_zeros() as usize & 31], [0; 32]);
        active(lanes.mask).for_each(|lane| distances[lane] = lanes.addresses[lane].wrapping_sub(base));
        let is_near = distances.iter().all(|&distance| (distance as i64).unsigned_abs() < REACH_BYTES);
        let is_sound = active(lanes.mask).all(|lane| lanes.addresses[lane] >> 62 == 0);
        let moves =
            matches!(coalescer.space, Space::Global | Space::Shared) && record.site.role <= Role::PlainStore;
        if !(is_sound && is_near && moves) || self.families.len() >= MOST_FAMILIES {
            return false;
        }
        let family = *self.numbers.entry((coalescer.kind, lanes.mask, distances)).or_insert_with(|| {
            self.families.push(Family { coalescer, lanes: Lanes { mask: lanes.mask, addresses: distances } });
            self.places.push([UNKNOWN; _]);
            self.families.len() as u32 - 1
        });
        phrase.sources.push(Source::Family(family));
        phrase.push(record);
        true
    }

    pub fn keep(&mut self, mut phrase: Phrase, spacing: Spacing) -> PhraseId {
        let (mut until, mut later) = (phrase.records.len(), None);
        for (index, Record { site, mask, .. }) in phrase.records.iter().enumerate().rev() {
            let is_plain = match site.role {
                _ if site.is_generic => false,
                Role::Exit | Role::Fence => *mask == 0,
                Role::Copy => later.is_some_and(|pc| pc != site.pc),
                role => role.is_ordinary() || role == Role::PlainStore,
            };
            if !is_plain {
                until = index;
            } else if later.is_some_and(|pc| !spacing.continues(site.pc, pc)) {
                until = index + 1;
            }
            (phrase.before[index].plain_until, later) = (until as u32, Some(site.pc));
        }
        self.all.push(phrase);
        PhraseId(self.all.len() as u32 - 1)
    }

    /// Picks the masks and items of a phrase's first `length` instructions, or of fewer if `masks` or `bases` fails,
    /// and says how many.
    #[inline(always)]
    pub fn pick(
        &mut self,
        id: PhraseId,
        mut length: usize,
        mut masks: impl FnMut() -> Option<u32>,
        bases: impl FnMut() -> Option<u64>,
    ) -> usize {
        let (before, first) = (&self.all[id.0 as usize].before, self.masks.len());
        self.masks.resize(first + before[length].loose as usize, 0);
        for (index, place) in (0..).zip(&mut self.masks[first..]) {
            let Some(mask) = masks() else {
                length = before.partition_point(|before| before.loose <= index) - 1;
                break;
            };
            *place = mask;
        }
        let length = self.pick_items(id, length, bases);
        self.masks.truncate(first + self.all[id.0 as usize].before[length].loose as usize);
        length
    }

    #[inline(always)]
    fn pick_items(&mut self, id: PhraseId, length: usize, mut bases: impl FnMut() -> Option<u64>) -> usize {
        let Self { all, families, places, items, picks, gathered, .. } = self;
        let phrase = &all[id.0 as usize];
        let (first, sources) = (picks.len(), &phrase.sources[..phrase.before[length].items as usize]);
        picks.resize(first + sources.len(), Pick { item: 0, base: 0 });
        for (index, (pick, &source)) in picks[first..].iter_mut().zip(sources).enumerate() {
            *pick = match source {
                Source::Fixed(item) => Pick { item, base: 0 },
                Source::Family(family) => {
                    let Some(base) = bases() else {
                        picks.truncate(first + index);
                        return phrase.before.partition_point(|before| before.items as usize <= index) - 1;
                    };
                    let place = &mut places[family as usize][(base % LINE_BYTES) as usize];
                    if *place == UNKNOWN {
                        *place = families[family as usize].add_item(base % LINE_BYTES, items, gathered);
                    }
                    Pick { item: *place, base }
                }
            };
        }
        length
    }

    /// What was recorded again, whose picks and masks are taken off those of the piece.
    #[inline(always)]
    pub fn said<'a>(&'a self, id: PhraseId, length: usize, rest: &mut (&'a [Pick], &'a [u32])) -> Said<'a> {
        let phrase = &self.all[id.0 as usize];
        let (picks, masks);
        (picks, rest.0) = rest.0.split_at(phrase.before[length].items as usize);
        (masks, rest.1) = rest.1.split_at(phrase.before[length].loose as usize);
        Said { phrase, length, picks, masks, items: &self.items }
    }
}

impl Phrase {
    /// Adds an instruction that may come again with any mask, if nothing but the count of its lanes hangs on that.
    pub fn add_loose(&mut self, known: &Known) -> bool {
        let fits = matches!(known.rule, Rule::None) && known.site.role.is_ordinary();
        if fits {
            self.loose.push(known.site.number);
            self.push(Record { site: known.site, mask: u32::MAX, items: 0 });
        }
        fits
    }

    fn push(&mut self, record: Record) {
        let stores = self.before[self.records.len()].stores + u32::from(record.site.role == Role::PlainStore);
        self.records.push(record);
        self.sites.push(record.site.number);
        self.idle.extend((record.mask != u32::MAX).then_some((record.site.number, record.mask)));
        let [items, idle, loose] =
            [self.sources.len(), self.idle.len(), self.loose.len()].map(|it| it as u32);
        self.before.push(Before { items, stores, idle, loose, plain_until: 0 });
    }
}

impl Family {
    /// Adds the item of its access from this offset in a line, and returns the item's place.
    #[cold]
    fn add_item(&self, offset: u64, items: &mut Items, gathered: &mut Gathered) -> u32 {
        // Any line will do that lies further from 0 than the lanes from each other.
        const LINE: u64 = 1 << 32;
        let addresses =
            self.lanes.addresses.map(|distance| distance.wrapping_add(LINE * LINE_BYTES + offset));
        self.coalescer.coalesce(&Lanes { addresses, ..self.lanes }, &Windows::default(), gathered, items);
        if let Some(Item::Packed(packed)) = items.all.last_mut() {
            (packed.first, packed.last) = (packed.first.wrapping_sub(LINE), packed.last.wrapping_sub(LINE));
        }
        items.all.len() as u32 - 1
    }
}
