//! Operations in which the lanes of a warp see each other's values.

use super::Step;
use crate::device::registers::{
    Condition, Destination, Input, Lanes, Output, Pair, Registers, RowNumber, Source, WideSource, active,
    ballot, first, has, lanes,
};
use crate::device::sass::{Decoded, Decoder};

/// What each lane brings to an exchange.
#[derive(Clone, Copy)]
enum Offer {
    Value(WideSource),
    Truth(Condition),
}

impl Offer {
    #[inline(always)]
    fn read(self, registers: &Registers) -> Lanes<u64> {
        match self {
            Self::Value(source) => source.read(registers),
            Self::Truth(condition) => {
                let mask = condition.mask(registers);
                lanes(|lane| has(mask, lane).into())
            }
        }
    }
}

/// Makes a step of `operation(registers, mask, members, offers)`. In a collective section the members may
/// be at different instructions, so each path sets its offers aside when they have all met.
fn exchange(
    d: &Decoder,
    offer: Offer,
    operation: impl Fn(&mut Registers, u32, u32, Lanes<u64>) + Send + Sync + 'static,
) -> Decoded<Step> {
    let Some(members) = d.collective else {
        return Some(compute!(|registers, mask| {
            let offers = offer.read(registers);
            operation(registers, mask, mask, offers)
        }));
    };
    let [low, high] = RowNumber::OFFERS;
    let aside = Pair { low: Destination::new(low, false), high: Destination::new(high, false) };
    Some(Step::Exchange(
        Box::new(move |registers, mask| {
            let members = members.at(registers, first(mask)) & registers.live;
            operation(registers, mask, members, WideSource::new(low, high).read(registers))
        }),
        Box::new(Box::new(move |registers, mask| aside.write(registers, mask, offer.read(registers)))),
    ))
}

pub(super) fn decode(d: &mut Decoder) -> Decoded<Step> {
    match d.mnemonic {
        "SHFL" => shuffle(d),
        "VOTE" | "VOTEU" => vote(d),
        "MATCH" => matching(d),
        "ELECT" => {
            d.ignore(&["IGNOREKILL"]);
            let (flag, leader) = (d.flag()?, d.destination()?);
            let (condition, members) = match d.condition() {
                Some(condition) => (condition, d.constant(!0)),
                None => (Condition::TRUE, d.integer()?),
            };
            exchange(d, Offer::Truth(condition), move |registers, mask, present, offers| {
                let candidates =
                    present & members.at(registers, first(mask)) & ballot(|lane| offers[lane] != 0);
                flag.set(registers, mask, candidates & candidates.wrapping_neg());
                leader.write(registers, mask, [first(candidates) as u32; 32]);
            })
        }
        "R2UR" => {
            d.ignore(&["BROADCAST"]);
            // The predicate marks the lanes whose value was not the one taken.
            let (keeps, previous) = (d.has("OR"), d.peek_condition().unwrap_or(Condition::FALSE));
            let (flag, result, source) = (d.optional_flag(), d.destination()?, d.integer()?);
            Some(compute!(|registers, mask| {
                let (values, kept) =
                    (source.read(registers), if keeps { previous.mask(registers) } else { 0 });
                let taken = values[first(mask)];
                flag.set(registers, mask, kept | ballot(|lane| values[lane] != taken));
                result.write(registers, mask, [taken; 32]);
            }))
        }
        _ => reduce(d),
    }
}

fn shuffle(d: &mut Decoder) -> Decoded<Step> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mode {
        Index,
        Up,
        Down,
        Butterfly,
    }
    let mode =
        d.choice(&[("IDX", Mode::Index), ("UP", Mode::Up), ("DOWN", Mode::Down), ("BFLY", Mode::Butterfly)])?;
    let (flag, result, value, index, bounds) =
        (d.flag()?, d.destination()?, d.long(false)?, d.integer()?, d.integer()?);
    exchange(
        d,
        Offer::Value(value),
        #[inline(always)]
        move |registers, mask, _, values| {
            let (index, bounds) = (index.read(registers), bounds.read(registers));
            // The lane to read, or 32 if that is out of the segment.
            let from = lanes(
                #[inline(always)]
                |lane| {
                    let (own, index, segment) =
                        (lane as i32, index[lane] as i32 & 31, bounds[lane] as i32 >> 8 & 31);
                    let limit = own & segment | bounds[lane] as i32 & 31 & !segment;
                    let from = match mode {
                        Mode::Index => own & segment | index & !segment,
                        Mode::Up => own - index,
                        Mode::Down => own + index,
                        Mode::Butterfly => own ^ index,
                    };
                    if if mode == Mode::Up { from >= limit } else { from <= limit } {
                        from as usize
                    } else {
                        32
                    }
                },
            );
            flag.set(registers, mask, ballot(|lane| from[lane] < 32));
            result.write(
                registers,
                mask,
                lanes(|lane| values[if from[lane] < 32 { from[lane] } else { lane }] as u32),
            );
        },
    )
}

fn vote(d: &mut Decoder) -> Decoded<Step> {
    let (any, all) = d.choice(&[("ANY", (true, false)), ("ALL", (false, true)), ("EQ", (false, false))])?;
    let (result, flag, condition) = (d.destination().unwrap_or(Destination::NONE), d.flag()?, d.condition()?);
    exchange(
        d,
        Offer::Truth(condition),
        #[inline(always)]
        move |registers, mask, members, offers| {
            let votes = members & ballot(|lane| offers[lane] != 0);
            let holds = if any { votes != 0 } else { votes == members || !all && votes == 0 };
            result.write(registers, mask, [votes; 32]);
            flag.set(registers, mask, if holds { !0 } else { 0 });
        },
    )
}

fn matching(d: &mut Decoder) -> Decoded<Step> {
    let (all, wide) = (d.choice(&[("ANY", false), ("ALL", true)])?, d.has("U64"));
    let (flag, result, value) = (d.optional_flag(), d.destination()?, d.long(wide)?);
    exchange(
        d,
        Offer::Value(value),
        #[inline(always)]
        move |registers, mask, members, values| {
            let mut peers = [0; 32];
            for own in active(mask) {
                let same = members & ballot(|lane| values[lane] == values[own]);
                peers[own] = if all && same != members { 0 } else { same };
            }
            result.write(registers, mask, peers);
            flag.set(registers, mask, ballot(|lane| peers[lane] != 0));
        },
    )
}

fn reduce(d: &mut Decoder) -> Decoded<Step> {
    let sign = if d.has("S32") { 1 << 31 } else { 0 };
    type Operation = fn(u32, u32) -> u32;
    let operations: [(_, Operation); 5] = [
        ("SUM", u32::wrapping_add),
        ("OR", |a, b| a | b),
        ("XOR", |a, b| a ^ b),
        ("MIN", u32::min),
        ("MAX", u32::max),
    ];
    let (operation, sign) = match d.choice(&operations[..3]) {
        Some(operation) => (operation, 0),
        None => (d.choice(&operations[3..]).unwrap_or(|a, b| a & b), sign),
    };
    d.ignore(&["AND"]);
    let (result, value): (_, Source) = (d.destination()?, d.integer()?);
    exchange(d, Offer::Value(value.widened()), move |registers, mask, members, values| {
        let total = active(members).map(|lane| values[lane] as u32 ^ sign).reduce(operation).unwrap_or(0);
        result.write(registers, mask, [total ^ sign; 32]);
    })
}
