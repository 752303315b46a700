//! Integer sums and products, with their carries.

use super::{Step, ternary};
use crate::device::registers::{Condition, Flag, Input, Output, Source, ballot, has, lanes};
use crate::device::sass::{Decoded, Decoder};

/// A carry in, which only the `.X` forms have.
fn carry(d: &mut Decoder, extended: bool) -> Condition {
    extended.then(|| d.condition()).flatten().unwrap_or(Condition::FALSE)
}

pub(super) fn add(d: &mut Decoder) -> Decoded<Step> {
    let (extended, wide, three) = (d.has("X"), d.has("64"), d.mnemonic.ends_with('3'));
    let (sum, carries) = (d.result(wide)?, [d.optional_flag(), d.optional_flag()]);
    if !extended && !wide && carries == [Flag::NONE; 2] {
        let operands = (sum.low, d.integer()?, d.integer()?, if three { d.integer()? } else { Source::ZERO });
        return ternary(operands, |a, b, c| a.wrapping_add(b).wrapping_add(c));
    }
    let (a, b, c) =
        (d.long(wide)?, d.long(wide)?, if three { d.long(wide)? } else { Source::ZERO.widened() });
    let (x, y) = (carry(d, extended), carry(d, extended));
    Some(compute!(|registers, mask| {
        let (a, b, c) = (a.read(registers), b.read(registers), c.read(registers));
        let (x, y) = (x.mask(registers), y.mask(registers));
        let carried = |lane| u64::from(has(x, lane)) + u64::from(has(y, lane));
        let total =
            lanes(|lane| a[lane].wrapping_add(b[lane]).wrapping_add(c[lane]).wrapping_add(carried(lane)));
        sum.write(registers, mask, total);
        for (least, flag) in (1..).zip(carries).filter(|(_, flag)| *flag != Flag::NONE) {
            let carry = if wide {
                ballot(|lane| {
                    [a[lane], b[lane], c[lane], carried(lane)].map(u128::from).iter().sum::<u128>() >> 64
                        >= least
                })
            } else {
                ballot(|lane| total[lane] >> 32 >= least as u64)
            };
            flag.set(registers, mask, carry);
        }
    }))
}

pub(super) fn multiply(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["MOV", "SHL", "IADD"]);
    let (signed, extended, wide, high) = (!d.has("U32"), d.has("X"), d.has("WIDE"), d.has("HI"));
    let (result, flag, a, b) = (d.result(wide)?, d.optional_flag(), d.integer()?, d.integer()?);
    let adds = d.remaining() > 0;
    if !wide && !high {
        let (c, x) = (if adds { d.integer()? } else { Source::ZERO }, carry(d, extended));
        return (flag == Flag::NONE).then_some(compute!(|registers, mask| {
            let (a, b, c, x) = (a.read(registers), b.read(registers), c.read(registers), x.mask(registers));
            let sum = lanes(|lane| {
                a[lane].wrapping_mul(b[lane]).wrapping_add(c[lane]).wrapping_add(has(x, lane).into())
            });
            result.low.write(registers, mask, sum);
        }));
    }
    let (c, x) = (if adds { d.long(true)? } else { Source::ZERO.widened() }, carry(d, extended));
    let shift = if high { 32 } else { 0 };
    Some(compute!(|registers, mask| {
        let (a, b, c, x) = (a.read(registers), b.read(registers), c.read(registers), x.mask(registers));
        let product = if signed {
            lanes(|lane| (i64::from(a[lane] as i32) * i64::from(b[lane] as i32)) as u64)
        } else {
            lanes(|lane| u64::from(a[lane]) * u64::from(b[lane]))
        };
        let sum = lanes(|lane| product[lane].wrapping_add(c[lane]).wrapping_add(has(x, lane).into()));
        result.write(registers, mask, lanes(|lane| sum[lane] >> shift));
        if flag != Flag::NONE {
            flag.set(
                registers,
                mask,
                ballot(|lane| sum[lane] < c[lane] || sum[lane] == c[lane] && product[lane] != 0),
            );
        }
    }))
}

/// `LEA`: shifts a pair, and adds to one of its words. A sign on the pair applies after the shift.
pub(super) fn shift_add(d: &mut Decoder) -> Decoded<Step> {
    let (high, extended, signed) = (d.has("HI"), d.has("X"), d.has("SX32"));
    let (result, flag, a, b) = (d.destination()?, d.optional_flag(), d.integer()?, d.integer()?);
    let upper = if high && !signed { d.integer()? } else { Source::ZERO };
    let (shift, x) = (d.number()? as u32 & 31, carry(d, extended));
    let ((a, inverted, negated), (upper, upper_inverted, _)) = (a.split(), upper.split());
    let flip = if inverted || upper_inverted { !0 } else { 0 };
    Some(compute!(|registers, mask| {
        let (a, x) = (a.read(registers), x.mask(registers));
        let upper = if signed { lanes(|lane| (a[lane] as i32 >> 31) as u32) } else { upper.read(registers) };
        let shifted = if high {
            lanes(|lane| (upper[lane] << shift | a[lane] >> 1 >> (31 - shift)) ^ flip)
        } else {
            lanes(|lane| a[lane] << shift ^ flip)
        };
        let carried = |lane| u32::from(negated) + u32::from(has(x, lane));
        let addend = b.read(registers);
        if flag != Flag::NONE {
            let b = b.widened().read(registers);
            flag.set(
                registers,
                mask,
                ballot(|lane| (u64::from(shifted[lane]) + b[lane] + u64::from(carried(lane))) >> 32 != 0),
            );
        }
        result.write(
            registers,
            mask,
            lanes(|lane| shifted[lane].wrapping_add(addend[lane]).wrapping_add(carried(lane))),
        );
    }))
}

/// An integer type's width, and the bit to flip so that it compares as unsigned.
pub(super) fn ordering(d: &mut Decoder) -> (bool, u64) {
    let types =
        [("U32", (false, 0)), ("S32", (false, 1 << 31)), ("U64", (true, 0)), ("S64", (true, 1 << 63))];
    d.choice(&types).unwrap_or((false, 1 << 31))
}

/// `IMNMX`: the lesser where the predicate holds, and else the greater.
pub(super) fn extreme(d: &mut Decoder) -> Decoded<Step> {
    let (wide, sign) = ordering(d);
    let flags = [d.optional_flag(), d.optional_flag()];
    let operands = (d.result(wide)?, d.long(wide)?, d.long(wide)?, d.condition()?);
    if flags != [Flag::NONE; 2] || d.condition().is_some_and(|chained| chained != Condition::FALSE) {
        return None;
    }
    ternary(operands, move |a, b, lesser| if (a ^ sign < b ^ sign) == lesser { a } else { b })
}
