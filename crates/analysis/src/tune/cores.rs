//! The keys of an SM.

use super::Tuner;
use super::table::{Table, column, median};
use warpclock_base::Result;

const LATENCY: &str = "dependent_latency";
const INTERVAL: &str = "interval_per_scheduler_full_sm";
/// The FP16 products that are probed, on one generation or another, and their multiply-adds.
const PRODUCTS: [(&str, f64); 3] =
    [("HMMA.16816.F32", 2048.0), ("HMMA.1688.F32", 1024.0), ("HMMA.884.F32", 1024.0)];
/// A chase whose mean is this many times a hit's latency has begun to miss.
const MISSING: f64 = 1.1;
/// An L1's size is a multiple of this.
const L1_STEP_KIB: f64 = 32.0;

pub(super) fn instructions(tuner: &mut Tuner, table: &Table) -> Result<()> {
    // The loop around the instructions adds a few percent to a whole number of cycles.
    let cycles = |op, title| Ok(table.row(&[("op", op)])?.positive(title)?.round().max(1.0));
    for (key, op, title) in [
        ("pipes.fp32_interval", "FFMA", INTERVAL),
        ("pipes.multiply_interval", "IMAD", INTERVAL),
        ("pipes.alu_interval", "SHF", INTERVAL),
        ("pipes.fp64_interval", "DADD", INTERVAL),
        ("pipes.fp64_latency", "DADD", LATENCY),
        ("pipes.special_interval", "MUFU.RSQ", INTERVAL),
        ("pipes.special_latency", "MUFU.RSQ", LATENCY),
    ] {
        tuner.set(table, key, cycles(op, title)?, op)?;
    }
    let has = |op: &str| table.row(&[("op", op)]).is_ok();
    let (op, macs) =
        PRODUCTS.into_iter().find(|product| has(product.0)).ok_or_else(|| table.lacks("an HMMA row"))?;
    let rate = macs / cycles(op, INTERVAL)? / tuner.gpu.pipes.fp32_sum_rate;
    tuner.set(table, "pipes.mma_macs_per_cycle", (rate * 10.0).ceil() / 10.0, op)?;
    // No probe has a warpgroup product, which only Hopper can run.
    let generation = warpclock_gpu::Gpu::for_architecture(tuner.gpu.architecture)?.pipes;
    let warpgroup = rate * generation.warpgroup_macs_per_cycle / generation.mma_macs_per_cycle;
    tuner.set(
        table,
        "pipes.warpgroup_macs_per_cycle",
        warpgroup.round(),
        "estimate: its generation's ratio to that",
    )
}

pub(super) fn barriers(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let row =
        |kind, size, threads| table.row(&[("barrier", kind), ("cluster_size", size), ("threads", threads)]);
    let [one, all] =
        [row("block", "1", "32")?.positive("cycles")?, row("block", "1", "1024")?.positive("cycles")?];
    tuner.set(table, "sm.barrier_latency", one.round(), "one warp")?;
    tuner.set(
        table,
        "sm.barrier_interval",
        ((all - one) / 31.0).round().max(1.0),
        "what each further warp adds",
    )?;
    if tuner.gpu.cluster.max_size < 2 {
        return Ok(());
    }
    let relaxed = row("cluster_relaxed", "2", "32")?.positive("cycles")?;
    tuner.set(
        table,
        "cluster.barrier_latency",
        (relaxed - one).round(),
        "a relaxed cluster barrier, less a block's",
    )
}

pub(super) fn shared_latency(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let cycles = median(column(&table.matching(&[])?, "cycles")?);
    tuner.set(table, "l1.shared_latency", cycles.round(), "a pointer chase")
}

pub(super) fn l1_capacity(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let all = table.matching(&[])?;
    let rows = table.matching(&[("carveout_kb", all[0].text("carveout_kb")?)])?;
    let cycles = column(&rows, "cycles")?;
    let Some(first_miss @ 1..) = cycles.iter().position(|&mean| mean > MISSING * cycles[0]) else {
        return Err(table.lacks("a footprint that misses the L1"));
    };
    // The size at which misses begin is where the sets are full.
    let held = rows[first_miss].number("footprint_kb")? + rows[0].number("carveout_kb")?;
    let size = (held / L1_STEP_KIB).ceil() * L1_STEP_KIB;
    let carveouts = &tuner.gpu.l1.carveouts_kib;
    if let Some(shared) = carveouts.last().filter(|&&kib| f64::from(kib) >= size) {
        let cause = format!(
            "the L1 misses from {held} KiB, but device.csv gives it {shared} KiB of shared memory alone"
        );
        return Err(rows[first_miss].error(cause));
    }
    let kept =
        ("l1.carveouts_kib", format!("{carveouts:?}"), "those of its generation, up to its shared memory");
    tuner.set_all(
        table,
        &[("l1.size_kib", size.to_string(), "where a chase begins to miss, rounded up"), kept],
    )?;
    tuner.set(table, "l1.lost_kib", size - held, "the rest of that size")
}
