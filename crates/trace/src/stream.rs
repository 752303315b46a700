//! The bytes of one warp's stream, written by [`StreamWriter`] and read by [`WarpStream`].
//!
//! A stream is a sequence of stretch numbers, each followed by the operands of that stretch's
//! instructions, in order. Fields have fixed widths and are little-endian, so that reading takes no
//! branches; compression removes the waste.
//!
//! | operation | operands |
//! |---|---|
//! | `Memory`, shared | wavefronts; 0 if no lane executes it, though the hardware still spends one |
//! | `Memory`, global or local | a [`Footprint`], then its [`Line`]s |
//! | `Memory`, generic | a set of [`part`]s, then each part in the order of its bit |
//! | `Barrier` | an optional [`BarrierOperand`] |
//! | `Mbarrier`, `AsyncStore` | a count, then each [`MbarrierOperand`] |
//! | `Bulk` | a [`BulkOperand`], then its global [`Line`]s |
//! | `ClusterArrive`, `ClusterWait`, `Fence`, `Sleep` | a byte: 1 if any lane executes it |
//!
//! A long stream is cut into segments, only ever before a stretch number. Reading past the end of a
//! damaged segment yields zeros; it never panics.

use warpclock_base::hints::rarely;

/// Bytes in a cache line.
pub const LINE_BYTES: u64 = 128;
/// Bytes in a sector.
pub const SECTOR_BYTES: u64 = 32;

/// The parts of a generic access.
pub mod part {
    /// A footprint and its global lines.
    pub const GLOBAL: u8 = 1;
    /// A footprint and its local lines.
    pub const LOCAL: u8 = 2;
    /// Wavefronts in the block's own shared memory.
    pub const SHARED: u8 = 4;
    /// A count, then a [`super::RemoteOperand`] for each other block that is reached.
    pub const REMOTE: u8 = 8;
}

/// Which address space lines lie in. Each has its own running base in a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Region {
    /// The line number is the address divided by [`LINE_BYTES`].
    Global,
    /// The line number is a thread's offset divided by 4: a line holds that word of all 32 lanes.
    Local,
}

/// The size of a coalesced access. No lines means that no lane executed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Footprint {
    /// How many [`Line`]s follow. Lanes of an atomic that hit the same word repeat the line.
    pub lines: u8,
    /// Passes through the 32 four-byte banks, counted as for shared memory.
    pub wavefronts: u8,
}

/// The part of an access that falls in one cache line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Line {
    /// See [`Region`].
    pub number: u64,
    /// Bit i: sector i is touched. Never 0.
    pub sectors: u8,
    /// For writes, the touched sectors that are not written whole.
    pub partial: u8,
}

/// The part of an access that goes to one other block of the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RemoteOperand {
    /// That block's rank.
    pub rank: u8,
    /// Passes through its banks.
    pub wavefronts: u8,
    /// Distinct sectors touched.
    pub sectors: u8,
    /// Lanes that take part.
    pub lanes: u8,
}

/// A named barrier and how many warps meet at it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BarrierOperand {
    /// 0 to 15.
    pub id: u8,
    /// 0 for the whole block.
    pub warps: u8,
}

/// One operation on one mbarrier.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MbarrierOperand {
    /// The rank of the block that holds it; 0 without clusters.
    pub rank: u8,
    /// Its offset in that block's shared memory.
    pub offset: u32,
    /// What is done.
    pub action: MbarrierAction,
    /// For a wait: it is not in a loop that only its success can end, so the warp may have gone on without.
    pub may_time_out: bool,
}

/// What an instruction does to an mbarrier.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MbarrierAction {
    /// Sets it up.
    Init {
        /// Arrivals per phase.
        count: u32,
        /// The parity of the first phase.
        odd: bool,
    },
    /// Changes its pending counts.
    Arrive {
        /// Arrivals, summed over lanes.
        arrivals: u32,
        /// Bytes expected if positive, completed if negative.
        bytes: i32,
    },
    /// Arrives once the warp's earlier `LDGSTS` have landed.
    ArriveAfterCopies {
        /// Arrivals, summed over lanes; 0 if the phase is only held open until then.
        arrivals: u32,
    },
    /// Completes when the current phase's parity differs from this one.
    Wait {
        /// The parity of the phase that must end.
        odd: bool,
    },
    /// Retires it.
    Invalidate,
}

