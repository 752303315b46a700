//! The files of a kernel's blocks, cut into runs of whole instructions without decoding those.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::wire::{NESTED, split_instruction};
use crate::input::open_file;
use crate::parcel::Parcel;
use crate::pipeline::{PIECE_BYTES, Source};
use crate::text::cursor::triple;
use warpclock_base::{Error, Result};
use warpclock_trace::build::Mark;

/// Two lists of 32 addresses take under a kilobyte.
const INSTRUCTION_BYTES: u64 = 1 << 16;

/// Field 1 as a varint. At each of the three levels (the block, an entry of its map of warps, a warp) it is the
/// warp's number, if it is there, and [`NESTED`] leads down.
const NUMBER: u64 = 1 << 3;
const LEVELS: usize = 3;

/// One block's file as it is read.
struct BlockFile {
    reader: BufReader<File>,
    position: [u32; 3],
    offset: u64,
    /// Where each message that is open ends, outermost first.
    ends: Vec<u64>,
    warp: u32,
    announced: bool,
}

fn malformed() -> io::Error {
    io::Error::other("it is cut short, or is not a block in protobuf form")
}

impl BlockFile {
    fn varint(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let mut byte = [0];
            self.reader.read_exact(&mut byte).map_err(|_| malformed())?;
            self.offset += 1;
            value |= u64::from(byte[0] & 127) << shift;
            if byte[0] < 128 {
                return Ok(value);
            }
        }
        Err(malformed())
    }

    /// Passes on the warp's next instructions, as many as the reader holds whole. False if there is none.
    fn instructions(&mut self, end: u64, parcel: &mut Parcel) -> io::Result<bool> {
        let held = self.reader.fill_buf()?;
        let held = &held[..held.len().min((end - self.offset).try_into().unwrap_or(usize::MAX))];
        let mut rest = held;
        while split_instruction(&mut rest).is_some() {}
        let length = held.len() - rest.len();
        if length > 0 {
            self.announce(parcel);
            self.reader.read_exact(parcel.data(length))?;
            self.offset += length as u64;
        }
        Ok(length > 0)
    }

    fn announce(&mut self, parcel: &mut Parcel) {
        if !std::mem::replace(&mut self.announced, true) {
            parcel.mark(Mark::Switch { block: self.position, warp: self.warp, cluster: None });
        }
    }

    /// Reads one field, or closes a message. False at the end of the file.
    fn step(&mut self, parcel: &mut Parcel) -> io::Result<bool> {
        let Some(&end) = self.ends.last() else { return Ok(false) };
        if self.offset == end {
            self.ends.pop();
            return Ok(true);
        }
        if self.ends.len() == LEVELS && self.instructions(end, parcel)? {
            return Ok(true);
        }
        let tag = self.varint()?;
        let length = match tag & 7 {
            0 => {
                let value = self.varint()?;
                if tag == NUMBER && self.ends.len() > 1 {
                    self.warp = value.try_into().unwrap_or(u32::MAX);
                }
                0
            }
            1 => 8,
            2 => self.varint()?,
            5 => 4,
            _ => return Err(malformed()),
        };
        let field_end =
            self.offset.checked_add(length).filter(|&field_end| field_end <= end).ok_or_else(malformed)?;
        if tag == NESTED && self.ends.len() < LEVELS {
            if self.ends.len() == 1 {
                (self.warp, self.announced) = (0, false);
            }
            self.ends.push(field_end);
            return Ok(true);
        }
        if tag != NESTED {
            self.reader.seek_relative(length as i64)?;
        } else if length <= INSTRUCTION_BYTES {
            self.announce(parcel);
            let mut head = vec![NESTED as u8];
            prost::encoding::encode_varint(length, &mut head);
            let (start, body) = parcel.data(head.len() + length as usize).split_at_mut(head.len());
            start.copy_from_slice(&head);
            self.reader.read_exact(body)?;
        } else {
            return Err(malformed());
        }
        self.offset = field_end;
        Ok(true)
    }
}

pub(super) struct BlockFiles {
    /// Each block's position, from z to x, and its file, in order.
    files: Vec<([u32; 3], PathBuf)>,
    opened: usize,
    current: Option<BlockFile>,
}

impl BlockFiles {
    pub fn open(folder: &Path) -> Result<Self> {
        let entries = folder.read_dir().map_err(|error| Error::file(folder, error))?;
        let block = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let [x, y, z] =
                triple(name.strip_prefix("d_")?.strip_suffix(".pb")?.rsplit('_').next()?.as_bytes())?;
            Some(([z, y, x], entry.path()))
        };
        let mut files = Vec::from_iter(entries.flatten().filter_map(block));
        files.sort_unstable();
        Ok(Self { files, opened: 0, current: None })
    }

    /// About their size, going by the first.
    pub fn bytes(&self) -> u64 {
        let first = self.files.first().and_then(|(_, path)| path.metadata().ok());
        first.map_or(0, |metadata| metadata.len().saturating_mul(self.files.len() as u64))
    }
}

impl Source for BlockFiles {
    type Piece = Parcel;

    fn read(&mut self, parcel: &mut Parcel) -> std::result::Result<bool, String> {
        parcel.clear();
        while parcel.size() < PIECE_BYTES {
            if let Some(file) = &mut self.current {
                let name = || self.files[self.opened - 1].1.file_name().unwrap_or_default().display();
                if file.step(parcel).map_err(|error| format!("{}: {error}", name()))? {
                    continue;
                }
            }
            let Some(&([z, y, x], ref path)) = self.files.get(self.opened) else { break };
            let (file, size) = open_file(path).map_err(|error| error.to_string())?;
            let (reader, ends) = (BufReader::with_capacity(1 << 16, file), vec![size]);
            self.current =
                Some(BlockFile { reader, position: [x, y, z], offset: 0, ends, warp: 0, announced: false });
            self.opened += 1;
        }
        Ok(!parcel.is_empty())
    }

    fn fraction(&self) -> f64 {
        self.opened.saturating_sub(1) as f64 / self.files.len().max(1) as f64
    }
}
