//! How an executed instruction's operands are made, whatever format it came in.

use super::coalesce::Coalescer;
use super::site::Site;
use super::sync::{BarrierRule, MbarrierRule};
use warpclock_trace::isa::{Op, Transfer};
use warpclock_trace::{Operand, Shape};

#[derive(Debug, Clone, Copy)]
pub(super) enum Rule {
    /// They are the same each time.
    Fixed(Option<Operand>),
    Access(Coalescer),
    Barrier(BarrierRule),
    /// With the number of the register whose value it takes, destinations first.
    Mbarrier(MbarrierRule, usize),
    Bulk(Transfer),
}

impl Rule {
    pub fn new(site: &Site) -> Self {
        match site.op() {
            Op::Memory(memory) => Self::Access(Coalescer::new(memory, site.opcode())),
            Op::Barrier { waits } => Self::Barrier(BarrierRule::new(site, waits)),
            Op::Mbarrier | Op::AsyncStore => {
                Self::Mbarrier(MbarrierRule::new(site), site.destinations.len() + 1)
            }
            Op::Bulk(transfer) => Self::Bulk(transfer),
            op => Self::Fixed((Shape::of(op) == Shape::Flag).then_some(Operand::Executed(true))),
        }
    }
}
