//! The control-flow graph, as far as the trace has walked it.

use crate::Stretch;

/// Which instruction can follow which, and how often each is executed.
pub(crate) struct Flow<'a> {
    pub executions: &'a [u64],
    /// Whether some warp went straight on from each instruction.
    pub(super) falls_through: Vec<bool>,
    /// Every other step, as sorted pairs of instructions, and whether any starts at each instruction.
    jumps: Vec<(u32, u32)>,
    branches: Vec<bool>,
}

impl<'a> Flow<'a> {
    /// `successors` gives, for each stretch, those that came after it.
    pub fn new(executions: &'a [u64], stretches: &[Stretch], successors: &[&[u32]]) -> Self {
        let (mut falls_through, mut branches) =
            (vec![false; executions.len()], vec![false; executions.len()]);
        let mut jumps = Vec::new();
        for (stretch, successors) in stretches.iter().zip(successors) {
            let last = stretch.first + stretch.length - 1;
            falls_through[stretch.first as usize..last as usize].fill(true);
            for next in successors.iter().map(|&next| stretches[next as usize].first) {
                if next == last + 1 {
                    falls_through[last as usize] = true;
                } else {
                    branches[last as usize] = true;
                    jumps.push((last, next));
                }
            }
        }
        jumps.sort_unstable();
        jumps.dedup();
        Self { executions, falls_through, jumps, branches }
    }

    pub(super) fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let start =
            self.branches[index].then(|| self.jumps.partition_point(|&(from, _)| (from as usize) < index));
        let jumps = start.map_or(&[][..], |start| &self.jumps[start..]);
        let targets =
            jumps.iter().take_while(move |&&(from, _)| from as usize == index).map(|&(_, to)| to as usize);
        self.falls_through[index].then_some(index + 1).into_iter().chain(targets)
    }
}
