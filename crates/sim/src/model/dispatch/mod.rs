//! The block dispatcher: it alone knows what is free on each SM, and it reserves clusters whole.
//!
//! Only the kernel at the head of its queue places blocks. The next one takes what room is left once all of
//! those are placed. A block goes to the SM that could take the most of its kind.
//!
//! What takes its time is to retire blocks, one after another. A kernel's first wave finds room waiting and starts
//! almost at once; each later block waits for an earlier one's turn, and the kernel ends with the last turn.
//!
//! Under slack, it hears of a block's end too late to start the next in time. So it names each block's
//! *successor* beforehand, which the SM starts by itself. The last wave is still dealt out as slots fall free.

mod dependence;
mod room;
#[cfg(test)]
mod tests;
mod wave;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use self::dependence::Dependence;
pub(crate) use self::room::Demand;
use self::room::{Room, Serial};
use self::wave::first_wave;
use super::flags::Flags;
use super::message::{KernelSlot, Peer, Reply, Request};
use super::time::{Port, Ticks};
use crate::results::BlockSpan;
use warpclock_engine::{Cycle, NEVER, Outbox, PAUSE, Window};
use warpclock_gpu::Gpu;
use warpclock_gpu::layout::Floorplan;

/// With detail, so many of a kernel's first blocks are reported.
const REPORTED_BLOCKS: u64 = 4096;

/// When a block could start, and how long it takes the dispatcher.
type Turn = (Cycle, Ticks);

/// A kernel, as the dispatcher is given it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Grid {
    pub kernel: KernelSlot,
    pub blocks: u64,
    pub cluster_size: u32,
    pub demand: Demand,
    /// No block starts earlier.
    pub start: Cycle,
    pub detail: bool,
    /// A programmatic launch waits for its blocks' signals.
    pub signals: bool,
    /// Its blocks are given successors.
    pub successors: bool,
}

/// What has become of a kernel's blocks.
#[derive(Debug)]
pub(crate) struct Dispatched {
    pub grid: Grid,
    serial: Serial,
    placed: u64,
    ended: u64,
    /// When the first started, and when the last was retired.
    pub first: Cycle,
    pub retired: Cycle,
    pub spans: Vec<BlockSpan>,
    dependence: Dependence,
}

/// The block in a slot.
#[derive(Debug, Clone, Copy, Default)]
struct Tenant {
    /// How many blocks the slot has had.
    number: u16,
    first_warp: u8,
    block: u64,
    successor: Option<u64>,
    demand: Option<Demand>,
    has_signalled: bool,
    serial: Serial,
}

#[derive(Debug)]
pub(crate) struct Dispatcher {
    /// They are kept here since every SM can reach this partition.
    pub flags: Flags,
    /// The time that a block takes to be retired, and to be dealt to an SM that has had room.
    interval: Ticks,
    wave_interval: Ticks,
    spare_turns: usize,
    latency: Cycle,
    plan: Floorplan,
    empty: Room,
    rooms: Vec<Room>,
    /// How many more blocks of the head's each SM takes; empty until it has begun.
    fits: Vec<u32>,
    /// By block slot, and then by SM.
    tenants: Vec<Tenant>,
    /// The kernels that have not been handed back.
    kernels: Vec<Dispatched>,
    /// Those with blocks to place, by their start.
    queue: VecDeque<(Grid, Serial)>,
    admitted: Serial,
    /// Blocks that will have ended: time, SM, slot.
    endings: BinaryHeap<Reverse<(Cycle, u16, u8)>>,
    /// The slots that have had a new block in this window: SM, slot, and when it started.
    heirless: Vec<(u16, u8, Cycle)>,
    port: Port,
    next_group: usize,
    /// Kernels all of whose blocks have signalled, and when.
    signalled: Vec<(KernelSlot, Cycle)>,
}

impl Dispatcher {
    pub fn new(gpu: &Gpu, plan: &Floorplan) -> Self {
        let empty = Room::new(gpu);
        Self {
            flags: Flags::default(),
            interval: Ticks::span(gpu.launch.block_interval),
            wave_interval: Ticks::span(gpu.launch.wave_interval),
            spare_turns: gpu.launch.spare_turns as usize,
            latency: gpu.launch.block_latency.into(),
            plan: plan.clone(),
            rooms: vec![empty.clone(); plan.order.len()],
            empty,
            fits: Vec::new(),
            tenants: Vec::new(),
            kernels: Vec::new(),
            queue: VecDeque::new(),
            admitted: 0,
            endings: BinaryHeap::new(),
            heirless: Vec::new(),
            port: Port::default(),
            next_group: 0,
            signalled: Vec::new(),
        }
    }

