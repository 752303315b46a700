//! *Passages*: lines that have come before in just this way but for their first addresses. They are compared with
//! the text all at once, and recorded again as far as they agree.
//!
//! A line that has had too many masks to learn a passage for each is *loose*: its mask is read, and not compared.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use wide::u8x16;

use super::cursor::{Cursor, ZEROS, bits_of, eight_digits};
use super::template::MASK_DIGITS;
use warpclock_base::hashing::fibonacci;
use warpclock_trace::build::{Phrase, PhraseId, Recorder};

/// The most lines in a passage. One that has the second number ends at a jump.
const LONGEST: usize = 256;
const LONG_ENOUGH: usize = 32;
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

/// The last digits of an access's first address.
#[derive(Debug, Clone, Copy)]
struct Hole {
    /// The offset of the eight bytes that end with them, and ones in those of the eight that are theirs.
    at: usize,
    digits: u64,
    /// What the address has before them.
    upper: u64,
}

impl Hole {
    /// Null addresses are left to the parser, which notes them.
    #[inline(always)]
    fn address(&self, text: &[u8]) -> Option<u64> {
        let word = u64::from_le_bytes(*text.get(self.at..)?.first_chunk()?);
        let lower = eight_digits::<16>(word & self.digits | ZEROS & !self.digits)?;
        Some(self.upper | lower).filter(|&address| address != 0)
    }
}

/// Lines as they were first seen.
#[derive(Debug, Default)]
struct Lines {
    text: Vec<u8>,
    /// The offset after each line, and its form.
    ends: Vec<(u32, u32)>,
    holes: Vec<Hole>,
    /// The offset of each loose mask.
    masks: Vec<u32>,
    /// How many agreed last time.
    agreed: usize,
}

impl Lines {
    /// How many of them `text` starts with.
    #[inline(always)]
    fn agreeing(&mut self, text: &[u8]) -> usize {
        let (rows, mut same) = (self.text.as_chunks::<ROW_BYTES>().0, 0);
        for (own, theirs) in rows.iter().zip(text.as_chunks::<ROW_BYTES>().0) {
            let difference = |index: usize| (own[index] ^ theirs[index]).min(own[index]);
            if (0..ROW_BYTES).fold(0, |all, index| all | difference(index)) != 0 {
                let differences = std::array::from_fn(difference);
                same += bits_of(&differences, |part| part.simd_eq(u8x16::ZERO)).trailing_ones();
                break;
            }
            same += ROW_BYTES as u32;
        }
        let agrees = |line: usize| self.ends.get(line).is_some_and(|&(end, _)| end <= same);
        if agrees(self.agreed) || !agrees(self.agreed.wrapping_sub(1)) {
            self.agreed = self.ends.partition_point(|&(end, _)| end <= same);
        }
        self.agreed
    }
}

/// A passage as it is being learnt.
#[derive(Debug)]
pub(super) struct Draft {
    pub phrase: Phrase,
    lines: Lines,
    /// The mask of its first line, and the pc of its last.
    mask: u32,
    pc: u32,
}

impl Draft {
    /// Whether it goes on with an instruction at `pc`.
    pub fn goes_on(&self, pc: u32) -> bool {
        self.lines.ends.len() < if pc.wrapping_sub(self.pc) <= 16 { LONGEST } else { LONG_ENOUGH }
    }

    /// Whether a line can be in a passage.
    pub fn takes(line: &[u8]) -> bool {
        line.len() <= LONGEST_LINE && line.ends_with(b"\n") && memchr::memchr(ANY, line).is_none()
    }

    /// Adds a line that its phrase has taken. If the access moves, `address` is its first one and where that ends.
    pub fn push(&mut self, line: &[u8], form: usize, pc: u32, address: Option<(u64, usize)>) {
        let Lines { text, ends, holes, .. } = &mut self.lines;
        let start = text.len();
        text.extend_from_slice(line);
        if let Some((address, end)) = address {
            let count = line[..end].iter().rev().take(8).take_while(|byte| byte.is_ascii_hexdigit()).count();
            text[start + end - count..start + end].fill(ANY);
            let upper = address >> (4 * count) << (4 * count);
            holes.push(Hole { at: start + end - 8, digits: u64::MAX << (64 - 8 * count), upper });
        }
        ends.push((text.len() as u32, form as u32));
        self.pc = pc;
    }

