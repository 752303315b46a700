//! What SMs count as they run. Every count is an integer sum, so the SMs of one thread share a tally
//! and the total does not depend on how they were divided.

use std::ops::{Deref, DerefMut};

use hdrhistogram::Histogram;

use super::by_kernel::ByKernel;
use super::cause::Cause;
use super::job::Job;
use super::message::KernelSlot;
use super::time::Stamp;
use super::upcoming::Upcoming;
use crate::results::{Activity, L1Traffic, Latency};
use warpclock_base::hints::rarely;
use warpclock_engine::Cycle;

const GROWS: &str = "the histogram grows to fit";

/// Warp-cycles by [`Cause`].
pub(crate) type Stalls = [u64; 32];

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub stalls: Stalls,
    /// With detail, the stalls that each run caused; otherwise empty.
    pub blame: Vec<Stalls>,
    pub l1: L1Traffic,
    pub miss_latency: Latencies,
    pub timeline: Timeline,
    /// Cycles for which sub-cores had a warp, for which SMs had one, and for which warps were resident.
    pub sub_core_cycles: u64,
    pub sm_cycles: u64,
    pub warp_cycles: u64,
    pub slack_offset: u64,
    pub timed_out_waits: u64,
}

impl Tally {
    /// Charges a stall to what a stamp blames. `PLAIN` says that there is no detail.
    #[inline(always)]
    pub fn charge<const PLAIN: bool>(&mut self, blame: Stamp, cycles: Cycle) {
        self.add(if PLAIN { None } else { Some(blame.run()) }, blame.cause(), cycles);
    }

    /// Charges a stall to the run that suffers it.
    #[inline(always)]
    pub fn stall(&mut self, run: u32, cause: Cause, cycles: Cycle) {
        self.add(Some(run), cause as usize, cycles);
    }

    #[inline(always)]
    fn add(&mut self, run: Option<u32>, cause: usize, cycles: Cycle) {
        self.stalls[cause] += cycles;
        if let Some(stalls) = run.and_then(|run| self.blame.get_mut(run as usize)) {
            rarely();
            stalls[cause] += cycles;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        let add =
            |sum: &mut Stalls, part: &Stalls| sum.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
        add(&mut self.stalls, &other.stalls);
        self.blame.resize(self.blame.len().max(other.blame.len()), Stalls::default());
        self.blame.iter_mut().zip(&other.blame).for_each(|(sum, part)| add(sum, part));
        self.l1 += other.l1;
        self.miss_latency.absorb(other.miss_latency);
        self.timeline.absorb(other.timeline);
        self.sub_core_cycles += other.sub_core_cycles;
        self.sm_cycles += other.sm_cycles;
        self.warp_cycles += other.warp_cycles;
        self.timed_out_waits += other.timed_out_waits;
        self.slack_offset = self.slack_offset.max(other.slack_offset);
    }
}

/// The tallies of the kernels that are on the GPU together. It stands for that of the one being worked on.
#[derive(Debug, Default)]
pub(crate) struct Tallies {
    kernels: ByKernel<Tally>,
    pub upcoming: Upcoming,
}

impl Tallies {
    #[inline(always)]
    pub fn select(&mut self, job: &Job) {
        let tally = self.kernels.select(job.slot);
        if job.detail && tally.blame.len() != job.program.runs.len() {
            tally.blame.resize(job.program.runs.len(), Stalls::default());
        }
    }

    /// A kernel's tally, at its end.
    pub fn take(&mut self, slot: KernelSlot) -> Tally {
        self.kernels.take(slot)
    }
}

impl Deref for Tallies {
    type Target = Tally;

    #[inline(always)]
    fn deref(&self) -> &Tally {
        &self.kernels.selected
    }
}

impl DerefMut for Tallies {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Tally {
        &mut self.kernels.selected
    }
}

/// A distribution of latencies, to two significant figures. It takes no memory until it is used.
#[derive(Debug, Default)]
pub(crate) struct Latencies {
    /// How often each latency under [`Self::COUNTED`] has come up. Counting is much quicker than recording.
    counts: Vec<u64>,
    longer: Option<Histogram<u64>>,
}

impl Latencies {
    const COUNTED: Cycle = 4096;

    #[inline(always)]
    pub fn record(&mut self, cycles: Cycle) {
        match self.counts.get_mut(cycles as usize) {
            Some(count) => *count += 1,
            None => self.record_new(cycles),
        }
    }

    #[cold]
    fn record_new(&mut self, cycles: Cycle) {
        if cycles < Self::COUNTED {
            self.counts.resize(cycles as usize, 0);
            self.counts.push(1);
        } else {
            self.histogram().record(cycles).expect(GROWS);
        }
    }

    fn histogram(&mut self) -> &mut Histogram<u64> {
        self.longer.get_or_insert_with(|| Histogram::new(2).expect("2 figures are allowed"))
    }

    pub fn absorb(&mut self, other: Self) {
        self.counts.resize(self.counts.len().max(other.counts.len()), 0);
        self.counts.iter_mut().zip(other.counts).for_each(|(sum, part)| *sum += part);
        other.longer.into_iter().for_each(|longer| self.histogram().add(longer).expect(GROWS));
    }

    pub fn summary(mut self, detail: bool) -> Latency {
        for (cycles, count) in (0..).zip(std::mem::take(&mut self.counts)).filter(|&(_, count)| count > 0) {
            self.histogram().record_n(cycles, count).expect(GROWS);
        }
        let Some(all) = self.longer else { return Latency::default() };
        let buckets =
            all.iter_log(16, 1.125).map(|step| (step.value_iterated_to(), step.count_since_last_iteration()));
        Latency {
            count: all.len(),
            mean: all.mean(),
            p50: all.value_at_quantile(0.5),
            p90: all.value_at_quantile(0.9),
            p99: all.value_at_quantile(0.99),
            max: all.max(),
            histogram: if detail {
                buckets.skip_while(|&(_, count)| count == 0).collect()
            } else {
                Vec::new()
            },
        }
    }
}

/// Instructions, L2 sectors and DRAM sectors over time, in spans that double as a kernel goes on.
#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// A span is two to this power windows long.
    scale: u32,
    spans: Vec<[u64; 3]>,
}

impl Timeline {
    const SPANS: u64 = 128;

    /// Adds to the window that is `window` lengths after the kernel's start.
    pub fn add(&mut self, window: u64, counts: [u64; 3]) {
        while window >> self.scale >= Self::SPANS {
            self.coarsen();
        }
        let index = (window >> self.scale) as usize;
        self.spans.resize(self.spans.len().max(index + 1), [0; 3]);
        self.spans[index] = std::array::from_fn(|kind| self.spans[index][kind] + counts[kind]);
    }

    fn coarsen(&mut self) {
        self.scale += 1;
        let sum = |pair: &[[u64; 3]]| std::array::from_fn(|kind| pair.iter().map(|span| span[kind]).sum());
        self.spans = self.spans.chunks(2).map(sum).collect();
    }

    pub fn absorb(&mut self, other: Self) {
        while self.scale < other.scale {
            self.coarsen();
        }
        (0u64..).zip(other.spans).for_each(|(index, counts)| self.add(index << other.scale, counts));
    }

    pub fn activity(&self, window_length: Cycle) -> Vec<Activity> {
        let cycles = window_length << self.scale;
        let span = |(index, &[instructions, l2_sectors, dram_sectors]): (u64, &[u64; 3])| Activity {
            start: index * cycles,
            cycles,
            instructions,
            l2_sectors,
            dram_sectors,
        };
        (0..).zip(&self.spans).map(span).collect()
    }
}
