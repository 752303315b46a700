//! What the runtime reports, and the cost of a launch.

use super::Tuner;
use super::table::Table;
use warpclock_base::Result;
use warpclock_gpu::Gpu;

/// A measured clock further than this from the reported one is used in its place.
const CLOCK_TOLERANCE: f64 = 0.03;
const REPORTED: &str = "reported by the runtime";

fn property(table: &Table, name: &str) -> Result<f64> {
    table.row(&[("property", name)])?.number("value")
}

pub(super) fn architecture(table: &Table) -> Result<u32> {
    Ok((10.0 * property(table, "major")? + property(table, "minor")?) as u32)
}

pub(super) fn properties(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let get = |name| property(table, name);
    let (base, generation) = (tuner.gpu.clone(), Gpu::for_architecture(architecture(table)?)?);
    tuner.card = table.row(&[("property", "name")])?.text("value")?.into();
    let (reported, measured) = (get("sm_clock_khz")? / 1e3, get("measured_sm_clock_mhz")?);
    let is_off = (measured / reported - 1.0).abs() > CLOCK_TOLERANCE;
    if is_off {
        tuner.notes.push(format!("the card reports {reported} MHz but ran at {measured}, which is used"));
    }
    let (clock_mhz, sms) = (if is_off { measured.round() } else { reported }, get("multiProcessorCount")?);
    let (l2_mib, shared_kib) =
        (get("l2CacheSize")? / f64::from(1 << 20), (get("sharedMemPerMultiprocessor")? / 1024.0) as u32);
    let mut carveouts = generation.l1.carveouts_kib.clone();
    carveouts.retain(|&kib| kib < shared_kib);
    carveouts.push(shared_kib);
    let spare_kib = generation.l1.size_kib - generation.l1.carveouts_kib.last().copied().unwrap_or(0);
    let bandwidth = (get("memoryBusWidth")? / 8.0 * 2.0 * get("memory_clock_khz")? / 1e6).round();
    let mut max_size = 1;
    for size in [2, 4, 8, 16] {
        max_size =
            if property(table, &format!("resident_clusters_of_{size}"))? > 0.0 { size } else { max_size };
    }
    let pairs = (f64::from(base.l2.slices) * bandwidth.min(base.dram.bandwidth_gb_s)
        / base.dram.bandwidth_gb_s
        / 2.0)
        .ceil();
    let gpcs =
        (sms * f64::from(generation.interconnect.gpcs) / f64::from(generation.sm.count)).round().max(1.0);
    let settings = [
        ("architecture", architecture(table)?.to_string(), REPORTED),
        ("sm.count", sms.to_string(), REPORTED),
        ("sm.clock_mhz", clock_mhz.to_string(), if is_off { "measured" } else { REPORTED }),
        ("sm.max_warps", (get("maxThreadsPerMultiProcessor")? / 32.0).to_string(), REPORTED),
        ("sm.max_blocks", get("maxBlocksPerMultiProcessor")?.to_string(), REPORTED),
        ("sm.registers", get("regsPerMultiprocessor")?.to_string(), REPORTED),
        (
            "l1.size_kib",
            (shared_kib + spare_kib).to_string(),
            "shared memory, and what its generation has beside that",
        ),
        ("l1.carveouts_kib", format!("{carveouts:?}"), "those of its generation, up to its shared memory"),
        ("l1.reserved_bytes", get("reservedSharedMemPerBlock")?.to_string(), REPORTED),
        ("l1.shared_unit_bytes", generation.l1.shared_unit_bytes.to_string(), "that of its generation"),
        ("interconnect.gpcs", gpcs.to_string(), "estimate: GPCs of its generation's size"),
        (
            "interconnect.merged_reads",
            generation.interconnect.merged_reads.to_string(),
            "that of its generation",
        ),
        ("cluster.max_size", max_size.to_string(), "the largest that can be launched"),
        ("cluster.groups", "[]".into(), "estimate: one for each GPC"),
        ("l2.size_mib", l2_mib.to_string(), REPORTED),
        ("l2.slices", (2.0 * pairs).to_string(), "estimate: the preset's, or fewer for slower memory"),
        (
            "l2.clock_mhz",
            (clock_mhz * generation.l2.clock_mhz / generation.sm.clock_mhz).round().to_string(),
            "estimate: its generation's ratio to the SM clock",
        ),
        ("dram.size_gib", (get("totalGlobalMem")? / f64::from(1 << 30)).ceil().to_string(), REPORTED),
        ("dram.bandwidth_gb_s", bandwidth.to_string(), "the bus width, at twice the memory clock"),
        ("energy.reference_mhz", clock_mhz.to_string(), "the clock of the probes"),
    ];
    tuner.set_all(table, &settings)?;
    if let Some(row) = table.matching(&[("property", "power_limit_watts")])?.first() {
        tuner.set(table, "clock.limit_watts", row.positive("value")?, "reported by NVML")?;
    }
    if base.architecture != generation.architecture {
        tuner.notes.push(format!(
            "the card is sm_{} and {} is sm_{}: for the keys that are not measured, --from {} is likely to be nearer",
            tuner.gpu.architecture, base.name, base.architecture, generation.name
        ));
    }
    Ok(())
}

pub(super) fn launches(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let row = |blocks| table.row(&[("cluster_size", "0"), ("threads", "32"), ("blocks", blocks)]);
    let [few, many] = [row("16384")?, row("100000")?];
    let added_us = many.positive("event_us")? - few.positive("event_us")?;
    if added_us <= 0.0 {
        return Err(many.error("100,000 blocks took no longer than 16,384; was the card shared?".into()));
    }
    let interval = added_us * tuner.gpu.sm.clock_mhz / (many.number("blocks")? - few.number("blocks")?);
    tuner.set(
        table,
        "launch.block_interval",
        (interval * 100.0).round() / 100.0,
        "what each further empty block adds",
    )
}
