//! The shape and resources of a launch.

use super::limits;

/// What is known of a launch without reading its streams.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Launch {
    /// The kernel's name as traced, usually mangled.
    pub name: String,
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in a cluster; all 1 without clusters.
    pub cluster: [u32; 3],
    /// Static and dynamic shared memory per block.
    pub shared_bytes: u32,
    /// Registers per thread.
    pub registers: u32,
    /// The SM number that the code was compiled for: 70, 86, 90.
    pub architecture: u32,
    /// The handle of its stream; 0 is the default stream.
    pub stream: u64,
    /// The tracer's number for it, or 0 if that is not known.
    pub id: u64,
    /// All its blocks must be resident at once.
    pub cooperative: bool,
    /// The SMs of the GPU that it was traced on or sized for, or 0 if that is not known.
    pub sm_count: u32,
    /// Blocks in the trace: a whole number of clusters, and perhaps fewer than the grid has.
    pub blocks: u64,
    /// The trace's instruction lines.
    pub warp_instructions: u64,
    /// Their active lanes, summed.
    pub thread_instructions: u64,
}

impl Launch {
    /// Warps in a block: 1 to 32.
    pub fn warps_per_block(&self) -> u32 {
        self.block.iter().product::<u32>().div_ceil(32)
    }

    /// Blocks in the whole grid.
    pub fn grid_blocks(&self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product()
    }

    /// Blocks in a cluster: 1 to 16.
    pub fn cluster_size(&self) -> u32 {
        self.cluster.iter().product()
    }

    /// Checks the shape against what any GPU allows.
    pub fn check(&self) -> Result<(), String> {
        let shapes = [
            // CUDA refuses a grid with no blocks, but a tracer records the attempt.
            ("grid", self.grid.map(|size| size.max(1)), limits::GRID_BLOCKS, "blocks"),
            ("block", self.block, limits::BLOCK_THREADS, "threads"),
            ("cluster", self.cluster, limits::CLUSTER_BLOCKS, "blocks"),
        ];
        for (name, [x, y, z], most, unit) in shapes {
            if !(1..=u128::from(most)).contains(&(u128::from(x) * u128::from(y) * u128::from(z))) {
                return Err(format!("a {name} of ({x},{y},{z}) is outside the limit of 1 to {most} {unit}"));
            }
        }
        Ok(())
    }
}

/// The number of a position in a shape, x fastest.
pub(crate) fn linear(position: [u32; 3], shape: [u32; 3]) -> u64 {
    let ([x, y, z], [width, height, _]) = (position.map(u64::from), shape.map(u64::from));
    x.wrapping_add(width.wrapping_mul(y + height * z))
}
