//! The block dispatcher: it alone knows which slots are free, and it reserves clusters whole.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::coarse::{Port, Ticks, cycles, span, ticks};
use super::message::{Peer, Reply, Request};
use warpclock_engine::{Cycle, NEVER, Outbox, Window};
use warpclock_gpu::Gpu;
use warpclock_gpu::layout::Floorplan;

#[derive(Debug)]
pub(crate) struct Dispatcher {
    interval: Ticks,
    latency: Cycle,
    plan: Floorplan,
    /// Each SM's free slots, as bits.
    free: Vec<u64>,
    /// How many blocks each slot has had.
    tenants: Vec<u16>,
    /// Without clusters, the SMs of the free slots, in the order that they became free.
    vacancies: VecDeque<usize>,
    /// Blocks that will have ended: time, SM, slot.
    endings: BinaryHeap<Reverse<(Cycle, u16, u8)>>,
    port: Port,
    next_group: usize,
    next_block: u64,
    blocks: u64,
    cluster_size: usize,
    pub warps_per_block: u8,
    /// When the first blocks start, until they have been sent.
    start: Option<Cycle>,
}

impl Dispatcher {
    pub fn new(gpu: &Gpu, plan: &Floorplan) -> Self {
        Self {
            interval: span(gpu.launch.block_interval),
            latency: gpu.launch.block_latency.into(),
            plan: plan.clone(),
            free: Vec::new(),
            tenants: Vec::new(),
            vacancies: VecDeque::new(),
            endings: BinaryHeap::new(),
            port: Port::default(),
            next_group: 0,
            next_block: 0,
            blocks: 0,
            cluster_size: 1,
            warps_per_block: 1,
            start: None,
        }
    }

    /// Takes on a kernel whose first blocks start at `start`.
    pub fn begin(&mut self, blocks: u64, cluster_size: u32, slots: u32, start: Cycle) {
        (self.next_block, self.blocks, self.cluster_size) = (0, blocks, cluster_size as usize);
        (self.next_group, self.start, self.port) = (0, Some(start), Port::default());
        self.free = vec![u64::MAX >> (64 - slots); self.plan.order.len()];
        self.tenants = vec![0; slots as usize * self.plan.order.len()];
        let vacancies =
            if cluster_size == 1 { blocks.min(u64::from(slots) * self.plan.order.len() as u64) } else { 0 };
        self.vacancies = self.plan.order_for(blocks).into_iter().cycle().take(vacancies as usize).collect();
        self.endings.clear();
    }

    /// Whether every block has been given a slot.
    pub fn done(&self) -> bool {
        self.next_block >= self.blocks
    }

    pub fn advance(&mut self, window: Window, inbox: &[Request], outbox: &mut Outbox<Reply>) -> Cycle {
        if let Some(start) = self.start.take() {
            self.fill(start, outbox);
        }
        for request in inbox {
            if let Request::BlockDone { sm, slot, time, .. } = *request {
                self.endings.push(Reverse((time, sm, slot)));
            }
        }
        while let Some(&Reverse((time, sm, slot))) = self.endings.peek().filter(|_| !self.done()) {
            if time >= window.end {
                return time;
            }
            self.endings.pop();
            self.free[usize::from(sm)] |= 1 << slot;
            if self.cluster_size == 1 {
                self.vacancies.push_back(sm.into());
            }
            self.fill(time + self.latency, outbox);
        }
        NEVER
    }

    /// Starts as many clusters as there is room for, from `time` on.
    fn fill(&mut self, time: Cycle, outbox: &mut Outbox<Reply>) {
        while !self.done() {
            let mut sms = [0; 16];
            if self.choose(&mut sms[..self.cluster_size]).is_none() {
                return;
            }
            let mut peers = [Peer::default(); 16];
            let peers = &mut peers[..self.cluster_size];
            for (peer, sm) in peers.iter_mut().zip(sms) {
                let slot = self.free[sm].trailing_zeros();
                let tenants = &mut self.tenants[slot as usize * self.free.len() + sm];
                *tenants = tenants.wrapping_add(1);
                *peer = Peer::new(sm, slot, (*tenants).into());
                self.free[sm] &= self.free[sm] - 1;
            }
            // Reserving a cluster takes a turn of its own.
            let turns = peers.len() as u64 + u64::from(peers.len() > 1);
            let time = cycles(self.port.reserve(ticks(time), turns * self.interval));
            for (sm, slot) in peers.iter().map(|peer| (peer.sm(), peer.slot())) {
                outbox.send(
                    sm.into(),
                    Reply::Launch {
                        kernel: 0,
                        first_warp: slot * self.warps_per_block,
                        slot,
                        block: self.next_block,
                        time,
                    },
                );
                self.next_block += 1;
                for (rank, &peer) in (0..).zip(&*peers).filter(|_| peers.len() > 1) {
                    outbox.send(sm.into(), Reply::Peer { slot, rank, peer });
                }
            }
        }
    }

    /// Finds an SM with a free slot for each block of a cluster: the emptiest of the next group that
    /// has enough.
    fn choose(&mut self, sms: &mut [usize]) -> Option<()> {
        if let [sm] = sms {
            *sm = self.vacancies.pop_front()?;
            return Some(());
        }
        let room = |group: usize| {
            let mut open: Vec<_> = self.plan.groups[group].clone().filter(|&sm| self.free[sm] != 0).collect();
            open.sort_by_key(|&sm| Reverse(self.free[sm].count_ones()));
            Some((self.free[*open.get(sms.len() - 1)?].count_ones(), group, open))
        };
        let turn = (0..self.plan.groups.len()).map(|step| (self.next_group + step) % self.plan.groups.len());
        let (_, group, open) = turn.filter_map(room).min_by_key(|&(slots, ..)| Reverse(slots))?;
        sms.copy_from_slice(&open[..sms.len()]);
        self.next_group = group + 1;
        Some(())
    }
}
