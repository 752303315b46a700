//! What a pass over a kernel's trace finds. None of it depends on a GPU's size or speed.

use serde::{Deserialize, Serialize};

use super::path::Path;

/// One kernel.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Profile {
    pub work: Work,
    pub footprint: Footprint,
    pub trips: Trips,
    /// The mean warp without its waits for others, the mean block, and the longest block.
    pub warp: Path,
    pub block: Path,
    pub longest: Path,
    /// For equal parts of the grid in dispatch order, their longest block's time over the kernel's.
    pub peaks: Vec<f32>,
    /// The blocks at the end of the grid that find next to nothing to do, as when a grid is rounded up.
    /// They make no wave, and the means leave them out.
    #[serde(default)]
    pub idle_blocks: u64,
}

/// A kernel's totals.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Work {
    /// Warp instructions: all, and those of each pipe.
    pub instructions: u64,
    pub fp32: u64,
    pub multiply: u64,
    pub alu: u64,
    pub fp64: u64,
    pub special: u64,
    /// Multiply-adds of warp-level and of warpgroup products.
    pub mma_macs: u64,
    pub warpgroup_macs: u64,
    /// The cycles of the busiest other pipe that `opcode` keys time.
    #[serde(default)]
    pub other_pipe: u64,
    /// Arrivals at block barriers.
    pub barriers: u64,
    /// Instructions that pass through the memory pipeline.
    pub accesses: u64,
    /// Lines at the L1's tags, and passes through its banks.
    pub tags: u64,
    pub wavefronts: u64,
    /// Reads that may hit in the L1.
    pub cached: Traffic,
    /// Their sectors that are local memory, whose hits a simulation does not count.
    pub local_sectors: u64,
    /// Reads that go straight to the L2.
    pub uncached: Traffic,
    /// Stores and atomics.
    pub written: Traffic,
    /// Their lines with a sector that is written in part.
    #[serde(default)]
    pub partial_lines: u64,
    /// The lines of bulk copies, which are among the uncached and the written.
    #[serde(default)]
    pub bulk_lines: u64,
    /// Sectors of other blocks' shared memory, and the flits that they take at an SM's port.
    pub remote_sectors: u64,
    pub remote_flits: u64,
}

/// Requests to memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Traffic {
    pub lines: u64,
    pub sectors: u64,
}

/// The global memory that a kernel touches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Footprint {
    /// Distinct lines.
    pub lines: u64,
    /// Distinct sectors written.
    pub written: u64,
    /// Distinct sectors read through the L1.
    pub read: u64,
    /// The same, counted once for each block that reads them.
    pub read_by_blocks: u64,
    /// Writes to the line that has most, beyond what any line has.
    pub hottest: u64,
    /// Sectors after the first, in writes to part of a sector that the kernel has neither read nor filled.
    #[serde(default)]
    pub masked: u64,
}

/// A kernel's trips: each is the loads that a warp issues before it waits for one of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Trips {
    pub count: u64,
    /// Those with data that no warp had read on an earlier trip. Entry i has the ones whose nearest
    /// first reader is fewer than 2^i blocks back.
    pub fresh: Vec<u64>,
}

impl Work {
    /// What an atomic's sector counts for in `remote_flits`, whatever the GPU.
    pub(super) const ATOMIC_WEIGHT: f64 = 2.25;

    /// What remote accesses take at a GPU's ports, in sectors.
    pub(super) fn remote_port_sectors(&self, cluster: &warpclock_gpu::Cluster) -> f64 {
        let atomic =
            self.remote_flits.saturating_sub(self.remote_sectors) as f64 / (Self::ATOMIC_WEIGHT - 1.0);
        let weight = f64::from(cluster.atomic_bytes) / warpclock_trace::stream::SECTOR_BYTES as f64;
        self.remote_sectors as f64 + atomic * (weight - 1.0)
    }
}
