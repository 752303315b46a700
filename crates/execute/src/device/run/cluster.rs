//! The blocks that are resident together, and the turns of their warps.

use std::fmt::Write;
use std::hash::{Hash, Hasher};

use super::Context;
use super::barriers::Barriers;
use super::context::{Log, Private};
use super::kernel::{Kernel, position, volume};
use super::paths::{Paths, Wait};
use super::warp::{Turn, Warp};
use crate::device::fault::{Fault, FaultKind, Stop};
use crate::device::memory::Buffer;
use crate::device::registers::{Registers, active, first};

/// A cluster lets others run after this many instructions, in case it waits in a way that went unnoticed.
const QUANTUM: u64 = 1 << 22;
/// After this many rounds of polling with no write, waits time out and paths take turns regardless.
const STUCK: u32 = 64;

pub(in crate::device) struct Block {
    pub position: [u32; 3],
    /// Its place in the order of launch.
    pub number: u64,
    pub barriers: Barriers,
    pub(super) shared: Buffer,
    /// The warps that have arrived at the cluster's barrier.
    arrived: u32,
}

impl Block {
    pub fn has_arrived(&self, warp: u32) -> bool {
        self.arrived >> warp & 1 != 0
    }
}

/// What the warps of a cluster share.
#[derive(Default)]
pub(in crate::device) struct Commons {
    pub(super) blocks: Vec<Block>,
    /// Waits that can time out do so.
    pub(super) impatient: bool,
    /// In this round: whether a warp polled, whether one wrote memory, and the longest sleep.
    pub(super) polled: bool,
    pub(super) wrote: bool,
    pub(super) slept: u32,
    /// Rounds in a row in which it polled and wrote nothing.
    fruitless: u32,
}

impl Commons {
    pub fn arrive(&mut self, rank: usize, warp: u32) {
        self.blocks[rank].arrived |= 1 << warp;
        self.settle();
    }

    fn settle(&mut self) {
        if self.blocks.iter().all(|block| block.barriers.live & !block.arrived == 0) {
            self.blocks.iter_mut().for_each(|block| block.arrived = 0);
        }
    }

    pub(super) fn is_stuck(&self) -> bool {
        self.fruitless >= STUCK
    }
}

/// Why a cluster stopped running.
pub(super) enum Pause {
    Finished,
    /// Others should run.
    GivesWay,
    /// It cannot go on ahead of its turn.
    InOrder,
}

pub(super) struct Cluster {
    /// Block by block.
    warps: Vec<Warp>,
    pub commons: Commons,
}

impl Cluster {
    /// Room for any of a launch's clusters.
    pub fn new(kernel: &Kernel) -> Self {
        let block = |_| Block {
            position: [0; 3],
            number: 0,
            barriers: Barriers::default(),
            shared: Buffer::new(kernel.shared_bytes as usize),
            arrived: 0,
        };
        let warp = |_| Warp {
            registers: Registers::new(kernel.launch.function.rows, kernel.constants.clone()),
            private: Private::default(),
            paths: Paths::default(),
        };
        let blocks = volume(kernel.cluster) as usize;
        let commons = Commons { blocks: (0..blocks).map(block).collect(), ..Commons::default() };
        Self { warps: (0..blocks * kernel.thread_indices.len()).map(warp).collect(), commons }
    }

    /// Becomes the `number`-th cluster, with nothing left of the one before.
    pub fn start(&mut self, kernel: &Kernel, number: u64) {
        let (size, warps, threads) =
            (kernel.cluster, kernel.thread_indices.len(), volume(kernel.launch.block) as u32);
        let corner = position(number, [0, 1, 2].map(|axis| kernel.launch.grid[axis] / size[axis]));
        self.commons = Commons { blocks: std::mem::take(&mut self.commons.blocks), ..Commons::default() };
        for (rank, block) in (0..).zip(&mut self.commons.blocks) {
            let within = position(rank, size);
            block.position = [0, 1, 2].map(|axis| corner[axis] * size[axis] + within[axis]);
            (block.number, block.arrived) = (number * volume(size) + rank, 0);
            block.barriers = Barriers::new(u32::MAX >> (32 - warps));
            block.shared.clear();
        }
        for (number, warp) in (0..warps as u32).cycle().zip(&mut self.warps) {
            let lanes = u32::MAX >> (32 - (threads - 32 * number).min(32));
            warp.registers.reset(lanes);
            warp.paths.start(lanes);
            warp.private = Private { number, clock: kernel.device.clock, ..Private::default() };
        }
    }

