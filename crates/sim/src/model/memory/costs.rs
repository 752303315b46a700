//! The L2's figures, converted once to the time of the SM clock.

use std::ops::Range;

use crate::model::time::Ticks;
use warpclock_engine::Cycle;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::scramble;
use warpclock_gpu::layout::Floorplan;
use warpclock_gpu::{Gpu, WritePolicy};
use warpclock_trace::stream::SECTOR_BYTES;

/// The time from a load's issue to its result, for a hit in the nearest slice.
pub(crate) fn nearest_hit(gpu: &Gpu) -> Cycle {
    let own_clock = Cycle::from(gpu.l1.latency) + Cycle::from(gpu.interconnect.effective().latency);
    own_clock + l2_cycles(gpu, gpu.l2.latency.into()).round() as Cycle
}

fn l2_cycles(gpu: &Gpu, cycles: f64) -> f64 {
    cycles * gpu.sm.clock_mhz / gpu.l2.clock_mhz
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Costs {
    /// A slice's time for a read or a write, by number of sectors.
    pub access: [Ticks; 8],
    pub atomic_sector: Ticks,
    /// The least time for an integer atomic, and for a store or a floating-point atomic, that follows
    /// another to the same sector.
    pub repeat: [Ticks; 2],
    /// What a store adds whose line is new to its home.
    pub allocation: Ticks,
    /// The least time for a store to part of a sector.
    pub partial_write: Ticks,
    /// What its further sectors add, if it needs a byte mask.
    pub masked_sector: Ticks,
    /// The time of a sector, and of a read's request, between the partitions.
    pub link_sector: Ticks,
    pub link_request: Ticks,
    /// What a request adds that waits for another's fill from DRAM.
    pub replay: Ticks,
    /// To the far partition, or back.
    pub crossing: Ticks,
    pub nearest: Cycle,
    /// For each mask of missing sectors, those that a fill brings.
    pub fetched: [u8; 16],
    /// The reads that can join another.
    pub followers: u8,
    pub write_through: bool,
    pub write_allocate: bool,
    pub perfect_dram: bool,
}

impl Costs {
    /// For the slice group of some pairs.
    pub fn new(gpu: &Gpu, map: &MemoryMap, pairs: Range<u32>) -> Self {
        let (l2, sector) = (&gpu.l2, SECTOR_BYTES as f64);
        let time = |cycles: f64| Ticks::span(l2_cycles(gpu, cycles));
        let share = f64::from(map.shape.slices_of(pairs)) / f64::from(map.shape.slices);
        Self {
            access: std::array::from_fn(|sectors| time((sectors as f64 * sector / l2.slice_bytes).max(1.0))),
            atomic_sector: time(l2.atomic_interval),
            repeat: [l2.repeated_atomic_interval, l2.repeated_write_interval].map(time),
            allocation: time(l2.allocation_cycles),
            masked_sector: time(l2.masked_sector_cycles),
            partial_write: time(l2.partial_write_interval),
            link_request: time(l2.fabric_request_bytes / (l2.fabric_bytes * share)),
            replay: time(l2.replay_latency.into()),
            link_sector: time(sector / (l2.fabric_bytes * share)),
            crossing: time(f64::from(l2.far_latency) / 2.0),
            nearest: nearest_hit(gpu),
            fetched: std::array::from_fn(|sectors| l2.fetched(sectors as u8)),
            followers: gpu.interconnect.merged_reads.clamp(1, 255) as u8 - 1,
            write_through: l2.write_policy == WritePolicy::WriteThrough && !l2.perfect,
            write_allocate: l2.write_allocate || l2.perfect,
            perfect_dram: gpu.dram.perfect,
        }
    }
}

/// An SM's way to a slice group.
#[derive(Debug, Clone, Copy)]
pub(super) struct Route {
    /// Of a hit in its own partition, in cycles.
    pub latency: u32,
    pub gpc: u16,
    pub side: u8,
}

/// Each SM's way to one slice group.
pub(super) fn routes(gpu: &Gpu, plan: &Floorplan, map: &MemoryMap, number: u32) -> Vec<Route> {
    let [slice_spread, sm_spread] =
        [gpu.l2.latency_spread, gpu.l2.sm_spread].map(|cycles| l2_cycles(gpu, cycles.into()));
    let share = |spread: f64, number: usize| spread * (scramble(number as u64) >> 56) as f64 / 255.0;
    let nearest = nearest_hit(gpu);
    let mut routes = Vec::with_capacity(plan.order.len());
    for (gpc, sms) in plan.gpcs.iter().enumerate() {
        let to_slice = share(slice_spread, number as usize + 17 * gpc);
        routes.extend(sms.clone().map(|sm| {
            // The middle pair of SMs sees the spread of the slices as it is given.
            let distance = (to_slice + share(sm_spread, sm / 2) - sm_spread / 2.0) as Cycle;
            let latency = (nearest + distance).min(u32::MAX.into()) as u32;
            Route { latency, gpc: gpc as u16, side: map.side_of(gpc) as u8 }
        }));
    }
    routes
}
