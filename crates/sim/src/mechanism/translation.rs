//! Address translation: what it costs to find a page.

use warpclock_engine::Cycle;
use warpclock_gpu::mechanism::{Counters, Kind};

/// Translates the addresses of one SM's requests to the L2. The L1 has virtual tags, so its hits need none.
///
/// It lasts from kernel to kernel, unless the run is cold. The built-in `none` takes no time.
pub trait Translation: Send {
    /// The cycles by which a request that is ready at `now` is held up. Within a kernel `now` never
    /// falls by much; from one kernel to the next it may start again from 0.
    fn translate(&mut self, address: u64, now: Cycle) -> Cycle;

    /// Adds what it has counted since the last call, at a kernel's end.
    fn report(&mut self, _counters: &mut Counters) {}
}

impl Kind for dyn Translation {
    const KEYS: &'static [&'static str] = &["sm.translation"];
}
