//! Under slack, when loads are expected to return: see [`offsets`](crate::model::sm::offsets).

use std::ops::Range;

use warpclock_engine::Cycle;
use warpclock_gpu::layout::SUB_CORES;

use super::returns::Returns;
use crate::model::cause::Cause;
use crate::model::sm::step::Step;
use crate::model::time::Stamp;

/// Instructions whose latency is remembered, by their run's index.
const SITES: usize = 128;
/// The answers over which an expected latency falls to a shorter one.
const INERTIA: Cycle = 8;
const JOINED_INERTIA: Cycle = 32;

#[derive(Debug)]
pub(super) struct Forecast {
    /// Each site's recent latency and what served it; 0 if it has had none.
    latencies: [Stamp; SITES],
    /// The guess for each of this window's requests, from the token `first` on.
    expected: Vec<Stamp>,
    first: u32,
    /// The guess for each sub-core's latest miss.
    returned: [Stamp; SUB_CORES],
}

impl Forecast {
    pub fn new() -> Self {
        Self {
            latencies: [Stamp::default(); SITES],
            expected: Vec::new(),
            first: 0,
            returned: Default::default(),
        }
    }

    /// Starts a window whose first new request has this token.
    pub fn begin(&mut self, first: u32) {
        self.expected.clear();
        (self.first, self.returned) = (first, Default::default());
    }

    /// When a load that issues at `time` is expected to return, if that is within the window.
    pub fn guess(
        &mut self,
        step: &Step,
        (warp, run): (usize, u32),
        time: Cycle,
        own: Range<u32>,
        returns: &Returns,
    ) -> Option<Stamp> {
        let end = Stamp::new(step.window.end, Cause::L2);
        let latency = self.latencies[run as usize % SITES];
        let alone = if latency.time() == 0 { end } else { latency.at(time + latency.time()) };
        self.expected.resize(own.start.wrapping_sub(self.first) as usize, end);
        self.expected.resize(own.end.wrapping_sub(self.first) as usize, alone);
        let returned = &mut self.returned[warp % SUB_CORES];
        returned.raise(returns.returned);
        for token in returns.joined().chain((own.start != own.end).then_some(own.start)) {
            returned
                .raise(self.expected.get(token.wrapping_sub(self.first) as usize).copied().unwrap_or(alone));
        }
        returned.raise(Stamp::new(time + Cycle::from(step.job.gpu.l1.latency), Cause::L1));
        Some(*returned).filter(|guess| guess.time() < step.window.end)
    }

    /// Learns a site's latency from a load's own requests.
    pub fn learn(&mut self, run: u32, issued: Cycle, answer: Stamp) {
        let (latency, new) =
            (&mut self.latencies[run as usize % SITES], answer.time().saturating_sub(issued));
        // A warp that goes on too early fetches for others before its time, which cannot be undone. So the
        // latency follows a rise at once, and a fall slowly.
        // A read that has joined another's fill tells little of the next, which may have to start its own.
        let inertia = if answer.cause() == Cause::Joined as usize { JOINED_INERTIA } else { INERTIA };
        *latency = answer.at(new.max(((inertia - 1) * latency.time() + new) / inertia));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_rises_at_once_and_falls_slowest_for_joined_fills() {
        let after = |cycles: Cycle, cause| {
            let mut forecast = Forecast::new();
            forecast.learn(5, 100, Stamp::new(740, Cause::Dram));
            forecast.learn(5, 1000, Stamp::new(1000 + cycles, cause));
            forecast.latencies[5].time()
        };
        assert_eq!(
            [after(900, Cause::Dram), after(320, Cause::L2), after(320, Cause::Joined)],
            [900, 600, 630]
        );
    }
}
