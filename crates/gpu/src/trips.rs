//! What a load takes at each level when nothing else is under way, for the models that do not simulate.

use warpclock_trace::stream::LINE_BYTES;

use super::Gpu;

/// The parts of a load's latency, in SM cycles. Each adds to those before it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trips {
    /// A hit in the L1.
    pub l1: f64,
    /// A hit in the nearest slice of the L2.
    pub l2: f64,
    /// The most that another slice of that partition adds.
    pub spread: f64,
    /// The far partition; 0 if there is none.
    pub far: f64,
    /// DRAM, in an open row.
    pub dram: f64,
    /// Opening the row.
    pub row: f64,
}

impl Gpu {
    /// Its unloaded latencies. A perfect part adds none, and neither does one behind it.
    pub fn trips(&self) -> Trips {
        let (l2, dram) = (&self.l2, &self.dram);
        let l2_cycles = |cycles: u32| f64::from(cycles) * self.sm.clock_mhz / l2.clock_mhz;
        let in_dram =
            |ns: f64| if dram.perfect || l2.perfect { 0.0 } else { ns * self.sm.clock_mhz / 1000.0 };
        Trips {
            l1: self.l1.latency.into(),
            l2: f64::from(self.interconnect.effective().latency) + l2_cycles(l2.latency),
            spread: l2_cycles(l2.latency_spread),
            far: if l2.partitions > 1 && l2.slices > 1 { l2_cycles(l2.far_latency) } else { 0.0 },
            dram: in_dram(self.dram_latency_ns()),
            row: in_dram(dram.row_miss_ns),
        }
    }

    /// The time for which a line holds its DRAM channel, at the peak rate.
    pub fn dram_line_ns(&self) -> f64 {
        LINE_BYTES as f64 * f64::from(self.dram.channels) / self.dram.bandwidth_gb_s
    }

    /// The SM cycles of each kernel that lie outside any SM's activity.
    pub fn launch_cycles(&self) -> f64 {
        let mhz = if self.launch.kernel_mhz > 0.0 { self.launch.kernel_mhz } else { self.sm.clock_mhz };
        self.launch.kernel_ns * mhz / 1000.0
    }

    /// `dram.latency_ns`, unless a channel is so slow that a line takes longer than that to cross it.
    pub fn dram_latency_ns(&self) -> f64 {
        self.dram.latency_ns.max(self.dram_line_ns())
    }

    /// The GB/s of DRAM's bus that refresh leaves. Queues hide about half of the time for which a bank is away.
    pub fn dram_available_gb_s(&self) -> f64 {
        self.dram.bandwidth_gb_s * (1.0 - (self.dram.refresh_ns / self.dram.trefi_ns).min(1.0) / 2.0)
    }
}
