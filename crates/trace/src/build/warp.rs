//! One warp's stream as it is built: stretches, operands and segments.

use super::builder::Output;
use super::repeats::{Held, Verdict, may_repeat};
use crate::Operand;
use crate::blocks::Stored;
use crate::build::recorder::Record;
use crate::build::site::Role;
use crate::stream::{StreamWriter, part};

/// A segment ends at the first stretch after this size. It is all that a resident warp keeps in memory.
const SEGMENT_BYTES: usize = 6 << 10;

#[derive(Default)]
pub(super) struct Warp {
    writer: StreamWriter,
    /// The chunks that hold its earlier segments.
    segments: Vec<[u8; 4]>,
    /// The sites of the stretch that is open, its last pc, and where its number belongs.
    sites: Vec<u32>,
    pc: u32,
    number_at: usize,
    previous: Option<u32>,
    held: Held,
    /// The lanes that have executed an `EXIT`.
    pub exited: u32,
    /// The line of a replay region that has had no wait so far, and of the first that ended so.
    replay: Option<u64>,
    replay_without_wait: Option<u64>,
}

fn split_off<'a>(operands: &mut &'a [Operand], record: &Record) -> &'a [Operand] {
    let (own, rest) = operands.split_at(record.operands as usize);
    *operands = rest;
    own
}

impl Warp {
    /// Adds instructions, and takes their operands off `operands`.
    pub fn extend(
        &mut self,
        records: &[Record],
        operands: &mut &[Operand],
        rank: Option<u8>,
        output: &mut Output,
    ) {
        output.warp_instructions += records.len() as u64;
        output.thread_instructions +=
            records.iter().map(|record| u64::from(record.mask.count_ones())).sum::<u64>();
        for record in records {
            let own = split_off(operands, record);
            if self.held.records.is_empty() && !may_repeat(record) {
                self.write(record, own, rank, output);
            } else {
                self.hold(record, own, rank, output);
            }
        }
    }

    fn hold(&mut self, record: &Record, operands: &[Operand], rank: Option<u8>, output: &mut Output) {
        if matches!(record.site.role, Role::Wait | Role::Test) {
            self.replay = None;
        }
        match self.held.judge(record, operands) {
            Verdict::Joins => return self.held.push(record, operands),
            Verdict::Releases => self.release(rank, output),
            Verdict::Repeats => {
                // The rounds of a loop were executed, but the two records of a copy are one instruction.
                if record.site.role == Role::Copy {
                    output.warp_instructions -= 1;
                    output.thread_instructions -= u64::from(record.mask.count_ones());
                }
                self.held.clear();
            }
        }
        if may_repeat(record) {
            self.held.push(record, operands)
        } else {
            self.write(record, operands, rank, output)
        }
    }

    fn release(&mut self, rank: Option<u8>, output: &mut Output) {
        let held = std::mem::take(&mut self.held);
        let mut operands = &held.operands[..];
        for (index, record) in held.records.iter().enumerate() {
            let own = split_off(&mut operands, record);
            let only_peeks = record.site.role == Role::Test && !(index == 0 && held.ends_loop());
            self.write(record, if only_peeks { &[Operand::Count(0)] } else { own }, rank, output);
        }
        self.held = held;
        self.held.clear();
    }

    #[inline(always)]
    fn write(&mut self, record: &Record, operands: &[Operand], rank: Option<u8>, output: &mut Output) {
        if !output.paths.continues(self.pc, record.site.pc) || self.sites.is_empty() {
            self.begin_stretch(output);
        }
        self.pc = record.site.pc;
        self.sites.push(record.site.number);
        output.paths.count_idle(record.site.number, record.mask);
        match record.site.role {
            Role::Exit => self.exited |= record.mask,
            Role::Generic => self.write_generic(operands, rank),
            _ => operands.iter().for_each(|operand| self.writer.operand(operand)),
        }
    }

    /// Tells the block's own shared memory from that of others. Outside a cluster, all of it is its own.
    fn write_generic(&mut self, operands: &[Operand], rank: Option<u8>) {
        let [Operand::Parts(parts), rest @ ..] = operands else { return };
        let (lines, shared) =
            rest.split_at(rest.partition_point(|operand| !matches!(operand, Operand::Remote(_))));
        let shared = shared
            .iter()
            .filter_map(|operand| if let Operand::Remote(part) = operand { Some(part) } else { None });
        let remote = shared.clone().filter(|part| rank.is_some_and(|own| own != part.rank));
        let own: u8 =
            shared.filter(|part| rank.is_none_or(|own| own == part.rank)).map(|part| part.wavefronts).sum();
        let others = remote.clone().count() as u8;
        self.writer.byte(parts + u8::from(own > 0) * part::SHARED + u8::from(others > 0) * part::REMOTE);
        lines.iter().for_each(|operand| self.writer.operand(operand));
        for byte in [own, others].into_iter().filter(|&byte| byte > 0) {
            self.writer.byte(byte);
        }
        remote.for_each(|&part| self.writer.remote(part));
    }

    fn begin_stretch(&mut self, output: &mut Output) {
        self.end_stretch(output);
        if self.writer.bytes.len() >= SEGMENT_BYTES {
            self.end_segment(output);
        }
        self.number_at = self.writer.bytes.len();
        self.writer.stretch(0);
    }

    fn end_stretch(&mut self, output: &mut Output) {
        if !self.sites.is_empty() {
            let number = output.paths.record(&self.sites, self.previous);
            self.writer.bytes[self.number_at..][..4].copy_from_slice(&number.to_le_bytes());
            self.previous = Some(number);
            self.sites.clear();
        }
    }

    fn end_segment(&mut self, output: &mut Output) {
        self.segments.push(output.chunk(self.writer.bytes.clone()).to_le_bytes());
        self.writer.bytes.clear();
    }

    pub fn begin_replay(&mut self, line: u64) {
        self.end_replay();
        self.replay = Some(line);
    }

    pub fn end_replay(&mut self) {
        self.replay_without_wait = self.replay_without_wait.or(self.replay.take());
    }

    /// Ends the stream. Returns the line of a replay region that had no wait.
    pub fn finish(&mut self, rank: Option<u8>, output: &mut Output) -> Option<u64> {
        self.release(rank, output);
        self.end_stretch(output);
        if !self.segments.is_empty() || self.writer.bytes.len() >= 2 * SEGMENT_BYTES {
            self.end_segment(output);
        }
        self.end_replay();
        self.replay_without_wait.take()
    }

    pub fn stored(&self) -> Stored<'_> {
        if self.segments.is_empty() {
            Stored::Inline(&self.writer.bytes)
        } else {
            Stored::Segments(&self.segments)
        }
    }

    /// Makes it ready for another warp, keeping its buffers.
    pub fn reset(&mut self) {
        let mut bytes = std::mem::take(&mut self.writer).bytes;
        bytes.clear();
        self.writer.bytes = bytes;
        self.segments.clear();
        (self.previous, self.exited) = (None, 0);
    }
}
