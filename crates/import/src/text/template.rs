//! The start of a line that is expected again, with any lane mask.

use wide::u8x16;

use super::cursor::eight_digits;

/// This much is compared at once, whatever the length. It holds all but the longest lines.
const HEAD_BYTES: usize = 48;
const MASK_DIGITS: usize = 8;

#[derive(Debug, Clone)]
pub(super) struct Template {
    /// The first bytes, and ones in those that must match.
    head: [u8x16; HEAD_BYTES / 16],
    care: [u8x16; HEAD_BYTES / 16],
    /// The mask's digits as last seen and their value, and where they are if they may change.
    digits: [u8; MASK_DIGITS],
    mask: u32,
    mask_at: Option<u8>,
    pub length: usize,
    rest: Box<[u8]>,
}

#[inline(always)]
fn vectors(bytes: &[u8; HEAD_BYTES]) -> [u8x16; HEAD_BYTES / 16] {
    std::array::from_fn(|index| u8x16::new(bytes.as_chunks().0[index]))
}

fn padded(text: &[u8]) -> [u8; HEAD_BYTES] {
    std::array::from_fn(|index| text.get(index).copied().unwrap_or(0))
}

impl Template {
    /// `text` has `mask` in the field that ends at `mask_end`.
    pub fn new(text: &[u8], mask_end: usize, mask: u32) -> Self {
        let is_field =
            |&at: &usize| mask_end <= HEAD_BYTES && text[at..mask_end].iter().all(u8::is_ascii_hexdigit);
        let mask_at = mask_end.checked_sub(MASK_DIGITS).filter(is_field);
        let is_mask = |index: usize| mask_at.is_some_and(|at| (at..mask_end).contains(&index));
        let care =
            std::array::from_fn(|index| if index < text.len() && !is_mask(index) { u8::MAX } else { 0 });
        Self {
            head: vectors(&padded(text)),
            care: vectors(&care),
            digits: mask_at.and_then(|at| text[at..].first_chunk().copied()).unwrap_or_default(),
            mask,
            mask_at: mask_at.map(|at| at as u8),
            length: text.len(),
            rest: text.get(HEAD_BYTES..).unwrap_or_default().into(),
        }
    }

    /// Where the mask's digits are, if they may be any.
    pub fn mask_at(&self) -> Option<usize> {
        self.mask_at.map(usize::from)
    }

    /// The mask, if the padded `text` starts in this way.
    #[inline(always)]
    pub fn mask(&mut self, text: &[u8]) -> Option<u32> {
        let head = text.first_chunk()?;
        let [a, b, c] = vectors(head);
        let differences = (a ^ self.head[0]) & self.care[0]
            | (b ^ self.head[1]) & self.care[1]
            | (c ^ self.head[2]) & self.care[2];
        if differences != u8x16::ZERO || !self.rest.is_empty() && !text[HEAD_BYTES..].starts_with(&self.rest)
        {
            return None;
        }
        if let Some(&digits) = self.mask_at.and_then(|at| head[usize::from(at)..].first_chunk())
            && digits != self.digits
        {
            (self.mask, self.digits) = (eight_digits::<16>(u64::from_le_bytes(digits))? as u32, digits);
        }
        Some(self.mask)
    }
}
