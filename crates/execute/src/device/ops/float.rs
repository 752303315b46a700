//! Single- and double-precision arithmetic, and the special function unit.

use std::f64::consts::TAU;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use super::convert::{Number, rounding};
use super::{Step, bits, ternary, unary};
use crate::device::number::{Format, Rounding, prefers, saturate};
use crate::device::registers::{Destination, Input, Output, Source, active, ballot, has, lanes};
use crate::device::sass::{Decoded, Decoder};

const SIGN: u32 = 1 << 31;

/// The bits of a result. The GPU has one NaN, where hosts differ.
#[inline(always)]
fn canonical(value: f32) -> u32 {
    if value.is_nan() { !SIGN } else { value.to_bits() }
}

/// How a single-precision `a * b + c` is finished.
#[derive(Clone, Copy, PartialEq)]
struct Finish {
    rounding: Rounding,
    flushes: bool,
    saturates: bool,
    scale: f64,
}

/// Sums and products are `a * 1 + c` and `a * b + -0`, which are exact in the same cases.
pub(super) fn single(name: &str, d: &mut Decoder) -> Decoded<Step> {
    let scales = [("D2", 0.5), ("D4", 0.25), ("D8", 0.125), ("M2", 2.0), ("M4", 4.0), ("M8", 8.0)];
    let finish = Finish {
        rounding: rounding(d),
        flushes: d.has("FTZ"),
        saturates: d.has("SAT"),
        scale: d.choice(&scales).unwrap_or(1.0),
    };
    let (one, zero) =
        (d.constant(1f32.to_bits()), d.constant(if finish.rounding == Rounding::Down { 0 } else { SIGN }));
    let (name, count) = name.strip_suffix('2').map_or((name, 1), |name| (name, 2));
    let results = d.destinations(count)?;
    let mut operand = || if count == 1 { d.float().map(|source| [source; 2]) } else { pair(d) };
    let (a, b, c) = match name {
        "FADD" => (operand()?, [one; 2], operand()?),
        "FMUL" => (operand()?, operand()?, [zero; 2]),
        _ => (operand()?, operand()?, operand()?),
    };
    if count == 1 {
        return fused((results[0], a[0], b[0], c[0]), finish);
    }
    // The first result waits in a spare register, since it may replace an operand of the second.
    let (spare, keep) = d.spare();
    let steps = [
        fused((keep, a[0], b[0], c[0]), finish)?,
        fused((results[1], a[1], b[1], c[1]), finish)?,
        super::copy(vec![results[0]], vec![spare])?,
    ];
    Some(Step::Compute(Box::new(move |registers, mask| {
        steps.iter().for_each(|step| {
            if let Step::Compute(step) = step {
                step(registers, mask)
            }
        });
    })))
}

/// An operand of the packed forms: two floats, or one for both.
fn pair(d: &mut Decoder) -> Decoded<[Source; 2]> {
    let (text, absolute) = (d.peek(), d.peek().contains('|'));
    if !text.contains(".F32x2") {
        return d.suffixed(SIGN).filter(|found| ["", "F32"].contains(&found.1)).map(|found| [found.0; 2]);
    }
    let (words, negated, _) = d.vector(2).filter(|_| !absolute)?;
    let [low, high] = [words[0], words[1]].map(|word| word.float(SIGN, negated, false));
    Some(if text.contains("LO_HI") { [high, low] } else { [low, high] })
}

fn fused(operands: (Destination, Source, Source, Source), finish: Finish) -> Decoded<Step> {
    let Finish { rounding, flushes, saturates, scale } = finish;
    if rounding == Rounding::Nearest && !saturates && scale == 1.0 {
        let flush = move |bits| if flushes { Format::F32.flush(bits) } else { bits };
        let value = move |bits| f32::from_bits(flush(bits));
        return ternary(
            operands,
            #[inline(always)]
            move |a, b, c| flush(canonical(value(a).mul_add(value(b), value(c)))),
        );
    }
    ternary(
        operands,
        #[inline(always)]
        move |a, b, c| {
            let flush = |bits| if flushes { Format::F32.flush(bits) } else { bits };
            let value = |bits| f64::from(f32::from_bits(flush(bits)));
            let sum = rounding.odd_sum(value(a) * scale * value(b), value(c));
            flush(Format::F32.narrow(if saturates { saturate(sum) } else { sum }, rounding, false))
        },
    )
}

pub(super) fn double(name: &str, d: &mut Decoder) -> Decoded<Step> {
    let (rounding, result) = (rounding(d), d.result(true)?);
    let (one, zero) =
        (d.wide_constant(1f64.to_bits()), d.wide_constant(u64::from(rounding != Rounding::Down) << 63));
    let operands = match name {
        "DADD" => (result, d.double()?, one, d.double()?),
        "DMUL" => (result, d.double()?, d.double()?, zero),
        _ => (result, d.double()?, d.double()?, d.double()?),
    };
    let canonical = |value: f64| if value.is_nan() { 0xfff8 << 48 } else { value.to_bits() };
    let round = match rounding {
        Rounding::Nearest => {
            return ternary(operands, move |a, b, c| {
                canonical(f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)))
            });
        }
        Rounding::Zero => Round::TowardZero,
        Rounding::Up => Round::TowardPositive,
        Rounding::Down => Round::TowardNegative,
    };
    ternary(operands, move |a, b, c| {
        let [a, b, c] = [a, b, c].map(|bits| Double::from_bits(bits.into()));
        canonical(f64::from_bits(a.mul_add_r(b, c, round).value.to_bits() as u64))
    })
}

