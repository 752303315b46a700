//! The barriers in shared memory that count arrivals and bytes, from sm_90 on.

use super::atomic::Atomic;
use super::load::Width;
use super::{Step, nothing, rare};
use crate::device::address::Addresses;
use crate::device::fault::Stop;
use crate::device::registers::{Input, Lanes, Output, Source, active, ballot, first, lanes};
use crate::device::run::{Context, Intent, Places, Space};
use crate::device::sass::{Decoded, Decoder};

/// An mbarrier's word, laid out as compiled code makes and reads it. The counts are held negated.
#[derive(Clone, Copy)]
struct State(u64);

/// A field's first bit and width.
type Field = (u32, u32);
const EXPECTED: Field = (1, 20);
const BYTES: Field = (21, 22);
const PENDING: Field = (43, 20);

impl State {
    fn get(self, (shift, bits): Field) -> u64 {
        self.0 >> shift & ((1 << bits) - 1)
    }

    fn add(self, field @ (shift, bits): Field, amount: u32) -> Self {
        let sum = (self.get(field) + u64::from(amount)) & ((1 << bits) - 1);
        Self(self.0 ^ (self.get(field) ^ sum) << shift)
    }
}

/// What one lane does to a barrier.
#[derive(Clone, Copy, Default)]
pub(super) struct Arrival {
    arrivals: u32,
    /// Expected if positive, and complete if negative.
    bytes: i32,
    /// Whether later phases do without these arrivals.
    leaves: bool,
}

impl Arrival {
    pub fn completing(bytes: u32) -> Self {
        Self { bytes: (bytes as i32).wrapping_neg(), ..Self::default() }
    }

    /// Returns the word as it was.
    pub fn apply(self, context: &mut Context, lane: usize, address: u32) -> Result<u64, Stop> {
        let mut place = Places::NONE;
        context.locate(
            &mut place,
            Space::Cluster,
            &Addresses::short([address; 32]),
            1 << lane,
            8,
            Intent::Update,
        )?;
        let old = place.get(lane, 0);
        let mut new = State(old)
            .add(EXPECTED, self.arrivals * u32::from(self.leaves))
            .add(PENDING, self.arrivals)
            .add(BYTES, self.bytes as u32);
        if new.get(PENDING) == 0 && new.get(BYTES) == 0 {
            new = State(new.0 ^ 1 << 63).add(PENDING, new.get(EXPECTED) as u32);
        }
        place.set(lane, 0, new.0);
        Ok(old)
    }
}

fn record(context: &mut Context, mask: u32, addresses: &Addresses, values: &Lanes<u64>) {
    context.record(|trace, site| trace.mbarrier(site, mask, &addresses.long(), values));
}

pub(super) fn decode(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["TRANS64"]);
    let name = d.mnemonic;
    match name {
        "STAS" | "REDAS" => store(d),
        "ARRIVES" => after_copies(d),
        _ if d.has("ARRIVE") => arrive(d),
        _ if d.has("PHASECHK") => test(d),
        _ if d.has("EXCH") && d.has("64") => {
            let (result, address, value) = (d.result(true)?, d.address(false)?, d.long(true)?);
            rare(move |context, mask| {
                let (addresses, values) = (address.read(context.registers), value.read(context.registers));
                let mut place = Places::NONE;
                context.locate(&mut place, Space::Shared, &addresses, 1 << first(mask), 8, Intent::Update)?;
                result.write(context.registers, mask, [place.get(first(mask), 0); 32]);
                place.scatter(0, &values);
                record(context, mask, &addresses, &values);
                Ok(())
            })
        }
        _ if d.has("CCTL") => match d.address(false) {
            Some(address) => {
                d.ignore_rest();
                rare(move |context, mask| {
                    record(context, mask, &address.read(context.registers), &[0; 32]);
                    Ok(())
                })
            }
            None => nothing(d),
        },
        _ => None,
    }
}

