//! A resident block, and how its warps wait for each other and for the rest of its cluster.

mod barriers;
mod cluster;
mod mbarriers;

use warpclock_base::hints::bits;
use warpclock_engine::Cycle;
use warpclock_trace::isa::Op;
use warpclock_trace::stream::{BarrierOperand, MbarrierAction, SECTOR_BYTES};

use self::barriers::{Barrier, Barriers, Release};
use self::cluster::ClusterBarrier;
use self::mbarriers::Mbarriers;
use super::groups::{Arrival, Groups};
use super::seating::Seating;
use super::step::{Issue, Step};
use super::warps::Warps;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::message::{KernelSlot, Peer, Request, Signal};
use crate::model::program::HOLD;
use crate::model::time::Stamp;
use crate::model::upcoming::Upcoming;

/// What barriers and exits touch comes first, in two host cache lines.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct Block {
    /// Its warps that have not exited, as bits, and how many still hold their slots.
    pub live: u32,
    pub resident: u8,
    pub first_warp: u8,
    pub kernel: KernelSlot,
    rank: u8,
    /// When the last warp so far gave up its slot.
    pub end: Cycle,
    barriers: Barriers,
    /// The blocks of its cluster, by rank; empty without clusters.
    pub peers: Vec<Peer>,
    position: [u32; 3],
    seating: Seating,
    pub started: Cycle,
    /// As in [`Reply::Successor`](crate::model::message::Reply::Successor).
    pub successor: Option<(u64, Cycle)>,
    mbarriers: Mbarriers,
    cluster_barrier: ClusterBarrier,
}

impl Block {
    /// Gives the slot to the block with this number in the current kernel.
    #[inline(always)]
    pub fn start(
        &mut self,
        step: &Step,
        number: u64,
        position: [u32; 3],
        (first_warp, seating): (u8, Seating),
        time: Cycle,
    ) {
        let job = step.job;
        (self.live, self.resident) = (u32::MAX >> (32 - job.warps_per_block), job.warps_per_block as u8);
        (self.first_warp, self.kernel, self.end, self.position) = (first_warp, job.slot, time, position);
        (self.started, self.successor, self.seating) = (time, None, seating);
        self.rank = (number % job.cluster_size as u64) as u8;
        self.peers.clear();
        self.barriers.clear();
        self.mbarriers.clear();
        if job.uses_cluster_barrier {
            self.cluster_barrier = ClusterBarrier::default();
        }
    }

