//! The observer, which decides nothing and counts events.

use warpclock_engine::Cycle;
use warpclock_gpu::cache::Access;
use warpclock_gpu::mechanism::{Counters, Kind};
use warpclock_trace::Instruction;

/// Watches one SM. It changes no cycle. Warps are numbered by their slots in the SM.
pub trait Observer: Send {
    /// A warp issues these instructions, one after another from `now` on.
    fn issue(&mut self, _warp: usize, _instructions: &[Instruction], _now: Cycle) {}

    /// One line of a global or local access reaches the L1. A read is a `hit` if all of its sectors are
    /// there or on their way.
    fn access(&mut self, _access: &Access, _hit: bool, _now: Cycle) {}

    /// Adds what it has counted since the last call, at a kernel's end.
    fn report(&mut self, counters: &mut Counters);
}

impl Kind for dyn Observer {
    const KEYS: &'static [&'static str] = &["sm.observer"];
}
