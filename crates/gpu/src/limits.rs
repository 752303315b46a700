//! The values that a description may hold. The limits lie far beyond any real GPU, and keep the
//! simulator's tables small and its arithmetic from overflowing.

use toml::Value;

use warpclock_base::nearest::hint;

use super::{Gpu, Pipe, mechanism};

/// The end of a key's name, or a section with its dot, and its least and greatest value. The first match counts.
const RANGES: &[(&str, f64, f64)] = &[
    ("architecture", 10.0, 999.0),
    ("sm.count", 1.0, 4096.0),
    ("sm.max_warps", 1.0, 128.0),
    ("sm.max_blocks", 1.0, 64.0),
    ("sm.registers", 1024.0, 16_777_216.0),
    ("sm.register_unit", 1.0, 8192.0),
    ("l1.size_kib", 1.0, 16_384.0),
    ("l1.carveouts_kib", 0.0, 16_384.0),
    ("l1.reserved_bytes", 0.0, 65_536.0),
    ("l1.lost_kib", 0.0, 16_384.0),
    ("l1.outstanding", 1.0, 16_384.0),
    ("tma.outstanding", 1.0, 16_384.0),
    ("interconnect.gpcs", 1.0, 256.0),
    ("interconnect.latency", 4.0, 100_000.0),
    ("cluster.max_size", 1.0, 16.0),
    ("cluster.groups", 1.0, 4096.0),
    ("l2.size_mib", 0.001, 4096.0),
    ("l2.partitions", 1.0, 2.0),
    ("l2.slices", 1.0, 1024.0),
    ("l2.interleave_bytes", 128.0, 1_048_576.0),
    ("l2.partition_bits", 7.0, 47.0),
    ("dram.channels", 1.0, 1024.0),
    ("dram.banks", 1.0, 256.0),
    ("dram.bank_groups", 1.0, 16.0),
    ("dram.queue", 1.0, 64.0),
    ("dram.trefi_ns", 100.0, 1e6),
    ("dram.tccd_l_bursts", 0.0, 1024.0),
    ("l2.line_bytes", 32.0, 256.0),
    ("l2.fetch_bytes", 32.0, 128.0),
    ("l2.outstanding", 1.0, 16_384.0),
    ("dram.row_bytes", 128.0, 1_048_576.0),
    ("clock.tensor_step", 0.0, 0.5),
    ("clock.tensor_slope", 0.0, 0.5),
    ("clock.tensor_onset", 1e-6, 1.0),
    ("clock.limit_watts", 1.0, 1e6),
    ("energy.least_voltage", 0.01, 1.0),
    ("energy.voltage_slope", 0.0, 10.0),
    ("energy.size_exponent", 0.0, 2.0),
    ("energy.l2_reference_mib", 0.001, 4096.0),
    ("shared_unit_bytes", 1.0, 1024.0),
    ("launch.block_interval", 0.0, 100_000.0),
    ("launch.wave_interval", 0.0, 1024.0),
    ("launch.spare_turns", 1.0, 1024.0),
    ("launch.kernel_mhz", 0.0, 100_000.0),
    ("launch.kernel_ns", 0.0, 1e7),
    ("launch.resident_kernels", 1.0, 128.0),
    ("link.latency_ns", 0.0, 1e7),
    ("link.bandwidth_gb_s", 0.01, 1e7),
    ("link.copy_engines", 1.0, 3.0),
    ("sm.register_banks", 1.0, 64.0),
    ("l1.waiting_stores", 0.0, 1024.0),
    ("opcode.", 0.0, 65_535.0),
    ("launch.warp_interval", 0.0, 1024.0),
    ("sm.max_sleep_ns", 0.0, 1e6),
    ("fetch.line_bytes", 16.0, 4096.0),
    ("pipes.product_gap", 0.0, 1024.0),
    ("pipes.queue", 0.0, 1024.0),
    ("pipes.fp64_macs_per_cycle", 0.0, 1e6),
    ("l1.return_interval", 0.0, 1024.0),
    ("l1.operand_interval", 0.0, 16.0),
    ("l2.fabric_request_bytes", 0.0, 1024.0),
    ("fetch.constant_line_reads", 1.0, 1e6),
    ("_cycles", 0.0, 1024.0),
    ("_hold", 0.0, 4.0),
    ("_rate", 0.001, 1024.0),
    // A run of instructions keeps these in few bits.
    ("sm.convergence_latency", 0.0, 255.0),
    ("pipes.fp32_interval", 1.0, 255.0),
    ("pipes.multiply_interval", 1.0, 127.0),
    ("pipes.alu_interval", 1.0, 255.0),
    ("pipes.fp64_interval", 1.0, 255.0),
    ("pipes.special_interval", 1.0, 255.0),
    ("pipes.special_register_interval", 1.0, 255.0),
    ("pipes.fp64_latency", 0.0, 65_535.0),
    ("pipes.special_latency", 0.0, 65_535.0),
    ("pipes.special_register_latency", 0.0, 65_535.0),
    (".latency", 1.0, 100_000.0),
    ("latency", 0.0, 100_000.0),
    ("ways", 1.0, 32.0),
    ("interval", 0.01, 1024.0),
    ("_queue", 1.0, 16.0),
    ("_lines", 0.0, 1024.0),
    ("_sectors", 0.0, 1024.0),
    ("_efficiency", 0.01, 1.0),
    ("_ns", 0.0, 100_000.0),
    ("_mhz", 10.0, 100_000.0),
    ("_gb_s", 1.0, 1e7),
    ("_gib", 0.001, 4096.0),
    ("_kib", 1.0, 1_048_576.0),
    ("_bytes", 1.0, 1e6),
    ("_per_cycle", 1.0, 1e6),
    ("", 0.0, 1e6),
];

