//! Gathers from the partitions what a kernel did, or why it cannot end.

use super::machine::Exit;
use crate::energy;
use crate::model::accounting::account;
use crate::model::job::Job;
use crate::model::sm::Sm;
use crate::model::tally::{Latencies, Tally};
use crate::model::uncore::Uncore;
use crate::results::KernelResult;
use warpclock_base::Error;
use warpclock_engine::Engine;

/// The warps that a deadlock report names.
const REPORTED_WARPS: usize = 24;

/// A kernel's result, but for its place in the application.
pub(super) fn collect(engine: &Engine<Sm, Uncore>, job: &Job, exit: Exit) -> KernelResult {
    let (gpu, launch) = (&job.gpu, &job.program.kernel.launch);
    let mut tally = Tally::default();
    engine.each_local(|local| tally.absorb(local.take(job.slot)));
    let mut result = KernelResult {
        name: launch.name.clone(),
        grid: launch.grid,
        block: launch.block,
        cluster_size: launch.cluster_size(),
        cycles: exit.end - exit.start,
        warp_instructions: launch.warp_instructions,
        thread_instructions: launch.thread_instructions,
        blocks_per_sm: job.occupancy.blocks,
        occupancy_limit: job.occupancy.limit,
        occupancy: (tally.warp_cycles as f64 / tally.sm_cycles.max(1) as f64 / f64::from(gpu.sm.max_warps))
            .min(1.0),
        active_sms: tally.sm_cycles as f64 / (exit.end - exit.start).max(1) as f64,
        tensor_operations: energy::tensor_operations(&job.program.kernel.code),
        texture_fetches: energy::texture_fetches(&job.program.kernel.code),
        carveout_kib: job.occupancy.carveout_kib,
        l1: tally.l1,
        miss_latency: std::mem::take(&mut tally.miss_latency).summary(job.detail),
        slack_offset: tally.slack_offset,
        timed_out_waits: tally.timed_out_waits,
        counters: exit.counters,
        blocks: exit.dispatched.spans,
        ..KernelResult::default()
    };
    let mut cluster_latency = Latencies::default();
    engine.each_back(|partition| match partition {
        Uncore::Slices(group) => {
            let (l2, dram, timeline) = group.finish(job.slot, &mut result.counters);
            result.l2 += l2;
            result.dram += dram;
            tally.timeline.absorb(timeline);
        }
        Uncore::Gpc(gpc) => {
            let (traffic, latencies) = gpc.finish(job.slot);
            result.cluster_network += traffic;
            cluster_latency.absorb(latencies);
        }
        Uncore::Dispatcher(_) => {}
    });
    result.cluster_latency = cluster_latency.summary(job.detail);
    result.activity = tally.timeline.activity(job.window);
    account(&mut result, &job.program, &tally, gpu, exit.end - exit.blocks_end);
    result
}

/// Why the kernels that are `running` have not ended, though nothing more can happen.
pub(super) fn fault<'a>(engine: &Engine<Sm, Uncore>, running: impl Iterator<Item = &'a Job>) -> Error {
    let (mut error, mut stuck) = (None, Vec::new());
    engine.each_front(|sm| error = error.take().or_else(|| sm.error()));
    if let Some(error) = error {
        return error;
    }
    engine.each_front(|sm| stuck.extend(sm.stuck()));
    let count = stuck.len();
    if count > REPORTED_WARPS {
        stuck.truncate(REPORTED_WARPS);
        stuck.push(format!("and {} more", count - REPORTED_WARPS));
    }
    let earliest = running.min_by_key(|job| job.start).expect("a kernel is running");
    let kernel = &earliest.program.kernel;
    let (path, name, lines) = (kernel.path.display(), &kernel.launch.name, stuck.join("\n  "));
    Error::Deadlock(format!("{path}: deadlock in kernel {name}; these waits can never complete:\n  {lines}"))
}
