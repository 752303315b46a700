//! The part of an instruction line that changes: addresses, register values and bulk copies.

use super::cursor::Cursor;
use warpclock_trace::build::{Bulk, Known, Lanes, Needs, Recorder, Steps, Topic};

/// A line ends in at most this many immediates.
const IMMEDIATES: usize = 2;

#[derive(Default)]
pub(super) struct OperandParser {
    pub lanes: Lanes,
    /// The addresses of a bulk copy, or the values of a barrier's registers.
    elements: Vec<u64>,
}

/// The address mode and the first address. The oldest tracers list every address, with no mode.
#[inline(always)]
fn first_address(text: &mut Cursor) -> Result<(u8, u64), String> {
    text.skip_blanks();
    let mode = match text.0 {
        [digit @ b'0'..=b'2', b' ' | b'\t', rest @ ..] => {
            text.0 = rest;
            digit - b'0'
        }
        [b'0', b'x' | b'X', ..] => 0,
        _ => return Err(text.expected("an address mode (0, 1 or 2)")),
    };
    Ok((mode, text.need(Cursor::address, "an address")?))
}

/// The values of each register in each lane, if the line has them.
fn values(mut text: Cursor) -> impl Iterator<Item = Result<[u64; 32], String>> {
    while text.signed().is_some() {}
    let has_values = text.word() == b"Val";
    let register = |text: &mut Cursor, count| {
        let mut lanes = [text.need(Cursor::hex, "a register value")?; 32];
        match count {
            1 => {}
            32 => (1..32)
                .try_for_each(|i| text.need(Cursor::hex, "32 register values").map(|v| lanes[i] = v))?,
            _ => return Err(format!("a register has 1 value or 32, not {count}")),
        }
        Ok(lanes)
    };
    std::iter::from_fn(move || text.decimal().filter(|_| has_values).map(|count| register(&mut text, count)))
}

/// Reads the addresses after the first.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn addresses(lanes: &mut Lanes, mode: u8, base: u64, mask: u32, text: &mut Cursor) -> Result<(), String> {
    let filled = match mode {
        0 => {
            let mut first = Some(base);
            lanes.list(mask, || first.take().or_else(|| text.address()))
        }
        1 => text.signed().and_then(|stride| lanes.fill(mask, base, || Some(stride))),
        _ => {
            let steps = mask.count_ones() as usize - 1;
            (text.signed_list(steps, lanes.stepping(mask, base)) == steps).then_some(())
        }
    };
    filled.ok_or_else(|| text.expected(&format!("the addresses of {} active lanes", mask.count_ones())))
}

/// Records an access, and moves `text` to the next line.
#[inline(always)]
fn access(known: &Known, mask: u32, text: &mut Cursor, recorder: &mut Recorder) -> Result<(), String> {
    let (mode, base) = first_address(text)?;
    let (mut rest, mut surplus) = (*text, false);
    let steps = match text.short_line() {
        Some(word) => Steps::short(1 + mode, word),
        None => Steps::long(1 + mode, text.line()),
    };
    recorder.access_by_steps(
        known,
        mask,
        base,
        steps,
        #[inline(always)]
        |lanes| {
            addresses(lanes, mode, base, mask, &mut rest)?;
            surplus = rest.address().is_some() || rest.signed_list(IMMEDIATES + 1, drop) > IMMEDIATES;
            Ok::<_, String>(mode != 0 && !surplus)
        },
    )?;
    if surplus {
        recorder.doubt(Topic::SurplusAddresses);
    }
    Ok(())
}

impl OperandParser {
    /// Records an executed instruction, from the rest of its line, and moves `text` to the next.
    #[inline(always)]
    pub fn parse(
        &mut self,
        known: &Known,
        needs: Needs,
        mask: u32,
        text: &mut Cursor,
        recorder: &mut Recorder,
    ) -> Result<(), String> {
        match needs {
            Needs::Addresses if mask != 0 => access(known, mask, text, recorder),
            _ => self.other(known, needs, mask, &mut Cursor(text.line()), recorder),
        }
    }

