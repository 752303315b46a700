//! The parts of an instruction's message that can be read without decoding all of it.

use std::ops::Range;

use prost::encoding::decode_varint;

use super::schema::Executed;
use crate::passage::Numerals;
use warpclock_trace::build::Steps;

/// The key of field 2 as a nested message.
pub(super) const NESTED: u64 = 2 << 3 | 2;
/// The keys of an instruction's addresses, and of their mode and their base.
const ADDRESSES: u8 = 5 << 3 | 2;
const MODE: u8 = 3 << 3;
const BASE: u8 = 4 << 3;

#[derive(Debug, Default)]
pub(super) struct Varints;

impl Numerals for Varints {
    #[inline(always)]
    fn value(word: u64, digits: u64) -> Option<u64> {
        /// In each byte but the last, the bit that says that more follow.
        const MORE: u64 = 0x0080_8080_8080_8080;
        let sevens = (word & digits ^ MORE & digits) >> digits.trailing_zeros();
        let pairs = sevens & 0x007f_007f_007f_007f | (sevens & 0x7f00_7f00_7f00_7f00) >> 1;
        let fours = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
        (sevens & (MORE | MORE << 8) == 0).then_some(fours & 0x0fff_ffff | fours >> 32 << 28)
    }
}

/// Takes a varint off the front of `bytes`. Most have one byte, and a call would cost more than that.
#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let [byte @ ..0x80, rest @ ..] = *bytes else {
        let mut rest = *bytes;
        return decode_varint(&mut rest).ok().inspect(|_| *bytes = rest);
    };
    *bytes = rest;
    Some(u64::from(*byte))
}

/// Takes a field with this key off the front of `bytes`, if a whole one is there, and gives its message.
#[inline(always)]
fn split<'a>(bytes: &mut &'a [u8], key: u8) -> Option<&'a [u8]> {
    let mut rest = bytes.strip_prefix(&[key])?;
    let length = varint(&mut rest)?;
    let (message, rest) = rest.split_at_checked(length.try_into().ok()?)?;
    *bytes = rest;
    Some(message)
}

/// [`split`] for a warp's next instruction.
#[inline(always)]
pub(super) fn split_instruction<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    split(bytes, NESTED as u8)
}

/// Takes the varints of fields 1 to `N` off the front of `bytes`. Those that are absent are 0.
#[inline(always)]
fn numbers<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let mut values = [0; N];
    for (field, value) in (1..).zip(&mut values) {
        if let Some(rest) = bytes.strip_prefix(&[field << 3]) {
            *bytes = rest;
            *value = varint(bytes)?;
        }
    }
    Some(values)
}

/// Which instruction was executed, and by which lanes.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub function: u32,
    pub pc: u32,
    pub mask: u32,
}

impl Head {
    pub fn of(executed: &Executed) -> Self {
        Self {
            function: executed.function,
            pc: executed.pc,
            mask: executed.active_mask & executed.predicate_mask,
        }
    }
}

/// An operand that has a first address and steps.
pub(super) struct Stepped<'a> {
    pub base: u64,
    /// Where the base is written, in bytes back from the message's end.
    pub back: Range<usize>,
    pub steps: Steps<'a>,
}

/// A message's head and its operand with the highest base, if its fields are in the order that protobuf writes and
/// all its operands have steps.
#[inline(always)]
pub(super) fn outline(mut message: &[u8]) -> Option<(Head, Option<Stepped<'_>>)> {
    let [pc, active, predicate, function] = numbers(&mut message)?.map(|number| number as u32);
    let mut highest: Option<Stepped> = None;
    while !message.is_empty() {
        let mut operand = split(&mut message, ADDRESSES)?;
        let [.., mode] = numbers::<{ MODE as usize >> 3 }>(&mut operand)?;
        operand = operand.strip_prefix(&[BASE]).filter(|_| mode == 1 || mode == 2)?;
        let (start, base) = (operand.len(), varint(&mut operand)?);
        if highest.as_ref().is_none_or(|highest| highest.base <= base) {
            let back = message.len() + operand.len()..message.len() + start;
            highest = Some(Stepped { base, back, steps: Steps::long(mode as u8, operand) });
        }
    }
    Some((Head { function, pc, mask: active & predicate }, highest))
}

#[cfg(test)]
mod tests {
    use super::{Numerals, Varints};

    #[test]
    fn a_varint_is_read_only_if_it_fills_its_digits() {
        for length in 1..=8 {
            let (number, mut bytes) = (0xd5_1234_89ab_cdef >> (56 - 7 * length), vec![0xee; 8 - length]);
            prost::encoding::encode_varint(number, &mut bytes);
            let (word, digits) =
                (u64::from_le_bytes(bytes.try_into().unwrap()), u64::MAX << (64 - 8 * length));
            assert_eq!(Varints::value(word, digits), Some(number));
            for byte in 8 - length..8 {
                assert_eq!(Varints::value(word ^ 0x80 << (8 * byte), digits), None);
            }
        }
    }
}
