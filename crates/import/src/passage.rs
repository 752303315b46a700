//! *Passages*: lines that have come before in just this way but for their first addresses. They are compared with
//! the text all at once, from any of their lines on, and recorded again as far as they agree. In a binary
//! format, a *line* is the bytes of one instruction.
//!
//! A line that has had too many masks to learn a passage for each is *loose*: its mask is read, and not compared.

use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use wide::u8x16;

use super::text::cursor::{Cursor, bits_of};
use warpclock_base::hashing::fibonacci;
use warpclock_trace::build::{Known, Lanes, Phrase, PhraseId, Recorder};

/// A passage that has so many lines ends at a jump.
const LONG_ENOUGH: usize = 96;
/// A passage is entered at its start, or where so many lines are left.
const WORTH_ENTERING: usize = 32;
/// A longer line is in no passage.
const LONGEST_LINE: usize = 512;
/// The most text in all of a parser's passages, and the most passages that start at one form.
const MOST_BYTES: usize = 4 << 20;
const MOST_MASKS: usize = 16;
const MOST_TEXTS: usize = 64;
/// Passages are learnt again, for lines that have come loose, once so many went singly for each line in a passage.
const RENEWAL: usize = 4;
/// So much is compared at a time.
const ROW_BYTES: usize = 64;
/// In a passage's text, this stands for any byte.
const ANY: u8 = 0;

/// How a format writes its addresses and masks.
pub(super) trait Numerals: Default {
    /// The number in the last bytes of `word`, which are those where `digits` has ones.
    fn value(word: u64, digits: u64) -> Option<u64>;
}

/// An access whose other addresses follow from its first.
pub(super) struct Moving<'a> {
    pub known: &'a Known,
    pub lanes: &'a Lanes,
    /// The bytes of its line that may change, at most eight; and the part of the address that they leave out.
    pub digits: Range<usize>,
    pub upper: u64,
}

/// The digits of an access's first address that may change.
#[derive(Debug, Clone, Copy)]
struct Hole {
    /// The offset of the eight bytes that end with them, and ones in those of the eight that are theirs.
    at: usize,
    digits: u64,
    upper: u64,
}

impl Hole {
    /// Null addresses are left to the parser, which notes them.
    #[inline(always)]
    fn address<N: Numerals>(&self, word: u64) -> Option<u64> {
        Some(self.upper | N::value(word, self.digits)?).filter(|&address| address != 0)
    }
}

/// What a passage has before one of its lines.
#[derive(Debug, Clone, Copy, Default)]
struct Before {
    bytes: u32,
    holes: u16,
    masks: u16,
    /// The form of the line before.
    form: u32,
}

/// Lines as they were first seen.
#[derive(Debug)]
struct Lines {
    text: Vec<u8>,
    /// For each line, and for the end.
    before: Vec<Before>,
    holes: Vec<Hole>,
    /// The offset of each loose mask.
    masks: Vec<u32>,
    /// Where they stopped agreeing last time.
    agreed: usize,
}

impl Lines {
    /// The first line that is unlike the padded `text`, which is set beside their own from the offset `same` on.
    #[inline(always)]
    fn agreeing(&mut self, mut same: usize, text: &[u8]) -> usize {
        let rows = self.text[same..].as_chunks::<ROW_BYTES>().0;
        for (own, theirs) in rows.iter().zip(text.as_chunks::<ROW_BYTES>().0) {
            let difference = |index: usize| (own[index] ^ theirs[index]).min(own[index]);
            if (0..ROW_BYTES).fold(0, |all, index| all | difference(index)) != 0 {
                let differences = std::array::from_fn(difference);
                same += bits_of(&differences, |part| part.simd_eq(u8x16::ZERO)).trailing_ones() as usize;
                break;
            }
            same += ROW_BYTES;
        }
        let is_reached = |before: &Before| before.bytes as usize <= same;
        if !is_reached(&self.before[self.agreed]) || self.before.get(self.agreed + 1).is_some_and(is_reached)
        {
            self.agreed = self.before.partition_point(is_reached) - 1;
        }
        self.agreed
    }
}

/// A passage as it is being learnt.
#[derive(Debug)]
pub(super) struct Draft {
    phrase: Phrase,
    lines: Lines,
    /// The mask of each line, and the pc of the last.
    masks: Vec<u32>,
    pc: u32,
}

impl Draft {
    pub fn new() -> Self {
        let (text, holes, masks, agreed) = Default::default();
        let lines = Lines { text, before: vec![Before::default()], holes, masks, agreed };
        Self { phrase: Phrase::default(), lines, masks: Vec::new(), pc: 0 }
    }

