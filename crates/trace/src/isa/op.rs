//! Operation classes: all that the models know of an opcode.

/// The execution unit of an instruction that touches no memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unit {
    /// FP32 multiply-add, on either half of the FMA pipe.
    Fp32,
    /// Integer multiply-add and packed FP16, on one half of the FMA pipe.
    Multiply,
    /// Integer addition, logic, shifts, comparisons, moves and fast conversions.
    Alu,
    /// Double precision.
    Fp64,
    /// Transcendentals, bit counts and slow conversions; variable latency.
    Special,
    /// The uniform datapath.
    Uniform,
    /// Branches, calls, exits and convergence.
    Branch,
    /// Reads of special registers, and other short trips off the pipes; variable latency.
    SpecialRegister,
    /// Needs an issue slot and nothing else.
    None,
}

/// Where a memory instruction's addresses point.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    /// Device memory.
    Global,
    /// Per-thread stacks and spills.
    Local,
    /// The block's own shared memory.
    Shared,
    /// Decided per lane: any of the others, or the shared memory of another block of the cluster.
    Generic,
}

/// What a memory instruction does at its addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    /// Reads into registers.
    Load,
    /// Writes.
    Store,
    /// Reads, modifies and writes, and returns the old value.
    Atomic,
    /// An atomic that returns nothing.
    Reduce,
    /// `LDGSTS`: reads global memory into shared memory, asynchronously.
    Copy,
}

/// How a global load uses the L1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Caching {
    /// Looks in the L1, and keeps what it fetches.
    Normal,
    /// Looks in the L1, and what it fetches is evicted first (`.NA`, `.EF`, `.LU`).
    Streaming,
    /// Always goes to the L2 (`.STRONG.GPU`, `.STRONG.SYS`, `.BYPASS`).
    Bypass,
}

/// An instruction with one address per lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MemoryOp {
    /// What it does.
    pub access: Access,
    /// Where.
    pub space: Space,
    /// Bytes per lane.
    pub bytes: u8,
    /// How it uses the L1.
    pub caching: Caching,
    /// Sectors that the L2 is asked to fetch on a miss (`.LTC128B` is 4); 0 without a hint.
    pub prefetch_sectors: u8,
    /// An atomic on floating-point values.
    pub float: bool,
}

/// Who must see a thread's writes before a fence completes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    /// The block: `MEMBAR.*.CTA` and the proxy fences.
    Block,
    /// The whole GPU, or more.
    Gpu,
}

/// The direction of a bulk (TMA) copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transfer {
    /// Global to shared memory.
    Load,
    /// Shared to global memory.
    Store,
    /// Shared to global memory, combining with what is there.
    Reduce,
    /// Global memory to the L2.
    Prefetch,
}

/// An operation class. [`crate::stream`] says which carry operands in a warp's stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    /// Arithmetic, logic or control flow.
    Compute(Unit),
    /// A warp-level matrix product.
    Mma {
        /// Its multiply-adds: M·N·K, halved if it is sparse.
        macs: u32,
    },
    /// `LDC`: a load from constant memory, whose address is not traced.
    Constant,
    /// An exchange between lanes, through the shared-memory crossbar.
    Shuffle,
    /// A texture or surface access, whose addresses are not traced.
    Texture,
    /// A load, store or atomic.
    Memory(MemoryOp),
    /// `LDGDEPBAR`: holds its counter until the warp's earlier `LDGSTS` have landed.
    CopyCommit,
    /// `DEPBAR`: waits until a counter has fallen to the instruction's immediate.
    CounterWait,
    /// `BAR`: a named barrier of the block.
    Barrier {
        /// False for `BAR.ARV`.
        waits: bool,
    },
    /// `MEMBAR` and `FENCE`.
    Fence(Scope),
    /// `CCTL.IVALL`: empties the L1.
    InvalidateL1,
    /// `NANOSLEEP` for the instruction's immediate. `NANOSLEEP.SYNCS` is not one: it is a no-op.
    Sleep,
    /// `UCGABAR_ARV`.
    ClusterArrive,
    /// `UCGABAR_WAIT`.
    ClusterWait,
    /// `SYNCS` and `ARRIVES`: an operation on mbarriers.
    Mbarrier,
    /// `STAS` and `REDAS`: writes another block's shared memory and completes bytes on its mbarrier.
    AsyncStore,
    /// A bulk copy by the tensor memory accelerator.
    Bulk(Transfer),
    /// `UTMACMDFLUSH`: holds its counter until the warp's earlier bulk stores have been read.
    BulkCommit,
    /// `WARPGROUP.ARRIVE`: the four warps of a warpgroup meet.
    WarpgroupArrive,
    /// An asynchronous matrix product: `HGMMA` and its kin, and Blackwell's `UTC*MMA`.
    WarpgroupMma {
        /// The work that one warp starts, counted as for [`Op::Mma`]: a quarter of a warpgroup's product, or
        /// its SM's whole [tile](super::Opcode::tile) in tensor memory.
        macs: u32,
        /// It closes a group.
        commits: bool,
    },
    /// `WARPGROUP.DEPBAR`: waits until no more groups remain than the instruction's immediate.
    WarpgroupWait,
}

impl Op {
    /// The same class, closing a group or not if it is a warpgroup product.
    pub fn committing(self, commits: bool) -> Self {
        match self {
            Self::WarpgroupMma { macs, .. } => Self::WarpgroupMma { macs, commits },
            other => other,
        }
    }
}
