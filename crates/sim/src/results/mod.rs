//! What a simulation reports. Everything outside [`Host`] is a pure function of the trace, the GPU
//! and the options other than threads and plan.

mod breakdowns;
mod declare;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::breakdowns::*;
use crate::energy::Energy;
use crate::origin::Origin;
use warpclock_engine::Projection;
use warpclock_gpu::Limit;
use warpclock_gpu::mechanism::Counters;

#[doc(hidden)]
pub use crate::{breakdown, records};

records! {
    /// A whole run.
    pub struct RunResult {
        /// The GPU's name.
        pub gpu: String,
        /// Its SM clock.
        pub clock_mhz: f64,
        /// The SM cycles in which a kernel ran, launch overheads included: the sum of the kernels', unless they overlap.
        pub cycles: u64,
        /// The application's time, copies included.
        #[serde(default)]
        pub elapsed_ns: f64,
        /// The instruction lines of the kernels that were simulated, or that a sample stands for.
        pub warp_instructions: u64,
        /// The run was stopped or failed, and `kernels` has those that had finished.
        pub interrupted: bool,
        /// What it was made from.
        #[serde(default)]
        pub origin: Origin,
        /// Everything that qualifies it.
        #[serde(default)]
        pub notes: Vec<String>,
        /// Each launch, in order.
        pub kernels: Vec<KernelResult>,
        /// Each copy and fill, in the order in which they were queued.
        #[serde(default)]
        pub copies: Vec<CopyResult>,
        /// If a sample was asked for, how far the totals can be trusted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub sampling: Option<Sampling>,
        /// How the host did the work.
        pub host: Host,
    }

    /// How the host did the work.
    pub struct Host {
        /// Wall-clock time.
        pub seconds: f64,
        /// The threads asked for.
        pub threads: usize,
        /// The times that threads would synchronise, each stage counted.
        pub windows: u64,
        /// The most threads that worked: fewer than asked for if CPUs or work were short.
        #[serde(default)]
        pub threads_used: usize,
        /// If asked for, the projected time on more threads.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub projection: Option<Projection>,
    }

    /// One copy or fill.
    pub struct CopyResult {
        /// From where to where.
        pub kind: CopyKind,
        /// Its length.
        pub bytes: u64,
        /// The handle of its stream.
        pub stream: u64,
        /// When it got its engine, from the start of the application.
        pub start_ns: f64,
        /// How long it then took.
        pub duration_ns: f64,
    }

    /// What a sampled run rests on.
    pub struct Sampling {
        /// The half-width of the 95% interval of `cycles`, in percent of them.
        pub error_percent: f64,
        /// The launches that the totals are for.
        pub launches: usize,
        /// Those that were simulated, and are in `kernels`.
        pub simulated: usize,
        /// The kinds of launch that were told apart.
        pub strata: usize,
        /// The figures that are estimates.
        pub estimates: Vec<String>,
    }

    /// Where and when a block ran.
    pub struct BlockSpan {
        /// Its number in the order of dispatch, from 0.
        pub block: u64,
        /// Its SM.
        pub sm: u32,
        /// Its start, in cycles from the start of the kernel's first block.
        pub start: u64,
        /// Its length.
        pub cycles: u64,
    }

    /// One launch.
    pub struct KernelResult {
        /// Its position among the trace's launches, from 1.
        pub id: usize,
        /// Its name as traced.
        pub name: String,
        /// Blocks in the grid.
        pub grid: [u32; 3],
        /// Threads in a block.
        pub block: [u32; 3],
        /// Blocks in a cluster.
        pub cluster_size: u32,
        /// SM cycles, the launch overhead included.
        pub cycles: u64,
        /// The trace's instruction lines.
        pub warp_instructions: u64,
        /// Their active lanes, summed.
        pub thread_instructions: u64,
        /// Blocks that fit on an SM.
        pub blocks_per_sm: u32,
        /// Why not more.
        pub occupancy_limit: Limit,
        /// Resident warps over `sm.max_warps`, averaged over the time that SMs are active: 0 to 1.
        pub occupancy: f64,
        /// The part of the L1 that is shared memory.
        pub carveout_kib: u32,
        /// L1 and shared-memory traffic.
        pub l1: L1Traffic,
        /// L2 traffic.
        pub l2: L2Traffic,
        /// DRAM traffic.
        pub dram: DramTraffic,
        /// Traffic between SMs.
        pub cluster_network: NetworkTraffic,
        /// From issue to result, for loads and atomics that leave the SM.
        pub miss_latency: Latency,
        /// From issue to completion, for messages between SMs.
        pub cluster_latency: Latency,
        /// Where the cycles went.
        pub cpi_stack: CpiStack,
        /// `cpi_stack.mem_data`, by the level that was waited for.
        pub memory_stalls: MemoryStalls,
        /// What resident warps were doing.
        pub warp_states: WarpStates,
        /// How near each level comes to its peak. It is worked out afterwards, from the traffic.
        #[serde(default)]
        pub peak_shares: PeakShares,
        /// Under slack, the most that a warp's clock was off from the exact one, in cycles.
        pub slack_offset: u64,
        /// Waits on mbarriers and polls of flags that ended only because nothing else could move.
        #[serde(default)]
        pub timed_out_waits: u64,
        /// The SM cycles that had passed when it began.
        #[serde(default)]
        pub start: u64,
        /// The SM clock that it ran at.
        #[serde(default)]
        pub clock_mhz: f64,
        /// When it began, from the start of the application.
        #[serde(default)]
        pub start_ns: f64,
        /// How long it took, the launch overhead included.
        #[serde(default)]
        pub duration_ns: f64,
        /// The handle of its stream.
        #[serde(default)]
        pub stream: u64,
        /// In a sample, how many launches it stands for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub stands_for: Option<f64>,
        /// The mean number of SMs that had one of its blocks.
        #[serde(default)]
        pub active_sms: f64,
        /// The operations of its matrix products, each weighted as against one of FP16.
        #[serde(default)]
        pub tensor_operations: u64,
        /// Its lanes' texture fetches.
        #[serde(default)]
        pub texture_fetches: u64,
        /// Its energy.
        #[serde(default)]
        pub energy_uj: Energy,
        /// That over its duration.
        #[serde(default)]
        pub watts: f64,
        /// The work of each pipe that had any, by its name.
        #[serde(default)]
        pub pipes: BTreeMap<String, PipeUse>,
        /// What registered mechanisms counted.
        #[serde(default, skip_serializing_if = "Counters::is_empty")]
        pub counters: Counters,
        /// Each static instruction, if detail was asked for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub instructions: Vec<InstructionResult>,
        /// Up to 128 equal spans of the kernel's active time, if detail was asked for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub activity: Vec<Activity>,
        /// Its first 4,096 blocks, if detail was asked for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub blocks: Vec<BlockSpan>,
    }

    /// A distribution of latencies, in SM cycles.
    pub struct Latency {
        /// How many were measured.
        pub count: u64,
        /// Their mean.
        pub mean: f64,
        /// The median.
        pub p50: u64,
        /// The 90th percentile.
        pub p90: u64,
        /// The 99th percentile.
        pub p99: u64,
        /// The largest.
        pub max: u64,
        /// If detail was asked for: each bucket's upper bound and count.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub histogram: Vec<(u64, u64)>,
    }

    /// What one static instruction cost.
    pub struct InstructionResult {
        /// Its offset in its function.
        pub pc: u32,
        /// Its opcode.
        pub opcode: String,
        /// Its source line, where the trace has them.
        pub line: Option<u32>,
        /// How many times warps executed it.
        pub executions: u64,
        /// Its share of the kernel's stack: its issue slots, and the stalls that it caused.
        pub cpi_stack: CpiStack,
        /// As much of its line of SASS as the trace has. This and the rest are read from the trace afterwards.
        #[serde(default)]
        pub sass: String,
        /// Its source file.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub file: Option<String>,
        /// The text of its source line.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub source: Option<String>,
        /// The sectors of global and local memory that it touched.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub sectors: u64,
        /// Those beyond what a whole warp's data fills.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub excess_sectors: u64,
        /// Its passes through the shared-memory banks.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub wavefronts: u64,
        /// Those beyond what a whole warp's data needs: its bank conflicts.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub excess_wavefronts: u64,
    }

    /// One span of a kernel's time.
    pub struct Activity {
        /// Its start, in cycles from the start of the kernel's first block.
        pub start: u64,
        /// Its length.
        pub cycles: u64,
        /// Warp instructions issued.
        pub instructions: u64,
        /// Sectors read from or written to the L2.
        pub l2_sectors: u64,
        /// Sectors read from or written to DRAM.
        pub dram_sectors: u64,
    }
}

