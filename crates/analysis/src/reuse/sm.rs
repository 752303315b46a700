//! Replays one SM's warps on a coarse clock: enough time to put their accesses in order, and no more.
//!
//! A warp runs until it must wait for a load, a barrier or a busy pipe, and goes back on the wheel.

use super::context::{Context, Noise};
use super::deal::Seat;
use super::l1::{L1, Setup};
use super::program::{Action, NO_COUNTER, Step};
use super::wheel::{TICK, Wheel};
use warpclock_base::{Error, Result};
use warpclock_gpu::layout::SUB_CORES;
use warpclock_trace::stream::{WarpStream, part};
use warpclock_trace::{BlockReader, Continuation};

/// Groups of asynchronous copies that a warp remembers.
const GROUPS: usize = 8;
/// Cycles of lookups that may be queued before a warp that asks for more is held.
const LOOKUP_QUEUE: u64 = 32;
const COPIES: usize = NO_COUNTER as usize + 1;

#[derive(Debug, Default)]
struct Warp {
    stream: WarpStream,
    /// The step whose action comes next.
    step: u32,
    block: u32,
    time: u64,
    /// Issue slots taken since the last barrier.
    work: u64,
    /// When each dependence counter falls; then one that nothing reads, and the asynchronous copies.
    counters: [u64; COPIES + 1],
    /// When the latest groups of copies land, newest first.
    groups: [u64; GROUPS],
    rest: Continuation,
}

#[derive(Debug, Default)]
struct Block {
    running: usize,
    /// The warps at its barrier.
    waiting: Vec<u8>,
    /// The latest arrival at the barrier, or exit.
    time: u64,
    /// The most issue slots that one of its warps has taken since the last barrier.
    work: u64,
}

/// An SM. It can be started again and again, and keeps its buffers.
#[derive(Debug, Default)]
pub(super) struct Sm {
    pub l1: L1,
    seat: Seat,
    round: u64,
    wheel: Wheel,
    noise: Noise,
    issue: [u64; SUB_CORES],
    warps_per_block: usize,
    warps: Vec<Warp>,
    blocks: Vec<Block>,
    reader: BlockReader,
}

impl Sm {
    /// Empties the SM and gives it its first blocks.
    pub fn start(&mut self, context: &Context, setup: Setup) -> Result<()> {
        self.l1.reset(context, setup);
        (self.seat, self.round, self.wheel, self.issue) = (setup.seat, 0, Wheel::default(), [0; SUB_CORES]);
        self.reader = BlockReader::default();
        self.warps_per_block = context.kernel.launch.warps_per_block().max(1) as usize;
        let slots = setup.blocks as usize;
        self.blocks.resize_with(slots, Block::default);
        self.warps.resize_with(self.warps.len().max(slots * self.warps_per_block), Warp::default);
        self.noise = Noise::new(!self.seat.index >> 1);
        (0..slots).try_for_each(|slot| {
            let turn = slot * context.deal.seats.len() + self.seat.index;
            self.launch(context, slot, (turn as f64 * context.gpu.launch.block_interval) as u64)
        })
    }

    /// No request that the SM has yet to make is earlier than this.
    pub fn horizon(&self) -> u64 {
        self.wheel.now().max(self.l1.clock)
    }

    /// Runs until the log has `requests`, or `blocks` more have started. Returns whether it has finished.
    pub fn run(&mut self, context: &Context, requests: usize, blocks: u64) -> Result<bool> {
        run(self, context, requests, self.round.saturating_add(blocks))
    }

    fn launch(&mut self, context: &Context, slot: usize, time: u64) -> Result<()> {
        let Some(index) = context.deal.block(self.seat, self.round) else { return Ok(()) };
        self.round += 1;
        context.kernel.open_block(&mut self.reader, index)?;
        let block = &mut self.blocks[slot];
        (block.running, block.time, block.work) = (self.warps_per_block, time, 0);
        block.waiting.clear();
        for number in 0..self.warps_per_block {
            let id = slot * self.warps_per_block + number;
            let warp = &mut self.warps[id];
            context.kernel.open_warp(&self.reader, number as u32, &mut warp.stream, &mut warp.rest)?;
            (warp.step, warp.block, warp.time) = (0, slot as u32, time);
            (warp.work, warp.counters, warp.groups) = Default::default();
            self.wheel.push(id as u8, time);
        }
        Ok(())
    }