/// A bulk copy. No bytes and no lines means that it was not executed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct BulkOperand {
    /// For loads, the offset of the mbarrier on which the bytes complete.
    pub mbarrier: u32,
    /// For loads, a bit for each rank that receives the data; bit 0 without clusters.
    pub ranks: u16,
    /// Bytes moved to or from shared memory, those out of bounds included.
    pub bytes: u32,
    /// How many [`Line`]s follow.
    pub lines: u32,
}

/// Appends to one warp's stream.
#[derive(Debug, Clone, Default)]
pub struct StreamWriter {
    /// The segment so far. Take it to start the next one; the running bases carry on.
    pub bytes: Vec<u8>,
    bases: [u64; 2],
}

impl StreamWriter {
    /// One that appends to `bytes`, after the global line `number`.
    pub(crate) fn after(number: u64, bytes: Vec<u8>) -> Self {
        Self { bytes, bases: [number, 0] }
    }

    pub(crate) fn last_line(&self) -> u64 {
        self.bases[Region::Global as usize]
    }

    /// Writes global lines that were encoded after the last one, and end in `last`.
    #[inline(always)]
    pub(crate) fn encoded_lines(&mut self, encoded: &[u8], last: u64) {
        self.bytes.extend_from_slice(encoded);
        self.bases[Region::Global as usize] = last;
    }

    /// Writes a stretch number.
    #[inline]
    pub fn stretch(&mut self, number: u32) {
        self.bytes.extend_from_slice(&number.to_le_bytes());
    }

    /// Writes wavefronts, a count, a flag or a set of parts.
    #[inline]
    pub fn byte(&mut self, value: u8) {
        self.bytes.push(value);
    }

    /// Writes a footprint.
    #[inline]
    pub fn footprint(&mut self, footprint: Footprint) {
        self.bytes.extend_from_slice(&[footprint.lines, footprint.wavefronts]);
    }

    /// Writes a line as a 24-bit step from the last one, or in full after a word with no sectors.
    #[inline(always)]
    pub fn line(&mut self, region: Region, line: Line) {
        let base = &mut self.bases[region as usize];
        let step = line.number.wrapping_sub(*base) as i64;
        *base = line.number;
        let masks = u32::from(line.sectors | line.partial << 4);
        if (-(1 << 23)..1 << 23).contains(&step) {
            self.bytes.extend_from_slice(&((step as u32) << 8 | masks).to_le_bytes());
        } else {
            self.bytes.extend((masks << 8).to_le_bytes());
            self.bytes.extend(line.number.to_le_bytes());
        }
    }

    /// Writes one rank's part of a generic access.
    pub fn remote(&mut self, remote: RemoteOperand) {
        self.bytes.extend([remote.rank, remote.wavefronts, remote.sectors, remote.lanes]);
    }

    /// Writes a barrier, or `None` if no lane executes the instruction.
    pub fn barrier(&mut self, barrier: Option<BarrierOperand>) {
        self.bytes.extend(barrier.map_or([0, 0], |barrier| [0x80 | barrier.id, barrier.warps]));
    }

    /// Writes one mbarrier operation.
    pub fn mbarrier(&mut self, operand: MbarrierOperand) {
        let (tag, first, second) = match operand.action {
            MbarrierAction::Invalidate => (0, 0, 0),
            MbarrierAction::Init { count, odd } => (1, count, odd.into()),
            MbarrierAction::Arrive { arrivals, bytes } => (2, arrivals, bytes as u32),
            MbarrierAction::ArriveAfterCopies { arrivals } => (3, arrivals, 0),
            MbarrierAction::Wait { odd } => (4, operand.may_time_out.into(), odd.into()),
        };
        self.bytes.extend([tag, operand.rank]);
        self.bytes.extend([operand.offset, first, second].iter().flat_map(|word| word.to_le_bytes()));
    }

    /// Writes the head of a bulk copy.
    pub fn bulk(&mut self, bulk: BulkOperand) {
        self.bytes.extend(bulk.ranks.to_le_bytes());
        self.bytes.extend([bulk.mbarrier, bulk.bytes, bulk.lines].iter().flat_map(|word| word.to_le_bytes()));
    }
}

/// A read position in one segment of a warp's stream. Its buffer is reused from warp to warp.
#[derive(Debug, Clone, Default)]
pub struct WarpStream {
    pub(super) bytes: Vec<u8>,
    pub(super) position: usize,
    pub(super) bases: [u64; 2],
}

