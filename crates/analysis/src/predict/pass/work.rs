//! What a kernel asks of each unit, counted in a way that holds for any GPU.

use rustc_hash::FxHashMap;

use super::sharing::Sharing;
use crate::predict::profile::{Footprint, Work};
use warpclock_gpu::cache::scramble;
use warpclock_gpu::{Gpu, Pipe};
use warpclock_trace::isa::{Access, Caching, Op, Transfer};
use warpclock_trace::stream::{Line, Region};
use warpclock_trace::{Instruction, Kernel, Operand};

/// The footprint is measured on a sample of the lines, halved whenever it has more than this many.
const MOST_LINES: usize = 1 << 15;
const WRITE_BINS: usize = 1 << 12;

#[derive(Default)]
struct Touched {
    read: u8,
    written: u8,
    /// The sectors that the L2 has in full, and the line's part of [`Footprint::masked`].
    whole: u8,
    masked: u32,
    /// The last block to read the line, what it has read, and the sum of that over blocks.
    block: u64,
    read_by_block: u8,
    read_by_blocks: u64,
}

/// Counts a kernel's work.
pub(super) struct Counter {
    pub work: Work,
    pub sharing: Sharing,
    /// Writes, by a hash of their line.
    writes: Vec<u32>,
    lines: FxHashMap<u64, Touched>,
    /// One line in two to this power is in the sample.
    sparseness: u32,
    /// Global loads go past the L1.
    bypass: bool,
}

impl Counter {
    /// Starts with what the static code tells.
    ///
    /// A pipe's work is counted in its ordinary instructions, and a product's in those of FP16, by the time
    /// that each takes on `gpu`.
    pub fn new(kernel: &Kernel, gpu: &Gpu) -> Self {
        let (mut work, mut added) = (Work::default(), [0.0; Pipe::MOST]);
        for instruction in &kernel.code {
            let add = |sum: &mut u64, each: u32| {
                *sum = sum.saturating_add(instruction.executions.saturating_mul(each.into()));
            };
            add(&mut work.instructions, 1);
            let timing = gpu.timing(&instruction.opcode, instruction.op);
            let pipe = if timing.pipe == Pipe::FP32 { timing.pipe } else { timing.holds };
            let (busy, ordinary) =
                (instruction.executions as f64 * timing.interval, gpu.unit_timing(pipe).interval);
            let hold = |sum: &mut u64, rate: f64| *sum = sum.saturating_add((busy * rate).round() as u64);
            match pipe {
                Pipe::FP32 => hold(&mut work.fp32, 1.0 / ordinary),
                Pipe::MULTIPLY => hold(&mut work.multiply, 1.0 / ordinary),
                Pipe::ALU => hold(&mut work.alu, 1.0 / ordinary),
                Pipe::FP64 => hold(&mut work.fp64, 1.0 / ordinary),
                Pipe::SPECIAL => hold(&mut work.special, 1.0 / ordinary),
                Pipe::TENSOR if matches!(instruction.op, Op::WarpgroupMma { .. }) => {
                    hold(&mut work.warpgroup_macs, gpu.pipes.warpgroup_macs_per_cycle)
                }
                Pipe::TENSOR => hold(&mut work.mma_macs, gpu.pipes.mma_macs_per_cycle),
                _ if timing.described => added[pipe.index()] += busy,
                _ => {}
            }
            match instruction.op {
                Op::Barrier { .. } => add(&mut work.barriers, 1),
                Op::Shuffle => {
                    [&mut work.accesses, &mut work.wavefronts].into_iter().for_each(|sum| add(sum, 1))
                }
                Op::Texture => [(&mut work.accesses, 1), (&mut work.tags, 8)]
                    .into_iter()
                    .for_each(|(sum, each)| add(sum, each)),
                _ => {}
            }
        }
        work.other_pipe = added.into_iter().fold(0.0, f64::max) as u64;
        let (sharing, writes) = (Sharing::new(work.instructions), vec![0; WRITE_BINS]);
        Self { work, sharing, writes, lines: FxHashMap::default(), sparseness: 0, bypass: gpu.l1.bypass }
    }

