//! Integer operations on the bytes, halves or whole of a word.

use super::{Step, binary, ternary, unary};
use crate::device::registers::{Flag, Input, Output, Source, has, lanes};
use crate::device::sass::{Decoded, Decoder};

/// An integer type of up to 64 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Integer {
    pub bits: u32,
    pub signed: bool,
}

impl Integer {
    pub const S32: Self = Self { bits: 32, signed: true };
    pub const U32: Self = Self { bits: 32, signed: false };

    /// `S8`, `U32` and so on.
    pub fn named(name: &str) -> Option<Self> {
        let bits = name
            .strip_prefix(['S', 'U'])?
            .parse()
            .ok()
            .filter(|bits| [2, 4, 8, 16, 32, 64].contains(bits))?;
        Some(Self { bits, signed: name.starts_with('S') })
    }

    /// The same, up to a word, or several in a word, as in `S16x2`.
    fn in_word(name: &str) -> Option<Self> {
        let name = name.split('x').next()?;
        Self::named(name).or_else(|| Self::named(&format!("U{name}"))).filter(|found| found.bits <= 32)
    }

    /// The value in the low bits of a word.
    #[inline(always)]
    pub fn value(self, word: u32) -> i64 {
        let spare = 64 - self.bits;
        let top = u64::from(word) << spare;
        if self.signed { top as i64 >> spare } else { (top >> spare) as i64 }
    }

    /// The least and the greatest value.
    #[inline(always)]
    pub fn range(self) -> (i128, i128) {
        let least = if self.signed { -1 << (self.bits - 1) } else { 0 };
        (least, least + (1 << self.bits) - 1)
    }

    #[inline(always)]
    pub fn truncate(self, value: i64) -> u32 {
        value as u32 & u32::MAX >> (32 - self.bits)
    }

    #[inline(always)]
    pub fn clamp(self, value: i64) -> i64 {
        let (least, greatest) = self.range();
        value.max(least as i64).min(greatest as i64)
    }

    /// Makes a word of what `element` gives for each position.
    #[inline(always)]
    fn pack(self, element: impl Fn(u32) -> i64) -> u32 {
        (0..32).step_by(self.bits as usize).fold(0, |word, at| word | self.truncate(element(at)) << at)
    }
}

pub(super) fn decode(name: &str, d: &mut Decoder) -> Decoded<Step> {
    match name {
        "VIADD" => add(d),
        "IDP" => dot_product(d),
        "VABSDIFF" | "VABSDIFF4" => {
            let kind = d.modifier(Integer::in_word).unwrap_or(Integer::S32);
            let sums = d.has("ACC") || kind.bits == 32;
            ternary((d.destination()?, d.integer()?, d.integer()?, d.integer()?), move |a, b, c| {
                let distance = |at: u32| (kind.value(a >> at) - kind.value(b >> at)).abs();
                let total = (0..32).step_by(kind.bits as usize).map(distance).sum::<i64>();
                if sums { c.wrapping_add(total as u32) } else { kind.pack(distance) }
            })
        }
        "I2I" | "I2IP" => {
            let (to, from) =
                (d.modifier(Integer::in_word).filter(|to| to.bits <= 16)?, d.modifier(Integer::in_word)?);
            let floor = d.choice(&[("SAT", i64::MIN), ("SATRELU", 0)])?;
            let convert = move |word| to.clamp(from.value(word)).max(floor);
            if name == "I2I" {
                return unary((d.destination()?, d.integer()?), move |a| convert(a) as u32);
            }
            ternary((d.destination()?, d.integer()?, d.integer()?, d.integer()?), move |a, b, c| {
                (c << to.bits | to.truncate(convert(a))) << to.bits | to.truncate(convert(b))
            })
        }
        _ => extreme(name, d),
    }
}

fn add(d: &mut Decoder) -> Decoded<Step> {
    let (kind, saturates) = (d.modifier(Integer::in_word).unwrap_or(Integer::U32), d.has("ISAT"));
    let (result, a, b) = (d.destination()?, d.integer()?, d.integer()?);
    if kind.bits == 32 && !saturates {
        return binary((result, a, b), u32::wrapping_add);
    }
    let ((a, _, minus_a), (b, _, minus_b)) = (a.split(), b.split());
    binary((result, a, b), move |a, b| {
        kind.pack(|at| {
            let term =
                |word: u32, minus| if minus { -kind.value(word >> at) } else { kind.value(word >> at) };
            let sum = term(a, minus_a) + term(b, minus_b);
            if saturates { kind.clamp(sum) } else { sum }
        })
    })
}

/// The least or greatest of two or three values, or of a sum and a third.
fn extreme(name: &str, d: &mut Decoder) -> Decoded<Step> {
    let (kind, floor) =
        (d.modifier(Integer::in_word).unwrap_or(Integer::S32), if d.has("RELU") { 0 } else { i64::MIN });
    let result = d.destination().filter(|_| [d.optional_flag(), d.optional_flag()] == [Flag::NONE; 2])?;
    let (a, b) = (d.integer()?, d.integer()?);
    let (c, adds) = (if name == "VIMNMX" { b } else { d.integer()? }, name == "VIADDMNMX");
    let lesser = d.condition()?;
    Some(compute!(|registers, mask| {
        let (a, b, c, lesser) =
            (a.read(registers), b.read(registers), c.read(registers), lesser.mask(registers));
        let mut values = [0; 32];
        for at in (0..32).step_by(kind.bits as usize) {
            values = lanes(
                #[inline(always)]
                |lane| {
                    let pick = |x: i64, y: i64| if has(lesser, lane) { x.min(y) } else { x.max(y) };
                    let (a, b, c) = (a[lane] >> at, b[lane] >> at, c[lane] >> at);
                    let first =
                        if adds { kind.value(a.wrapping_add(b)) } else { pick(kind.value(a), kind.value(b)) };
                    values[lane] | kind.truncate(pick(first, kind.value(c)).max(floor)) << at
                },
            );
        }
        result.write(registers, mask, values);
    }))
}

fn dot_product(d: &mut Decoder) -> Decoded<Step> {
    let terms = d.choice(&[("4A", 4), ("2A", 2)])?;
    let start = d.choice(&[("LO", 0), ("HI", 16)]).unwrap_or(0);
    let (left, right) = (d.modifier(Integer::in_word)?, d.modifier(Integer::in_word)?);
    let (result, [a, b, c]): (_, [Source; 3]) =
        (d.destination()?, [d.integer()?, d.integer()?, d.integer()?]);
    (left.bits * terms == 32 && start + 8 * terms <= 32).then_some(compute!(|registers, mask| {
        let (a, b, mut sum) = (a.read(registers), b.read(registers), c.read(registers));
        for term in 0..terms {
            let factors = |lane: usize| {
                (left.value(a[lane] >> (term * left.bits)), right.value(b[lane] >> (start + 8 * term)))
            };
            sum = lanes(|lane| {
                sum[lane].wrapping_add((factors(lane).0 as u32).wrapping_mul(factors(lane).1 as u32))
            });
        }
        result.write(registers, mask, sum);
    }))
}
