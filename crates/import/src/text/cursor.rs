//! Reading the fields of a line, with no allocation.

use wide::u8x16;

use crate::passage::Numerals;

/// The unread rest of some text. No field crosses a line's end, and a failed read moves nothing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

/// A one in each byte of a word. Digits are converted eight at a time, since a loop over them would
/// mispredict on the length of nearly every number.
const BYTES: u64 = u64::from_le_bytes([1; 8]);
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

const POWERS_OF_TEN: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The value of each two hexadecimal digits, the first in the lower byte; -1 for any other two bytes. Only the few
/// pages of its digits are ever read.
static HEX_PAIRS: [i16; 1 << 16] = {
    let (digits, mut table, mut index) = (b"0123456789abcdef0123456789ABCDEF", [-1; 1 << 16], 0);
    while index < 32 * 32 {
        let (first, second) = (index / 32, index % 32);
        table[digits[first] as usize | (digits[second] as usize) << 8] =
            (first % 16 * 16 + second % 16) as i16;
        index += 1;
    }
    table
};

/// The value of eight digits, the first in the lowest byte.
#[inline(always)]
pub(super) fn eight_digits<const RADIX: u64>(text: u64) -> Option<u64> {
    if RADIX == 16 {
        let pair = |shift: u32| i64::from(HEX_PAIRS[usize::from((text >> shift) as u16)]);
        return (pair(0) << 24 | pair(16) << 16 | pair(32) << 8 | pair(48)).try_into().ok();
    }
    decimal_value(text ^ ZEROS)
}

#[derive(Debug, Default)]
pub(super) struct Hexadecimal;

impl Numerals for Hexadecimal {
    #[inline(always)]
    fn value(word: u64, digits: u64) -> Option<u64> {
        eight_digits::<16>(word & digits | ZEROS & !digits)
    }
}

/// The number that eight bytes of 0 to 9 make, the first in the lowest.
#[inline(always)]
fn decimal_value(digits: u64) -> Option<u64> {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    let are_digits = (digits.wrapping_add((128 - 10) * BYTES) | digits) & (128 * BYTES) == 0;
    are_digits.then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// The first `count` bytes of a word, after as many zero digits as make eight.
#[inline(always)]
fn padded(word: u64, count: u32) -> u64 {
    word.unbounded_shl(64 - 8 * count) | ZEROS.unbounded_shr(8 * count)
}

/// A bit for each byte of `row` that passes `test`.
#[inline(always)]
pub(crate) fn bits_of(row: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
    row.as_chunks().0.iter().rfold(0, |all, &part| all << 16 | u64::from(test(u8x16::new(part)).to_bitmask()))
}

/// A row with ones in its first `count` bytes.
#[inline(always)]
pub(super) fn leading(count: usize) -> &'static [u8; 64] {
    static ROWS: [[u8; 64]; 2] = [[u8::MAX; 64], [0; 64]];
    ROWS.as_flattened()[64 - count.min(64)..].first_chunk().unwrap_or(&ROWS[1])
}

