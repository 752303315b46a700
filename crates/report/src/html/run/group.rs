//! Launches taken together: those of one kernel, or all of a run.

use std::collections::HashMap;

use warpclock_sim::results::{InstructionResult, KernelResult};

/// Some launches and their sums.
pub(super) struct Group<'a> {
    pub launches: Vec<&'a KernelResult>,
    /// Their additive fields, summed, under the first one's name.
    pub sum: KernelResult,
}

impl<'a> Group<'a> {
    pub fn of(launches: Vec<&'a KernelResult>) -> Self {
        let name = launches.first().map(|launch| launch.name.clone()).unwrap_or_default();
        let sum = KernelResult { name, ..KernelResult::sum(launches.iter().copied()) };
        Self { launches, sum }
    }

    /// One group for each kernel name, the costliest first.
    pub fn by_kernel(launches: &'a [KernelResult]) -> Vec<Self> {
        let mut named = HashMap::<&str, Vec<_>>::new();
        for launch in launches {
            named.entry(&launch.name).or_default().push(launch);
        }
        let mut groups: Vec<_> = named.into_values().map(Self::of).collect();
        groups.sort_by_key(|group| (std::cmp::Reverse(group.sum.cycles), group.launches[0].id));
        groups
    }

    /// One kernel's instructions, summed over its launches; the costliest first.
    pub fn instructions(&self) -> Vec<InstructionResult> {
        let mut sums = HashMap::<_, InstructionResult>::new();
        for instruction in self.launches.iter().flat_map(|launch| &launch.instructions) {
            sums.entry((instruction.pc, &instruction.opcode))
                .and_modify(|sum| sum.absorb(instruction))
                .or_insert_with(|| instruction.clone());
        }
        let mut list: Vec<_> = sums.into_values().collect();
        // A sample's launches stand for others.
        let weight = self.sum.cycles as f64
            / self.launches.iter().map(|launch| launch.cycles).sum::<u64>().max(1) as f64;
        list.iter_mut().for_each(|one| one.cpi_stack = one.cpi_stack.map(|cycles| cycles * weight));
        let cost = |one: &InstructionResult| one.cpi_stack.total();
        list.sort_by(|a, b| {
            cost(b).total_cmp(&cost(a)).then_with(|| (a.pc, &a.opcode).cmp(&(b.pc, &b.opcode)))
        });
        list
    }
}
