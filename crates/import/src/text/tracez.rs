//! Accel-Sim 2.0's `.tracez`: a text header, each warp's lines in zstd frames, and an index of the warps.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use zstd::bulk::Decompressor;

use super::form::Columns;
use super::header;
use super::lines::PADDING;
use super::parser::{self, Parser};
use crate::input::{Input, open_file};
use crate::parcel::Parcel;
use crate::pipeline::{self, Job, PIECE_BYTES, Source, Target};
use warpclock_base::{Error, Result};
use warpclock_trace::build::{Findings, Header, Mark, Recorder, Sites};
use warpclock_trace::chunk::expand;
use warpclock_trace::{Kernel, limits};

pub(crate) fn is_tracez(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tracez"))
}

fn describe(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the file is cut short or damaged: a record runs past its end".into(),
        _ => error.to_string(),
    }
}

fn damaged(what: &str) -> io::Error {
    io::Error::other(format!("the file is cut short or damaged: {what}"))
}

fn bytes<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

fn word(reader: &mut impl Read) -> io::Result<u32> {
    bytes(reader).map(u32::from_le_bytes)
}

fn triple(reader: &mut impl Read) -> io::Result<[u32; 3]> {
    Ok([word(reader)?, word(reader)?, word(reader)?])
}

/// Reads the header, and leaves the file after it.
pub(crate) fn open(path: &Path) -> Result<(Header, BufReader<File>)> {
    let mut file = BufReader::new(open_file(path)?.0);
    let mut text = Vec::new();
    (&mut file)
        .take(limits::LINE_BYTES as u64)
        .read_until(0, &mut text)
        .map_err(|error| Error::file(path, error))?;
    if text.pop() != Some(0) {
        return Err(Error::file(path, "not a .tracez: its header does not end in a zero byte"));
    }
    // The zero byte has shown that the header is whole.
    text.extend(b"\n#");
    Ok((header::read(&mut Input::from_text(path, text), &mut Vec::new())?, file))
}

/// Walks the index, and gathers the frames that it points to.
struct Frames {
    index: BufReader<File>,
    data: BufReader<File>,
    /// Where `data` is, and how many of its bytes no warp has had yet.
    position: u64,
    unread: u64,
    size: u64,
    /// What is left of the kernel, of its current block and of the current warp.
    blocks: u32,
    warps: VecDeque<u32>,
    frames: u32,
    in_block: bool,
}

impl Frames {
    /// Also returns the dictionary.
    fn new(mut data: BufReader<File>, index: File) -> io::Result<(Self, Vec<u8>)> {
        let (dictionary_bytes, _lines_per_frame) = (word(&mut data)?, word(&mut data)?);
        let size = index.metadata()?.len();
        if u64::from(dictionary_bytes) > size.min(limits::CHUNK_BYTES as u64) {
            return Err(damaged("its dictionary is too large"));
        }
        let mut dictionary = vec![0; dictionary_bytes as usize];
        data.read_exact(&mut dictionary)?;
        let (position, mut index) = (data.stream_position()?, BufReader::new(index));
        index.seek(SeekFrom::End(-8))?;
        let start = u64::from_le_bytes(bytes(&mut index)?);
        if !(position..size).contains(&start) {
            return Err(damaged("it does not end in the offset of its index"));
        }
        index.seek(SeekFrom::Start(start))?;
        let (blocks, unread) = (word(&mut index)?, start - position);
        let warps = VecDeque::new();
        Ok((
            Self { index, data, position, unread, size: unread, blocks, warps, frames: 0, in_block: false },
            dictionary,
        ))
    }

    /// Accounts for bytes of the warps' records. No two warps share any, which bounds the work.
    fn consume(&mut self, bytes: u64) -> io::Result<()> {
        self.unread =
            self.unread.checked_sub(bytes).ok_or_else(|| damaged("its warps overrun their records"))?;
        self.position += bytes;
        Ok(())
    }