    /// Whether it goes on with an instruction at `pc`.
    pub fn goes_on(&self, pc: u32) -> bool {
        self.masks.len() < if pc.wrapping_sub(self.pc) <= 16 { Phrase::LONGEST } else { LONG_ENOUGH }
    }

    fn takes(line: &[u8]) -> bool {
        line.len() <= LONGEST_LINE && memchr::memchr(ANY, line).is_none()
    }

    /// Adds the line that was recorded last, if it can be in a passage.
    pub fn add(
        &mut self,
        line: &[u8],
        whose: Whose,
        moving: Option<Moving>,
        recorder: &mut Recorder,
    ) -> bool {
        if !Self::takes(line) {
            return false;
        }
        let (start, phrase) = (self.lines.text.len(), &mut self.phrase);
        match moving.filter(|access| recorder.extend_phrase_by_access(phrase, access.known, access.lanes)) {
            Some(Moving { digits, upper, .. }) => {
                let (at, bytes) = (start + digits.end - 8, u64::MAX << (64 - 8 * digits.len()));
                self.lines.holes.push(Hole { at, digits: bytes, upper });
                self.push(line, whose, digits);
            }
            None if recorder.extend_phrase(phrase) => self.push(line, whose, 0..0),
            None => return false,
        }
        true
    }

    /// Adds a line as loose, if it can be so. The eight digits of its mask start `at`.
    pub fn add_loose(&mut self, line: &[u8], whose: Whose, known: &Known, at: usize) -> bool {
        let fits = Self::takes(line) && self.phrase.add_loose(known);
        if fits {
            self.lines.masks.push((self.lines.text.len() + at) as u32);
            self.push(line, whose, at..at + 8);
        }
        fits
    }

    fn push(&mut self, line: &[u8], Whose { form, pc, mask }: Whose, changing: Range<usize>) {
        let Lines { text, before, holes, masks, .. } = &mut self.lines;
        let start = text.len();
        text.extend_from_slice(line);
        text[start..][changing].fill(ANY);
        let (holes, masks) = (holes.len() as u16, masks.len() as u16);
        before.push(Before { bytes: text.len() as u32, holes, masks, form: form as u32 });
        self.masks.push(mask);
        self.pc = pc;
    }
}

/// The number of a line's form, and its pc and mask.
#[derive(Debug, Clone, Copy)]
pub(super) struct Whose {
    pub form: usize,
    pub pc: u32,
    pub mask: u32,
}

/// A way into a passage.
#[derive(Debug, Clone, Copy)]
struct Entry {
    key: u32,
    passage: u32,
    line: u32,
}

/// The passages that can be entered at one form.
#[derive(Debug, Clone, Default)]
pub(super) struct Start {
    entries: Vec<Entry>,
    /// How often none fitted.
    misses: u32,
    /// A bit for each mask that its line has had outside a passage, by a hash.
    masks: u64,
    /// Its passages are told apart by a hash of their whole first line, in place of its mask.
    is_by_text: bool,
}

impl Start {
    /// For a line that can be repeated only as it is, and takes turns among a few spellings.
    pub fn by_text() -> Self {
        Self { is_by_text: true, ..Self::default() }
    }

    /// What tells its passages apart.
    #[inline(always)]
    fn key(&self, mask: u32, text: &[u8]) -> u32 {
        match self {
            Self { is_by_text: true, .. } => FxBuildHasher.hash_one(Cursor(text).line()) as u32,
            _ if self.is_loose() => u32::MAX,
            _ => mask,
        }
    }

    fn has_room(&self) -> bool {
        self.entries.len() < if self.is_by_text { MOST_TEXTS } else { MOST_MASKS }
    }

    /// Counts a line that had no passage, and says whether to learn one.
    #[inline(always)]
    fn wants_another(&mut self) -> bool {
        self.misses = self.misses.wrapping_add(1);
        let eager = if self.is_by_text { 2 * MOST_TEXTS } else { 0 };
        // What the data decide seldom comes again, so it tries ever more rarely.
        self.misses > 1 && (self.misses.is_power_of_two() || self.misses as usize <= eager) && self.has_room()
    }

    #[inline(always)]
    pub fn is_loose(&self) -> bool {
        self.masks.count_ones() as usize >= MOST_MASKS
    }
}

#[derive(Debug, Default)]
pub(super) struct Passages<N> {
    numerals: PhantomData<N>,
    all: Vec<(Lines, PhraseId)>,
    bytes: usize,
    /// A partial mask for which the last line had no passage. Nor will the lines after it that keep the mask.
    missed: Option<u32>,
    /// Since the passages were last forgotten: their lines, whether any line has come loose, and how many loose
    /// ones went singly.
    lines: usize,
    is_outdated: bool,
    single: usize,
}

