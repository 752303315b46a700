//! One pass over a kernel's streams, for what a `.wct` keeps beside them.

use xxhash_rust::xxh3::Xxh3;

use super::footprint::Gatherer;
use super::isa::{Access, Op, Transfer};
use super::stream::{Region, WarpStream};
use super::{BlockReader, Continuation, Kernel, LaunchFootprint, Operand, Shape};
use warpclock_base::Result;

/// Blocks are taken to run in waves, on a GPU with this many SMs unless the trace says, and with this much
/// room in each. That only decides the order of a footprint's lines.
const SMS: u32 = 128;
const WARPS_PER_SM: u32 = 64;
const BLOCKS_PER_SM: u32 = 32;
const REGISTERS_PER_SM: u32 = 1 << 16;
const SHARED_BYTES_PER_SM: u32 = 228 << 10;

/// Digit i is the number of bits in i. Not every host counts them in one instruction.
const SECTOR_COUNTS: u64 = 0x4332_3221_3221_2110;

/// What a launch does, in a few numbers that tell it from others of its name and shape.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    /// A fingerprint of the pcs and opcodes that it executes.
    pub code: u64,
    /// A fingerprint of all that decides how it runs: its shape, code and streams, but not its CUDA stream.
    pub kernel: u64,
    /// A fingerprint of its footprint's lines.
    pub footprint: u64,
    /// The instructions of its longest warp.
    pub longest_warp: u64,
    /// Accesses to global or local memory, and bulk copies, that any lane executes.
    pub accesses: u64,
    /// The lines of those, summed.
    pub lines: u64,
    /// Their sectors, summed.
    pub sectors: u64,
    /// Passes through the banks of shared memory.
    pub wavefronts: u64,
    /// Distinct global lines. Beyond 4 GiB, a line that comes again may count again.
    pub lines_touched: u64,
    /// Those of them that are written.
    pub lines_written: u64,
}

impl Summary {
    /// Works it out from the kernel's instructions.
    pub fn of(kernel: &Kernel) -> Result<Self> {
        Ok(Survey::of(kernel)?.summary)
    }
}

/// A launch's summary and its footprint.
#[derive(Debug, Clone)]
pub struct Survey {
    /// What it does.
    pub summary: Summary,
    /// What it touches.
    pub footprint: LaunchFootprint,
    /// The whole of the hash that the summary has half of.
    pub(crate) identity: u128,
}

/// The blocks of one wave.
fn wave(kernel: &Kernel) -> u64 {
    let (launch, warps) = (&kernel.launch, kernel.launch.warps_per_block());
    let limits = [
        WARPS_PER_SM / warps,
        REGISTERS_PER_SM / launch.registers.max(1) / (32 * warps),
        SHARED_BYTES_PER_SM / launch.shared_bytes.max(1),
    ];
    let sms = if launch.sm_count == 0 { SMS } else { launch.sm_count };
    u64::from(sms) * u64::from(limits.into_iter().fold(BLOCKS_PER_SM, u32::min).max(1))
}

fn writes(op: Op) -> bool {
    match op {
        Op::Memory(memory) => !matches!(memory.access, Access::Load | Access::Copy),
        op => matches!(op, Op::Bulk(Transfer::Store | Transfer::Reduce)),
    }
}

impl Survey {
    /// Reads the whole kernel once.
    pub fn of(kernel: &Kernel) -> Result<Self> {
        // The instructions that have operands, and how many of them come before each instruction.
        let (mut carriers, mut before, mut code) = (Vec::new(), vec![0], Xxh3::new());
        for (index, instruction) in (0u32..).zip(&kernel.code) {
            code.update(&instruction.pc.to_le_bytes());
            code.update(instruction.opcode.as_bytes());
            let shape = Shape::of(instruction.op);
            carriers.extend((shape != Shape::None).then_some((index, shape, writes(instruction.op))));
            before.push(carriers.len());
        }
        let (launch, warps, wave) = (&kernel.launch, kernel.launch.warps_per_block(), wave(kernel));
        let mean_warp = launch.warp_instructions / (launch.blocks * u64::from(warps)).max(1);
        let (mut summary, mut gatherer) =
            (Summary { code: code.digest(), ..Summary::default() }, Gatherer::default());
        let (mut reader, mut stream, mut rest) = <(BlockReader, WarpStream, Continuation)>::default();
        let mut identity = Xxh3::new();
        identity.update(&super::file::outline(kernel));
        for block in 0..launch.blocks {
            identity.update(kernel.open_block(&mut reader, block)?.map(u32::to_le_bytes).as_flattened());
            for warp in 0..warps {
                kernel.open_warp(&reader, warp, &mut stream, &mut rest)?;
                let (start, mut done) = (block / wave * mean_warp, 0);
                while let Some((_, stretch)) = kernel.next_stretch(&mut stream, &mut rest)? {
                    // A segment starts with a stretch number.
                    if stream.position == size_of::<u32>() {
                        identity.update(&stream.bytes);
                    }
                    for &(index, shape, writes) in &carriers[before[stretch.start]..before[stretch.end]] {
                        let time = start + done + u64::from(index) - stretch.start as u64;
                        shape.visit(
                            &mut stream,
                            #[inline(always)]
                            |operand| {
                                summary.count(&operand);
                                if let Operand::Line(Region::Global, line) = operand {
                                    gatherer.touch(line, writes, block, time);
                                }
                            },
                        );
                    }
                    done += stretch.len() as u64;
                }
                identity.update(&done.to_le_bytes());
                summary.longest_warp = summary.longest_warp.max(done);
            }
        }
        let (footprint, [lines_touched, lines_written]) = gatherer.finish();
        let identity = identity.digest128();
        (summary.kernel, summary.footprint) = (identity as u64, footprint.fingerprint());
        Ok(Self { summary: Summary { lines_touched, lines_written, ..summary }, footprint, identity })
    }
}

impl Summary {
    #[inline(always)]
    fn count(&mut self, operand: &Operand) {
        match *operand {
            Operand::Footprint(footprint) => self.accesses += u64::from(footprint.lines > 0),
            Operand::Bulk(bulk) => self.accesses += u64::from(bulk.lines > 0),
            Operand::Line(_, line) => {
                self.lines += 1;
                self.sectors += SECTOR_COUNTS >> (4 * (line.sectors & 15)) & 15;
            }
            Operand::Wavefronts(wavefronts) => self.wavefronts += u64::from(wavefronts),
            Operand::Remote(remote) => self.wavefronts += u64::from(remote.wavefronts),
            _ => {}
        }
    }
}
