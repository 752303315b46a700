//! How much of a kernel is looked at closely. Every L1 is always replayed in full.
//!
//! The choices depend on the trace and the GPU alone, never on the host.

use super::context::Context;
use super::probe::{Scope, Share};

/// L1 requests that probes see at least, if the kernel has that many.
const PROBED_REQUESTS: u64 = 8192;
/// L1 requests that are left at least, where a probe follows only some of the lines.
const THINNED_REQUESTS: u64 = 32_768;
/// At least one SM in this many is probed.
const SMS_PER_PROBE: usize = 22;
/// Probes aim to follow one L1 line in this many.
const LINES_PER_PROBED: usize = 44;
/// L2 requests that the banks see at least, if the kernel has that many.
const BANK_REQUESTS: f64 = 16384.0;
/// At least one bank in this many is followed.
const BANKS_PER_SAMPLE: u32 = 13;
/// Other associativities are tried on one part in this many of a probed array.
const SHADOW_PARTS: u32 = 8;
/// SMs that answer a "what if".
const REPLAYS: usize = 3;

#[derive(Debug, Clone, Copy)]
pub(super) struct Sampling {
    pub exact: bool,
}

impl Sampling {
    /// For each seat, how much its probe follows, if it has one.
    pub fn probes(self, context: &Context) -> Vec<Option<Scope>> {
        let (seats, requests) = (context.deal.seats.len(), context.program.requests.max(1));
        let wanted = (seats as u64 * PROBED_REQUESTS).div_ceil(requests) as usize;
        let count = if self.exact { seats } else { wanted.clamp(seats.div_ceil(SMS_PER_PROBE), seats) };
        let parts = if self.exact || requests < PROBED_REQUESTS { 1 } else { SHADOW_PARTS };
        // Where those SMs are still too much, their lines are sampled in turn.
        let probed = requests / seats as u64 * count as u64;
        let excess = ((LINES_PER_PROBED * count / seats) as u64).min(probed / THINNED_REQUESTS);
        let thinning = if self.exact { 1 } else { 1 << excess.clamp(1, SHADOW_PARTS.into()).ilog2() };
        let mut probes = vec![None; seats];
        for index in 0..count {
            // Spaced unevenly, so as not to fall on one column of the grid.
            let (first, end) = (index * seats / count, (index + 1) * seats / count);
            let offset = warpclock_gpu::cache::spread(index as u64 + 1, (end - first) as u32);
            probes[first + offset as usize] =
                Some(Scope { thinning, shadows: Some(Share { index: index as u32, parts }), resizes: false });
        }
        probes
    }

    /// The most probed SMs that are replayed again for a "what if".
    pub fn replays(self) -> usize {
        if self.exact { usize::MAX } else { REPLAYS }
    }

    /// How many of `all` banks to follow for a kernel that is expected to make `requests`.
    pub fn banks(self, all: u32, requests: f64) -> u32 {
        let wanted = (f64::from(all) * BANK_REQUESTS / requests).ceil() as u32;
        if self.exact { all } else { wanted.clamp(all.div_ceil(BANKS_PER_SAMPLE), all) }
    }

    /// How much the probes of a bank follow.
    pub fn bank_scope(self, bank: u32, all: u32) -> Scope {
        let parts = if self.exact { 1 } else { SHADOW_PARTS };
        let tried = self.exact || bank < all.div_ceil(BANKS_PER_SAMPLE);
        Scope { thinning: 1, shadows: tried.then_some(Share { index: bank, parts }), resizes: true }
    }
}
