//! The keys of an SM.

use serde::{Deserialize, Serialize};

sections! {
    /// The cores.
    pub struct Sm {
        /// How many.
        pub count: u32,
        /// Their clock.
        pub clock_mhz: f64,
        /// Resident warps, over four sub-cores.
        pub max_warps: u32,
        /// Resident blocks.
        pub max_blocks: u32,
        /// 32-bit registers.
        pub registers: u32,
        /// A warp is given registers in multiples of this many.
        pub register_unit: u32,
        /// The warp scheduler, by name.
        pub scheduler: String,
        /// Added by a taken branch.
        pub branch_latency: u32,
        /// Added where divergent lanes may rejoin.
        pub convergence_latency: u32,
        /// From the last arrival at a block barrier to the release.
        pub barrier_latency: u32,
        /// Between two warps' arrivals at a barrier.
        pub barrier_interval: u32,
        /// From a warp's last instruction until its resources are free.
        pub exit_latency: u32,
    }

    /// The execution units of one sub-core. An interval is the time that a warp instruction holds one.
    pub struct Pipes {
        /// FP32 multiply-add.
        pub fp32_interval: u32,
        /// Integer multiply-add and packed FP16.
        pub multiply_interval: u32,
        /// Integer addition and logic.
        pub alu_interval: u32,
        /// Double precision.
        pub fp64_interval: u32,
        /// Double precision, where the code waits for it on a counter.
        pub fp64_latency: u32,
        /// Transcendentals and conversions.
        pub special_interval: u32,
        /// Transcendentals and conversions.
        pub special_latency: u32,
        /// Reads of special registers.
        pub special_register_latency: u32,
        /// Reads of special registers.
        pub special_register_interval: u32,
        /// Dense FP16 multiply-adds per cycle, for warp-level products.
        pub mma_macs_per_cycle: f64,
        /// The same for warpgroup products.
        pub warpgroup_macs_per_cycle: f64,
        /// From the end of a product's time in the pipe to its result.
        pub tensor_latency: u32,
    }

    /// Instruction and constant caches.
    pub struct Fetch {
        /// Code that an SM holds.
        pub cache_kib: u32,
        /// Fetching a kernel's first line of code.
        pub first_line_latency: u32,
        /// Fetching a line that the prefetcher did not foresee.
        pub miss_latency: u32,
        /// Lines that the prefetcher runs ahead.
        pub prefetch_lines: u32,
        /// Between prefetched lines.
        pub line_interval: u32,
        /// The same for code larger than the cache, which comes from the L2.
        pub far_line_interval: u32,
        /// A constant load that hits.
        pub constant_latency: u32,
        /// Between two constant loads of one sub-core.
        pub constant_interval: u32,
        /// An SM's first use of a kernel's constants.
        pub constant_miss_latency: u32,
    }

    /// The L1 and shared memory of one SM.
    pub struct L1 {
        /// Both together.
        pub size_kib: u32,
        /// The sizes that shared memory can take, ascending.
        pub carveouts_kib: Vec<u32>,
        /// Shared memory that the system adds to each block.
        pub reserved_bytes: u32,
        /// A block is given shared memory in multiples of this.
        pub shared_unit_bytes: u32,
        /// Lines in a set.
        pub ways: u32,
        /// The cache policy, by name.
        pub policy: String,
        /// The prefetcher, by name.
        pub prefetcher: String,
        /// A global load that hits.
        pub latency: u32,
        /// A shared load without conflicts.
        pub shared_latency: u32,
        /// A texture fetch, which is taken to hit.
        pub texture_latency: u32,
        /// Lines that may be on their way to or from the L2.
        pub outstanding: u32,
        /// Between two memory instructions of one sub-core.
        pub issue_interval: u32,
        /// Shared accesses that a sub-core can queue; up to 16 count.
        pub shared_queue: u32,
        /// Global and local accesses that a sub-core can queue; up to 16 count.
        pub global_queue: u32,
        /// The time that a line takes at the tags.
        pub tag_interval: f64,
        /// The time that a fill takes at the data banks.
        pub fill_interval: f64,
        /// From a store's turn at the tags until a later load of its warp can have one.
        pub store_latency: u32,
        /// Of what shared memory leaves, the part that does not hold lines.
        pub lost_kib: u32,
        /// A store to part of a sector joins another that is no older than this.
        pub combine_window: u32,
    }

    /// The tensor memory accelerator and mbarriers.
    pub struct Tma {
        /// From issue to the first request.
        pub latency: u32,
        /// Between two copies.
        pub interval: u32,
        /// A wait on an mbarrier that succeeds at once.
        pub mbarrier_latency: u32,
    }
}
