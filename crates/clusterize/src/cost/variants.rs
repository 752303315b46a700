//! What each rewrite does to a launch's demands.

use super::model::{Block, Machine, Phase, Work};
use super::sample::{Profile, Shape, Use};
use crate::patterns::{Candidate, Pattern, Table};

const MOST_THREADS: u32 = 1024;
/// When a table does not fit whole, this share of the SM's memory is used, and the L1 keeps the rest.
const PARTIAL_SHARE: f64 = 0.85;
/// A remote atomic that is a compare-and-swap loop, against one that is not. No probe measures it, so it
/// is set high: a load and a swap, each with its answer, and retries.
const REMOTE_SWAP_LOOP: f64 = 8.0;
/// What a thread keeps for its neighbours when halos are shared.
const KEPT_BYTES: u64 = 16;

/// How a table lies in a cluster's shared memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// Each block has a part of it, rather than a copy.
    pub spread: bool,
    /// Elements in each block.
    pub slice: u64,
    pub bytes: u64,
}

/// The choices that a candidate leaves open.
#[derive(Debug, Clone, PartialEq)]
pub struct Scheme {
    pub size: u32,
    pub shrinks: bool,
    /// Threads are independent, so several of the original blocks can share one.
    pub packs: bool,
    /// One for each table.
    pub layouts: Vec<Layout>,
    pub bytes_per_thread: u64,
}

impl Scheme {
    /// Every way to apply `candidate` with clusters of `size`.
    pub fn all(candidate: &Candidate, size: u32, packs: bool, may_shrink: bool, room: u64) -> Vec<Self> {
        let (packs, layouts) = match &candidate.pattern {
            Pattern::Tables(tables) => (
                packs,
                [false, true].into_iter().filter_map(|spread| layouts(tables, size, room, spread)).collect(),
            ),
            _ => (false, vec![Vec::new()]),
        };
        let bytes_per_thread = if candidate.pattern == Pattern::Halo { KEPT_BYTES } else { 0 };
        let shrinking =
            [true, false].into_iter().filter(|&shrinks| !shrinks || (may_shrink && candidate.axis == 0));
        shrinking
            .flat_map(|shrinks| {
                layouts.iter().map(move |layouts| Self {
                    size,
                    shrinks,
                    packs,
                    layouts: layouts.clone(),
                    bytes_per_thread,
                })
            })
            .collect()
    }

    pub fn bytes(&self) -> u64 {
        self.layouts.iter().map(|layout| layout.bytes).sum()
    }

    /// The rewritten launch. `profile` gives the original's demands on any grid.
    pub fn work(
        &self,
        candidate: &Candidate,
        machine: &Machine,
        shape: &Shape,
        profile: &mut dyn FnMut(&Shape) -> Profile,
    ) -> Option<Work> {
        let (mut original, size) = (profile(shape), f64::from(self.size));
        let most = if self.packs { (MOST_THREADS / shape.threads()).max(1) } else { 1 };
        let shared_bytes =
            original.block.shared_bytes + self.bytes() + self.bytes_per_thread * u64::from(shape.threads());
        let mut block =
            Block { threads: shape.threads() * most, shared_bytes, cluster: self.size, ..original.block };
        let (resident, _) = machine.resident(block)?;
        let packed = f64::from(most).min((shape.blocks() / resident).ceil());
        block.threads = shape.threads() * packed as u32;
        let mut shape = shape.clone();
        if self.shrinks && shape.blocks() == shape.grid[0] as f64 && shape.blocks() > packed * resident {
            shape.grid[0] = (packed * resident) as i64;
            original = profile(&shape);
        }
        let mut work = Work {
            block,
            blocks: shape.blocks(),
            phases: original.phases.clone(),
            footprint: original.footprint,
        };
        let uses = |sites: &[usize]| -> Vec<Use> {
            sites.iter().filter_map(|id| original.uses.get(id).copied()).collect()
        };
        let Pattern::Tables(tables) = &candidate.pattern else {
            let passes: f64 = candidate.fenced.iter().filter_map(|id| original.passes.get(id)).sum();
            // The blocks of a cluster that the grid does not fill work alone.
            let extent = shape.grid[candidate.axis] as f64;
            let whole = (extent / size).floor() * size / extent;
            share(
                &candidate.pattern,
                &mut work,
                &uses(&candidate.sites[0]),
                passes * whole,
                whole * (size - 1.0) / size,
            );
            return Some(work);
        };
        work.blocks = ((shape.blocks() / size).ceil() * size).min(resident);
        let (per_block, rounds) =
            (shape.blocks() / work.blocks, (shape.blocks() / work.blocks / packed).ceil());
        let mut flush =
            Phase { light_barriers: f64::from(self.layouts.iter().any(|it| !it.spread)), ..Phase::default() };
        for ((table, layout), sites) in tables.iter().zip(&self.layouts).zip(&candidate.sites) {
            let updates = gather(&mut work.phases, &uses(sites), table, layout, size) * per_block * size;
            add_flush(&mut flush, table, layout, size, updates, machine.gpu.l2.slices.into());
        }
        flush.remote_trips = if flush.remote_bytes > 0.0 {
            (flush.instructions / f64::from(block.threads)).ceil()
        } else {
            0.0
        };
        work.phases[0].barriers += f64::from(!self.packs);
        // The blocks that one block stands for follow each other, and drift apart as waves do.
        work.phases.iter_mut().for_each(|phase| *phase = phase.scaled(per_block, rounds));
        let words = self.bytes() as f64 / 128.0;
        let spread = f64::from(self.layouts.iter().any(|layout| layout.spread));
        let clear = Phase {
            instructions: 4.0 * words,
            wavefronts: words,
            barriers: 1.0,
            cluster_barriers: 1.0 + spread,
            ..Phase::default()
        };
        work.phases.extend([clear, flush]);
        Some(work)
    }
}