pub(super) fn other(name: &str, d: &mut Decoder) -> Decoded<Step> {
    match name {
        "FSEL" => {
            d.ignore(&["FTZ"]);
            bits::select((d.destination()?, d.float()?, d.float()?, d.condition()?))
        }
        "FCHK" => {
            let (flag, a, b) = (d.flag()?, d.float()?, d.float()?);
            Some(compute!(|registers, mask| {
                let (a, b) = (a.read(registers), b.read(registers));
                flag.set(registers, mask, ballot(|lane| is_hard_division(a[lane], b[lane])));
            }))
        }
        "MUFU" => special_function(d),
        _ => extreme(name == "FMNMX3", d),
    }
}

/// Whether the quick sequence for `a / b` could overflow, underflow or meet a special value. NVIDIA does
/// not publish the condition: these are the limits within which that sequence is exact.
#[inline(always)]
fn is_hard_division(a: u32, b: u32) -> bool {
    let (a, b) = ((a >> 23 & 255) as i32 - 127, (b >> 23 & 255) as i32 - 127);
    !((-102..128).contains(&a) & (-125..125).contains(&b) & (-124..127).contains(&(a - b)))
}

/// The lesser or the greater of two values. With `propagates`, a NaN wins.
#[inline(always)]
pub(super) fn choose(a: f64, b: f64, lesser: bool, propagates: bool) -> f64 {
    let chosen = if prefers(a, b, lesser) { a } else { b };
    if propagates & (a.is_nan() | b.is_nan()) { f64::NAN } else { chosen }
}

fn extreme(three: bool, d: &mut Decoder) -> Decoded<Step> {
    let (flushes, propagates, signs) = (d.has("FTZ"), d.has("NAN"), d.has("XORSIGN"));
    let (result, a, b) = (d.destination()?, d.float()?, d.float()?);
    let (c, lesser) = (if three { d.float()? } else { b }, d.condition()?);
    let (plain_a, plain_b) = (a.split().0, b.split().0);
    Some(compute!(|registers, mask| {
        let (a, b, c, lesser) =
            (a.read(registers), b.read(registers), c.read(registers), lesser.mask(registers));
        let value = |bits| f64::from(f32::from_bits(if flushes { Format::F32.flush(bits) } else { bits }));
        let mut values = lanes(
            #[inline(always)]
            |lane| {
                let pick = |x, y| choose(x, y, has(lesser, lane), propagates);
                canonical(pick(pick(value(a[lane]), value(b[lane])), value(c[lane])) as f32)
            },
        );
        if signs {
            let sign = |lane| (plain_a.at(registers, lane) ^ plain_b.at(registers, lane)) & SIGN;
            values =
                lanes(|lane| if values[lane] == !SIGN { !SIGN } else { values[lane] & !SIGN | sign(lane) });
        }
        result.write(registers, mask, values);
    }))
}

/// `MUFU`. The hardware approximates; these are rounded from double precision, alike on every host.
fn special_function(d: &mut Decoder) -> Decoded<Step> {
    if let Some(root) = d.choice(&[("RCP64H", false), ("RSQ64H", true)]) {
        return unary((d.destination()?, d.float()?), move |high| {
            let value =
                f64::from_bits(u64::from(if high >> 20 & 0x7ff == 0 { high & SIGN } else { high }) << 32);
            let result = if root { value.sqrt() } else { value }.recip();
            let high = (result.to_bits() >> 32) as u32;
            if result.is_nan() {
                !SIGN
            } else if result.is_subnormal() {
                high & SIGN
            } else {
                high
            }
        });
    }
    #[derive(Clone, Copy)]
    enum Function {
        Reciprocal,
        ReciprocalRoot,
        Root,
        Library(fn(f64) -> f64),
    }
    let function = d.choice(&[
        ("RCP", Function::Reciprocal),
        ("RSQ", Function::ReciprocalRoot),
        ("SQRT", Function::Root),
        ("EX2", Function::Library(libm::exp2)),
        ("LG2", Function::Library(libm::log2)),
        ("TANH", Function::Library(libm::tanh)),
        ("SIN", Function::Library(|turns| libm::sin((turns - turns.trunc()) * TAU))),
        ("COS", Function::Library(|turns| libm::cos((turns - turns.trunc()) * TAU))),
    ])?;
    let format = d.modifier(Format::named).unwrap_or(Format::F32);
    let (result, flushes) = (d.destination()?, format != Format::F16);
    let source = Number::Float(format).source(d, flushes)?;
    Some(compute!(|registers, mask| {
        let mut values = source.read(registers);
        match function {
            Function::Reciprocal => values = lanes(|lane| values[lane].recip()),
            Function::ReciprocalRoot => values = lanes(|lane| values[lane].sqrt().recip()),
            Function::Root => values = lanes(|lane| values[lane].sqrt()),
            Function::Library(function) => {
                active(mask).for_each(|lane| values[lane] = function(values[lane]))
            }
        }
        let bits = lanes(
            #[inline(always)]
            |lane| format.narrow(values[lane], Rounding::Nearest, false),
        );
        result.write(registers, mask, if flushes { lanes(|lane| format.flush(bits[lane])) } else { bits });
    }))
}
