//! The levels of memory that a kernel's warps wait for, and how long each takes.

use super::fit::{Design, Fit, Placed};
use super::history::History;
use super::traffic::Traffic;
use crate::predict::observed::Measured;
use crate::predict::profile::Trips;

/// A warp that joins a miss on its way waits less than the whole latency, but at least this share.
const LEAST_LATENCY: f64 = 0.7;
/// Waits shorter than this share of a warp's life say little about which level served it.
const FAINT_WAITS: f64 = 0.023;
/// The cycles of a miss's measured queueing that no design is rid of, at most.
const LEAST_QUEUEING: f64 = 76.0;

/// The memory system as a kernel meets it on one design.
#[derive(Debug, Clone, Copy)]
pub(super) struct Memory {
    pub traffic: Traffic,
    /// For the L1, the L2 and DRAM: the latency without queueing, and the share of trips that end there.
    pub latencies: [f64; 3],
    levels: [f64; 3],
    /// The simulated misses' mean wait in queues, beyond those latencies.
    pub queueing: f64,
    /// The lines that a block waits for at once.
    lines: f64,
    far_hits: f64,
    /// The simulated GPU's [`freshness`], over all its waves.
    freshness: f64,
}

/// Each level's latency without queueing, for the slowest of so many lines. `far_hits` is the share of
/// the L2's hits that only the far partition has.
fn latencies(design: &Design, lines: f64, far_hits: f64) -> [f64; 3] {
    let (gpu, trips) = (&design.gpu, design.gpu.trips());
    let (l1, near, far) = (trips.l1, trips.l1 + trips.l2 + trips.spread / 2.0, trips.far);
    // The expected longest wait for a bank's refresh.
    let (away, banks) = ((gpu.dram.refresh_ns / gpu.dram.trefi_ns).clamp(1e-6, 1.0), lines + 1.0);
    let refresh = gpu.dram.refresh_ns * (1.0 - (1.0 - (1.0 - away).powf(banks)) / (banks * away));
    let dram =
        trips.dram + trips.row / 2.0 + if gpu.dram.perfect { 0.0 } else { design.nanoseconds(refresh) };
    // Half of the misses cross to the far partition.
    [l1, near + far * (1.0 - (1.0 - far_hits).powf(lines)), near + far / 2.0 + dram]
}

/// Of the trips that reach DRAM in a first wave, the share that does in a later wave of so many blocks.
fn freshness(trips: &Trips, blocks: u64) -> f64 {
    let all: f64 = trips.fresh.iter().map(|&count| count as f64).sum();
    // The first reader must be in the same wave. A bin's mean distance is about 0.7 of its bound.
    let within =
        |bin: i32| if bin == 0 { 1.0 } else { (1.0 - 0.7 * 2f64.powi(bin) / blocks as f64).max(0.0) };
    let fresh: f64 = (0..).zip(&trips.fresh).map(|(bin, &count)| count as f64 * within(bin)).sum();
    if all > 0.0 { fresh / all } else { 1.0 }
}

impl Memory {
    /// As the simulation shows it.
    pub fn observed(kernel: &Measured, design: &Design, fit: &Fit) -> Self {
        let (seen, profile, work) = (&kernel.observed, &kernel.profile, &kernel.profile.work);
        let traffic = Traffic::observed(kernel);
        let far_hits = traffic.far_hits(work);
        let trips = (profile.trips.count as f64).max(1.0);
        let lines = ((traffic.fills(work) + work.uncached.lines as f64) / trips).max(1.0);
        // At a barrier, a warp also waits for the others' lines.
        let block_lines = lines * (fit.warps_per_block as f64).powf((work.barriers as f64 / trips).min(1.0));

        let ((full, last), slots) = (fit.waves(), fit.slots as f64);
        let later = (full as f64 - 1.0) * slots * freshness(&profile.trips, fit.slots)
            + last as f64 * freshness(&profile.trips, last);
        let freshness = if full == 0 { 1.0 } else { (slots + later) / fit.blocks as f64 };
        let fresh = profile.trips.fresh.iter().map(|&count| count as f64).sum::<f64>() / trips;
        let fresh = if seen.dram_reads > 0 { fresh * freshness } else { 0.0 };

        let ([l2, dram], queueing) = waited_for(kernel, fit, latencies(design, lines, far_hits), fresh);
        let dram = dram / (l2 + dram).max(1.0);
        // A warp that trails the one that misses finds the line in the L2, but would catch up with slower DRAM.
        let dram = dram + (fresh - dram).max(0.0) * (dram / fresh.max(1e-9)).min(1.0);
        let reads = (work.cached.sectors as f64 + work.uncached.sectors as f64).max(1.0);
        let l1 = (1.0 - l2 - dram).min((work.cached.sectors as f64 - traffic.l1_misses) / reads).max(0.0);
        let mut latencies = latencies(design, block_lines, far_hits);
        latencies[1..].iter_mut().for_each(|latency| *latency += queueing.min(LEAST_QUEUEING));
        Self {
            traffic,
            latencies,
            levels: [l1, 1.0 - l1 - dram, dram],
            queueing: (queueing - LEAST_QUEUEING).max(0.0),
            lines: block_lines,
            far_hits,
            freshness,
        }
    }

