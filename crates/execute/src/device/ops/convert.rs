//! Conversions. Each reads its source as a double, and rounds that to its result.

use super::Step;
use super::packed::Integer;
use crate::device::number::{Format, Rounding, to_odd};
use crate::device::registers::{Input, Lanes, Output, Registers, Source, WideSource, lanes};
use crate::device::sass::{Decoded, Decoder};

pub(super) fn rounding(d: &mut Decoder) -> Rounding {
    use Rounding::{Down, Nearest, Up, Zero};
    let names = [
        ("RN", Nearest),
        ("RZ", Zero),
        ("RP", Up),
        ("RM", Down),
        ("TRUNC", Zero),
        ("CEIL", Up),
        ("FLOOR", Down),
    ];
    d.choice(&names).unwrap_or(Nearest)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
    Integer(Integer),
    Float(Format),
    Double,
}

impl Number {
    pub const F32: Self = Self::Float(Format::F32);

    pub fn float(name: &str) -> Option<Self> {
        if name == "F64" { Some(Self::Double) } else { Format::named(name).map(Self::Float) }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::float(name).or_else(|| Integer::named(name).map(Self::Integer))
    }

    /// The bits that one takes in a register or in memory.
    #[inline(always)]
    pub fn bits(self) -> u32 {
        match self {
            Self::Integer(integer) => integer.bits,
            Self::Float(format) => format.bits().next_power_of_two(),
            Self::Double => 64,
        }
    }

    /// The values in the low bits of each lane. A 64-bit integer is rounded to odd.
    #[inline(always)]
    pub fn values(self, bits: &Lanes<u64>) -> Lanes<f64> {
        match self {
            Self::Double => lanes(|lane| f64::from_bits(bits[lane])),
            Self::Float(format) => {
                let padding = self.bits() - format.bits();
                lanes(
                    #[inline(always)]
                    |lane| format.widen(bits[lane] as u32 >> padding),
                )
            }
            Self::Integer(integer) if integer.bits < 64 => {
                lanes(|lane| integer.value(bits[lane] as u32) as f64)
            }
            Self::Integer(integer) => lanes(|lane| {
                let (value, error) = nearest_double(bits[lane], integer.signed);
                to_odd(value, error)
            }),
        }
    }

    /// Takes an operand of this type, which may be a part of its register.
    pub fn source(self, d: &mut Decoder, flushes: bool) -> Decoded<NumberSource> {
        let (bits, shift) = match self {
            Self::Double => (d.double()?, 0),
            Self::Integer(Integer { bits: 64, .. }) => (d.long(true)?, 0),
            _ => {
                let signs = match self {
                    Self::Float(_) if self.bits() == 16 => 0x8000_8000,
                    Self::Float(_) => 1 << 31,
                    _ if d.peek().starts_with("-R") || d.peek().starts_with('|') => return None,
                    _ => 0,
                };
                let (source, part) = d.suffixed(signs)?;
                (source.widened(), part_shift(part)?)
            }
        };
        Some(NumberSource { number: self, bits, shift, flushes })
    }
}

fn part_shift(part: &str) -> Decoded<u32> {
    Some(match part {
        "" | "H0" | "B0" | "H0_H0" => 0,
        "B1" => 8,
        "H1" | "B2" | "H1_H1" => 16,
        "B3" => 24,
        _ => return None,
    })
}

/// The double nearest to a 64-bit integer, and what it lacks.
fn nearest_double(bits: u64, signed: bool) -> (f64, f64) {
    let (exact, value) =
        if signed { (i128::from(bits as i64), bits as i64 as f64) } else { (bits.into(), bits as f64) };
    (value, (exact - value as i128) as i64 as f64)
}

#[derive(Clone, Copy)]
pub(super) struct NumberSource {
    number: Number,
    bits: WideSource,
    shift: u32,
    flushes: bool,
}

impl Input for NumberSource {
    type Value = f64;

    #[inline(always)]
    fn read(self, registers: &Registers) -> Lanes<f64> {
        let bits = self.bits.read(registers);
        self.number.values(&match self.number {
            Number::Float(format) if self.flushes => {
                lanes(|lane| format.flush((bits[lane] >> self.shift) as u32).into())
            }
            _ => lanes(|lane| bits[lane] >> self.shift),
        })
    }
}

