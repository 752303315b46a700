//! What an SM keeps for each kernel that has come to it.

use warpclock_engine::Cycle;
use warpclock_gpu::layout::SUB_CORES;

use super::fetch::Fetch;
use crate::model::job::Job;

#[derive(Debug, Default)]
pub(super) struct Tenant {
    pub fetch: Fetch,
    /// Its blocks on the SM, and its warps on each sub-core.
    pub blocks: Residency,
    pub sub_cores: [Residency; SUB_CORES],
    /// It has had a block here.
    pub has_come: bool,
}

impl Tenant {
    pub fn new(job: &Job) -> Self {
        Self { fetch: Fetch::new(job), has_come: true, ..Self::default() }
    }
}

/// The time for which something has at least one occupant.
#[derive(Debug, Default)]
pub(super) struct Residency {
    occupants: u32,
    since: Cycle,
    /// When the last occupant left.
    pub until: Cycle,
}

impl Residency {
    #[inline(always)]
    pub fn enter(&mut self, time: Cycle) {
        if self.occupants == 0 {
            self.since = time.max(self.until);
        }
        self.occupants += 1;
    }

    /// Returns the length of the occupied span that this ends, or 0.
    #[inline(always)]
    pub fn leave(&mut self, time: Cycle) -> Cycle {
        self.occupants -= 1;
        self.until = self.until.max(time);
        if self.occupants == 0 { self.until.saturating_sub(self.since) } else { 0 }
    }
}