    /// Starts bringing what barriers and exits touch into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, upcoming: &mut Upcoming) {
        upcoming.start(self);
    }

    /// Whether mail for `peer` is for this block, and not for one that had the slot before.
    pub fn is(&self, peer: Peer) -> bool {
        self.live != 0 && self.peers.get(usize::from(self.rank)) == Some(&peer)
    }

    /// A warp arrives at a named barrier at `time`.
    #[inline(always)]
    pub fn arrive(
        &mut self,
        step: &Step,
        warps: &mut Warps,
        issue: Issue,
        at: BarrierOperand,
        waits: bool,
        time: Cycle,
    ) {
        if waits {
            warps.suspend(issue, Cause::Barrier);
        }
        let barrier = Barrier::named(at.id, at.warps, step.job.gpu.sm.barrier_latency);
        if let Some(release) =
            self.barriers.arrive(barrier, warps.seats[issue.warp].member, waits, self.live, time)
        {
            resume(step, warps, self.first_warp, release);
        }
    }

    pub fn meet_warpgroup(&mut self, step: &Step, warps: &mut Warps, issue: Issue) {
        warps.suspend(issue, Cause::Warpgroup);
        let member = warps.seats[issue.warp].member;
        if let Some(release) =
            self.barriers.arrive(Barrier::of_warpgroup(member), member, true, self.live, issue.time)
        {
            resume(step, warps, self.first_warp, release);
        }
    }

    /// A warp has exited at `time`, and counts as arrived from now on.
    #[inline(always)]
    pub fn exit(&mut self, step: &mut Step, warps: &mut Warps, warp: usize, time: Cycle) {
        self.live &= !(1 << warps.seats[warp].member);
        if warps.seats[warp].open != 0 {
            self.mbarriers.forget(step, warps, warp);
        }
        for release in self.barriers.after_exit(self.live, time) {
            resume(step, warps, self.first_warp, release);
        }
        if step.job.uses_cluster_barrier {
            self.announce(step, warps, time);
        }
    }

    pub fn cluster_arrive(&mut self, step: &mut Step, warps: &mut Warps, warp: usize, time: Cycle) {
        self.cluster_barrier.member_arrived(warps.seats[warp].member);
        self.announce(step, warps, time);
    }

    /// Tells the cluster, if all of the block's warps have now arrived once more.
    fn announce(&mut self, step: &mut Step, warps: &mut Warps, time: Cycle) {
        let Some((times, time)) = self.cluster_barrier.news(self.rank, self.live, time) else { return };
        let rank = self.rank;
        let signal = Signal::Arrived { rank, times };
        for other in (0..self.peers.len() as u8).filter(|&other| other != rank) {
            self.signal(step, warps, other, Stamp::new(time, Cause::Barrier), signal);
        }
        let heard = time + Cycle::from(step.job.gpu.cluster.barrier_latency);
        self.receive(step, warps, Stamp::new(heard, Cause::Barrier), signal);
    }

    pub fn cluster_wait(&mut self, step: &Step, warps: &mut Warps, issue: Issue) {
        let member = warps.seats[issue.warp].member;
        match self.cluster_barrier.release(member.into(), step.job.cluster_size) {
            Some(time) => warps.hold(issue.warp, HOLD, issue.stamp(time, Cause::Barrier)),
            None => {
                self.cluster_barrier.waiting |= 1 << member;
                warps.suspend(issue, Cause::Barrier);
            }
        }
    }

    /// An instruction that acts on mbarriers. It acts no sooner than `earliest`, and `copies` are its warp's.
    pub fn use_mbarriers(
        &mut self,
        step: &mut Step,
        warps: &mut Warps,
        issue: Issue,
        earliest: Cycle,
        copies: &mut Groups,
    ) {
        let latency = Cycle::from(step.job.gpu.tma.mbarrier_latency);
        let done = issue.stamp(issue.time + latency, Cause::Mbarrier);
        let effect = Stamp::new(
            warps.offsets.truly(issue.warp, issue.time.max(earliest) + latency / 2),
            Cause::Mbarrier,
        );
        warps.raise(issue, done, issue.sources_read(step, issue.time, Cause::SharedSources));
        let few = |arrivals: u32| arrivals.min(u16::MAX.into()) as u16;
        for _ in 0..warps.stream(issue.warp).byte() {
            let operand = warps.stream(issue.warp).mbarrier();
            let offset = operand.offset;
            match operand.action {
                MbarrierAction::Init { count, odd } => {
                    self.mbarriers.set_up(step, warps, offset, count, odd, effect)
                }
                MbarrierAction::Arrive { arrivals, bytes } => {
                    let stores = step.job.program.instructions(issue.index)[0].op == Op::AsyncStore;
                    let data = if stores { bytes.unsigned_abs().into() } else { 0 };
                    let pieces = u64::div_ceil(data, SECTOR_BYTES).min(u8::MAX.into()) as u8;
                    let signal = Signal::Mbarrier { offset, arrivals: few(arrivals), bytes, pieces };
                    self.signal(step, warps, operand.rank, effect, signal);
                }
                MbarrierAction::ArriveAfterCopies { arrivals } => {
                    // A byte that is still expected keeps the phase open.
                    self.mbarriers.change(step, warps, offset, 0, 1, effect);
                    if let Some(due) =
                        copies.follow(Arrival { offset, arrivals: few(arrivals), earliest: effect })
                    {
                        self.arrive_after_copies(step, warps, due);
                    }
                }
                MbarrierAction::Wait { odd } => {
                    self.mbarriers.wait(warps, issue, offset, odd, operand.may_time_out, done)
                }
                // A barrier that is retired is not used again before it is set up again.
                MbarrierAction::Invalidate => {}
            }
        }
    }

    pub fn arrive_after_copies(&mut self, step: &Step, warps: &mut Warps, arrival: Arrival) {
        self.mbarriers.change(step, warps, arrival.offset, arrival.arrivals, -1, arrival.earliest);
    }

    /// Delivers a signal that takes effect at `when` to any block of the cluster.
    pub fn signal(&mut self, step: &mut Step, warps: &mut Warps, rank: u8, when: Stamp, signal: Signal) {
        if rank == self.rank || self.peers.is_empty() {
            self.receive(step, warps, when, signal);
        } else if let Some(&to) = self.peers.get(usize::from(rank)) {
            let delay = (when.time() as i64 - step.window.start as i64)
                .clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            let request = Request::Signal { sm: step.address.sm, kernel: self.kernel, to, delay, signal };
            step.outbox.send(step.address.gpc, request);
        }
    }

    pub fn receive(&mut self, step: &Step, warps: &mut Warps, when: Stamp, signal: Signal) {
        match signal {
            Signal::Mbarrier { offset, arrivals, bytes, .. } => {
                self.mbarriers.change(step, warps, offset, arrivals, bytes, when);
            }
            Signal::Bulk { offset, bytes, .. } => {
                self.mbarriers.change(step, warps, offset, 0, -(bytes.min(i32::MAX as u32) as i32), when);
            }
            Signal::Arrived { rank, times } => {
                let barrier = &mut self.cluster_barrier;
                barrier.rank_arrived(rank, times, when.time());
                for member in bits(barrier.waiting) {
                    if let Some(time) = barrier.release(member, step.job.cluster_size) {
                        barrier.waiting &= !(1 << member);
                        resume(step, warps, self.first_warp, Release { members: 1 << member, time });
                    }
                }
            }
        }
    }

    /// Under slack, moves each warp as near to its true time as the window's start allows.
    pub fn realign(&mut self, step: &mut Step, warps: &mut Warps) {
        let first = usize::from(self.first_warp);
        // Warps that have just met at a barrier keep one time: that of the latest.
        if self.barriers.met_since(step.window.start.saturating_sub(step.job.window)) {
            self.barriers.shift(warps.shift_together(step, first, self.live));
        } else {
            bits(self.live).for_each(|member| _ = warps.shift_together(step, first + member, 1));
        }
    }

    pub fn has_expiring_wait(&self) -> bool {
        self.mbarriers.expiring().is_some()
    }

    /// Ends its oldest wait on an mbarrier that may time out.
    pub fn time_out(&mut self, step: &mut Step, warps: &mut Warps) {
        if let Some(place) = self.mbarriers.expiring() {
            step.select(self.kernel);
            step.tally.timed_out_waits += 1;
            self.mbarriers.time_out(step, warps, place);
        }
    }

    /// Says what a warp that will never go on waits for.
    pub fn describe_wait(&self, job: &Job, warps: &Warps, id: usize) -> String {
        let (seat, mut warp) = (warps.seats[id], warps.hot[id].clone());
        let barrier = self.barriers.awaited(seat.member, self.live);
        let barrier = barrier.or_else(|| self.cluster_barrier.awaited(seat.member.into(), job.cluster_size));
        let entries = job.program.runs.get(warp.run as usize).map_or(u8::MAX, |run| run.waits);
        let (run, awaited) = (barrier.map(|barrier| (warp.entry(HOLD).run(), barrier)))
            .or_else(|| self.mbarriers.awaited(id, entries))
            .unwrap_or((warp.entry(HOLD).run(), "something that does not come".into()));
        let (instruction, [x, y, z]) = (&job.program.instructions(run)[0], self.position);
        let member = self.seating.warp_in(seat.member, job.warps_per_block);
        let (pc, opcode) = (instruction.pc, &instruction.opcode);
        format!("block ({x},{y},{z}) warp {member} at pc {pc:#06x} ({opcode}) waits for {awaited}")
    }
}

#[inline(never)]
fn resume(step: &Step, warps: &mut Warps, first_warp: u8, release: Release) {
    for warp in bits(release.members).map(|member| usize::from(first_warp) + member) {
        warps.resume(step, warp, release.time);
        warps.note_lateness(step, warp);
    }
}
