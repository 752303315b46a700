//! What a calibration keeps of a kernel's simulation and of its cache analysis.

use serde::{Deserialize, Serialize};

use super::profile::Profile;
use crate::line::interpolate;
use crate::reuse::{self, KernelCache};
use warpclock_gpu::Gpu;
use warpclock_sim::energy::Counts;
use warpclock_sim::results::{Activity, CpiStack, KernelResult};
use warpclock_trace::Launch;
use warpclock_trace::stream::LINE_BYTES;

/// A kernel's time is cut into at most this many spans.
const SPANS: usize = 12;
/// A curve keeps a point only if its misses differ from the last one's by this share.
const CURVE_STEP: f64 = 0.02;

/// One launch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Measured {
    pub id: usize,
    pub name: String,
    pub blocks: u64,
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub shared_bytes: u32,
    pub registers: u32,
    /// What the host has copied in since the kernel before.
    #[serde(default)]
    pub copied_bytes: u64,
    pub observed: Observed,
    pub profile: Profile,
}

impl Measured {
    /// The room that its lines take in the L2. One that crosses between the partitions is held in both.
    pub fn l2_bytes(&self) -> f64 {
        let (seen, footprint) = (&self.observed, &self.profile.footprint);
        let moved = seen.dram_reads.max(footprint.read) as f64 + footprint.written as f64;
        footprint.lines as f64 * (1.0 + (seen.fabric as f64 / moved.max(1.0)).min(1.0)) * LINE_BYTES as f64
    }

    /// As much of the launch as decides where its blocks fit.
    pub fn launch(&self) -> Launch {
        let &Self { blocks, block, cluster, shared_bytes, registers, .. } = self;
        let name = self.name.clone();
        Launch { name, grid: [1; 3], blocks, block, cluster, shared_bytes, registers, ..Launch::default() }
    }
}

/// A kernel on the GPU that was simulated. Traffic is in sectors.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Observed {
    pub cycles: u64,
    pub warp_instructions: u64,
    pub cpi_stack: CpiStack,
    /// Warp-cycles: all of them, those spent waiting for the L1, the L2 and DRAM, and those spent
    /// waiting for code and constants.
    pub warp_cycles: u64,
    pub memory_waits: [u64; 3],
    pub fetch_waits: u64,
    /// The mean time of a load that leaves the SM, or 0.
    pub miss_latency: f32,
    pub l1_hits: u64,
    pub l2_reads: u64,
    pub fabric: u64,
    pub dram_reads: u64,
    pub dram_writes: u64,
    pub row_opens: u64,
    /// Each span's share of the cycles, the instructions, the L2's traffic and DRAM's.
    pub spans: Vec<[f32; 4]>,
    /// Misses in the L1 and in the near part of the L2, and reads from DRAM.
    pub l1_curve: Curve,
    pub l2_curve: Curve,
    pub dram_curve: Curve,
    /// What its energy and its clock followed from; format version 1 has neither.
    #[serde(default)]
    pub counts: Option<Counts>,
    #[serde(default)]
    pub tensor_load: f64,
}

impl Observed {
    pub fn new(run: &KernelResult, cache: &KernelCache, tensor_load: f64) -> Self {
        let (stack, states, levels) = (run.cpi_stack, run.warp_states, run.memory_stalls);
        let warp_cycles = states.parts().iter().fold(0, |sum: u64, part| sum.saturating_add(part.1));
        // The stack shares out the stalled cycles in proportion to warps' waits, so the waits follow.
        let waits = warp_cycles.saturating_sub(states.selected).saturating_sub(states.not_selected);
        let stalled = run.cycles as f64 - stack.launch - stack.base - stack.idle;
        Self {
            cycles: run.cycles,
            warp_instructions: run.warp_instructions,
            cpi_stack: stack,
            warp_cycles,
            memory_waits: [levels.l1, levels.l2, levels.dram]
                .map(|cycles| (waits as f64 * cycles / stalled.max(1e-6)) as u64),
            fetch_waits: states.no_instruction.saturating_add(states.imc_miss),
            miss_latency: run.miss_latency.mean as f32,
            l1_hits: run.l1.load_hits,
            l2_reads: run.l2.read_sectors,
            fabric: run.l2.fabric_sectors,
            dram_reads: run.dram.read_sectors,
            dram_writes: run.dram.write_sectors,
            row_opens: run.dram.row_opens,
            spans: spans(&run.activity),
            l1_curve: Curve::new(&cache.l1.level.curve),
            l2_curve: Curve::new(&cache.l2.level.curve),
            dram_curve: Curve::new(&cache.l2.dram_curve),
            counts: Some(Counts::of(run)),
            tensor_load,
        }
    }

    /// The clock at which it ran on `from`.
    pub fn clock_mhz(&self, from: &Gpu) -> f64 {
        self.counts.map_or(from.sm.clock_mhz, |counts| counts.clock_mhz)
    }
}

fn spans(activity: &[Activity]) -> Vec<[f32; 4]> {
    let sum = |spans: &[Activity]| {
        let counts = |span: &Activity| [span.cycles, span.instructions, span.l2_sectors, span.dram_sectors];
        std::array::from_fn::<f64, 4, _>(|kind| spans.iter().map(|span| counts(span)[kind] as f64).sum())
    };
    let whole = sum(activity);
    let shares = |part: [f64; 4]| {
        // What there is none of is spread evenly, since another design may have some.
        let share =
            |kind: usize| if whole[kind] > 0.0 { part[kind] / whole[kind] } else { part[0] / whole[0] };
        std::array::from_fn(|kind| ((share(kind) * 1e4).round() / 1e4) as f32)
    };
    activity.chunks(activity.len().div_ceil(SPANS).max(1)).map(sum).map(shares).collect()
}

/// Sizes of a cache in KiB, ascending, each with its misses.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Curve(Vec<(f32, u64)>);

impl Curve {
    fn new(curve: &reuse::Curve) -> Self {
        let mut kept: Vec<(f32, u64)> = Vec::new();
        for (index, point) in curve.0.iter().enumerate() {
            let next = curve.0.get(index + 1).map_or(0, |next| next.misses);
            if kept.last().is_none_or(|last| (next as f64) < (1.0 - CURVE_STEP) * last.1 as f64) {
                kept.push((point.cache_kib as f32, point.misses));
            }
        }
        Self(kept)
    }

    /// The misses in a cache of any size.
    pub fn least(&self) -> f64 {
        self.0.last().map_or(0.0, |point| point.1 as f64)
    }

    /// The misses in a cache of this size.
    pub fn misses(&self, kib: f64) -> f64 {
        interpolate(&self.0, |point| (point.0.into(), point.1 as f64), kib)
    }
}
