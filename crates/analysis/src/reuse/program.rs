//! A kernel's code, reduced to what orders its memory accesses.
//!
//! Everything between two accesses becomes a few numbers, so a warp crosses it in one step.

use warpclock_gpu::{Gpu, Pipe};
use warpclock_trace::isa::{Access, COUNTERS, Caching, MemoryOp, Op, Space, Transfer};
use warpclock_trace::stream::Region;
use warpclock_trace::{Instruction, Kernel};

/// The counter of an instruction that has none.
pub(super) const NO_COUNTER: u8 = COUNTERS as u8;
/// Sub-cores share one shared-memory pipe, which takes a wavefront each cycle.
const SHARED_SLOTS: u32 = 4;

/// What an access does to the caches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// Reads through the L1.
    Load(Caching),
    /// Writes through the L1.
    Store,
    /// Changes the line at its home in the L2.
    Atomic,
    /// A bulk copy, which passes the L1 by.
    Bulk(Transfer),
}

/// One instruction's accesses to one address space. Counts are kept by site.
#[derive(Debug, Clone, Copy)]
pub(super) struct Site {
    /// Its index in the kernel's code.
    pub instruction: u32,
    pub pc: u32,
    pub region: Region,
    pub effect: Effect,
    /// Sectors that the L2 is asked to fetch on a miss.
    pub prefetch_sectors: u8,
}

impl Site {
    /// Whether it counts towards the L1's hit rate, as in Nsight Compute.
    #[inline(always)]
    pub fn is_global_load(&self) -> bool {
        matches!(self.effect, Effect::Load(_)) && self.region == Region::Global
    }
}

/// What ends a step. Those from `Access` on take their turn among the SM's warps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(super) enum Action {
    /// The stretch ends.
    #[default]
    Next,
    Barrier,
    Arrive,
    Mbarrier,
    /// Closes a group of asynchronous copies.
    Commit,
    /// Waits until only `operand` groups remain.
    Drain,
    /// An access by the site `operand`.
    Access,
    /// An access by the site `operand` in global memory, and by the next in local memory.
    Generic,
    Bulk,
    Invalidate,
}

/// Instructions that touch no cache, then an action.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Step {
    /// Cycles before the first wait for memory.
    pub lead: u32,
    /// Cycles after it.
    pub delay: u32,
    /// Cycles of the sub-core's time.
    pub slots: u32,
    /// Bytes of operands that are of no interest.
    pub skip: u32,
    pub operand: u32,
    /// The counters waited for, among those that memory holds.
    pub wait: u8,
    /// The counter that the action holds. Asynchronous copies have the one after [`NO_COUNTER`].
    pub counter: u8,
    pub action: Action,
}

#[derive(Debug)]
pub(super) struct Program {
    pub sites: Vec<Site>,
    /// The first is an empty stretch, where warps start.
    pub steps: Vec<Step>,
    /// Each stretch's first step.
    pub starts: Vec<u32>,
    /// How many times warps execute the sites.
    pub requests: u64,
}

impl Program {
    pub fn new(kernel: &Kernel, gpu: &Gpu) -> Self {
        let mut program =
            Self { sites: Vec::new(), steps: vec![Step::default()], starts: Vec::new(), requests: 0 };
        let mut held = 0;
        let mut first_sites = Vec::with_capacity(kernel.code.len());
        for (index, instruction) in kernel.code.iter().enumerate() {
            let first = program.sites.len();
            first_sites.push(first as u32);
            program.add_sites(index as u32, instruction.pc, instruction.op, gpu);
            if program.sites.len() > first {
                held |= instruction.control.write.map_or(0, |counter| 1 << counter);
                program.requests = program.requests.saturating_add(instruction.executions);
            }
        }
        for stretch in &kernel.stretches {
            program.starts.push(program.steps.len() as u32);
            let code = kernel.code.iter().zip(first_sites.iter().copied());
            program.add_stretch(code.skip(stretch.first as usize).take(stretch.length as usize), held, gpu);
        }
        program
    }