/// All tables as private copies, or with the largest spread.
fn layouts(tables: &[Table], size: u32, room: u64, spread_last: bool) -> Option<Vec<Layout>> {
    let mut left = room;
    let layout = |(at, table): (usize, &Table)| {
        let spread = spread_last && at + 1 == tables.len();
        let mut slice =
            if spread { table.elements.div_ceil(size.into()).next_multiple_of(32) } else { table.elements };
        if spread && slice * table.element_bytes > left {
            slice = (left as f64 * PARTIAL_SHARE) as u64 / table.element_bytes / 1024 * 1024;
        }
        let bytes = (slice * table.element_bytes).next_multiple_of(16);
        left = left.checked_sub(bytes).filter(|_| slice > 0 && (!spread || table.elements >= 1024))?;
        Some(Layout { spread, slice, bytes })
    };
    tables.iter().enumerate().map(layout).collect()
}

/// Moves a block's atomics on a table into shared memory, and returns how many were moved.
fn gather(phases: &mut [Phase], uses: &[Use], table: &Table, layout: &Layout, size: f64) -> f64 {
    let covered =
        if layout.spread { (layout.slice as f64 * size / table.elements as f64).min(1.0) } else { 1.0 };
    let remote = if layout.spread { (size - 1.0) / size } else { 0.0 };
    for used in uses {
        let phase = &mut phases[used.phase];
        phase.atomic_sectors -= used.sectors * covered;
        phase.atomic_load -= used.atomic_load * covered;
        phase.wavefronts += (used.shared_wavefronts - used.sectors / 4.0).max(0.0) * covered;
        phase.remote_atomic_sectors +=
            used.sectors * covered * remote * if table.swaps { REMOTE_SWAP_LOOP } else { 1.0 };
        phase.instructions += used.warps * if layout.spread { 8.0 } else { 3.0 };
    }
    uses.iter().map(|used| used.bytes).sum::<f64>() * covered / table.element_bytes as f64
}

/// Adds a block's part of sending a table on, after its cluster has made `updates` at random places.
fn add_flush(flush: &mut Phase, table: &Table, layout: &Layout, size: f64, updates: f64, slices: f64) {
    let bytes = (layout.slice * table.element_bytes) as f64 / if layout.spread { 1.0 } else { size };
    let sectors = bytes / 32.0 * (1.0 - (-updates / (bytes * size / 32.0).max(1.0)).exp());
    let sectors = sectors.max(1.0 / size);
    flush.instructions += bytes / 128.0 * 10.0;
    flush.wavefronts += bytes / 128.0 * if layout.spread { 2.0 } else { 1.0 + size };
    flush.atomic_sectors += sectors;
    flush.atomic_load += sectors / (bytes * size / 128.0).clamp(1.0, slices);
    flush.remote_bytes += if layout.spread { 0.0 } else { bytes * (size - 1.0) };
}

/// Lets other blocks do the share `moved` of each use, with barriers on each of `passes`.
fn share(pattern: &Pattern, work: &mut Work, uses: &[Use], passes: f64, moved: f64) {
    let warps = f64::from(work.block.threads.div_ceil(32));
    for used in uses {
        let phase = &mut work.phases[used.phase];
        phase.remote_bytes += used.bytes * moved;
        phase.instructions += used.warps * 6.0;
        if *pattern == Pattern::Merge {
            phase.atomic_sectors -= used.sectors * moved;
            phase.atomic_load -= used.atomic_load * moved;
            phase.remote_trips += (used.warps / warps / f64::from(work.block.cluster)).ceil();
        } else {
            phase.read_sectors -= used.sectors * moved;
        }
    }
    let (full, light) = if *pattern == Pattern::Tile { (2.0, 0.0) } else { (1.0, 1.0) };
    let barriers =
        Phase { cluster_barriers: full * passes, light_barriers: light * passes, ..Phase::default() };
    work.phases
        .push(Phase { remote_trips: if *pattern == Pattern::Halo { passes } else { 0.0 }, ..barriers });
}

impl Profile {
    /// The original launch.
    pub fn work(&self, shape: &Shape) -> Work {
        Work {
            block: self.block,
            blocks: shape.blocks(),
            phases: self.phases.clone(),
            footprint: self.footprint,
        }
    }
}
