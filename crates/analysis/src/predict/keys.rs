//! A GPU as keys and values, which is how a calibration stores it, so that it outlives new keys.

use serde_json::Value;

use warpclock_gpu::Gpu;

/// For each section, the keys that the model follows.
const MODELLED: [(&str, &str); 9] = [
    ("launch", "kernel_ns block_interval block_latency"),
    (
        "sm",
        "count clock_mhz max_warps max_blocks registers branch_latency barrier_latency barrier_interval exit_latency",
    ),
    (
        "pipes",
        "fp32_interval multiply_interval alu_interval fp64_interval special_interval special_latency \
         mma_macs_per_cycle warpgroup_macs_per_cycle tensor_latency",
    ),
    ("fetch", "constant_latency"),
    (
        "l1",
        "size_kib carveouts_kib reserved_bytes lost_kib latency shared_latency outstanding issue_interval \
         tag_interval fill_interval",
    ),
    ("interconnect", "gpcs latency sm_read_bytes sm_write_bytes gpc_read_bytes gpc_write_bytes"),
    ("cluster", "max_size groups bytes_per_cycle switch_bytes_per_cycle"),
    (
        "l2",
        "size_mib clock_mhz partitions slices latency latency_spread far_latency slice_bytes fabric_bytes \
         repeated_write_interval",
    ),
    (
        "dram",
        "bandwidth_gb_s latency_ns refresh_ns row_miss_ns read_efficiency write_efficiency row_miss_sectors",
    ),
];

/// Whether the model follows a key of the GPU.
pub fn is_modelled(key: &str) -> bool {
    let (section, name) = key.split_once('.').unwrap_or_default();
    MODELLED.iter().any(|known| known.0 == section && known.1.split_whitespace().any(|known| known == name))
}

/// What the user is told of keys that the model does not follow, if there are any.
pub fn caveat(keys: &[String]) -> Option<String> {
    (!keys.is_empty()).then(|| format!("the model leaves out {}; `run` shows their effect", keys.join(", ")))
}

pub(super) fn of(gpu: &Gpu) -> Value {
    serde_json::to_value(gpu).expect("a description holds only what JSON can")
}

/// Gives each of `keys` its stored value, if it has one.
pub(super) fn overlay(keys: &mut Value, stored: &Value) {
    match keys {
        Value::Object(keys) => keys.iter_mut().for_each(|(key, value)| overlay(value, &stored[key])),
        _ if stored.is_null() => {}
        _ => keys.clone_from(stored),
    }
}

/// The keys that both have and that differ, with both values. Only sections count: a name is not hardware.
pub(super) fn differences<'a>(
    stored: &'a Value,
    other: &'a Value,
) -> impl Iterator<Item = (String, Value, Value)> {
    let entries = |value: &'a Value| value.as_object().into_iter().flatten();
    entries(other).flat_map(move |(section, keys)| {
        entries(keys).filter_map(move |(key, value)| {
            let old = stored[section].get(key).filter(|&old| old != value)?;
            Some((format!("{section}.{key}"), old.clone(), value.clone()))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_modelled_key_exists() {
        let keys = of(&Gpu::preset("h100-sxm").unwrap());
        for (section, names) in MODELLED {
            names
                .split_whitespace()
                .for_each(|name| assert!(!keys[section][name].is_null(), "{section}.{name}"));
        }
    }
}
