//! Estimates what a block does by running a few of its warps without their data.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::model::{Block, Phase};
use super::warp::{Context, Warp};
use crate::analysis::fact::{BLOCK, INPUT, ITEM, STATE, Space};
use crate::analysis::{Call, Kernel};
use crate::syntax::Storage;

/// The numbers of a launch.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub grid: [i64; 3],
    pub block: [i64; 3],
    /// By the names that [`Kernel::input`] gives.
    pub inputs: BTreeMap<String, i64>,
    pub registers: u32,
}

impl Shape {
    pub fn blocks(&self) -> f64 {
        self.grid.iter().map(|&extent| extent as f64).product()
    }

    pub fn threads(&self) -> u32 {
        self.block.iter().fold(1, |threads: u32, &extent| threads.saturating_mul(extent as u32))
    }
}

/// One block's executions of one access to global memory.
#[derive(Debug, Clone, Copy, Default)]
pub struct Use {
    pub phase: usize,
    pub warps: f64,
    pub bytes: f64,
    pub sectors: f64,
    /// For an atomic: its part of [`Phase::atomic_load`], and its cost if it went to shared memory.
    pub atomic_load: f64,
    pub shared_wavefronts: f64,
}

/// What an average block does.
#[derive(Debug, Clone)]
pub struct Profile {
    pub block: Block,
    pub phases: Vec<Phase>,
    /// By node id.
    pub uses: BTreeMap<usize, Use>,
    /// How often a warp passes each statement in braces, by node id.
    pub passes: FxHashMap<usize, f64>,
    pub footprint: Option<f64>,
}

impl Profile {
    pub fn sample(kernel: &Kernel, call: &Call, shape: &Shape, slices: u32) -> Self {
        let tree = &kernel.tree;
        let fixed =
            tree.variables.iter().filter(|it| it.storage == Storage::Shared).filter_map(|it| it.ty.bytes());
        let shared_bytes = fixed.chain(call.shared_bytes).fold(0, i64::saturating_add).max(0) as u64;
        let block = Block { threads: shape.threads(), shared_bytes, registers: shape.registers, cluster: 1 };
        let mut roots: Vec<_> = kernel
            .flow
            .accesses
            .iter()
            .map(|it| it.root)
            .filter(|it| it.space(tree) == Space::Global)
            .collect();
        roots.sort();
        roots.dedup();
        let footprint = roots.iter().map(|&root| kernel.bytes(root, call).map(|bytes| bytes as f64)).sum();
        let mut profile = Self {
            block,
            phases: vec![Phase::default()],
            uses: BTreeMap::new(),
            passes: FxHashMap::default(),
            footprint,
        };
        let mut phase_after = FxHashMap::default();
        // The first warp often has work of its own; two others stand for the rest.
        let warps = i64::from(block.threads.div_ceil(32));
        let rest = (warps - 1) as f64 / 2.0;
        for (warp, weight) in [(0, 1.0), ((warps + 2) / 3, rest), (warps - 1, rest)]
            .into_iter()
            .filter(|(_, weight)| *weight > 0.0)
        {
            for quarter in [1, 3] {
                Warp::sample(
                    Context {
                        kernel,
                        call,
                        shape,
                        slices: slices.into(),
                        profile: &mut profile,
                        phase_after: &mut phase_after,
                    },
                    warp,
                    quarter,
                    weight / 2.0,
                );
            }
        }
        profile.share_out_atomics(kernel, slices.into());
        profile
    }

    /// Atomics whose addresses are the same in every block meet in the slices that one block reaches.
    fn share_out_atomics(&mut self, kernel: &Kernel, slices: f64) {
        for (&id, used) in self.uses.iter_mut().filter(|(_, used)| used.atomic_load > 0.0) {
            if kernel.flow.sites[id].address_varies() & (BLOCK | ITEM | INPUT | STATE) == 0 {
                used.atomic_load =
                    used.atomic_load.max(used.sectors / (used.sectors / 4.0).clamp(1.0, slices));
            }
            self.phases[used.phase].atomic_load += used.atomic_load;
        }
    }
}
