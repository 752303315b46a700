//! Accel-Sim's text traces: every version, raw or grouped.

pub(super) mod cursor;
mod form;
pub(super) mod header;
mod operands;
mod parser;
mod passage;
mod template;
pub(super) mod tracez;

use std::sync::atomic::Ordering::Relaxed;

use form::Columns;
use parser::Parser;

use super::input::{Input, long_line, unreadable};
use super::pipeline::{self, Job, PIECE_BYTES, Source, Target};
use warpclock_base::Result;
use warpclock_trace::Kernel;
use warpclock_trace::build::{Findings, Sites};
use warpclock_trace::limits::LINE_BYTES;

/// About how much compression shrinks a trace.
const COMPRESSION: u64 = 32;

/// Whole lines. The buffer keeps its size, so that it is never cleared.
#[derive(Default)]
struct Piece {
    buffer: Vec<u8>,
    length: usize,
    columns: Columns,
}

struct Pieces {
    input: Input,
    /// The start of the next piece.
    carried: Vec<u8>,
    columns: Option<Columns>,
}

impl Source for Pieces {
    type Piece = Piece;

    fn read(&mut self, piece: &mut Piece) -> std::result::Result<bool, String> {
        let mut filled = self.carried.len();
        piece.buffer.resize(piece.buffer.len().max(filled + PIECE_BYTES), 0);
        piece.buffer[..filled].copy_from_slice(&self.carried);
        piece.length = loop {
            if filled > LINE_BYTES + PIECE_BYTES {
                return Err(long_line());
            }
            piece.buffer.resize(piece.buffer.len().max(filled + PIECE_BYTES), 0);
            let room = &mut piece.buffer[filled..filled + PIECE_BYTES];
            let read = self.input.reader.read(room).map_err(unreadable)?;
            let last_end = memchr::memrchr(b'\n', &room[..read]).map(|end| filled + end + 1);
            if read == 0 && filled > 0 {
                room[0] = b'\n';
                filled += 1;
            }
            filled += read;
            if let Some(length) = last_end.or((read == 0).then_some(filled)) {
                break length;
            }
        };
        piece.buffer[piece.length..filled].clone_into(&mut self.carried);
        self.columns = self.columns.or_else(|| Columns::detect(&piece.buffer[..piece.length]));
        piece.columns = self.columns.unwrap_or_default();
        Ok(piece.length > 0)
    }

    fn fraction(&self) -> f64 {
        self.input.consumed.load(Relaxed) as f64 / self.input.size.max(1) as f64
    }
}

/// Imports one kernel's text.
pub(super) fn import(mut input: Input, job: &Job) -> Result<(Kernel, Findings)> {
    let mut first = Vec::new();
    let header = header::read(&mut input, &mut first)?;
    let raw = first.trim_ascii().first().is_some_and(u8::is_ascii_digit);
    let (path, sites) = (input.path.clone(), Sites::default());
    let text_bytes = input.size.saturating_mul(if input.compressed { COMPRESSION } else { 1 });
    let target = Target { header, path: &path, line: Some(input.lines), sites: &sites };
    let pieces = Pieces { input, carried: first, columns: None };
    pipeline::run(target, pieces, job, text_bytes, || {
        let mut parser = Parser::new(&sites, raw);
        move |piece: &Piece, recorder: &mut _| {
            parser::parse(&mut parser, &piece.buffer[..piece.length], piece.columns, recorder)
        }
    })
}
