//! How the warps of a block wait for each other. Sets of warps are masks.

use crate::device::ops::Reduction;
use crate::device::registers::active;

#[derive(Debug, Clone, Copy, Default)]
struct Named {
    arrived: u32,
    /// Arrivals, since a warp that does not wait can come twice.
    count: u32,
    /// How many complete it; 0 is all.
    expected: u32,
    waiting: u32,
    /// The kind of reduction, and the threads that voted yes and no.
    votes: Option<(Reduction, u32, u32)>,
}

#[derive(Debug, Default)]
pub(in crate::device) struct Barriers {
    all: u32,
    /// The warps that have not exited.
    pub(super) live: u32,
    /// Those that wait at a named barrier.
    pub(super) waiting: u32,
    named: [Named; 16],
    /// For each warp, the result of its last reduction.
    results: [u32; 32],
    /// How many warpgroup products each warp has issued.
    products: [u32; 32],
}

impl Barriers {
    pub(super) fn new(live: u32) -> Self {
        Self { all: live, live, ..Self::default() }
    }

    /// `votes` has the lanes that vote yes, and all that vote.
    pub(super) fn arrive(
        &mut self,
        warp: u32,
        id: usize,
        threads: u32,
        waits: bool,
        votes: Option<(Reduction, u32, u32)>,
    ) {
        let (barrier, waiting) = (&mut self.named[id], u32::from(waits) << warp);
        barrier.arrived |= 1 << warp;
        (barrier.count, barrier.expected) = (barrier.count + 1, threads.div_ceil(32));
        barrier.waiting |= waiting;
        self.waiting |= waiting;
        if let Some((kind, yes, all)) = votes {
            let (_, ayes, noes) = barrier.votes.unwrap_or((kind, 0, 0));
            barrier.votes = Some((kind, ayes + yes.count_ones(), noes + (all & !yes).count_ones()));
        }
        self.settle(id);
    }

    /// A warp that has exited counts as having arrived.
    pub(super) fn exit(&mut self, warp: u32) {
        self.live &= !(1 << warp);
        if self.waiting != 0 {
            (0..16).for_each(|id| self.settle(id));
        }
    }

    fn settle(&mut self, id: usize) {
        let Named { arrived, count, expected, waiting, votes } = self.named[id];
        let everyone = self.live & !arrived == 0 && count + (self.all & !self.live).count_ones() >= expected;
        if count == 0 || !everyone && count != expected {
            return;
        }
        if let Some((kind, ayes, noes)) = votes {
            let result = match kind {
                Reduction::Count => ayes,
                Reduction::All => (noes == 0).into(),
                Reduction::Any => (ayes != 0).into(),
            };
            active(waiting).for_each(|warp| self.results[warp] = result);
        }
        self.waiting &= !waiting;
        self.named[id] = Named::default();
    }

    /// The barrier at which a warp waits, and how many warps have arrived there.
    pub(super) fn awaited(&self, warp: u32) -> Option<(usize, u32)> {
        self.named
            .iter()
            .enumerate()
            .find(|(_, barrier)| barrier.waiting >> warp & 1 != 0)
            .map(|(id, barrier)| (id, barrier.count))
    }

    pub fn result(&self, warp: u32) -> u32 {
        self.results[warp as usize]
    }

    pub fn issue_product(&mut self, warp: u32) {
        self.products[warp as usize] += 1;
    }

    /// Whether the rest of a warp's group have issued as many products as it has.
    pub fn products_done(&self, warp: u32) -> bool {
        (warp & !3..=warp | 3).all(|other| {
            self.live >> other & 1 == 0 || self.products[other as usize] >= self.products[warp as usize]
        })
    }
}
