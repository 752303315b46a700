//! The columns that say whose line it is, which raw traces and some grouped ones have.

use std::iter::Peekable;
use std::ops::Range;

use super::cursor::{Cursor, leading};
use super::form::Columns;
use super::lines::PADDING;
use warpclock_trace::build::{Mark, Membership};

pub(super) fn replay_marker(word: &[u8]) -> Option<Mark> {
    match word {
        b"REPLAY_START" => Some(Mark::ReplayStart),
        b"REPLAY_END" => Some(Mark::ReplayEnd),
        _ => None,
    }
}

/// Reads the columns that say whose line it is, and says whether all were there, each with a blank after it.
#[inline]
pub(super) fn read(text: &mut Cursor, columns: Columns) -> Result<(Mark, bool), String> {
    let (mut numbers, mut is_whole) = ([0; 13], true);
    for (index, number) in numbers[..columns.prefix].iter_mut().enumerate() {
        // Replay markers lack the two columns of the SM.
        let is_marker = |text: Cursor| text.words().take(4).any(|word| replay_marker(word).is_some());
        let before = *text;
        match text.column().ok_or_else(|| before.expected("a block or warp number")) {
            Ok(found) => *number = found,
            Err(_) if matches!(index, 1 | 5 | 12) && is_marker(*text) => {
                is_whole = false;
                break;
            }
            Err(cause) => return Err(cause),
        }
    }
    is_whole &= text.0.first() == Some(&b' ');
    text.skip_blanks();
    let [x, y, z, warp, _, _, _, cluster_x, cluster_y, cluster_z, rank, ..] = numbers;
    let cluster =
        (columns.prefix >= 11).then_some(Membership { position: [cluster_x, cluster_y, cluster_z], rank });
    Ok((Mark::Switch { block: [x, y, z], warp, cluster }, is_whole))
}

/// Lines that have one prefix, joined without it. The buffer keeps its size, so that it is never cleared.
#[derive(Default)]
pub(super) struct Run {
    buffer: Vec<u8>,
    length: usize,
}

impl Run {
    /// Starts again with the line at `first`, of which `skipped` bytes are the prefix. If that `is_whole`, it also
    /// takes the `lines` that have the same. `text` and the result are padded.
    #[inline(always)]
    pub fn gather(
        &mut self,
        text: &[u8],
        first: Range<usize>,
        (skipped, is_whole): (usize, bool),
        lines: &mut Peekable<impl Iterator<Item = Range<usize>>>,
    ) -> &[u8] {
        self.length = 0;
        self.push(&text[first.start + skipped..], first.len() - skipped);
        if let Some(own) =
            text[first.start..].first_chunk::<PADDING>().filter(|_| is_whole && skipped <= PADDING)
        {
            let care = leading(skipped);
            let has_prefix = |line: &Range<usize>| {
                text[line.start..].first_chunk::<PADDING>().is_some_and(|theirs| {
                    (0..PADDING).fold(0, |all, index| all | (own[index] ^ theirs[index]) & care[index]) == 0
                })
            };
            while let Some(line) = lines.next_if(has_prefix) {
                self.push(&text[line.start + skipped..], line.len() - skipped);
            }
        }
        self.buffer[self.length..][..PADDING].fill(0);
        &self.buffer[..self.length + PADDING]
    }

    /// Adds the first `length` bytes of padded text. Most lines take one copy of a fixed size.
    #[inline(always)]
    fn push(&mut self, text: &[u8], length: usize) {
        if self.buffer.len() < self.length + length + PADDING {
            self.buffer.resize(2 * (self.length + length + PADDING), 0);
        }
        let room = &mut self.buffer[self.length..];
        room[..PADDING].copy_from_slice(&text[..PADDING]);
        if length > PADDING {
            room[PADDING..length].copy_from_slice(&text[PADDING..length]);
        }
        self.length += length;
    }
}