pub(super) fn scalar(name: &str, d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["NTZ"]);
    let (rounding, flushes, whole) = (rounding(d), d.has("FTZ"), name == "FRND");
    let integer = Number::Integer(d.modifier(Integer::named).unwrap_or(Integer::S32));
    let float = d.modifier(Number::float).unwrap_or(Number::F32);
    let (to, from) = match name {
        "F2F" => (float, d.modifier(Number::float)?),
        "F2I" => (integer, float),
        "FRND" => (float, float),
        _ => (float, integer),
    };
    let (result, source) = (d.result(to.bits() == 64)?, from.source(d, flushes && from == Number::F32)?);
    if let (Number::Double, Number::Integer(Integer { bits: 64, signed })) = (to, from) {
        return super::unary((result, source.bits), move |bits| {
            let (value, error) = nearest_double(bits, signed);
            let down = rounding == Rounding::Down || rounding == Rounding::Zero && value > 0.0;
            let up = rounding == Rounding::Up || rounding == Rounding::Zero && value < 0.0;
            if down && error < 0.0 {
                value.next_down()
            } else if up && error > 0.0 {
                value.next_up()
            } else {
                value
            }
            .to_bits()
        });
    }
    Some(compute!(|registers, mask| {
        let mut values = source.read(registers);
        if whole || matches!(to, Number::Integer(_)) {
            values = lanes(
                #[inline(always)]
                |lane| rounding.to_whole(values[lane]),
            );
        }
        let bits = match to {
            Number::Double => lanes(|lane| values[lane].to_bits()),
            Number::Float(format) => lanes(
                #[inline(always)]
                |lane| {
                    let bits = format.narrow(values[lane], rounding, false);
                    u64::from(if flushes && to == Number::F32 { format.flush(bits) } else { bits })
                },
            ),
            Number::Integer(integer) => {
                let nan =
                    if integer.bits == 64 || from == Number::Double { 1 << (integer.bits - 1) } else { 0 };
                let convert = |value: f64| match integer {
                    Integer { bits: 64, signed: true } => value as i64 as u64,
                    Integer { bits: 64, signed: false } => value as u64,
                    _ => integer.clamp(value as i64) as u64,
                };
                lanes(|lane| if values[lane].is_nan() { nan } else { convert(values[lane]) })
            }
        };
        result.write(registers, mask, bits);
    }))
}

/// `F2FP` and `F2IP`, which convert two values into the parts of a word.
pub(super) fn pair(name: &str, d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["NTZ"]);
    let (rounding, finite, floors) = (rounding(d), d.has("SATFINITE"), d.has("RELU"));
    let to = d.modifier(Number::named).unwrap_or(Number::Float(Format::F16));
    let (from, result) = (d.modifier(Number::float).unwrap_or(Number::F32), d.destination()?);
    let forms = [
        ("PACK_AB", (2, false)),
        ("PACK_AB_MERGE_C", (2, true)),
        ("PACK_B", (1, false)),
        ("MERGE_C", (1, true)),
        ("UNPACK_B", (0, false)),
        ("UNPACK_B_MERGE_C", (0, true)),
    ];
    let (count, merges) = if name == "F2IP" { (2, true) } else { d.choice(&forms)? };
    let first = from.source(d, false)?;
    // From the lowest part up.
    let sources = match count {
        0 => vec![first, NumberSource { shift: first.shift + from.bits(), ..first }],
        1 => vec![first],
        _ => vec![from.source(d, false)?, first],
    };
    let (rest, rest_shift) = if merges {
        d.suffixed(0).and_then(|(c, part)| Some((c, part_shift(part)?)))?
    } else {
        (Source::ZERO, 0)
    };
    (to.bits() * sources.len() as u32 <= 32 && sources[sources.len() - 1].shift < 64).then_some(compute!(
        |registers, mask| {
            let rest = rest.read(registers);
            let mut word = lanes(|lane| rest[lane] >> rest_shift);
            for source in sources.iter().rev() {
                let values = source.read(registers);
                let value = |lane: usize| if floors && values[lane] <= 0.0 { 0.0 } else { values[lane] };
                let part = match to {
                    Number::Float(format) => lanes(
                        #[inline(always)]
                        |lane| format.narrow(value(lane), rounding, finite) << (to.bits() - format.bits()),
                    ),
                    Number::Integer(kind) => {
                        lanes(|lane| kind.truncate(kind.clamp(rounding.to_whole(value(lane)) as i64)))
                    }
                    Number::Double => unreachable!("it is wider than a word"),
                };
                word = lanes(|lane| word[lane].unbounded_shl(to.bits()) | part[lane]);
            }
            result.write(registers, mask, word);
        }
    ))
}
