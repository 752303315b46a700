//! One warp's stream as it is written: stretches, operands and segments.

use std::ops::Range;

use super::output::Output;
use super::phrases::Said;
use super::prefixes::Prefix;
use super::record::{Item, Record, split_off};
use crate::Operand;
use crate::blocks::Stored;
use crate::stream::{LINE_BYTES, StreamWriter, part};

/// A segment ends at the first stretch after this size. It is all that a resident warp keeps in memory.
const SEGMENT_BYTES: usize = 6 << 10;

#[derive(Default)]
pub(super) struct Segments {
    writer: StreamWriter,
    /// The chunks that hold its earlier segments.
    chunks: Vec<[u8; 4]>,
    /// The sites of the stretch that is open, its last pc, and where its number belongs.
    sites: Prefix,
    pc: u32,
    number_at: usize,
    previous: Option<u32>,
    /// How many instructions have been written.
    pub instructions: u64,
}

impl Segments {
    /// Writes the ordinary instructions at the start of `records`, and returns the rest.
    #[inline(always)]
    pub fn write_ordinary<'a>(
        &mut self,
        mut records: &'a [Record],
        items: &mut &[Item],
        encoded: &[u8],
        output: &mut Output,
    ) -> &'a [Record] {
        while let [record, rest @ ..] = records
            && record.site.role.is_ordinary()
        {
            self.advance(record, output);
            if record.items > 0 {
                split_off(items, record).iter().for_each(|item| item.write(encoded, 0, &mut self.writer));
            }
            records = rest;
        }
        records
    }

    /// Writes instructions of a phrase that are plain, and lie in one stretch.
    #[inline(always)]
    pub fn write_said(&mut self, said: &Said, records: Range<usize>, output: &mut Output) {
        let (phrase, first, end) =
            (said.phrase, &said.phrase.before[records.start], &said.phrase.before[records.end]);
        self.go_to(first.pc, output);
        self.pc = end.last_pc;
        let sites = || phrase.records[records.clone()].iter().map(|record| record.site.number);
        self.sites = output.paths.prefixes.jump(self.sites, phrase.name(records.clone()), sites);
        self.instructions += records.len() as u64;
        if first.idle != end.idle {
            let idle = &phrase.idle[first.idle as usize..end.idle as usize];
            idle.iter().for_each(|&(site, mask)| output.paths.count_idle(site, mask));
        }
        if first.loose != end.loose {
            for (&site, &mask) in phrase.loose[first.loose as usize..].iter().zip(said.masks(records.clone()))
            {
                output.paths.count_idle(site, mask);
            }
        }
        for pick in said.picks(records) {
            said.items.all[pick.item as usize].write(
                &said.items.encoded,
                pick.base / LINE_BYTES,
                &mut self.writer,
            );
        }
    }

    #[inline]
    pub fn write(
        &mut self,
        record: &Record,
        items: &[Item],
        encoded: &[u8],
        rank: Option<u8>,
        output: &mut Output,
    ) {
        self.advance(record, output);
        if record.site.is_generic {
            self.write_generic(items, rank);
        } else {
            items.iter().for_each(|item| item.write(encoded, 0, &mut self.writer));
        }
    }

    #[inline(always)]
    fn go_to(&mut self, pc: u32, output: &mut Output) {
        if !output.paths.spacing.continues(self.pc, pc) || self.sites.is_empty() {
            self.begin_stretch(output);
        }
        self.pc = pc;
    }

    #[inline(always)]
    fn advance(&mut self, record: &Record, output: &mut Output) {
        self.go_to(record.site.pc, output);
        self.sites = output.paths.prefixes.step(self.sites, record.site.number);
        self.instructions += 1;
        output.paths.count_idle(record.site.number, record.mask);
    }

    /// Tells the block's own shared memory from that of others. Outside a cluster, all of it is its own.
    fn write_generic(&mut self, items: &[Item], rank: Option<u8>) {
        let [Item::Operand(Operand::Parts(parts)), rest @ ..] = items else { return };
        let as_shared =
            |item: &Item| if let Item::Operand(Operand::Remote(part)) = *item { Some(part) } else { None };
        let shared = rest.iter().filter_map(as_shared);
        let remote = shared.clone().filter(|part| rank.is_some_and(|own| own != part.rank));
        let own: u8 =
            shared.filter(|part| rank.is_none_or(|own| own == part.rank)).map(|part| part.wavefronts).sum();
        let others = remote.clone().count() as u8;
        self.writer.byte(parts + u8::from(own > 0) * part::SHARED + u8::from(others > 0) * part::REMOTE);
        rest.iter()
            .filter(|item| as_shared(item).is_none())
            .for_each(|item| item.write(&[], 0, &mut self.writer));
        for byte in [own, others].into_iter().filter(|&byte| byte > 0) {
            self.writer.byte(byte);
        }
        remote.for_each(|part| self.writer.remote(part));
    }

    #[inline(always)]
    fn begin_stretch(&mut self, output: &mut Output) {
        self.end_stretch(output);
        if self.writer.bytes.len() >= SEGMENT_BYTES {
            self.end_segment(output);
        }
        self.number_at = self.writer.bytes.len();
        self.writer.stretch(0);
    }

    #[inline(always)]
    fn end_stretch(&mut self, output: &mut Output) {
        if !self.sites.is_empty() {
            let number = output.paths.record(std::mem::take(&mut self.sites), self.previous);
            self.writer.bytes[self.number_at..][..4].copy_from_slice(&number.to_le_bytes());
            self.previous = Some(number);
        }
    }

    #[inline(never)]
    fn end_segment(&mut self, output: &mut Output) {
        self.chunks.push(output.segment(&self.writer.bytes).to_le_bytes());
        self.writer.bytes.clear();
    }

    pub fn finish(&mut self, output: &mut Output) {
        self.end_stretch(output);
        if !self.chunks.is_empty() || self.writer.bytes.len() >= 2 * SEGMENT_BYTES {
            self.end_segment(output);
        }
    }

    pub fn stored(&self) -> Stored<'_> {
        if self.chunks.is_empty() {
            Stored::Inline(&self.writer.bytes)
        } else {
            Stored::Segments(&self.chunks)
        }
    }

    /// Makes it ready for another warp, keeping its buffers.
    pub fn reset(&mut self) {
        let mut bytes = std::mem::take(&mut self.writer).bytes;
        bytes.clear();
        self.writer.bytes = bytes;
        self.chunks.clear();
        (self.previous, self.instructions) = (None, 0);
    }
}
