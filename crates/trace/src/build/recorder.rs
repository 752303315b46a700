//! One piece of a kernel's execution, recorded with no knowledge of the pieces before it.

use rustc_hash::FxHashMap;

use super::builder::Header;
use super::coalesce::{Windows, coalesce_bulk};
use super::findings::Topic;
use super::lanes::{Lanes, active};
use super::patterns::Patterns;
use super::rule::Rule;
use super::site::{Known, Role, SiteRef};
use super::sync::{named_barrier, shared_address};
use crate::isa::{Space, Transfer};
use crate::stream::{BulkOperand, LINE_BYTES};
use crate::{ConstantReads, Operand};

/// One executed instruction.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    pub site: SiteRef,
    pub mask: u32,
    /// How many of the recorder's operands are its own.
    pub operands: u32,
}

/// A block's place in its cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Membership {
    /// In three dimensions.
    pub position: [u32; 3],
    /// As one number.
    pub rank: u32,
}

/// Anything in a trace that is not an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// In a grouped trace, a block begins.
    BeginBlock,
    /// Its position in the grid.
    Block([u32; 3]),
    /// Its position in its cluster.
    ClusterPosition([u32; 3]),
    /// Its rank in its cluster.
    ClusterRank(u32),
    /// One of its warps begins.
    Warp(u32),
    /// How many lines the warp has.
    Length(u64),
    /// The block ends.
    EndBlock,
    /// In a raw trace, whose instructions follow.
    Switch {
        /// The block's position in the grid.
        block: [u32; 3],
        /// The warp's number in the block.
        warp: u32,
        /// Where the trace tells it.
        cluster: Option<Membership>,
    },
    /// In a raw trace, this block has no more instructions.
    Retire([u32; 3]),
    /// The tracer's mark before the rounds that it kept of a polling loop.
    ReplayStart,
    /// Its mark after them.
    ReplayEnd,
}

/// What a bulk copy moves.
#[derive(Debug, Clone, Copy)]
pub struct Bulk<'a> {
    /// For a load, the shared address of the mbarrier on which it completes, with the rank from bit 24.
    pub mbarrier: u32,
    /// A bit for each rank that receives the data, if it is multicast.
    pub multicast: Option<u16>,
    /// Bytes moved to or from shared memory, those out of bounds included.
    pub bytes: u32,
    /// The size of each piece: 1 to 128.
    pub piece_bytes: u64,
    /// The global address of each piece that is within bounds.
    pub pieces: &'a [u64],
}

/// Executed instructions on their way to a [`KernelBuilder`](super::KernelBuilder).
///
/// A mask has the lanes that are active and pass the guard. An instruction that is recorded with a method
/// that does not suit its class, or with no lanes, touches nothing.
#[derive(Debug)]
pub struct Recorder {
    pub(super) records: Vec<Record>,
    pub(super) operands: Vec<Operand>,
    /// Each with the number of records before it, and its line.
    pub(super) marks: Vec<(usize, u64, Mark)>,
    /// The first line that raises each topic.
    pub(super) doubts: Vec<(Topic, u64)>,
    /// By site.
    pub(super) constants: FxHashMap<u32, ConstantReads>,
    /// For a reader of text, the lines read since it was cleared.
    pub lines: u64,
    /// Why what follows could not be read.
    pub fault: Option<String>,
    windows: Windows,
    cluster: [u32; 3],
    lanes: Lanes,
    patterns: Patterns,
}

impl Recorder {
    /// An empty one, for the launch with this header.
    pub fn new(header: &Header) -> Self {
        let (records, operands, marks, doubts, constants, lanes, patterns) = Default::default();
        let (windows, cluster) = (header.windows(), header.launch.cluster);
        let (lines, fault) = (0, None);
        Self { records, operands, marks, doubts, constants, lines, fault, windows, cluster, lanes, patterns }
    }

    /// Empties it, and keeps its buffers.
    pub fn clear(&mut self) {
        self.records.clear();
        self.operands.clear();
        self.marks.clear();
        self.doubts.clear();
        self.constants.clear();
        (self.lines, self.fault) = (0, None);
    }

