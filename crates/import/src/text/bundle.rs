//! Lines of one block of a raw trace, which wait to be parsed warp by warp.

use std::ops::Range;

use super::lines::PADDING;
use warpclock_base::hints::{prefetch, prefetch_slice};

/// A block has 32 warps at most. Lines that name none of those count as one more.
const WARPS: usize = 33;
/// Before each line: its number and its warp in 64 bits, and its length in 32.
const HEAD_BYTES: usize = 12;
/// How many bytes ahead of their use the lines are fetched.
const LOOK_AHEAD: usize = 2048;

/// Where a line is in its bundle.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Line {
    start: u32,
    length: u32,
    /// Its number, then eight bits with its warp.
    whose: u64,
}

impl Line {
    /// Its number in the trace.
    pub fn number(&self) -> u64 {
        self.whose >> 8
    }

    fn warp(&self) -> usize {
        usize::from(self.whose as u8)
    }

    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        self.start as usize..(self.start + self.length) as usize
    }
}

#[derive(Default)]
pub(super) struct Bundle(Vec<u8>);

impl Bundle {
    /// Whether a line of this length can be added, and the bundle ended, without its moving.
    #[inline(always)]
    pub fn has_room(&self, length: usize) -> bool {
        self.memory() - self.size() >= HEAD_BYTES + length + PADDING
    }

    /// Makes its memory `bytes`, or more if a line of this length needs that.
    pub fn grow(&mut self, bytes: usize, length: usize) {
        self.0.reserve_exact(bytes.saturating_sub(self.size()).max(HEAD_BYTES + length + PADDING));
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn memory(&self) -> usize {
        self.0.capacity()
    }

    /// Adds the first `length` bytes of a padded text. Most lines take one copy of a fixed size.
    #[inline(always)]
    pub fn push(&mut self, number: u64, warp: u32, text: &[u8], length: usize) {
        let (end, warp) = (self.0.len() + HEAD_BYTES + length, warp.min(WARPS as u32 - 1));
        let mut start = [0; HEAD_BYTES + PADDING];
        start[..8].copy_from_slice(&(number << 8 | u64::from(warp)).to_le_bytes());
        start[8..HEAD_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        start[HEAD_BYTES..].copy_from_slice(&text[..PADDING]);
        self.0.extend_from_slice(&start);
        if length > PADDING {
            self.0.extend_from_slice(&text[PADDING..length]);
        }
        self.0.truncate(end);
    }

    /// Starts bringing about a line's worth into the host's cache.
    #[inline(always)]
    fn fetch(&self, at: usize) {
        prefetch(self.0.as_ptr().wrapping_add(at));
        prefetch(self.0.as_ptr().wrapping_add(at + 64));
    }

    /// Gets ready for [`Self::push`]: a store that misses the host's cache holds up all later ones.
    #[inline(always)]
    pub fn expect_line(&self) {
        self.fetch(self.0.len() + HEAD_BYTES);
    }

    /// Ends it.
    pub fn pad(&mut self) {
        self.0.extend_from_slice(&[0; PADDING]);
    }

    pub fn padded(&self) -> &[u8] {
        &self.0
    }

    /// Adds its lines to `out`, warp after warp.
    pub fn by_warp(&self, out: &mut Vec<Line>) {
        let (mut lines, mut at) = (Vec::with_capacity(self.size() / 32), 0);
        prefetch_slice(&self.0[..self.size().min(LOOK_AHEAD)]);
        while let Some(head) = self.0[..self.size() - PADDING].get(at..at + HEAD_BYTES) {
            self.fetch(at + LOOK_AHEAD);
            let whose = head.first_chunk().copied().map_or(0, u64::from_le_bytes);
            let length = head.last_chunk().copied().map_or(0, u32::from_le_bytes);
            lines.push(Line { start: (at + HEAD_BYTES) as u32, length, whose });
            at += HEAD_BYTES + length as usize;
        }
        let (mut places, mut end) = ([0; WARPS], out.len());
        lines.iter().for_each(|line| places[line.warp()] += 1);
        for place in &mut places {
            (*place, end) = (end, end + *place);
        }
        out.resize(end, Line::default());
        for line in lines {
            out[places[line.warp()]] = line;
            places[line.warp()] += 1;
        }
    }
}