    /// Starts afresh on a GPU that has no blocks.
    pub fn begin(&mut self) {
        self.rooms.fill(self.empty.clone());
        self.endings.clear();
        self.signalled.clear();
        self.port = Port::default();
    }

    /// Queues a kernel, behind those that start no later and any that has begun.
    pub fn admit(&mut self, grid: Grid) {
        self.flags.admit(grid.kernel);
        let place = self.queue.partition_point(|(queued, _)| queued.start <= grid.start);
        let serial = self.admitted.wrapping_add(1);
        self.admitted = serial;
        if grid.blocks > 0 {
            self.queue.insert(place.max(usize::from(!self.fits.is_empty())), (grid, serial));
        }
        self.kernels.push(Dispatched {
            grid,
            serial,
            placed: 0,
            ended: 0,
            first: grid.start,
            retired: grid.start,
            spans: Vec::new(),
            dependence: Dependence::default(),
        });
    }

    /// Hands back a kernel all of whose blocks have ended.
    pub fn take_finished(&mut self) -> Option<Dispatched> {
        let place = self.kernels.iter().position(|kernel| kernel.ended == kernel.grid.blocks)?;
        let kernel = self.kernels.remove(place);
        Some(Dispatched { retired: self.retire_last(&kernel), ..kernel })
    }

    /// When the last has its turn, of a kernel's blocks that have made way for no other.
    fn retire_last(&self, kernel: &Dispatched) -> Cycle {
        let is_own = |sm: u16, slot: u8| self.tenants[self.index(sm.into(), slot)].serial == kernel.serial;
        let endings = self.endings.iter().filter(|&&Reverse((_, sm, slot))| is_own(sm, slot));
        let mut times = Vec::from_iter(endings.map(|ending| ending.0.0));
        times.sort_unstable();
        // The port keeps the times at which the next blocks start.
        let mut port = Port { free: self.port.free.saturating_sub(Ticks::of(self.latency)) };
        times.into_iter().fold(kernel.first, |_, time| port.reserve(Ticks::of(time), self.interval).cycle())
    }

    /// A kernel that has let its dependents start, and when.
    pub fn take_signalled(&mut self) -> Option<(KernelSlot, Cycle)> {
        self.signalled.pop()
    }

    /// Lets a kernel's warps pass their wait for the kernel before it, from `time` on.
    pub fn release(&mut self, kernel: KernelSlot, time: Cycle) {
        self.dispatched(kernel).dependence.release(time);
    }

    /// A block lets dependents start, unless it has already.
    fn signal(&mut self, kernel: KernelSlot, sm: u16, slot: u8, time: Cycle) {
        if self.dispatched(kernel).grid.signals
            && !std::mem::replace(&mut self.tenant(sm.into(), slot).has_signalled, true)
        {
            let Dispatched { dependence, grid, .. } = self.dispatched(kernel);
            let all = dependence.signal(time, grid.blocks);
            self.signalled.extend(all.map(|time| (kernel, time)));
        }
    }

    fn dispatched(&mut self, kernel: KernelSlot) -> &mut Dispatched {
        self.kernels.iter_mut().find(|it| it.grid.kernel == kernel).expect("the kernel is resident")
    }

    fn index(&self, sm: usize, slot: u8) -> usize {
        usize::from(slot) * self.rooms.len() + sm
    }

    fn tenant(&mut self, sm: usize, slot: u8) -> &mut Tenant {
        let index = self.index(sm, slot);
        if index >= self.tenants.len() {
            self.tenants.resize((usize::from(slot) + 1) * self.rooms.len(), Tenant::default());
        }
        &mut self.tenants[index]
    }

