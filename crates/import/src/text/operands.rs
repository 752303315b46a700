//! The part of an instruction line that changes: addresses, register values and bulk copies.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::cursor::Cursor;
use crate::batch::Batch;
use crate::coalesce::{Coalescer, Windows, coalesce_bulk};
use crate::lanes::Lanes;
use crate::notes::Topic;
use crate::rule::Rule;
use crate::sync::{MbarrierRule, shared_address};
use warpclock_trace::isa::Transfer;
use warpclock_trace::stream::{BulkOperand, LINE_BYTES};
use warpclock_trace::{Operand, Shape};

/// Address patterns remembered, and the longest text of one.
const PATTERNS: usize = 1024;
const PATTERN_BYTES: usize = 400;
/// A line ends in at most this many immediates.
const IMMEDIATES: usize = 2;

/// What an access's steps from lane to lane coalesced to. Most accesses repeat one from another base.
#[derive(Default, Clone)]
struct Pattern {
    /// The coalescer, the mask, the address mode, and the base's offset in its line.
    key: Option<u64>,
    steps: Vec<u8>,
    /// With line numbers counted from the base's.
    operands: Vec<Operand>,
}

#[inline(always)]
fn shifted(operand: &Operand, lines: u64) -> Operand {
    let mut operand = *operand;
    if let Operand::Line(_, line) = &mut operand {
        line.number = line.number.wrapping_add(lines);
    }
    operand
}

pub(super) struct OperandParser {
    windows: Windows,
    lanes: Lanes,
    patterns: Vec<Pattern>,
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

/// The value of register `index` in each lane, if the line has values.
fn values(mut text: Cursor, index: usize) -> Result<Option<[u64; 32]>, String> {
    while text.signed().is_some() {}
    let mut found = None;
    if text.word() == b"Val" {
        for _ in 0..=index {
            let Some(count) = text.decimal() else { break };
            let lanes = found.insert([text.need(Cursor::hex, "a register value")?; 32]);
            match count {
                1 => {}
                32 => (1..32)
                    .try_for_each(|i| text.need(Cursor::hex, "32 register values").map(|v| lanes[i] = v))?,
                _ => return Err(format!("a register has 1 value or 32, not {count}")),
            }
        }
    }
    Ok(found)
}

impl OperandParser {
    pub fn new(windows: Windows) -> Self {
        Self {
            windows,
            lanes: Lanes::default(),
            patterns: vec![Pattern::default(); PATTERNS],
            elements: Vec::new(),
        }
    }

    /// Appends the operands of an executed instruction, from the rest of its line, in which `text` stays.
    #[inline]
    pub fn parse(
        &mut self,
        rule: &Rule,
        mask: u32,
        text: &mut Cursor,
        batch: &mut Batch,
    ) -> Result<(), String> {
        match *rule {
            Rule::Fixed(operand) => batch.operands.extend(operand),
            Rule::Access(coalescer) => self.access(coalescer, mask, text, batch)?,
            Rule::Barrier(rule) => {
                let value = values(*text, 0)?.map(|lanes| lanes[mask.trailing_zeros() as usize]);
                batch.operands.push(rule.operand(value));
            }
            Rule::Mbarrier(rule, index) => self.mbarrier(rule, index, mask, *text, batch)?,
            Rule::Bulk(transfer) => self.bulk(transfer, *text, batch)?,
        }
        Ok(())
    }

    /// Reads the addresses after the first.
    fn addresses(&mut self, mode: u8, base: u64, mask: u32, text: &mut Cursor) -> Result<(), String> {
        let filled = match mode {
            0 => {
                let mut first = Some(base);
                self.lanes.list(mask, || first.take().or_else(|| text.address()))
            }
            1 => text.signed().and_then(|stride| self.lanes.fill(mask, base, || Some(stride))),
            _ => self.lanes.fill(mask, base, || text.signed()),
        };
        filled.ok_or_else(|| text.expected(&format!("the addresses of {} active lanes", mask.count_ones())))
    }

