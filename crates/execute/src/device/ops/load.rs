//! Loads and stores.

use super::packed::Integer;
use super::{Step, copy, rare};
use crate::device::address::Addresses;
use crate::device::registers::{Condition, Destination, Input, Output, active, ballot, lanes};
use crate::device::run::{Intent, Places, Space};
use crate::device::sass::{Decoded, Decoder};

/// Modifiers that only steer caches, or order accesses that are in order here anyway.
const HINTS: [&str; 21] = [
    "E", "U", "SM", "CTA", "GPU", "SYS", "VC", "CONSTANT", "PRIVATE", "MMIO", "EF", "EL", "LU", "EU", "NA",
    "BYPASS", "LTC64B", "LTC128B", "LTC256B", "ENL2", "ACCESS",
];

/// How much each lane moves.
#[derive(Clone, Copy)]
pub(super) struct Width {
    pub bytes: u32,
    /// The type of what is less than a word.
    part: Integer,
}

impl Width {
    pub fn decode(d: &mut Decoder) -> Self {
        let part = d
            .modifier(|name| Integer::named(name).filter(|part| [8, 16].contains(&part.bits)))
            .unwrap_or(Integer::U32);
        Self {
            bytes: d.choice(&[("32", 4), ("64", 8), ("128", 16), ("256", 32)]).unwrap_or(part.bits / 8),
            part,
        }
    }

    pub fn words(self) -> usize {
        self.bytes.div_ceil(4) as usize
    }

    #[inline(always)]
    pub fn extend(self, word: u32) -> u32 {
        self.part.value(word) as u32
    }

    /// Its registers, which for 256 bits are named in two halves.
    fn registers<T>(self, mut take: impl FnMut(usize) -> Decoded<Vec<T>>) -> Decoded<Vec<T>> {
        let mut all = take(self.words().min(4))?;
        if self.bytes == 32 {
            all.extend(take(4)?);
        }
        Some(all)
    }
}

/// Takes what an access says about its space, and whether it may see another thread's write in a loop.
pub(super) fn space(d: &mut Decoder) -> (Space, bool) {
    let space = match d.mnemonic {
        "LDG" | "STG" | "ATOMG" | "REDG" | "LDGSTS" => Space::Global,
        "LDS" | "STS" | "ATOMS" | "LDSM" | "STSM" => Space::Shared,
        "LDL" | "STL" => Space::Local,
        _ => Space::Generic,
    };
    d.ignore(&HINTS);
    (space, d.has("STRONG") || d.may_poll && space == Space::Shared)
}

pub(super) fn load(d: &mut Decoder) -> Decoded<Step> {
    let ((space, polls), width) = (space(d), Width::decode(d));
    let (mut results, address) =
        (width.registers(|count| d.destinations(count))?, d.address(space.is_wide())?);
    if width.bytes == 32 {
        // A load names the upper half first.
        results.rotate_left(4);
    }
    let condition = d.condition().unwrap_or(Condition::TRUE);
    Some(effect!(|context, mask| {
        let (addresses, mut left) =
            (address.read(context.registers), mask & condition.mask(context.registers));
        for result in results.iter().filter(|_| left != mask) {
            result.write(context.registers, mask & !left, [0; 32]);
        }
        while left != 0 {
            let mut places = Places::NONE;
            context.locate(&mut places, space, &addresses, left, width.bytes, Intent::Read)?;
            left &= !places.lanes;
            let (quads, words) = results.as_chunks::<4>();
            for (index, quad) in quads.iter().enumerate() {
                let values = places.quads(index);
                for word in 0..4 {
                    quad[word].write(context.registers, places.lanes, values[word]);
                }
            }
            for (word, result) in words.iter().enumerate() {
                let values = match width.bytes {
                    1 => lanes(|lane| width.extend(places.get::<u8>(lane, 0).into())),
                    2 => lanes(|lane| width.extend(places.get::<u16>(lane, 0).into())),
                    _ => places.words(word),
                };
                result.write(context.registers, places.lanes, values);
            }
        }
        context.record_access(mask, &addresses);
        if polls {
            let values = results[0].source().read(context.registers);
            context.note_poll(mask, &addresses, &values);
        }
        Ok(())
    }))
}

