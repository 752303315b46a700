//! A kernel's time as a sum of waves, each bounded by its blocks' latency and by the units' load.

use super::demand::{Demand, Load};
use super::fit::{Design, Fit};
use super::memory::Memory;
use super::overlap::{self, overlap};
use crate::predict::observed::Measured;
use crate::predict::path::Path;
use warpclock_gpu::layout::SUB_CORES;

/// Where barriers make a block's warps wait for memory at once, this share of the block's own load on
/// the SM comes on top of that wait, up to so many times the wait.
const IN_STEP: f64 = 0.85;
const MOST_IN_STEP: f64 = 3.0;
/// Prefetching lets load and wait overlap again. What is left is this power of the latency that it leaves.
const EXPOSURE: f64 = 4.0;

/// What the simulation corrects.
#[derive(Debug, Clone, Copy)]
pub(super) struct Corrections {
    /// Factors on the blocks' latency, on the SMs' load and on the memory system's.
    pub factors: [f64; 3],
    /// The share of writes to the hottest line that go one at a time.
    pub hot_line: f64,
}

/// Waves that are alike.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wave {
    pub count: f64,
    /// A block's time alone, and the part of it spent waiting for the L2 and DRAM.
    pub latency: f64,
    pub memory_latency: f64,
    /// The load on the fullest SM, on the way to the L2, and on DRAM.
    pub loads: [Load; 3],
    /// How far the SM's load, and the memory system's, add to the latency: see [`overlap`].
    serial: [f64; 2],
    /// The share of the sub-cores that have a warp.
    pub occupied: f64,
}

/// One kernel on one design.
#[derive(Debug, Clone)]
pub(super) struct Waves<'a> {
    pub waves: Vec<Wave>,
    /// A wave's work is spread over its time as the simulated kernel's was.
    spans: &'a [[f32; 4]],
    /// The share of DRAM's traffic that the simulation lacked, and which is spread as the L2's is.
    new_dram: f64,
    /// What nothing overlaps: the first fetches of code and constants, and one trip to DRAM.
    start: f64,
    /// Limits on the kernel as a whole.
    pub dispatch: f64,
    pub hot_line: f64,
}

impl<'a> Waves<'a> {
    /// The kernel on `design`, where it lies as `fit` says. It was timed on `from`, and took `fetch`
    /// cycles there to fetch its code.
    pub fn new(
        kernel: &'a Measured,
        from: &Design,
        design: &Design,
        fit: &Fit,
        memory: &Memory,
        fetch: f64,
    ) -> Self {
        let (gpu, profile, demand) = (&design.gpu, &kernel.profile, Demand::new(kernel, design, memory));
        let ((full, last), all) = (fit.waves(), fit.blocks as f64);
        let time = |path: &Path, levels: [f64; 3]| {
            let waits: f64 = (0..3).map(|level| levels[level] * path.at(memory.latencies[level])).sum();
            (waits + path.growth(&from.gpu, gpu)).max(1.0)
        };
        let relaunch = f64::from(gpu.launch.block_latency) + f64::from(gpu.sm.exit_latency);
        let wave = |count: u64, blocks: u64, is_first: bool, is_last: bool| {
            let levels = memory.levels(&profile.trips, (!is_first).then_some(blocks));
            let mean = time(&profile.block, levels);
            let latency = if is_last {
                straggler(kernel, fit, mean, time(&profile.longest, levels))
            } else {
                mean + relaunch
            };
            let (here, share) = (fit.fullest_sm(blocks), blocks as f64 / all);
            let warps = here * fit.warps_per_block;
            let on_sub_core = warps.div_ceil(SUB_CORES as u64) as f64 / fit.warps_per_block as f64;
            let on_sm = [demand.sub_core.share(on_sub_core / all), demand.sm.share(here as f64 / all)];
            let on_the_way = [demand.gpc.share(fit.fullest_gpc(blocks) / all), demand.l2.share(share)];
            // Requests fall on channels at random, so some idle while others queue: one turn's time for each trip.
            let (mut dram, latency_of_dram) = (demand.dram.share(share), memory.latencies[2]);
            let trips =
                levels[2] * (profile.block.at(latency_of_dram + 1.0) - profile.block.at(latency_of_dram));
            dram.cycles += (trips * demand.dram_line).min(dram.cycles);
            let serial = if is_first {
                [overlap::FIRST_SM, overlap::FIRST_MEMORY]
            } else {
                [overlap::LATER_SM, overlap::LATER_MEMORY]
            };
            let (on_sm, inside) = (Load::of(overlap::SM_UNITS, on_sm), time(&profile.block, [1.0, 0.0, 0.0]));

            let exposed = ((mean - inside) / (trips * latency_of_dram).max(1.0)).clamp(0.0, 1.0);
            let at_once = (profile.work.barriers as f64 / (profile.trips.count as f64).max(1.0)).min(1.0)
                * exposed.powf(EXPOSURE)
                * trips.min(1.0);
            let own_load = overlap(overlap::FIRST_SM, [inside, on_sm.cycles / here as f64]) - inside;
            Wave {
                count: count as f64,
                latency: latency
                    + (IN_STEP * at_once * own_load).min(MOST_IN_STEP * (mean - inside).max(0.0)),
                memory_latency: latency * (1.0 - inside / mean).max(0.0),
                loads: [on_sm, Load::of(overlap::MEMORY_UNITS, on_the_way), dram],
                serial,
                occupied: (blocks as f64 / f64::from(gpu.sm.count)).min(1.0)
                    * (warps as f64 / SUB_CORES as f64).min(1.0),
            }
        };
        let mut waves = vec![wave(1, fit.slots, true, full == 0)];
        waves.extend((full > 1).then(|| wave(full - 1, fit.slots, false, false)));
        waves.extend((full > 0).then(|| wave(1, last, false, true)));
        let dispatch = kernel.blocks as f64 * gpu.launch.block_interval
            + time(&profile.block, memory.levels(&profile.trips, None));
        if full > 0 {
            // Greedy scheduling lets some of an SM's blocks end early, and their successors start while
            // the others go on. Only a block that has the SM to itself waits for a whole wave.
            blur(&mut waves, 1.0 - 1.0 / fit.fullest_sm(fit.slots) as f64);
        }
        let spans = if kernel.observed.spans.is_empty() { &[[1.0; 4]] } else { &kernel.observed.spans[..] };
        let trip = if memory.traffic.dram_reads > 0.0 { memory.latencies[2] } else { 0.0 };
        Self {
            waves,
            spans,
            new_dram: memory.traffic.new_dram,
            start: fetch + trip,
            dispatch,
            hot_line: demand.hot_line,
        }
    }