    /// Pauses the engine when a kernel has signalled, or ends while others go on.
    pub fn advance(&mut self, window: Window, inbox: &[Request], outbox: &mut Outbox<Reply>) -> Cycle {
        self.flags.advance(window, inbox, outbox);
        let mut finished = false;
        for request in inbox {
            match *request {
                Request::BlockDone { kernel, sm, slot, time } => {
                    self.signal(kernel, sm, slot, time);
                    let block = self.tenant(sm.into(), slot).block;
                    self.succeed(kernel, sm, slot, time);
                    let kernel = self.dispatched(kernel);
                    if let Some(span) = kernel.spans.get_mut(block as usize) {
                        span.cycles = time.saturating_sub(kernel.first + span.start);
                    }
                    kernel.ended += 1;
                    finished |= kernel.ended == kernel.grid.blocks;
                }
                Request::LaunchDependents { kernel, sm, slot, time } => self.signal(kernel, sm, slot, time),
                Request::AwaitPrimary { kernel, sm, warp, time } => {
                    self.dispatched(kernel).dependence.wait(sm, warp, time)
                }
                _ => {}
            }
        }
        self.kernels.iter_mut().for_each(|kernel| kernel.dependence.answer(outbox));
        let next = self.place_until(window, outbox);
        self.name_successors(outbox);
        let others_go_on = finished && self.kernels.iter().any(|kernel| kernel.ended < kernel.grid.blocks);
        if others_go_on || !self.signalled.is_empty() { PAUSE } else { next }
    }

    /// A block has ended. Its successor has the slot, or else that falls free.
    fn succeed(&mut self, kernel: KernelSlot, sm: u16, slot: u8, time: Cycle) {
        let (start, tenant) = (time + self.latency, self.tenant(sm.into(), slot));
        let Some(block) = tenant.successor.take() else {
            self.heirless.retain(|it| (it.0, it.1) != (sm, slot));
            return self.endings.push(Reverse((time, sm, slot)));
        };
        (tenant.block, tenant.has_signalled) = (block, false);
        self.heirless.push((sm, slot, start));
        let Dispatched { spans, first, .. } = self.dispatched(kernel);
        if let Some(span) = spans.get_mut(block as usize) {
            span.start = span.start.max(start - *first);
        }
    }

    /// Gives the head's new blocks successors, in the order that they started.
    fn name_successors(&mut self, outbox: &mut Outbox<Reply>) {
        let mut heirless = std::mem::take(&mut self.heirless);
        heirless.sort_by_key(|&(.., start)| start);
        for (sm, slot, start) in heirless.drain(..) {
            let Some(&(head, serial)) = self.queue.front() else { break };
            let wave = self.rooms.len() as u64 * u64::from(head.demand.occupancy.blocks);
            if self.tenant(sm.into(), slot).serial == serial
                && head.blocks - self.dispatched(head.kernel).placed > wave
            {
                let (block, time) = self.issue(&head, &[sm.into()], (start, self.interval));
                self.tenant(sm.into(), slot).successor = Some(block);
                outbox.send(sm.into(), Reply::Successor { slot, block, time });
            }
        }
        self.heirless = heirless;
    }

    /// Places what can be placed in the window, and returns when more may be.
    fn place_until(&mut self, window: Window, outbox: &mut Outbox<Reply>) -> Cycle {
        let mut time = 0;
        while let Some(&(head, serial)) = self.queue.front() {
            let ending = self.endings.peek().map_or(NEVER, |ending| ending.0.0);
            if self.fits.is_empty() {
                // Its blocks are sent a window ahead of their start.
                let due = head.start.saturating_sub(window.end - window.start);
                if due >= window.end {
                    return due;
                }
                time = time.max(head.start);
                if ending + self.latency <= time && ending < window.end {
                    self.vacate();
                    continue;
                }
                self.fits.extend(self.rooms.iter().map(|room| room.fits(serial, &head.demand)));
                self.next_group = 0;
                self.fill(&head, time, None, outbox);
            } else if ending < window.end {
                let sm = self.vacate();
                self.fits[sm] = self.rooms[sm].fits(serial, &head.demand);
                time = head.start.max(ending + self.latency);
                self.fill(&head, time, Some(sm), outbox);
            } else {
                return ending;
            }
            if self.dispatched(head.kernel).placed >= head.blocks {
                self.queue.pop_front();
                self.fits.clear();
            }
        }
        NEVER
    }

    /// Frees what the block that ends first holds, and returns its SM.
    fn vacate(&mut self) -> usize {
        let Reverse((_, sm, slot)) = self.endings.pop().expect("a block is ending");
        let Tenant { serial, demand, first_warp, .. } = *self.tenant(sm.into(), slot);
        self.rooms[usize::from(sm)].free(serial, &demand.expect("the slot has a block"), slot, first_warp);
        sm.into()
    }

