//! Importing one kernel on any number of threads.
//!
//! Each thread reads a piece, parses it, waits its turn to feed the builder, compresses the chunks that
//! this completed, and waits its turn to store them. Parsing and compression overlap, the result does
//! not depend on the threads, and memory is a piece for each.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::batch::Batch;
use super::builder::{Builder, Built};
use super::listing::Listing;
use warpclock_base::turns::{Turns, on_threads};
use warpclock_base::{Error, Progress, Result};
use warpclock_trace::chunk::{Store, seal};

/// How much is read at a time. It and what is parsed from it stay in a core's own cache.
pub(super) const PIECE_BYTES: usize = 128 << 10;
/// Input that is worth one more thread.
const BYTES_PER_THREAD: u64 = 2 << 20;
/// Reading and building are serial, so more threads than this gain nothing on one kernel.
const MOST_THREADS: usize = 12;

/// What the import of one kernel shares with the others of its trace.
pub(super) struct Job<'a> {
    pub listing: &'a Listing,
    /// Threads that the user allows, and how many of them are importing.
    pub threads: usize,
    pub busy: &'a AtomicUsize,
    pub progress: &'a Progress,
    pub report: &'a (dyn Fn(f64) + Sync),
}

/// A kernel's file or files, cut into pieces that can be parsed apart.
pub(super) trait Source: Send {
    type Piece: Default;

    /// Fills `piece`. False when nothing is left.
    fn read(&mut self, piece: &mut Self::Piece) -> std::result::Result<bool, String>;

    /// The share that has been read.
    fn fraction(&self) -> f64;
}

/// The chunks of a kernel, in the order of their numbers.
pub(super) struct Chunks {
    pub store: Store,
    pub sizes: Vec<u32>,
}

impl Chunks {
    pub fn append(&mut self, chunk: &[u8]) -> Result<()> {
        self.sizes.push(chunk.len() as u32);
        let fault =
            |error| Error::file(std::env::temp_dir(), format_args!("cannot write a temporary file: {error}"));
        self.store.append(chunk).map_err(fault)
    }
}

/// Feeds all of `source` to `builder`. `bytes` is about its size, once decompressed.
pub(super) fn run<S: Source, P>(
    builder: Builder,
    source: S,
    job: &Job,
    bytes: u64,
    parser: impl Fn() -> P + Sync,
) -> Result<Built>
where
    P: FnMut(&S::Piece, &mut Batch) -> std::result::Result<(), String>,
{
    let path = builder.path().to_owned();
    let source = Mutex::new((Some(source), 0));
    let builder = Turns::new(builder);
    let chunks = Turns::new(Chunks { store: Store::Memory(Vec::new()), sizes: Vec::new() });
    let work = || {
        let (mut piece, mut batch, mut parse) = (S::Piece::default(), Batch::default(), parser());
        loop {
            let mut shared = source.lock();
            let Some(reader) = &mut shared.0 else { return };
            let read = reader.read(&mut piece);
            (job.report)(reader.fraction());
            let turn = shared.1;
            shared.1 += 1;
            if read != Ok(true) {
                shared.0 = None;
            }
            drop(shared);

            batch.clear();
            batch.fault = read.and_then(|more| if more { parse(&piece, &mut batch) } else { Ok(()) }).err();
            let feed = |builder: &mut Builder| {
                if job.progress.stopped() { Err(Error::Interrupted) } else { builder.feed(&batch) }
            };
            let Some(complete) = builder.take(turn, feed) else { return };
            let sealed = Vec::from_iter(complete.into_iter().map(|contents| seal(&contents)));
            let store = |chunks: &mut Chunks| {
                sealed
                    .into_iter()
                    .try_for_each(|chunk| chunks.append(&chunk.map_err(|e| Error::file(&path, e))?))
            };
            if chunks.take(turn, store).is_none() {
                return builder.abandon();
            }
        }
    };
    let worth = (bytes / BYTES_PER_THREAD) as usize;
    let share = |busy: usize| job.threads.saturating_sub(busy).min(worth).clamp(1, MOST_THREADS);
    let (Ok(before) | Err(before)) = job.busy.fetch_update(Relaxed, Relaxed, |busy| Some(busy + share(busy)));
    on_threads(share(before), work, || {
        builder.abandon();
        chunks.abandon();
    });
    job.busy.fetch_sub(share(before), Relaxed);
    let chunks = chunks.finish()?;
    builder.finish()?.finish(chunks)
}
