//! Chunks, the unit of storage: a checksum, then one zstd frame.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;
use zstd::bulk::{Compressor, Decompressor};

use super::limits::CHUNK_BYTES;
use warpclock_base::Error;

const LEVEL: i32 = 1;
/// A kernel's chunks stay in memory up to this size, and go to a temporary file beyond it.
const SPILL_BYTES: usize = 16 << 20;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
    static DECOMPRESSOR: RefCell<(Decompressor<'static>, Vec<u8>)> = RefCell::default();
}

/// The message for a file whose content makes no sense.
pub(super) fn damaged(what: &str) -> String {
    format!("the file is damaged ({what}); import the trace again")
}

/// Turns `contents` into a chunk.
pub(crate) fn seal(contents: &[u8]) -> io::Result<Vec<u8>> {
    if contents.len() > CHUNK_BYTES {
        return Err(io::Error::other(format!("a chunk is over the limit of {} MiB", CHUNK_BYTES >> 20)));
    }
    // A fuzzer gets nowhere against checksums and compression, so its builds store chunks as they are.
    if cfg!(fuzzing) {
        return Ok(contents.into());
    }
    let frame = COMPRESSOR.with_borrow_mut(|compressor| match compressor {
        Some(compressor) => compressor.compress(contents),
        None => compressor.insert(Compressor::new(LEVEL)?).compress(contents),
    })?;
    Ok([&xxh3_64(&frame).to_le_bytes()[..], &frame].concat())
}

/// Decompresses one zstd frame, which must declare its size, in place of what `contents` held.
pub fn expand(zstd: &mut Decompressor, frame: &[u8], contents: &mut Vec<u8>) -> Result<(), String> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().ok_or("a chunk has no size")?;
    if size > CHUNK_BYTES as u64 {
        return Err(format!("a chunk is over the limit of {} MiB", CHUNK_BYTES >> 20));
    }
    contents.clear();
    // Every resident warp has a buffer, so none may double.
    contents.reserve_exact((size as usize).next_multiple_of(1024));
    zstd.decompress_to_buffer(frame, contents).map(drop).map_err(|error| format!("zstd: {error}"))
}

/// Where chunks lie.
#[derive(Debug, Clone)]
pub(crate) enum Store {
    Memory(Arc<Vec<u8>>),
    /// A file, from this offset on.
    File(Arc<File>, u64),
}

impl Store {
    /// Adds to a store that this process made.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Memory(held) if held.len() + bytes.len() > SPILL_BYTES => {
                let mut file = tempfile::tempfile()?;
                file.write_all(held)?;
                *self = Self::File(Arc::new(file), 0);
                self.append(bytes)
            }
            Self::Memory(held) => Arc::make_mut(held).write_all(bytes),
            Self::File(file, _) => (&**file).write_all(bytes),
        }
    }

    /// The stored bytes at `offset`, which are read into `scratch` if they are not in memory.
    pub fn bytes<'a>(&'a self, offset: u64, size: usize, scratch: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match self {
            Self::Memory(held) => held
                .get(offset as usize..)
                .and_then(|rest| rest.get(..size))
                .ok_or(io::ErrorKind::UnexpectedEof.into()),
            Self::File(file, start) => {
                if scratch.len() < size {
                    scratch.resize(size, 0);
                }
                read_at(file, start.saturating_add(offset), &mut scratch[..size])?;
                Ok(&scratch[..size])
            }
        }
    }

    /// Checks and decompresses the chunk at `offset`, in place of what `contents` held.
    pub fn read(&self, offset: u64, size: u64, contents: &mut Vec<u8>) -> Result<(), String> {
        if size > 2 * CHUNK_BYTES as u64 {
            return Err(damaged("a chunk is too large"));
        }
        DECOMPRESSOR.with_borrow_mut(|(zstd, scratch)| {
            let chunk = self.bytes(offset, size as usize, scratch).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => damaged("it ends early"),
                _ => error.to_string(),
            })?;
            match chunk.split_first_chunk() {
                _ if cfg!(fuzzing) => {
                    chunk.clone_into(contents);
                    Ok(())
                }
                Some((sum, frame)) if u64::from_le_bytes(*sum) == xxh3_64(frame) => {
                    expand(zstd, frame, contents).map_err(|cause| damaged(&cause))
                }
                _ => Err(damaged("a checksum is wrong")),
            }
        })
    }
}

/// One of a kernel's chunks, on its way from the builder to [`Chunks`].
#[derive(Debug)]
pub enum Chunk {
    /// Contents that are kept as they are. These come before all others.
    Plain(Vec<u8>),
    /// Contents that are to be sealed.
    Unsealed(Vec<u8>),
    /// What sealing made of them.
    Sealed(io::Result<Vec<u8>>),
}

impl Chunk {
    /// Seals it if it is to be, so that the thread that stores it need not.
    pub fn prepared(self) -> Self {
        if let Self::Unsealed(contents) = self { Self::Sealed(seal(&contents)) } else { self }
    }
}

/// The chunks of a kernel, in the order of their numbers.
#[derive(Debug)]
pub struct Chunks {
    pub(crate) plain: Vec<Vec<u8>>,
    pub(crate) store: Store,
    /// Of those in the store.
    pub(crate) sizes: Vec<u32>,
}

impl Default for Chunks {
    fn default() -> Self {
        Self { plain: Vec::new(), store: Store::Memory(Arc::default()), sizes: Vec::new() }
    }
}

impl Chunks {
    /// Adds the next one.
    pub fn append(&mut self, chunk: Chunk) -> warpclock_base::Result<()> {
        let sealed = match chunk {
            Chunk::Plain(contents) => {
                self.plain.push(contents);
                return Ok(());
            }
            Chunk::Unsealed(contents) => seal(&contents),
            Chunk::Sealed(sealed) => sealed,
        };
        let sealed = sealed.map_err(Error::invalid)?;
        self.sizes.push(sealed.len() as u32);
        self.store.append(&sealed).map_err(|error| {
            Error::file(std::env::temp_dir(), format_args!("cannot write a temporary file: {error}"))
        })
    }
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
    if read == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
