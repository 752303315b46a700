//! The resources that can be relaxed: the keys that do it, and the signs that it may help.

use serde_json::{Map, Value};

use super::signs::Signs;
use warpclock_gpu::{Gpu, Limit};
use warpclock_trace::stream::LINE_BYTES;

/// One thing that can limit a kernel.
pub(super) struct Resource {
    pub name: &'static str,
    /// The keys that relax it when they are doubled, and those that do when they are halved. A `*` stands for
    /// any text.
    doubled: &'static str,
    halved: &'static str,
    /// Roughly the share of a launch's active time in which it may matter. It only orders the trials.
    pub promise: fn(&Signs) -> f64,
}

const fn rate(name: &'static str, doubled: &'static str, promise: fn(&Signs) -> f64) -> Resource {
    Resource { name, doubled, halved: "", promise }
}

const fn time(name: &'static str, halved: &'static str, promise: fn(&Signs) -> f64) -> Resource {
    Resource { name, doubled: "", halved, promise }
}

pub(super) const RESOURCES: &[Resource] = &[
    time("launch overhead", "launch.kernel_ns", |s| s.launch.cpi_stack.launch / s.launch.active_cycles()),
    time("block dispatch", "launch.block_interval launch.block_latency launch.warp_interval", |s| {
        let keys = &s.gpu.launch;
        (s.blocks * keys.block_interval).max(s.waves().ceil() * f64::from(keys.block_latency))
            / s.launch.active_cycles()
    }),
    // More SMs bring more of most resources, so they are tried only for what nothing else cures.
    rate("number of SMs", "sm.count", |s| {
        let tail = s.launch.cpi_stack.idle / s.launch.active_cycles();
        let pipes =
            s.launch.pipes.keys().filter(|name| *name != "fp32").map(|name| s.pipe(name)).fold(0.0, f64::max);
        let issue = Some(s.stall(s.launch.cpi_stack.base)).filter(|&issue| issue > pipes.max(0.6));
        let is_cure = s.blocks > f64::from(s.gpu.sm.count);
        issue.or((tail > 0.3 && s.waves() > 1.0).then_some(2.0 * tail)).filter(|_| is_cure).unwrap_or(0.0)
    }),
    rate("warp slots", "sm.max_warps sm.max_blocks sm.registers", |s| {
        s.crowded_by(&[Limit::Warps, Limit::Blocks])
    }),
    rate("registers", "sm.registers", |s| s.crowded_by(&[Limit::Registers])),
    rate("L1 and shared memory size", "l1.size_kib", |s| {
        let l1 = &s.launch.l1;
        let missed = 1.0
            - (l1.load_hits + l1.local_load_hits) as f64
                / (l1.load_sectors + l1.local_load_sectors).max(1) as f64;
        let again = 1.0 - s.launch.dram.read_sectors as f64 / s.launch.l2.read_sectors.max(1) as f64;
        s.crowded_by(&[Limit::SharedMemory]).max(s.outside() * missed.min(again) * 0.7)
    }),
    time("FP32 rate", "pipes.fp32_interval", |s| s.pipe("fp32").max(s.pipe("multiply") * 0.9)),
    time("integer and FP16 multiply rate", "pipes.multiply_interval", |s| s.pipe("multiply")),
    time("ALU rate", "pipes.alu_interval", |s| s.pipe("alu")),
    time("FP64 rate", "pipes.fp64_interval", |s| s.pipe("fp64")),
    time("special function rate", "pipes.special_interval", |s| s.pipe("special")),
    rate("tensor core rate", "pipes.*macs_per_cycle", |s| s.pipe("tensor")),
    time("arithmetic latency", "pipes.fixed_latency", |s| s.waits_for(&["fp32", "multiply", "alu", "half"])),
    time("FP64 latency", "pipes.fp64_latency", |s| s.waits_for(&["fp64"])),
    time("special function latency", "pipes.special_latency", |s| s.waits_for(&["special"])),
    time("tensor core latency", "pipes.mma_latency pipes.tensor_latency", |s| s.waits_for(&["tensor"])),
    time("special registers", "pipes.special_register_*", |s| {
        s.waits_for(&["special_register"]).max(s.pipe("special_register"))
    }),
    time("described opcodes", "opcode.*.interval opcode.*.latency", |s| {
        s.stall(s.launch.cpi_stack.com_data + s.launch.cpi_stack.com_struct)
    }),
    time("branches", "sm.branch_latency sm.convergence_latency", |s| {
        s.state(s.launch.warp_states.branch_resolving)
    }),
    time("instruction fetch", "fetch.miss_latency fetch.first_line_latency fetch.*line_interval", |s| {
        s.state(s.launch.warp_states.no_instruction)
    }),
    time("constant cache", "fetch.constant_*", |s| {
        s.stall(s.launch.memory_stalls.constant).max(s.pipe("constant"))
    }),
    // Most waiting at a barrier is for other warps, and not for the barrier.
    time("barriers", "sm.barrier_* cluster.barrier_latency", |s| 0.5 * s.stall(s.launch.cpi_stack.sync)),
    time("fences", "l2.fence_latency", |s| 2.0 * s.state(s.launch.warp_states.membar)),
    time("shared memory latency", "l1.shared_latency l1.shuffle_latency l1.conflict_latency", |s| {
        s.stall(s.launch.memory_stalls.shared)
    }),
    time("L1 latency", "l1.latency l1.texture_latency l1.store_latency", |s| {
        s.stall(s.launch.memory_stalls.l1)
    }),
    time("L1 and shared memory bandwidth", "l1.*_interval", |s| {
        let issued = s.launch.pipes.get("memory").map_or(0, |used| used.instructions) as f64
            / s.launch.warp_instructions.max(1) as f64;
        let port = s.stall(s.launch.cpi_stack.base) * issued * f64::from(s.gpu.l1.issue_interval);
        s.in_use(s.peak.l1).max(port).max(0.7 * s.stall(s.launch.cpi_stack.mem_struct))
    }),
    rate("MSHRs", "l1.outstanding", |s| {
        // By Little's law, if a miss is of half a line.
        let (l2, latency) = (&s.launch.l2, s.launch.miss_latency.mean);
        let lines = (l2.read_sectors + l2.write_sectors) as f64 * 64.0 / LINE_BYTES as f64;
        let held = s.in_use(lines * latency / s.launch.active_cycles() / f64::from(s.gpu.sm.count));
        s.outside().min(held / f64::from(s.gpu.l1.outstanding)) * 0.6
    }),
    time("bulk copies and mbarriers", "tma.*", |s| {
        let is_asynchronous =
            s.launch.warp_states.gmma > 0 || s.launch.l2.read_sectors > 2 * s.launch.l1.load_sectors;
        if is_asynchronous { 0.4 * s.state(s.launch.warp_states.long_scoreboard) } else { 0.0 }
    }),
    time("cluster network latency", "cluster.latency cluster.hop_latency", |s| {
        if s.launch.cluster_network.messages > 0 { s.stall(s.launch.memory_stalls.shared) } else { 0.0 }
    }),
    rate("cluster network bandwidth", "cluster.*bytes_per_cycle", |s| {
        let waits =
            s.stall(s.launch.memory_stalls.shared + s.launch.cpi_stack.mem_struct + s.launch.cpi_stack.sync);
        waits.min(8.0 * s.in_use(s.peak.cluster_network))
    }),
    rate("interconnect bandwidth", "interconnect.*_read_bytes interconnect.*_write_bytes", |s| {
        s.queued(s.in_use(s.peak.sm_port).max(s.peak.gpc_port), s.outside())
    }),
    time("L2 latency", "interconnect.latency l2.latency l2.*_spread l2.far_latency", |s| {
        let busiest = s.peak.dram.max(s.peak.gpc_port).max(s.peak.l2).max(s.peak.l2_fabric);
        s.stall(s.launch.memory_stalls.l2 + 0.5 * s.launch.memory_stalls.dram) * (1.0 - busiest)
    }),
    rate("L2 bandwidth", "l2.slice_bytes l2.fabric_bytes", |s| {
        s.queued(s.peak.l2.max(s.peak.l2_fabric), s.outside())
    }),
    time("L2 atomics and repeated writes", "l2.*atomic_interval l2.repeated_write_interval", |s| {
        let l2 = &s.launch.l2;
        let share = (l2.atomic_sectors as f64 + 0.2 * l2.write_sectors as f64) / l2.total().max(1) as f64;
        (4.0 * share).min(1.0) * s.outside().max(s.launch.cpi_stack.idle / s.launch.active_cycles())
    }),
    rate("L2 size", "l2.size_mib", |s| {
        let moved_mib = (s.launch.dram.read_sectors + s.launch.dram.write_sectors) as f64 / 32_768.0;
        if moved_mib > s.gpu.l2.size_mib / 4.0 {
            0.6 * s.peak.dram.max(s.stall(s.launch.memory_stalls.dram))
        } else {
            0.0
        }
    }),
    time("DRAM latency", "dram.latency_ns dram.row_miss_ns", |s| {
        s.stall(s.launch.memory_stalls.dram) * (1.0 - s.peak.dram)
    }),
    Resource {
        name: "DRAM bandwidth",
        doubled: "dram.bandwidth_gb_s",
        halved: "dram.trrd_ns dram.tfaw_ns",
        promise: |s| s.queued(s.peak.dram, s.outside()),
    },
];

