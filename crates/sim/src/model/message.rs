//! What partitions tell each other. SMs are the engine's front stage. The back stage is the slice groups,
//! then the GPCs, then the dispatcher.

use super::time::Stamp;
use warpclock_engine::Cycle;

/// The messages at the start of an inbox that are prefetched. The host finds the rest by itself.
pub(crate) const PREFETCHED_MAIL: usize = 16;

/// Which of the kernels that are on the GPU together something belongs to.
pub(crate) type KernelSlot = u8;

/// What a request does to a line of the L2.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Verb {
    #[default]
    Read,
    /// A read that, on a miss, brings the whole line into the L2.
    ReadAhead,
    /// A read that no copy in the other partition may serve.
    ReadHome,
    /// Brings sectors into the L2, and sends nothing back.
    Prefetch,
    Write,
    Reduce,
    ReduceFloat,
    /// A reduction that returns the old values.
    Atomic,
    AtomicFloat,
}

impl Verb {
    #[inline(always)]
    pub fn sends_data(self) -> bool {
        !matches!(self, Self::Read | Self::ReadAhead | Self::ReadHome | Self::Prefetch)
    }

    #[inline(always)]
    pub fn returns_data(self) -> bool {
        !matches!(self, Self::Prefetch | Self::Write | Self::Reduce | Self::ReduceFloat)
    }
}

/// One line's worth of traffic from an SM to the L2.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C, packed)]
pub(crate) struct LineRequest {
    /// The line's number, then four bits for the sectors that a write covers only in part, then four
    /// for the sectors.
    pub target: u64,
    /// Its serial number among the SM's requests.
    pub token: u32,
    /// How long after it was made it can leave the SM.
    pub delay: u16,
    /// When it was made, from the start of the window.
    pub made: u16,
    /// The offset of its instruction, in units of 8 bytes; it wraps at 512 KiB.
    pub pc_units: u16,
    pub sm: u16,
    pub kernel: KernelSlot,
    pub verb: Verb,
    /// How long its answer is expected to wait for its GPC's port, in units of [`Self::PORT_WAIT_UNIT`].
    pub port_wait: u8,
}

impl LineRequest {
    pub const PORT_WAIT_UNIT: Cycle = 16;

    #[inline(always)]
    pub fn line(&self) -> u64 {
        self.target >> 8
    }

    #[inline(always)]
    pub fn sectors(&self) -> u8 {
        self.target as u8 & 15
    }

    /// Both of those in one number.
    #[inline(always)]
    pub fn line_and_sectors(&self) -> u64 {
        self.target & !0xf0
    }

    /// The sectors that a write covers only in part.
    #[inline(always)]
    pub fn partial(&self) -> u8 {
        self.target as u8 >> 4
    }

    #[inline(always)]
    pub fn pc(&self) -> u32 {
        u32::from(self.pc_units) * 8
    }
}

/// An access to another SM's shared memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RemoteRequest {
    pub token: u32,
    pub made: u32,
    pub delay: u32,
    pub sm: u16,
    pub to: u16,
    pub kernel: KernelSlot,
    pub verb: Verb,
    /// Sector-sized pieces that it is cut into.
    pub pieces: u8,
    /// Its passes through the receiver's banks.
    pub wavefronts: u8,
}

/// A block, as its cluster's other blocks address it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Peer(u32);

impl Peer {
    /// `tenant` counts the slot's blocks, so that a later one ignores mail for an earlier one.
    pub fn new(sm: usize, slot: u32, tenant: u32) -> Self {
        Self(tenant << 18 | slot << 12 | sm as u32)
    }

    pub fn sm(self) -> u16 {
        self.0 as u16 & 0xfff
    }

    pub fn slot(self) -> u8 {
        (self.0 >> 12) as u8 & 63
    }
}

/// Something that happens to a block of the same cluster.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Signal {
    /// Arrivals at an mbarrier, and bytes expected (positive) or completed (negative). An asynchronous
    /// store brings its data along, in sector-sized `pieces`.
    Mbarrier { offset: u32, arrivals: u16, bytes: i32, pieces: u8 },
    /// A bulk copy has brought these bytes, and completes them at an mbarrier. They are a multicast from
    /// the L2, or else come over the network from the sender's shared memory.
    Bulk { offset: u32, bytes: u32, multicast: bool },
    /// All warps of this rank have arrived at the cluster barrier so many times.
    Arrived { rank: u8, times: u32 },
}

