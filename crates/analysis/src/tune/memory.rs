//! The keys of the interconnect, the L2 and DRAM.

use std::collections::BTreeMap;

use super::table::{Row, Table, column, median, quantile};
use super::{Tuner, chase};
use warpclock_base::Result;
use warpclock_trace::stream::LINE_BYTES;

/// Atomics that take this many cycles more than others have crossed to another partition.
const CROSSING_CYCLES: f64 = 80.0;
/// A chase is taken to hit in the L2 up to this share of it, and to miss from this many times it.
const HITS_UP_TO: f64 = 0.25;
const MISSES_FROM: f64 = 1.5;
/// A rate may pass its bound by this factor, since clocks are not exact.
const SLACK: f64 = 1.03;
/// An SM whose reads from DRAM stay below this share of its port is bound by its MSHRs.
const PORT_BOUND: f64 = 0.95;

pub(super) fn topology(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let (mut by_sm, mut gaps) = (BTreeMap::<u32, Vec<f64>>::new(), Vec::new());
    for row in table.rows() {
        let (sm, load) = (row.number("sm")? as u32, row.number("load_cycles")?);
        if sm >= tuner.gpu.sm.count {
            return Err(
                row.error(format!("there is no SM {sm} in device.csv: the two are of different cards"))
            );
        }
        // No block may have run on an SM.
        if load > 0.0 {
            by_sm.entry(sm).or_default().push(load);
            gaps.push(row.number("atomic_cycles")? - load);
        }
    }
    if 2 * by_sm.len() < tuner.gpu.sm.count as usize {
        return Err(table.lacks("most SMs"));
    }
    let range = |values: &[f64]| quantile(values.to_vec(), 1.0) - quantile(values.to_vec(), 0.0);
    let means = Vec::from_iter(by_sm.values().map(|loads| loads.iter().sum::<f64>() / loads.len() as f64));
    let spread = median(by_sm.values().map(|loads| range(loads)));
    tuner.set(
        table,
        "l2.latency_spread",
        tuner.in_l2_cycles(spread).round(),
        "the range of one SM's hits",
    )?;
    tuner.set(
        table,
        "l2.sm_spread",
        tuner.in_l2_cycles(range(&means)).round(),
        "the range of the SMs' means",
    )?;
    // A load may hit in a near copy, but an atomic goes to the line's home.
    let near = quantile(gaps.clone(), 0.1);
    let far = Vec::from_iter(gaps.iter().map(|gap| gap - near).filter(|&more| more > CROSSING_CYCLES));
    let is_split = 4 * far.len() > gaps.len();
    tuner.set(
        table,
        "l2.partitions",
        if is_split { 2.0 } else { 1.0 },
        "whether some lines' atomics are much slower",
    )?;
    if is_split {
        tuner.set(table, "l2.far_latency", tuner.in_l2_cycles(median(far)).round(), "what those add")?;
    }
    Ok(())
}

pub(super) fn latencies(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let l2_kib = tuner.gpu.l2.size_mib * 1024.0;
    let (mut hits, mut misses) = (Vec::new(), Vec::new());
    for row in table.rows() {
        match row.number("footprint_kb")? / l2_kib {
            ..=HITS_UP_TO => hits.push(row),
            MISSES_FROM.. => misses.push(row),
            _ => {}
        }
    }
    let (Some(smallest), Some(largest)) = (hits.first(), misses.last()) else {
        return Err(table.lacks("footprints both well within the L2 and well beyond it"));
    };
    let l1 = smallest.positive("ld_ca_cycles")?;
    let [l2, dram] = [median(column(&hits, "ld_cg_cycles")?), median(column(&misses, "ld_cg_cycles")?)];
    if l2 <= l1 || dram <= l2 {
        let cause =
            format!("a load takes {l1} cycles in the L1, {l2} in the L2 and {dram} in DRAM, which must rise");
        return Err(if l2 <= l1 { smallest } else { largest }.error(cause));
    }
    tuner.set(table, "l1.latency", l1.round(), "the smallest chase")?;

    // Nothing tells the way there from the lookup, so the two keep their proportion.
    let (travel, lookup) = (f64::from(tuner.gpu.interconnect.latency), f64::from(tuner.gpu.l2.latency));
    let scale = 1.0 + (l2 - chase::cycles(&tuner.gpu, true)?) / (travel + lookup / tuner.in_l2_cycles(1.0));
    let how = "so that a simulated chase in the L2 agrees";
    tuner.set(table, "interconnect.latency", (travel * scale).round(), how)?;
    tuner.set(table, "l2.latency", (lookup * scale).round(), how)?;
    let more_ns = (dram - chase::cycles(&tuner.gpu, false)?) * 1e3 / tuner.gpu.sm.clock_mhz;
    tuner.dram_cycles = Some(dram);
    tuner.set(
        table,
        "dram.latency_ns",
        (tuner.gpu.dram.latency_ns + more_ns).round(),
        "so that a simulated chase in DRAM agrees",
    )
}

