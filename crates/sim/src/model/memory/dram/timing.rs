//! DRAM's figures, converted once to the time of the SM clock.

use std::ops::Range;

use crate::model::time::Ticks;
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryShape;
use warpclock_trace::stream::SECTOR_BYTES;

/// Arrays of two are by [`Direction`](super::Direction).
#[derive(Debug, Clone)]
pub(super) struct Timing {
    /// The bus time of a sector, and what an activation wastes of it.
    pub sector: [Ticks; 2],
    pub activation: [Ticks; 2],
    pub latency: Ticks,
    /// The idle time on the bus before the first request after one of the other direction.
    pub turnaround: [Ticks; 2],
    /// From the end of a request to its bank's precharge: tRTP or tWR.
    pub recovery: [Ticks; 2],
    pub rcd: Ticks,
    pub rp: Ticks,
    pub ras: Ticks,
    pub rrd: Ticks,
    pub faw: Ticks,
    /// A bank group's time for a sector.
    pub ccd_l: Ticks,
    pub rfc: Ticks,
    pub refi: Ticks,
    pub row_life: Ticks,
    pub banks: u32,
    /// The bits of a bank's number that are its group's.
    pub group_bits: u8,
    /// The requests of each direction that the scheduler sees.
    pub queue: u32,
    /// The sectors of writes that turn the bus round.
    pub batch: i64,
    /// The reads between the queue and their fills, if the channel could have more than the L2 allows.
    pub outstanding: Option<usize>,
}

impl Timing {
    pub fn new(gpu: &Gpu, shape: &MemoryShape, pairs: Range<u32>) -> Self {
        let dram = &gpu.dram;
        let time = |ns: f64| Ticks::span(ns * gpu.sm.clock_mhz / 1000.0);
        // Each slice brings an equal share of the bandwidth, and of the L2's MSHRs.
        let slices = f64::from(shape.slices_of(pairs)) / f64::from(shape.sides * shape.channels);
        let sector_ns = SECTOR_BYTES as f64 * f64::from(shape.slices) / slices / dram.bandwidth_gb_s;
        let outstanding = (f64::from(gpu.l2.outstanding) * slices).round().max(1.0);
        let most_in_flight = f64::from(dram.queue) + gpu.dram_latency_ns() / sector_ns + 1.0;
        Self {
            sector: [dram.read_efficiency, dram.write_efficiency].map(|share| time(sector_ns / share)),
            // Writes are gathered, so the controller has all the time it needs to open their rows.
            activation: [time(sector_ns * dram.row_miss_sectors), Ticks::ZERO],
            latency: time(gpu.dram_latency_ns()),
            turnaround: [dram.twtr_ns + dram.tcl_ns, dram.trtw_ns].map(time),
            recovery: [dram.trtp_ns, dram.twr_ns].map(time),
            rcd: time(dram.row_miss_ns),
            rp: time(dram.trp_ns),
            ras: time(dram.tras_ns),
            rrd: time(dram.trrd_ns),
            faw: time(dram.tfaw_ns),
            ccd_l: time(sector_ns * dram.tccd_l_bursts),
            rfc: time(dram.refresh_ns),
            refi: time(dram.trefi_ns),
            row_life: time(dram.row_open_ns),
            banks: shape.banks,
            group_bits: (dram.bank_groups - 1) as u8,
            queue: dram.queue,
            batch: dram.write_batch_sectors.max(1).into(),
            outstanding: (outstanding < most_in_flight).then_some(outstanding as usize),
        }
    }
}
