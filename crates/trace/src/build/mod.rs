//! The one builder: from executed instructions to a [`Kernel`](crate::Kernel).
//!
//! Static instructions are added to [`Sites`]. Any number of threads then fill [`Recorder`]s, which
//! coalesce each access as it comes, and a [`KernelBuilder`] is fed those in a fixed order. It folds
//! polling loops, finds the stretches, stores the streams, and derives any control bits that are missing.
//! [`crate::synthetic`] is a shorter way to write a kernel by hand.

mod builder;
mod coalesce;
mod code;
mod control;
mod findings;
mod flag_log;
mod gathered;
mod grid;
mod grouping;
mod held;
mod lanes;
mod layout;
mod mark;
mod output;
mod paths;
mod patterns;
mod phrases;
mod prefixes;
mod record;
mod recorder;
mod role;
mod rule;
mod sass;
mod segments;
mod site;
mod sync;
mod tiles;
mod waits;
mod warp;

pub use builder::{Built, Header, KernelBuilder};
pub use code::{Listed, ListedFunction};
pub(crate) use control::Widths;
pub use findings::{Findings, Topic, summarise};
pub use lanes::Lanes;
pub use mark::{Mark, Membership};
pub use patterns::Steps;
pub use phrases::{Phrase, PhraseId};
pub use recorder::{Bulk, Recorder};
pub use rule::Needs;
pub use site::{Known, Register, Site, Sites};
