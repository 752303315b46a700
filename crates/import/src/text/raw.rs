//! Raw traces, in which thousands of warps take turns line by line.
//!
//! Lines wait in a *bundle* for each block, and a bundle is parsed warp by warp. They then repeat as those of a
//! grouped trace do, and the builder moves to another warp only once for many of them.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use wide::u8x16;

use super::bundle::Bundle;
use super::cursor::{Cursor, bits_of, leading};
use super::form::Columns;
use super::lines::{PADDING, Reader, Text};
use super::parser::{self, Parser};
use crate::pipeline::{PIECE_BYTES, Source};
use warpclock_trace::build::Recorder;

/// The memory of all the bundles that wait. Beyond it, the oldest is parsed.
const WAITING_BYTES: usize = 16 << 20;
/// New bundles are given no room once one text has taken them so far over that.
const SPARE_BYTES: usize = 2 << 20;
/// How many lines ahead a bundle's end is fetched.
const LOOK_AHEAD: usize = 16;
/// The columns of a block's position. The warp's number follows them.
const BLOCK_COLUMNS: usize = 3;

/// A block's position; `None` for lines that name none.
type Block = Option<[u32; BLOCK_COLUMNS]>;
/// The text of a block's position and the space after it; or if that is longer, its first byte.
type Spelling = u128;

/// The start of a line up to its third space, and how long that is.
#[inline(always)]
fn spelling(line: &[u8; PADDING]) -> (Spelling, usize) {
    let start = line.as_chunks().0[0];
    let spaces = u8x16::new(start).simd_eq(u8x16::splat(b' ')).to_bitmask();
    let third = (1..BLOCK_COLUMNS).fold(spaces, |left, _| left & left.wrapping_sub(1)).trailing_zeros();
    let length = (third as usize + 1) % 32;
    (u128::from_le_bytes(start) & u128::from_le_bytes(leading(length).as_chunks().0[0]), length)
}

/// A number of one or two digits and the space after it, read with no branch on which it is.
#[inline(always)]
fn short_number(text: &[u8]) -> Option<u32> {
    let text: &[u8; 3] = text.first_chunk()?;
    let has_tens = usize::from(text[1] != b' ');
    let [first, units] = [text[0], text[has_tens]].map(|digit| u32::from(digit.wrapping_sub(b'0')));
    (first.max(units) < 10 && text[has_tens + 1] == b' ').then_some(10 * has_tens as u32 * first + units)
}

/// A line that is about to be dealt.
#[derive(Clone, Copy)]
struct Dealt {
    start: u32,
    length: u32,
    /// That of its bundle.
    place: u32,
    warp: u32,
}

/// Deals lines out to bundles.
#[derive(Default)]
struct Sorter {
    bundles: Vec<Bundle>,
    /// The places of those that wait, oldest first, with the keys that lead to them; and the other places.
    waiting: VecDeque<(u32, Block, Option<Spelling>)>,
    free: Vec<u32>,
    by_block: FxHashMap<Block, u32>,
    by_spelling: FxHashMap<Spelling, u32>,
    /// The memory of those that wait, and the room that a new one is given: what the last to go had used.
    bytes: usize,
    room: usize,
    ready: VecDeque<Bundle>,
    /// How many lines have been dealt.
    lines: u64,
    scratch: Vec<Dealt>,
}

/// Finds where all the lines go before it moves any, so that the host can wait for many places at once.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn deal(sorter: &mut Sorter, text: &Text) {
    let (mut lines, mut start) = (std::mem::take(&mut sorter.scratch), 0);
    let (padded, names_warps) = (text.padded(), text.columns.prefix > BLOCK_COLUMNS);
    lines.clear();
    while let Some(row) = padded[start..].first_chunk().filter(|_| start + PADDING < padded.len()) {
        let length = match bits_of(row, |bytes| bytes.simd_eq(u8x16::splat(b'\n'))) {
            0 => Cursor(&padded[start..]).line().len(),
            ends => ends.trailing_zeros() as usize + 1,
        };
        let (spelling, columns) = spelling(row);
        let (place, warp) = match (sorter.by_spelling.get(&spelling), short_number(&row[columns..])) {
            (Some(&place), Some(warp)) => (place, warp),
            _ => sorter.find(if names_warps { &padded[start..] } else { &[] }),
        };
        lines.push(Dealt { start: start as u32, length: length as u32, place, warp });
        start += length;
    }
    for (index, &Dealt { start, length, place, warp }) in lines.iter().enumerate() {
        if let Some(later) = lines.get(index + LOOK_AHEAD) {
            sorter.bundles[later.place as usize].expect_line();
        }
        if !sorter.bundles[place as usize].has_room(length as usize) {
            sorter.make_room(place as usize, length as usize);
        }
        let number = sorter.lines + index as u64;
        sorter.bundles[place as usize].push(number, warp, &padded[start as usize..], length as usize);
    }
    sorter.lines += lines.len() as u64;
    sorter.scratch = lines;
    while sorter.bytes > WAITING_BYTES && sorter.release() {}
}

