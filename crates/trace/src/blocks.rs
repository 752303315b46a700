//! How blocks lie in chunks.
//!
//! Neighbouring blocks share a chunk: the blocks, then the offset of each, then their number. A block
//! is its position, then a word for each warp, then the warps' data. A warp's word is twice the
//! offset of its data's end, plus 1 if the data is not its stream but the numbers of the chunks that
//! hold its segments. All words have 32 bits.

use std::sync::Arc;

use super::cache::{Cache, SharedSegments};
use super::chunk::{Chunks, Store, damaged};

/// A chunk of blocks is closed at this size.
const FULL_BYTES: usize = 32 << 10;

/// Blocks that follow one another both in dispatch order and within a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    /// The index of the block after its last one.
    pub end: u64,
    pub length: u32,
    pub chunk: u32,
    /// Its first block's place in the chunk.
    pub slot: u32,
}

/// The stored streams of one kernel.
#[derive(Debug)]
pub struct Blocks {
    /// The first chunks, if they were never sealed.
    pub(crate) plain: Arc<[Vec<u8>]>,
    pub(crate) store: Store,
    /// The later chunk i lies between offsets i and i + 1.
    pub(crate) offsets: Vec<u64>,
    pub(crate) spans: Vec<Span>,
    pub(super) cache: Cache,
    shared: SharedSegments,
}

impl Clone for Blocks {
    fn clone(&self) -> Self {
        let (plain, store, offsets) = (self.plain.clone(), self.store.clone(), self.offsets.clone());
        Self {
            plain,
            store,
            offsets,
            spans: self.spans.clone(),
            cache: Cache::default(),
            shared: SharedSegments::default(),
        }
    }
}

impl Blocks {
    pub(crate) fn new(Chunks { plain, store, sizes }: Chunks, spans: Vec<Span>) -> Self {
        let mut offsets = vec![0];
        offsets.extend(sizes.iter().scan(0, |end, &size| {
            *end += u64::from(size);
            Some(*end)
        }));
        Self {
            plain: plain.into(),
            store,
            offsets,
            spans,
            cache: Cache::default(),
            shared: SharedSegments::default(),
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.spans.last().map_or(0, |span| span.end)
    }

    pub(crate) fn chunks(&self) -> usize {
        self.plain.len() + self.offsets.len() - 1
    }

    /// The size of the chunks in its store.
    pub(crate) fn stored_bytes(&self) -> u64 {
        self.offsets.last().copied().unwrap_or(0)
    }

    /// The chunk and slot of a block.
    pub(super) fn find(&self, index: u64) -> Option<(u32, u32)> {
        let span = self.spans.get(self.spans.partition_point(|span| span.end <= index))?;
        Some((span.chunk, span.slot.checked_add(span.length - (span.end - index) as u32)?))
    }

    /// The chunks of the blocks from `index` on.
    pub(super) fn chunks_from(&self, index: u64) -> impl Iterator<Item = u32> {
        self.spans[self.spans.partition_point(|span| span.end <= index)..].iter().map(|span| span.chunk)
    }

    /// Like [`Self::read`], for a warp's segment. One that many warps share is decompressed once or twice.
    pub(super) fn read_segment(&self, chunk: u32, contents: &mut Vec<u8>) -> Result<(), String> {
        match self.shared.get(chunk) {
            Some(kept) => copy(kept, contents),
            None => {
                self.read(chunk, contents)?;
                self.shared.offer(chunk, contents);
            }
        }
        Ok(())
    }

    pub(super) fn read(&self, chunk: u32, contents: &mut Vec<u8>) -> Result<(), String> {
        if let Some(plain) = self.plain.get(chunk as usize) {
            copy(plain, contents);
            return Ok(());
        }
        match self.offsets.get(chunk as usize - self.plain.len()..) {
            Some(&[start, end, ..]) => self.store.read(start, end - start, contents),
            _ => Err(damaged("a chunk is missing")),
        }
    }
}

fn copy(from: &[u8], to: &mut Vec<u8>) {
    to.clear();
    to.reserve_exact(from.len().next_multiple_of(1024));
    to.extend_from_slice(from);
}

/// One warp's data.
pub(crate) enum Stored<'a> {
    Inline(&'a [u8]),
    Segments(&'a [[u8; 4]]),
}

/// A chunk of blocks that is being filled.
#[derive(Default)]
pub(crate) struct BlockChunk {
    bytes: Vec<u8>,
    starts: Vec<u32>,
}

impl BlockChunk {
    /// Adds a block, and returns its slot.
    pub fn push<'a>(&mut self, position: [u32; 3], warps: impl Iterator<Item = Stored<'a>> + Clone) -> u32 {
        let data = |stored| match stored {
            Stored::Inline(bytes) => (bytes, 0),
            Stored::Segments(numbers) => (numbers.as_flattened(), 1),
        };
        self.starts.push(self.bytes.len() as u32);
        self.bytes.extend(position.map(u32::to_le_bytes).as_flattened());
        let mut end = 0;
        for (bytes, segmented) in warps.clone().map(data) {
            end += bytes.len();
            self.bytes.extend(((2 * end + segmented) as u32).to_le_bytes());
        }
        warps.map(data).for_each(|(bytes, _)| self.bytes.extend_from_slice(bytes));
        self.starts.len() as u32 - 1
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_full(&self) -> bool {
        self.size() >= FULL_BYTES
    }

    /// The chunk's contents. Starts the next one.
    pub fn take(&mut self) -> Vec<u8> {
        let count = self.starts.len() as u32;
        self.bytes.extend(self.starts.drain(..).chain([count]).flat_map(u32::to_le_bytes));
        let contents = self.bytes.clone();
        self.bytes.clear();
        contents
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).copied().map(u32::from_le_bytes)
}

/// The number of blocks in a chunk.
pub(super) fn count(chunk: &[u8]) -> u32 {
    chunk.last_chunk().copied().map_or(0, u32::from_le_bytes)
}

fn block(chunk: &[u8], slot: u32) -> Option<&[u8]> {
    let (blocks, starts) = chunk.split_at(chunk.len().checked_sub(4 * (count(chunk) as usize + 1))?);
    blocks.get(word(&starts[..starts.len() - 4], slot as usize)? as usize..)
}

pub(super) fn position(chunk: &[u8], slot: u32) -> Option<[u32; 3]> {
    let block = block(chunk, slot)?;
    Some([word(block, 0)?, word(block, 1)?, word(block, 2)?])
}

pub(super) fn warp(chunk: &[u8], slot: u32, warp: u32, warps: u32) -> Option<Stored<'_>> {
    let (ends, data) = block(chunk, slot)?.get(12..)?.split_at_checked(4 * warps as usize)?;
    let start = if warp == 0 { 0 } else { word(ends, warp as usize - 1)? };
    let end = word(ends, warp as usize)?;
    let bytes = data.get(start as usize / 2..end as usize / 2)?;
    Some(if end & 1 == 0 { Stored::Inline(bytes) } else { Stored::Segments(bytes.as_chunks().0) })
}