    /// Adds the operands of an instruction that `block` executes.
    #[inline]
    pub fn count(&mut self, block: u64, instruction: &Instruction, operands: &[Operand]) {
        self.sharing.issue(instruction.op, instruction.control);
        for operand in operands {
            let work = &mut self.work;
            match *operand {
                Operand::Wavefronts(passes @ 1..) => {
                    work.accesses += 1;
                    work.wavefronts += u64::from(passes);
                }
                Operand::Footprint(footprint) if footprint.lines > 0 => {
                    work.accesses += 1;
                    work.tags += u64::from(footprint.lines);
                    // A write takes a further pass to bring its data from the registers.
                    work.wavefronts +=
                        u64::from(footprint.wavefronts.max(1)) + u64::from(writes(instruction.op));
                }
                Operand::Bulk(bulk) => {
                    work.wavefronts += u64::from(bulk.lines);
                    work.bulk_lines += u64::from(bulk.lines);
                }
                Operand::Remote(remote) => {
                    let atomic = matches!(instruction.op, Op::Memory(op) if matches!(op.access, Access::Atomic | Access::Reduce));
                    let pieces = u64::from(remote.sectors.max(remote.wavefronts));
                    work.remote_sectors += pieces;
                    work.remote_flits +=
                        if atomic { (pieces as f64 * Work::ATOMIC_WEIGHT) as u64 } else { pieces };
                }
                Operand::Line(region, line) => self.line(block, instruction, region, line),
                _ => {}
            }
        }
    }

    fn line(&mut self, block: u64, instruction: &Instruction, region: Region, line: Line) {
        let writes = writes(instruction.op);
        let cached = matches!(instruction.op, Op::Memory(op) if op.caching != Caching::Bypass)
            && !(self.bypass && region == Region::Global);
        let traffic = match (writes, cached) {
            (true, _) => &mut self.work.written,
            (_, true) => &mut self.work.cached,
            _ => &mut self.work.uncached,
        };
        traffic.lines += 1;
        traffic.sectors += u64::from(line.sectors.count_ones());
        self.work.partial_lines += u64::from(writes && line.partial != 0);
        if region == Region::Local {
            self.work.local_sectors += if cached && !writes { line.sectors.count_ones().into() } else { 0 };
            return;
        }
        if writes {
            let count = &mut self.writes[(scramble(line.number) >> 32) as usize % WRITE_BINS];
            *count = count.saturating_add(1);
        } else {
            self.sharing.read(block, instruction.control, line);
        }
        if !is_sampled(line.number, self.sparseness) {
            return;
        }
        let touched = self.lines.entry(line.number).or_default();
        if writes && line.partial & !touched.whole != 0 {
            touched.masked = touched.masked.saturating_add(line.sectors.count_ones().saturating_sub(1));
        }
        // As in the L2, a second write to part of a sector is taken to complete it.
        touched.whole |= line.sectors & if writes { !line.partial | touched.written } else { u8::MAX };
        if writes {
            touched.written |= line.sectors;
        } else if cached {
            let known = if touched.block == block { touched.read_by_block } else { 0 };
            touched.read_by_blocks += u64::from((line.sectors & !known).count_ones());
            (touched.block, touched.read_by_block) = (block, known | line.sectors);
            touched.read |= line.sectors;
        }
        if self.lines.len() > MOST_LINES {
            self.sparseness += 1;
            self.lines.retain(|&number, _| is_sampled(number, self.sparseness));
        }
    }

    pub fn footprint(&self) -> Footprint {
        let sum = |count: fn(&Touched) -> u64| self.lines.values().map(count).sum::<u64>() << self.sparseness;
        Footprint {
            lines: sum(|_| 1),
            hottest: u64::from(self.writes.iter().copied().max().unwrap_or(0))
                .saturating_sub(self.work.written.lines / WRITE_BINS as u64),
            written: sum(|line| line.written.count_ones().into()),
            masked: sum(|line| line.masked.into()),
            read: sum(|line| line.read.count_ones().into()),
            read_by_blocks: sum(|line| line.read_by_blocks),
        }
    }
}

fn is_sampled(line: u64, sparseness: u32) -> bool {
    let mixed = scramble(line);
    scramble(mixed ^ mixed >> 32).leading_zeros() >= sparseness
}

/// Whether an instruction that has lines changes them.
fn writes(op: Op) -> bool {
    match op {
        Op::Memory(op) => !matches!(op.access, Access::Load | Access::Copy),
        op => !matches!(op, Op::Bulk(Transfer::Load | Transfer::Prefetch)),
    }
}
