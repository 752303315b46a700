//! What each command waits for, and where the streams are quiet.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use warpclock_trace::{Command, Order};

/// The host runs at most so many commands ahead of the oldest that has not ended.
pub(super) const QUEUE_DEPTH: usize = 1024;

/// A command with what it waits for. Commands are named by their positions.
#[derive(Debug, Clone)]
pub(super) struct Step {
    pub command: Command,
    pub stream: u64,
    pub after: SmallVec<[u32; 4]>,
    /// The one of those whose blocks need only have signalled or exited.
    pub programmatic: Option<u32>,
    /// It and all later commands wait for all the earlier ones.
    pub follows_quiet: bool,
}

impl Step {
    pub fn launch(&self) -> Option<usize> {
        self.command.launch()
    }
}

/// The commands that one waits for, directly or not. Bit n is the one that lies n + 1 before it.
#[derive(Debug, Clone, Copy, Default)]
struct Ancestors([u64; QUEUE_DEPTH / 64]);

impl Ancestors {
    fn has(&self, distance: usize) -> bool {
        self.0[(distance - 1) / 64] >> ((distance - 1) % 64) & 1 != 0
    }

    /// Adds the command at `distance`, and its own ancestors.
    fn add(&mut self, distance: usize, theirs: &Self) {
        let (words, bits) = (distance / 64, distance % 64);
        for (index, word) in self.0.iter_mut().enumerate().skip(words) {
            let below = (index - words).checked_sub(1).map_or(0, |below| theirs.0[below]);
            *word |= ((u128::from(theirs.0[index - words]) << 64 | u128::from(below)) << bits >> 64) as u64;
        }
        self.0[(distance - 1) / 64] |= 1 << ((distance - 1) % 64);
    }

    /// The distance of the oldest of the `count` commands before that is no ancestor, or 0.
    fn oldest_other(&self, count: usize) -> usize {
        let others = |index: usize| !self.0[index] & u64::MAX >> (64 * (index + 1)).saturating_sub(count);
        let oldest = (0..count.div_ceil(64)).rfind(|&index| others(index) != 0);
        oldest.map_or(0, |index| 64 * (index + 1) - others(index).leading_zeros() as usize)
    }
}

/// Commands in the order in which they were given.
#[derive(Debug, Default)]
pub(super) struct Steps {
    pub steps: Vec<Step>,
    /// The position of the first.
    first: usize,
    /// Of the latest commands, the latest first.
    ancestors: VecDeque<Ancestors>,
    /// The indices of those that follow quiet, as far as is known.
    quiet: Vec<usize>,
}

impl Steps {
    /// Commands from position `first` on. All before them have ended.
    pub fn from(first: usize) -> Self {
        Self { first, ..Self::default() }
    }

    /// Adds a command that waits for all before it.
    pub fn push_in_order(&mut self, command: Command, stream: u64) {
        let before = (self.first + self.steps.len()).checked_sub(1).map(|position| position as u32);
        self.push(command, Order { stream, after: before.as_slice(), programmatic: None }, |_| false);
    }

    /// Adds a command. It also waits for each earlier one that `conflicts` with it.
    pub fn push(&mut self, command: Command, order: Order, mut conflicts: impl FnMut(usize) -> bool) {
        let (position, reach) = (self.first + self.steps.len(), self.ancestors.len());
        let distance_to = |earlier: u32| position.saturating_sub(earlier as usize);
        let mut after = SmallVec::from_slice(order.after);
        after.retain(|earlier| (1..=reach).contains(&distance_to(*earlier)));
        let mut ancestors = Ancestors::default();
        for distance in after.iter().map(|&earlier| distance_to(earlier)) {
            ancestors.add(distance, &self.ancestors[distance - 1]);
        }
        for distance in 1..=ancestors.oldest_other(reach) {
            if !ancestors.has(distance) && conflicts(position - distance) {
                ancestors.add(distance, &self.ancestors[distance - 1]);
                after.push((position - distance) as u32);
            }
        }
        let programmatic = order.programmatic.filter(|earlier| after.contains(earlier));
        let overlap = ancestors.oldest_other(reach).max(programmatic.map_or(0, distance_to));
        let index = self.steps.len();
        self.quiet.push(index);
        self.steps.push(Step { command, stream: order.stream, after, programmatic, follows_quiet: true });
        while let Some(later) = self.quiet.pop_if(|later| *later > index - overlap) {
            self.steps[later].follows_quiet = false;
        }
        self.ancestors.truncate(QUEUE_DEPTH - 1);
        self.ancestors.push_front(ancestors);
    }
}

/// Cuts `range` of `steps` into its *groups*, which lie between the points where the streams are quiet.
pub(super) fn groups(steps: &[Step], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    steps[range].chunk_by(|_, later| !later.follows_quiet).map(move |group| {
        start += group.len();
        start - group.len()..start
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn quiet_points_are_where_all_later_commands_wait_for_all_earlier(
            waits in prop::collection::vec(prop::collection::vec(prop_oneof![9 => 1..3usize, 1 => 1..150usize], 1..5), 1..200),
        ) {
            let (mut steps, mut ancestors) = (Steps::default(), Vec::<Vec<bool>>::new());
            for (position, distances) in waits.iter().enumerate() {
                let after = Vec::from_iter(distances.iter().filter_map(|&by| Some(position.checked_sub(by)? as u32)));
                let reaches = |to: usize| after.iter().any(|&by| by as usize == to || ancestors[by as usize].get(to) == Some(&true));
                ancestors.push((0..position).map(reaches).collect());
                // The first is given, and the others are found as conflicts.
                let order = Order { stream: 0, after: &after[..after.len().min(1)], programmatic: None };
                steps.push(Command::Launch(position), order, |earlier| after.contains(&(earlier as u32)));
            }
            for (cut, step) in steps.steps.iter().enumerate() {
                let quiet = ancestors[cut..].iter().all(|later| later[..cut].iter().all(|&waits| waits));
                prop_assert_eq!(step.follows_quiet, quiet, "at {}", cut);
            }
        }
    }
}
