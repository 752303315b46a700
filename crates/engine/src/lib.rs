//! Partitions with local clocks, run in windows on any number of threads. Knows nothing of GPUs.
//!
//! # The ordering contract
//!
//! A system has two stages of partitions, the *front* and the *back*. They share nothing, and mail
//! only ever goes from one stage to the other. In each window:
//!
//! 1. every front partition that has mail or an event in the window advances to the window's end;
//! 2. every back partition does the same, and sees the mail that the front has just sent;
//! 3. the next window starts at the earliest event that any partition has, and the front sees the
//!    back's mail in it.
//!
//! An inbox is ordered by sender, and then as sent. What a partition sees is therefore fixed by the
//! windows alone, never by the threads or their timing, and results are bit-identical on any number.
//! They are exact if the window is no longer than the shortest trip from the front and back again.

mod balance;
mod barrier;
mod clock;
mod crew;
mod crowding;
pub mod host;
mod mail;
mod pace;
mod partition;
mod projection;
mod replicas;
mod running;
mod shift;
mod stage;
mod sync;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod toy;
mod twin;

pub use mail::Outbox;
pub use partition::{Cycle, Forecast, NEVER, PAUSE, Partition, Window};
pub use projection::{Projected, Projection, Recording};
pub use replicas::Jobs;
pub use running::{End, Engine, Outcome};
