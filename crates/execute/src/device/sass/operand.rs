//! The syntax of operands.

/// A general or uniform register. The number is `None` for the one that is always zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Register {
    pub uniform: bool,
    pub number: Option<u16>,
}

impl Register {
    pub fn parse(name: &str) -> Option<Self> {
        let (uniform, name) = strip(name, 'U');
        let number = match name.strip_prefix('R')? {
            "Z" => None,
            digits => Some(digits.parse::<u8>().ok()?.into()),
        };
        Some(Self { uniform, number })
    }

    pub fn plus(self, offset: usize) -> Self {
        Self { number: self.number.map(|number| number + offset as u16), ..self }
    }
}

/// `P3`, `!UP0` or `PT`, whose number is 7.
#[derive(Debug, Clone, Copy)]
pub(super) struct Predicate {
    pub uniform: bool,
    pub number: u8,
    pub inverted: bool,
}

impl Predicate {
    pub fn parse(name: &str) -> Option<Self> {
        let (inverted, name) = strip(name, '!');
        let (uniform, name) = strip(name, 'U');
        let number = match name.as_bytes() {
            b"PT" => 7,
            [b'P', digit @ b'0'..=b'6'] => digit - b'0',
            _ => return None,
        };
        Some(Self { uniform, number, inverted })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Register(Register),
    Constant {
        bank: u8,
        offset: u32,
    },
    Integer(u64),
    /// Its bits are taken from the encoding, since the text does not tell one NaN from another.
    Float,
}

/// A source with its modifiers, such as `-|R4|.H1_H1`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Value<'a> {
    pub origin: Origin,
    pub negated: bool,
    pub inverted: bool,
    pub absolute: bool,
    pub suffix: &'a str,
}

impl<'a> Value<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let plain = |origin| Self { origin, negated: false, inverted: false, absolute: false, suffix: "" };
        if let Some(value) = integer(text) {
            return Some(plain(Origin::Integer(value)));
        }
        if text.parse::<f64>().is_ok() || text.ends_with("NAN") {
            return Some(plain(Origin::Float));
        }
        let (negated, text) = strip(text, '-');
        let (inverted, text) = strip(text, '~');
        let (absolute, text) = strip(text, '|');
        let (name, suffixes) = text.split_once('.').unwrap_or((text, ""));
        let suffix = suffixes.split(['.', '|']).find(|suffix| !["", "reuse"].contains(suffix)).unwrap_or("");
        let name = name.trim_end_matches('|');
        let origin = match constant(name) {
            Some((bank, Terms { registers, offset }))
                if registers.iter().all(|(r, _)| r.number.is_none()) =>
            {
                Origin::Constant { bank, offset: offset as u32 }
            }
            _ => Origin::Register(Register::parse(name)?),
        };
        Some(Self { origin, negated, inverted, absolute, suffix })
    }
}

/// What is added up between square brackets: registers, each with its suffix, and a number.
#[derive(Debug, Default)]
pub(super) struct Terms<'a> {
    pub registers: Vec<(Register, &'a str)>,
    pub offset: u64,
}

impl<'a> Terms<'a> {
    /// Reads the last pair of brackets. A descriptor before it only steers the caches.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut terms = Self::default();
        for term in text.rsplit_once('[')?.1.strip_suffix(']')?.split('+') {
            let (name, suffix) = term.split_once('.').unwrap_or((term, ""));
            match integer(term) {
                Some(offset) => terms.offset = terms.offset.wrapping_add(offset),
                None => terms.registers.push((Register::parse(name)?, suffix.trim_end_matches("reuse"))),
            }
        }
        Some(terms)
    }
}

/// `c[bank][terms]`.
pub(super) fn constant(text: &str) -> Option<(u8, Terms<'_>)> {
    let (bank, rest) = text.strip_prefix("c[")?.split_once(']')?;
    Some((integer(bank)?.try_into().ok()?, Terms::parse(rest)?))
}

pub(super) fn integer(text: &str) -> Option<u64> {
    let (negative, text) = strip(text, '-');
    let magnitude = u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()?;
    Some(if negative { magnitude.wrapping_neg() } else { magnitude })
}

fn strip(text: &str, prefix: char) -> (bool, &str) {
    text.strip_prefix(prefix).map_or((false, text), |rest| (true, rest))
}