    /// For each kind of wave, the time of all of them: without any load, with the SMs', and with all.
    pub fn times(&self, corrections: Corrections) -> impl Iterator<Item = (&Wave, [f64; 3])> {
        let [latency, sm, memory] = corrections.factors;
        self.waves.iter().map(move |wave| {
            let [on_sm, l2, dram] = wave.loads.map(|load| load.cycles);
            let mut times = [wave.latency * latency, 0.0, 0.0];
            for [time, instructions, l2_share, dram_share] in
                self.spans.iter().map(|span| span.map(f64::from))
            {
                let own = overlap(wave.serial[0], [times[0] * time, on_sm * sm * instructions]);
                let dram_share = dram_share + self.new_dram * (l2_share - dram_share);
                times[1] += own;
                times[2] += overlap(wave.serial[1], [own, memory * (l2 * l2_share).max(dram * dram_share)]);
            }
            (wave, times.map(|time| wave.count * time))
        })
    }

    /// The kernel's active cycles.
    pub fn cycles(&self, corrections: Corrections) -> f64 {
        self.whole(self.times(corrections).map(|(_, times)| times[2]).sum(), corrections)
    }

    /// The same, given the time of all the waves.
    pub fn whole(&self, waves: f64, corrections: Corrections) -> f64 {
        overlap(overlap::KERNEL, [self.start + waves, self.dispatch, corrections.hot_line * self.hot_line])
            .max(1.0)
    }
}

/// Turns a share of the waves into one stream of blocks.
fn blur(waves: &mut Vec<Wave>, share: f64) {
    let sum = |part: &dyn Fn(&Wave) -> f64| waves.iter().map(|wave| wave.count * part(wave)).sum::<f64>();
    let first = waves[0];
    let stream = Wave {
        count: share,
        latency: sum(&|wave| wave.latency),
        memory_latency: sum(&|wave| wave.memory_latency),
        loads: std::array::from_fn(|kind| Load {
            cycles: sum(&|wave| wave.loads[kind].cycles),
            ..first.loads[kind]
        }),
        serial: [overlap::STREAM_SM, overlap::LATER_MEMORY],
        occupied: first.occupied,
    };
    waves.iter_mut().for_each(|wave| wave.count *= 1.0 - share);
    waves.push(stream);
}

/// How long the last block to end goes on after the last wave has begun.
fn straggler(kernel: &Measured, fit: &Fit, mean: f64, longest: f64) -> f64 {
    let (peaks, full) = (&kernel.profile.peaks, fit.waves().0 as f64);
    let overhang = |(part, &peak): (usize, &f32)| {
        let block = (part as f64 + 0.5) / peaks.len() as f64 * kernel.blocks as f64;
        f64::from(peak) * longest - (full - (block / fit.slots as f64).floor()).max(0.0) * mean
    };
    peaks.iter().enumerate().map(overhang).fold(mean, f64::max)
}
