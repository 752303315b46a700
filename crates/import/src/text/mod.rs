//! Accel-Sim's text traces: every version, raw or grouped.

mod bundle;
pub(super) mod cursor;
mod form;
pub(super) mod header;
mod lines;
mod operands;
mod parser;
mod prefix;
mod raw;
mod structure;
mod template;
pub(super) mod tracez;

use lines::{Reader, Text};
use parser::Parser;

use super::input::Input;
use super::pipeline::{self, Job, Target};
use warpclock_base::Result;
use warpclock_trace::Kernel;
use warpclock_trace::build::{Findings, Sites};

/// About how much compression shrinks a trace.
const COMPRESSION: u64 = 32;

/// Imports one kernel's text.
pub(super) fn import(mut input: Input, job: &Job) -> Result<(Kernel, Findings)> {
    let mut first = Vec::new();
    let header = header::read(&mut input, &mut first)?;
    let is_raw = first.trim_ascii().first().is_some_and(u8::is_ascii_digit);
    let (path, sites) = (input.path.clone(), Sites::default());
    let text_bytes = input.size.saturating_mul(if input.compressed { COMPRESSION } else { 1 });
    let target = Target { header, path: &path, line: Some(input.lines), sites: &sites };
    let reader = Reader::new(input, first);
    if is_raw {
        return pipeline::run(target, raw::Bundles::new(reader), job, text_bytes, || {
            let mut parser = Parser::new(&sites, true);
            move |piece: &raw::Piece, recorder: &mut _| piece.parse(&mut parser, recorder)
        });
    }
    pipeline::run(target, reader, job, text_bytes, || {
        let mut parser = Parser::new(&sites, false);
        move |text: &Text, recorder: &mut _| parser::parse(&mut parser, text.padded(), text.columns, recorder)
    })
}