    /// The same kernel on another design.
    pub fn moved(&self, kernel: &Measured, history: &History, from: Placed, to: Placed) -> Self {
        let [before, after] = [from, to].map(|side| latencies(side.0, self.lines, self.far_hits));
        let (work, old) = (&kernel.profile.work, self.traffic);
        let traffic = old.moved(kernel, history, from, to, after[1] / before[1]);

        let mut levels = self.levels;
        let mut shift = |from: usize, to: usize, share: f64| {
            let moved = levels[from] * share.clamp(0.0, 1.0);
            (levels[from], levels[to]) = (levels[from] - moved, levels[to] + moved);
        };
        // Warps that share a miss all wait for it, so only the L1's capacity moves waits to it or from it.
        let (more, first) = (traffic.l1_misses - traffic.first_misses, traffic.first_misses);
        shift(1, 0, -more / (first + work.uncached.sectors as f64 + 1.0));
        shift(0, 1, more / (work.cached.sectors as f64 - first).max(1.0));
        shift(1, 2, (traffic.dram_reads - old.dram_reads) / (traffic.l2_reads - old.dram_reads).max(1.0));
        shift(2, 1, (old.dram_reads - traffic.dram_reads) / old.dram_reads.max(1.0));
        let latencies =
            std::array::from_fn(|level| (self.latencies[level] + after[level] - before[level]).max(after[0]));
        Self { traffic, latencies, levels, ..*self }
    }

    /// The share of trips that end at each level, in the first wave or in a later one of so many blocks.
    pub fn levels(&self, trips: &Trips, later: Option<u64>) -> [f64; 3] {
        let fresh = later.map_or(1.0, |blocks| freshness(trips, blocks));
        let dram = (self.levels[2] * fresh / self.freshness).min(1.0 - self.levels[0]);
        [self.levels[0], 1.0 - self.levels[0] - dram, dram]
    }
}

/// The shares of trips that the simulated warps spent waiting for the L2 and for DRAM, and what queueing
/// added to `latencies`. Where the waits are faint, the share of DRAM is taken to be `fresh`.
fn waited_for(kernel: &Measured, fit: &Fit, latencies: [f64; 3], fresh: f64) -> ([f64; 2], f64) {
    let (seen, path, [l1, beyond @ ..]) = (&kernel.observed, &kernel.profile.warp, latencies);
    let warps = fit.blocks as f64 * fit.warps_per_block as f64;
    let [_, waits @ ..] = seen.memory_waits.map(|waits| waits as f64 / warps);
    let (life, alone) = (seen.warp_cycles as f64 / warps, path.at(l1).max(1.0));
    // Other warps' turns stretch a warp's intervals, which then hide more of a load's latency.
    let stretch = ((life - waits[0] - waits[1]) / alone).clamp(1.0, 4.0);
    let (mut shares, mut queueing) = ([0.0; 2], 0.0);
    for _ in 0..4 {
        // The waits, over what they would be if every trip ended at a level, give that level's share.
        shares = std::array::from_fn(|level| {
            let whole = (stretch * (path.at((beyond[level] + queueing) / stretch) - alone)).max(0.0);
            let doubt = (FAINT_WAITS * life).powi(2) / (FAINT_WAITS * life + whole).max(1.0);
            (waits[level] + doubt * [0.0, fresh][level]) / (whole + doubt).max(1.0)
        });
        let unloaded = (shares[0] * beyond[0] + shares[1] * beyond[1]) / (shares[0] + shares[1]);
        if seen.miss_latency > 0.0 && unloaded > 0.0 {
            queueing =
                (f64::from(seen.miss_latency).max(LEAST_LATENCY * unloaded) - unloaded).max(l1 - beyond[0]);
        }
    }
    (shares, queueing)
}