    #[inline]
    fn access(
        &mut self,
        coalescer: Coalescer,
        mask: u32,
        text: &mut Cursor,
        batch: &mut Batch,
    ) -> Result<(), String> {
        let (mode, base) = first_address(text)?;
        batch.check_address(coalescer.space, base);
        let (steps, base_line) = ({ *text }.line(), base / LINE_BYTES);
        let repeats = mode != 0 && steps.len() <= PATTERN_BYTES;
        let key = coalescer.pattern_key().filter(|_| repeats).map(|kind| {
            u64::from(mask) << 32 | u64::from(kind) << 16 | u64::from(mode) << 8 | (base % LINE_BYTES)
        });
        let slot = key.map(|key| FxBuildHasher.hash_one((key, steps)) as usize % PATTERNS);
        if let Some(known) =
            slot.map(|slot| &self.patterns[slot]).filter(|known| known.key == key && known.steps == steps)
        {
            batch.operands.extend(known.operands.iter().map(|operand| shifted(operand, base_line)));
            text.0 = &text.0[steps.len() - 1..];
            return Ok(());
        }
        self.addresses(mode, base, mask, text)?;
        let first = batch.operands.len();
        coalescer.coalesce(&self.lanes, &self.windows, &mut batch.operands);
        // Steps that wrap around the address space would not do so from another base.
        let wraps = self.lanes.addresses.iter().fold(0, |all, address| all | address) >> 63 != 0;
        if text.address().is_some() || std::iter::from_fn(|| text.signed()).nth(IMMEDIATES).is_some() {
            batch.doubt(Topic::SurplusAddresses);
        } else if let Some(pattern) = slot.filter(|_| !wraps).map(|slot| &mut self.patterns[slot]) {
            pattern.key = key;
            steps.clone_into(&mut pattern.steps);
            pattern.operands.clear();
            let relative =
                batch.operands[first..].iter().map(|operand| shifted(operand, base_line.wrapping_neg()));
            pattern.operands.extend(relative);
        }
        Ok(())
    }

    fn mbarrier(
        &mut self,
        rule: MbarrierRule,
        index: usize,
        mask: u32,
        mut text: Cursor,
        batch: &mut Batch,
    ) -> Result<(), String> {
        let (mode, base) = first_address(&mut text)?;
        self.addresses(mode, base, mask, &mut text)?;
        match values(text, index)? {
            None if rule.needs_values() => batch.lacks_values(Shape::Mbarriers),
            values => rule.operands(&self.lanes, &values.unwrap_or([0; 32]), &mut batch.operands),
        }
        Ok(())
    }

    fn bulk(&mut self, transfer: Transfer, mut text: Cursor, batch: &mut Batch) -> Result<(), String> {
        let element_bytes = text.need(Cursor::decimal, "the size of an element")?.clamp(1, LINE_BYTES);
        let Some(mbarrier) = text.address() else {
            // Tracers before version 6 know nothing of bulk copies.
            batch.lacks_values(Shape::Bulk);
            return Ok(());
        };
        let (rank, mbarrier) = shared_address(mbarrier as u32);
        let ranks = match text.need(Cursor::decimal, "the multicast flag")? {
            0 => 1 << rank,
            _ => text.need(Cursor::address, "the multicast mask")? as u16,
        };
        let bytes = text.need(Cursor::small, "the bytes copied")?;
        let outside = text.need(Cursor::decimal, "the bytes out of bounds")?;
        self.bulk_elements(outside > 0, &mut text)?;
        let out = &mut batch.operands;
        let head = out.len();
        out.push(Operand::Count(0));
        coalesce_bulk(
            &self.elements,
            element_bytes,
            matches!(transfer, Transfer::Store | Transfer::Reduce),
            out,
        );
        out[head] =
            Operand::Bulk(BulkOperand { mbarrier, ranks, bytes, lines: (out.len() - head - 1) as u32 });
        Ok(())
    }

    /// Reads the elements' addresses. Those out of bounds may be counted, but are never listed.
    fn bulk_elements(&mut self, some_outside: bool, text: &mut Cursor) -> Result<(), String> {
        self.elements.clear();
        let mode =
            text.need(|text| text.decimal().filter(|mode| (3..=4).contains(mode)), "address mode 3 or 4")?;
        let base = if mode == 4 { text.need(Cursor::address, "an address")? } else { 0 };
        let count = text.need(Cursor::decimal, "the number of elements")? as usize;
        if mode == 3 {
            self.elements.extend(std::iter::from_fn(|| text.address()).take(count));
        } else if base != 0 {
            let next = |address: &u64| Some(address.wrapping_add_signed(text.signed()?));
            self.elements.extend(std::iter::successors(Some(base), next));
            let immediates = if some_outside { IMMEDIATES } else { 1 };
            self.elements.truncate(count.min(self.elements.len().saturating_sub(immediates).max(1)));
        }
        Ok(())
    }
}