/// The most L1 over all SMs, whose tags the host must hold.
const MAX_TOTAL_L1_KIB: u64 = 4 << 20;
const LINE_BYTES: f64 = 128.0;

/// Checks one key's number, or each number of its list.
pub(super) fn check(key: &str, value: &Value) -> Result<(), String> {
    let number = match value {
        Value::Array(items) => return items.iter().try_for_each(|item| check(key, item)),
        Value::Integer(number) => *number as f64,
        Value::Float(number) => *number,
        Value::String(word) => {
            let wrong = mechanism::names_for(key).filter(|names| !names.contains(&word.as_str()));
            return wrong.map_or(Ok(()), |names| Err(not_among(key, word, &names)));
        }
        _ => return Ok(()),
    };
    let parameter = mechanism::parameters().find(|(name, _)| name == key);
    let own = parameter.map(|(_, parameter)| parameter.range.clone().into_inner());
    // Every command checks every key, and the last byte alone rules out most ranges.
    let matches = |part: &str| match part.as_bytes().last() {
        Some(b'.') => key.starts_with(part),
        last => last.is_none() || last == key.as_bytes().last() && key.ends_with(part),
    };
    let by_ending = || RANGES.iter().find(|range| matches(range.0)).map(|range| (range.1, range.2));
    let Some((least, most)) = own.or_else(by_ending) else { return Ok(()) };
    let least = if value.is_integer() { least.ceil() } else { least };
    if (least..=most).contains(&number) {
        Ok(())
    } else {
        Err(format!("`{key}` must be from {least} to {most}, not {number}"))
    }
}

pub(super) fn not_among(key: &str, word: &str, choices: &[&str]) -> String {
    format!("`{key}` must be one of {}, not `{word}`{}", choices.join(", "), hint(word, choices))
}

/// Checks the keys that must agree with each other.
pub(super) fn check_together(gpu: &Gpu) -> Result<(), String> {
    let Gpu { sm, l1, l2, interconnect, dram, .. } = gpu;
    let smallest_l2_mib = f64::from(l2.slices) * f64::from(l2.ways) * LINE_BYTES / f64::from(1 << 20);
    let sizes = [
        ("l2.interleave_bytes", l2.interleave_bytes),
        ("l2.page_kib", l2.page_kib),
        ("l2.line_bytes", l2.line_bytes),
        ("l2.fetch_bytes", l2.fetch_bytes),
        ("dram.bank_groups", dram.bank_groups),
    ];
    let fault = if l1.carveouts_kib.is_empty() || !l1.carveouts_kib.is_sorted_by(|a, b| a < b) {
        format!(
            "`l1.carveouts_kib` must ascend from a size below `l1.size_kib`, and is {:?}",
            l1.carveouts_kib
        )
    } else if let Some(kib) = l1.carveouts_kib.iter().find(|&&kib| kib >= l1.size_kib) {
        format!("`l1.carveouts_kib` has {kib}, which leaves no cache in an `l1.size_kib` of {}", l1.size_kib)
    } else if u64::from(sm.count) * u64::from(l1.size_kib) > MAX_TOTAL_L1_KIB {
        format!("`sm.count` times `l1.size_kib` must be at most {MAX_TOTAL_L1_KIB}")
    } else if !(32..=512).contains(&l1.line_bytes) || !l1.line_bytes.is_power_of_two() {
        format!("`l1.line_bytes` must be 32, 64, 128, 256 or 512, not {}", l1.line_bytes)
    } else if gpu.pipe_names().len() > Pipe::MOST {
        format!("the `opcode` keys name too many pipes: a sub-core can have {}", Pipe::MOST)
    } else if interconnect.gpcs > sm.count {
        format!("`interconnect.gpcs` is {}, more than the `sm.count` of {}", interconnect.gpcs, sm.count)
    } else if l2.slices < l2.partitions {
        format!("`l2.slices` is {}, which {} `l2.partitions` cannot share", l2.slices, l2.partitions)
    } else if let Some((key, size)) = sizes.into_iter().find(|(_, size)| !size.is_power_of_two()) {
        format!("`{key}` must be a power of two, not {size}")
    } else if l2.line_bytes > l2.interleave_bytes {
        format!(
            "`l2.line_bytes` is {}, more than the `l2.interleave_bytes` of {}",
            l2.line_bytes, l2.interleave_bytes
        )
    } else if dram.refresh_ns >= dram.trefi_ns {
        format!(
            "`dram.refresh_ns` is {}, which leaves no time in a `dram.trefi_ns` of {}",
            dram.refresh_ns, dram.trefi_ns
        )
    } else if l2.size_mib < smallest_l2_mib {
        format!(
            "`l2.size_mib` must be at least {smallest_l2_mib}, to give each of `l2.slices` one set of `l2.ways`"
        )
    } else {
        return Ok(());
    };
    Err(fault)
}