impl InstructionResult {
    /// Adds the same instruction's figures from another launch.
    pub fn absorb(&mut self, other: &Self) {
        self.executions += other.executions;
        self.cpi_stack += other.cpi_stack;
        self.sectors += other.sectors;
        self.excess_sectors += other.excess_sectors;
        self.wavefronts += other.wavefronts;
        self.excess_wavefronts += other.excess_wavefronts;
    }

    /// Its SASS, or else its opcode.
    pub fn text(&self) -> &str {
        if self.sass.is_empty() { &self.opcode } else { &self.sass }
    }

    /// The larger of its two excesses.
    pub fn waste(&self) -> Waste {
        if self.excess_wavefronts > self.excess_sectors {
            Waste {
                fault: "bank conflicts",
                unit: "passes",
                count: self.wavefronts,
                excess: self.excess_wavefronts,
            }
        } else {
            Waste { fault: "uncoalesced", unit: "sectors", count: self.sectors, excess: self.excess_sectors }
        }
    }
}

/// What an instruction moves beyond its need.
#[derive(Debug, Clone, Copy)]
pub struct Waste {
    /// The fault's name.
    pub fault: &'static str,
    /// What is counted.
    pub unit: &'static str,
    /// All of those.
    pub count: u64,
    /// Those that it could do without.
    pub excess: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl RunResult {
    /// [`RunResult::cycles`] as a time, at the clocks that the kernels ran at.
    pub fn kernel_ns(&self) -> f64 {
        let sum = KernelResult::sum(&self.kernels);
        sum.duration_ns * (self.cycles as f64 / sum.cycles.max(1) as f64)
    }
}

/// From where to where a copy goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopyKind {
    /// From the host.
    #[default]
    ToDevice,
    /// To the host.
    ToHost,
    /// From device memory to device memory.
    WithinDevice,
    /// Device memory is set to one value.
    Fill,
}