    #[inline(always)]
    fn turn(&mut self, context: &Context, id: u8) -> Result<()> {
        let (program, now) = (&context.program, self.wheel.now());
        let warp = &mut self.warps[usize::from(id)];
        let issue = &mut self.issue[usize::from(id) % SUB_CORES];
        *issue = (*issue).max(now);
        let (mut at, mut time) = (warp.step as usize, warp.time);
        let mut step = &program.steps[at];
        loop {
            if step.action >= Action::Access && time >= now + TICK {
                (warp.step, warp.time) = (at as u32, time);
                self.wheel.push(id, time);
                return Ok(());
            }
            at += 1;
            match step.action {
                Action::Next => {
                    if warp.stream.at_end() && !context.kernel.refill(&mut warp.stream, &mut warp.rest)? {
                        let (slot, drained) =
                            (warp.block as usize, warp.counters.into_iter().fold(time, u64::max));
                        self.blocks[slot].running -= 1;
                        return self.arrive(context, slot, drained);
                    }
                    let start = program.starts.get(warp.stream.stretch() as usize);
                    at = *start.ok_or_else(|| context.kernel.damaged("a stretch is missing"))? as usize;
                }
                Action::Access | Action::Generic | Action::Bulk => {
                    self.l1.clock = self.l1.clock.max(time);
                    let done = access(&mut self.l1, context, step, id, &mut warp.stream);
                    let counter = &mut warp.counters[usize::from(step.counter) % (COPIES + 1)];
                    *counter = done.max(*counter);
                    time = time.max(self.l1.clock.saturating_sub(LOOKUP_QUEUE));
                }
                Action::Barrier => {
                    // A barrier among some of the warps orders too little to be worth following.
                    let everyone = |warps: u8| warps == 0 || usize::from(warps) == self.warps_per_block;
                    if warp.stream.barrier().is_some_and(|barrier| everyone(barrier.warps)) {
                        let slot = warp.block as usize;
                        warp.step = at as u32;
                        let block = &mut self.blocks[slot];
                        block.work = block.work.max(std::mem::take(&mut warp.work));
                        block.waiting.push(id);
                        return self.arrive(context, slot, time);
                    }
                }
                Action::Arrive => _ = warp.stream.barrier(),
                Action::Mbarrier => (0..warp.stream.byte()).for_each(|_| _ = warp.stream.mbarrier()),
                Action::Commit => {
                    warp.groups.copy_within(..GROUPS - 1, 1);
                    warp.groups[0] = warp.counters[COPIES];
                }
                Action::Drain => time = time.max(warp.groups.get(step.operand as usize).map_or(0, |&at| at)),
                Action::Invalidate => self.l1.invalidate(),
            }
            step = &program.steps[at];
            time = warp.cross(step, time, issue);
        }
    }

    /// Notes that a warp has reached its block's barrier or has exited, which counts as reaching it.
    fn arrive(&mut self, context: &Context, slot: usize, time: u64) -> Result<()> {
        let block = &mut self.blocks[slot];
        block.time = block.time.max(time);
        if block.running == 0 {
            let start = block.time + u64::from(context.gpu.launch.block_latency);
            return self.launch(context, slot, start);
        }
        if block.waiting.len() == block.running {
            // Warps contend for pipes in ways that are not followed, and like blocks so fall out of step.
            let noise = self.noise.below(std::mem::take(&mut block.work) / 2);
            let release = block.time + u64::from(context.gpu.sm.barrier_latency) + noise;
            for id in block.waiting.drain(..) {
                let (warp, issue) =
                    (&mut self.warps[usize::from(id)], &mut self.issue[usize::from(id) % SUB_CORES]);
                warp.time = warp.cross(&context.program.steps[warp.step as usize], release, issue);
                self.wheel.push(id, warp.time);
            }
        }
        Ok(())
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn run(sm: &mut Sm, context: &Context<'_>, requests: usize, last_round: u64) -> Result<bool> {
    while sm.l1.log.len() < requests && sm.round < last_round {
        if context.progress.stopped() {
            return Err(Error::Interrupted);
        }
        let Some(warp) = sm.wheel.pop() else { return Ok(true) };
        sm.turn(context, warp)?;
    }
    Ok(false)
}

impl Warp {
    /// Executes a step up to its action, and returns the time then.
    #[inline(always)]
    fn cross(&mut self, step: &Step, mut time: u64, issue: &mut u64) -> u64 {
        time += u64::from(step.lead);
        let mut wait = step.wait;
        while wait != 0 {
            time = time.max(self.counters[wait.trailing_zeros() as usize]);
            wait &= wait - 1;
        }
        self.stream.skip(step.skip as usize);
        *issue += u64::from(step.slots);
        self.work += u64::from(step.slots);
        (time + u64::from(step.delay)).max(*issue)
    }
}

/// Sends a step's access to the L1, and returns when it is done.
#[inline(always)]
fn access(l1: &mut L1, context: &Context, step: &Step, warp: u8, stream: &mut WarpStream) -> u64 {
    let parts = if step.action == Action::Generic { stream.byte() } else { part::GLOBAL };
    let (mut regions, mut done) = (parts & (part::GLOBAL | part::LOCAL), 0);
    while regions != 0 {
        let site = step.operand + regions.trailing_zeros();
        let lines =
            if step.action == Action::Bulk { stream.bulk().lines } else { stream.footprint().lines.into() };
        done = done.max(l1.request(context, site, lines, warp, stream));
        regions &= regions - 1;
    }
    stream.skip(usize::from(parts & part::SHARED != 0));
    if parts & part::REMOTE != 0 {
        (0..stream.byte()).for_each(|_| _ = stream.remote());
    }
    done
}