/// What has come of a line at which a passage might start.
pub(super) enum Found {
    /// It has been recorded, and so have those after it, up to one of this form.
    Repeated(usize),
    /// A passage should be learnt from here on.
    Wanted,
    Nothing,
}

impl<N: Numerals> Passages<N> {
    /// Takes note of a line with no operands that was recorded singly.
    #[inline(always)]
    pub fn note(&mut self, start: &mut Start, mask: u32) {
        if start.is_loose() {
            self.single += 1;
        } else {
            start.masks |= 1 << (fibonacci(mask.into()) >> 58);
            self.is_outdated |= start.is_loose();
        }
    }

    /// Forgets all passages, if new ones would be enough better.
    pub fn renew<'a>(&mut self, starts: impl Iterator<Item = &'a mut Start>) {
        if self.is_outdated && self.single > RENEWAL * self.lines && self.bytes < MOST_BYTES / 2 {
            starts.for_each(|start| *start = Start { entries: Vec::new(), misses: 0, ..*start });
            // The recorder keeps their phrases, so their bytes still count.
            *self = Self { bytes: self.bytes, ..Self::default() };
        }
    }

    /// Records the lines at the start of `text` that a passage has, and takes them off it.
    #[inline(always)]
    pub fn repeat(
        &mut self,
        start: &mut Start,
        mask: u32,
        text: &mut &[u8],
        recorder: &mut Recorder,
    ) -> Found {
        let key = start.key(mask, text);
        if self.missed == Some(key) {
            return Found::Nothing;
        }
        self.missed = None;
        let entry = start.entries.iter().find(|entry| entry.key == key).copied();
        if let Some(form) = entry.and_then(|entry| self.enter(entry, text, recorder)) {
            return Found::Repeated(form);
        }
        // A line that differs from the one amid a passage may have a passage of its own.
        if entry.is_none_or(|entry| entry.line > 0) && start.wants_another() && self.bytes < MOST_BYTES {
            return Found::Wanted;
        }
        self.missed = Some(key).filter(|&key| entry.is_none() && key != u32::MAX);
        Found::Nothing
    }

    /// Records as much of a passage as `text` starts with, and gives the form of the last line if there is one.
    #[inline(always)]
    fn enter(&mut self, entry: Entry, text: &mut &[u8], recorder: &mut Recorder) -> Option<usize> {
        let ((lines, phrase), first, all) =
            (&mut self.all[entry.passage as usize], entry.line as usize, *text);
        let (skipped, offset) = (lines.before[first], lines.before[first].bytes as usize);
        let end = Some(lines.agreeing(offset, all)).filter(|&end| end > first)?;
        let word = |at: usize| Some(u64::from_le_bytes(*all.get(at - offset..)?.first_chunk()?));
        let (mut holes, mut masks) =
            (lines.holes[skipped.holes.into()..].iter(), lines.masks[skipped.masks.into()..].iter());
        let mask = || N::value(word(*masks.next()? as usize)?, u64::MAX).map(|mask| mask as u32);
        let base = || holes.next().and_then(|hole| hole.address::<N>(word(hole.at)?));
        let end = recorder.repeat(*phrase, first..end, mask, base);
        recorder.lines += (end - first) as u64;
        *text = &all[lines.before[end].bytes as usize - offset..];
        (end > first).then_some(lines.before[end].form as usize)
    }

    /// Keeps a draft that has any lines. `start` gives the passages of one of the `forms`.
    pub fn keep<F>(
        &mut self,
        draft: Draft,
        forms: &mut [F],
        start: impl Fn(&mut F) -> &mut Start,
        recorder: &mut Recorder,
    ) {
        let Draft { phrase, mut lines, masks, .. } = draft;
        if masks.is_empty() {
            return;
        }
        for (line, &mask) in masks[..=masks.len().saturating_sub(WORTH_ENTERING)].iter().enumerate() {
            let start = start(&mut forms[lines.before[line + 1].form as usize]);
            let key = start.key(mask, &lines.text[lines.before[line].bytes as usize..]);
            let entry = Entry { key, passage: self.all.len() as u32, line: line as u32 };
            match start.entries.iter().position(|known| known.key == key) {
                Some(known) if line == 0 => start.entries[known] = entry,
                None if start.has_room() => start.entries.push(entry),
                _ => {}
            }
        }
        self.lines += masks.len();
        lines.text.extend([ANY; ROW_BYTES - 1]);
        self.bytes += lines.text.len();
        self.all.push((lines, recorder.keep_phrase(phrase)));
    }
}
