//! The keys of the interconnect, the L2 and DRAM.

use serde::{Deserialize, Serialize};

sections! {
    /// Ports between SMs and the L2. Widths are in bytes per SM cycle.
    pub struct Interconnect {
        /// GPCs, over which the SMs are spread.
        pub gpcs: u32,
        /// The part of an L1 miss, there and back, that runs on the SM clock.
        pub latency: u32,
        /// Into one SM.
        pub sm_read_bytes: f64,
        /// Out of one SM.
        pub sm_write_bytes: f64,
        /// Into one GPC.
        pub gpc_read_bytes: f64,
        /// Out of one GPC.
        pub gpc_write_bytes: f64,
        /// Reads of one line from one GPC that can be answered as one; 1 for none.
        pub merged_reads: u32,
        /// No latency, and ports without limit.
        pub perfect: bool,
    }

    /// Thread block clusters.
    pub struct Cluster {
        /// Blocks in the largest cluster; 1 where there are none.
        pub max_size: u32,
        /// Sizes of the groups of SMs that can share a cluster. Used if they sum to `sm.count` and
        /// there is one for every GPC; otherwise each GPC is one group.
        pub groups: Vec<u32>,
        /// The SM-to-SM network.
        pub network: Network,
        /// One way through the network; on the ring, to the next SM.
        pub latency: u32,
        /// On the ring, each further hop.
        pub hop_latency: u32,
        /// The width of an SM's port out, or of a link of the ring.
        pub bytes_per_cycle: f64,
        /// On the crossbar, the width of an SM's port in.
        pub receive_bytes_per_cycle: f64,
        /// On the crossbar, what the switch carries for a whole GPC.
        pub switch_bytes_per_cycle: f64,
        /// What a port passes at once. Packets are whole flits long.
        pub flit_bytes: u32,
        /// What a read's request takes at the ports, for each sector that it asks for.
        pub request_bytes: u32,
        /// What each sector of an atomic takes at the ports, with its header, offsets and acknowledgement.
        pub atomic_bytes: u32,
        /// From the last arrival at a cluster barrier to the release.
        pub barrier_latency: u32,
    }

    /// The L2. Times are in its own cycles.
    pub struct L2 {
        /// All of it.
        pub size_mib: f64,
        /// Its clock.
        pub clock_mhz: f64,
        /// 1 or 2. With 2, an SM reaches the far one through the near one, which keeps a copy.
        pub partitions: u32,
        /// Slices, over all partitions.
        pub slices: u32,
        /// Lines in a set.
        pub ways: u32,
        /// The size of a line: 32, 64, 128 or 256.
        pub line_bytes: u32,
        /// Whether a miss fetches only the sectors that it needs, and not its whole line.
        pub sectored: bool,
        /// The least that a miss then fetches: 32, 64 or 128.
        pub fetch_bytes: u32,
        /// When a write goes on to DRAM.
        pub write_policy: WritePolicy,
        /// Whether a store to an absent line gives it a place. Otherwise it goes on to DRAM.
        pub write_allocate: bool,
        /// A slice's MSHRs: its reads in DRAM's queue or on their way back.
        pub outstanding: u32,
        /// Every access hits.
        pub perfect: bool,
        /// The cache policy, by name.
        pub policy: String,
        /// The prefetcher, by name.
        pub prefetcher: String,
        /// The map from addresses to slices, sets, channels, banks and rows, by name.
        pub address_map: String,
        /// In the built-in map, consecutive bytes that share a slice.
        pub interleave_bytes: u32,
        /// In the built-in map, the address bits whose parity chooses the partition.
        pub partition_bits: Vec<u32>,
        /// In the built-in map, the pages that each add a constant to that parity.
        pub page_kib: u32,
        /// The part of the nearest hit that runs on the L2 clock.
        pub latency: u32,
        /// What the farthest slice of a partition adds.
        pub latency_spread: u32,
        /// What the farthest SM adds.
        pub sm_spread: u32,
        /// What the far partition adds.
        pub far_latency: u32,
        /// What a request adds that finds its sectors on their way from DRAM, and is replayed once they have come.
        pub replay_latency: u32,
        /// What a slice reads in a cycle.
        pub slice_bytes: f64,
        /// What crosses between the partitions in a cycle, each way.
        pub fabric_bytes: f64,
        /// What a read's request takes of that.
        pub fabric_request_bytes: f64,
        /// A load that must see other SMs' stores, such as `ld.cg`, can be served by the copy in its own partition.
        pub coherent_copies: bool,
        /// A slice's time for each sector of an atomic.
        pub atomic_interval: f64,
        /// Between integer atomics on one sector.
        pub repeated_atomic_interval: f64,
        /// Between stores, or floating-point atomics, on one sector.
        pub repeated_write_interval: f64,
        /// A slice's least time for a store to part of a sector, which it must read first.
        pub partial_write_interval: f64,
        /// What each sector after its first adds to such a store, if the slice lacks the rest of the partial one.
        pub masked_sector_cycles: f64,
        /// What a store adds to its home slice's time if its line is new there.
        pub allocation_cycles: f64,
        /// A fence for the whole GPU, with no writes outstanding.
        pub fence_latency: u32,
    }

    /// Device memory.
    pub struct Dram {
        /// What a program can allocate.
        pub size_gib: f64,
        /// Peak bandwidth.
        pub bandwidth_gb_s: f64,
        /// Channels, which share that bandwidth.
        pub channels: u32,
        /// Banks in a channel.
        pub banks: u32,
        /// The groups that those banks are in: 1, 2, 4, 8 or 16.
        pub bank_groups: u32,
        /// The size of a row.
        pub row_bytes: u32,
        /// The scheduler, by name.
        pub scheduler: String,
        /// The reads, and the writes, that a channel's scheduler chooses from.
        pub queue: u32,
        /// No latency, and no limit on bandwidth.
        pub perfect: bool,
        /// What a miss adds to an L2 hit, in an open row.
        pub latency_ns: f64,
        /// tRCD: what opening a row adds.
        pub row_miss_ns: f64,
        /// How long an unused row stays open.
        pub row_open_ns: f64,
        /// tRFC: how long a bank is away for each refresh.
        pub refresh_ns: f64,
        /// The share of the peak that a stream of reads reaches.
        pub read_efficiency: f64,
        /// The share of the peak that a stream of writes reaches.
        pub write_efficiency: f64,
        /// The bus time that opening a row for a read wastes, in sectors.
        pub row_miss_sectors: f64,
        /// Writes that a channel gathers before it turns its bus round for them.
        pub write_batch_sectors: u32,
        /// tRP: closing a row.
        pub trp_ns: f64,
        /// tRAS: the least time for which a row is open.
        pub tras_ns: f64,
        /// tRTP: from a read to the closing of its row.
        pub trtp_ns: f64,
        /// tWR: from a write's data to the closing of its row.
        pub twr_ns: f64,
        /// tRRD: between two activations in a channel.
        pub trrd_ns: f64,
        /// tFAW: the least time for four activations in a channel.
        pub tfaw_ns: f64,
        /// tCCD_L: between two sectors in one bank group, in units of their time on the bus, tCCD_S.
        pub tccd_l_bursts: f64,
        /// tRTW: the bus's idle time between a read and a write.
        pub trtw_ns: f64,
        /// tWTR: from a write's data to a read's command.
        pub twtr_ns: f64,
        /// tCL: from a read's command to its data. It is part of `latency_ns`, and idles the bus after a write.
        pub tcl_ns: f64,
        /// tREFI: between two refreshes of one bank.
        pub trefi_ns: f64,
    }
}

