//! Cuts source text into preprocessing tokens, one logical line at a time.

use std::rc::Rc;

use super::Span;

const PUNCTUATORS: [&str; 26] = [
    "<<<", ">>>", "<<=", ">>=", "...", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "->", "::", "##",
];

/// A token, and where it came from.
#[derive(Debug, Clone)]
pub struct Token {
    pub text: Rc<str>,
    /// The file that `origin` lies in; 0 is the input.
    pub file: usize,
    /// The token itself, or the outermost macro call that produced it.
    pub origin: Span,
    /// Its own text in the file, unless a macro's body supplied it.
    pub own: Option<Span>,
    pub spaced: bool,
    /// The value of a macro that is a plain number. Copies keep its name, and so follow a later `-D`.
    pub constant: Option<i64>,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }

    pub fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_') && !self.text.ends_with(['"', '\''])
    }

    /// What the compiler sees.
    pub fn spelling(&self) -> Rc<str> {
        self.constant.map_or_else(|| self.text.clone(), |value| value.to_string().into())
    }
}

/// The tokens of each logical line that has any.
pub fn lines(text: &str, file: usize) -> Vec<Vec<Token>> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    let (mut at, mut spaced) = (super::after_mark(text), true);
    while at < text.len() {
        let rest = &text[at..];
        let blank = blank(rest);
        if blank > 0 {
            if rest.starts_with(['\n', '\r']) && !line.is_empty() {
                lines.push(std::mem::take(&mut line));
            }
            (at, spaced) = (at + blank, true);
            continue;
        }
        let origin = Span { start: at, end: at + token_length(rest) };
        let text = text[origin.range()].into();
        line.push(Token { text, file, origin, own: Some(origin), spaced, constant: None });
        (at, spaced) = (origin.end, false);
    }
    lines.extend((!line.is_empty()).then_some(line));
    lines
}

fn splice(text: &str) -> Option<usize> {
    ["\\\r\n", "\\\n", "\\\r"].iter().find(|splice| text.starts_with(**splice)).map(|splice| splice.len())
}

/// The length of the white space, comment or line splice that `text` starts with.
fn blank(text: &str) -> usize {
    if let Some(comment) = text.strip_prefix("/*") {
        // An open comment is left for the parser to reject.
        comment.find("*/").map_or(0, |end| end + 4)
    } else if text.starts_with("//") {
        until(text, 2, b"\r\n")
    } else {
        splice(text).unwrap_or(usize::from(text.starts_with([' ', '\t', '\r', '\n', '\x0b', '\x0c'])))
    }
}

/// The position of the first of `stops` that no backslash protects.
fn until(text: &str, mut at: usize, stops: &[u8]) -> usize {
    while let Some(byte) = text.as_bytes().get(at).filter(|byte| !stops.contains(byte)) {
        let escaped =
            |rest: &str| 1 + usize::from(stops.len() > 2 && rest[1..].starts_with(['\\', '"', '\'']));
        at += if *byte == b'\\' { splice(&text[at..]).unwrap_or_else(|| escaped(&text[at..])) } else { 1 };
    }
    at
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte > 127;
    let quoted = |start: usize| {
        let end = until(text, start + 1, &[bytes[start], b'\r', b'\n']);
        end + usize::from(bytes.get(end) == Some(&bytes[start]))
    };
    match bytes {
        [b'"' | b'\'', ..] => quoted(0),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |pair: &[u8]| match pair[1] {
                b'+' | b'-' => b"eEpP".contains(&pair[0]),
                byte => word(byte) || byte == b'.' || byte == b'\'',
            };
            1 + bytes.windows(2).take_while(|pair| continues(pair)).count()
        }
        [first, ..] if word(*first) => {
            let end = bytes.iter().take_while(|&&byte| word(byte)).count();
            match (&text[..end], bytes.get(end)) {
                ("R" | "LR" | "uR" | "UR" | "u8R", Some(b'"')) => text[end + 1..]
                    .split_once('(')
                    .and_then(|(mark, body)| {
                        Some(end + 2 * mark.len() + 4 + body.find(&format!("){mark}\""))?)
                    })
                    .unwrap_or(end),
                ("L" | "u" | "U" | "u8", Some(b'"' | b'\'')) => quoted(end),
                _ => end,
            }
        }
        _ => PUNCTUATORS.iter().find(|mark| text.starts_with(**mark)).map_or(1, |mark| mark.len()),
    }
}
