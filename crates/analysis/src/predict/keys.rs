//! A GPU as keys and values, which is how a calibration stores it, so that it outlives new keys.

use serde_json::Value;

use warpclock_gpu::Gpu;
use warpclock_sim::origin::{changed_keys, hardware_keys};

/// For each section, the keys that the model follows.
const MODELLED: [(&str, &str); 9] = [
    ("launch", "kernel_ns kernel_mhz block_interval block_latency"),
    (
        "sm",
        "count clock_mhz clock_locked max_warps max_blocks registers register_unit branch_latency barrier_latency barrier_interval exit_latency",
    ),
    (
        "pipes",
        "fp32_interval multiply_interval alu_interval fp64_interval special_interval special_latency \
         mma_macs_per_cycle warpgroup_macs_per_cycle tensor_latency",
    ),
    ("fetch", "constant_latency"),
    (
        "l1",
        "size_kib carveouts_kib reserved_bytes shared_unit_bytes lost_kib latency shared_latency outstanding issue_interval \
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
        "size_gib bandwidth_gb_s latency_ns refresh_ns row_miss_ns read_efficiency write_efficiency row_miss_sectors",
    ),
];

/// The sections that it follows in full, or that time no kernel.
const WHOLE_SECTIONS: [&str; 3] = ["clock", "energy", "link"];

/// Whether the model follows a key of the GPU. It does not follow a new key until that is listed here.
pub fn is_modelled(key: &str) -> bool {
    let (section, name) = key.split_once('.').unwrap_or_default();
    WHOLE_SECTIONS.contains(&section)
        || MODELLED
            .iter()
            .any(|known| known.0 == section && known.1.split_whitespace().any(|known| known == name))
}

/// What the user is told of keys that the model does not follow, if there are any.
pub fn caveat(keys: &[String]) -> Option<String> {
    (!keys.is_empty()).then(|| format!("the model leaves out {}; `run` shows their effect", keys.join(", ")))
}

/// What the user is told of such keys if it was calibrated again for them.
pub fn recalibrated(keys: &[String]) -> Option<String> {
    let keys = (!keys.is_empty()).then(|| keys.join(", "))?;
    Some(format!("the model leaves out {keys}, so it was calibrated again by a simulation with those values"))
}

pub(super) fn of(gpu: &Gpu) -> Value {
    serde_json::to_value(gpu).expect("a description holds only what JSON can")
}

/// The keys in which two GPUs differ, or that only one has, and that the model leaves out.
pub(super) fn left_out(from: &Gpu, gpu: &Gpu) -> Vec<String> {
    let mut differing = changed_keys(from, gpu);
    differing.extend(changed_keys(gpu, from));
    differing.into_iter().map(|entry| entry.0).filter(|key| key.contains('.') && !is_modelled(key)).collect()
}

/// The GPU to simulate so that the model follows all the rest of the way to `gpu`: `from`, with the values
/// that `gpu` has for the keys that are left out. If that is no possible GPU, it is `gpu` itself. `None` if
/// `from` will do.
pub fn recalibration(from: &Gpu, gpu: &Gpu) -> Option<Gpu> {
    (!left_out(from, gpu).is_empty()).then(|| halfway(from, gpu))
}

fn halfway(from: &Gpu, gpu: &Gpu) -> Gpu {
    let mut mixed = of(gpu);
    for (key, value) in hardware_keys(from).into_iter().filter(|(key, _)| is_modelled(key)) {
        let (section, name) = key.split_once('.').unwrap_or_default();
        mixed[section][name] = value;
    }
    let named = |mixed| Gpu {
        name: from.name.clone(),
        description: from.description.clone(),
        validated: false,
        ..mixed
    };
    serde_json::from_value(mixed)
        .ok()
        .map(named)
        .filter(|mixed| mixed.validate().is_ok())
        .unwrap_or_else(|| gpu.clone())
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
