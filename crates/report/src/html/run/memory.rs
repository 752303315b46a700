//! The memory hierarchy: its traffic, and the latencies that warps saw.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::chart::{Axis, Colour, Plot, Series};
use super::group::Group;
use super::number::{bytes, percent, short};
use super::stack::{self, Part};
use super::{Cell, Table, figure};
use crate::text;
use warpclock_sim::results::{KernelResult, Latency, MemoryStalls};

pub(super) const SECTOR_BYTES: f64 = warpclock_trace::stream::SECTOR_BYTES as f64;
/// A histogram gives only upper bounds. A bucket after an empty stretch is drawn over this ratio.
const WIDEST_BUCKET: f64 = 1.14;

/// DRAM's mean bandwidth while blocks run.
pub(super) fn dram_gb_s(sum: &KernelResult) -> f64 {
    (sum.dram.read_sectors + sum.dram.write_sectors) as f64 * SECTOR_BYTES / sum.active_ns()
}

pub(super) fn stall_levels(stalls: &MemoryStalls) -> Vec<Part<'static>> {
    let MemoryStalls { shared, constant, l1, l2, dram } = *stalls;
    Part::list([
        ("DRAM", dram),
        ("L2", l2),
        ("L1", l1),
        ("shared memory", shared),
        ("constant memory", constant),
    ])
}

/// What crossed each link of the hierarchy.
pub(super) fn traffic(sum: &KernelResult) -> Markup {
    let KernelResult { l1, l2, dram, cluster_network, .. } = sum;
    let size = |sectors: u64| sectors as f64 * SECTOR_BYTES;
    let links = [
        ("Warps and L1", size(l1.load_sectors), size(l1.store_sectors), Some(size(l1.load_hits))),
        (
            "SMs and L2",
            size(l2.read_sectors),
            size(l2.write_sectors + l2.atomic_sectors),
            Some(size(l2.read_hits)),
        ),
        ("L2 and DRAM", size(dram.read_sectors), size(dram.write_sectors), None),
    ];
    let sideways =
        [("L2 partitions", size(l2.fabric_sectors)), ("SMs of a cluster", cluster_network.bytes as f64)];
    let totals = links.iter().map(|link| link.1 + link.2).chain(sideways.map(|link| link.1));
    let most = totals.fold(1.0, f64::max);
    let row = |name: &str, split: Option<(f64, f64)>, hit_rate: Option<f64>, parts: &[Part]| {
        let total: f64 = parts.iter().map(|part| part.value).sum();
        let rate = total / sum.active_ns();
        [
            Cell::text(name),
            Cell::optional(split.map(|split| split.0), bytes),
            Cell::optional(split.map(|split| split.1), bytes),
            Cell::optional(hit_rate, percent),
            Cell::number(total, bytes(total)),
            Cell::number(rate, short(rate)),
            Cell::bar(total, stack::bar(parts, total / most)),
        ]
    };
    let down = links.map(|(name, read, written, hits)| {
        let hit_rate = hits.filter(|_| read > 0.0).map(|hits| hits / read);
        row(name, Some((read, written)), hit_rate, &Part::list([("Read", read), ("Written", written)]))
    });
    let across = sideways.into_iter().filter(|link| link.1 > 0.0).map(|(name, value)| {
        row(name, None, None, &[Part { label: "Either way", colour: Colour::SLATE, value }])
    });
    let table = Table::new(
        ["Between", "Read", "Written", "Read hits", "Total", "GB/s", "Traffic"],
        down.into_iter().chain(across),
    );
    html! { (stack::legend(&Part::list([("Read", 0.0), ("Written", 0.0)]))) (table) }
}

/// A histogram for each kind of latency that was measured.
pub(super) fn latencies(group: &Group) -> Vec<Markup> {
    let of = |pick: fn(&KernelResult) -> &Latency| group.launches.iter().map(|launch| pick(launch)).collect();
    [
        histogram("Loads and atomics that leave the SM", of(|launch| &launch.miss_latency)),
        histogram("Messages between SMs", of(|launch| &launch.cluster_latency)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn histogram(caption: &str, latencies: Vec<&Latency>) -> Option<Markup> {
    let mut counts = BTreeMap::<u64, u64>::new();
    for &(cycles, count) in
        latencies.iter().flat_map(|latency| &latency.histogram).filter(|bucket| bucket.1 > 0)
    {
        *counts.entry(cycles.max(1)).or_default() += count;
    }
    let total = Some(counts.values().sum::<u64>()).filter(|&total| total > 0)?;
    let mut previous = 0.0_f64;
    let steps = counts.iter().flat_map(|(&upper, &count)| {
        let upper = upper as f64;
        let lower = std::mem::replace(&mut previous, upper).max(upper / WIDEST_BUCKET);
        [(lower, count as f64 / total as f64), (upper, 0.0)]
    });
    let (shortest, longest) = (*counts.first_key_value()?.0 as f64, *counts.last_key_value()?.0 as f64);
    let cycle_axis = Axis::log("Latency in cycles").including(shortest / 1.5).including(longest * 1.3);
    let share_axis = Axis::linear("Share").format(|share| short(share * 100.0) + "%");
    let mut plot = Plot::new(cycle_axis, share_axis).size(540, 240).series(Series::steps("", steps));
    for (name, fraction) in [("median", 0.5), ("99%", 0.99)] {
        let mut seen = 0;
        let (&cycles, _) = counts.iter().find(|&(_, count)| {
            seen += count;
            seen as f64 >= fraction * total as f64
        })?;
        plot = plot.mark(cycles as f64, format!("{name} ≤ {}", text::count(cycles)));
    }
    let mean =
        latencies.iter().map(|latency| latency.mean * latency.count as f64).sum::<f64>() / total as f64;
    Some(figure(&format!("{caption}: {}, mean {} cycles", text::count(total), short(mean)), plot))
}