    /// Adds a line that its phrase has taken as loose, and whose mask starts `at`.
    pub fn push_loose(&mut self, line: &[u8], form: usize, pc: u32, at: usize) {
        let at = self.lines.text.len() + at;
        self.push(line, form, pc, None);
        self.lines.text[at..][..MASK_DIGITS].fill(ANY);
        self.lines.masks.push(at as u32);
    }
}

/// The passages that start at one form.
#[derive(Debug, Clone, Default)]
pub(super) struct Start {
    /// The mask of each one's first line, and its number.
    passages: Vec<(u32, u32)>,
    /// How often none had the mask.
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

    /// Counts a line that had no passage, and says whether to learn one.
    #[inline(always)]
    fn wants_another(&mut self) -> bool {
        self.misses = self.misses.wrapping_add(1);
        let (eager, most) = if self.is_by_text { (2 * MOST_TEXTS, MOST_TEXTS) } else { (0, MOST_MASKS) };
        // What the data decide seldom comes again, so it tries ever more rarely.
        self.misses > 1
            && (self.misses.is_power_of_two() || self.misses as usize <= eager)
            && self.passages.len() < most
    }

    #[inline(always)]
    pub fn is_loose(&self) -> bool {
        self.masks.count_ones() as usize >= MOST_MASKS
    }
}

#[derive(Debug, Default)]
pub(super) struct Passages {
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

impl Passages {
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
            starts.for_each(|start| *start = Start { passages: Vec::new(), misses: 0, ..*start });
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
        let mask = start.key(mask, text);
        if self.missed == Some(mask) {
            return Found::Nothing;
        }
        self.missed = None;
        let Some(&(_, number)) = start.passages.iter().find(|(first, _)| *first == mask) else {
            if start.wants_another() && self.bytes < MOST_BYTES {
                return Found::Wanted;
            }
            self.missed = Some(mask).filter(|&mask| mask != u32::MAX);
            return Found::Nothing;
        };
        let ((lines, phrase), all) = (&mut self.all[number as usize], *text);
        let (agreeing, mut holes) = (lines.agreeing(all), lines.holes.iter());
        let mut masks = lines.masks.iter();
        let mask = || {
            let digits = all.get(*masks.next()? as usize..)?.first_chunk()?;
            eight_digits::<16>(u64::from_le_bytes(*digits)).map(|mask| mask as u32)
        };
        let count = recorder.repeat(*phrase, agreeing, mask, || holes.next()?.address(all));
        let Some(&(end, form)) = lines.ends.get(count.wrapping_sub(1)) else { return Found::Nothing };
        recorder.lines += count as u64;
        *text = &all[end as usize..];
        Found::Repeated(form as usize)
    }

    pub fn draft(mask: u32) -> Draft {
        Draft { phrase: Phrase::default(), lines: Lines::default(), mask, pc: 0 }
    }

    /// Keeps a draft that has any lines. `start` gives the passages of a form.
    pub fn keep<'a>(
        &mut self,
        draft: Draft,
        start: impl FnOnce(usize) -> &'a mut Start,
        recorder: &mut Recorder,
    ) {
        let Draft { phrase, mut lines, mask, .. } = draft;
        let Some(&(_, first)) = lines.ends.first() else { return };
        let start = start(first as usize);
        start.passages.push((start.key(mask, &lines.text), self.all.len() as u32));
        self.lines += lines.ends.len();
        lines.text.resize(lines.text.len().next_multiple_of(ROW_BYTES), ANY);
        self.bytes += lines.text.len();
        self.all.push((lines, recorder.keep_phrase(phrase)));
    }
}
