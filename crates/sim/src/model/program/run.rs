//! A run: instructions that are simulated as one.

use warpclock_gpu::Pipe;
use warpclock_trace::isa::{COUNTERS, Caching, Scope, Transfer};
use wide::f32x8;

use crate::model::message::Verb;

/// The most instructions in a run.
pub(crate) const LONGEST: u8 = 48;

/// The entry of a warp's scoreboard after its dependence counters. It holds up whatever the warp does next.
pub(crate) const HOLD: u8 = COUNTERS as u8;
/// The last entry, which takes what raises no counter. Only the warp's exit waits for it.
pub(crate) const UNUSED: u8 = HOLD + 1;

/// Cycles at each of the [`Pipe::FIXED`] pipes.
pub(crate) type Busy = f32x8;

/// A turn at a unit of variable latency.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UnitUse {
    /// The pipe that it holds.
    pub pipe: Pipe,
    /// From its turn to its result.
    pub latency: u16,
    /// How long it holds the pipe.
    pub interval: f32,
}

/// What the first instruction of a run does, beyond taking an issue slot.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Head {
    /// Nothing: the compiler has allowed for its latency.
    Fixed,
    /// Queues for a unit, and raises counters until it has been through it.
    Unit(UnitUse),
    /// Loads from constant memory.
    Constant {
        /// How long it holds that pipe.
        interval: f32,
        /// What its passes after the first add to its latency.
        replays: u16,
    },
    /// Exchanges values between lanes.
    Shuffle,
    /// Fetches from a texture.
    Texture,
    /// Accesses the block's shared memory.
    Shared(Registers),
    /// Loads from global or local memory.
    Load(Global),
    /// Stores to global or local memory, or is an atomic there.
    Write(Global),
    /// Accesses whichever space each lane's address is in.
    Generic(Global),
    /// Arrives at a named barrier.
    Barrier {
        /// It then waits for the others.
        waits: bool,
    },
    /// Commits a group of asynchronous copies.
    Commit,
    /// Waits for groups of copies.
    GroupWait {
        /// How many may be left.
        remaining: u8,
    },
    /// Waits until its warp's writes can be seen.
    Fence(Scope),
    /// Empties the L1.
    InvalidateL1,
    /// Sleeps.
    Sleep,
    /// Arrives at the cluster's barrier.
    ClusterArrive,
    /// Waits for it.
    ClusterWait,
    /// Lets programmatic launches that depend on its kernel start.
    LaunchDependents,
    /// In such a launch, waits for the kernel before it.
    AwaitPrimary,
    /// Acts on mbarriers.
    Mbarrier {
        /// It does so once its warp's products are complete.
        after_products: bool,
    },
    /// Starts a copy by the tensor memory accelerator.
    Bulk(Transfer),
    /// Meets the other warps of its warpgroup.
    WarpgroupArrive,
    /// Starts an asynchronous matrix product.
    WarpgroupMma {
        /// It closes a group.
        commits: bool,
        /// It takes all of the SM's tensor cores.
        whole_sm: bool,
        /// The passes in which its share of the operands is read from shared memory.
        wavefronts: u8,
        /// Its turn at the tensor core.
        turn: UnitUse,
    },
    /// Waits for groups of products.
    WarpgroupWait {
        /// How many may be left.
        remaining: u8,
    },
}

/// The variants of an access that goes through the L1's tags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Global {
    pub(crate) verb: Verb,
    pub(crate) caching: Caching,
    /// It is to a thread's own stack.
    pub(crate) local: bool,
    /// The data goes to shared memory, and the load belongs to the warp's next group.
    pub copy: bool,
    /// A `DEPBAR` waits for its counter to fall part of the way, so it is a group of its own.
    pub(crate) commits: bool,
    pub(crate) registers: Registers,
    pub(crate) form: Form,
    /// How many accesses, from this one on, the host should make ready for. It changes no result.
    pub(crate) previews: u8,
}

impl Global {
    /// Itself, but for what a [simple](Form::Simple) load does not have.
    #[inline(always)]
    pub(crate) fn simplified(self) -> Self {
        Self { caching: Caching::Normal, local: false, copy: false, commits: false, ..self }
    }
}

/// How much of the L1's work an access may need. It changes no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// A plain load into registers, cached as usual.
    Simple,
    /// A read or a store of global memory, through an L1 with no mechanism or key that is seldom set.
    Plain,
    General,
}

/// The cycles that a memory instruction takes to move its registers, beyond those of the narrowest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Registers {
    /// Until its sub-core can hand over the next.
    pub(crate) entry: u8,
    /// Until its sources may be overwritten.
    pub(crate) sources: u8,
    /// Until the last of its result is written, if that comes from the L1.
    pub(crate) result: u8,
}

/// One instruction of any kind, and the fixed-latency instructions after it that wait for nothing.
#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
pub struct Run {
    /// What its first instruction does.
    pub head: Head,
    /// How long it takes its warp, when nothing is in the way.
    pub length: u32,
    /// The part of that which follows its last instruction's issue.
    pub(crate) tail: u16,
    /// The scoreboard entries that it waits for, as bits. [`HOLD`] is always among them.
    pub(crate) waits: u8,
    /// The first two of those by number, and any further counters as bits.
    pub(crate) first_waits: [u8; 2],
    pub(crate) more_waits: u8,
    /// The counters that it raises; [`UNUSED`] stands in for none.
    pub(crate) write: u8,
    pub(crate) read: u8,
    pub(crate) instructions: u8,
    /// How long it takes the issue port.
    pub(crate) port: u8,
    /// As [`LineRequest::pc_units`](crate::model::message::LineRequest).
    pub(crate) pc_units: u16,
    /// The line of code that holds its last instruction.
    pub(crate) code_line: u32,
    pub(crate) busy: Busy,
}

const _: () = assert!(size_of::<Run>() == 64);

impl Run {
    /// The entry that holds its result, or else the whole warp.
    pub(crate) fn result_or_hold(&self) -> u8 {
        if self.write == UNUSED { HOLD } else { self.write }
    }

    /// Appends a run of one instruction, if nothing is lost by that.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let holds_warp = match self.head {
            Head::Barrier { waits } => waits,
            Head::Mbarrier { .. } => self.write == UNUSED,
            Head::GroupWait { .. }
            | Head::Fence(_)
            | Head::Sleep
            | Head::ClusterWait
            | Head::AwaitPrimary
            | Head::WarpgroupArrive
            | Head::WarpgroupWait { .. } => true,
            _ => false,
        };
        let fits =
            next.head == Head::Fixed && next.waits == 1 << HOLD && !holds_warp && self.instructions < LONGEST;
        if fits {
            self.instructions += 1;
            self.port += next.port;
            self.length += next.length;
            self.tail = next.tail;
            self.busy += next.busy;
            self.code_line = next.code_line;
        }
        fits
    }
}
