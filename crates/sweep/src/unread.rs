//! The keys that a trace gives the simulator no cause to read. Points that differ only in those are *twins*, and
//! one of them is simulated.

use std::collections::HashMap;
use std::path::Path;

use super::plan::Sweep;
use warpclock_base::{Error, Progress, Result};
use warpclock_trace::isa::{Access, MemoryOp, Op, Space, Transfer, Unit};
use warpclock_trace::{Command, Trace};

/// Something that a trace has.
#[derive(Debug, Clone, Copy)]
enum Use {
    Op(Op),
    Cluster,
    Copy,
}

/// The starts of some keys, and what alone reads them.
type Rule = (&'static [&'static str], fn(Use) -> bool);

const RULES: &[Rule] = &[
    (&["link."], |it| matches!(it, Use::Copy)),
    (&["pipes.fp64_interval", "pipes.fp64_latency"], |it| {
        matches!(it, Use::Op(Op::Compute(Unit::Fp64) | Op::Mma { .. } | Op::WarpgroupMma { .. }))
    }),
    (&["pipes.special_interval", "pipes.special_latency"], |it| {
        matches!(it, Use::Op(Op::Compute(Unit::Special)))
    }),
    (&["pipes.mma_"], |it| matches!(it, Use::Op(Op::Mma { .. }))),
    (&["pipes.warpgroup_macs_per_cycle", "pipes.tensor_latency", "pipes.product_"], |it| {
        matches!(it, Use::Op(Op::WarpgroupMma { .. }))
    }),
    (
        &[
            "pipes.fp32_sum_rate",
            "pipes.tf32_rate",
            "pipes.fp8_rate",
            "pipes.fp4_rate",
            "pipes.int8_rate",
            "pipes.int4_rate",
            "pipes.binary_rate",
            "pipes.fp64_macs_per_cycle",
        ],
        |it| matches!(it, Use::Op(Op::Mma { .. } | Op::WarpgroupMma { .. })),
    ),
    (&["l1.texture_"], |it| matches!(it, Use::Op(Op::Texture))),
    (&["l1.shuffle_latency"], |it| matches!(it, Use::Op(Op::Shuffle))),
    (&["tma."], |it| matches!(it, Use::Op(Op::Bulk(_) | Op::Mbarrier | Op::AsyncStore))),
    (&["l2.fence_latency", "sm.fence_window"], |it| {
        matches!(it, Use::Op(Op::Fence(_) | Op::ClusterArrive | Op::ClusterWait))
    }),
    (&["l2.atomic_interval", "l2.repeated_atomic_interval"], |it| match it {
        Use::Op(Op::Memory(MemoryOp { access: Access::Atomic | Access::Reduce, space, .. })) => {
            space != Space::Shared
        }
        other => matches!(other, Use::Op(Op::Bulk(Transfer::Reduce))),
    }),
    (
        &[
            "cluster.network",
            "cluster.latency",
            "cluster.hop_latency",
            "cluster.barrier_latency",
            "cluster.bytes_per_cycle",
            "cluster.receive_bytes_per_cycle",
            "cluster.switch_bytes_per_cycle",
            "cluster.flit_bytes",
            "cluster.request_bytes",
            "cluster.atomic_bytes",
        ],
        |it| {
            matches!(
                it,
                Use::Cluster
                    | Use::Op(
                        Op::ClusterArrive | Op::ClusterWait | Op::AsyncStore | Op::Bulk(_) | Op::Mbarrier
                    )
            )
        },
    ),
];

/// Those of `keys` that neither the launches with the indices `chosen` nor the copies of `trace` read.
pub fn unread_keys<'a>(
    trace: &dyn Trace,
    chosen: &[usize],
    keys: impl IntoIterator<Item = &'a str>,
    progress: &Progress,
) -> Result<Vec<&'a str>> {
    let rule = |key: &str| RULES.iter().find(|(starts, _)| starts.iter().any(|start| key.starts_with(start)));
    let mut unread = Vec::from_iter(keys.into_iter().filter_map(|key| Some((key, rule(key)?.1))));
    if trace.commands().iter().any(|command| !matches!(command, Command::Launch(_))) {
        unread.retain(|(_, reads)| !reads(Use::Copy));
    }
    for &index in chosen {
        if unread.is_empty() {
            break;
        }
        if progress.stopped() {
            return Err(Error::Interrupted);
        }
        let kernel = trace.kernel(index)?;
        let cluster = (kernel.launch.cluster_size() > 1).then_some(Use::Cluster);
        let uses = || kernel.code.iter().map(|instruction| Use::Op(instruction.op)).chain(cluster);
        unread.retain(|(_, reads)| !uses().any(reads));
    }
    Ok(unread.into_iter().map(|(key, _)| key).collect())
}

impl Sweep {
    /// Sorts `points`, which have one trace and GPU, into sets of twins. Those that have none are left out.
    pub(super) fn twins(&self, points: &[usize], store: &Path, progress: &Progress) -> Vec<Vec<usize>> {
        let Some(&first) = points.first().filter(|_| !self.plan.timings && !self.plan.model) else {
            return Vec::new();
        };
        let (subject, varied) =
            (self.subject(first), self.plan.axes.iter().filter(|axis| axis.values.len() > 1));
        // An `opcode` key can put any instruction on any pipe.
        let moves_opcodes = subject.gpu.settings().iter().any(|setting| setting.0.starts_with("opcode."));
        let keys =
            varied.map(|axis| axis.key.as_str()).filter(|key| !(moves_opcodes && key.starts_with("pipes.")));
        let find = || {
            let trace = subject.open(store)?;
            unread_keys(&*trace, &self.design(first)?.1.choose(&*trace)?, keys, progress)
        };
        // A trace that cannot be read fails in each of its points.
        let unread = find().unwrap_or_default();
        let mut sets = HashMap::<Vec<&str>, Vec<usize>>::new();
        // A researcher's mechanism may read any key.
        let is_built_in =
            |&&point: &&usize| self.design(point).is_ok_and(|(gpu, _)| !gpu.has_outside_mechanism());
        for &point in points.iter().filter(|_| !unread.is_empty()).filter(is_built_in) {
            let read = self.settings(point).filter(|(axis, _)| !unread.contains(&axis.key.as_str()));
            sets.entry(read.map(|(_, value)| value).collect()).or_default().push(point);
        }
        sets.into_values().filter(|set| set.len() > 1).collect()
    }
}