pub(super) fn store(d: &mut Decoder) -> Decoded<Step> {
    let ((space, _), width) = (space(d), Width::decode(d));
    let (address, values) = (d.address(space.is_wide())?, width.registers(|count| d.words(count))?);
    Some(effect!(|context, mask| {
        let (addresses, mut left) = (address.read(context.registers), mask);
        while left != 0 {
            let mut places = Places::NONE;
            context.locate(&mut places, space, &addresses, left, width.bytes, Intent::Write(None))?;
            left &= !places.lanes;
            for (word, source) in values.iter().enumerate() {
                let values = source.read(context.registers);
                match width.bytes {
                    1 => places.scatter(0, &lanes(|lane| values[lane] as u8)),
                    2 => places.scatter(0, &lanes(|lane| values[lane] as u16)),
                    _ => places.scatter(word, &values),
                }
            }
        }
        context.record_access(mask, &addresses);
        Ok(())
    }))
}

/// `LDC` and its uniform twins. What lies outside a bank reads as zero.
pub(super) fn constant(d: &mut Decoder) -> Decoded<Step> {
    let width = Width::decode(d);
    let (results, (bank, address)) = (d.destinations(width.words())?, d.bank_address()?);
    let fixed = address.fixed().filter(|_| width.bytes >= 4);
    if let Some(offset) = fixed.filter(|_| d.mnemonic == "ULDC") {
        let words = (0..width.words() as u32).map(|word| d.bank_word(bank, offset.wrapping_add(4 * word)));
        return copy(results, words.collect());
    }
    Some(effect!(|context, mask| {
        let offsets = address.read(context.registers).low;
        context.record(|trace, site| trace.constant(site, mask, bank, &offsets));
        let same = ballot(|lane| offsets[lane] == offsets[0]) == !0;
        for (word, result) in (0..).zip(&results) {
            let value = |lane: usize| {
                width.extend(context.kernel.constant(bank, offsets[lane].wrapping_add(4 * word)))
            };
            let values = if same { [value(0); 32] } else { lanes(value) };
            result.write(context.registers, mask, values);
        }
        Ok(())
    }))
}

/// `LDGSTS`. A lane whose predicate is false writes zeros; with `.ZFILL`, the low bits of its address say
/// how many of the last bytes are zeros.
pub(super) fn copy_to_shared(d: &mut Decoder) -> Decoded<Step> {
    let (_, width, partial) = (space(d), Width::decode(d), d.has("ZFILL"));
    let (to, from, condition) =
        (d.address(false)?, d.address(true)?, d.condition().unwrap_or(Condition::TRUE));
    let (bytes, unread) = (width.bytes as usize, if partial { width.bytes - 1 } else { 0 });
    (4..=16).contains(&bytes).then_some(effect!(|context, mask| {
        let (given, reading) = (from.read(context.registers), mask & condition.mask(context.registers));
        let addresses = Addresses { low: lanes(|lane| given.low[lane] & !unread), ..given };
        let entire = ballot(|lane| given.low[lane] & unread == 0);
        let (mut data, mut left) = ([[0u32; 4]; 32], reading & entire);
        while left != 0 {
            let mut sources = Places::NONE;
            context.locate(&mut sources, Space::Global, &addresses, left, width.bytes, Intent::Read)?;
            left &= !sources.lanes;
            for lane in active(sources.lanes) {
                (0..bytes / 4).for_each(|word| data[lane][word] = sources.get(lane, word));
            }
        }
        for lane in active(reading & !entire) {
            let into =
                &mut bytemuck::bytes_of_mut(&mut data[lane])[..bytes - (given.low[lane] & unread) as usize];
            context.read_bytes(Space::Global, lane, addresses.at(lane), into)?;
        }
        let mut places = Places::NONE;
        context.locate_shared(
            &mut places,
            &to.read(context.registers),
            mask,
            width.bytes,
            Intent::Write(None),
        )?;
        for lane in active(mask) {
            (0..bytes / 4).for_each(|word| places.set(lane, word, data[lane][word]));
        }
        context.record_access(mask, &addresses);
        Ok(())
    }))
}

/// `QSPC`: whether a generic address is in a space.
pub(super) fn query_space(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["E"]);
    let wanted =
        d.choice(&[("G", Space::Global), ("L", Space::Local), ("S", Space::Shared), ("D", Space::Cluster)])?;
    let (flag, _, address) =
        (d.flag()?, d.destination().filter(|result| Destination::is_none(*result))?, d.address(true)?);
    rare(move |context, mask| {
        let spaces = address.read(context.registers).long().map(|address| context.space_of(address));
        let inside = ballot(|lane| {
            spaces[lane] == wanted || (spaces[lane], wanted) == (Space::Shared, Space::Cluster)
        });
        flag.set(context.registers, mask, inside);
        Ok(())
    })
}
