//! The keys of clusters.

use std::collections::BTreeMap;

use super::Tuner;
use super::table::{Table, column, median, quantile};
use warpclock_base::{Error, Result};

/// A group of no more SMs than this is what is left over of a GPC.
const REMNANT_SMS: u32 = 2;

pub(super) fn groups(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let mut sizes = BTreeMap::<u32, u32>::new();
    for group in column(&table.matching(&[])?, "gpc")? {
        *sizes.entry(group as u32).or_default() += 1;
    }
    let (sizes, count) = (Vec::from_iter(sizes.into_values()), tuner.gpu.sm.count);
    let found: u32 = sizes.iter().sum();
    if found != count {
        let cause =
            format!("it has {found} SMs, and device.csv {count}: it is cut short, or of another card");
        return Err(Error::file(&table.path, cause));
    }
    let gpcs = sizes.iter().filter(|&&size| size > REMNANT_SMS).count().max(1);
    let groups = ("cluster.groups", format!("{sizes:?}"), "the SMs that clusters join");
    tuner.set_all(
        table,
        &[groups, ("interconnect.gpcs", gpcs.to_string(), "those groups that are no remnants")],
    )
}

pub(super) fn latency(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let own = table.row(&[("target_rank", "0")])?.positive("cycles")?;
    let row = table.row(&[("target_rank", "1")])?;
    let remote =
        median(column(&table.matching(&[])?, "cycles")?.into_iter().filter(|&cycles| cycles > own + 1.0));
    if remote <= own {
        return Err(row.error("another block's shared memory is no slower than a block's own".into()));
    }
    tuner.set(
        table,
        "cluster.latency",
        ((remote - own) / 2.0).round(),
        "half of what another block's memory adds",
    )
}

pub(super) fn bandwidth(tuner: &mut Tuner, table: &Table) -> Result<()> {
    for (key, access, how) in [
        ("cluster.bytes_per_cycle", "read", "all blocks read from one"),
        ("cluster.receive_bytes_per_cycle", "write", "all blocks write to one"),
    ] {
        let wanted = [("access", access), ("pattern", "all_to_one")];
        table.row(&wanted)?;
        let most = quantile(column(&table.matching(&wanted)?, "bytes_per_cycle_per_target_sm")?, 1.0);
        tuner.set(table, key, (most * 10.0).round() / 10.0, how)?;
    }
    Ok(())
}
