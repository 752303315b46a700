//! Reading the launches that an index lists.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use rustc_hash::FxHashMap;

use super::code::{self, Code};
use super::{index, record, wct};
use crate::chunk::{Store, damaged};
use crate::{Kernel, Launch, LaunchFootprint, SourceFile};

/// Decoded code is kept for later launches, up to this many instructions.
const KEPT_INSTRUCTIONS: usize = 1 << 17;

pub(super) type Outcome<T> = std::result::Result<T, String>;

pub(super) fn decode<M: Message + Default>(contents: &[u8]) -> Outcome<M> {
    M::decode(contents).map_err(|error| damaged(&error.to_string()))
}

pub(super) fn read_chunk(file: &Arc<File>, offset: u64, size: u64) -> Outcome<Vec<u8>> {
    let mut contents = Vec::new();
    Store::File(file.clone(), 0).read(offset, size, &mut contents).map(|()| contents)
}

pub(super) type Codes = Mutex<FxHashMap<u32, Arc<Code>>>;

pub(super) struct Launches<'a> {
    pub path: &'a Path,
    pub file: &'a Arc<File>,
    pub version: u32,
    pub index: &'a wct::Index,
    pub sources: &'a [Arc<SourceFile>],
    pub codes: &'a Codes,
}

impl Launches<'_> {
    fn entry(&self, index: usize) -> Outcome<&wct::KernelEntry> {
        self.index.kernels.get(index).ok_or_else(|| format!("no kernel {}", index + 1))
    }

    fn record(&self, entry: &wct::KernelEntry) -> Outcome<Vec<u8>> {
        read_chunk(self.file, entry.offset.saturating_add(entry.chunk_bytes), entry.record_bytes.into())
    }

    /// A launch without its counts.
    pub fn setup(&self, index: usize) -> Outcome<Launch> {
        let entry = self.entry(index)?;
        let launch = match self.index.setups.get(entry.setup as usize) {
            Some(setup) => index::decode_setup(setup),
            None if self.version == 1 => index::decode_setup(&decode(&self.record(entry)?)?),
            None => Err("a launch is missing".into()),
        };
        Ok(Launch { id: entry.id, ..launch.map_err(|cause| damaged(&cause))? })
    }

    fn shared_code(&self, number: u32) -> Outcome<Arc<Code>> {
        if let Some(code) = self.codes.lock().get(&number) {
            return Ok(code.clone());
        }
        let place =
            self.index.codes.get(number as usize).ok_or_else(|| damaged("a kernel's code is missing"))?;
        let stored = decode(&read_chunk(self.file, place.offset, place.bytes.into())?)?;
        let code = Arc::new(code::decode(&stored, self.sources).map_err(damaged)?);
        let mut kept = self.codes.lock();
        if kept.values().map(|code| code.instructions.len() + 64).sum::<usize>() > KEPT_INSTRUCTIONS {
            kept.clear();
        }
        kept.insert(number, code.clone());
        Ok(code)
    }

    pub fn kernel(&self, index: usize) -> Outcome<Kernel> {
        let entry = self.entry(index)?;
        let record = self.record(entry)?;
        let code = match self.version {
            1 => code::decode(&decode(&record)?, &[]).map_err(damaged)?,
            _ => Code::clone(&*self.shared_code(entry.code)?),
        };
        let store = Store::File(self.file.clone(), entry.offset);
        let kernel = record::decode_kernel(self.setup(index)?, code, &decode(&record)?, store, self.path);
        let kernel = kernel.map_err(damaged)?;
        if kernel.blocks.stored_bytes() != entry.chunk_bytes {
            return Err(damaged("its chunks do not add up"));
        }
        Ok(kernel)
    }

    pub fn launch(&self, index: usize) -> Outcome<Launch> {
        if self.version == 1 {
            return Ok(self.kernel(index)?.launch);
        }
        let wct::KernelEntry { blocks, warp_instructions, thread_instructions, .. } = *self.entry(index)?;
        let launch = Launch { blocks, warp_instructions, thread_instructions, ..self.setup(index)? };
        record::check_counts(&launch).map(|()| launch).map_err(damaged)
    }

    pub fn footprint(&self, index: usize) -> Outcome<LaunchFootprint> {
        let entry = self.entry(index)?;
        let offset = entry.offset.saturating_add(entry.chunk_bytes).saturating_add(entry.record_bytes.into());
        let stored = decode(&read_chunk(self.file, offset, entry.footprint_bytes.into())?)?;
        record::decode_footprint(&stored).map_err(damaged)
    }
}