    fn add_sites(&mut self, instruction: u32, pc: u32, op: Op, gpu: &Gpu) {
        let (regions, effect, prefetch_sectors): (&[Region], _, _) = match op {
            Op::Bulk(transfer) => (&[Region::Global], Effect::Bulk(transfer), 0),
            Op::Memory(MemoryOp { access, space, caching, prefetch_sectors, .. }) => (
                match space {
                    Space::Global => &[Region::Global],
                    Space::Local => &[Region::Local],
                    Space::Generic => &[Region::Global, Region::Local],
                    Space::Shared => &[],
                },
                match access {
                    Access::Load | Access::Copy => Effect::Load(caching),
                    Access::Store => Effect::Store,
                    Access::Atomic | Access::Reduce => Effect::Atomic,
                },
                prefetch_sectors,
            ),
            _ => return,
        };
        self.sites.extend(regions.iter().map(|&region| Site {
            instruction,
            pc,
            region,
            effect: match effect {
                Effect::Load(_) if gpu.l1.perfect => Effect::Load(Caching::Normal),
                Effect::Load(_) if gpu.l1.bypass && region == Region::Global => Effect::Load(Caching::Bypass),
                effect => effect,
            },
            prefetch_sectors,
        }));
    }

    /// `held` has the counters that accesses hold; other waits are settled here, within the stretch.
    fn add_stretch<'a>(&mut self, code: impl Iterator<Item = (&'a Instruction, u32)>, held: u8, gpu: &Gpu) {
        let (mut step, mut time, mut ready) = (Step::default(), 0u32, [0u32; COUNTERS]);
        for (instruction, site) in code {
            let control = instruction.control;
            let waited = (0..COUNTERS).filter(|counter| control.wait >> counter & 1 == 1);
            let issue = waited.map(|counter| ready[counter]).fold(time, u32::max);
            let (slots, latency) = cost(instruction, gpu);
            if let Some(counter) = control.write {
                ready[usize::from(counter)] = issue.saturating_add(latency);
            }
            let end = issue.saturating_add(control.stall.max(1).into());
            step.wait |= control.wait & held;
            *(if step.wait == 0 { &mut step.lead } else { &mut step.delay }) += end - time;
            step.slots = step.slots.saturating_add(slots);
            time = end;

            let (mut operand, mut counter) = (site, control.write.unwrap_or(NO_COUNTER));
            let action = match instruction.op {
                Op::Memory(MemoryOp { space: Space::Shared, .. })
                | Op::ClusterArrive
                | Op::ClusterWait
                | Op::Fence(_)
                | Op::Sleep => {
                    step.skip += 1;
                    continue;
                }
                Op::Memory(MemoryOp { space, access, .. }) => {
                    if access == Access::Copy {
                        counter = NO_COUNTER + 1;
                    }
                    if space == Space::Generic { Action::Generic } else { Action::Access }
                }
                Op::Bulk(_) => Action::Bulk,
                Op::Barrier { waits: true } => Action::Barrier,
                Op::Barrier { waits: false } => Action::Arrive,
                Op::Mbarrier | Op::AsyncStore => Action::Mbarrier,
                Op::InvalidateL1 => Action::Invalidate,
                Op::CopyCommit => Action::Commit,
                Op::CounterWait => {
                    operand = instruction.immediate;
                    Action::Drain
                }
                _ => continue,
            };
            self.steps.push(Step { action, operand, counter, ..std::mem::take(&mut step) });
        }
        self.steps.push(step);
    }
}

/// An instruction's share of its sub-core's time, and when its counter falls, if it has one.
fn cost(instruction: &Instruction, gpu: &Gpu) -> (u32, u32) {
    let timing = gpu.timing(&instruction.opcode, instruction.op);
    match instruction.op {
        Op::Constant => (1, gpu.fetch.constant_latency),
        Op::Texture => (1, gpu.l1.texture_latency),
        Op::Shuffle | Op::Memory(MemoryOp { space: Space::Shared, .. }) => {
            (SHARED_SLOTS / 2, gpu.l1.shared_latency)
        }
        // Other pipes work beside each other, so the issue port is what they share.
        _ if [Pipe::FP64, Pipe::TENSOR].contains(&timing.holds) || timing.described => {
            ((timing.interval as u32).max(1), timing.latency.unwrap_or(0))
        }
        _ => (1, timing.latency.unwrap_or(0)),
    }
}