impl Sorter {
    /// The place of a line's bundle, which is begun if there is none, and the line's warp.
    #[inline(never)]
    fn find(&mut self, line: &[u8]) -> (u32, u32) {
        let mut rest = Cursor(line);
        let mut position = || Some([rest.small()?, rest.small()?, rest.small()?]);
        let (block, read) = (position(), line.len() - rest.0.len());
        let place = *self.by_block.entry(block).or_insert_with(|| {
            let place = self.free.pop().unwrap_or(self.bundles.len() as u32);
            self.bundles.resize_with(self.bundles.len().max(place as usize + 1), Bundle::default);
            let whole =
                line.first_chunk().map(spelling).filter(|&(_, length)| block.is_some() && length == read + 1);
            self.by_spelling.extend(whole.map(|(spelling, _)| (spelling, place)));
            self.waiting.push_back((place, block, whole.map(|(spelling, _)| spelling)));
            place
        });
        (place, rest.small().unwrap_or(u32::MAX))
    }

    /// Gives a bundle room for one more line. If it is large, the lines that it has are made ready.
    #[cold]
    fn make_room(&mut self, place: usize, length: usize) {
        let bundle = &mut self.bundles[place];
        self.bytes -= bundle.memory();
        let usual = self.room.min((WAITING_BYTES + SPARE_BYTES).saturating_sub(self.bytes));
        let room = usual.max(2 * bundle.memory()).min(PIECE_BYTES);
        if bundle.memory() >= PIECE_BYTES {
            self.ready.push_back(std::mem::take(bundle));
        }
        bundle.grow(room, length);
        self.bytes += bundle.memory();
    }

    /// Makes the oldest bundle ready. False if none waits.
    fn release(&mut self) -> bool {
        let Some((place, block, spelling)) = self.waiting.pop_front() else { return false };
        self.by_block.remove(&block);
        spelling.and_then(|spelling| self.by_spelling.remove(&spelling));
        self.free.push(place);
        let bundle = std::mem::take(&mut self.bundles[place as usize]);
        self.bytes -= bundle.memory();
        self.room = bundle.size() + bundle.size() / 8;
        self.ready.push_back(bundle);
        true
    }
}

#[derive(Default)]
pub(super) struct Piece {
    bundles: Vec<Bundle>,
    columns: Columns,
    /// The number of the line that could not be read, and why.
    fault: Option<(u64, String)>,
}

impl Piece {
    /// The recorder's lines count from the first of the trace, so a sound piece leaves their count at 0.
    pub fn parse(&self, parser: &mut Parser, recorder: &mut Recorder) -> Result<(), String> {
        let (mut lines, mut parsed) = (Vec::new(), Ok(()));
        for bundle in &self.bundles {
            let first = lines.len();
            bundle.by_warp(&mut lines);
            let spans = lines[first..].iter().map(|line| line.span());
            parsed = parser::parse_prefixed(parser, bundle.padded(), spans, self.columns, recorder);
            if parsed.is_err() {
                break;
            }
        }
        let number = |index| lines.get(index as usize).map_or(0, |line| line.number());
        recorder.renumber(number);
        parsed?;
        let Some((line, cause)) = &self.fault else { return Ok(()) };
        recorder.lines = *line;
        Err(cause.clone())
    }
}

pub(super) struct Bundles {
    reader: Reader,
    text: Text,
    sorter: Sorter,
    /// Whether the file may have more, or why it cannot be read.
    rest: Result<bool, String>,
}

impl Bundles {
    pub fn new(reader: Reader) -> Self {
        Self { reader, text: Text::default(), sorter: Sorter::default(), rest: Ok(true) }
    }
}

impl Source for Bundles {
    type Piece = Piece;

    fn read(&mut self, piece: &mut Piece) -> Result<bool, String> {
        piece.bundles.clear();
        let mut size = 0;
        while size < PIECE_BYTES {
            if let Some(mut bundle) = self.sorter.ready.pop_front() {
                bundle.pad();
                size += bundle.size();
                piece.bundles.push(bundle);
            } else if self.rest == Ok(true) {
                self.rest = self.reader.read(&mut self.text);
                deal(&mut self.sorter, &self.text);
            } else if !self.sorter.release() {
                piece.fault = std::mem::replace(&mut self.rest, Ok(false))
                    .err()
                    .map(|cause| (self.sorter.lines, cause));
                break;
            }
        }
        piece.columns = self.text.columns;
        Ok(size > 0 || piece.fault.is_some())
    }

    fn fraction(&self) -> f64 {
        self.reader.fraction()
    }
}
