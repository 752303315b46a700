//! What earlier kernels and the host's copies have left in the L2.

use std::sync::Arc;

use crate::line::interpolate;
use crate::predict::observed::Measured;
use warpclock_trace::stream::SECTOR_BYTES;

/// All that has passed through the L2 before a kernel, as if none of it had been used twice.
#[derive(Debug, Clone)]
pub(in super::super) struct History {
    /// After each copy and each kernel of the trace: the bytes so far, and the written sectors among them.
    sums: Arc<[(f64, f64)]>,
    /// How many of those came before this kernel.
    length: usize,
}

impl History {
    /// The history of each kernel.
    pub fn of(kernels: &[Measured], cold: bool) -> impl Iterator<Item = Self> {
        let mut sums = vec![(0.0, 0.0)];
        for kernel in kernels {
            let copied = kernel.copied_bytes as f64;
            let own = (kernel.l2_bytes(), kernel.profile.footprint.written as f64);
            for (bytes, written) in [(copied, copied / SECTOR_BYTES as f64), own] {
                let sum = sums[sums.len() - 1];
                sums.push((sum.0 + bytes, sum.1 + written));
            }
        }
        let sums: Arc<[_]> = sums.into();
        (1..=kernels.len())
            .map(move |kernel| Self { sums: sums.clone(), length: if cold { 1 } else { 2 * kernel } })
    }

    /// The written sectors that leave an L2 of `size` bytes when `new` bytes come in.
    pub fn pushed_out(&self, size: f64, new: f64) -> f64 {
        self.written_before((size - new).max(0.0)) - self.written_before(size)
    }

    /// The written sectors that are older than the latest `bytes`.
    fn written_before(&self, bytes: f64) -> f64 {
        let sums = &self.sums[..self.length];
        interpolate(sums, |&point| point, sums[sums.len() - 1].0 - bytes)
    }
}