    fn begin_block(&mut self, parcel: &mut Parcel) -> io::Result<()> {
        let index = &mut self.index;
        let (position, _cluster, within, rank) =
            (triple(index)?, triple(index)?, triple(index)?, word(index)?);
        // One warp too many is enough for the builder to say so.
        self.warps.extend(0..word(index)?.min(33));
        let marks =
            [Mark::BeginBlock, Mark::Block(position), Mark::ClusterPosition(within), Mark::ClusterRank(rank)];
        marks.into_iter().for_each(|mark| parcel.mark(mark));
        (self.blocks, self.in_block) = (self.blocks - 1, true);
        Ok(())
    }

    fn begin_warp(&mut self, warp: u32, parcel: &mut Parcel) -> io::Result<()> {
        let (lines, frames) = (word(&mut self.index)?, word(&mut self.index)?);
        let offset = u64::from_le_bytes(bytes(&mut self.index)?);
        self.index.seek_relative(4 * i64::from(frames))?;
        parcel.mark(Mark::Warp(warp));
        parcel.mark(Mark::Length(lines.into()));
        self.frames = frames;
        if frames > 0 {
            self.data
                .seek_relative(offset.wrapping_sub(self.position) as i64)
                .map_err(|_| damaged("a wrong offset"))?;
            self.position = offset;
            if (word(&mut self.data)?, word(&mut self.data)?) != (lines, frames) {
                return Err(damaged("a warp's record disagrees with the index"));
            }
            self.consume(8)?;
        }
        Ok(())
    }

    /// Returns the size of the frame's text.
    fn frame(&mut self, parcel: &mut Parcel) -> io::Result<u64> {
        let length = word(&mut self.data)?;
        self.consume(4 + u64::from(length))?;
        if length as usize > limits::CHUNK_BYTES {
            return Err(damaged("a chunk is too large"));
        }
        let frame = parcel.data(length as usize);
        self.data.read_exact(frame)?;
        self.frames -= 1;
        Ok(zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or(0))
    }

    fn fill(&mut self, parcel: &mut Parcel) -> io::Result<()> {
        let mut text = 0;
        while text < PIECE_BYTES as u64 && parcel.size() < PIECE_BYTES {
            if self.frames > 0 {
                text = text.saturating_add(self.frame(parcel)?);
            } else if let Some(warp) = self.warps.pop_front() {
                self.begin_warp(warp, parcel)?;
            } else if std::mem::take(&mut self.in_block) {
                parcel.mark(Mark::EndBlock);
            } else if self.blocks > 0 {
                self.begin_block(parcel)?;
            } else {
                break;
            }
        }
        Ok(())
    }
}

impl Source for Frames {
    type Piece = Parcel;

    fn read(&mut self, parcel: &mut Parcel) -> std::result::Result<bool, String> {
        parcel.clear();
        self.fill(parcel).map_err(describe)?;
        Ok(!parcel.is_empty())
    }

    fn fraction(&self) -> f64 {
        1.0 - self.unread as f64 / self.size.max(1) as f64
    }
}

pub(crate) fn import(path: &Path, job: &Job) -> Result<(Kernel, Findings)> {
    let (header, data) = open(path)?;
    let (frames, dictionary) =
        Frames::new(data, open_file(path)?.0).map_err(|e| Error::file(path, describe(e)))?;
    let (sites, text_bytes) = (Sites::default(), frames.size * super::COMPRESSION);
    pipeline::run(Target { header, path, line: None, sites: &sites }, frames, job, text_bytes, || {
        let (mut parser, mut text) = (Parser::new(&sites, false), Vec::new());
        let mut zstd = Decompressor::with_dictionary(&dictionary);
        move |parcel: &Parcel, recorder: &mut Recorder| {
            let zstd = zstd.as_mut().map_err(|error| format!("cannot use the dictionary: {error}"))?;
            let mut columns = None;
            parcel.unpack(recorder, |frame, recorder| {
                expand(zstd, frame, &mut text)?;
                text.push(b'\n');
                text.extend([0; PADDING]);
                columns = columns.or_else(|| Columns::detect(&text));
                parser::parse(&mut parser, &text, columns.unwrap_or_default(), recorder)
            })
        }
    })
}
