//! Moves, logic, shifts and permutations.

use super::{Step, binary, copy, ternary, unary};
use crate::device::registers::{
    Condition, Destination, Flag, Input, Output, Registers, Source, ballot, has, lanes,
};
use crate::device::sass::{Decoded, Decoder};

pub(super) fn decode(name: &str, d: &mut Decoder) -> Decoded<Step> {
    match name {
        "MOV" | "MOV32I" => {
            let words = 1 + usize::from(d.has("64"));
            let step = copy(d.destinations(words)?, d.words(words)?);
            step.filter(|_| d.number().is_none_or(|quad_lanes| quad_lanes == 15))
        }
        "SEL" if d.has("64") => ternary(
            (d.result(true)?, d.long(true)?, d.long(true)?, d.condition()?),
            |a, b, p| if p { a } else { b },
        ),
        "SEL" => select((d.destination()?, d.integer()?, d.integer()?, d.condition()?)),
        "LOP3" => logic(d),
        "PLOP3" => predicate_logic(d),
        "SHF" => funnel_shift(d),
        "PRMT" => permute(d),
        "BMSK" => {
            let count = counter(d, 32);
            binary((d.destination()?, d.integer()?, d.integer()?), move |start, width| {
                (((1u64 << count(width)) - 1) << count(start)) as u32
            })
        }
        "SGXT" => {
            let (signed, count) = (!d.has("U32"), counter(d, 32));
            binary((d.destination()?, d.integer()?, d.integer()?), move |a, width| {
                let field = ((1u64 << count(width)) - 1) as u32;
                if signed && a & field & !(field >> 1) != 0 { a | !field } else { a & field }
            })
        }
        "BREV" => unary((d.destination()?, d.integer()?), u32::reverse_bits),
        "POPC" => unary((d.destination()?, d.integer()?), u32::count_ones),
        "FLO" => {
            let (signed, as_shift) = (!d.has("U32"), d.has("SH"));
            unary((d.destination()?, d.integer()?), move |a| {
                match if signed && a >> 31 != 0 { !a } else { a } {
                    0 => !0,
                    a if as_shift => a.leading_zeros(),
                    a => a.ilog2(),
                }
            })
        }
        "P2R" | "P2UR" => predicates_to_register(d),
        _ => register_to_predicates(d),
    }
}

pub(super) fn select(operands: (Destination, Source, Source, Condition)) -> Decoded<Step> {
    ternary(operands, |a, b, p| if p { a } else { b })
}

/// Clamps a count of bits to `most`, or with `.W` wraps it.
fn counter(d: &mut Decoder, most: u32) -> impl Fn(u32) -> u32 + Copy + use<> {
    let kept = if d.has("W") { most - 1 } else { !0 };
    move |count| (count & kept).min(most)
}

/// A truth table, with each of its eight rows spread over a word.
#[derive(Clone, Copy)]
struct Table([u32; 8]);

impl Table {
    fn new(rows: u64) -> Self {
        Self(std::array::from_fn(|row| (rows as u32 >> row & 1).wrapping_neg()))
    }

    #[inline(always)]
    fn apply(&self, a: u32, b: u32, c: u32) -> u32 {
        let pick = |by: u32, clear: u32, set: u32| clear ^ (clear ^ set) & by;
        let half = |row: usize| {
            pick(b, pick(c, self.0[row], self.0[row + 1]), pick(c, self.0[row + 2], self.0[row + 3]))
        };
        pick(a, half(0), half(4))
    }
}

fn logic(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["LUT"]);
    let both = d.has("PAND");
    let (flag, result, a, b, c) =
        (d.optional_flag(), d.destination()?, d.integer()?, d.integer()?, d.integer()?);
    let (table, other) = (Table::new(d.number()?), d.condition()?);
    Some(compute!(|registers, mask| {
        let (a, b, c) = (a.read(registers), b.read(registers), c.read(registers));
        let values = lanes(|lane| table.apply(a[lane], b[lane], c[lane]));
        result.write(registers, mask, values);
        if flag != Flag::NONE {
            let (any, other) = (ballot(|lane| values[lane] != 0), other.mask(registers));
            flag.set(registers, mask, if both { any & other } else { any | other });
        }
    }))
}

/// An input of `PLOP3`.
#[derive(Clone, Copy)]
enum Truth {
    Predicate(Condition),
    Sign(Source),
}

impl Truth {
    fn decode(d: &mut Decoder) -> Decoded<Self> {
        let sign = |d: &mut Decoder| {
            d.suffixed(0).filter(|found| found.1 == "SIGN").map(|found| Self::Sign(found.0))
        };
        d.condition().map(Self::Predicate).or_else(|| sign(d))
    }