impl Interconnect {
    /// Its figures as they act: a perfect one has no latency, and ports of infinite width.
    #[must_use]
    pub fn effective(&self) -> Self {
        let width = |bytes| if self.perfect { f64::INFINITY } else { bytes };
        Self {
            latency: if self.perfect { 0 } else { self.latency },
            sm_read_bytes: width(self.sm_read_bytes),
            sm_write_bytes: width(self.sm_write_bytes),
            gpc_read_bytes: width(self.gpc_read_bytes),
            gpc_write_bytes: width(self.gpc_write_bytes),
            ..*self
        }
    }
}

impl L2 {
    /// The sectors of 128 bytes that a miss of some of them fetches.
    #[inline]
    pub fn fetched(&self, sectors: u8) -> u8 {
        let bytes = if self.sectored { self.fetch_bytes.min(self.line_bytes) } else { self.line_bytes };
        match bytes {
            ..64 => sectors,
            64..128 => sectors | (sectors & 0b0101) << 1 | (sectors & 0b1010) >> 1,
            _ => u8::from(sectors != 0) * crate::cache::WHOLE_LINE,
        }
    }
}

/// When a cache passes a write on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WritePolicy {
    /// When its line is evicted.
    WriteBack,
    /// At once.
    WriteThrough,
}

/// The network between the SMs of a GPC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    /// Each SM has a port in and a port out.
    Crossbar,
    /// A two-way ring; a message holds each link that it crosses.
    Ring,
    /// Latency, and a sender's own width, with no contention between senders.
    Ideal,
}