/// The first eight bytes, with zeros past the end.
#[inline(always)]
fn first_word(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => text.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn at_field(self) -> &'a [u8] {
        let mut text = self.0;
        while let [b' ' | b'\t' | b'\r', rest @ ..] = text {
            text = rest;
        }
        text
    }

    #[inline(always)]
    pub fn skip_blanks(&mut self) {
        self.0 = self.at_field();
    }

    /// The next field; empty at the end of the line.
    pub fn word(&mut self) -> &'a [u8] {
        let text = self.at_field();
        let (word, rest) = text.split_at(text.iter().position(|&byte| byte <= b' ').unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    /// The fields up to the end of the line.
    pub fn words(mut self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || Some(self.word()).filter(|word| !word.is_empty()))
    }

    /// A whole field of digits. Twenty decimal ones may wrap, as tracers print either sign alike.
    #[inline(always)]
    fn digits<const RADIX: u64>(&mut self, text: &'a [u8]) -> Option<u64> {
        let (mut value, mut length) = (0u64, 0);
        loop {
            let word = first_word(&text[length..]);
            let blanks = !(((word & (0x7f * BYTES)) + 0x5f * BYTES) | word) & (0x80 * BYTES);
            let count = blanks.trailing_zeros() / 8;
            let scale = if RADIX == 16 { 1 << (4 * count) } else { POWERS_OF_TEN[count as usize] };
            value = value.wrapping_mul(scale).wrapping_add(eight_digits::<RADIX>(padded(word, count))?);
            length += count as usize;
            if count < 8 || length > 20 {
                break;
            }
        }
        (1..=if RADIX == 10 { 20 } else { 16 }).contains(&length).then(|| {
            self.0 = &text[length..];
            value
        })
    }

    #[inline(always)]
    pub fn decimal(&mut self) -> Option<u64> {
        self.digits::<10>(self.at_field())
    }

    #[inline(always)]
    pub fn small(&mut self) -> Option<u32> {
        self.decimal()?.try_into().ok()
    }

    /// A number that nearly always has one digit.
    #[inline(always)]
    pub fn column(&mut self) -> Option<u32> {
        let [b' ', digit @ b'0'..=b'9', b' ', ..] = *self.0 else { return self.small() };
        self.0 = &self.0[2..];
        Some(u32::from(digit - b'0'))
    }

    #[inline(always)]
    pub fn signed(&mut self) -> Option<i64> {
        let text @ [first @ b'-'..=b'9', ..] = self.at_field() else { return None };
        let negative = *first == b'-';
        let value = self.digits::<10>(&text[usize::from(negative)..])? as i64;
        Some(if negative { value.wrapping_neg() } else { value })
    }

    /// Shows `visit` the signed numbers that come next, up to `most` of them, and says how many. Their ends are
    /// found many at a time, so that the host can convert several at once.
    #[inline(always)]
    pub fn signed_list(&mut self, most: usize, mut visit: impl FnMut(i64)) -> usize {
        let mut left = most;
        while left > 0 {
            let mut space = 0;
            if let Some(row @ [b' ', ..]) = self.0.first_chunk::<72>() {
                let mut ends = bits_of(&row.as_chunks().0[0], |bytes| bytes.simd_eq(u8x16::splat(b' '))) & !1;
                while left > 0 && ends != 0 {
                    let (end, word) = (ends.trailing_zeros(), first_word(&row[space as usize % 64 + 1..]));
                    let (length, sign) = (end - space - 1, u32::from(word as u8 == b'-'));
                    let digits = ((word ^ ZEROS) >> (8 * sign))
                        .wrapping_shl(sign.wrapping_sub(length).wrapping_mul(8));
                    let Some(value) = decimal_value(digits).filter(|_| length <= 8 && length > sign) else {
                        break;
                    };
                    visit((value as i64 ^ -i64::from(sign)) + i64::from(sign));
                    (space, ends, left) = (end, ends & (ends - 1), left - 1);
                }
                self.0 = &self.0[space as usize..];
            }
            if space == 0 {
                let Some(value) = self.signed() else { break };
                visit(value);
                left -= 1;
            }
        }
        most - left
    }

    /// Hexadecimal digits with no prefix.
    #[inline(always)]
    pub fn hex(&mut self) -> Option<u64> {
        self.digits::<16>(self.at_field())
    }

    /// Hexadecimal digits after `0x`.
    #[inline(always)]
    pub fn address(&mut self) -> Option<u64> {
        let [b'0', b'x' | b'X', digits @ ..] = self.at_field() else { return None };
        self.digits::<16>(digits)
    }

    /// Takes the rest of the line and moves to the next, if that is within eight bytes. Gives them as a number.
    #[inline(always)]
    pub fn short_line(&mut self) -> Option<u64> {
        let word = first_word(self.0);
        let near = word ^ (u64::from(b'\n') * BYTES);
        let ends = near.wrapping_sub(BYTES) & !near & (0x80 * BYTES);
        self.0 = self.0.get(ends.trailing_zeros() as usize / 8 + 1..).filter(|_| ends != 0)?;
        Some(word & (ends ^ (ends - 1)))
    }

    /// Takes the rest of the line, and moves to the next.
    #[inline]
    pub fn line(&mut self) -> &'a [u8] {
        // The end is usually so near that a call would cost more than the search.
        let text = self.0;
        if self.short_line().is_none() {
            self.0 = &text[memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1)..];
        }
        &text[..text.len() - self.0.len()]
    }

    /// The message for a field that is not `what` it should be.
    #[cold]
    pub fn expected(self, what: &str) -> String {
        match self.words().next() {
            Some(word) => format!("expected {what}, but found {}", quoted(word)),
            None => format!("expected {what}, but the line ends"),
        }
    }

    /// Reads a field with `read`, or says that `what` was expected.
    #[inline(always)]
    pub fn need<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>, what: &str) -> Result<T, String> {
        let before = *self;
        read(self).ok_or_else(|| before.expected(what))
    }
}

