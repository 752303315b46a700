//! Where things are on the chip: SMs in groups and GPCs, and the L1 that a launch leaves.

use std::ops::Range;

use super::cache::Geometry;
use crate::{Gpu, Occupancy};
use warpclock_trace::Launch;

/// The warp schedulers of an SM, each with its own execution units.
pub const SUB_CORES: usize = 4;

/// The SMs' places. SMs are numbered GPC by GPC, and group by group within one.
#[derive(Debug, Clone)]
pub struct Floorplan {
    /// Each GPC's SMs.
    pub gpcs: Vec<Range<usize>>,
    /// Each group of SMs that can share a cluster.
    pub groups: Vec<Range<usize>>,
    /// The order in which an empty GPU's SMs get blocks: GPC by GPC, the smallest first.
    pub order: Vec<usize>,
}

impl Floorplan {
    /// Lays out a GPU.
    pub fn new(gpu: &Gpu) -> Self {
        let count = gpu.sm.count as usize;
        let gpc_count = (gpu.interconnect.gpcs as usize).clamp(1, count);
        let mut sizes: Vec<usize> = gpu.cluster.groups.iter().map(|&size| size as usize).collect();
        if sizes.iter().sum::<usize>() != count || sizes.len() < gpc_count {
            // SMs come in pairs, where there are enough of them.
            let unit = if count >= 2 * gpc_count { 2 } else { 1 };
            sizes =
                (0..gpc_count).map(|gpc| (count / unit + gpc_count - 1 - gpc) / gpc_count * unit).collect();
            sizes[gpc_count - 1] += count % unit;
        }
        sizes.sort_by_key(|&size| std::cmp::Reverse(size));
        let mut members = vec![Vec::new(); gpc_count];
        for size in sizes.into_iter().filter(|&size| size > 0) {
            if let Some(emptiest) = members.iter_mut().min_by_key(|sizes| sizes.iter().sum::<usize>()) {
                emptiest.push(size);
            }
        }
        let (mut gpcs, mut groups, mut next) = (Vec::new(), Vec::new(), 0);
        for sizes in members.into_iter().filter(|sizes| !sizes.is_empty()) {
            let first = next;
            for size in sizes {
                groups.push(next..next + size);
                next += size;
            }
            gpcs.push(first..next);
        }
        let order = gpcs.iter().rev().cloned().flatten().collect();
        Self { gpcs, groups, order }
    }

    /// [`Floorplan::order`] for a grid without clusters. If it is too small to reach every SM, each GPC
    /// still gets an even share, of consecutive blocks.
    pub fn order_for(&self, blocks: u64) -> Vec<usize> {
        let mut places: Vec<_> = self.order.iter().copied().enumerate().collect();
        if blocks < places.len() as u64 {
            places.sort_by_cached_key(|&(_, sm)| sm - self.gpcs[self.gpc_of(sm)].start);
            places.truncate(blocks.max(1) as usize);
            places.sort_unstable();
        }
        places.into_iter().map(|(_, sm)| sm).collect()
    }

    /// How many clusters of `size` blocks run at once, where an SM holds `blocks_per_sm`.
    pub fn resident_clusters(&self, size: u32, blocks_per_sm: u32) -> u32 {
        let groups = self.groups.iter().map(|sms| sms.len() as u32);
        groups.filter(|&sms| sms >= size).map(|sms| sms * blocks_per_sm / size).sum()
    }

    /// Says why a launch's clusters do not fit, if they do not.
    pub fn check_cluster(&self, gpu: &Gpu, launch: &Launch) -> Result<(), String> {
        let largest_group = self.groups.iter().map(Range::len).max().unwrap_or(0);
        let reason = match launch.cluster_size() {
            size if size > gpu.cluster.max_size => format!("cluster.max_size is {}", gpu.cluster.max_size),
            size if size as usize > largest_group => format!("its largest group of SMs has {largest_group}"),
            _ => return Ok(()),
        };
        let (name, size) = (&launch.name, launch.cluster_size());
        Err(format!("kernel {name} has clusters of {size} blocks, too large for {}: {reason}", gpu.name))
    }

    /// The GPC of an SM.
    pub fn gpc_of(&self, sm: usize) -> usize {
        self.gpcs.partition_point(|sms| sms.end <= sm)
    }
}

/// The shape of the cache that a launch leaves in each L1.
pub fn l1_geometry(gpu: &Gpu, occupancy: &Occupancy) -> Geometry {
    Geometry::new(
        u64::from(occupancy.cache_kib.saturating_sub(gpu.l1.lost_kib).max(1)) * 1024
            / u64::from(gpu.l1.line_bytes),
        gpu.l1.ways,
    )
}

/// The first line of the local memory of a warp slot; a stream's local lines are added to it.
#[inline(always)]
pub fn local_base(sm: usize, warp_slot: usize) -> u64 {
    // Above any traced address, with room for a 16 MiB stack for each thread.
    (1 << 44) + (((sm as u64) << 7 | warp_slot as u64) << 23)
}

/// How many sectors a mask has.
#[inline(always)]
pub fn count(sectors: u8) -> u64 {
    (sectors & 15).count_ones().into()
}