    fn mask(self, registers: &Registers) -> u32 {
        match self {
            Self::Predicate(condition) => condition.mask(registers),
            Self::Sign(source) => ballot(|lane| source.at(registers, lane) >> 31 != 0),
        }
    }
}

fn predicate_logic(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["LUT"]);
    let (flags, inputs) = ([d.flag()?, d.flag()?], [Truth::decode(d)?, Truth::decode(d)?, Truth::decode(d)?]);
    let tables = [Table::new(d.number()?), Table::new(d.number()?)];
    Some(Step::Compute(Box::new(move |registers, mask| {
        let [a, b, c] = inputs.map(|input| input.mask(registers));
        flags.iter().zip(&tables).for_each(|(flag, table)| flag.set(registers, mask, table.apply(a, b, c)));
    })))
}

fn funnel_shift(d: &mut Decoder) -> Decoded<Step> {
    let left = d.choice(&[("L", true), ("R", false)])?;
    let (bits, signed) =
        d.choice(&[("U32", (32, false)), ("S32", (32, true)), ("U64", (64, false)), ("S64", (64, true))])?;
    let (word, count) = (if d.has("HI") { 32 } else { 0 }, counter(d, bits));
    let operands = (d.destination()?, d.integer()?, d.integer()?, d.integer()?);
    let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    if left {
        ternary(operands, move |low, by, high| (pair(low, high).unbounded_shl(count(by)) >> word) as u32)
    } else if signed {
        ternary(operands, move |low, by, high| (pair(low, high) as i64 >> count(by).min(63) >> word) as u32)
    } else {
        ternary(operands, move |low, by, high| (pair(low, high).unbounded_shr(count(by)) >> word) as u32)
    }
}

fn permute(d: &mut Decoder) -> Decoded<Step> {
    // A mode is four selectors, of which the operand picks one.
    let mode = d.choice(&[
        ("F4E", 0x6543_5432_4321_3210u64),
        ("B4E", 0x0123_7012_6701_5670),
        ("RC8", 0x3333_2222_1111_0000),
        ("ECL", 0x3333_3222_3211_3210),
        ("ECR", 0x3210_2210_1110_0000),
        ("RC16", 0x3232_1010_3232_1010),
    ]);
    ternary(
        (d.destination()?, d.integer()?, d.integer()?, d.integer()?),
        #[inline(always)]
        move |low, selector, high| {
            let selector = mode.map_or(selector, |selectors| (selectors >> (16 * (selector & 3))) as u32);
            let byte = |place: u32| {
                let pick = selector >> (4 * place);
                let byte = (if pick & 4 == 0 { low } else { high }) >> (8 * (pick & 3)) & 255;
                (if pick & 8 == 0 { byte } else { (byte >> 7) * 255 }) << (8 * place)
            };
            byte(0) | byte(1) | byte(2) | byte(3)
        },
    )
}

fn byte_shift(name: &str) -> Option<u32> {
    ["B0", "B1", "B2", "B3"].iter().position(|byte| *byte == name).map(|byte| 8 * byte as u32)
}

/// `PR` or `UPR`: whether the predicates are the uniform ones.
fn predicate_file(d: &mut Decoder) -> Decoded<bool> {
    d.word().filter(|name| name.ends_with("PR")).map(|name| name == "UPR")
}

fn predicates_to_register(d: &mut Decoder) -> Decoded<Step> {
    let shift = d.modifier(byte_shift).unwrap_or(0);
    let (result, uniform, rest, chosen) = (d.destination()?, predicate_file(d)?, d.integer()?, d.integer()?);
    Some(compute!(|registers, mask| {
        let (mut values, chosen) = (rest.read(registers), chosen.at(registers, 0));
        for number in (0..7).filter(|number| chosen >> number & 1 != 0) {
            let (set, bit) =
                (Condition::new(uniform, number, false).mask(registers), shift + u32::from(number));
            values = lanes(|lane| values[lane] & !(1 << bit) | u32::from(has(set, lane)) << bit);
        }
        result.write(registers, mask, values);
    }))
}

fn register_to_predicates(d: &mut Decoder) -> Decoded<Step> {
    let (uniform, (source, suffix)) = (predicate_file(d)?, d.suffixed(0)?);
    let shift = if suffix.is_empty() { 0 } else { byte_shift(suffix)? };
    let chosen = if d.remaining() > 0 { d.integer()? } else { d.constant(0xff) };
    Some(compute!(|registers, mask| {
        let (values, chosen) = (source.read(registers), chosen.at(registers, 0));
        for number in (0..7).filter(|number| chosen >> number & 1 != 0) {
            let set = ballot(|lane| values[lane] >> (shift + u32::from(number)) & 1 != 0);
            Flag::new(uniform, number).set(registers, mask, set);
        }
    }))
}
