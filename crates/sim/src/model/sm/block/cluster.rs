//! One block's view of its cluster's barrier.

use warpclock_base::hints::bits;
use warpclock_engine::Cycle;

#[derive(Debug, Default)]
pub(super) struct ClusterBarrier {
    /// How often each of the block's warps has arrived, and each rank is known to have.
    members: [u32; 32],
    ranks: [u32; 16],
    /// When the latest even and odd rounds complete.
    done: [Cycle; 2],
    /// When the block's own latest warp arrived.
    latest: Cycle,
    /// The warps that wait, as bits.
    pub waiting: u32,
}

impl ClusterBarrier {
    pub fn member_arrived(&mut self, member: u8) {
        let times = &mut self.members[usize::from(member)];
        *times = times.saturating_add(1);
    }

    /// After an arrival or an exit at `time`: how often all of the block's warps have now arrived, and
    /// when the last did, if that is news.
    pub fn news(&mut self, rank: u8, live: u32, time: Cycle) -> Option<(u32, Cycle)> {
        let times = bits(live).map(|member| self.members[member]).min().unwrap_or(u32::MAX);
        self.latest = self.latest.max(time);
        (times > self.ranks[usize::from(rank)]).then_some((times, self.latest))
    }

    pub fn rank_arrived(&mut self, rank: u8, times: u32, time: Cycle) {
        let known = &mut self.ranks[usize::from(rank % 16)];
        let round = known.wrapping_add(1) as usize % 2;
        (*known, self.done[round]) = (times.max(*known), self.done[round].max(time));
    }

    /// The ranks, of `size`, that have not come to the round that a warp last arrived for.
    fn late(&self, member: usize, size: usize) -> impl Iterator<Item = usize> {
        (0..size).filter(move |&rank| self.ranks[rank] < self.members[member])
    }

    /// When that round completes, if every rank has arrived for it.
    pub fn release(&self, member: usize, size: usize) -> Option<Cycle> {
        self.late(member, size).next().is_none().then(|| self.done[self.members[member] as usize % 2])
    }

    /// What a warp waits for, if it is this.
    pub fn awaited(&self, member: usize, size: usize) -> Option<String> {
        let (round, late) = (self.members[member], Vec::from_iter(self.late(member, size)));
        (self.waiting >> member & 1 == 1)
            .then(|| format!("round {round} of the cluster barrier, which ranks {late:?} have not reached"))
    }
}
