//! Writing a `.wct`, launch by launch.

use std::collections::hash_map::Entry;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use prost::Message;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::launches::{Codes, Launches, Outcome};
use super::output::Output;
use super::{FORMAT_VERSION, HEAD_BYTES, INDEX_PIECE_BYTES, MAGIC, code, index, record, wct};
use crate::chunk::seal;
use crate::{Command, Kernel, LaunchFootprint, Schedule, SourceFile, Survey, Trace, limits};
use warpclock_base::turns::{Turns, on_threads};
use warpclock_base::{Error, Progress, Result, files};

const COPY_BYTES: u64 = 1 << 18;

/// What follows a file's head, as it is written to `out`.
struct Body<W> {
    out: W,
    offset: u64,
    contents: Xxh3,
    index: wct::Index,
    /// The positions of what launches share; records are known by their hashes.
    setups: FxHashMap<u128, u32>,
    codes: FxHashMap<u128, u32>,
    kernels: FxHashMap<u128, usize>,
    sources: FxHashMap<Arc<SourceFile>, u32>,
}

impl<W: Write> Body<W> {
    fn new(out: W) -> Self {
        let (contents, index, setups, codes, kernels, sources) = Default::default();
        Self { out, offset: HEAD_BYTES, contents, index, setups, codes, kernels, sources }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<wct::Place> {
        let place = wct::Place { offset: self.offset, bytes: bytes.len() as u32 };
        self.contents.update(bytes);
        self.offset += bytes.len() as u64;
        self.out.write_all(bytes).map(|()| place)
    }

    /// Stores the kernel's code, unless an earlier launch had the same.
    fn code(&mut self, kernel: &Kernel) -> io::Result<u32> {
        let number_of = |file: &Arc<SourceFile>| {
            *self.sources.entry(file.clone()).or_insert_with(|| {
                self.index.sources.push(wct::SourceFile { path: file.path.clone(), text: file.text.clone() });
                self.index.sources.len() as u32
            })
        };
        let (code, next) = (code::encode(kernel, number_of).encode_to_vec(), self.index.codes.len() as u32);
        match self.codes.entry(xxh3_128(&code)) {
            Entry::Occupied(known) => return Ok(*known.get()),
            Entry::Vacant(new) => new.insert(next),
        };
        let place = self.write(&seal(&code)?)?;
        self.index.codes.push(place);
        Ok(next)
    }

    fn kernel(&mut self, kernel: &Kernel, survey: &Survey) -> io::Result<()> {
        let (code, launch, setup) = (self.code(kernel)?, &kernel.launch, index::encode_setup(&kernel.launch));
        let setup = *self.setups.entry(xxh3_128(&setup.encode_to_vec())).or_insert_with(|| {
            self.index.setups.push(setup);
            self.index.setups.len() as u32 - 1
        });
        let next = self.index.kernels.len();
        if let Some(&same) = self.index.kernels.get(*self.kernels.entry(survey.identity).or_insert(next)) {
            self.index.kernels.push(wct::KernelEntry { setup, code, id: launch.id, ..same });
            return Ok(());
        }
        let (offset, chunk_bytes, mut scratch) = (self.offset, kernel.blocks.stored_bytes(), Vec::new());
        let mut streams = record::encode_streams(kernel);
        let sizes = kernel.blocks.plain.iter().map(|contents| Ok(self.write(&seal(contents)?)?.bytes));
        streams.chunk_sizes.splice(..0, sizes.collect::<io::Result<Vec<_>>>()?);
        for start in (0..chunk_bytes).step_by(COPY_BYTES as usize) {
            let size = COPY_BYTES.min(chunk_bytes - start) as usize;
            self.write(kernel.blocks.store.bytes(start, size, &mut scratch)?)?;
        }
        let streams = self.write(&seal(&streams.encode_to_vec())?)?;
        let footprint = self.write(&seal(&record::encode_footprint(&survey.footprint).encode_to_vec())?)?;
        self.index.architecture = self.index.architecture.max(launch.architecture);
        self.index.kernels.push(wct::KernelEntry {
            offset,
            chunk_bytes: streams.offset - offset,
            record_bytes: streams.bytes,
            warp_instructions: launch.warp_instructions,
            footprint_bytes: footprint.bytes,
            setup,
            code,
            id: launch.id,
            blocks: launch.blocks,
            thread_instructions: launch.thread_instructions,
            summary: Some(index::encode_summary(survey.summary)),
        });
        Ok(())
    }

    /// Writes the index and the tail, and returns the index's hash.
    fn finish(&mut self, schedule: &Schedule, notes: Vec<String>) -> io::Result<u128> {
        let commands = schedule.commands();
        if commands.iter().filter_map(Command::launch).count() != self.index.kernels.len() {
            return Err(io::Error::other("the commands do not launch each kernel once"));
        }
        if commands.len() > limits::COMMANDS {
            return Err(io::Error::other(format!(
                "the trace is over the limit of {} commands",
                limits::COMMANDS
            )));
        }
        let (commands, has_events) = (index::encode_commands(schedule), !schedule.lacks_events);
        let (contents, listed) = (self.contents.digest(), std::mem::take(&mut self.index));
        let index = wct::Index { commands, notes, contents, has_events, ..listed }.encode_to_vec();
        for piece in index.chunks(INDEX_PIECE_BYTES) {
            let chunk = seal(piece)?;
            self.out.write_all(&[&(chunk.len() as u32).to_le_bytes()[..], &chunk].concat())?;
        }
        self.out.write_all(&[self.offset.to_le_bytes(), MAGIC].concat())?;
        self.out.flush().map(|()| xxh3_128(&index))
    }
}

/// All that a file keeps of a kernel, but for its warps, its CUDA stream and how its chunks lie.
pub(crate) fn outline(kernel: &Kernel) -> Vec<u8> {
    let (chunk_sizes, span_chunks, span_slots, span_lengths) = Default::default();
    let counts =
        wct::Streams { chunk_sizes, span_chunks, span_slots, span_lengths, ..record::encode_streams(kernel) };
    let setup = wct::Setup { stream: 0, ..index::encode_setup(&kernel.launch) };
    [setup.encode_to_vec(), code::encode(kernel, |_| 0).encode_to_vec(), counts.encode_to_vec()].concat()
}

/// The digest that `trace` would have as a `.wct`.
pub(crate) fn digest_in_memory(trace: &dyn Trace) -> Result<u128> {
    let mut body = Body::new(io::sink());
    for index in trace.commands().iter().filter_map(Command::launch) {
        let kernel = trace.kernel(index)?;
        body.kernel(&kernel, &Survey::of(&kernel)?).map_err(Error::invalid)?;
    }
    body.finish(trace.schedule(), trace.notes()).map_err(Error::invalid)
}

/// A `.wct` that is being written. It appears whole or not at all, and holds in memory only its index.
pub struct WctWriter {
    path: PathBuf,
    body: Body<BufWriter<Output>>,
    codes: Codes,
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::file(path, format_args!("cannot write: {error}"))
}

impl WctWriter {
    /// Starts the file that will be at `path`, and finds out now if that cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        // Writing through a link keeps the link.
        let (path, target) = (path.as_ref(), files::resolve(path.as_ref()));
        if target.exists() && !target.is_file() {
            return Err(Error::file(path, "cannot write: it is not a plain file"));
        }
        Self::start(path, Output::create(&target))
    }

