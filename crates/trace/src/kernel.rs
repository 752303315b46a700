//! One kernel launch: its shape, its static code, and access to its warps' streams.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use super::blocks::{self, Blocks, Stored};
use super::cache::Entry;
use super::stream::WarpStream;
use super::{FlagStep, Instruction, Launch};
use warpclock_base::{Error, Result};

/// How many chunks of blocks a thread may look ahead.
const READ_AHEAD: usize = 8;

/// Straight-line code: `code[first..first + length]`, never empty. Stretches may overlap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    /// The index of its first instruction.
    pub first: u32,
    /// Its instructions.
    pub length: u32,
}

/// Where the later segments of a warp's stream are.
#[derive(Debug, Clone, Default)]
pub struct Continuation {
    /// Their chunks, the next one last.
    chunks: Vec<u32>,
}

impl Continuation {
    /// Whether the stream has no further segment.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }
}

/// A launch that is ready to be read, from any number of threads.
#[derive(Debug, Clone)]
pub struct Kernel {
    /// Its shape and counts.
    pub launch: Launch,
    /// The file that it came from, for messages.
    pub path: PathBuf,
    /// The instructions that were executed, by function and then by pc.
    pub code: Vec<Instruction>,
    /// What the streams' stretch numbers refer to.
    pub stretches: Vec<Stretch>,
    /// What its warps do to flags in global memory: by block, by warp, and then in order.
    pub flags: Arc<[FlagStep]>,
    /// Its stored streams.
    pub blocks: Blocks,
}

/// One thread's or one SM's handle for reading blocks. Making one allocates nothing.
#[derive(Debug, Default)]
pub struct BlockReader {
    chunk: u32,
    slot: u32,
    /// Weak, so that an idle reader keeps no buffer from being reused.
    entry: Weak<Entry>,
}

impl Kernel {
    /// Makes block `index` current in `reader`, and returns its position in the grid.
    ///
    /// Blocks are numbered in dispatch order, with a cluster's blocks together and in rank order.
    pub fn open_block(&self, reader: &mut BlockReader, index: u64) -> Result<[u32; 3]> {
        let (chunk, slot) = self.find(index)?;
        let entry = self.blocks.cache.entry(chunk);
        *reader = BlockReader { chunk, slot, entry: Arc::downgrade(&entry) };
        self.position(&entry, slot)
    }

    /// Puts `stream` at the start of one warp of the current block. It may be empty.
    pub fn open_warp(
        &self,
        reader: &BlockReader,
        warp: u32,
        stream: &mut WarpStream,
        rest: &mut Continuation,
    ) -> Result<()> {
        let entry = reader.entry.upgrade().unwrap_or_else(|| self.blocks.cache.entry(reader.chunk));
        self.open_warps(entry, reader.slot, [(warp, (stream, rest))].into_iter())
    }

    /// [`Kernel::open_block`], and [`Kernel::open_warp`] for each of its warps.
    pub fn open_whole_block<'a>(
        &self,
        index: u64,
        warps: impl Iterator<Item = (&'a mut WarpStream, &'a mut Continuation)>,
    ) -> Result<[u32; 3]> {
        let (chunk, slot) = self.find(index)?;
        let entry = self.blocks.cache.entry(chunk);
        // Rather than wait for another thread to decompress it, this one gets later blocks ready.
        if entry.is_being_filled() {
            let later =
                self.blocks.chunks_from(index).take(READ_AHEAD).take_while(|_| entry.is_being_filled());
            for other in
                later.map(|chunk| self.blocks.cache.entry(chunk)).filter(|other| !other.is_being_filled())
            {
                // A fault is kept, and is reported when its own block is opened.
                let _ = self.contents(&other);
            }
        }
        let position = self.position(&entry, slot)?;
        self.open_warps(entry, slot, (0..).zip(warps)).map(|()| position)
    }

    fn find(&self, index: u64) -> Result<(u32, u32)> {
        self.blocks.find(index).ok_or_else(|| self.damaged("a block is missing"))
    }

    fn position(&self, entry: &Entry, slot: u32) -> Result<[u32; 3]> {
        blocks::position(self.contents(entry)?, slot).ok_or_else(|| self.damaged("a block is cut short"))
    }

    fn open_warps<'a>(
        &self,
        entry: Arc<Entry>,
        slot: u32,
        warps: impl Iterator<Item = (u32, (&'a mut WarpStream, &'a mut Continuation))>,
    ) -> Result<()> {
        let (contents, size, mut done) = (self.contents(&entry)?, self.launch.warps_per_block(), false);
        for (warp, (stream, rest)) in warps {
            stream.bytes.clear();
            (stream.position, stream.bases) = (0, [0; 2]);
            rest.chunks.clear();
            match blocks::warp(contents, slot, warp, size) {
                Some(Stored::Inline(bytes)) => stream.bytes.extend_from_slice(bytes),
                Some(Stored::Segments(numbers)) => {
                    rest.chunks.extend(numbers.iter().rev().map(|&number| u32::from_le_bytes(number)));
                    self.refill(stream, rest)?;
                }
                None => return Err(self.damaged("a warp is cut short")),
            }
            done = warp + 1 == size;
        }
        if done {
            let blocks = blocks::count(contents);
            self.blocks.cache.block_done(entry, blocks);
        }
        Ok(())
    }

    /// Adds the next segment, which is not empty, to what is left of `stream`. False if there is none.
    pub fn refill(&self, stream: &mut WarpStream, rest: &mut Continuation) -> Result<bool> {
        let Some(chunk) = rest.chunks.pop() else { return Ok(false) };
        let unread = stream.bytes.get(std::mem::take(&mut stream.position)..).unwrap_or_default().to_vec();
        self.blocks.read_segment(chunk, &mut stream.bytes).map_err(|cause| Error::file(&self.path, cause))?;
        if stream.bytes.is_empty() {
            return Err(self.damaged("a segment is empty"));
        }
        stream.bytes.reserve_exact(unread.len());
        stream.bytes.splice(..0, unread);
        Ok(true)
    }

    /// About how many consecutive blocks can be opened in any order, with none decompressed twice.
    pub fn reach(&self) -> u64 {
        let (blocks, chunks) =
            (self.blocks.count(), self.blocks.spans.len().min(self.blocks.chunks() + 1) as u64);
        if chunks >= blocks {
            u64::MAX
        } else {
            blocks.saturating_mul(super::cache::MOST_CHUNKS as u64) / chunks
        }
    }

    fn contents<'a>(&self, entry: &'a Entry) -> Result<&'a [u8]> {
        let read = |chunk, buffer: &mut Vec<u8>| self.blocks.read(chunk, buffer);
        self.blocks.cache.contents(entry, read).map_err(|cause| Error::file(&self.path, cause))
    }

    /// The error for a stream that makes no sense.
    pub fn damaged(&self, what: &str) -> Error {
        Error::file(&self.path, super::chunk::damaged(what))
    }
}
