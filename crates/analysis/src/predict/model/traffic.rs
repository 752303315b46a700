//! A kernel's traffic at each level of memory. It is measured on the simulated GPU, and for another it
//! moves as the miss curves do.

use super::fit::{Design, Fit, Placed};
use super::history::History;
use crate::predict::observed::{Curve, Measured};
use crate::predict::profile::Work;
use warpclock_trace::stream::{LINE_BYTES, SECTOR_BYTES};

/// A read's chances to merge with another grow as these powers of the SMs in its GPC, and of the time that
/// the other is on its way.
const MERGING_SMS: f64 = 0.15;
const MERGING_TIME: f64 = 2.6;
/// Of the sharing that fewer SMs would have with endless caches, the power that they get.
const SHARING: f64 = 0.14;

/// Sectors that leave each level.
#[derive(Debug, Clone, Copy)]
pub(super) struct Traffic {
    pub l1_misses: f64,
    /// Those that the L1s would have with the simulated GPU's cache and resident blocks.
    pub first_misses: f64,
    /// Those that reach a slice, after reads of one line have been merged.
    pub l2_reads: f64,
    pub fabric: f64,
    pub dram_reads: f64,
    pub dram_writes: f64,
    /// The share of DRAM's traffic that the simulated GPU did not have.
    pub new_dram: f64,
}

impl Traffic {
    /// As the simulation shows it.
    pub fn observed(kernel: &Measured) -> Self {
        let (seen, work) = (&kernel.observed, &kernel.profile.work);
        let global_misses =
            work.cached.sectors.saturating_sub(work.local_sectors).saturating_sub(seen.l1_hits);
        let leaving = seen.l2_reads.saturating_sub(work.uncached.sectors);
        let l1_misses = global_misses.max(leaving).min(work.cached.sectors) as f64;
        Self {
            l1_misses,
            first_misses: l1_misses,
            l2_reads: seen.l2_reads as f64,
            fabric: seen.fabric as f64,
            dram_reads: seen.dram_reads as f64,
            dram_writes: seen.dram_writes as f64,
            new_dram: 0.0,
        }
    }

    /// The same kernel on another design, where a hit in the L2 takes `slower` times as long.
    pub fn moved(&self, kernel: &Measured, history: &History, from: Placed, to: Placed, slower: f64) -> Self {
        let (seen, work) = (&kernel.observed, &kernel.profile.work);
        let first_misses = with_sharing(kernel, self.l1_misses, from.1, to.1);
        let l1_misses = with_capacity(kernel, first_misses, from.1, to.1);
        let uncached = work.uncached.sectors as f64;
        let leaving = (l1_misses + uncached + 1.0) / (self.l1_misses + uncached + 1.0);
        let misses = |curve: &Curve, side: Placed| l2_misses(kernel, curve, from.1, side);
        let change = |curve: &Curve| misses(curve, to) - misses(curve, from);

        // Reads of one line from one GPC merge.
        let [sms, new_sms] = [from, to].map(|(_, fit)| fit.fullest_gpc(fit.sms));
        let chances = (new_sms / sms).powf(MERGING_SMS) * slower.powf(MERGING_TIME);
        let unmerged = (self.l2_reads / (self.l1_misses + uncached).max(1.0)).min(1.0);
        let least = unmerged.min(1.0 / f64::from(to.0.gpu.interconnect.merged_reads.max(1)));
        let unmerged = unmerged.powf(chances).max(least) / unmerged.max(1e-9);
        // What the L1s now keep cannot miss in the L2, and no cache saves a first read.
        let first = self.dram_reads.min(seen.dram_curve.least());
        let most = (self.dram_reads.max(self.l2_reads * overfetch(work, to.0)) * leaving).max(first);
        let dram_reads = (self.dram_reads + change(&seen.dram_curve)).min(most).max(0.0);

        let unexplained = self.dram_writes - write_backs(kernel, history, from.0, self.dram_reads);
        let fewer = ((dram_reads + 1.0) / (self.dram_reads + 1.0)).min(1.0);
        let dram_writes = (write_backs(kernel, history, to.0, dram_reads) + unexplained * fewer).max(0.0);
        let dram = dram_reads + dram_writes;
        Self {
            l1_misses,
            first_misses,
            l2_reads: self.l2_reads * leaving * unmerged,
            fabric: match [from, to].map(|side| side.0.gpu.l2.partitions > 1) {
                [_, false] => 0.0,
                [true, true] => (self.fabric + change(&seen.l2_curve) / 2.0).max(0.0),
                // Half of the writes cross, and half of what is read for the first time.
                [false, true] => (work.written.sectors as f64 + misses(&seen.l2_curve, to)) / 2.0,
            },
            dram_reads,
            dram_writes,
            new_dram: (dram - self.dram_reads - self.dram_writes).max(0.0) / dram.max(1.0),
        }
    }