    /// Starts a file in `TMPDIR` that is only read back, and goes when it is dropped.
    pub fn temporary() -> Result<Self> {
        Self::start(&std::env::temp_dir(), Output::temporary())
    }

    fn start(path: &Path, output: io::Result<Output>) -> Result<Self> {
        let fault = |error| cannot_write(path, error);
        let mut out = BufWriter::new(output.map_err(fault)?);
        out.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat()).map_err(fault)?;
        Ok(Self { path: path.into(), body: Body::new(out), codes: Codes::default() })
    }

    /// Adds the next launch, and returns its index.
    pub fn add(&mut self, kernel: &Kernel) -> Result<usize> {
        self.add_surveyed(kernel, &Survey::of(kernel)?)
    }

    /// Like [`WctWriter::add`], with the kernel's survey made elsewhere.
    pub fn add_surveyed(&mut self, kernel: &Kernel, survey: &Survey) -> Result<usize> {
        self.body.kernel(kernel, survey).map_err(|error| cannot_write(&self.path, error))?;
        Ok(self.body.index.kernels.len() - 1)
    }

    /// Reads back a launch that was added.
    pub fn kernel(&mut self, index: usize) -> Result<Kernel> {
        self.read(|launches| launches.kernel(index))
    }

    /// Reads back the footprint of a launch that was added.
    pub fn footprint(&mut self, index: usize) -> Result<LaunchFootprint> {
        self.read(|launches| launches.footprint(index))
    }

    fn read<T>(&mut self, read: impl FnOnce(Launches) -> Outcome<T>) -> Result<T> {
        let Self { path, body: Body { out, index, sources, .. }, codes } = self;
        out.flush().map_err(|error| cannot_write(path, error))?;
        let mut sources = Vec::from_iter(sources.iter());
        sources.sort_unstable_by_key(|(_, number)| **number);
        let sources = &Vec::from_iter(sources.into_iter().map(|(file, _)| file.clone()));
        let (file, version) = (out.get_ref().reader(), FORMAT_VERSION);
        read(Launches { path, file, version, index, sources, codes })
            .map_err(|cause| Error::file(&*path, cause))
    }

    /// Ends the file, and gives it its name. The launches of `schedule` are those added, in that order.
    pub fn finish(mut self, schedule: &Schedule, notes: Vec<String>) -> Result<()> {
        let written = self.body.finish(schedule, notes).and_then(|_| self.body.out.into_inner()?.publish());
        written.map_err(|error| cannot_write(&self.path, error))
    }
}

