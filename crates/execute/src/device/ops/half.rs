//! Arithmetic on pairs of half-precision or bfloat16 values.

use super::compare::{Join, Relation};
use super::convert::{Number, rounding};
use super::float::choose;
use super::{Step, copy, ternary};
use crate::device::number::{Format, Rounding, saturate};
use crate::device::registers::{Destination, Input, Lanes, Output, Registers, Source, has, lanes};
use crate::device::sass::{Decoded, Decoder};

const SIGNS: u32 = 0x8000_8000;

/// An operand, and where in it each half of the operation finds its value.
#[derive(Clone, Copy)]
struct Halves {
    source: Source,
    format: Format,
    shifts: [u32; 2],
    flushes: bool,
}

impl Halves {
    fn new(source: Source, format: Format) -> Self {
        Self { source, format, shifts: [0, 16], flushes: false }
    }

    fn decode(d: &mut Decoder, format: Format, flushes: bool) -> Decoded<Self> {
        if let Some(bits) = d.half_immediates() {
            return Some(Self { flushes, ..Self::new(d.constant(bits), format) });
        }
        let single = d.peek().ends_with(".F32");
        let (source, suffix) = d.suffixed(if single { 1 << 31 } else { SIGNS })?;
        let shifts = match suffix {
            "" | "H1_H0" => [0, 16],
            "H0_H0" | "F32" => [0, 0],
            "H1_H1" => [16, 16],
            _ => return None,
        };
        Some(Self { source, format: if single { Format::F32 } else { format }, shifts, flushes })
    }

    #[inline(always)]
    fn read(self, registers: &Registers, half: usize) -> Lanes<f64> {
        let words = self.source.read(registers);
        lanes(
            #[inline(always)]
            |lane| {
                let bits = words[lane] >> self.shifts[half];
                self.format.widen(if self.flushes { self.format.flush(bits) } else { bits })
            },
        )
    }
}

pub(super) fn decode(name: &str, d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["MMA"]);
    let format = if d.has("BF16_V2") { Format::BF16 } else { Format::F16 };
    let flushes = d.has("FTZ");
    if name.starts_with("HSET") {
        return compare(name == "HSET2", format, flushes, d);
    }
    let result = d.destination()?;
    let (one, zero) =
        (d.constant(0x1_0001 * format.narrow(1.0, Rounding::Nearest, false)), d.constant(SIGNS));
    let (a, one, zero) =
        (Halves::decode(d, format, flushes)?, Halves::new(one, format), Halves::new(zero, format));
    let b = Halves::decode(d, format, flushes)?;
    match name {
        "HADD2" => fused(result, [a, one, b], format, d),
        "HMUL2" => fused(result, [a, b, zero], format, d),
        "HFMA2" => match d.half_immediates() {
            // This is how the compiler loads a constant without the integer pipe.
            Some(bits) if a.source.is_zero() && b.source.is_zero() => {
                copy(vec![result], vec![d.constant(bits)])
            }
            Some(bits) => fused(result, [a, b, Halves::new(d.constant(bits), format)], format, d),
            None => fused(result, [a, b, Halves::decode(d, format, flushes)?], format, d),
        },
        "VHMNMX" => extreme(result, [a, b, Halves::decode(d, format, flushes)?], format, d),
        _ => extreme(result, [a, b, b], format, d),
    }
}

fn fused(result: Destination, [a, b, c]: [Halves; 3], format: Format, d: &mut Decoder) -> Decoded<Step> {
    let (saturates, floors) = (d.has("SAT"), d.has("RELU"));
    let (format, halves) = if d.has("F32") { (Format::F32, 1) } else { (format, 2) };
    Some(compute!(|registers, mask| {
        let mut word = [0; 32];
        for half in 0..halves {
            let (x, y, z) = (a.read(registers, half), b.read(registers, half), c.read(registers, half));
            word = lanes(
                #[inline(always)]
                |lane| {
                    let sum = Rounding::Nearest.odd_sum(x[lane] * y[lane], z[lane]);
                    let sum = if saturates {
                        saturate(sum)
                    } else if floors && sum <= 0.0 {
                        0.0
                    } else {
                        sum
                    };
                    let bits = format.narrow(sum, Rounding::Nearest, false);
                    word[lane] | (if a.flushes { format.flush(bits) } else { bits }) << (16 * half)
                },
            );
        }
        result.write(registers, mask, word);
    }))
}

fn extreme(result: Destination, [a, b, c]: [Halves; 3], format: Format, d: &mut Decoder) -> Decoded<Step> {
    let (propagates, lesser) = (d.has("NAN"), d.condition()?);
    Some(compute!(|registers, mask| {
        let (mut word, lesser) = ([0; 32], lesser.mask(registers));
        for half in 0..2 {
            let (x, y, z) = (a.read(registers, half), b.read(registers, half), c.read(registers, half));
            word = lanes(
                #[inline(always)]
                |lane| {
                    let pick = |x, y| choose(x, y, has(lesser, lane), propagates);
                    word[lane]
                        | format.narrow(pick(pick(x[lane], y[lane]), z[lane]), Rounding::Nearest, false)
                            << (16 * half)
                },
            );
        }
        result.write(registers, mask, word);
    }))
}

fn compare(to_register: bool, format: Format, flushes: bool, d: &mut Decoder) -> Decoded<Step> {
    let (relation, both) = (d.modifier(Relation::named)?, d.has("H_AND"));
    let truth = if d.has("BF") { format.narrow(1.0, Rounding::Nearest, false) } else { 0xffff };
    let (result, flags) =
        if to_register { (d.destination(), None) } else { (None, Some([d.flag()?, d.flag()?])) };
    let (a, b, join) =
        (Halves::decode(d, format, flushes)?, Halves::decode(d, format, flushes)?, Join::decode(d)?);
    Some(compute!(|registers, mask| {
        let low = relation.holds(&a.read(registers, 0), &b.read(registers, 0));
        let high = relation.holds(&a.read(registers, 1), &b.read(registers, 1));
        if let Some(flags) = flags {
            join.set(registers, mask, flags, if both { [low & high, !(low & high)] } else { [low, high] });
        } else if let Some(result) = result {
            let (low, high) = (join.apply(registers, low), join.apply(registers, high));
            result.write(
                registers,
                mask,
                lanes(|lane| truth * (u32::from(has(low, lane)) | u32::from(has(high, lane)) << 16)),
            );
        }
    }))
}

/// `FHADD` and `FHFMA`: half-precision factors, and a single-precision sum.
pub(super) fn mixed(name: &str, d: &mut Decoder) -> Decoded<Step> {
    let (narrow, rounding) = (Number::Float(d.modifier(Format::named).unwrap_or(Format::F16)), rounding(d));
    let (adds, saturates, result, a) =
        (name == "FHADD", d.has("SAT"), d.destination()?, narrow.source(d, false)?);
    let b = if adds { a } else { narrow.source(d, false)? };
    ternary((result, a, b, Number::F32.source(d, false)?), move |a, b, c| {
        let sum = rounding.odd_sum(if adds { a } else { a * b }, c);
        Format::F32.narrow(if saturates { saturate(sum) } else { sum }, rounding, false)
    })
}