impl WarpStream {
    /// Whether the current segment is used up.
    #[inline(always)]
    pub fn at_end(&self) -> bool {
        self.position >= self.bytes.len()
    }

    /// The bytes that are left of the current segment.
    #[inline(always)]
    pub fn unread(&self) -> usize {
        self.bytes.len().saturating_sub(self.position)
    }

    /// Passes over operands of a known size.
    #[inline(always)]
    pub fn skip(&mut self, bytes: usize) {
        self.position += bytes;
    }

    /// Where it reads next, for prefetching.
    #[inline(always)]
    pub fn upcoming(&self) -> *const u8 {
        self.bytes.as_ptr().wrapping_add(self.position)
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self) -> [u8; N] {
        // No segment is that long, and the sum then needs no check.
        let first = self.position as u32 as usize;
        self.position = first + N;
        match self.bytes.get(first..first + N).and_then(<[u8]>::first_chunk) {
            Some(&field) => field,
            None => {
                rarely();
                [0; N]
            }
        }
    }

    #[inline(always)]
    fn word(&mut self) -> u32 {
        u32::from_le_bytes(self.take())
    }

    /// Reads a stretch number. In a damaged trace it may be out of range.
    #[inline(always)]
    pub fn stretch(&mut self) -> u32 {
        self.word()
    }

    /// Reads wavefronts, a count, a flag or a set of parts.
    #[inline(always)]
    pub fn byte(&mut self) -> u8 {
        self.take::<1>()[0]
    }

    /// Reads a footprint.
    #[inline(always)]
    pub fn footprint(&mut self) -> Footprint {
        let [lines, wavefronts] = self.take();
        Footprint { lines, wavefronts }
    }

    /// Reads a line.
    #[inline(always)]
    pub fn line(&mut self, region: Region) -> Line {
        let word = self.word();
        let (number, masks) = if word & 15 == 0 {
            rarely();
            (u64::from_le_bytes(self.take()), (word >> 8) as u8)
        } else {
            (self.bases[region as usize].wrapping_add_signed(i64::from(word as i32 >> 8)), word as u8)
        };
        self.bases[region as usize] = number;
        Line { number, sectors: masks & 15, partial: masks >> 4 }
    }

    /// Shows the number of each line of the next so many accesses, which are global, and leaves them unread.
    #[inline(always)]
    pub fn preview(&mut self, accesses: u8, mut show: impl FnMut(u64)) {
        let (position, bases) = (self.position, self.bases);
        for _ in 0..accesses {
            for _ in 0..self.footprint().lines {
                show(self.line(Region::Global).number);
            }
        }
        (self.position, self.bases) = (position, bases);
    }

    /// Reads one rank's part of a generic access.
    pub fn remote(&mut self) -> RemoteOperand {
        let [rank, wavefronts, sectors, lanes] = self.take();
        RemoteOperand { rank, wavefronts, sectors, lanes }
    }

    /// Reads a barrier, or `None` if no lane executes the instruction.
    #[inline(always)]
    pub fn barrier(&mut self) -> Option<BarrierOperand> {
        let [id, warps] = self.take();
        (id & 0x80 != 0).then_some(BarrierOperand { id: id & 15, warps })
    }

    /// Reads one mbarrier operation.
    pub fn mbarrier(&mut self) -> MbarrierOperand {
        let [tag, rank] = self.take();
        let (offset, first, second) = (self.word(), self.word(), self.word());
        let action = match tag {
            1 => MbarrierAction::Init { count: first, odd: second != 0 },
            2 => MbarrierAction::Arrive { arrivals: first, bytes: second as i32 },
            3 => MbarrierAction::ArriveAfterCopies { arrivals: first },
            4 => MbarrierAction::Wait { odd: second != 0 },
            _ => MbarrierAction::Invalidate,
        };
        MbarrierOperand { rank, offset, action, may_time_out: tag == 4 && first != 0 }
    }

    /// Reads the head of a bulk copy. It never announces more lines than the segment can hold.
    pub fn bulk(&mut self) -> BulkOperand {
        let ranks = u16::from_le_bytes(self.take());
        let (mbarrier, bytes, lines) = (self.word(), self.word(), self.word());
        let room = self.unread() / 4;
        BulkOperand { mbarrier, ranks, bytes, lines: lines.min(room as u32) }
    }
}
