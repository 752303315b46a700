//! Importing one kernel on any number of threads.
//!
//! Each thread reads a piece, parses it, waits its turn to feed the builder, compresses the chunks that
//! this completed, and waits its turn to store them. Parsing and compression overlap, the result does
//! not depend on the threads, and memory is a piece for each.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::listing::Listing;
use warpclock_base::turns::{Turns, on_threads};
use warpclock_base::{Error, Progress, Result};
use warpclock_trace::Kernel;
use warpclock_trace::build::{Findings, Header, KernelBuilder, Recorder, Sites};
use warpclock_trace::chunk::{Chunk, Chunks};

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
    /// The kernel is going to a file, and not only to be read once.
    pub stored: bool,
}

/// A kernel's file or files, cut into pieces that can be parsed apart.
pub(super) trait Source: Send {
    type Piece: Default;

    /// Fills `piece`. False when nothing is left.
    fn read(&mut self, piece: &mut Self::Piece) -> std::result::Result<bool, String>;

    /// The share that has been read.
    fn fraction(&self) -> f64;
}

/// A kernel that is about to be imported.
pub(super) struct Target<'a> {
    pub header: Header,
    pub path: &'a Path,
    /// The line at which its first piece starts, if the format has lines.
    pub line: Option<u64>,
    pub sites: &'a Sites,
}

/// Builds a kernel from all of `source`. `bytes` is about its size, once decompressed.
pub(super) fn run<S: Source, P>(
    Target { header, path, line, sites }: Target,
    source: S,
    job: &Job,
    bytes: u64,
    parser: impl Fn() -> P + Sync,
) -> Result<(Kernel, Findings)>
where
    P: FnMut(&S::Piece, &mut Recorder) -> std::result::Result<(), String>,
{
    let mut builder = KernelBuilder::new(header.clone(), path)?;
    if !job.stored {
        builder = builder.for_one_reading();
    }
    if let Some(line) = line {
        builder = builder.at_line(line);
    }
    let source = Mutex::new((Some(source), 0));
    let builder = Turns::new(builder);
    let chunks = Turns::new(Chunks::default());
    let work = || {
        let (mut piece, mut recorder, mut parse) = (S::Piece::default(), Recorder::new(&header), parser());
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

            recorder.clear();
            recorder.fault =
                read.and_then(|more| if more { parse(&piece, &mut recorder) } else { Ok(()) }).err();
            let feed = |builder: &mut KernelBuilder| {
                if job.progress.stopped() { Err(Error::Interrupted) } else { builder.absorb(&recorder) }
            };
            let Some(complete) = builder.take(turn, feed) else { return };
            let prepared = Vec::from_iter(complete.into_iter().map(Chunk::prepared));
            let store = |chunks: &mut Chunks| prepared.into_iter().try_for_each(|chunk| chunks.append(chunk));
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
    let functions = (!job.listing.is_empty()).then(|| job.listing.functions(&header.launch));
    builder.finish()?.end(chunks)?.into_kernel(sites, functions)
}
