//! What the analysis reports. Traffic is in 32-byte sectors, and sizes are in KiB.

use serde::{Deserialize, Serialize};

use crate::line::interpolate;
use warpclock_sim::origin::Origin;
use warpclock_sim::results::{breakdown, records};

records! {
    /// A whole analysis. It does not depend on the number of threads.
    pub struct CacheResult {
        /// The GPU's name.
        pub gpu: String,
        /// The instruction lines of the kernels that were analysed.
        pub warp_instructions: u64,
        /// The analysis was stopped or failed, and `kernels` has those that had finished.
        pub interrupted: bool,
        /// What it was made from.
        #[serde(default)]
        pub origin: Origin,
        /// Everything that qualifies it.
        #[serde(default)]
        pub notes: Vec<String>,
        /// Each launch, in order.
        pub kernels: Vec<KernelCache>,
    }

    /// One launch.
    pub struct KernelCache {
        /// Its position among the trace's launches, from 1.
        pub id: usize,
        /// Its name as traced.
        pub name: String,
        /// Blocks that fit on an SM.
        pub blocks_per_sm: u32,
        /// Global loads in the L1s.
        pub l1: L1Cache,
        /// Reads from the SMs, as the slice that they reach first sees them.
        pub l2: L2Cache,
        /// What might help, the largest gain first.
        pub advice: Vec<Advice>,
        /// Each instruction that reached a cache.
        pub instructions: Vec<InstructionCache>,
    }

    /// A kernel's global loads in the L1s.
    pub struct L1Cache {
        /// Sectors loaded.
        pub load_sectors: u64,
        /// Those found in the L1, or on their way to it.
        pub load_hits: u64,
        /// Those that had to wait for room in the miss queue.
        pub queued_sectors: u64,
        /// The part of `l1.size_kib` that is shared memory.
        pub carveout_kib: u32,
        /// Why they missed, and what would help.
        #[serde(flatten)]
        pub level: Level,
    }

    /// A kernel's reads in the L2.
    pub struct L2Cache {
        /// Sectors read.
        pub read_sectors: u64,
        /// Those found in the slice, or on their way to it.
        pub read_hits: u64,
        /// Further sectors that joined a read from the same GPC, and never reached a slice.
        pub merged_sectors: u64,
        /// Sectors that the reads fetched from DRAM.
        pub dram_sectors: u64,
        /// Why they missed, and what would help.
        #[serde(flatten)]
        pub level: Level,
        /// As `curve`, but its misses are the sectors fetched from DRAM.
        pub dram_curve: Curve,
    }

    /// What is reported alike of both levels.
    pub struct Level {
        /// The cache's size, without shared memory.
        pub cache_kib: f64,
        /// Lines in a set.
        pub ways: u32,
        /// The share of the level's lines whose reuse distances were measured: 0 to 1.
        pub sampled: f64,
        /// Misses by type.
        pub misses: Misses,
        /// Misses over size, in a fully associative cache.
        pub curve: Curve,
        /// The real cache at a half, three quarters, once, twice and four times the size, where a block fits.
        pub sizes: Vec<Resized>,
        /// The sizes at which the curve falls steeply, ascending.
        pub knees: Vec<Knee>,
        /// Misses over associativity, at this size.
        pub associativity: Vec<WaysPoint>,
    }

    /// Misses at each size. They do not rise with it, and stay at the last point's beyond it.
    pub struct Curve(pub Vec<SizePoint>);

    /// One point of a [`Curve`].
    pub struct SizePoint {
        /// The size without shared memory.
        pub cache_kib: f64,
        /// Sectors that miss.
        pub misses: u64,
        /// The share of sectors that do not: 0 to 1.
        pub hit_rate: f64,
    }

    /// A level at another size of the GPU's description, with its own associativity and policy.
    pub struct Resized {
        /// The size as the description counts it: for the L1, `l1.size_kib`.
        pub size_kib: f64,
        /// The `KEY=VALUE` that gives it.
        #[serde(default)]
        pub setting: String,
        /// The point that this leaves, after the carve-out that the kernel would then get.
        #[serde(flatten)]
        pub point: SizePoint,
    }

    /// Misses with one associativity.
    pub struct WaysPoint {
        /// Lines in a set.
        pub ways: u32,
        /// Sectors that miss.
        pub misses: u64,
    }

    /// A working set: the size at which many sectors begin to hit.
    pub struct Knee {
        /// The cache that holds it, without shared memory.
        pub cache_kib: f64,
        /// The `KEY=VALUE` with which the real cache holds it, unless it is under half of the present one.
        #[serde(default)]
        pub setting: Option<String>,
        /// The level's hit rate with that setting.
        #[serde(default)]
        pub hit_rate: Option<f64>,
        /// The sectors that hit because it is held.
        pub sectors: u64,
        /// The instruction that reads most of them.
        pub instruction: Location,
    }

    /// A static instruction.
    pub struct Location {
        /// Its offset in its function.
        pub pc: u32,
        /// Its opcode.
        pub opcode: String,
        /// Its source line, where the trace has them.
        pub line: Option<u32>,
    }

    /// One instruction's accesses to one address space.
    pub struct InstructionCache {
        /// Which it is.
        #[serde(flatten)]
        pub location: Location,
        /// Whether they go to local memory, rather than global.
        pub local: bool,
        /// Its executions by warps with at least one active lane.
        pub requests: u64,
        /// The sectors that they touched.
        pub sectors: u64,
        /// Sectors over requests.
        pub sectors_per_request: f64,
        /// Its reads in the L1, if it makes any.
        pub l1: Option<Reads>,
        /// Its reads in the L2, if it makes any.
        pub l2: Option<Reads>,
    }

    /// One instruction's reads at one level.
    pub struct Reads {
        /// Sectors read.
        pub sectors: u64,
        /// Those that were there, or on their way.
        pub hits: u64,
        /// Misses by type.
        pub misses: Misses,
        /// The reuse-distance histogram: a size in KiB, a power of two, and the sectors that hit in a
        /// cache of that size but not of half. Sectors that are read for the first time are in none.
        pub distances: Vec<(u64, u64)>,
    }

    /// Something that might help.
    pub struct Advice {
        /// What was found.
        pub kind: Finding,
        /// The cache that it concerns: 1 or 2.
        pub level: u8,
        /// The instruction that would gain most.
        pub instruction: Location,
        /// The gain to expect: fewer sectors looked up if `kind` is uncoalesced, else fewer missed.
        pub saved_sectors: u64,
        /// The `KEY=VALUE` that gives that gain, if the cure is another cache.
        #[serde(default)]
        pub setting: Option<String>,
        /// The finding, the cure and the gain, for people.
        pub text: String,
    }
}

