//! Which threads run on which of the host's CPUs. `NUMA.md` describes plans and the default.

mod memory;
mod placement;
mod plan;
mod system;
mod topology;

pub use placement::Placement;
pub use plan::{Group, Plan};
pub(super) use system::Pin;
pub use topology::{Cpu, Topology};
