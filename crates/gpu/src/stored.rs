//! Descriptions that were stored whole, perhaps by a release that had fewer keys.
//!
//! A key is never removed. One that a stored description lacks comes from the preset that it is named
//! after, or else from that of its generation.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use super::Gpu;
use super::presets::generation_preset;

/// The keys of the first release, by section. A file without a base must give all of these.
const FIRST_KEYS: &[(&str, &str)] = &[
    ("launch", "kernel_ns block_interval block_latency"),
    (
        "sm",
        "count clock_mhz max_warps max_blocks registers scheduler branch_latency \
        convergence_latency barrier_latency barrier_interval exit_latency",
    ),
    (
        "pipes",
        "fp32_interval multiply_interval alu_interval fp64_interval fp64_latency special_interval \
        special_latency special_register_latency special_register_interval mma_macs_per_cycle \
        warpgroup_macs_per_cycle tensor_latency",
    ),
    (
        "fetch",
        "cache_kib miss_latency first_line_latency prefetch_lines line_interval far_line_interval \
        constant_latency constant_interval constant_miss_latency",
    ),
    (
        "l1",
        "size_kib carveouts_kib reserved_bytes ways latency shared_latency texture_latency \
        outstanding issue_interval shared_queue global_queue tag_interval fill_interval \
        store_latency lost_kib combine_window",
    ),
    ("tma", "latency interval mbarrier_latency"),
    ("interconnect", "gpcs latency sm_read_bytes sm_write_bytes gpc_read_bytes gpc_write_bytes merged_reads"),
    (
        "cluster",
        "max_size groups network latency hop_latency bytes_per_cycle receive_bytes_per_cycle \
        switch_bytes_per_cycle barrier_latency",
    ),
    (
        "l2",
        "size_mib clock_mhz partitions slices ways latency latency_spread sm_spread far_latency \
        slice_bytes fabric_bytes atomic_interval repeated_atomic_interval \
        repeated_write_interval fence_latency",
    ),
    (
        "dram",
        "bandwidth_gb_s latency_ns row_miss_ns row_open_ns refresh_ns read_efficiency \
        write_efficiency row_miss_sectors write_batch_sectors",
    ),
];

pub(super) fn required_keys() -> impl Iterator<Item = String> {
    let keys = |&(section, keys): &(&'static str, &'static str)| {
        keys.split_whitespace().map(move |key| format!("{section}.{key}"))
    };
    std::iter::once("architecture".into()).chain(FIRST_KEYS.iter().flat_map(keys))
}

/// The preset that supplies what a stored description lacks.
pub(super) fn nearest_preset(name: &str, architecture: u32) -> &str {
    if Gpu::preset_source(name).is_ok() { name } else { generation_preset(architecture) }
}

impl Gpu {
    /// Reads a description from within a stored result; for `#[serde(deserialize_with)]`.
    pub fn deserialize_stored<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Table::deserialize(deserializer)?;
        if let Ok(gpu) = Self::deserialize(stored.clone()) {
            return Ok(gpu);
        }
        let name = stored.get("name").and_then(Value::as_str).unwrap_or_default();
        let architecture = stored.get("architecture").and_then(Value::as_integer).unwrap_or_default();
        let preset = Self::preset(nearest_preset(name, architecture as u32)).map_err(Error::custom)?;
        let mut whole = Table::try_from(preset).map_err(Error::custom)?;
        for (key, value) in stored {
            match (whole.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(given)) => section.extend(given),
                (_, value) => drop(whole.insert(key, value)),
            }
        }
        Self::deserialize(whole).map_err(|error| Error::custom(error.message()))
    }
}
