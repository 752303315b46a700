//! Decompressed chunks of blocks, shared between readers.
//!
//! A chunk stays until all its blocks have been opened, so it is decompressed once however the blocks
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
