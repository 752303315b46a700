//! How a launch's blocks lie on a GPU.

use std::borrow::Cow;

use crate::predict::observed::Measured;
use warpclock_base::{Error, Result};
use warpclock_gpu::layout::{Floorplan, l1_geometry};
use warpclock_gpu::{Gpu, Occupancy};

/// A GPU, with what follows from it for every kernel.
#[derive(Clone)]
pub(in super::super) struct Design {
    pub gpu: Gpu,
    plan: Floorplan,
    /// Each SM's GPC.
    gpcs: Vec<usize>,
}

impl Design {
    pub fn new(gpu: Gpu) -> Self {
        let plan = Floorplan::new(&gpu);
        Self { gpcs: (0..plan.order.len()).map(|sm| plan.gpc_of(sm)).collect(), gpu, plan }
    }

    /// The same at the SM clock of one kernel.
    pub fn at(&self, clock_mhz: f64) -> Cow<'_, Self> {
        let mut design = Cow::Borrowed(self);
        if clock_mhz != self.gpu.sm.clock_mhz {
            design.to_mut().gpu.sm.clock_mhz = clock_mhz;
        }
        design
    }

    /// For each GPC in turn, how many of its SMs get some of a grid's blocks.
    fn dealt(&self, blocks: u64) -> Vec<u64> {
        let order = self.plan.order_for(blocks);
        let same_gpc = |a: &usize, b: &usize| self.gpcs[*a] == self.gpcs[*b];
        order.chunk_by(same_gpc).map(|sms| sms.len() as u64).collect()
    }

    /// A time in the L2's cycles, in the SMs'.
    pub fn l2_cycles(&self, cycles: f64) -> f64 {
        cycles * self.gpu.sm.clock_mhz / self.gpu.l2.clock_mhz
    }

    /// A time in nanoseconds, in the SMs' cycles.
    pub fn nanoseconds(&self, ns: f64) -> f64 {
        ns * self.gpu.sm.clock_mhz / 1000.0
    }
}

/// A design, and the kernel's fit on it.
pub(super) type Placed<'a> = (&'a Design, &'a Fit);

/// One launch on one design.
#[derive(Debug, Clone)]
pub(super) struct Fit {
    pub occupancy: Occupancy,
    /// Those that have work.
    pub blocks: u64,
    pub warps_per_block: u64,
    /// The SMs that get blocks, and the blocks that are resident at once.
    pub sms: u64,
    pub slots: u64,
    /// The L1 that holds lines.
    pub cache_kib: f64,
    /// Each GPC's SMs that get blocks, in the order that they do.
    dealt: Vec<u64>,
}

impl Fit {
    pub fn new(kernel: &Measured, design: &Design) -> Result<Self> {
        let (launch, gpu) = (&kernel.launch(), &design.gpu);
        design.plan.check_cluster(gpu, launch).map_err(Error::Invalid)?;
        let occupancy = gpu.occupancy(launch).map_err(Error::Invalid)?;
        let (each, cluster) = (u64::from(occupancy.blocks), u64::from(launch.cluster_size()));
        // A cluster lies within one group, each block on an SM of its own.
        let groups = design.plan.groups.iter().map(|group| group.len() as u64).filter(|&sms| sms >= cluster);
        let (sms, slots) =
            groups.fold((0, 0), |sum, sms| (sum.0 + sms, sum.1 + sms * each / cluster * cluster));
        let (blocks, l1) =
            (launch.blocks.saturating_sub(kernel.profile.idle_blocks).max(1), l1_geometry(gpu, &occupancy));
        Ok(Self {
            occupancy,
            blocks,
            warps_per_block: launch.warps_per_block().into(),
            sms: sms.min(slots).min(blocks),
            slots: slots.min(blocks),
            cache_kib: f64::from(l1.sets) * f64::from(l1.ways) * f64::from(gpu.l1.line_bytes) / 1024.0,
            dealt: design.dealt(blocks),
        })
    }

    /// The waves before the last, which are full, and the blocks of the last.
    pub fn waves(&self) -> (u64, u64) {
        let full = (self.blocks - 1) / self.slots;
        (full, self.blocks - full * self.slots)
    }

    /// The most blocks in one GPC, when `blocks` are resident.
    pub fn fullest_gpc(&self, blocks: u64) -> f64 {
        let sms: u64 = self.dealt.iter().sum();
        let (rounds, mut rest) = (blocks / sms, blocks % sms);
        let in_gpc = |&here: &u64| {
            let more = rest.min(here);
            rest -= more;
            rounds * here + more
        };
        self.dealt.iter().map(in_gpc).max().unwrap_or(0) as f64
    }

    /// The most blocks on one SM, when `blocks` are resident.
    pub fn fullest_sm(&self, blocks: u64) -> u64 {
        blocks.div_ceil(self.sms)
    }
}
