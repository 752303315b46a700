//! How an executed instruction's operands are made, wherever it came from.

use super::coalesce::Coalescer;
use super::site::Site;
use super::sync::{BarrierRule, MbarrierRule};
use crate::isa::{Op, Transfer};

#[derive(Debug, Clone, Copy)]
pub(super) enum Rule {
    None,
    /// Whether any lane executes it.
    Flag,
    Access(Coalescer),
    Barrier(BarrierRule),
    /// With the number of the register whose value it takes, destinations first.
    Mbarrier(MbarrierRule, u8),
    Bulk(Transfer),
}

/// What a [`Recorder`](super::Recorder) must be told of each execution, beyond its lanes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// Nothing.
    Nothing,
    /// An address for each lane.
    Addresses,
    /// A barrier's number and its thread count.
    Barrier,
    /// Addresses, and the values of this register; destinations count first.
    Mbarrier(usize),
    /// What a bulk copy moves.
    Bulk,
}

impl Rule {
    pub fn new(site: &Site) -> Self {
        match site.op() {
            Op::Memory(memory) => Self::Access(Coalescer::new(memory, site.opcode())),
            Op::Barrier { waits } => Self::Barrier(BarrierRule::new(site, waits)),
            Op::Mbarrier | Op::AsyncStore => {
                Self::Mbarrier(MbarrierRule::new(site), (site.destinations.len() + 1) as u8)
            }
            Op::Bulk(transfer) => Self::Bulk(transfer),
            op if crate::Shape::of(op) == crate::Shape::Flag => Self::Flag,
            _ => Self::None,
        }
    }

    #[inline]
    pub fn needs(self) -> Needs {
        match self {
            Self::None | Self::Flag => Needs::Nothing,
            Self::Access(_) => Needs::Addresses,
            Self::Barrier(_) => Needs::Barrier,
            Self::Mbarrier(_, register) => Needs::Mbarrier(register.into()),
            Self::Bulk(_) => Needs::Bulk,
        }
    }
}
