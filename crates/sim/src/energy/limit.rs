//! The power limit: the search for a clock that keeps to it.

use warpclock_base::numbers::counted;
use warpclock_gpu::Gpu;

/// The share of the limit that is aimed at, so that the search mostly ends at its second try.
const AIM: f64 = 0.99;
/// After so many lower clocks, the last one stands.
const MOST_TRIES: u32 = 6;

/// Lowers the clock of some work until its power is within `clock.limit_watts`.
#[derive(Debug, Default)]
pub struct Governor {
    /// The try before: its clock and its watts.
    last: Option<(f64, f64)>,
    tries: u32,
}

impl Governor {
    /// The clock to try next, given the watts at this one; `None` if this one stands.
    pub fn lower(&mut self, gpu: &Gpu, clock_mhz: f64, watts: f64) -> Option<f64> {
        let (limit, least) = (gpu.clock.limit_watts, gpu.clock.least_mhz);
        if gpu.sm.clock_locked || watts <= limit || clock_mhz <= least || self.tries == MOST_TRIES {
            return None;
        }
        // Power goes with about the square of the clock where the SMs set the pace, and with much less where
        // memory does. Two tries show which.
        let exponent =
            self.last.map_or(2.0, |last| ((last.1 / watts).ln() / (last.0 / clock_mhz).ln()).clamp(0.1, 3.0));
        (self.last, self.tries) = (Some((clock_mhz, watts)), self.tries + 1);
        Some((clock_mhz * (AIM * limit / watts).powf(1.0 / exponent).max(0.5)).floor().max(least))
    }
}

/// A note if any of the kernels, each an id and its watts, drew more than the limit.
pub fn passed_limit(gpu: &Gpu, kernels: impl Iterator<Item = (usize, f64)>) -> Option<String> {
    let limit = gpu.clock.limit_watts;
    let over = Vec::from_iter(kernels.filter(|kernel| kernel.1 > limit));
    let (id, watts) = over.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let why = if gpu.sm.clock_locked { "at the locked clock" } else { "even at a lowered clock" };
    let kernels = counted(over.len() as u64, "kernel");
    Some(format!("{kernels} passed the power limit of {limit} W {why}: kernel {id} draws {watts:.0} W"))
}
