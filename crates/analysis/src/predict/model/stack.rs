//! The CPI stack of another design: each simulated part, scaled as the model's own account of it.

use super::corrections::Corrections;
use super::waves::Waves;
use warpclock_sim::results::CpiStack;

/// Parts smaller than this share of the time are too rough to scale by.
const ROUGH: f64 = 0.03;
/// The units whose queues are `com_struct`.
const COMPUTE_UNITS: [&str; 6] = ["issue", "fma", "alu", "fp64", "special", "tensor"];

/// The model's account of a kernel's active cycles.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Causes {
    pub cycles: f64,
    pub bottleneck: &'static str,
    /// Blocks' latency inside the SM and outside it.
    inside: f64,
    outside: f64,
    /// Queueing for execution units, for the L1, and for the memory system.
    compute_queues: f64,
    l1_queues: f64,
    memory_queues: f64,
    /// The share of the sub-cores' time in which they have a warp.
    occupied: f64,
}

impl Causes {
    pub fn of(waves: &Waves, corrections: Corrections) -> Self {
        let mut causes = Self::default();
        let mut limits = [("latency", 0.0), ("", 0.0), ("", 0.0), ("", 0.0)];
        for (wave, [alone, on_sm, all]) in waves.times(corrections) {
            let outside = alone * (wave.memory_latency / wave.latency.max(1.0)).clamp(0.0, 1.0);
            causes.inside += alone - outside;
            causes.outside += outside;
            let is_compute = COMPUTE_UNITS.contains(&wave.loads[0].unit);
            *if is_compute { &mut causes.compute_queues } else { &mut causes.l1_queues } += on_sm - alone;
            causes.memory_queues += all - on_sm;
            causes.occupied += wave.occupied * all;
            causes.cycles += all;
            limits[0].1 += alone;
            for (limit, load) in limits[1..].iter_mut().zip(wave.loads) {
                *limit = (
                    if limit.0.is_empty() { load.unit } else { limit.0 },
                    limit.1 + wave.count * load.cycles,
                );
            }
        }
        causes.cycles = waves.whole(causes.cycles, corrections);
        causes.occupied /= causes.cycles;
        let whole = [("dispatch", waves.dispatch), ("hot line", corrections.hot_line * waves.hot_line)];
        // Of near equals the first is named, since the limit on dispatch includes a block's latency.
        let longest = limits
            .into_iter()
            .chain(whole)
            .reduce(|most, next| if next.1 > 1.05 * most.1 { next } else { most });
        Self { bottleneck: longest.map_or("", |limit| limit.0), ..causes }
    }
}

/// The stack of `active` cycles, `base` of them issuing, without the launch. `old` is the simulated one.
pub(super) fn scale(old: &CpiStack, before: &Causes, after: &Causes, base: f64, active: f64) -> CpiStack {
    let rough = ROUGH * before.cycles.min(after.cycles);
    let ratio = |part: fn(&Causes) -> f64| (part(after).max(0.0) + rough) / (part(before).max(0.0) + rough);
    let inside = ratio(|causes| causes.inside);
    let mut stack = CpiStack {
        base,
        mem_data: old.mem_data * ratio(|causes| causes.outside + causes.memory_queues + causes.l1_queues),
        mem_struct: old.mem_struct * ratio(|causes| causes.l1_queues + causes.memory_queues),
        com_data: old.com_data * inside,
        com_struct: old.com_struct * ratio(|causes| causes.compute_queues),
        control: old.control * inside,
        // Warps wait at barriers for whatever holds up the others.
        sync: old.sync * ratio(|causes| causes.cycles),
        ..CpiStack::default()
    };
    let old_active: f64 = old.parts().iter().map(|part| part.1).sum::<f64>() - old.launch;
    let occupied = (1.0 - old.idle / old_active.max(1.0)) * after.occupied / before.occupied.max(1e-9);
    let stalled = (occupied.min(1.0) * active - base).max(0.0);
    let CpiStack { mem_data, mem_struct, com_data, com_struct, control, sync, .. } = &mut stack;
    let stalls = [mem_data, mem_struct, com_data, com_struct, control, sync];
    let sum: f64 = stalls.iter().map(|stall| **stall).sum();
    let stalled = if sum > 0.0 { stalled } else { 0.0 };
    stalls.into_iter().for_each(|stall| *stall *= stalled / sum.max(1e-9));
    CpiStack { idle: (active - base - stalled).max(0.0), ..stack }
}
