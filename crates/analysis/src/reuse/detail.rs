//! Keeps the curves and instructions of only the launches that a report shows, so that memory does not
//! grow with the others.

use super::result::{Curve, KernelCache};

/// The launches that still have their detail.
pub(super) struct Detailed {
    most: Option<usize>,
    kept: Vec<usize>,
}

impl Detailed {
    pub fn new(most: Option<usize>) -> Self {
        Self { most, kept: Vec::new() }
    }

    /// Takes in the last of `kernels`, in place of one that has its name or misses least.
    pub fn admit(&mut self, kernels: &mut [KernelCache]) {
        let (Some(most), [.., newest]) = (self.most, &*kernels) else { return };
        let namesake = self.kept.iter().position(|&at| kernels[at].name == newest.name);
        self.kept.push(kernels.len() - 1);
        let rivals = match namesake {
            Some(place) => vec![place, self.kept.len() - 1],
            None => (0..self.kept.len()).filter(|_| self.kept.len() > most).collect(),
        };
        if let Some(least) =
            rivals.into_iter().rev().min_by_key(|&place| kernels[self.kept[place]].missed_sectors())
        {
            strip(&mut kernels[self.kept.remove(least)]);
        }
    }
}

fn strip(kernel: &mut KernelCache) {
    (kernel.instructions, kernel.l2.dram_curve) = Default::default();
    kernel.advice.truncate(1);
    kernel.advice.shrink_to_fit();
    for level in [&mut kernel.l1.level, &mut kernel.l2.level] {
        (level.curve, level.sizes, level.knees, level.associativity) =
            (Curve::default(), vec![], vec![], vec![]);
    }
}
