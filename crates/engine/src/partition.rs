//! What the engine asks of the system that it runs.

use super::Outbox;

/// Simulated time.
pub type Cycle = u64;

/// A time that never comes. It is small enough to be packed beside 24 other bits.
pub const NEVER: Cycle = (1 << 40) - 1;

/// What a partition gives as its next event to end the run with this window. It is due again in the next.
pub const PAUSE: Cycle = 0;

/// The half-open span of time in which partitions advance without hearing from each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Window {
    /// Its first cycle.
    pub start: Cycle,
    /// The cycle after its last.
    pub end: Cycle,
}

/// A piece of the simulated system with a clock of its own.
pub trait Partition: Send {
    /// The mail that it receives.
    type In: Copy + Send;
    /// The mail that it sends.
    type Out: Copy + Send;
    /// Scratch space and order-free tallies, shared by the partitions that one thread runs.
    type Local: Default + Send;

    /// Is told that `LEAD` others will advance before it does: 3, then 2, then 1. Each time it can start bringing
    /// into the host's cache what the last time's lines point to.
    fn prefetch<const LEAD: usize>(
        &mut self,
        _window: Window,
        _inbox: &[Self::In],
        _local: &mut Self::Local,
    ) {
    }

    /// Reads its mail and handles every event before `window.end`. Returns the time of its next
    /// event, [`NEVER`] if only mail can wake it, or [`PAUSE`].
    fn advance(
        &mut self,
        window: Window,
        inbox: &[Self::In],
        outbox: &mut Outbox<Self::Out>,
        local: &mut Self::Local,
    ) -> Cycle;
}

/// A guess at a run, which sizes its first team. Measurements then take over.
#[derive(Debug, Clone, Copy, Default)]
pub struct Forecast {
    /// The time that it will take on one thread.
    pub nanoseconds: u64,
    /// The most partitions that will be busy at once.
    pub partitions: u64,
}
