//! Reading a text as whole lines, a piece at a time.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::form::Columns;
use crate::input::{Input, long_line, unreadable};
use crate::pipeline::{PIECE_BYTES, Source};
use warpclock_trace::limits::LINE_BYTES;

/// So many zeros follow the last line that the parser is given, so that it can look at that many bytes anywhere.
pub(super) const PADDING: usize = 64;
/// The system copies a fifth faster to the start of a cache line.
const ALIGNMENT: usize = 64;

/// Whole lines. The buffer keeps its size, so that it is never cleared.
#[derive(Default)]
pub(super) struct Text {
    buffer: Vec<u8>,
    lines: Range<usize>,
    pub columns: Columns,
}

impl Text {
    /// The lines and their [`PADDING`].
    pub fn padded(&self) -> &[u8] {
        &self.buffer[self.lines.start..self.lines.end + PADDING]
    }

    fn make_room(&mut self, end: usize) {
        self.buffer.resize(self.buffer.len().max(end + PADDING), 0);
    }
}

pub(super) struct Reader {
    input: Input,
    /// The start of the next line.
    carried: Vec<u8>,
    columns: Option<Columns>,
}

impl Reader {
    /// `first` has been read from `input` already.
    pub fn new(input: Input, first: Vec<u8>) -> Self {
        Self { input, carried: first, columns: None }
    }

    /// Fills `text` from `start` on until a line ends, and says where the last one does.
    fn fill(&mut self, text: &mut Text, start: usize) -> Result<usize, String> {
        let mut filled = start + self.carried.len();
        text.buffer[start..filled].copy_from_slice(&self.carried);
        loop {
            if filled - start > LINE_BYTES + PIECE_BYTES {
                return Err(long_line());
            }
            text.make_room(filled + PIECE_BYTES);
            let room = &mut text.buffer[filled..filled + PIECE_BYTES];
            let read = self.input.reader.read(room).map_err(unreadable)?;
            let last_end = memchr::memrchr(b'\n', &room[..read]).map(|end| filled + end + 1);
            if read == 0 && filled > start {
                room[0] = b'\n';
                filled += 1;
            }
            filled += read;
            if let Some(end) = last_end.or((read == 0).then_some(filled)) {
                text.buffer[end..filled].clone_into(&mut self.carried);
                return Ok(end);
            }
        }
    }
}

impl Source for Reader {
    type Piece = Text;

    /// After a failure, `text` has no lines.
    fn read(&mut self, text: &mut Text) -> Result<bool, String> {
        text.make_room(ALIGNMENT + self.carried.len() + PIECE_BYTES);
        let start = (text.buffer.as_ptr().addr() + self.carried.len()).wrapping_neg() % ALIGNMENT;
        let end = self.fill(text, start);
        text.lines = start..end.clone().unwrap_or(start);
        text.buffer[text.lines.end..][..PADDING].fill(0);
        self.columns = self.columns.or_else(|| Columns::detect(&text.buffer[text.lines.clone()]));
        text.columns = self.columns.unwrap_or_default();
        end.map(|end| end > start)
    }

    fn fraction(&self) -> f64 {
        self.input.consumed.load(Relaxed) as f64 / self.input.size.max(1) as f64
    }
}
