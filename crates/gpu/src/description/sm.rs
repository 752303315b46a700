//! The keys of an SM.

use serde::{Deserialize, Serialize};

sections! {
    /// The cores.
    pub struct Sm {
        /// How many.
        pub count: u32,
        /// Their clock.
        pub clock_mhz: f64,
        /// The clock stays there whatever the load. Changing `clock_mhz` of a GPU turns this on.
        pub clock_locked: bool,
        /// Resident warps, over four sub-cores.
        pub max_warps: u32,
        /// Resident blocks.
        pub max_blocks: u32,
        /// 32-bit registers.
        pub registers: u32,
        /// A warp is given registers in multiples of this many.
        pub register_unit: u32,
        /// Banks of a sub-core's registers, each of which gives one operand a cycle.
        pub register_banks: u32,
        /// The cycles within which an instruction's register reads must fit, or it holds the issue port.
        pub operand_window: u32,
        /// The warp scheduler, by name.
        pub scheduler: String,
        /// Address translation, by name; `none` takes no time.
        pub translation: String,
        /// An observer, by name, or `none`.
        pub observer: String,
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
        /// A GPU-wide fence joins one of its SM that started no longer ago than this.
        pub fence_window: u32,
        /// The longest that `NANOSLEEP` sleeps.
        pub max_sleep_ns: u32,
    }

    /// The execution units of one sub-core. An interval is the time that a warp instruction holds one.
    pub struct Pipes {
        /// FP32 multiply-add.
        pub fp32_interval: f64,
        /// What FP32 adds to its time at the issue port, on average, after an instruction of another pipe.
        pub fp32_start_hold: f64,
        /// Integer multiply-add and packed FP16.
        pub multiply_interval: f64,
        /// What a 64-bit integer product adds to its time at the issue port.
        pub wide_product_hold: f64,
        /// Packed FP16 that is marked `.MMA` takes the tensor pipe, which doubles its rate.
        pub half_on_tensor: bool,
        /// Integer addition and logic.
        pub alu_interval: f64,
        /// From an FP32, FP16 or integer instruction to one that needs its result.
        pub fixed_latency: u32,
        /// Double precision.
        pub fp64_interval: f64,
        /// From a double-precision instruction to one that needs its result.
        pub fp64_latency: u32,
        /// Transcendentals and conversions.
        pub special_interval: f64,
        /// Transcendentals and conversions.
        pub special_latency: u32,
        /// Reads of special registers.
        pub special_register_latency: u32,
        /// Reads of special registers.
        pub special_register_interval: f64,
        /// Instructions that can wait in front of a unit of variable latency.
        pub queue: u32,
        /// From an instruction's turn at such a unit until its source registers are free.
        pub source_latency: u32,
        /// Dense FP16 multiply-adds per cycle, for warp-level products.
        pub mma_macs_per_cycle: f64,
        /// The same for warpgroup products.
        pub warpgroup_macs_per_cycle: f64,
        /// The rate of FP16 and FP8 products with FP32 sums, against that with FP16 sums.
        pub fp32_sum_rate: f64,
        /// The rate of TF32 products, against FP16's.
        pub tf32_rate: f64,
        /// The same for FP8 and FP6.
        pub fp8_rate: f64,
        /// The same for FP4.
        pub fp4_rate: f64,
        /// The same for 8-bit integers.
        pub int8_rate: f64,
        /// The same for 4-bit integers.
        pub int4_rate: f64,
        /// The same for single bits.
        pub binary_rate: f64,
        /// FP64 multiply-adds per cycle on the tensor core; with 0, FP64 products take the FP64 pipe.
        pub fp64_macs_per_cycle: f64,
        /// From the end of a warp-level product's time in the pipe to its result.
        pub mma_latency: u32,
        /// The same for a warpgroup product.
        pub tensor_latency: u32,
        /// Warpgroup products that can wait in front of the tensor core.
        pub product_queue: u32,
        /// The time for which the tensor core is idle between two of them.
        pub product_gap: f64,
    }

    /// Instruction and constant caches.
    pub struct Fetch {
        /// Code that an SM holds.
        pub cache_kib: u32,
        /// Every instruction and constant hits.
        pub perfect: bool,
        /// A line of code.
        pub line_bytes: u32,
        /// Fetching a kernel's first line of code.
        pub first_line_latency: u32,
        /// Fetching a line that the prefetcher did not foresee.
        pub miss_latency: u32,
        /// How far past a line that it has fetched the next level of the cache reads ahead.
        pub near_lines: u32,
        /// Fetching a line within that reach.
        pub near_latency: u32,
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
        /// What an SM's first use of each line of constants adds to the fetch of that code.
        pub constant_line_latency: u32,
        /// The loads in the code that are taken to share a line of constants, since traces lack their addresses.
        pub constant_line_reads: u32,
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
        /// Every load hits, and stores end in the L1.
        pub perfect: bool,
        /// Global accesses go past the L1.
        pub bypass: bool,
        /// A miss fetches only the sectors that it needs, and not the whole line.
        pub sectored: bool,
        /// A line: 32, 64, 128, 256 or 512. It has four sectors, of at least 32 bytes.
        pub line_bytes: u32,
        /// What a store does.
        pub write_policy: L1WritePolicy,
        /// A global load that hits.
        pub latency: u32,
        /// A shared load without conflicts.
        pub shared_latency: u32,
        /// What each further pass through the banks adds to it.
        pub conflict_latency: u32,
        /// What a shuffle adds to it.
        pub shuffle_latency: u32,
        /// A texture fetch, which is taken to hit.
        pub texture_latency: u32,
        /// The time that a warp's texture fetch takes at the tags.
        pub texture_interval: f64,
        /// MSHRs: lines that may be on their way to or from the L2.
        pub outstanding: u32,
        /// Between two memory instructions of one sub-core.
        pub issue_interval: u32,
        /// The time that each register of an address or of stored data takes to leave its sub-core.
        pub operand_interval: u32,
        /// Shared accesses that a sub-core can queue; up to 16 count.
        pub shared_queue: u32,
        /// Global and local accesses that a sub-core can queue; up to 16 count.
        pub global_queue: u32,
        /// The time that a line takes at the tags.
        pub tag_interval: f64,
        /// The time that a pass takes at the data banks.
        pub wavefront_interval: f64,
        /// The time that a fill takes at the data banks, unless it is for a copy to shared memory.
        pub fill_interval: f64,
        /// The time that each pass of a missed load, or each register of a hit, takes on its way to the warp.
        pub return_interval: u32,
        /// From a store's turn at the tags until a later load of its warp can have one.
        pub store_latency: u32,
        /// Stores to sectors that are on their way which can wait aside for them; a further one holds up the L1.
        pub waiting_stores: u32,
        /// Of what shared memory leaves, the part that does not hold lines.
        pub lost_kib: u32,
        /// A store to part of a sector joins another within this time, unless a load has missed in between.
        pub combine_window: u32,
    }

    /// The tensor memory accelerator and mbarriers.
    pub struct Tma {
        /// From issue to the first request.
        pub latency: u32,
        /// Between two copies.
        pub interval: u32,
        /// Between the requests for a copy's lines.
        pub line_interval: f64,
        /// Lines that may be on their way. The L1's MSHRs do not limit them.
        pub outstanding: u32,
        /// A wait on an mbarrier that succeeds at once.
        pub mbarrier_latency: u32,
    }
}

/// What a store does to the L1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum L1WritePolicy {
    /// It goes on to the L2, and takes a line that is evicted first.
    #[serde(rename = "write-through")]
    Through,
    /// It goes on to the L2, and changes only a line that is there.
    #[serde(rename = "write-around")]
    Around,
    /// It goes on to the L2, and empties a line that is there.
    #[serde(rename = "write-evict")]
    Evict,
    /// It stays until its line is evicted, a fence asks for it, or the SM is empty.
    #[serde(rename = "write-back")]
    Back,
}
