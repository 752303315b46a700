//! Comparisons, and how their results join a predicate.

use super::Step;
use super::integer::ordering;
use crate::device::number::{Format, prefers};
use crate::device::registers::{Condition, Flag, Input, Lanes, Output, Registers, ballot, has, lanes};
use crate::device::sass::{Decoded, Decoder};

/// The outcomes for which a comparison holds.
#[derive(Clone, Copy)]
pub(super) struct Relation {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

impl Relation {
    pub fn named(name: &str) -> Option<Self> {
        // A name's position is its set of outcomes.
        const NAMES: [&str; 16] = [
            "F", "LT", "EQ", "LE", "GT", "NE", "GE", "NUM", "NAN", "LTU", "EQU", "LEU", "GTU", "NEU", "GEU",
            "T",
        ];
        let set = NAMES.iter().position(|known| *known == name)?;
        Some(Self { less: set & 1 != 0, equal: set & 2 != 0, greater: set & 4 != 0, unordered: set & 8 != 0 })
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd + Copy>(self, a: &Lanes<T>, b: &Lanes<T>) -> u32 {
        let word = |outcome: bool| u32::from(outcome).wrapping_neg();
        let (less, greater) = (ballot(|lane| a[lane] < b[lane]), ballot(|lane| a[lane] > b[lane]));
        let equal = ballot(|lane| a[lane] == b[lane]);
        let ordered = less & word(self.less) | equal & word(self.equal) | greater & word(self.greater);
        ordered | !(less | equal | greater) & word(self.unordered)
    }
}

#[derive(Clone, Copy)]
enum Logic {
    And,
    Or,
    Xor,
}

/// The predicate that a result is combined with.
#[derive(Clone, Copy)]
pub(super) struct Join(Logic, Condition);

impl Join {
    pub fn decode(d: &mut Decoder) -> Decoded<Self> {
        Some(Self(d.choice(&[("AND", Logic::And), ("OR", Logic::Or), ("XOR", Logic::Xor)])?, d.condition()?))
    }

    #[inline(always)]
    pub fn apply(self, registers: &Registers, result: u32) -> u32 {
        let other = self.1.mask(registers);
        match self.0 {
            Logic::And => result & other,
            Logic::Or => result | other,
            Logic::Xor => result ^ other,
        }
    }

    #[inline(always)]
    pub fn set(self, registers: &mut Registers, mask: u32, flags: [Flag; 2], results: [u32; 2]) {
        let (first, second) = (self.apply(registers, results[0]), self.apply(registers, results[1]));
        flags[0].set(registers, mask, first);
        flags[1].set(registers, mask, second);
    }
}

pub(super) fn decode(name: &str, d: &mut Decoder) -> Decoded<Step> {
    match name {
        "ISETP" => integers(d),
        "DSETP" => doubles(d),
        _ => singles(name == "FSET", d),
    }
}

fn integers(d: &mut Decoder) -> Decoded<Step> {
    let (relation, (wide, sign), flags) = (d.modifier(Relation::named)?, ordering(d), [d.flag()?, d.flag()?]);
    if wide {
        let (a, b, join) = (d.long(true)?, d.long(true)?, Join::decode(d)?);
        return Some(compute!(|registers, mask| {
            let (a, b) = (a.read(registers), b.read(registers));
            let holds = relation.holds(&lanes(|lane| a[lane] ^ sign), &lanes(|lane| b[lane] ^ sign));
            join.set(registers, mask, flags, [holds, !holds]);
        }));
    }
    let (a, b, join, sign) = (d.integer()?, d.integer()?, Join::decode(d)?, sign as u32);
    // `.EX` compares high words, and where they are equal takes the low words' result.
    let low = if d.has("EX") { Some(d.condition()?) } else { None };
    Some(compute!(|registers, mask| {
        let (a, b) = (a.read(registers), b.read(registers));
        let mut holds = relation.holds(&lanes(|lane| a[lane] ^ sign), &lanes(|lane| b[lane] ^ sign));
        if let Some(low) = low {
            let equal = ballot(|lane| a[lane] == b[lane]);
            holds = holds & !equal | low.mask(registers) & equal;
        }
        join.set(registers, mask, flags, [holds, !holds]);
    }))
}

fn singles(to_register: bool, d: &mut Decoder) -> Decoded<Step> {
    let (relation, flushes, truth) =
        (d.modifier(Relation::named)?, d.has("FTZ"), if d.has("BF") { 1f32.to_bits() } else { !0 });
    let (result, flags) =
        if to_register { (Some(d.destination()?), [Flag::NONE; 2]) } else { (None, [d.flag()?, d.flag()?]) };
    let (a, b, join) = (d.float()?, d.float()?, Join::decode(d)?);
    Some(compute!(|registers, mask| {
        let (a, b) = (a.read(registers), b.read(registers));
        let value = |bits| f32::from_bits(if flushes { Format::F32.flush(bits) } else { bits });
        let holds = relation.holds(&lanes(|lane| value(a[lane])), &lanes(|lane| value(b[lane])));
        if let Some(result) = result {
            let holds = join.apply(registers, holds);
            result.write(registers, mask, lanes(|lane| if has(holds, lane) { truth } else { 0 }));
        }
        join.set(registers, mask, flags, [holds, !holds]);
    }))
}

fn doubles(d: &mut Decoder) -> Decoded<Step> {
    let lesser = d.choice(&[("MIN", true), ("MAX", false)]);
    let relation = if lesser.is_some() { None } else { Some(d.modifier(Relation::named)?) };
    let (flags, a, b, join) = ([d.flag()?, d.flag()?], d.double()?, d.double()?, Join::decode(d)?);
    Some(compute!(|registers, mask| {
        let (a, b) = (a.read(registers), b.read(registers));
        let (a, b) = (lanes(|lane| f64::from_bits(a[lane])), lanes(|lane| f64::from_bits(b[lane])));
        let results = match relation {
            Some(relation) => {
                let holds = relation.holds(&a, &b);
                [holds, !holds]
            }
            // Whether to keep the first, and whether neither is a number.
            None => [
                ballot(|lane| prefers(a[lane], b[lane], lesser == Some(true))),
                ballot(|lane| a[lane].is_nan() & b[lane].is_nan()),
            ],
        };
        join.set(registers, mask, flags, results);
    }))
}
