//! The lines of a grouped trace that say which block and warp come next.

use super::cursor::{Cursor, quoted, triple};
use warpclock_trace::build::{Mark, Recorder};

/// Records the line at `text` and consumes it, unless it is an instruction.
#[inline(always)]
pub(super) fn structure(text: &mut Cursor, recorder: &mut Recorder) -> Result<bool, String> {
    text.skip_blanks();
    match text.0 {
        [b'\n', rest @ ..] => text.0 = rest,
        [first, ..] if first.is_ascii_hexdigit() && !text.0.starts_with(b"cl") => return Ok(false),
        _ => setting(text, recorder)?,
    }
    recorder.lines += 1;
    Ok(true)
}

/// What follows `key =` at the start of `text`.
#[inline(always)]
fn value<'t>(text: &'t [u8], key: &[u8]) -> Option<Cursor<'t>> {
    let mut rest = Cursor(text.strip_prefix(key)?);
    rest.skip_blanks();
    rest.0.strip_prefix(b"=").map(Cursor)
}

#[inline(never)]
fn setting(text: &mut Cursor, recorder: &mut Recorder) -> Result<(), String> {
    let start = text.0;
    // Most are a warp's two lines, whose end is near that of their number.
    let mut number = |mut value: Cursor<'_>| {
        let number = value.decimal();
        value.line();
        text.0 = &start[start.len() - value.0.len()..];
        number
    };
    let mark = if let Some(value) = value(start, b"warp") {
        number(value).and_then(|warp| warp.try_into().ok()).map(Mark::Warp)
    } else if let Some(value) = value(start, b"insts") {
        number(value).map(Mark::Length)
    } else {
        match text.line().trim_ascii() {
            b"#BEGIN_TB" => Some(Mark::BeginBlock),
            b"#END_TB" => Some(Mark::EndBlock),
            [] | [b'#', ..] => return Ok(()),
            line if value(line, b"cluster id").is_some() => return Ok(()),
            line => block_setting(line),
        }
    };
    let unreadable = || format!("cannot read {} as a line of a trace", quoted(Cursor(start).line()));
    recorder.mark(mark.ok_or_else(unreadable)?);
    Ok(())
}

fn block_setting(line: &[u8]) -> Option<Mark> {
    let position = |key| triple(value(line, key)?.0);
    let rank = || value(line, b"cluster rank")?.small().map(Mark::ClusterRank);
    position(b"thread block")
        .map(Mark::Block)
        .or_else(|| position(b"cluster cta").map(Mark::ClusterPosition))
        .or_else(rank)
}