impl Resource {
    /// The settings that make it twice as good on `gpu`, whose `keys` are given. Keys at their limit are left out.
    pub fn settings(&self, gpu: &Gpu, keys: &Map<String, Value>) -> Vec<(String, String)> {
        let is_among = |key: &str, patterns: &str| {
            patterns.split_whitespace().any(|pattern| match pattern.split_once('*') {
                Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
                None => key == pattern,
            })
        };
        let relaxed = |(key, value): (&String, &Value)| {
            let factor =
                [(self.doubled, 2.0), (self.halved, 0.5)].into_iter().find(|kind| is_among(key, kind.0))?.1;
            let old = value.as_f64()?;
            let new = if value.is_f64() { old * factor } else { (old * factor).ceil() };
            (new != old && gpu.clone().set(key, &new.to_string()).is_ok())
                .then(|| (key.clone(), new.to_string()))
        };
        keys.iter().filter_map(relaxed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpclock_sim::origin::hardware_keys;

    #[test]
    fn every_resource_can_be_relaxed_on_some_gpu_and_all_its_keys_exist() {
        let mut gpu = Gpu::preset("a100").unwrap();
        gpu.set_all([("opcode.FFMA.interval", "4"), ("opcode.FFMA.latency", "8")]).unwrap();
        let keys = hardware_keys(&gpu);
        for Resource { name, doubled, halved, promise } in RESOURCES {
            for pattern in doubled.split_whitespace().chain(halved.split_whitespace()) {
                let alone = Resource { name, doubled: pattern, halved: "", promise: *promise };
                assert!(!alone.settings(&gpu, &keys).is_empty(), "{name}: {pattern}");
            }
        }
    }
}
