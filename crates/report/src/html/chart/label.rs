//! How much room text takes, without knowing the reader's font.

/// The width of `text` at 12 pixels in DejaVu Sans, the widest of the usual fonts, or a little more.
pub(super) fn width(text: &str) -> f64 {
    let of = |character: char| match character {
        'i' | 'j' | 'l' | '.' | ',' | ':' | ';' | '\'' | ' ' | '|' | 'I' => 4.1,
        'f' | 'r' | 't' | '(' | ')' | '[' | ']' | '-' | '/' => 5.0,
        'a'..='k' | 'n'..='v' | 'x'..='z' | '0'..='9' | '_' | 'µ' => 7.7,
        'A'..='L' | 'N'..='V' | 'X'..='Z' => 9.5,
        _ => 12.0,
    };
    text.chars().map(of).sum::<f64>().ceil()
}

/// `text`, with its middle cut out if it would be wider than `room`. Names often differ only at their end.
pub(super) fn fit(text: &str, room: f64) -> String {
    if width(text) <= room {
        return text.into();
    }
    let characters: Vec<char> = text.chars().collect();
    let cut = |kept: usize| {
        let (start, end) = (&characters[..kept.div_ceil(2)], &characters[characters.len() - kept / 2..]);
        start.iter().chain(&['…']).chain(end).collect::<String>()
    };
    let most = characters.len().min(room.max(0.0) as usize / 4);
    (0..most).rev().map(cut).find(|text| width(text) <= room).unwrap_or_default()
}

/// Where the middle of `text` goes so that it is as near to `wanted` as lies within `0..room`.
pub(super) fn centre(text: &str, wanted: f64, room: f64) -> f64 {
    let half = width(text) / 2.0 + 1.0;
    wanted.min(room - half).max(half)
}