    /// The lines that the L1s fetch.
    pub fn fills(&self, work: &Work) -> f64 {
        self.l1_misses * work.cached.lines as f64 / (work.cached.sectors as f64).max(1.0)
    }

    /// The share of the L2's hits that only the far partition has, as after a copy or another kernel's writes.
    pub fn far_hits(&self, work: &Work) -> f64 {
        // Half of the writes and of the misses cross too.
        let crossed = self.fabric - (work.written.sectors as f64 + self.dram_reads) / 2.0;
        (crossed / (self.l2_reads - self.dram_reads).max(1.0)).clamp(0.0, 0.5)
    }
}

/// The sectors that a miss in the L2 fetches for each that it asks for.
fn overfetch(work: &Work, design: &Design) -> f64 {
    let [lines, sectors] =
        [[work.cached.lines, work.uncached.lines], [work.cached.sectors, work.uncached.sectors]]
            .map(|[cached, uncached]| cached as f64 + uncached as f64);
    (f64::from(design.gpu.l2.fetch_bytes) / SECTOR_BYTES as f64 * lines / sectors.max(1.0)).max(1.0)
}

/// The L1 misses that `misses` on `from` become with the SMs of `to`.
fn with_sharing(kernel: &Measured, misses: f64, from: &Fit, to: &Fit) -> f64 {
    // Blocks on one SM share lines. One SM would read each once, and an SM for each block would share none.
    let footprint = &kernel.profile.footprint;
    let (once, unshared) = (footprint.read as f64, footprint.read_by_blocks as f64);
    let first_reads = misses.min(unshared);
    if first_reads == 0.0 || once == 0.0 || from.sms == to.sms {
        return misses;
    }
    let (sms, misses_there, reach) =
        if to.sms < from.sms { (1.0, once, SHARING) } else { (from.blocks as f64, unshared, 1.0) };
    let power = reach * ((misses_there / first_reads).ln() / (sms / from.sms as f64).ln()).clamp(0.0, 1.0);
    misses + first_reads * ((to.sms as f64 / from.sms as f64).powf(power) - 1.0)
}

/// The L1 misses that `misses` on `from` become with the cache and the resident blocks of `to`.
fn with_capacity(kernel: &Measured, misses: f64, from: &Fit, to: &Fit) -> f64 {
    let reads = kernel.profile.work.cached.sectors as f64;
    let crowding = to.fullest_sm(to.slots) as f64 / from.fullest_sm(from.slots) as f64;
    let [before, after] =
        [from.cache_kib, to.cache_kib / crowding].map(|kib| kernel.observed.l1_curve.misses(kib));
    if after < before {
        // No cache saves a first read.
        let first = kernel.observed.l1_curve.least().min(misses);
        first + (misses - first) * (after - first) / (before - first)
    } else {
        misses + (after - before) * ((reads - misses) / (reads - before).max(1.0)).clamp(0.0, 1.0)
    }
}

/// A curve's misses in the L2 of a design. It was measured with the resident blocks of `from`.
fn l2_misses(kernel: &Measured, curve: &Curve, from: &Fit, (design, to): Placed) -> f64 {
    let kib = design.gpu.l2.size_mib * 1024.0;
    let wave = kernel.l2_bytes() / 1024.0 * from.slots as f64 / from.blocks as f64;
    // More resident blocks put more lines between two uses within a wave, as a smaller cache would. Uses
    // that are further apart, as in two kernels, keep their distance.
    let crowded = kib * from.slots as f64 / to.slots as f64;
    curve.misses(kib.max(wave)) + curve.misses(crowded.min(wave)) - curve.misses(wave)
}

/// The written sectors that leave the L2 of a design on which `dram_reads` miss: the kernel's own, and
/// those from before it.
fn write_backs(kernel: &Measured, history: &History, design: &Design, dram_reads: f64) -> f64 {
    let (footprint, bytes) = (&kernel.profile.footprint, kernel.l2_bytes());
    let size = design.gpu.l2.size_mib * f64::from(1 << 20);
    // The lines that it writes are taken to be new to the L2 as often as those that it reads.
    let unwritten = footprint.lines as f64 * (LINE_BYTES / SECTOR_BYTES) as f64 - footprint.written as f64;
    let new = bytes * (dram_reads / unwritten.max(footprint.read as f64).max(1.0)).min(1.0);
    footprint.written as f64 * (1.0 - size / bytes.max(1.0)).max(0.0) + history.pushed_out(size, new)
}