impl Sampling {
    /// What is estimated when launches are left out.
    pub(crate) const ESTIMATES: [&str; 5] =
        ["cycles", "elapsed_ns", "kernels[].start", "kernels[].start_ns", "copies[].start_ns"];
}

impl KernelResult {
    /// Its cycles outside the launch overhead; at least 1.
    pub fn active_cycles(&self) -> f64 {
        (self.cycles as f64 - self.cpi_stack.launch).max(1.0)
    }

    /// The same as a time.
    pub fn active_ns(&self) -> f64 {
        (self.duration_ns * self.active_cycles() / self.cycles.max(1) as f64).max(f64::EPSILON)
    }

    /// When a cycle that is counted from its first block falls in the application. Its overhead comes first,
    /// and nothing comes after its end.
    pub fn time_ns(&self, cycle: u64) -> f64 {
        let share = (self.cpi_stack.launch + cycle as f64) / self.cycles.max(1) as f64;
        self.start_ns + self.duration_ns * share.min(1.0)
    }

    /// Each span of its activity that lies before its end, with its time in the application.
    pub fn activity_ns(&self) -> impl Iterator<Item = (&Activity, Range<f64>)> {
        let timed = self
            .activity
            .iter()
            .map(|span| (span, self.time_ns(span.start)..self.time_ns(span.start + span.cycles)));
        timed.filter(|(_, time)| !time.is_empty())
    }