    /// Gives its warps turns until it has finished or should give way. `after_turn` may empty the log, and
    /// returns whether to go on.
    pub fn run(
        &mut self,
        kernel: &Kernel,
        log: &mut Log,
        mut after_turn: impl FnMut(&mut Log) -> Result<bool, Fault>,
    ) -> Result<Pause, Fault> {
        let (start, warps) = (log.instructions, kernel.thread_indices.len());
        (self.commons.wrote, self.commons.slept) = (false, 0);
        loop {
            let before = log.instructions;
            self.commons.polled = false;
            for rank in 0..self.commons.blocks.len() {
                for warp in active(self.commons.blocks[rank].barriers.live) {
                    let waits = self.commons.blocks[rank].barriers.waiting >> warp & 1 != 0;
                    if !(waits || self.turn(kernel, log, rank, rank * warps + warp)? && after_turn(log)?) {
                        return Ok(Pause::InOrder);
                    }
                }
            }
            let commons = &mut self.commons;
            if commons.blocks.iter().all(|block| block.barriers.live == 0) {
                return Ok(Pause::Finished);
            }
            let idle = log.instructions == before;
            if idle && commons.impatient {
                return Err(deadlock(kernel, [&*self].into_iter(), 0));
            }
            commons.fruitless =
                if commons.polled && !commons.wrote { commons.fruitless.saturating_add(1) } else { 0 };
            commons.impatient =
                idle || commons.is_stuck() || commons.impatient && commons.polled && !commons.wrote;
            if commons.polled || log.instructions - start > QUANTUM {
                return Ok(Pause::GivesWay);
            }
        }
    }

    /// Returns false if the warp met something that has to be done in order.
    fn turn(&mut self, kernel: &Kernel, log: &mut Log, rank: usize, warp: usize) -> Result<bool, Fault> {
        let Warp { registers, private, paths } = &mut self.warps[warp];
        let (number, block) = (private.number, self.commons.blocks[rank].position);
        if let Some(recorder) = &mut log.recorder {
            recorder.switch(block, number);
        }
        let mut context = Context {
            registers,
            private,
            commons: &mut self.commons,
            rank,
            kernel,
            log,
            index: 0,
            site: None,
        };
        match Turn::take(&mut context, paths) {
            Ok(()) => {}
            Err(Stop::Fault(lane, fault)) => {
                let (thread, place) =
                    (triple(context.thread_index(lane.into())), kernel.launch.function.place(context.index));
                return Err(kernel.fault(
                    fault.kind,
                    format_args!(", block {}, thread {thread}, at {place}: {fault}", triple(block)),
                ));
            }
            Err(_) => return Ok(false),
        }
        if context.registers.live == 0 {
            self.commons.blocks[rank].barriers.exit(number);
            self.commons.settle();
            self.commons.wrote = true;
            if let Some(recorder) =
                log.recorder.as_mut().filter(|_| self.commons.blocks[rank].barriers.live == 0)
            {
                recorder.end_block(block);
            }
        }
        Ok(true)
    }

    /// A digest of its warps' state, which repeats if they are going round in circles.
    pub fn digest(&self) -> u64 {
        let mut hasher = rustc_hash::FxHasher::default();
        self.warps.iter().for_each(|warp| (&warp.registers, &warp.paths).hash(&mut hasher));
        hasher.finish()
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// Reports where the threads of the resident clusters are, with one line for each place.
pub(super) fn deadlock<'a>(
    kernel: &Kernel,
    clusters: impl Iterator<Item = &'a Cluster>,
    unstarted: u64,
) -> Fault {
    const PLACES: usize = 8;
    let (function, mut places) = (kernel.launch.function, Vec::<(String, String, u64)>::new());
    for cluster in clusters {
        let blocks = cluster.commons.blocks.iter().zip(cluster.warps.chunks(kernel.thread_indices.len()));
        for (block, warp) in blocks.flat_map(|(block, warps)| warps.iter().map(move |warp| (block, warp))) {
            for path in &warp.paths.parked {
                let opcode = function.line(path.next).map_or("", |line| line.parts().1);
                let (state, behind) = match (block.barriers.awaited(warp.private.number), path.wait) {
                    (Some((id, warps)), _) => (
                        format!("waiting at barrier {id}, which {warps} of the block's warps have reached"),
                        1,
                    ),
                    (_, Wait::Members(members)) => {
                        (format!("waiting for lanes {members:#010x} of their warp"), 1)
                    }
                    (_, Wait::Convergence { .. }) => ("waiting to reconverge".into(), 1),
                    (_, Wait::Warp) => ("waiting at a barrier for the rest of their warp".into(), 0),
                    _ if opcode.starts_with("UCGABAR") => ("waiting at the cluster's barrier".into(), 0),
                    _ if opcode.starts_with("SYNCS") => ("waiting for an mbarrier".into(), 0),
                    _ if opcode.starts_with("WARPGROUP") => {
                        ("waiting for the rest of their warpgroup".into(), 0)
                    }
                    _ => ("in a loop that nothing ends".into(), 0),
                };
                let place = format!("{state}, at {}", function.place(path.next - behind));
                let known = places.iter().position(|known| known.0 == place).unwrap_or_else(|| {
                    let thread = kernel.thread_indices[warp.private.number as usize]
                        .map(|axis| axis[first(path.lanes)]);
                    places.push((
                        place,
                        format!("block {}, thread {}", triple(block.position), triple(thread)),
                        0,
                    ));
                    places.len() - 1
                });
                places[known].2 += u64::from(path.lanes.count_ones());
            }
        }
    }
    let mut text = String::from(" is in a deadlock:");
    for (place, first, threads) in places.iter().take(PLACES) {
        let _ = write!(
            text,
            "\n  {place}: {threads} thread{}, from {first}",
            if *threads == 1 { "" } else { "s" }
        );
    }
    if unstarted > 0 {
        let _ = write!(
            text,
            "\n  {} blocks cannot start before these finish",
            unstarted * volume(kernel.cluster)
        );
    }
    kernel.fault(FaultKind::Deadlock, text)
}
