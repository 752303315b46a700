//! A kernel's time as a sum of waves, each bounded by its blocks' latency and by the units' load.

use super::corrections::Corrections;
use super::demand::{Demand, Load};
use super::fit::{Design, Fit, Placed};
use super::memory::Memory;
use super::overlap::{self, overlap};
use crate::predict::observed::Measured;
use crate::predict::path::Path;
use warpclock_gpu::layout::SUB_CORES;

/// Where barriers make a block's warps wait for memory at once, the block's own load on the SM comes on top of
/// that wait, up to so many times the wait.
const MOST_IN_STEP: f64 = 1.6;
/// Prefetching lets load and wait overlap again. What is left is this power of the latency that it leaves.
const EXPOSURE: f64 = 2.5;
/// The turns at a DRAM channel that a trip waits for, since requests fall on the channels at random.
const TURNS: f64 = 2.0;
/// The share of the longest block's extra time in which it also loads its SM.
const HEAVY: f64 = 0.82;
/// A slot is empty for so many times `launch.block_latency`, since it also waits for its block's slowest warp.
const RELAUNCH: f64 = 1.6;

/// Waves that are alike.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wave {
    pub count: f64,
    /// A block's time alone, and the part of it spent waiting for the L2 and DRAM.
    pub latency: f64,
    pub memory_latency: f64,
    /// The trips that a block makes beyond its SM, and the sum of the queues that they meet, to a factor.
    trips: f64,
    queues: f64,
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
    /// As [`Memory::queueing`].
    queueing: f64,
    /// What nothing overlaps: the first fetches of code and constants, and one trip to DRAM.
    start: f64,
    /// Limits on the kernel as a whole.
    pub dispatch: f64,
    pub hot_line: f64,
}

/// What all the waves of a kernel on a design are made from.
struct Setting<'a> {
    kernel: &'a Measured,
    from: &'a Design,
    to: Placed<'a>,
    memory: &'a Memory,
    demand: Demand,
}

impl Setting<'_> {
    /// A path's length, if these shares of its trips end at each level.
    fn time(&self, path: &Path, levels: [f64; 3]) -> f64 {
        let waits: f64 = (0..3).map(|level| levels[level] * path.at(self.memory.latencies[level])).sum();
        let ((design, fit), from) = (self.to, &self.from.gpu);
        // A warp issues its own products no faster than the tensor core takes them.
        let macs =
            self.kernel.profile.work.mma_macs as f64 / (fit.blocks as f64 * fit.warps_per_block as f64);
        let products = macs / design.gpu.pipes.mma_macs_per_cycle - macs / from.pipes.mma_macs_per_cycle;
        (waits + path.growth(from, &design.gpu) + products).max(1.0)
    }

    /// A wave's load on the fullest SM, on the way to the L2, and on DRAM.
    fn loads(&self, blocks: u64) -> [Load; 3] {
        let (demand, fit) = (&self.demand, self.to.1);
        let (here, all) = (fit.fullest_sm(blocks), fit.blocks as f64);
        let on_sub_core =
            (here * fit.warps_per_block).div_ceil(SUB_CORES as u64) as f64 / fit.warps_per_block as f64;
        let on_sm = [demand.sub_core.share(on_sub_core / all), demand.sm.share(here as f64 / all)];
        let on_the_way =
            [demand.gpc.share(fit.fullest_gpc(blocks) / all), demand.l2.share(blocks as f64 / all)];
        [
            Load::of(overlap::SM_UNITS, on_sm),
            Load::of(overlap::MEMORY_UNITS, on_the_way),
            demand.dram.share(blocks as f64 / all),
        ]
    }

    /// `count` waves of so many blocks each.
    fn wave(&self, count: u64, blocks: u64, is_first: bool, is_last: bool) -> Wave {
        let (Self { kernel, to: (design, fit), memory, demand, .. }, profile) = (self, &self.kernel.profile);
        let (gpu, here) = (&design.gpu, fit.fullest_sm(blocks) as f64);
        let levels = memory.levels(&profile.trips, (!is_first).then_some(blocks));
        let [mean, inside] = [levels, [1.0, 0.0, 0.0]].map(|levels| self.time(&profile.block, levels));
        let (wait, to_dram) = ((mean - inside).max(0.0), memory.latencies[2]);
        let trips = profile.block.at(to_dram + 1.0) - profile.block.at(to_dram);
        let (dram_trips, outside_trips) = (levels[2] * trips, (1.0 - levels[0]) * trips);

        let [mut on_sm, on_the_way, mut dram] = self.loads(blocks);
        dram.cycles += (TURNS * dram_trips * demand.dram_line).min(dram.cycles);
        let at_once = (profile.work.barriers as f64 / (profile.trips.count as f64).max(1.0)).min(1.0)
            * (wait / (dram_trips * to_dram).max(1.0)).min(1.0).powf(EXPOSURE)
            * dram_trips.min(1.0);
        let own_load = overlap(overlap::OWN_SM, [inside, on_sm.cycles / here]) - inside;
        let latency = if is_last {
            let latency = straggler(kernel, fit, mean, self.time(&profile.longest, levels));
            on_sm = on_sm.share(1.0 + HEAVY * (latency / mean - 1.0) / here);
            latency
        } else {
            mean + RELAUNCH * f64::from(gpu.launch.block_latency) + f64::from(gpu.sm.exit_latency)
        };
        // Bursts that come at random make queues that grow as the root of what is asked for in a trip.
        let asked = demand.sm.cycles * here / fit.blocks as f64 + on_the_way.cycles + dram.cycles;
        Wave {
            count: count as f64,
            latency: latency + (at_once * own_load).min(MOST_IN_STEP * wait),
            memory_latency: latency * wait / mean,
            trips: outside_trips * latency / mean,
            queues: (outside_trips * asked).max(0.0).sqrt() * latency / mean,
            loads: [on_sm, on_the_way, dram],
            serial: if is_first {
                [overlap::FIRST_SM, overlap::FIRST_MEMORY]
            } else {
                [overlap::LATER_SM, overlap::LATER_MEMORY]
            },
            occupied: (blocks as f64 / f64::from(gpu.sm.count)).min(1.0)
                * (here * fit.warps_per_block as f64 / SUB_CORES as f64).min(1.0),
        }
    }
}

