//! Which SM runs which blocks. The deal is fixed beforehand, so each SM can be replayed alone.

use warpclock_base::{Error, Result};
use warpclock_gpu::Gpu;
use warpclock_gpu::cache::scramble;
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::Launch;

/// An SM that gets blocks.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Seat {
    /// Its place in the order of dispatch.
    pub index: usize,
    pub sm: usize,
    pub gpc: usize,
}

/// Blocks go round the SMs in the floorplan's order, and clusters go round its groups.
#[derive(Debug)]
pub(super) struct Deal {
    /// A cluster's SMs are together, in rank order.
    pub seats: Vec<Seat>,
    cluster: u64,
    blocks: u64,
    /// The rounds that fill the GPU.
    first_wave: u64,
}

impl Deal {
    pub fn new(gpu: &Gpu, plan: &Floorplan, launch: &Launch, resident: u32) -> Result<Self> {
        plan.check_cluster(gpu, launch).map_err(Error::Invalid)?;
        let cluster = launch.cluster_size().max(1) as usize;
        let mut firsts = plan.order_for(launch.blocks);
        if cluster > 1 {
            let places = plan
                .groups
                .iter()
                .flat_map(|sms| (0..sms.len() / cluster).map(|at| (at, sms.start + at * cluster)));
            let mut places: Vec<_> = places.collect();
            places.sort_unstable_by_key(|&(at, first)| (at, std::cmp::Reverse(first)));
            firsts = places.into_iter().map(|(_, first)| first).collect();
        }
        let sms = firsts.into_iter().flat_map(|first| first..first + cluster);
        let seats = sms.enumerate().map(|(index, sm)| Seat { index, sm, gpc: plan.gpc_of(sm) });
        let seats: Vec<_> = seats.take(launch.blocks.max(1) as usize).collect();
        Ok(Self { seats, cluster: cluster as u64, blocks: launch.blocks, first_wave: resident.into() })
    }

    /// A seat's block in a round, or `None` when it has had its last.
    ///
    /// After the first wave a real GPU gives each block to whichever SM is free, which a shuffle
    /// stands for.
    pub fn block(&self, seat: Seat, round: u64) -> Option<u64> {
        let seats = self.seats.len() as u64;
        let mut place = seat.index as u64;
        if round >= self.first_wave {
            let (places, noise) = ((seats / self.cluster).max(1), scramble(round));
            // A prime above any number of SMs permutes them.
            let shuffled = (place / self.cluster * SHUFFLES[round as usize % 4] + (noise >> 40)) % places;
            place = shuffled * self.cluster + place % self.cluster;
        }
        Some(round * seats + place).filter(|&block| block < self.blocks)
    }
}

const SHUFFLES: [u64; 4] = [4099, 5407, 6763, 7919];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_grid_is_shared_evenly_between_the_gpcs() {
        let mut gpu = Gpu::load("h100-sxm").unwrap();
        gpu.interconnect.gpcs = 8;
        let launch = Launch { blocks: 32, cluster: [1; 3], ..Launch::default() };
        let deal = Deal::new(&gpu, &Floorplan::new(&gpu), &launch, 1).unwrap();
        assert!(deal.seats.chunk_by(|a, b| a.gpc == b.gpc).map(<[_]>::len).eq([4; 8]));
    }

    #[test]
    fn each_block_is_dealt_once_and_a_cluster_stays_in_one_gpc() {
        let gpu = Gpu::load("h100-sxm").unwrap();
        for (blocks, cluster) in [(1, 1), (131, 1), (5000, 1), (1000, 2), (999, 3), (1600, 16)] {
            let launch = Launch { blocks, cluster: [cluster, 1, 1], ..Launch::default() };
            let deal = Deal::new(&gpu, &Floorplan::new(&gpu), &launch, 2).unwrap();
            let mut dealt = Vec::new();
            for &seat in &deal.seats {
                dealt.extend((0..).map_while(|round| deal.block(seat, round)).map(|block| (block, seat.gpc)));
            }
            dealt.sort_unstable();
            assert!(dealt.iter().map(|pair| pair.0).eq(0..blocks));
            assert!(dealt.chunks(cluster as usize).all(|blocks| blocks.iter().all(|b| b.1 == blocks[0].1)));
        }
    }
}
