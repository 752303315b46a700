//! Stretches of an application's time, which join end to end.

use serde::{Deserialize, Serialize};

use crate::results::{CopyResult, KernelResult};

/// Picoseconds. They are whole, so that a total does not depend on how its parts were grouped.
pub(super) type Time = u64;

pub(super) fn time_of(nanoseconds: f64) -> Time {
    (nanoseconds * 1000.0).round() as Time
}

pub(super) fn nanoseconds(time: Time) -> f64 {
    time as f64 / 1000.0
}

/// What happened in some consecutive commands, with times from their start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Timeline {
    /// The SM cycles in which a kernel ran.
    pub cycles: u64,
    pub picoseconds: Time,
    pub kernels: Vec<KernelResult>,
    pub copies: Vec<CopyResult>,
}

impl Timeline {
    /// Adds what happens after its end.
    pub fn append(&mut self, later: Self) {
        let (cycles, time) = (self.cycles, self.picoseconds);
        let moved = |start_ns: f64| nanoseconds(time.saturating_add(time_of(start_ns)));
        self.kernels.extend(later.kernels.into_iter().map(|kernel| KernelResult {
            start: cycles + kernel.start,
            start_ns: moved(kernel.start_ns),
            ..kernel
        }));
        self.copies.extend(
            later.copies.into_iter().map(|copy| CopyResult { start_ns: moved(copy.start_ns), ..copy }),
        );
        self.cycles += later.cycles;
        self.picoseconds = time.saturating_add(later.picoseconds);
    }
}