impl<'a> Waves<'a> {
    /// The kernel as it lies on `to`. It was timed on `from`, and took `fetch` cycles there to fetch its code.
    pub fn new(kernel: &'a Measured, from: &Design, to: Placed, memory: &Memory, fetch: f64) -> Self {
        let (design, fit) = to;
        let setting = Setting { kernel, from, to, memory, demand: Demand::new(kernel, design, memory) };
        let (full, last) = fit.waves();
        let mut waves = vec![setting.wave(1, fit.slots, true, full == 0)];
        waves.extend((full > 1).then(|| setting.wave(full - 1, fit.slots, false, false)));
        if full > 0 {
            waves.push(setting.wave(1, last, false, true));
            // Greedy scheduling lets some of an SM's blocks end early, and their successors start while
            // the others go on. Only a block that has the SM to itself waits for a whole wave.
            blur(&mut waves, 1.0 - 1.0 / fit.fullest_sm(fit.slots) as f64);
        }
        // The dispatcher can limit only blocks that are shorter than its own work.
        let block = setting.time(&kernel.profile.block, memory.levels(&kernel.profile.trips, None));
        let dispatch = kernel.blocks as f64 * design.gpu.launch.block_interval;
        let trip = if memory.traffic.dram_reads > 0.0 { memory.latencies[2] } else { 0.0 };
        Self {
            waves,
            spans: if kernel.observed.spans.is_empty() { &[[1.0; 4]] } else { &kernel.observed.spans[..] },
            new_dram: memory.traffic.new_dram,
            queueing: memory.queueing,
            start: fetch + trip,
            dispatch: dispatch + block.min(dispatch),
            hot_line: setting.demand.hot_line,
        }
    }

    /// For each kind of wave, the time of all of them: without any load, with the SMs', and with all.
    pub fn times(&self, corrections: Corrections) -> impl Iterator<Item = (&Wave, [f64; 3])> {
        let Corrections { latency: [inside, outside], loads, serial, queueing, .. } = corrections;
        self.waves.iter().map(move |wave| {
            let [on_sm, l2, dram] = std::array::from_fn(|kind| {
                let Load { cycles, surplus, .. } = wave.loads[kind];
                (cycles + surplus * (serial[kind.min(1)] - 1.0)) * loads[kind]
            });
            let serial = [0, 1].map(|kind| (wave.serial[kind] * serial[kind]).min(1.0));
            let latency = (wave.latency - wave.memory_latency) * inside
                + wave.memory_latency * outside
                + wave.queues * queueing;
            let mut times = [latency, 0.0, 0.0];
            for [time, instructions, l2_share, dram_share] in
                self.spans.iter().map(|span| span.map(f64::from))
            {
                let own = overlap(serial[0], [latency * time, on_sm * instructions]);
                let dram_share = dram_share + self.new_dram * (l2_share - dram_share);
                times[1] += own;
                times[2] +=
                    overlap(serial[1], [own, overlap(overlap::LEVELS, [l2 * l2_share, dram * dram_share])]);
            }
            (wave, times.map(|time| wave.count * time))
        })
    }

    /// What [`Corrections::queueing`] would be if it stood for all that the simulated misses waited in queues.
    pub fn measured_queueing(&self) -> f64 {
        self.queueing * sum(&self.waves, |wave| wave.trips) / sum(&self.waves, |wave| wave.queues).max(1.0)
    }

    /// The kernel's active cycles.
    pub fn cycles(&self, corrections: Corrections) -> f64 {
        self.whole(self.times(corrections).map(|(_, times)| times[2]).sum(), corrections)
    }

    /// The same, given the time of all the waves.
    pub fn whole(&self, waves: f64, corrections: Corrections) -> f64 {
        let Corrections { start, hot_line, .. } = corrections;
        overlap(overlap::KERNEL, [start * self.start + waves, self.dispatch, hot_line * self.hot_line])
            .max(1.0)
    }
}

fn sum(waves: &[Wave], part: impl Fn(&Wave) -> f64) -> f64 {
    waves.iter().map(|wave| wave.count * part(wave)).sum()
}

/// Turns a share of the waves into one stream of blocks.
fn blur(waves: &mut Vec<Wave>, share: f64) {
    let first = waves[0];
    let stream = Wave {
        count: share,
        latency: sum(waves, |wave| wave.latency),
        memory_latency: sum(waves, |wave| wave.memory_latency),
        trips: sum(waves, |wave| wave.trips),
        queues: sum(waves, |wave| wave.queues),
        loads: std::array::from_fn(|kind| Load {
            cycles: sum(waves, |wave| wave.loads[kind].cycles),
            surplus: sum(waves, |wave| wave.loads[kind].surplus),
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