/// The start of some text from a file, fit for a message.
pub(crate) fn quoted(text: &[u8]) -> String {
    let text = text.trim_ascii();
    format!("`{}{}`", text[..text.len().min(40)].escape_ascii(), if text.len() > 40 { "..." } else { "" })
}

/// Three numbers with commas between them, perhaps in brackets.
pub(crate) fn triple(text: &[u8]) -> Option<[u32; 3]> {
    let text = text.trim_ascii();
    let text = text.strip_prefix(b"(").and_then(|inner| inner.strip_suffix(b")")).unwrap_or(text);
    let mut numbers = text.split(|&byte| byte == b',').map(|number| Cursor(number).small());
    let triple = [numbers.next()??, numbers.next()??, numbers.next()??];
    numbers.next().is_none().then_some(triple)
}

/// The two sides of a `key = value` line.
pub(super) fn key_value(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let equals = line.iter().position(|&byte| byte == b'=')?;
    Some((line[..equals].trim_ascii(), line[equals + 1..].trim_ascii()))
}

#[cfg(test)]
mod tests {
    use super::Cursor;

    #[test]
    fn a_list_has_the_numbers_that_are_read_one_by_one() {
        let fields =
            ["0", "-4", "12345678", "-1234567", "-12345678", "123456789012", " 7", "\t8", "16", "-128"];
        for end in ["\n 5 6", " - 5", " 0x10 5", " 4-4 5", ""] {
            for first in 0..fields.len() {
                let list: String =
                    fields.iter().cycle().skip(first).take(40).flat_map(|field| [" ", field]).collect();
                let text = format!("{list}{end}{}", " ".repeat(10 * first));
                let (mut alone, mut together) = (Cursor(text.as_bytes()), Cursor(text.as_bytes()));
                let expected = Vec::from_iter(std::iter::from_fn(|| alone.signed()));
                let mut found = Vec::new();
                let counts =
                    [first, usize::MAX].map(|most| together.signed_list(most, |value| found.push(value)));
                assert_eq!((counts, found), ([first, 40 - first], expected));
                assert_eq!(together.0, alone.0);
            }
        }
    }

    #[test]
    fn numbers_of_every_length_are_read_as_the_standard_library_reads_them() {
        for length in 1..=16 {
            for byte in b'!'..=u8::MAX {
                for place in [0, length / 2, length - 1] {
                    let mut text = b"9081726354453627"[..length].to_vec();
                    text[place] = byte;
                    let digits = std::str::from_utf8(&text).ok().filter(|_| byte != b'+');
                    let expected = |radix| u64::from_str_radix(digits?, radix).ok();
                    for end in ["", "\n", " 12345678"] {
                        let text = [&text, end.as_bytes()].concat();
                        assert_eq!(
                            (Cursor(&text).decimal(), Cursor(&text).hex()),
                            (expected(10), expected(16))
                        );
                    }
                }
            }
        }
    }
}
