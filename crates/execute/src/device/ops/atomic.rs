//! Atomic operations, which lanes perform one after another.

use super::Step;
use super::convert::Number;
use super::load::space;
use super::packed::Integer;
use crate::device::number::{Format, Rounding};
use crate::device::registers::{Flag, Input, Lanes, Output, active, ballot, lanes};
use crate::device::run::{Intent, Places, Space};
use crate::device::sass::{Decoded, Decoder};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
    /// An arrival at an mbarrier, as sm_80 lays it out.
    Arrive,
}

/// An operation, and the type of its elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::device) struct Atomic {
    operation: Operation,
    number: Number,
}

impl Atomic {
    pub(super) const ARRIVE: Self =
        Self { operation: Operation::Arrive, number: Number::Integer(Integer { bits: 64, signed: false }) };

    pub(super) fn bytes(self) -> u32 {
        self.number.bits() / 8
    }

    /// Also returns how many elements a lane has.
    pub(super) fn decode(d: &mut Decoder) -> Decoded<(Self, u32)> {
        use Operation::*;
        d.ignore(&["FTZ", "RN", "32"]);
        let operation = d.choice(&[
            ("ADD", Add),
            ("MIN", Min),
            ("MAX", Max),
            ("INC", Increment),
            ("DEC", Decrement),
            ("AND", And),
            ("OR", Or),
            ("XOR", Xor),
            ("EXCH", Exchange),
            ("CAS", CompareAndSwap),
            ("CAST", CompareAndSwap),
            ("ARRIVE", Arrive),
        ])?;
        let typed = |name: &str| {
            let (name, count) = name.split_once('x').unwrap_or((name, "1"));
            let (name, count) = match name {
                "64" => ("U64", 1),
                "128" => ("U64", 2),
                _ => (name, count.parse().ok().filter(|count| [1, 2, 4, 8].contains(count))?),
            };
            Number::named(name)
                .filter(|number| (16..=128).contains(&(number.bits() * count)))
                .map(|number| (number, count))
        };
        let (number, count) = d.modifier(typed).unwrap_or((Number::Integer(Integer::U32), 1));
        (number.bits() >= 16).then_some((Self { operation, number }, count))
    }

    /// The same operation on another type.
    pub(super) fn on(self, type_name: &str) -> Self {
        Self { number: Number::named(type_name).unwrap_or(self.number), ..self }
    }

    #[inline(always)]
    fn element(self, old: u64, value: u64) -> u64 {
        let sign = match self.number {
            Number::Integer(integer) => u64::from(integer.signed) << (integer.bits - 1),
            _ => return self.float(old, value),
        };
        match self.operation {
            Operation::Add => old.wrapping_add(value),
            Operation::Min => (old ^ sign).min(value ^ sign) ^ sign,
            Operation::Max => (old ^ sign).max(value ^ sign) ^ sign,
            Operation::Increment if old >= value => 0,
            Operation::Increment => old + 1,
            Operation::Decrement if old == 0 || old > value => value,
            Operation::Decrement => old - 1,
            Operation::And => old & value,
            Operation::Or => old | value,
            Operation::Xor => old ^ value,
            Operation::Exchange | Operation::CompareAndSwap => value,
            // The high word counts up, and carries into the phase; the low word then reloads it.
            Operation::Arrive => match old.wrapping_add(1 << 32) {
                new if new >> 32 & 0x3fff_ffff == 0 => new | 1 << 62 | (old & 0x3fff_ffff) << 32,
                new => new,
            },
        }
    }

    fn float(self, old: u64, value: u64) -> u64 {
        let Number::Float(format) = self.number else {
            return (f64::from_bits(old) + f64::from_bits(value)).to_bits();
        };
        let flush = |bits| if format == Format::F32 { format.flush(bits) } else { bits };
        let [old, value] = [old, value].map(|bits| format.widen(flush(bits as u32)));
        let result = match self.operation {
            Operation::Add => old + value,
            operation => super::float::choose(old, value, operation == Operation::Min, false),
        };
        flush(format.narrow(result, Rounding::Nearest, false)).into()
    }

    /// Combines each element of `values` into `target`.
    #[inline(always)]
    pub fn combine(self, target: &mut [u8], values: &[u8]) {
        #[inline(always)]
        fn each<const BYTES: usize>(atomic: Atomic, target: &mut [u8], values: &[u8]) {
            for start in 0..target.len() / BYTES {
                let (place, mut old, mut value) = (start * BYTES..(start + 1) * BYTES, [0; 8], [0; 8]);
                old[..BYTES].copy_from_slice(&target[place.clone()]);
                value[..BYTES].copy_from_slice(&values[place.clone()]);
                let new = atomic.element(u64::from_le_bytes(old), u64::from_le_bytes(value));
                target[place].copy_from_slice(&new.to_le_bytes()[..BYTES]);
            }
        }
        match self.number.bits() {
            16 => each::<2>(self, target, values),
            32 => each::<4>(self, target, values),
            _ => each::<8>(self, target, values),
        }
    }
}

