//! Reading the fields of a line, with no allocation.

use wide::u8x16;

/// The unread rest of some text. No field crosses a line's end, and a failed read moves nothing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

/// A one in each byte of a word. Digits are converted eight at a time, since a loop over them would
/// mispredict on the length of nearly every number.
const BYTES: u64 = u64::from_le_bytes([1; 8]);

const POWERS_OF_TEN: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The value of eight digits, the first in the lowest byte.
#[inline(always)]
pub(super) fn eight_digits<const RADIX: u64>(text: u64) -> Option<u64> {
    let letters = if RADIX == 16 { text >> 6 & BYTES } else { 0 };
    let digits = (text & (15 * BYTES)) + 9 * letters;
    let at_least = |limit: u64| (digits + (128 - limit) * BYTES) >> 7 & BYTES;
    // Spelling the digits again shows whether that is what they were.
    let spelt = digits + 0x30 * BYTES + 0x27 * at_least(10);
    let pairs = digits.wrapping_mul(RADIX).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * RADIX.pow(2) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let value = (fours & 0xffff) * RADIX.pow(4) + (fours >> 32);
    (spelt == text | (0x20 * letters) && at_least(RADIX) == 0).then_some(value)
}

/// The first `count` bytes of a word, after as many zero digits as make eight.
#[inline(always)]
fn padded(word: u64, count: u32) -> u64 {
    word.unbounded_shl(64 - 8 * count) | (0x30 * BYTES).unbounded_shr(8 * count)
}

/// A bit for each byte of `row` that passes `test`.
#[inline(always)]
pub(super) fn bits_of(row: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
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
        let text = self.at_field();
        let negative = text.first() == Some(&b'-');
        let value = self.digits::<10>(&text[usize::from(negative)..])? as i64;
        Some(if negative { value.wrapping_neg() } else { value })
    }

    /// The signed numbers that come next. Their ends are found many at a time, so that the host can convert
    /// several at once.
    #[inline(always)]
    pub fn signed_list(&mut self) -> impl Iterator<Item = i64> {
        // A bit for each space from the cursor on, as far as they are known.
        let mut spaces = 0u64;
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if spaces >> 1 == 0 {
                    spaces = self
                        .0
                        .first_chunk()
                        .map_or(0, |row| bits_of(row, |bytes| bytes.simd_eq(u8x16::splat(b' '))));
                }
                let length = (spaces >> 1).trailing_zeros();
                if let ([b' ', field @ ..], 1..=8) = (self.0, length) {
                    let word = first_word(field);
                    let negative = (word as u8 == b'-') & (length > 1);
                    let digits = word + u64::from(negative) * u64::from(b'0' - b'-');
                    if let Some(value) = eight_digits::<10>(padded(digits, length)) {
                        (self.0, spaces) = (&field[length as usize..], spaces >> (length + 1));
                        return Some(std::hint::select_unpredictable(
                            negative,
                            -(value as i64),
                            value as i64,
                        ));
                    }
                }
                spaces = 0;
                self.signed()
            },
        )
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
                assert_eq!((expected.len(), Vec::from_iter(together.signed_list())), (40, expected));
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
