//! The L2's figures, converted once to the time of the SM clock.

use crate::model::coarse::{Ticks, cycles, span, ticks};
use warpclock_engine::Cycle;
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::scramble;
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::stream::SECTOR_BYTES;

/// The time from a load's issue to its result, for a hit in the nearest slice.
pub(crate) fn nearest_hit(gpu: &Gpu) -> Ticks {
    ticks(u64::from(gpu.l1.latency) + u64::from(gpu.interconnect.latency))
        + l2_span(gpu, gpu.l2.latency.into())
}

fn l2_span(gpu: &Gpu, l2_cycles: f64) -> Ticks {
    span(l2_cycles * gpu.sm.clock_mhz / gpu.l2.clock_mhz)
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Costs {
    /// A slice's time for a read or a write, by number of sectors.
    pub access: [Ticks; 8],
    pub atomic_sector: Ticks,
    /// The least time for an integer atomic, and for a store or a floating-point atomic, that follows
    /// another to the same sector.
    pub repeat: [Ticks; 2],
    pub link_sector: Ticks,
    pub far_latency: Ticks,
    /// How far write-backs may lag before the writes that cause them are held up.
    pub write_buffer: Ticks,
    /// The reads that can join another, and the least time in which they can be answered.
    pub followers: u8,
    pub nearest: Cycle,
}

/// An SM's way to this bank.
#[derive(Debug, Clone, Copy)]
pub(super) struct Route {
    pub latency: u32,
    pub gpc: u16,
    pub side: u8,
}

impl Costs {
    pub fn new(gpu: &Gpu, map: &MemoryMap) -> Self {
        let l2 = &gpu.l2;
        let sector = SECTOR_BYTES as f64;
        Self {
            access: std::array::from_fn(|sectors| {
                l2_span(gpu, (sectors as f64 * sector / l2.slice_bytes).max(1.0))
            }),
            atomic_sector: l2_span(gpu, l2.atomic_interval),
            repeat: [l2.repeated_atomic_interval, l2.repeated_write_interval]
                .map(|cycles| l2_span(gpu, cycles)),
            link_sector: l2_span(gpu, sector * f64::from(map.shape.groups()) / l2.fabric_bytes),
            far_latency: l2_span(gpu, l2.far_latency.into()),
            write_buffer: l2_span(gpu, l2.latency.into()),
            followers: gpu.interconnect.merged_reads.clamp(1, 255) as u8 - 1,
            nearest: cycles(nearest_hit(gpu)),
        }
    }
}

/// Each SM's way to one bank.
pub(super) fn routes(gpu: &Gpu, plan: &Floorplan, map: &MemoryMap, number: u32) -> Vec<Route> {
    let l2 = &gpu.l2;
    let [slice_spread, sm_spread] =
        [l2.latency_spread, l2.sm_spread].map(|cycles| l2_span(gpu, cycles.into()));
    let share = |spread: Ticks, number: usize| spread * (scramble(number as u64) >> 56) / 255;
    let nearest = nearest_hit(gpu);
    let mut routes = Vec::with_capacity(plan.order.len());
    for (gpc, sms) in plan.gpcs.iter().enumerate() {
        let to_slice = share(slice_spread, number as usize + 17 * gpc);
        routes.extend(sms.clone().map(|sm| {
            // The middle pair of SMs sees the spread of the slices as it is given.
            let distance = (to_slice + share(sm_spread, sm / 2)).saturating_sub(sm_spread / 2);
            let latency = (nearest + distance).min(u32::MAX.into()) as u32;
            Route { latency, gpc: gpc as u16, side: map.side_of(gpc) as u8 }
        }));
    }
    routes
}