    /// Starts as many of the head's blocks as there is room for, from `time` on. If an SM has just been
    /// `vacated`, no other has room for a lone block.
    fn fill(&mut self, head: &Grid, time: Cycle, vacated: Option<usize>, outbox: &mut Outbox<Reply>) {
        let mut left = head.blocks - self.dispatched(head.kernel).placed;
        let turn = (time, self.turn_length(head.cluster_size, vacated.is_none()));
        if head.cluster_size > 1 {
            let mut sms = [0; 16];
            let sms = &mut sms[..head.cluster_size as usize];
            while left > 0 && self.choose(sms).is_some() {
                left = self.start(head, sms, turn, outbox);
            }
        } else if let Some(sm) = vacated {
            while left > 0 && self.fits[sm] > 0 {
                left = self.start(head, &[sm], turn, outbox);
            }
        } else {
            // Beside another kernel's, a block can cost its SM the room of two.
            while left > 0 && self.fits.iter().any(|&fits| fits > 0) {
                for sm in first_wave(&self.plan, &self.fits, left, self.spare_turns) {
                    if self.fits[sm] > 0 {
                        left = self.start(head, &[sm], turn, outbox);
                    }
                }
            }
        }
    }

    /// The time that it takes over a block or a cluster. Reserving a cluster takes an interval of its own; in a
    /// first wave, one of any size takes as long as a later pair does.
    fn turn_length(&self, size: u32, is_first_wave: bool) -> Ticks {
        match (size, is_first_wave) {
            (1, true) => self.wave_interval,
            (1, false) => self.interval,
            (_, true) => self.interval * 3,
            (_, false) => self.interval * (u64::from(size) + 1),
        }
    }

    /// Takes the head's next cluster, or block, for these SMs. Returns its first block, and when that can start.
    fn issue(&mut self, head: &Grid, sms: &[usize], (time, length): Turn) -> (u64, Cycle) {
        let time = self.port.reserve(Ticks::of(time), length).cycle();
        let dispatched = self.dispatched(head.kernel);
        let first_block = dispatched.placed;
        dispatched.placed += sms.len() as u64;
        if first_block == 0 {
            dispatched.first = time;
        }
        if head.detail && first_block < REPORTED_BLOCKS {
            let start = time - dispatched.first;
            let span = |(block, &sm)| BlockSpan { block, sm: sm as u32, start, cycles: 0 };
            dispatched.spans.extend((first_block..).zip(sms).map(span));
        }
        (first_block, time)
    }

    /// Starts it there. Returns how many blocks the head has left.
    fn start(&mut self, head: &Grid, sms: &[usize], turn: Turn, outbox: &mut Outbox<Reply>) -> u64 {
        let (kernel, clustered, serial) = (head.kernel, sms.len() > 1, self.dispatched(head.kernel).serial);
        let (first_block, time) = self.issue(head, sms, turn);
        let mut peers = [Peer::default(); 16];
        for ((block, &sm), peer) in (first_block..).zip(sms).zip(&mut peers) {
            let (slot, first_warp) = self.rooms[sm].take(serial, &head.demand);
            self.fits[sm] = self.rooms[sm].fits(serial, &head.demand);
            let tenant = self.tenant(sm, slot);
            let number = tenant.number.wrapping_add(1);
            *tenant = Tenant {
                number,
                first_warp,
                block,
                successor: None,
                demand: Some(head.demand),
                has_signalled: false,
                serial,
            };
            *peer = Peer::new(sm, slot.into(), number.into());
            outbox.send(sm, Reply::Launch { kernel, slot, first_warp, block, time });
            if head.successors {
                self.heirless.push((sm as u16, slot, time));
            }
        }
        let peers = &peers[..if clustered { sms.len() } else { 0 }];
        for (sm, slot) in peers.iter().map(|peer| (peer.sm(), peer.slot())) {
            for (rank, &peer) in (0..).zip(peers) {
                outbox.send(sm.into(), Reply::Peer { slot, rank, peer });
            }
        }
        head.blocks.saturating_sub(first_block + sms.len() as u64)
    }

    /// Finds an SM with room for each block of a cluster: the emptiest of the next group that has enough.
    fn choose(&mut self, sms: &mut [usize]) -> Option<()> {
        let room = |group: usize| {
            let mut open: Vec<_> = self.plan.groups[group].clone().filter(|&sm| self.fits[sm] > 0).collect();
            open.sort_by_key(|&sm| Reverse(self.fits[sm]));
            Some((self.fits[*open.get(sms.len() - 1)?], group, open))
        };
        let turn = (0..self.plan.groups.len()).map(|step| (self.next_group + step) % self.plan.groups.len());
        let (_, group, open) = turn.filter_map(room).min_by_key(|&(fits, ..)| Reverse(fits))?;
        sms.copy_from_slice(&open[..sms.len()]);
        self.next_group = group + 1;
        Some(())
    }
}
