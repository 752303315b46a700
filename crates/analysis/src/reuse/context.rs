//! What is fixed for the whole of one kernel's analysis, and the counts that its parts return.

use super::deal::Deal;
use super::program::Program;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::{Geometry, LineShape, Prefetching, scramble};
use warpclock_gpu::layout::{Floorplan, l1_geometry};
use warpclock_gpu::{Gpu, Occupancy};
use warpclock_trace::Kernel;

#[derive(Debug)]
pub(super) struct Context<'a> {
    pub kernel: &'a Kernel,
    pub gpu: &'a Gpu,
    pub progress: &'a Progress,
    pub plan: Floorplan,
    pub occupancy: Occupancy,
    pub l1: Geometry,
    pub line: LineShape,
    /// The L1 is a real cache of traced lines, without a prefetcher.
    pub is_plain: bool,
    pub map: MemoryMap,
    pub program: Program,
    pub deal: Deal,
    pub latency: Latencies,
    /// The L2 has a prefetcher, so its banks are not independent.
    pub l2_prefetches: bool,
}

/// Round trips from an SM, in its cycles.
#[derive(Debug, Clone, Copy)]
pub(super) struct Latencies {
    /// To the nearest slice.
    pub near: u64,
    /// What the far partition adds.
    pub far: u64,
    /// What DRAM adds.
    pub dram: u64,
    /// What an SM waits for any miss, since it does not learn where the line was found.
    pub typical: u64,
    /// The most that chance adds to that.
    pub spread: u64,
}

impl<'a> Context<'a> {
    pub fn new(kernel: &'a Kernel, gpu: &'a Gpu, progress: &'a Progress) -> Result<Self> {
        let occupancy = gpu.occupancy(&kernel.launch).map_err(Error::invalid)?;
        let plan = Floorplan::new(gpu);
        let map = MemoryMap::new(gpu);
        let trips = gpu.trips();
        let [near, far, dram, spread] =
            [trips.l1 + trips.l2, trips.far, trips.dram, trips.spread / 2.0].map(|cycles| cycles as u64);
        let typical = near + (far + dram) / 2;
        let latency = Latencies { near, far, dram, typical, spread };
        let line = LineShape::new(gpu.l1.line_bytes, gpu.l1.sectored);
        let prefetches = Prefetching::new(gpu, "l1.prefetcher", 0).is_on();
        Ok(Self {
            line,
            is_plain: line == LineShape::TRACED && !gpu.l1.perfect && !prefetches,
            deal: Deal::new(gpu, &plan, &kernel.launch, occupancy.blocks)?,
            program: Program::new(kernel, gpu),
            l1: l1_geometry(gpu, &occupancy),
            l2_prefetches: Prefetching::new(gpu, "l2.prefetcher", 0).is_on(),
            kernel,
            gpu,
            progress,
            plan,
            occupancy,
            map,
            latency,
        })
    }

    pub fn sites(&self) -> usize {
        self.program.sites.len()
    }
}

/// A seeded source of small differences in time.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Noise(u64);

impl Noise {
    pub fn new(seed: usize) -> Self {
        Self(scramble(seed as u64 + 1).rotate_left(29))
    }

    /// A number from 0 up to `limit`.
    #[inline(always)]
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = scramble(self.0).wrapping_add(1);
        ((u128::from(self.0) * u128::from(limit)) >> 64) as u64
    }
}

/// One site's counts at one level. All but `requests` are sectors.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    /// Executions by at least one lane.
    pub requests: u64,
    pub sectors: u64,
    /// Read, and neither there nor on the way.
    pub missed: u64,
    /// Fetched by the L1 though nothing had asked for them.
    pub unasked: u64,
    /// Read while on the way.
    pub pending: u64,
    /// In the L1, those that waited for room in the miss queue; in the L2, those merged on the way.
    pub held: u64,
}

impl Tally {
    /// What an L1 reads from the L2.
    pub fn fetched(&self) -> u64 {
        self.missed + self.unasked
    }
}

/// Adds each site's counts to `sums`.
pub(super) fn add_tallies(sums: &mut [Tally], tallies: &[Tally]) {
    for (sum, tally) in sums.iter_mut().zip(tallies) {
        sum.requests += tally.requests;
        sum.sectors += tally.sectors;
        sum.missed += tally.missed;
        sum.unasked += tally.unasked;
        sum.pending += tally.pending;
        sum.held += tally.held;
    }
}

/// A line's trip from an SM to the L2.
#[derive(Debug, Clone, Copy)]
pub(super) struct Request {
    pub time: u64,
    pub line: u64,
    pub site: u32,
    pub bank: u16,
    pub sm: u16,
    pub gpc: u8,
    pub asker: Asker,
    /// The sectors, and above them those that a write covers only in part.
    pub masks: u8,
}

/// Who wants a request's line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    Warp,
    L1Prefetcher,
    /// Its reads are not among the L2's.
    L2Prefetcher,
}

/// The sectors that a cache holds of one line, and when the last of them arrives.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sectors(u64);

impl Sectors {
    /// Those that are there or on the way.
    #[inline(always)]
    pub fn valid(self) -> u8 {
        self.0 as u8 & 15
    }

    #[inline(always)]
    pub fn arrival(self) -> u64 {
        self.0 >> 8
    }

    /// Those still on the way at `time`.
    #[inline(always)]
    pub fn pending(self, time: u64) -> u8 {
        if self.arrival() > time { self.0 as u8 >> 4 } else { 0 }
    }

    #[inline(always)]
    pub fn write(&mut self, sectors: u8) {
        self.0 |= u64::from(sectors);
    }

    pub fn forget(&mut self, sectors: u8) {
        self.0 &= !u64::from(sectors << 4 | sectors);
    }

    #[inline(always)]
    pub fn fetch(&mut self, sectors: u8, time: u64, arrival: u64) {
        let masks = (self.pending(time) | sectors) << 4 | self.valid() | sectors;
        self.0 = arrival.max(self.arrival()) << 8 | u64::from(masks);
    }
}
