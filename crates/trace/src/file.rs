//! The `.wct` file: a head, each kernel's chunks and record, the index, and the index's offset.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use prost::Message;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::chunk::{Store, damaged, seal};
use super::output::Output;
use super::record::{self, wct};
use super::{Command, Kernel, Trace, limits};
use warpclock_base::turns::{Turns, on_threads};
use warpclock_base::{Error, Progress, Result};

/// The version of the `.wct` format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// As in PNG, the odd bytes show up a transfer that treated the file as text.
const MAGIC: [u8; 8] = *b"\x89WCT\r\n\x1a\n";
const HEAD_BYTES: u64 = 12;
const TAIL_BYTES: u64 = 16;
const COPY_BYTES: u64 = 1 << 18;

/// Whether a file that starts with these bytes is a `.wct`.
pub fn is_wct(start: &[u8]) -> bool {
    start.starts_with(&MAGIC[..4])
}

/// An open `.wct`, of which only the index has been read.
pub struct WctFile {
    path: PathBuf,
    file: Arc<File>,
    commands: Vec<Command>,
    index: wct::Index,
}

fn read_message<M: Message + Default>(
    store: &Store,
    offset: u64,
    size: u64,
) -> std::result::Result<M, String> {
    let mut contents = Vec::new();
    store.read(offset, size, &mut contents)?;
    M::decode(&contents[..]).map_err(|error| damaged(&error.to_string()))
}

fn read_index(file: &Arc<File>) -> std::result::Result<wct::Index, String> {
    let store = Store::File(file.clone(), 0);
    let length = file.metadata().map_err(|error| error.to_string())?.len();
    let ends_early = || damaged("it ends early");
    let tail = length.checked_sub(TAIL_BYTES).filter(|&tail| tail >= HEAD_BYTES).ok_or_else(ends_early)?;
    let mut scratch = Vec::new();
    let head = store.bytes(0, HEAD_BYTES as usize, &mut scratch).map_err(|error| error.to_string())?;
    match head.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes) {
        Some(1..=FORMAT_VERSION) => {}
        None | Some(0) => return Err(damaged("its first bytes are wrong")),
        Some(version) => {
            return Err(format!(
                "it has format version {version}, and this release reads up to {FORMAT_VERSION}; \
                 update warpclock, or import the trace again"
            ));
        }
    }
    let end = store.bytes(tail, TAIL_BYTES as usize, &mut scratch).map_err(|error| error.to_string())?;
    let offset = end.strip_suffix(&MAGIC).and_then(<[u8]>::first_chunk).copied().map(u64::from_le_bytes);
    let offset = offset.filter(|&offset| offset <= tail).ok_or_else(ends_early)?;
    read_message(&store, offset, tail - offset)
}

impl WctFile {
    /// Reads the index of `file`, which messages call `path`.
    pub fn open(path: &Path, file: File) -> Result<Self> {
        let file = Arc::new(file);
        let mut index = read_index(&file).map_err(|cause| Error::file(path, cause))?;
        let mut launches = 0..;
        let command = |stored: wct::Command| match stored.launch.then(|| launches.next()).flatten() {
            Some(index) => Command::Launch(index),
            None => Command::Copy { address: stored.address, bytes: stored.bytes },
        };
        let commands = Vec::from_iter(std::mem::take(&mut index.commands).into_iter().map(command));
        let countless = index.kernels.iter().try_fold(0u64, |sum, k| sum.checked_add(k.warp_instructions));
        if launches.start != index.kernels.len() || commands.len() > limits::COMMANDS || countless.is_none() {
            return Err(Error::file(path, damaged("its index does not add up")));
        }
        Ok(Self { path: path.into(), file, commands, index })
    }
}

impl Trace for WctFile {
    fn commands(&self) -> &[Command] {
        &self.commands
    }

    fn architecture(&self) -> u32 {
        self.index.architecture
    }

    fn weight(&self, index: usize) -> u64 {
        self.index.kernels.get(index).map_or(0, |entry| entry.warp_instructions)
    }