breakdown! {
    /// Sectors that were not ready, by cause. All but `latency` sum to the sectors that did not hit.
    Misses: u64 {
        /// Read for the first time, by this SM or in this partition.
        compulsory,
        /// Read for the first time, on a line that was there.
        sector,
        /// Evicted, as they would be from any cache of this size.
        capacity,
        /// Evicted, though a fully associative cache would have kept them.
        associativity,
        /// Evicted, though they would have been kept if warps never waited for the miss queue.
        miss_queue,
        /// Loaded by an instruction that passes the L1 by.
        bypass,
        /// Already on their way. They count as hits, as in Nsight Compute.
        latency,
    }
}

/// The kinds of [`Advice`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// A request touches more sectors than its data fills.
    #[default]
    Uncoalesced,
    /// A working set is just over the cache.
    WorkingSet,
    /// Lines crowd into a few sets.
    Conflict,
    /// Resident warps evict each other's lines.
    Occupancy,
}

impl KernelCache {
    /// The sectors that miss, at both levels together.
    pub fn missed_sectors(&self) -> u64 {
        self.l1.load_sectors - self.l1.load_hits + self.l2.read_sectors - self.l2.read_hits
    }
}

impl SizePoint {
    pub(super) fn new(cache_kib: f64, misses: f64, sectors: f64) -> Self {
        Self {
            cache_kib,
            misses: misses.round() as u64,
            hit_rate: ((1.0 - misses / sectors) * 1e6).round() / 1e6,
        }
    }
}

impl Curve {
    /// The sectors that would miss in a cache of this size, shared memory not counted.
    pub fn misses_at(&self, cache_kib: f64) -> f64 {
        interpolate(&self.0, |point| (point.cache_kib, point.misses as f64), cache_kib)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} at {:#06x}", self.opcode, self.pc)?;
        self.line.map_or(Ok(()), |line| write!(out, " (line {line})"))
    }
}
