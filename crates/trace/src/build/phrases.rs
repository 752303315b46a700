//! *Phrases*: executed instructions that come again with nothing changed but where their accesses begin, and the
//! masks of those that are *loose*.
//!
//! A phrase is recorded again as its number and those addresses and masks, and the builder writes it in a few steps.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
    /// The pc of this one, and of the one before it; and whether that is a copy.
    pub pc: u32,
    pub last_pc: u32,
    follows_copy: bool,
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
    /// The site numbers of the loose ones, and the site and mask of each other one that lacks lanes.
    pub(super) loose: Vec<u32>,
    pub(super) idle: Vec<(u32, u32)>,
    /// For each instruction, and for the end.
    pub(super) before: Vec<Before>,
    sources: Vec<Source>,
    /// Once it is kept, no other has this number, in any recorder.
    serial: u64,
}

impl Default for Phrase {
    fn default() -> Self {
        let (records, loose, idle, sources, serial) = Default::default();
        Self { records, loose, idle, sources, serial, before: vec![Before::default()] }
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

/// Part of a phrase, as it was recorded again.
pub(super) struct Said<'a> {
    pub phrase: &'a Phrase,
    pub part: Range<usize>,
    /// What the phrase has before the part.
    skipped: Before,
    picks: &'a [Pick],
    masks: &'a [u32],
    pub items: &'a Items,
}

impl Said<'_> {
    /// Where the instructions from `index` on end that need only be written, and lie in one stretch.
    #[inline(always)]
    pub fn plain_until(&self, index: usize) -> usize {
        // Only the next instruction tells whether a copy was recorded twice.
        let (before, end) = (&self.phrase.before, self.part.end);
        (end - usize::from(before[end].follows_copy)).min(before[index].plain_until as usize)
    }

    #[inline(always)]
    pub fn picks(&self, records: Range<usize>) -> &[Pick] {
        let place = |index: usize| (self.phrase.before[index].items - self.skipped.items) as usize;
        &self.picks[place(records.start)..place(records.end)]
    }

    /// The masks of those among some instructions that are loose.
    #[inline(always)]
    pub fn masks(&self, records: Range<usize>) -> &[u32] {
        let place = |index: usize| (self.phrase.before[index].loose - self.skipped.loose) as usize;
        &self.masks[place(records.start)..place(records.end)]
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
        let mask = self.masks(index..index + 1).first().copied().unwrap_or(record.mask);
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
        static KEPT: AtomicU64 = AtomicU64::new(0);
        phrase.serial = KEPT.fetch_add(1, Relaxed);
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

    /// Picks the masks and items of a part of a phrase, or of less if `masks` or `bases` fails, and says where that
    /// ends.
    #[inline(always)]
    pub fn pick(
        &mut self,
        id: PhraseId,
        part: Range<usize>,
        mut masks: impl FnMut() -> Option<u32>,
        mut bases: impl FnMut() -> Option<u64>,
    ) -> usize {
        let Self { all, families, places, items, picks, gathered, masks: picked, .. } = self;
        let (Phrase { before, sources, .. }, mut end) = (&all[id.0 as usize], part.end);
        let (skipped, earlier_masks) = (before[part.start], picked.len());
        for index in skipped.loose..before[end].loose {
            let Some(mask) = masks() else {
                end = before.partition_point(|before| before.loose <= index) - 1;
                break;
            };
            picked.push(mask);
        }
        let (first, sources) = (picks.len(), &sources[skipped.items as usize..before[end].items as usize]);
        picks.resize(first + sources.len(), Pick { item: 0, base: 0 });
        for (index, (pick, &source)) in picks[first..].iter_mut().zip(sources).enumerate() {
            *pick = match source {
                Source::Fixed(item) => Pick { item, base: 0 },
                Source::Family(family) => {
                    let Some(base) = bases() else {
                        picks.truncate(first + index);
                        end =
                            before.partition_point(|before| before.items <= skipped.items + index as u32) - 1;
                        picked.truncate(earlier_masks + (before[end].loose - skipped.loose) as usize);
                        break;
                    };
                    let place = &mut places[family as usize][(base % LINE_BYTES) as usize];
                    if *place == UNKNOWN {
                        *place = families[family as usize].add_item(base % LINE_BYTES, items, gathered);
                    }
                    Pick { item: *place, base }
                }
            };
        }
        end
    }

    /// What was recorded again, whose picks and masks are taken off those of the piece.
    #[inline(always)]
    pub fn said<'a>(
        &'a self,
        id: PhraseId,
        part: Range<usize>,
        rest: &mut (&'a [Pick], &'a [u32]),
    ) -> Said<'a> {
        let phrase = &self.all[id.0 as usize];
        let (skipped, end, picks, masks);
        (skipped, end) = (phrase.before[part.start], &phrase.before[part.end]);
        (picks, rest.0) = rest.0.split_at((end.items - skipped.items) as usize);
        (masks, rest.1) = rest.1.split_at((end.loose - skipped.loose) as usize);
        Said { phrase, part, skipped, picks, masks, items: &self.items }
    }
}

impl Phrase {
    /// The most instructions that one may have.
    pub const LONGEST: usize = 256;

    /// A number that stands for some of its instructions, and for nothing else.
    #[inline(always)]
    pub(super) fn name(&self, part: Range<usize>) -> u64 {
        (self.serial * Self::LONGEST as u64 + part.start as u64) * Self::LONGEST as u64
            + (part.end - 1) as u64
    }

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
        assert!(self.records.len() < Self::LONGEST, "a phrase is too long");
        let (Record { site, .. }, own) = (record, &mut self.before[self.records.len()]);
        own.pc = site.pc;
        let stores = own.stores + u32::from(site.role == Role::PlainStore);
        self.records.push(record);
        self.idle.extend((record.mask != u32::MAX).then_some((record.site.number, record.mask)));
        let [items, idle, loose] =
            [self.sources.len(), self.idle.len(), self.loose.len()].map(|it| it as u32);
        let (last_pc, follows_copy) = (site.pc, site.role == Role::Copy);
        self.before.push(Before { items, stores, idle, loose, plain_until: 0, pc: 0, last_pc, follows_copy });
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
