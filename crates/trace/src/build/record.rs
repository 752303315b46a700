//! Executed instructions and their operands, between a recorder and the builder.

use super::role::{Role, SiteRef};
use crate::Operand;
use crate::stream::{Footprint, Line, Region, StreamWriter};

/// More lines than this may not fit in a [`Packed`].
const MOST_PACKED: usize = 1 << 12;

/// One executed instruction.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    pub site: SiteRef,
    pub mask: u32,
    /// How many items are its own.
    pub items: u32,
}

/// A global access or a bulk copy. Its lines after the first are already in the stream's encoding, which has
/// only the steps between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Packed {
    pub first: u64,
    pub last: u64,
    /// Where the encoded lines are.
    pub start: u32,
    pub length: u16,
    /// The first line's sectors, and those that it writes in part.
    pub masks: [u8; 2],
    pub footprint: Option<Footprint>,
}

/// Part of what an execution carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Item {
    Operand(Operand),
    Packed(Packed),
    /// The address of what may be a flag. These come last, and are not written.
    Word(u64),
}

/// The items of any number of records, in order.
#[derive(Debug, Default, Clone)]
pub(super) struct Items {
    pub all: Vec<Item>,
    pub encoded: Vec<u8>,
}

impl Items {
    pub fn clear(&mut self) {
        self.all.clear();
        self.encoded.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, operand: Operand) {
        self.all.push(Item::Operand(operand));
    }

    pub fn extend(&mut self, operands: &[Operand]) {
        self.all.extend(operands.iter().map(|&operand| Item::Operand(operand)));
    }

    /// Adds the lines of a bulk copy, and returns what [`Items::pack`] does.
    pub fn pack_bulk(&mut self, lines: &[Line]) -> bool {
        if lines.len() > MOST_PACKED + 1 {
            lines.iter().for_each(|&line| self.push(Operand::Line(Region::Global, line)));
            return false;
        }
        self.pack(None, lines.iter().copied())
    }

    /// Adds global lines after any footprint. Returns whether they would be the same, but for the line numbers of
    /// the item, from another base.
    #[inline(always)]
    pub fn pack(&mut self, footprint: Option<Footprint>, mut lines: impl Iterator<Item = Line>) -> bool {
        let Some(first) = lines.next() else {
            self.all.extend(footprint.map(|footprint| Item::Operand(Operand::Footprint(footprint))));
            return false;
        };
        let (start, mut steps) = (self.encoded.len(), 0);
        let mut writer = StreamWriter::after(first.number, std::mem::take(&mut self.encoded));
        for line in lines {
            writer.line(Region::Global, line);
            steps += 1;
        }
        let last = writer.last_line();
        self.encoded = writer.bytes;
        let (length, masks) = (self.encoded.len() - start, [first.sectors, first.partial]);
        self.all.push(Item::Packed(Packed {
            first: first.number,
            last,
            start: start as u32,
            length: length as u16,
            masks,
            footprint,
        }));
        // A line that is far from the one before it is written in full.
        length == size_of::<u32>() * steps
    }

    /// Adds the word of a plain store to one global sector, which may be a flag. Its items start at `first`.
    #[inline(always)]
    pub fn note_word(&mut self, role: Role, first: usize, address: u64) {
        let is_within_a_sector = || match &self.all[first..] {
            [Item::Packed(packed)] => packed.length == 0 && packed.masks[0].is_power_of_two(),
            [_, _, Item::Operand(Operand::Line(Region::Global, line))] => line.sectors.is_power_of_two(),
            _ => false,
        };
        if role == Role::PlainStore && is_within_a_sector() {
            self.all.push(Item::Word(address));
        }
    }

    /// Adds an item whose encoded lines are in `encoded`, and moves its lines by `lines`.
    #[inline(always)]
    pub fn copy(&mut self, mut item: Item, encoded: &[u8], lines: u64) {
        if let Item::Packed(packed) = &mut item {
            (packed.first, packed.last) = (packed.first.wrapping_add(lines), packed.last.wrapping_add(lines));
            if packed.length > 0 {
                let rest = packed.rest(encoded);
                packed.start = self.encoded.len() as u32;
                self.encoded.extend_from_slice(rest);
            }
        }
        self.all.push(item);
    }
}

impl Packed {
    /// How many lines it has, if all after the first are steps.
    pub fn lines(&self) -> u32 {
        1 + u32::from(self.length) / size_of::<u32>() as u32
    }

    #[inline(always)]
    fn rest<'a>(&self, encoded: &'a [u8]) -> &'a [u8] {
        &encoded[self.start as usize..][..self.length.into()]
    }
}

impl Item {
    /// Writes it, with the lines of a global access `lines` further on.
    #[inline(always)]
    pub fn write(&self, encoded: &[u8], lines: u64, writer: &mut StreamWriter) {
        match self {
            Self::Packed(packed) => {
                let [sectors, partial] = packed.masks;
                packed.footprint.into_iter().for_each(|footprint| writer.footprint(footprint));
                writer.line(
                    Region::Global,
                    Line { number: packed.first.wrapping_add(lines), sectors, partial },
                );
                if packed.length > 0 {
                    writer.encoded_lines(packed.rest(encoded), packed.last.wrapping_add(lines));
                }
            }
            Self::Operand(Operand::Wavefronts(wavefronts)) => writer.byte(*wavefronts),
            Self::Operand(operand) => writer.operand(operand),
            Self::Word(_) => {}
        }
    }

    pub fn word(&self) -> Option<u64> {
        if let Self::Word(word) = *self { Some(word) } else { None }
    }
}

/// Takes a record's items off the front of `items`.
#[inline(always)]
pub(super) fn split_off<'a>(items: &mut &'a [Item], record: &Record) -> &'a [Item] {
    let (own, rest) = items.split_at(record.items as usize);
    *items = rest;
    own
}
