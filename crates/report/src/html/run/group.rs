//! Launches taken together: those of one kernel, or all of a run.

use std::collections::HashMap;

use crate::html::kernel_name;
use warpclock_sim::results::{InstructionResult, KernelResult};

/// Some launches and their sums.
pub(super) struct Group<'a> {
    pub launches: Vec<&'a KernelResult>,
    /// Their additive fields, summed, under the first one's name, demangled.
    pub sum: KernelResult,
}

impl<'a> Group<'a> {
    pub fn of(launches: Vec<&'a KernelResult>) -> Self {
        let name = launches.first().map(|launch| kernel_name(&launch.name)).unwrap_or_default();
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

    /// One kernel's instructions, summed over its launches, each with its cycles; the costliest first.
    pub fn instructions(&self) -> Vec<(f64, InstructionResult)> {
        let mut sums = HashMap::<_, InstructionResult>::new();
        for instruction in self.launches.iter().flat_map(|launch| &launch.instructions) {
            sums.entry((instruction.pc, &instruction.opcode))
                .and_modify(|sum| sum.absorb(instruction))
                .or_insert_with(|| instruction.clone());
        }
        let costed = |sum: InstructionResult| (sum.cpi_stack.total(), sum);
        let mut list: Vec<_> = sums.into_values().map(costed).collect();
        list.sort_by(|(a, x), (b, y)| b.total_cmp(a).then_with(|| (x.pc, &x.opcode).cmp(&(y.pc, &y.opcode))));
        list
    }
}