/// Writes `trace` to a `.wct` at `path`, which appears whole or not at all, and never in place of one
/// of the trace's own files.
pub fn write_wct(trace: &dyn Trace, path: impl AsRef<Path>, progress: &Progress) -> Result<()> {
    let path = path.as_ref();
    if path.is_file() && files::is_among(&files::resolve(path), trace.files()) {
        return Err(Error::file(path, "the output would replace a file of the trace itself"));
    }
    let writer = Turns::new(WctWriter::create(path)?);
    let launches = Vec::from_iter(trace.commands().iter().filter_map(Command::launch));
    let total = launches.iter().map(|&index| trace.weight(index)).sum::<u64>().max(1);
    let (next, done) = (AtomicUsize::new(0), AtomicU64::new(0));
    let work = || {
        loop {
            let turn = next.fetch_add(1, Relaxed);
            let Some(&index) = launches.get(turn) else { return };
            let reported = AtomicU64::new(0);
            let report = |share: f64| {
                let now = (share * trace.weight(index) as f64) as u64;
                let more = now.saturating_sub(reported.fetch_max(now, Relaxed));
                progress.set_fraction((done.fetch_add(more, Relaxed) + more) as f64 / total as f64);
            };
            let kernel = if progress.stopped() {
                Err(Error::Interrupted)
            } else {
                trace.kernel_watched(index, &report)
            };
            let surveyed = kernel.and_then(|kernel| Ok((Survey::of(&kernel)?, kernel)));
            report(1.0);
            let add = |writer: &mut WctWriter| {
                surveyed.and_then(|(survey, kernel)| writer.add_surveyed(&kernel, &survey))
            };
            if writer.take(turn, add).is_none() {
                return;
            }
        }
    };
    on_threads(trace.concurrency().min(launches.len()), work, || writer.abandon());
    writer.finish()?.finish(trace.schedule(), trace.notes())
}