/// Up to 16 bytes for each lane, word by word.
type Words = [Lanes; 4];

/// Gives each lane its turn, and leaves what it found in `old`. Returns those whose comparison failed.
fn in_turn<const BYTES: usize>(
    atomic: Atomic,
    places: &Places,
    operands: &Words,
    compared: Option<&Words>,
    old: &mut Words,
) -> u32 {
    let mut failed = 0;
    for lane in active(places.lanes) {
        let of = |rows: &Words| -> [u8; 16] {
            bytemuck::cast([rows[0][lane], rows[1][lane], rows[2][lane], rows[3][lane]])
        };
        let (mut value, mut found) = (places.get::<[u8; BYTES]>(lane, 0), [0u32; 4]);
        bytemuck::bytes_of_mut(&mut found)[..BYTES].copy_from_slice(&value);
        (0..BYTES.div_ceil(4)).for_each(|word| old[word][lane] = found[word]);
        if compared.is_some_and(|compared| of(compared)[..BYTES] != value) {
            failed |= 1 << lane;
        } else if places.deferred {
            value.copy_from_slice(&of(operands)[..BYTES]);
        } else {
            atomic.combine(&mut value, &of(operands)[..BYTES]);
        }
        places.set(lane, 0, value);
    }
    failed
}

pub(super) fn decode(d: &mut Decoder) -> Decoded<Step> {
    let ((space, _), counts, spins) = (space(d), d.has("POPC"), d.has("SPIN"));
    let (mut atomic, count) = Atomic::decode(d)?;
    let (bytes, swaps) = (atomic.number.bits() * count / 8, atomic.operation == Operation::CompareAndSwap);
    let words = bytes.div_ceil(4) as usize;
    let flag = d.optional_flag();
    let mut results = d.destinations(words).unwrap_or_default();
    results.retain(|result| !result.is_none());
    let address = d.address(space.is_wide())?;
    let expected = if swaps { d.words(words)? } else { Vec::new() };
    let values =
        if counts || atomic.operation == Operation::Arrive { vec![d.constant(1)] } else { d.words(words)? };
    if counts {
        atomic.operation = Operation::Add;
    }
    // Shared memory has only these. For the rest a generic atomic reports failure, and code follows that loops.
    let in_shared = swaps
        || atomic.operation == Operation::Exchange
        || atomic.number.bits() == 32 && matches!(atomic.number, Number::Integer(_));
    let reports = space == Space::Generic && flag != Flag::NONE;
    let in_turn = match bytes {
        2 => in_turn::<2>,
        4 => in_turn::<4>,
        8 => in_turn::<8>,
        _ => in_turn::<16>,
    };
    let blind = results.is_empty() && !swaps;
    let intent = if blind { Intent::Write(Some(atomic)) } else { Intent::Update };
    Some(effect!(|context, mask| {
        let addresses = address.read(context.registers);
        let refuses = |lane: usize| match context.space_of(addresses.at(lane)) {
            Space::Local => true,
            space => space == Space::Shared && !in_shared,
        };
        let mut done = if reports { mask & !ballot(refuses) } else { mask };
        let (mut operands, mut compared, mut old) = ([[0; 32]; 4], [[0; 32]; 4], [[0; 32]; 4]);
        for (rows, sources) in [(&mut operands, &values), (&mut compared, &expected)] {
            for (word, source) in sources.iter().enumerate() {
                rows[word] = source.read(context.registers);
            }
        }
        let mut left = done;
        while left != 0 {
            let mut places = Places::NONE;
            context.locate(&mut places, space, &addresses, left, bytes, intent)?;
            let failed = in_turn(atomic, &places, &operands, swaps.then_some(&compared), &mut old);
            (left, done) = (left & !places.lanes, done & !(failed * u32::from(spins)));
        }
        context.record_access(mask, &addresses);
        if !blind {
            context.note_poll(mask, &addresses, &old[0]);
        }
        if spins {
            old = [lanes(|lane| done >> lane & 1), [0; 32], [0; 32], [0; 32]];
        }
        results.iter().zip(&old).for_each(|(result, values)| result.write(context.registers, mask, *values));
        flag.set(context.registers, mask, done);
        Ok(())
    }))
}
