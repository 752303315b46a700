//! The units that can be busy, in words and by the keys that size them.

/// A part of the GPU whose time can set a kernel's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unit {
    /// Its name in results.
    pub name: &'static str,
    /// What it is.
    pub meaning: &'static str,
    /// The keys that size it.
    pub keys: &'static str,
}

const UNITS: &[(&str, &str, &str)] = &[
    (
        "latency",
        "the warps' own chains of dependences, wave after wave",
        "sm.count, sm.max_warps and the latencies",
    ),
    ("issue", "the schedulers' issue slots", "sm.count"),
    ("fma", "the FP32 and integer multiply-add pipes", "pipes.fp32_interval, pipes.multiply_interval"),
    ("fp32", "the FP32 pipe", "pipes.fp32_interval"),
    ("multiply", "the pipe for integer multiply-adds and packed FP16", "pipes.multiply_interval"),
    ("half", "the packed FP16 pipe", "pipes.multiply_interval"),
    ("special register", "the port that reads special registers", "pipes.special_register_interval"),
    ("constant", "the port of the constant cache", "fetch.constant_interval"),
    ("alu", "the integer and logic pipe", "pipes.alu_interval"),
    ("fp64", "the double-precision pipe", "pipes.fp64_interval"),
    ("special", "the pipe for transcendentals and conversions", "pipes.special_interval"),
    ("tensor", "the tensor cores", "pipes.mma_macs_per_cycle, pipes.warpgroup_macs_per_cycle"),
    ("added pipe", "a pipe that the description adds", "opcode.NAME.pipe, opcode.NAME.interval"),
    ("l1", "the tags and banks of the L1 and shared memory", "l1.wavefront_interval, l1.tag_interval"),
    ("miss queue", "the L1's MSHRs, which hold its misses in flight", "l1.outstanding"),
    ("barriers", "the unit that counts arrivals at barriers", "sm.barrier_interval"),
    ("sm port", "each SM's link to the L2", "interconnect.sm_read_bytes, interconnect.sm_write_bytes"),
    (
        "gpc port",
        "the link to the L2 that a GPC's SMs share",
        "interconnect.gpc_read_bytes, interconnect.gpc_write_bytes",
    ),
    (
        "cluster network",
        "the network between a cluster's SMs",
        "cluster.bytes_per_cycle, cluster.switch_bytes_per_cycle",
    ),
    ("l2", "the L2's slices", "l2.slices, l2.slice_bytes"),
    ("l2 fabric", "the link between the L2's two partitions", "l2.fabric_bytes"),
    ("dram", "DRAM's bus", "dram.bandwidth_gb_s"),
    ("dispatch", "the handing out of blocks to SMs", "launch.block_interval, launch.block_latency"),
    ("hot line", "writes and atomics to one line, which go one at a time", "l2.repeated_write_interval"),
];

impl Unit {
    /// The unit with this name, in which `_` may stand for a space.
    pub fn named(name: &str) -> Option<Self> {
        let &(name, meaning, keys) = UNITS.iter().find(|unit| unit.0 == name.replace('_', " "))?;
        Some(Self { name, meaning, keys })
    }
}