/// The row of one SM, and that of all.
fn ends<'a>(tuner: &Tuner, table: &'a Table, access: &str) -> Result<[Row<'a>; 2]> {
    let row = |sms: u32| table.row(&[("access", access), ("active_sms", &sms.to_string())]);
    Ok([row(1)?, row(tuner.gpu.sm.count)?])
}

pub(super) fn ports(tuner: &mut Tuner, table: &Table) -> Result<()> {
    for access in ["read", "write"] {
        let [one, all] = ends(tuner, table, access)?.map(|row| row.positive("bytes_per_cycle_per_sm"));
        let sms_per_gpc = f64::from(tuner.gpu.sm.count) / f64::from(tuner.gpu.interconnect.gpcs);
        let (one, gpc) = (one?.round(), (all? * sms_per_gpc).round());
        tuner.set(table, &format!("interconnect.sm_{access}_bytes"), one, "one SM alone")?;
        tuner.set(
            table,
            &format!("interconnect.gpc_{access}_bytes"),
            gpc,
            "a GPC's share of all SMs' rate",
        )?;
    }
    Ok(())
}

pub(super) fn dram(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let dram = tuner.gpu.dram.clone();
    let available = tuner.gpu.dram_available_gb_s();
    let mut most: f64 = 0.0;
    for access in ["read", "write"] {
        let [_, all] = ends(tuner, table, access)?;
        let rate = all.positive("gb_per_s")?;
        // What a write leaves in the L2 never reaches DRAM.
        let kept = if access == "write" { 1.0 + tuner.gpu.l2.size_mib / 1024.0 } else { 1.0 };
        if rate > SLACK * kept * dram.bandwidth_gb_s {
            let peak = dram.bandwidth_gb_s;
            return Err(all.error(format!("{rate} GB/s is more than the {peak} of the memory in device.csv")));
        }
        let efficiency = (rate / available).min(1.0);
        tuner.set(
            table,
            &format!("dram.{access}_efficiency"),
            efficiency,
            "all SMs' rate, over what refresh leaves",
        )?;
        most = most.max(rate);
    }
    // A quarter of all that is read crosses the fabric in each direction.
    let least_fabric = (1.25 * most * 1e3 / 4.0 / tuner.gpu.l2.clock_mhz).ceil();
    if tuner.gpu.l2.partitions > 1 && least_fabric > tuner.gpu.l2.fabric_bytes {
        tuner.set(table, "l2.fabric_bytes", least_fabric, "estimate: enough to carry that rate")?;
    }
    let alone = ends(tuner, table, "read")?[0].positive("bytes_per_cycle_per_sm")?;
    match tuner.dram_cycles.filter(|_| alone < PORT_BOUND * tuner.gpu.interconnect.sm_read_bytes) {
        Some(cycles) => {
            let lines = (alone * cycles / LINE_BYTES as f64 / 32.0).floor().max(1.0) * 32.0;
            tuner.set(table, "l1.outstanding", lines, "one SM's rate times the latency")
        }
        None => Ok(()),
    }
}

pub(super) fn atomics(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let sms = tuner.gpu.sm.count.to_string();
    let row =
        table.row(&[("space", "global_red"), ("type", "u32"), ("pattern", "same_address"), ("sms", &sms)])?;
    let interval = tuner.in_l2_cycles(1.0 / row.positive("thread_atomics_per_cycle")?);
    tuner.set(
        table,
        "l2.repeated_atomic_interval",
        (interval * 100.0).round() / 100.0,
        "all SMs on one address",
    )
}
