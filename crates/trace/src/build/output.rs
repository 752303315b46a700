//! What all the warps of a kernel add to.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::flag_log::FlagLog;
use super::paths::Paths;
use crate::chunk::Chunk;

/// How many segments are remembered, for other warps to share.
const SHARED_SEGMENTS: usize = 1 << 14;

pub(super) struct Output {
    pub paths: Paths,
    pub flags: FlagLog,
    /// The chunks completed since they were last taken, and how many came before.
    complete: Vec<Chunk>,
    taken: u32,
    /// The bytes that may yet be left uncompressed.
    pub room: usize,
    /// The chunks of segments, by the hashes of their contents.
    segments: FxHashMap<u128, u32>,
    pub warp_instructions: u64,
    /// The lanes that were not active in the rounds of polling loops that were dropped.
    idle_in_dropped: u64,
}

impl Output {
    pub fn new(architecture: u32) -> Self {
        let (flags, complete, taken, room, segments, warp_instructions, idle_in_dropped) = Default::default();
        let paths = Paths::new(architecture);
        Self { paths, flags, complete, taken, room, segments, warp_instructions, idle_in_dropped }
    }

    /// Adds a chunk, and returns its number.
    pub fn chunk(&mut self, contents: Vec<u8>) -> u32 {
        self.room = self.room.saturating_sub(contents.len());
        self.complete.push(if self.room > 0 { Chunk::Plain(contents) } else { Chunk::Unsealed(contents) });
        self.taken + self.complete.len() as u32 - 1
    }

    /// The number of a chunk with these contents. Lines are stored as steps, so warps that do the same
    /// from different addresses share most of their segments.
    pub fn segment(&mut self, contents: &[u8]) -> u32 {
        let hash = xxh3_128(contents);
        self.segments.get(&hash).copied().unwrap_or_else(|| {
            if self.segments.len() >= SHARED_SEGMENTS {
                self.segments.clear();
            }
            let number = self.chunk(contents.into());
            self.segments.insert(hash, number);
            number
        })
    }

    pub fn take_chunks(&mut self) -> Vec<Chunk> {
        self.taken += self.complete.len() as u32;
        std::mem::take(&mut self.complete)
    }

    /// Counts an instruction that was executed, and is not written.
    pub fn dropped(&mut self, mask: u32) {
        self.idle_in_dropped += u64::from(mask.count_zeros());
    }

    pub fn thread_instructions(&self) -> u64 {
        32 * self.warp_instructions - self.idle_in_dropped - self.paths.idle_lanes.iter().sum::<u64>()
    }
}