fn arrive(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["RED"]);
    // Arrivals and bytes, each as a constant and a multiple of the operand.
    let forms = [
        ("A1T0", [1, 0, 0, 0]),
        ("ART0", [0, 1, 0, 0]),
        ("A0T1", [0, 0, 1, 0]),
        ("A0TR", [0, 0, 0, 1]),
        ("A0TX", [0, 0, 0, -1]),
    ];
    let ([a, b, c, e], leaves, with_mask) =
        (d.choice(&forms).unwrap_or([1, 0, 0, 1]), d.has("OPTOUT"), d.has("TMASK"));
    let (result, address, value) = (d.result(true)?, d.address(false)?, d.long(false)?);
    rare(move |context, mask| {
        let (addresses, values) = (address.read(context.registers), value.read(context.registers));
        let mut states = [0; 32];
        for lane in active(mask) {
            let amount = |constant: i32, factor: i32| {
                (values[lane] as i32).wrapping_mul(factor).wrapping_add(constant)
            };
            states[lane] = Arrival { arrivals: amount(a, b) as u32, bytes: amount(c, e), leaves }.apply(
                context,
                lane,
                addresses.low[lane],
            )?;
        }
        if with_mask {
            // The state before any of them arrived, and in the low word which lanes did.
            let peers = lanes(|own| mask & ballot(|lane| addresses.low[lane] == addresses.low[own]));
            states = lanes(|lane| states[first(peers[lane])] >> 32 << 32 | u64::from(peers[lane]));
        }
        result.write(context.registers, mask, states);
        record(context, mask, &addresses, &values);
        Ok(())
    })
}

fn test(d: &mut Decoder) -> Decoded<Step> {
    let (waits, flag, address, phase) = (d.has("TRYWAIT"), d.flag()?, d.address(false)?, d.long(false)?);
    rare(move |context, mask| {
        let (addresses, phases) = (address.read(context.registers), phase.read(context.registers));
        let mut places = Places::NONE;
        context.locate_shared(&mut places, &addresses, mask, 8, Intent::Read)?;
        let words = places.words(1);
        let over = mask & ballot(|lane| (words[lane] ^ phases[lane] as u32) >> 31 != 0);
        if over != mask {
            if waits && context.is_patient() {
                return Err(Stop::Wait);
            }
            context.note_poll(mask, &addresses, &words);
        }
        flag.set(context.registers, mask, over);
        record(context, mask, &addresses, &phases);
        Ok(())
    })
}

/// `ARRIVES`: the copies that it would wait for are already done.
fn after_copies(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["LDGSTSBAR", "64"]);
    let arrival = d.choice(&[
        ("ARVCNT", Arrival { arrivals: 1, ..Arrival::default() }),
        ("TRANSCNT", Arrival::completing(1)),
    ]);
    let (older, address) = (d.architecture < 90, d.address(false)?);
    rare(move |context, mask| {
        let addresses = address.read(context.registers);
        for lane in active(mask) {
            match arrival.filter(|_| !older) {
                Some(arrival) => drop(arrival.apply(context, lane, addresses.low[lane])?),
                None => context.write_bytes(
                    Space::Shared,
                    lane,
                    addresses.at(lane),
                    &[0; 8],
                    Some(Atomic::ARRIVE),
                )?,
            }
        }
        record(context, mask, &addresses, &[0; 32]);
        Ok(())
    })
}

/// `STAS` and `REDAS`. The high word of an address is the barrier that counts the bytes.
fn store(d: &mut Decoder) -> Decoded<Step> {
    let atomic = if d.mnemonic == "REDAS" { Some(Atomic::decode(d)?.0) } else { None };
    let bytes = atomic.map_or_else(|| Width::decode(d).bytes, Atomic::bytes);
    let (address, values): (_, Vec<Source>) = (d.address(true)?, d.words(bytes as usize / 4)?);
    rare(move |context, mask| {
        let addresses = address.read(context.registers);
        for lane in active(mask) {
            let data = Vec::from_iter(
                values.iter().flat_map(|value| value.at(context.registers, lane).to_le_bytes()),
            );
            context.write_bytes(Space::Cluster, lane, addresses.low[lane].into(), &data, atomic)?;
            Arrival::completing(bytes).apply(context, lane, addresses.high[lane])?;
        }
        record(context, mask, &addresses, &[0; 32]);
        Ok(())
    })
}
