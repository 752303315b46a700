//! The DRAM behind one slice: a data bus, banks that each hold a row open and refresh in turn, and a
//! buffer from which writes go out in batches.

use crate::model::coarse::{Port, Ticks, span};
use crate::results::DramTraffic;
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::scramble;
use warpclock_gpu::layout::REFRESH_PERIOD_NS;
use warpclock_trace::stream::SECTOR_BYTES;

const BANKS: usize = 64;
/// A row holds this many of its channel's lines.
const ROW_LINES: u64 = 8;
/// Rows are timed coarsely, to keep the table small.
const ROW_CLOCK: Ticks = 1 << 13;

#[derive(Debug, Clone)]
pub(super) struct Channel {
    bus: Port,
    /// The bus time of the writes in the buffer, and how much of it makes a batch.
    buffered: Ticks,
    batch: Ticks,
    read_sector: Ticks,
    write_sector: Ticks,
    /// The bus time that opening a row wastes.
    row_cost: Ticks,
    latency: Ticks,
    row_latency: Ticks,
    /// Refresh goes round in a 32-bit phase: its step per tick, the period, and one bank's pause.
    refresh_step: u64,
    refresh_period: Ticks,
    refresh: Ticks,
    /// Lines shifted by this number their rows: all channels' rows together are about that long.
    row_shift: u32,
    /// Sets this channel's banks and refreshes apart from the others'.
    salt: u64,
    /// The kernel's start, from which rows and refreshes are timed.
    start: Ticks,
    pub traffic: DramTraffic,
    /// How long an unused row stays open.
    row_life: u16,
    /// Each bank's row, and when it was last used, in units of [`ROW_CLOCK`].
    rows: [(u16, u16); BANKS],
}

impl Channel {
    pub fn new(gpu: &Gpu, map: &MemoryMap, number: u32) -> Self {
        let (dram, channels) = (&gpu.dram, map.shape.slices);
        let time = |ns: f64| span(ns * gpu.sm.clock_mhz / 1000.0);
        let sector_ns = SECTOR_BYTES as f64 * f64::from(channels) / dram.bandwidth_gb_s;
        Self {
            bus: Port::default(),
            buffered: 0,
            batch: time(sector_ns * f64::from(dram.write_batch_sectors)),
            read_sector: time(sector_ns / dram.read_efficiency),
            write_sector: time(sector_ns / dram.write_efficiency),
            row_cost: time(sector_ns * dram.row_miss_sectors),
            latency: time(dram.latency_ns),
            row_latency: time(dram.row_miss_ns),
            refresh_step: (1 << 48) / time(REFRESH_PERIOD_NS).max(1),
            refresh_period: time(REFRESH_PERIOD_NS),
            refresh: time(dram.refresh_ns),
            row_shift: (u64::from(channels) * ROW_LINES).next_power_of_two().ilog2(),
            start: 0,
            salt: scramble(u64::from(number) + 1),
            traffic: DramTraffic::default(),
            row_life: (time(dram.row_open_ns) / ROW_CLOCK).min(u16::MAX.into()) as u16,
            rows: [(0, 0); BANKS],
        }
    }

    /// Closes every row and drains the writes, as the pause between kernels does.
    pub fn rest(&mut self, until: Ticks) {
        self.start = until;
        (self.bus, self.rows, self.buffered) = (Port::default(), [(0, 0); BANKS], 0);
    }

    /// When a read's turn starts, and the time that it then takes.
    #[inline(always)]
    pub fn read(&mut self, now: Ticks, line: u64, sectors: u64) -> (Ticks, Ticks) {
        self.traffic.read_sectors += sectors;
        let (bank, opened) = self.open(line, now);
        let turn = self.bus.reserve(now, sectors * self.read_sector + opened * self.row_cost);
        let phase =
            (turn.wrapping_sub(self.start).wrapping_mul(self.refresh_step) >> 16).wrapping_add(bank) as u32;
        let refreshing = self.refresh.saturating_sub((u64::from(phase) * self.refresh_period) >> 32);
        (turn, self.latency + opened * self.row_latency + refreshing)
    }

    /// Buffers a write-back, and returns when the bus is next free.
    #[inline(always)]
    pub fn write(&mut self, now: Ticks, line: u64, sectors: u64) -> Ticks {
        self.traffic.write_sectors += sectors;
        self.buffered += sectors * self.write_sector + self.open(line, now).1 * self.row_cost;
        let free = self.bus.free;
        if self.buffered >= self.batch {
            self.bus.reserve(now, std::mem::take(&mut self.buffered));
        }
        free
    }

    /// Opens a line's row. Returns its bank's place in the refresh phase, and 1 if the row was closed.
    #[inline(always)]
    fn open(&mut self, line: u64, now: Ticks) -> (u64, u64) {
        let row = scramble(line >> self.row_shift);
        let (bank, name) = ((row >> 58) as usize % BANKS, (row >> 40) as u16 | 1);
        let time = (now.wrapping_sub(self.start) / ROW_CLOCK) as u16;
        let (open, used) = std::mem::replace(&mut self.rows[bank], (name, time));
        let opened = (open != name) | (time.wrapping_sub(used) > self.row_life);
        self.traffic.row_opens += u64::from(opened);
        (((bank as u64) << 26).wrapping_add(self.salt >> 32), opened.into())
    }
}