    /// About the memory that its contents take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.records[..]) + size_of_val(&self.operands[..]) + size_of_val(&self.marks[..])
    }

    /// Adds what a trace says between its instructions.
    #[inline]
    pub fn mark(&mut self, mark: Mark) {
        self.marks.push((self.records.len(), self.lines, mark));
    }

    /// Says whose instructions follow. Warps and blocks may interleave in any way.
    #[inline]
    pub fn switch(&mut self, block: [u32; 3], warp: u32) {
        let cluster = (self.cluster != [1; 3]).then(|| {
            let position @ [x, y, z] = [0, 1, 2].map(|axis| block[axis] % self.cluster[axis].max(1));
            Membership { position, rank: x + self.cluster[0] * (y + self.cluster[1] * z) }
        });
        self.mark(Mark::Switch { block, warp, cluster });
    }

    /// Says that a block has ended, so that it can be stored. [`Recorder::switch`] must come next.
    pub fn end_block(&mut self, block: [u32; 3]) {
        self.mark(Mark::Retire(block));
    }

    /// Raises a doubt about the current line.
    #[cold]
    pub fn doubt(&mut self, topic: Topic) {
        if self.doubts.iter().all(|(raised, _)| *raised != topic) {
            self.doubts.push((topic, self.lines));
        }
    }

    /// Adds an instruction whose operands start at `first`.
    #[inline(always)]
    fn push(&mut self, known: &Known, mask: u32, first: usize) {
        self.records.push(Record { site: known.site, mask, operands: (self.operands.len() - first) as u32 });
    }

    /// Adds an instruction that [needs](Known::needs) nothing.
    #[inline]
    pub fn plain(&mut self, known: &Known, mask: u32) {
        let first = self.operands.len();
        match known.rule {
            Rule::None => {}
            Rule::Flag => self.operands.push(Operand::Executed(mask != 0)),
            _ => self.operands.extend(known.shape.idle()),
        }
        self.push(known, mask, first);
    }

    /// Adds a load, store or atomic. Of the two addresses of `LDGSTS`, it takes the global one.
    #[inline]
    pub fn access(&mut self, known: &Known, mask: u32, addresses: &[u64; 32]) {
        let base = addresses[mask.trailing_zeros() as usize & 31];
        let mut steps = addresses.map(|address| address.wrapping_sub(base).to_le_bytes());
        active(!mask).for_each(|lane| steps[lane] = [0; 8]);
        let fill = |lanes: &mut Lanes| {
            *lanes = Lanes { mask, addresses: *addresses };
            Ok::<_, std::convert::Infallible>(true)
        };
        let Ok(()) = self.access_by_steps(known, mask, base, 0, steps.as_flattened(), fill);
    }

    /// Adds an access whose addresses are worked out only if its pattern is new.
    ///
    /// `base` is its first lane's address, and `steps` is any spelling, of the kind numbered `spelling`, of
    /// the way from there to the others. `fill` gives the addresses, and says whether `steps` decided them.
    #[inline]
    pub fn access_by_steps<E>(
        &mut self,
        known: &Known,
        mask: u32,
        base: u64,
        spelling: u8,
        steps: &[u8],
        fill: impl FnOnce(&mut Lanes) -> Result<bool, E>,
    ) -> Result<(), E> {
        let (Rule::Access(coalescer), 1..) = (known.rule, mask) else {
            self.plain(known, mask);
            return Ok(());
        };
        // The first of a copy's two records has its shared offset.
        if base == 0 && coalescer.space == Space::Global && known.site.role != Role::Copy {
            self.doubt(Topic::NullAddress);
        }
        let (first, line) = (self.operands.len(), base / LINE_BYTES);
        let key = coalescer.pattern_key().map(|kind| {
            u64::from(mask) << 32 | u64::from(kind) << 16 | u64::from(spelling) << 8 | (base % LINE_BYTES)
        });
        let place = key.and_then(|key| Some((key, self.patterns.place(key, steps)?)));
        if !place.as_ref().is_some_and(|(key, pattern)| pattern.recall(*key, steps, line, &mut self.operands))
        {
            let repeats = fill(&mut self.lanes)?;
            coalescer.coalesce(&self.lanes, &self.windows, &mut self.operands);
            // Steps that wrap around the address space would not do so from another base.
            let wraps = || active(mask).any(|lane| self.lanes.addresses[lane] >> 63 != 0);
            if let Some((key, pattern)) = place.filter(|_| repeats && !wraps()) {
                pattern.remember(key, steps, line, &self.operands[first..]);
            }
        }
        self.push(known, mask, first);
        Ok(())
    }

    /// Adds a load from constant memory, with each lane's offset in the bank.
    pub fn constant(&mut self, known: &Known, mask: u32, bank: u8, offsets: &[u32; 32]) {
        let lanes = Lanes { mask, addresses: offsets.map(u64::from) };
        for (offset, _) in lanes.groups(mask, |offset| offset as u32) {
            ConstantReads { bank, lowest: offset, highest: offset, addresses: 1 }
                .add_to(&mut self.constants, known.site.number);
        }
        self.plain(known, mask);
    }

    /// Adds a `BAR` at the barrier `id`, for `threads` threads, or for the whole block if that is 0.
    pub fn barrier(&mut self, known: &Known, mask: u32, id: u32, threads: u32) {
        let (Rule::Barrier(_), 1..) = (known.rule, mask) else { return self.plain(known, mask) };
        self.operands.push(Operand::Barrier(Some(named_barrier(id.into(), threads.into()))));
        self.push(known, mask, self.operands.len() - 1);
    }

    /// Adds a `BAR` as a tracer gives it: with the value of each register that it lists, if any are known.
    pub fn traced_barrier(&mut self, known: &Known, mask: u32, values: &[u64]) {
        let (Rule::Barrier(rule), 1..) = (known.rule, mask) else { return self.plain(known, mask) };
        self.operands.push(Operand::Barrier(rule.operand(values)));
        self.push(known, mask, self.operands.len() - 1);
    }

    /// Adds an operation on mbarriers, with each lane's address and the value of its second source.
    pub fn mbarrier(&mut self, known: &Known, mask: u32, addresses: &[u64; 32], values: &[u64; 32]) {
        let (Rule::Mbarrier(rule, _), 1..) = (known.rule, mask) else { return self.plain(known, mask) };
        let first = self.operands.len();
        rule.operands(&Lanes { mask, addresses: *addresses }, values, &mut self.operands);
        self.push(known, mask, first);
    }

    /// Adds an operation on mbarriers of which the trace has at most the addresses, or such a bulk copy.
    pub fn undescribed(&mut self, known: &Known, mask: u32, addresses: Option<&[u64; 32]>) {
        match (known.rule, addresses) {
            (Rule::Mbarrier(rule, _), Some(addresses)) if !rule.needs_values() => {
                self.mbarrier(known, mask, addresses, &[0; 32])
            }
            _ => {
                self.doubt(Topic::NoValues);
                self.plain(known, mask);
            }
        }
    }

    /// Adds a bulk copy.
    pub fn bulk(&mut self, known: &Known, mask: u32, bulk: Bulk) {
        let (Rule::Bulk(transfer), 1..) = (known.rule, mask) else { return self.plain(known, mask) };
        let (rank, mbarrier) = shared_address(bulk.mbarrier);
        let (first, writes) = (self.operands.len(), matches!(transfer, Transfer::Store | Transfer::Reduce));
        self.operands.push(Operand::Count(0));
        coalesce_bulk(bulk.pieces, bulk.piece_bytes.clamp(1, LINE_BYTES), writes, &mut self.operands);
        let (ranks, lines) = (bulk.multicast.unwrap_or(1 << rank), (self.operands.len() - first - 1) as u32);
        self.operands[first] = Operand::Bulk(BulkOperand { mbarrier, ranks, bytes: bulk.bytes, lines });
        self.push(known, mask, first);
    }
}
