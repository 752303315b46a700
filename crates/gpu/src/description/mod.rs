//! The keys of a GPU description. Times are in SM cycles unless a name says otherwise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

macro_rules! sections {
    ($($section:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        $section
    )*};
}

mod opcodes;
mod power;
mod sm;
mod uncore;

pub use opcodes::*;
pub use power::*;
pub use sm::*;
pub use uncore::*;

sections! {
    /// A whole GPU.
    pub struct Gpu {
        /// The name shown in results.
        pub name: String,
        /// One line for people.
        pub description: String,
        /// The SM number of its generation: 70, 86, 90.
        pub architecture: u32,
        /// Whether simulated cycles have been compared with this card.
        pub validated: bool,
        /// Kernel and block launches.
        pub launch: Launching,
        /// The link to the host.
        pub link: Link,
        /// The cores.
        pub sm: Sm,
        /// The execution units of one sub-core.
        pub pipes: Pipes,
        /// Instruction and constant caches.
        pub fetch: Fetch,
        /// The L1 and shared memory.
        pub l1: L1,
        /// The tensor memory accelerator and mbarriers.
        pub tma: Tma,
        /// Ports between SMs and the L2.
        pub interconnect: Interconnect,
        /// Thread block clusters.
        pub cluster: Cluster,
        /// The L2.
        pub l2: L2,
        /// Device memory.
        pub dram: Dram,
        /// The SM clock under load.
        pub clock: Clock,
        /// Energies and powers.
        pub energy: Energies,
        /// Opcodes that have a timing of their own.
        #[serde(default, skip_serializing_if = "Opcodes::is_empty")]
        pub opcode: Opcodes,
        /// The parameters of registered mechanisms, as `NAME.PARAMETER`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub mechanism: BTreeMap<String, f64>,
    }

    /// Kernel and block launches.
    pub struct Launching {
        /// Time of each kernel that lies outside any SM's activity.
        pub kernel_ns: f64,
        /// The SM clock at which that was measured: it takes as many cycles at any other. With 0, it takes as long.
        pub kernel_mhz: f64,
        /// Between two blocks that the dispatcher retires, and so between those that take their places.
        pub block_interval: f64,
        /// Between two blocks of a kernel's first wave.
        pub wave_interval: f64,
        /// In that wave, the GPCs' turns between two of the SMs that lie outside their GPC's largest group.
        pub spare_turns: u32,
        /// From a block's end to the start of the next in its slot.
        pub block_latency: u32,
        /// Between the starts of a block's warps.
        pub warp_interval: u32,
        /// Kernels that can be on the GPU together.
        pub resident_kernels: u32,
        /// From a kernel's last signal to the start of a programmatic launch, and from its end to that launch's wait's.
        pub dependent_ns: f64,
    }

    /// The link to the host.
    pub struct Link {
        /// In each direction.
        pub bandwidth_gb_s: f64,
        /// What a copy takes beyond its bytes.
        pub latency_ns: f64,
        /// With two, the directions overlap; with three, so do copies and fills within the device.
        pub copy_engines: u32,
    }
}