    fn kernel(&self, index: usize) -> Result<Kernel> {
        let fault = |cause: String| Error::file(&self.path, cause);
        let entry = self.index.kernels.get(index).ok_or_else(|| fault(format!("no kernel {}", index + 1)))?;
        let store = Store::File(self.file.clone(), entry.offset);
        let stored = read_message(&store, entry.chunk_bytes, entry.record_bytes.into()).map_err(fault)?;
        let kernel = record::decode(stored, store, &self.path).map_err(|cause| fault(damaged(&cause)))?;
        if kernel.blocks.stored_bytes() != entry.chunk_bytes {
            return Err(kernel.damaged("its chunks do not add up"));
        }
        Ok(kernel)
    }

    fn notes(&self) -> Vec<String> {
        self.index.notes.clone()
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }

    fn digest(&self, _: &Progress) -> Result<u128> {
        Ok(xxh3_128(&[self.index.encode_to_vec(), Command::bytes(&self.commands)].concat()))
    }

    fn is_native(&self) -> bool {
        true
    }
}

struct Writer<'a> {
    out: BufWriter<&'a File>,
    offset: u64,
    kernels: Vec<wct::KernelEntry>,
    scratch: Vec<u8>,
    contents: Xxh3,
}

impl Writer<'_> {
    fn kernel(&mut self, kernel: &Kernel) -> io::Result<()> {
        let chunk_bytes = kernel.blocks.stored_bytes();
        for start in (0..chunk_bytes).step_by(COPY_BYTES as usize) {
            let size = COPY_BYTES.min(chunk_bytes - start) as usize;
            let bytes = kernel.blocks.store.bytes(start, size, &mut self.scratch)?;
            self.contents.update(bytes);
            self.out.write_all(bytes)?;
        }
        let record = seal(&record::encode(kernel).encode_to_vec())?;
        self.contents.update(&record);
        self.out.write_all(&record)?;
        self.kernels.push(wct::KernelEntry {
            offset: self.offset,
            chunk_bytes,
            record_bytes: record.len() as u32,
            warp_instructions: kernel.launch.warp_instructions,
        });
        self.offset += chunk_bytes + record.len() as u64;
        Ok(())
    }

    fn finish(mut self, trace: &dyn Trace) -> io::Result<()> {
        let command = |command: &Command| match *command {
            Command::Copy { address, bytes } => wct::Command { launch: false, address, bytes },
            Command::Launch(_) => wct::Command { launch: true, ..wct::Command::default() },
        };
        let index = wct::Index {
            commands: trace.commands().iter().map(command).collect(),
            kernels: self.kernels,
            architecture: trace.architecture(),
            notes: trace.notes(),
            contents: self.contents.digest(),
        };
        self.out
            .write_all(&[&seal(&index.encode_to_vec())?, &self.offset.to_le_bytes()[..], &MAGIC].concat())?;
        self.out.flush()
    }
}

/// Writes `trace` to a `.wct` at `path`, which appears whole or not at all, and never in place of one
/// of the trace's own files.
pub fn write_wct(trace: &dyn Trace, path: impl AsRef<Path>, progress: &Progress) -> Result<()> {
    let path = path.as_ref();
    let fault = |error: io::Error| Error::file(path, format_args!("cannot write: {error}"));
    // Writing through a link keeps the link.
    let target = warpclock_base::files::resolve(path);
    if target.exists() && !target.is_file() {
        return Err(Error::file(path, "cannot write: it is not a plain file"));
    }
    if target.exists() && warpclock_base::files::is_among(&target, trace.files()) {
        return Err(Error::file(path, "the output would replace a file of the trace itself"));
    }
    let output = Output::create(&target).map_err(fault)?;

    let mut out = BufWriter::new(&output.file);
    out.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat()).map_err(fault)?;
    let (kernels, scratch, contents) = Default::default();
    let writer = Turns::new(Writer { out, offset: HEAD_BYTES, kernels, scratch, contents });
    let launches = Vec::from_iter(trace.commands().iter().filter_map(|command| match *command {
        Command::Launch(index) => Some(index),
        Command::Copy { .. } => None,
    }));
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
            report(1.0);
            if writer.take(turn, |writer| writer.kernel(&kernel?).map_err(fault)).is_none() {
                return;
            }
        }
    };
    on_threads(trace.concurrency().min(launches.len()), work, || writer.abandon());
    writer.finish()?.finish(trace).map_err(fault)?;
    output.publish().map_err(fault)
}