    /// Adds those figures of `other` that sum over launches: counts, traffic and stacks.
    pub fn absorb(&mut self, other: &Self) {
        self.cycles += other.cycles;
        self.duration_ns += other.duration_ns;
        self.warp_instructions += other.warp_instructions;
        self.thread_instructions += other.thread_instructions;
        self.tensor_operations += other.tensor_operations;
        self.texture_fetches += other.texture_fetches;
        self.energy_uj += other.energy_uj;
        self.watts = self.energy_uj.watts(self.duration_ns);
        self.l1 += other.l1;
        self.l2 += other.l2;
        self.dram += other.dram;
        self.cluster_network += other.cluster_network;
        self.cpi_stack += other.cpi_stack;
        self.memory_stalls += other.memory_stalls;
        self.warp_states += other.warp_states;
        other.pipes.iter().for_each(|(name, &used)| *self.pipes.entry(name.clone()).or_default() += used);
        self.counters.absorb(&other.counters);
    }

    /// The figures that sum, for `count` such launches.
    fn times(&self, count: f64) -> Self {
        let (whole, real) =
            (|figure: u64| (figure as f64 * count).round() as u64, |figure: f64| figure * count);
        let scaled = |used: PipeUse| PipeUse {
            instructions: whole(used.instructions),
            operations: whole(used.operations),
            busy_cycles: real(used.busy_cycles),
            ..used
        };
        Self {
            cycles: whole(self.cycles),
            duration_ns: real(self.duration_ns),
            warp_instructions: whole(self.warp_instructions),
            thread_instructions: whole(self.thread_instructions),
            tensor_operations: whole(self.tensor_operations),
            texture_fetches: whole(self.texture_fetches),
            energy_uj: self.energy_uj.map(real),
            l1: self.l1.map(whole),
            l2: self.l2.map(whole),
            dram: self.dram.map(whole),
            cluster_network: self.cluster_network.map(whole),
            pipes: self.pipes.iter().map(|(name, &used)| (name.clone(), scaled(used))).collect(),
            cpi_stack: self.cpi_stack.map(real),
            memory_stalls: self.memory_stalls.map(real),
            warp_states: self.warp_states.map(whole),
            counters: Counters(
                self.counters.0.iter().map(|(name, &own)| (name.clone(), whole(own))).collect(),
            ),
            ..Self::default()
        }
    }

    /// Those figures over all of `launches` and all that they stand for. The others are left at their defaults.
    pub fn sum<'a>(launches: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for launch in launches {
            match launch.stands_for {
                Some(count) => sum.absorb(&launch.times(count)),
                None => sum.absorb(launch),
            }
        }
        sum
    }
}

/// One pipe's work, summed over all sub-cores.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct PipeUse {
    /// Warp instructions.
    pub instructions: u64,
    /// The operations of their active lanes. A fused multiply-add is two, and so is a packed pair.
    pub operations: u64,
    /// The cycles for which it was held, also by the work of pipes that share its datapath.
    pub busy_cycles: f64,
    /// Those as a share of all sub-cores' cycles while blocks run, from 0 to 1. It is worked out afterwards.
    #[serde(default)]
    pub peak_share: f64,
}

impl std::ops::AddAssign for PipeUse {
    fn add_assign(&mut self, other: Self) {
        self.instructions = self.instructions.saturating_add(other.instructions);
        self.operations = self.operations.saturating_add(other.operations);
        self.busy_cycles += other.busy_cycles;
    }
}
