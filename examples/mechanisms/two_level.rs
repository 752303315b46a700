//! A warp scheduler: `--set sm.scheduler=two-level`.
//!
//! Only a few *active* warps may issue, in turn (Gebhart et al., ISCA 2011). One that must wait long makes
//! room for a pending one. A small active set is cheaper to build, and hides less latency.

use std::collections::VecDeque;
use std::process::ExitCode;

use warpclock::mechanism::{Counters, Cycle, Mechanism, Pick, Stall, Turn, WarpScheduler, WarpSet};

#[derive(Default)]
struct TwoLevel {
    size: usize,
    /// A wait of more than this ends a warp's time in the active set.
    patience: Cycle,
    /// Each with the time at which it can issue, from the next in turn.
    active: VecDeque<(usize, Cycle)>,
    /// When each pending warp left the active set.
    left: [Cycle; WarpSet::SLOTS],
    now: Cycle,
    promotions: u64,
}

impl WarpScheduler for TwoLevel {
    fn pick(&mut self, ready: WarpSet, now: Cycle) -> Pick {
        self.now = now;
        self.active.retain(|&(warp, until)| until > now || ready.contains(warp));
        let mut pending = self.active.iter().fold(ready.0, |set, &(warp, _)| set & !(1 << warp));
        while self.active.len() < self.size
            && let Some(warp) = WarpSet(pending).iter().min_by_key(|&warp| self.left[warp])
        {
            pending &= !(1 << warp);
            self.active.push_back((warp, now));
            self.promotions += 1;
        }
        let place = self.active.iter().position(|&(warp, _)| ready.contains(warp));
        match place.and_then(|place| self.active.remove(place)) {
            Some((warp, _)) => Pick::Warp(warp),
            None => Pick::Idle(self.active.iter().map(|&(_, until)| until - now).min().unwrap_or(1) as u16),
        }
    }

    fn issued(&mut self, turn: Turn) {
        match turn.stall {
            Stall::Until(until) if until <= self.now + self.patience => {
                self.active.push_back((turn.warp, until))
            }
            _ => self.left[turn.warp] = self.now,
        }
    }

    fn report(&mut self, counters: &mut Counters) {
        counters.add("two-level.promotions", std::mem::take(&mut self.promotions));
    }
}

/// `mechanism.two-level.active` is the size of each sub-core's active set.
pub fn mechanism() -> Mechanism {
    let two_level = Mechanism::new::<dyn WarpScheduler>("two-level", |setup| {
        let (size, patience) = (setup.parameter("active") as usize, setup.parameter("patience") as Cycle);
        Box::new(TwoLevel { size, patience, ..TwoLevel::default() })
    });
    two_level.parameter("active", 4.0, 1.0..=32.0).parameter("patience", 160.0, 1.0..=10_000.0)
}

fn main() -> ExitCode {
    warpclock::main_with([mechanism()])
}
