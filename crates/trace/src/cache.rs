//! Decompressed chunks, shared between readers.
//!
//! A chunk of blocks stays until all its blocks have been opened, so it is decompressed once however the blocks
//! are dealt, and its buffer is reused while it is still in the host's cache. The lock is never held
//! during decompression.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

/// Bounds on what is kept for readers that skip blocks or warps.
pub(super) const MOST_CHUNKS: usize = 512;
const MOST_BYTES: usize = 32 << 20;
const MOST_SPARE_BUFFERS: usize = 16;
/// The most segments that are kept for the warps that share them, and the largest.
const SHARED_SEGMENTS: usize = 128;
const SHARED_BYTES: usize = 32 << 10;

/// Segments that have been read twice, and so are likely to be read again. Each has one place, by its number, and
/// the first to need that place keeps it, so that readers write nothing.
#[derive(Debug, Default)]
pub(super) struct SharedSegments(OnceLock<Box<[Place]>>);

#[derive(Debug, Default)]
struct Place {
    /// The number after that of the last segment to be read here.
    last: AtomicU32,
    kept: OnceLock<(u32, Box<[u8]>)>,
}

impl SharedSegments {
    fn place(&self, chunk: u32) -> &Place {
        &self.0.get_or_init(|| (0..SHARED_SEGMENTS).map(|_| Place::default()).collect())
            [chunk as usize % SHARED_SEGMENTS]
    }

    pub fn get(&self, chunk: u32) -> Option<&[u8]> {
        self.place(chunk).kept.get().filter(|(kept, _)| *kept == chunk).map(|(_, contents)| &**contents)
    }

    /// Is shown a segment that has been decompressed.
    pub fn offer(&self, chunk: u32, contents: &[u8]) {
        let (Place { last, kept }, mark) = (self.place(chunk), chunk.wrapping_add(1));
        if kept.get().is_none() && contents.len() <= SHARED_BYTES && last.swap(mark, Relaxed) == mark {
            kept.get_or_init(|| (chunk, contents.into()));
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Cache(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// Oldest first.
    entries: VecDeque<(u32, Arc<Entry>)>,
    bytes: usize,
    spare: Vec<Vec<u8>>,
}

#[derive(Debug, Default)]
pub(super) struct Entry {
    chunk: u32,
    contents: OnceLock<Result<Vec<u8>, String>>,
    /// A reader has begun to fill it.
    claimed: AtomicBool,
    blocks_done: AtomicU32,
    /// What it adds to the state's `bytes`; changed only under the lock.
    counted: AtomicUsize,
}

impl Entry {
    /// Whether asking for its bytes would mean waiting for another thread.
    pub fn is_being_filled(&self) -> bool {
        self.contents.get().is_none() && self.claimed.load(Relaxed)
    }
}

impl State {
    fn remove(&mut self, index: usize) {
        let Some((_, entry)) = self.entries.remove(index) else { return };
        self.bytes -= entry.counted.load(Relaxed);
        let buffer = Arc::into_inner(entry).and_then(|entry| entry.contents.into_inner()?.ok());
        if self.spare.len() < MOST_SPARE_BUFFERS {
            self.spare.extend(buffer);
        }
    }

    fn position(&self, entry: *const Entry) -> Option<usize> {
        self.entries.iter().rposition(|(_, held)| Arc::as_ptr(held) == entry)
    }
}

impl Cache {
    /// The entry of a chunk, which may be yet to be filled.
    pub fn entry(&self, chunk: u32) -> Arc<Entry> {
        let mut state = self.0.lock();
        if let Some((_, entry)) = state.entries.iter().rfind(|(held, _)| *held == chunk) {
            return entry.clone();
        }
        while state.entries.len() >= MOST_CHUNKS || state.bytes > MOST_BYTES {
            state.remove(0);
        }
        let entry = Arc::new(Entry { chunk, ..Entry::default() });
        state.entries.push_back((chunk, entry.clone()));
        entry
    }

    /// An entry's bytes. The first to ask for them calls `read`.
    pub fn contents<'a>(
        &self,
        entry: &'a Entry,
        read: impl FnOnce(u32, &mut Vec<u8>) -> Result<(), String>,
    ) -> Result<&'a [u8], &'a String> {
        let fill = || {
            entry.claimed.store(true, Relaxed);
            let mut buffer = self.0.lock().spare.pop().unwrap_or_default();
            read(entry.chunk, &mut buffer)?;
            let mut state = self.0.lock();
            if state.position(entry).is_some() {
                entry.counted.store(buffer.capacity(), Relaxed);
                state.bytes += buffer.capacity();
            }
            Ok(buffer)
        };
        entry.contents.get_or_init(fill).as_deref()
    }

    /// Notes that one of an entry's `blocks` blocks has been read to its last warp.
    pub fn block_done(&self, entry: Arc<Entry>, blocks: u32) {
        if entry.blocks_done.fetch_add(1, Relaxed) + 1 == blocks {
            let mut state = self.0.lock();
            if let Some(index) = state.position(Arc::as_ptr(&entry)) {
                drop(entry);
                state.remove(index);
            }
        }
    }
}
