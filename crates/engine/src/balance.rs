//! Dividing the partitions among threads by measured work. The projection follows the same rules.

/// A thread helps those up to this far from it. Further ones are often on another node.
const REACH: usize = 8;

/// Who runs what in a shift.
#[derive(Debug, Clone)]
pub(super) struct Division {
    /// In the front and in the back, thread i has partitions `cuts[i]..cuts[i + 1]`.
    pub cuts: [Vec<usize>; 2],
    /// For each stage, whether threads that are done help their neighbours.
    pub lend: [bool; 2],
    /// One window in this many is sampled: the shift may end with it.
    pub stride: u64,
    /// Sampled windows are timed, partition by partition.
    pub timed: bool,
}

impl Division {
    pub fn team(&self) -> usize {
        self.cuts[0].len() - 1
    }

    /// Whether the shift's window of this number is sampled.
    pub fn samples(&self, window: u64) -> bool {
        window.is_multiple_of(self.stride)
    }
}

/// Cuts partitions into `threads` consecutive ranges of nearly equal cost, which keeps neighbours together.
pub(super) fn cuts(costs: &[u64], threads: usize) -> Vec<usize> {
    // A partition that has been idle may wake, so none is free.
    let floor = costs.iter().sum::<u64>() / (64 * costs.len().max(1) as u64) + 1;
    let total: u64 = costs.iter().map(|cost| cost + floor).sum();
    let (mut cuts, mut before) = (vec![0], 0);
    for (partition, cost) in costs.iter().map(|cost| cost + floor).enumerate() {
        let owner = ((before + cost / 2) * threads as u64 / total) as usize;
        cuts.resize(cuts.len().max(owner + 1), partition);
        before += cost;
    }
    cuts.resize(threads + 1, costs.len());
    cuts
}

/// How many of its `due` partitions a thread keeps off its shelf: the first quarter, and at least one.
pub(super) fn kept(due: usize) -> usize {
    due.div_ceil(4)
}

/// The shelves that thread `me` empties, in order: its own, then those of its nearest neighbours.
pub(super) fn shelves(me: usize, team: usize) -> impl Iterator<Item = usize> {
    let neighbours = (1..=REACH).flat_map(move |step| [me.wrapping_sub(step), me + step]);
    [me].into_iter().chain(neighbours).filter(move |&thread| thread < team)
}