    /// For the rest of an access's line: its first address and what follows that, unless its other addresses are
    /// written in full. Those are left in `lanes`.
    pub fn moving<'t>(&mut self, mask: u32, mut text: Cursor<'t>) -> Option<(u64, Cursor<'t>)> {
        let (mode, base) = first_address(&mut text).ok().filter(|(mode, _)| *mode != 0 && mask != 0)?;
        addresses(&mut self.lanes, mode, base, mask, &mut { text }).ok().map(|()| (base, text))
    }

    fn other(
        &mut self,
        known: &Known,
        needs: Needs,
        mask: u32,
        text: &mut Cursor,
        recorder: &mut Recorder,
    ) -> Result<(), String> {
        match if mask == 0 { Needs::Nothing } else { needs } {
            Needs::Nothing | Needs::Addresses => recorder.plain(known, mask),
            Needs::Barrier => {
                self.elements.clear();
                for lanes in values(*text) {
                    self.elements.push(lanes?[mask.trailing_zeros() as usize]);
                }
                recorder.traced_barrier(known, mask, &self.elements);
            }
            Needs::Mbarrier(register) => {
                let (mode, base) = first_address(text)?;
                addresses(&mut self.lanes, mode, base, mask, text)?;
                match values(*text).take(register + 1).try_fold(None, |_, lanes| lanes.map(Some))? {
                    Some(values) => recorder.mbarrier(known, mask, &self.lanes.addresses, &values),
                    None => recorder.undescribed(known, mask, Some(&self.lanes.addresses)),
                }
            }
            Needs::Bulk => self.bulk(known, mask, *text, recorder)?,
        }
        Ok(())
    }

    fn bulk(
        &mut self,
        known: &Known,
        mask: u32,
        mut text: Cursor,
        recorder: &mut Recorder,
    ) -> Result<(), String> {
        let piece_bytes = text.need(Cursor::decimal, "the size of an element")?;
        let Some(mbarrier) = text.address() else {
            // Tracers before version 6 know nothing of bulk copies.
            recorder.undescribed(known, mask, None);
            return Ok(());
        };
        let multicast = match text.need(Cursor::decimal, "the multicast flag")? {
            0 => None,
            _ => Some(text.need(Cursor::address, "the multicast mask")? as u16),
        };
        let bytes = text.need(Cursor::small, "the bytes copied")?;
        let some_outside = text.need(Cursor::decimal, "the bytes out of bounds")? > 0;
        let mode =
            text.need(|text| text.decimal().filter(|mode| (3..=4).contains(mode)), "address mode 3 or 4")?;
        let base = if mode == 4 { Some(text.need(Cursor::address, "an address")?) } else { None };
        let pattern =
            base.filter(|&base| base != 0).map(|base| (base, Steps::long(some_outside.into(), text.0)));
        let bulk = Bulk { mbarrier: mbarrier as u32, multicast, bytes, piece_bytes, pieces: &[] };
        recorder.bulk_by_steps(known, mask, bulk, pattern, || self.bulk_elements(base, some_outside, text))
    }

    /// Reads the elements' addresses: steps from `base`, or else a list. Those out of bounds may be counted, but are
    /// never listed.
    fn bulk_elements(
        &mut self,
        base: Option<u64>,
        some_outside: bool,
        mut text: Cursor,
    ) -> Result<&[u64], String> {
        self.elements.clear();
        let count = text.need(Cursor::decimal, "the number of elements")? as usize;
        match base {
            None => self.elements.extend(std::iter::from_fn(|| text.address()).take(count)),
            Some(0) => {}
            Some(mut address) => {
                self.elements.push(address);
                text.signed_list(usize::MAX, |step| {
                    address = address.wrapping_add_signed(step);
                    self.elements.push(address);
                });
                let immediates = if some_outside { IMMEDIATES } else { 1 };
                self.elements.truncate(count.min(self.elements.len().saturating_sub(immediates).max(1)));
            }
        }
        Ok(&self.elements)
    }
}
