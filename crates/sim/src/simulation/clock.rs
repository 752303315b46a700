//! The one place where the SM clock is decided.

use super::group::{self, Host};
use super::machine::Machine;
use super::order::Step;
use super::timeline::Timeline;
use crate::energy::{Counts, Governor};
use warpclock_base::Result;
use warpclock_gpu::layout::SUB_CORES;
use warpclock_gpu::{Gpu, Pipe};
use warpclock_trace::Kernel;
use warpclock_trace::isa::Op;

/// The share of the whole GPU's tensor peak that `kernels` reach together. The clock is needed before they
/// run, so their time is taken to be that of their products or of their issue, with the launch overhead and
/// as much again for their first loads and last stores.
pub fn tensor_load(gpu: &Gpu, kernels: &[&Kernel]) -> f64 {
    let code = kernels.iter().flat_map(|kernel| &kernel.code);
    let products = code.filter(|it| matches!(it.op, Op::Mma { .. } | Op::WarpgroupMma { .. }));
    let timed = products.map(|it| (it.executions as f64, gpu.timing(&it.opcode, it.op)));
    let busy: f64 =
        timed.filter(|it| it.1.holds == Pipe::TENSOR).map(|(count, timing)| count * timing.interval).sum();
    let sum = |count: fn(&Kernel) -> u64| kernels.iter().map(|kernel| count(kernel) as f64).sum::<f64>();
    let (all, blocks) = (f64::from(gpu.sm.count), sum(|kernel| kernel.launch.blocks));
    let work =
        busy.max(sum(|kernel| kernel.launch.warp_instructions)) / SUB_CORES as f64 / blocks.clamp(1.0, all);
    let cycles = work + 2.0 * gpu.launch_cycles();
    busy / SUB_CORES as f64 / all / cycles.max(1.0)
}

/// The clock, in MHz, at which `kernels` run when they start together on an idle GPU. Any that join them
/// before it is idle again share it. It must depend on nothing else, since segments run in any order.
pub(super) fn choose(gpu: &Gpu, kernels: &[&Kernel], ceiling_mhz: Option<f64>) -> f64 {
    gpu.clock_under(tensor_load(gpu, kernels)).min(ceiling_mhz.unwrap_or(f64::INFINITY))
}

/// As [`group::run`], with each kernel's energy. Power is known only afterwards, so a group that has
/// passed the limit runs again at a lower clock.
pub(super) fn run_within_limit(
    machine: &mut Machine,
    steps: &[Step],
    first: usize,
    host: &mut impl Host,
) -> (Timeline, Result<()>) {
    let mut governor = Governor::default();
    loop {
        let (mut timeline, outcome) = group::run(machine, steps, first, host);
        let watts = charge(machine.gpu(), &mut timeline);
        let fastest = timeline.kernels.iter().map(|kernel| kernel.clock_mhz).fold(0.0, f64::max);
        machine.ceiling_mhz =
            outcome.is_ok().then(|| governor.lower(machine.gpu(), fastest, watts)).flatten();
        if machine.ceiling_mhz.is_none() {
            return (timeline, outcome);
        }
        if let Err(error) = host.again(machine) {
            machine.ceiling_mhz = None;
            return (Timeline::default(), Err(error));
        }
    }
}

/// Gives each kernel its energy, and returns the mean power while any ran. Kernels that overlap share the
/// board's own power, in proportion to their cycles.
fn charge(gpu: &Gpu, timeline: &mut Timeline) -> f64 {
    let cycles: f64 = timeline.kernels.iter().map(|kernel| kernel.cycles as f64).sum();
    let share = (timeline.cycles as f64 / cycles.max(1.0)).clamp(f64::MIN_POSITIVE, 1.0);
    let (mut microjoules, mut microseconds) = (0.0, 0.0);
    for kernel in &mut timeline.kernels {
        let alone = Counts::of(kernel);
        let counts = Counts { cycles: alone.cycles * share, active_sms: alone.active_sms / share, ..alone };
        kernel.energy_uj = counts.energy(gpu);
        kernel.watts = kernel.energy_uj.watts(kernel.duration_ns);
        (microjoules, microseconds) =
            (microjoules + kernel.energy_uj.total(), microseconds + counts.microseconds());
    }
    if microseconds > 0.0 { microjoules / microseconds } else { 0.0 }
}