/// A warp's access to a flag in global memory, issued `delay` after the start of the window.
#[derive(Debug, Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct FlagRequest {
    pub action: warpclock_trace::FlagAction,
    pub flag: u32,
    pub delay: u32,
    /// To the L2 and back.
    pub round_trip: u16,
    pub sm: u16,
    pub warp: u8,
    pub kernel: KernelSlot,
}

/// From an SM.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Request {
    Line(LineRequest),
    Remote(RemoteRequest),
    Flag(FlagRequest),
    /// For the GPC's network to carry, `delay` after the start of the window.
    Signal {
        sm: u16,
        kernel: KernelSlot,
        to: Peer,
        delay: i32,
        signal: Signal,
    },
    /// The sectors that this window's requests put through the GPC's ports.
    Load {
        sm: u16,
        read: u32,
        write: u32,
    },
    /// A block lets programmatic launches start.
    LaunchDependents {
        sm: u16,
        slot: u8,
        kernel: KernelSlot,
        time: Cycle,
    },
    /// A warp of such a launch waits for the kernel before it. The answer is a [`Reply::Flag`].
    AwaitPrimary {
        sm: u16,
        warp: u8,
        kernel: KernelSlot,
        time: Cycle,
    },
    BlockDone {
        sm: u16,
        slot: u8,
        kernel: KernelSlot,
        time: Cycle,
    },
}

impl Request {
    /// What a slice group has been sent.
    #[inline(always)]
    pub fn for_l2(&self) -> &LineRequest {
        let Self::Line(request) = self else { unreachable!("slice groups are sent only lines") };
        request
    }
}

/// To an SM.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Reply {
    /// When a request completes, what served it, and whether it rode on another SM's answer. It may come
    /// any number of windows after the request, but not after the window in which that time falls.
    Answer {
        token: u32,
        done: Stamp,
        merged: bool,
    },
    /// A GPC port was backed up, and passed the window's requests between these times.
    Queue {
        first: Cycle,
        last: Cycle,
    },
    /// Other SMs' accesses have taken so many passes through this one's banks.
    Visits {
        wavefronts: u32,
    },
    /// An L2 prefetcher wants these sectors: the SM sends a [`Verb::Prefetch`] for them, if it has room.
    Prefetch {
        line: u64,
        sectors: u8,
        kernel: KernelSlot,
    },
    /// It takes effect `delay` after the start of the window that it is read in.
    Signal {
        to: Peer,
        delay: i32,
        signal: Signal,
    },
    /// When a warp's poll of a flag returns, and whether it gave up.
    Flag {
        warp: u8,
        time: Cycle,
        timed_out: bool,
    },
    /// Nothing else can move, so in each block one wait on an mbarrier ends, if it may time out.
    TimeOut,
    /// Starts a block, in consecutive warp slots. Its cluster's ranks follow as [`Reply::Peer`]s.
    Launch {
        kernel: KernelSlot,
        slot: u8,
        first_warp: u8,
        block: u64,
        time: Cycle,
    },
    /// Under slack: the block that takes a slot when its present one ends, but no sooner than `time`.
    Successor {
        slot: u8,
        block: u64,
        time: Cycle,
    },
    Peer {
        slot: u8,
        rank: u8,
        peer: Peer,
    },
}

impl Reply {
    /// Whether it should have taken effect before `time`.
    pub fn precedes(&self, time: Cycle) -> bool {
        match *self {
            Self::Answer { done, .. } => done.time() < time,
            Self::Signal { delay, .. } => delay < 0,
            Self::Launch { time: start, .. } | Self::Flag { time: start, .. } => start < time,
            Self::Queue { .. }
            | Self::Visits { .. }
            | Self::Prefetch { .. }
            | Self::Successor { .. }
            | Self::Peer { .. }
            | Self::TimeOut => false,
        }
    }
}

// Messages are most of the memory traffic between the stages.
const _: () = assert!(size_of::<Request>() <= 24 && size_of::<Reply>() <= 24);
