//! Reading a `.wct` of any version.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use super::launches::{Codes, Launches, Outcome, decode, read_chunk};
use super::surveys::Surveys;
use super::{FORMAT_VERSION, HEAD_BYTES, INDEX_PIECE_BYTES, MAGIC, TAIL_BYTES, index, wct};
use crate::chunk::{Store, damaged};
use crate::{Command, Kernel, Launch, LaunchFootprint, Schedule, SourceFile, Summary, Trace};
use warpclock_base::{Error, Progress, Result};

/// An index has no more pieces than this.
const INDEX_PIECES: usize = 32;

const VERSION_1_NOTE: &str = "this .wct has format version 1, which lacks streams, registers, operands and the \
     waits on flags in global memory; import the trace again to have them";

/// An open `.wct`, of which only the index has been read.
pub struct WctFile {
    path: PathBuf,
    file: Arc<File>,
    version: u32,
    schedule: Schedule,
    index: wct::Index,
    digest: u128,
    sources: Vec<Arc<SourceFile>>,
    codes: Codes,
    surveys: Surveys,
}

/// The file's version, and the bytes of its index.
fn read_index(file: &Arc<File>) -> Outcome<(u32, Vec<u8>)> {
    let (store, mut scratch) = (Store::File(file.clone(), 0), Vec::new());
    let mut bytes = |offset, size: u64| {
        store
            .bytes(offset, size as usize, &mut scratch)
            .map(<[u8]>::to_vec)
            .map_err(|error| error.to_string())
    };
    let length = file.metadata().map_err(|error| error.to_string())?.len();
    let ends_early = || damaged("it ends early");
    let tail = length.checked_sub(TAIL_BYTES).filter(|&tail| tail >= HEAD_BYTES).ok_or_else(ends_early)?;
    let head = bytes(0, HEAD_BYTES)?;
    let version =
        match head.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes) {
            Some(version @ 1..=FORMAT_VERSION) => version,
            None | Some(0) => return Err(damaged("its first bytes are wrong")),
            Some(version) => {
                return Err(format!(
                    "it has format version {version}, and this release reads up to {FORMAT_VERSION}; \
                 update warpclock, or import the trace again"
                ));
            }
        };
    let end = bytes(tail, TAIL_BYTES)?;
    let offset = end.strip_suffix(&MAGIC).and_then(<[u8]>::first_chunk).copied().map(u64::from_le_bytes);
    let mut offset = offset.filter(|&offset| offset <= tail).ok_or_else(ends_early)?;
    if version == 1 {
        return Ok((version, read_chunk(file, offset, tail - offset)?));
    }
    let mut index = Vec::new();
    while offset < tail && index.len() < INDEX_PIECES * INDEX_PIECE_BYTES {
        let size = bytes(offset, 4)?.first_chunk().copied().map_or(0, u32::from_le_bytes);
        index.extend(read_chunk(file, offset + 4, size.into())?);
        offset += 4 + u64::from(size);
    }
    if offset == tail && !index.is_empty() { Ok((version, index)) } else { Err(ends_early()) }
}

impl WctFile {
    /// Reads the index of `file`, which messages call `path`.
    pub fn open(path: &Path, file: File) -> Result<Self> {
        let (file, fault) = (Arc::new(file), |cause| Error::file(path, cause));
        let (version, bytes) = read_index(&file).map_err(fault)?;
        let mut index: wct::Index = decode(&bytes).map_err(fault)?;
        let total = index.kernels.iter().try_fold(0u64, |sum, k| sum.checked_add(k.warp_instructions));
        let schedule = index::take_schedule(&mut index, version).filter(|_| total.is_some());
        let schedule = schedule.ok_or_else(|| fault(damaged("its index does not add up")))?;
        // Calibrations and stores know a file of version 1 by this hash.
        let digest = match version {
            1 => xxh3_128(&[index.encode_to_vec(), Command::bytes(schedule.commands())].concat()),
            _ => xxh3_128(&bytes),
        };
        let source = |wct::SourceFile { path, text }| Arc::new(SourceFile { path, text });
        let sources = std::mem::take(&mut index.sources).into_iter().map(source).collect();
        let (codes, surveys) = Default::default();
        let mut opened =
            Self { path: path.into(), file, version, schedule, index, digest, sources, codes, surveys };
        if version == 1 {
            opened.index.notes.push(VERSION_1_NOTE.into());
            // A launch that cannot be read is reported when it is asked for.
            let launches =
                (0..opened.index.kernels.len()).filter_map(|index| opened.launches().setup(index).ok());
            opened.index.architecture =
                launches.fold(opened.index.architecture, |most, it| most.max(it.architecture));
        }
        Ok(opened)
    }

    fn launches(&self) -> Launches<'_> {
        let Self { path, file, version, index, sources, codes, .. } = self;
        Launches { path, file, version: *version, index, sources, codes }
    }

    fn fault(&self, cause: String) -> Error {
        Error::file(&self.path, cause)
    }
}

impl Trace for WctFile {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn architecture(&self) -> u32 {
        self.index.architecture
    }

    fn weight(&self, index: usize) -> u64 {
        self.index.kernels.get(index).map_or(0, |entry| entry.warp_instructions)
    }

    fn kernel(&self, index: usize) -> Result<Kernel> {
        self.launches().kernel(index).map_err(|cause| self.fault(cause))
    }

    fn launch(&self, index: usize) -> Result<Launch> {
        self.launches().launch(index).map_err(|cause| self.fault(cause))
    }

    fn summary(&self, index: usize) -> Result<Summary> {
        match self.index.kernels.get(index).and_then(|entry| entry.summary) {
            Some(summary) => Ok(index::decode_summary(summary)),
            None => self.surveys.summary(index, || self.kernel(index)),
        }
    }

    fn footprint(&self, index: usize) -> Result<Arc<LaunchFootprint>> {
        match self.version {
            1 => self.surveys.footprint(index, || self.kernel(index)),
            _ => self.launches().footprint(index).map(Arc::new).map_err(|cause| self.fault(cause)),
        }
    }

    fn notes(&self) -> Vec<String> {
        self.index.notes.clone()
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }

    fn digest(&self, _: &Progress) -> Result<u128> {
        Ok(self.digest)
    }

    fn is_native(&self) -> bool {
        true
    }
}
