//! A cache policy: `--set l1.policy=srrip`. The same name serves the L2's key, `l2.policy`.
//!
//! Static re-reference interval prediction (Jaleel et al., ISCA 2010). A line's state says how far off its
//! next use is thought to be. New lines start nearly at the farthest, so a scan passes through a set without
//! flushing the lines that have been used twice.

use std::process::ExitCode;

use warpclock::mechanism::{Access, CachePolicy, Counters, Mechanism, Ways};

struct Srrip {
    /// The state of a line that is not expected back.
    distant: u8,
    agings: u64,
}

impl CachePolicy for Srrip {
    fn victim(&mut self, ways: &mut Ways, _: &Access) -> usize {
        loop {
            if let Some(way) = ways.find(self.distant) {
                return way;
            }
            self.agings += 1;
            for way in 0..ways.count() {
                ways.set_state(way, ways.state(way) + 1);
            }
        }
    }

    fn insert(&mut self, ways: &mut Ways, way: usize, access: &Access) {
        ways.set_state(way, if access.evict_first { self.distant } else { self.distant - 1 });
    }

    fn hit(&mut self, ways: &mut Ways, way: usize, access: &Access) {
        if !access.evict_first {
            ways.set_state(way, 0);
        }
    }

    fn report(&mut self, counters: &mut Counters) {
        counters.add("srrip.agings", std::mem::take(&mut self.agings));
    }
}

/// `mechanism.srrip.bits` is the width of a line's state.
pub fn mechanism() -> Mechanism {
    let srrip = Mechanism::new::<dyn CachePolicy>("srrip", |setup| {
        Box::new(Srrip { distant: (1 << setup.parameter("bits") as u8) - 1, agings: 0 })
    });
    // Its state is all in the lines, so showing it earlier lines is enough to warm it.
    srrip.parameter("bits", 2.0, 1.0..=5.0).warms()
}

fn main() -> ExitCode {
    warpclock::main_with([mechanism()])
}
