//! How near the kernels come to the GPU's peaks: each unit's share, and the roofline.

use maud::{Markup, html};

use super::chart::{Axis, Colour, Plot, Series};
use super::kernels::{CHARTED, Kernels};
use super::number::{compact, short};
use super::stack::{self, Part};
use super::{Cell, Table, figure};
use warpclock_analysis::peaks::{self, Roofline};
use warpclock_analysis::units::Unit;
use warpclock_gpu::Gpu;
use warpclock_sim::results::KernelResult;

/// A kernel's operations for each byte of one level.
type Intensity = fn(&Roofline) -> Option<f64>;

/// Each unit's share of its peak, the busiest first, with each pipe's work.
pub(super) fn shares(sum: &KernelResult, gpu: &Gpu) -> Table {
    let mut units = peaks::all(sum, gpu);
    units.sort_by(|a, b| b.1.total_cmp(&a.1));
    let row = |(name, share): &(String, f64)| {
        let used = sum.pipes.get(&name.replace(' ', "_"));
        let parts = [("Busy", Colour::BLUE, *share), ("Free", Colour::GREY, 1.0 - share)];
        [
            Cell::text(name),
            Cell::share(*share, 1.0),
            Cell::bar(
                *share,
                stack::bar(&parts.map(|(label, colour, value)| Part { label, colour, value }), 1.0),
            ),
            Cell::optional(used.map(|used| used.instructions as f64), compact),
            Cell::optional(used.map(|used| used.operations as f64), compact),
            Cell::words(Unit::named(name).map_or("a pipe that the description adds", |unit| unit.meaning)),
        ]
    };
    Table::new(
        ["Unit", "Of its peak", "Busy", "Warp instructions", "Operations", "What it is"],
        units.iter().map(row),
    )
}

/// What the registered mechanisms counted, if they did.
pub(super) fn counters(sum: &KernelResult) -> Markup {
    let rows = sum.counters.0.iter().map(|(name, &count)| [Cell::name(name), Cell::count(count)]);
    html! { @if !sum.counters.is_empty() { (figure("The mechanisms' counters", Table::new(["Counter", "Count"], rows))) } }
}

/// The costliest kernels under the roofs of the pipes that they use, against DRAM's bytes and the L2's.
pub(super) fn roofline(kernels: &Kernels, gpu: &Gpu) -> Markup {
    let placed = kernels
        .groups
        .iter()
        .take(CHARTED)
        .filter_map(|group| Some((peaks::roofline(&group.sum, gpu)?, &group.sum.name)));
    let placed = Vec::from_iter(placed);
    let highest = placed.iter().map(|(one, _)| one.peak_gops).fold(0.0, f64::max);
    let levels: [(_, _, Intensity, _); 2] = [
        ("DRAM", gpu.dram.bandwidth_gb_s, |one| one.per_dram_byte, Colour::ORANGE),
        ("L2", peaks::l2_gb_s(gpu), |one| one.per_l2_byte, Colour::BLUE),
    ];
    let intensities = || placed.iter().flat_map(|(one, _)| [one.per_dram_byte, one.per_l2_byte]).flatten();
    if intensities().next().is_none() {
        return html! {};
    }
    let lowest = placed.iter().map(|(one, _)| one.peak_gops).fold(highest, f64::min);
    let left = intensities().fold(lowest / levels[1].1, f64::min) / 4.0;
    let right = intensities().fold(highest / levels[0].1, f64::max) * 4.0;
    let axes = (
        Axis::log("Operations per byte").format(short),
        Axis::log("Operations per second").format(|gops| compact(gops * 1e9)),
    );
    let mut plot = Plot::new(axes.0, axes.1).size(1100, 360);
    let mut pipes = Vec::from_iter(placed.iter().map(|(one, _)| (one.pipe, one.peak_gops)));
    pipes.sort_by(|a, b| a.0.cmp(b.0).then(b.1.total_cmp(&a.1)));
    pipes.dedup_by_key(|pipe| pipe.0);
    for ((pipe, peak), colour) in
        pipes.into_iter().zip([Colour::SLATE, Colour::GREEN, Colour::PURPLE, Colour::RED, Colour::YELLOW])
    {
        let roof = [(peak / levels[1].1.max(levels[0].1), peak), (right, peak)];
        plot = plot.series(Series::dashed(format!("{pipe}, {}/s", compact(peak * 1e9)), roof).colour(colour));
    }
    for (level, gb_s, intensity, colour) in levels {
        let roof = Series::dashed(
            format!("{level}, {} GB/s", short(gb_s)),
            [(left, left * gb_s), (highest / gb_s, highest)],
        );
        let shown = || placed.iter().filter_map(|(one, name)| Some((intensity(one)?, one, name)));
        let labels = shown()
            .map(|(_, one, name)| format!("{}: {}, by {level} bytes", kernels.labels.of(name), one.pipe));
        let name =
            if shown().next().is_some() { format!("kernels, by {level} bytes") } else { String::new() };
        let points =
            Series::points(name, shown().map(|(intensity, one, _)| (intensity, one.gops))).labels(labels);
        plot = plot.series(roof.colour(colour)).series(points.colour(colour));
    }
    figure("Roofline: each kernel's busiest kind of arithmetic. Point at a dot for its name", plot)
}
