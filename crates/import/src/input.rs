//! Opening a text file, whatever it is compressed with, and reading it line by line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use liblzma::stream::{CONCATENATED, Stream};

use warpclock_base::{Error, Result};
use warpclock_trace::limits::LINE_BYTES;

/// Four times what `xz -9` needs.
const XZ_MEMORY: u64 = 256 << 20;

/// Opens a file for reading. A pipe or a device is refused, as it could block for ever.
pub(super) fn open_file(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata().map_err(|error| Error::file(path, error))?;
    if !metadata.is_file() {
        return Err(Error::file(path, "not a plain file"));
    }
    Ok((File::open(path).map_err(|error| Error::file(path, error))?, metadata.len()))
}

/// A reader that lets others see how many bytes have come through it.
struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| _ = self.1.fetch_add(bytes as u64, Relaxed))
    }
}

/// A file's text.
pub(super) struct Input {
    pub path: PathBuf,
    pub reader: Box<dyn BufRead + Send>,
    /// Lines read by [`Input::line`], and where in the text they end.
    pub lines: u64,
    pub offset: u64,
    /// The file's size, and how much of that has been read.
    pub size: u64,
    pub consumed: Arc<AtomicU64>,
    pub compressed: bool,
}

/// The message for a line that is too long.
pub(super) fn long_line() -> String {
    format!("a line is over the limit of {} MiB", LINE_BYTES >> 20)
}

/// The message for a read that failed.
pub(super) fn unreadable(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the compressed data ends early".into(),
        _ => format!("cannot read: {error}"),
    }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, size) = open_file(path)?;
        let consumed = Arc::<AtomicU64>::default();
        let file = BufReader::new(Counted(file, consumed.clone()));
        let (reader, compressed, offset) =
            Self::text(file).map_err(|error| Error::file(path, unreadable(error)))?;
        Ok(Self { path: path.into(), reader, lines: 0, offset, size, consumed, compressed })
    }

    /// Text that has been taken out of a file.
    pub fn from_text(path: &Path, text: Vec<u8>) -> Self {
        let size = text.len() as u64;
        Self::plain(path, io::Cursor::new(text), size)
    }

    /// Opens a file that is not compressed, where an earlier reading had this `offset` and `lines`.
    pub fn open_at(path: &Path, offset: u64, lines: u64) -> Result<Self> {
        let (mut file, size) = open_file(path)?;
        file.seek(SeekFrom::Start(offset)).map_err(|error| Error::file(path, unreadable(error)))?;
        Ok(Self { offset, lines, ..Self::plain(path, BufReader::new(file), size) })
    }

    fn plain(path: &Path, reader: impl BufRead + Send + 'static, size: u64) -> Self {
        let (reader, consumed) = (Box::new(reader), Arc::default());
        Self { path: path.into(), reader, lines: 0, offset: 0, size, consumed, compressed: false }
    }

    /// The text, whether it was compressed, and the length of the byte-order mark that was skipped.
    fn text(mut file: impl BufRead + Send + 'static) -> io::Result<(Box<dyn BufRead + Send>, bool, u64)> {
        let (mut reader, compressed): (Box<dyn BufRead + Send>, _) = match file.fill_buf()? {
            [0xfd, b'7', b'z', b'X', b'Z', ..] => {
                let stream = Stream::new_stream_decoder(XZ_MEMORY, CONCATENATED)?;
                (Box::new(BufReader::new(liblzma::bufread::XzDecoder::new_stream(file, stream))), true)
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                (Box::new(BufReader::new(zstd::Decoder::with_buffer(file)?)), true)
            }
            _ => (Box::new(file), false),
        };
        let mark = match reader.fill_buf()? {
            [0xef, 0xbb, 0xbf, ..] => 3,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
            }
            [0x1f, 0x8b, ..] => return Err(io::Error::other("it is gzipped; unpack it, or use xz or zstd")),
            _ => 0,
        };
        reader.consume(mark);
        Ok((reader, compressed, mark as u64))
    }

    /// Reads the next line, with its end, in place of what `line` held. False at the end of the file.
    pub fn line(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        self.lines += 1;
        let read = (&mut self.reader).take(LINE_BYTES as u64 + 1).read_until(b'\n', line);
        self.offset += line.len() as u64;
        match read.map_err(|error| self.fault(unreadable(error)))? {
            length if length > LINE_BYTES => Err(self.fault(long_line())),
            _ if memchr::memchr(b'\r', line.trim_ascii_end()).is_some() => {
                Err(self
                    .fault("lines end in a carriage return alone; save the file with LF or CRLF line ends"))
            }
            length => Ok(length > 0),
        }
    }

    /// Whether it begins as a kernel's file does.
    pub fn starts_with_header(&mut self) -> bool {
        self.reader.fill_buf().is_ok_and(|start| start.trim_ascii_start().starts_with(b"-"))
    }

    /// An error on the line just read.
    pub fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(&self.path, self.lines, cause)
    }
}
