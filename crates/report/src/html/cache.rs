//! The page of a cache analysis.

use maud::{Markup, html};

use super::chart::{Axis, Colour, Plot, Series};
use super::number::{bytes, percent, short};
use super::stack::{self, Part};
use super::{Cell, Page, Table, figure, figures, tiles};
use crate::cache::{Layer, by_misses, layers, missed, size, worst};
use crate::labels::Labels;
use crate::{names, text};
use warpclock_analysis::reuse::{CacheResult, InstructionCache, KernelCache, Misses, Reads};
use warpclock_trace::stream::SECTOR_BYTES;

/// Kernels that get curves and a table of instructions.
pub const DETAILED: usize = 40;
/// Instructions whose reuse distances are drawn.
const DRAWN: usize = 5;
const NAME_CHARACTERS: usize = 200;

/// The whole page. `notes` are the trace's.
pub fn page(title: &str, result: &CacheResult, notes: &[String]) -> String {
    let sum = |figure: fn(&KernelCache) -> u64| result.kernels.iter().map(figure).sum::<u64>() as f64;
    let traffic = |sectors| bytes(sum(sectors) * SECTOR_BYTES as f64);
    let kernels = text::counted(result.kernels.len() as u64, "kernel");
    let advised =
        result.kernels.iter().flat_map(|kernel| kernel.advice.iter().map(move |advice| (kernel.id, advice)));
    let summary = match advised.rev().max_by_key(|(_, advice)| advice.saved_sectors) {
        Some((id, advice)) => format!("In kernel {id}: {}", advice.text),
        None => "No uncoalesced access, conflict or working set just over a cache stands out.".into(),
    };
    let stopped =
        result.interrupted.then_some("The analysis was stopped; these are the kernels that had finished.");
    Page::new("cache", title, format!("{kernels} on {}", super::origin::changed(&result.gpu, &result.origin)))
        .summary(summary)
        .warnings(stopped.into_iter().chain(notes.iter().map(String::as_str)))
        .block(tiles([
            (
                "L1 hit rate",
                text::percent(sum(|kernel| kernel.l1.load_hits), sum(|kernel| kernel.l1.load_sectors)),
            ),
            (
                "L2 hit rate",
                text::percent(sum(|kernel| kernel.l2.read_hits), sum(|kernel| kernel.l2.read_sectors)),
            ),
            ("Loaded", traffic(|kernel| kernel.l1.load_sectors)),
            ("Read from L2", traffic(|kernel| kernel.l2.read_sectors)),
            ("Read from DRAM", traffic(|kernel| kernel.l2.dram_sectors)),
        ]))
        .section(
            "Kernels",
            "Traffic is in 32-byte sectors. A bar divides all of a level's reads.",
            overview(result),
        )
        .section(
            "Why they miss",
            "The launch of each kernel that misses most. Curves over size are those of a fully associative \
             cache, without shared memory.",
            html! { @for kernel in worst(result, DETAILED) { (details(kernel)) } },
        )
        .origin(&result.origin)
        .finish()
}

/// All of a level's reads: the misses by type, then the hits that found their data there.
fn parts(hits: u64, misses: &Misses) -> Vec<Part<'static>> {
    let mut parts = Part::list(misses.parts().into_iter().map(|(name, sectors)| (name, sectors as f64)));
    parts.push(Part {
        label: "hit",
        colour: Colour::GREY,
        value: hits.saturating_sub(misses.latency) as f64,
    });
    parts
}

fn level_cells(sectors: u64, hits: u64, misses: &Misses) -> [Cell; 3] {
    let bar = stack::bar(&parts(hits, misses), if sectors > 0 { 1.0 } else { 0.0 });
    [Cell::count(sectors), Cell::share(hits as f64, sectors as f64), Cell::bar((sectors - hits) as f64, bar)]
}

const LEVEL_HEADINGS: [&str; 6] = ["L1 reads", "L1 hits", "L1 misses", "L2 reads", "L2 hits", "L2 misses"];

fn overview(result: &CacheResult) -> Markup {
    let labels = Labels::new(result.kernels.iter().map(|kernel| &kernel.name));
    let detailed = worst(result, DETAILED);
    let row = |KernelCache { id, name, l1, l2, .. }: &KernelCache| {
        let label = labels.of(name);
        let name = match detailed.iter().find(|shown| shown.name == *name) {
            Some(shown) => Cell::link(html! { a href={ "#kernel-" (shown.id) } { (label) } }, label, name),
            None => Cell::kernel(&labels, name),
        };
        let own = [Cell::count(*id as u64), name];
        let l1 = level_cells(l1.load_sectors, l1.load_hits, &l1.level.misses);
        [&own[..], &l1, &level_cells(l2.read_sectors, l2.read_hits, &l2.level.misses)].concat()
    };
    let table = Table::new(["#", "Kernel"].into_iter().chain(LEVEL_HEADINGS), result.kernels.iter().map(row));
    html! { (stack::legend(&parts(0, &Misses::default()))) (table) }
}

fn details(kernel: &KernelCache) -> Markup {
    let each = |caption: &str, draw: &dyn Fn(&Layer) -> Markup| {
        figures(layers(kernel).map(|layer| figure(&format!("{} {caption}", layer.name), draw(&layer))))
    };
    // A level that reads no line twice has no distances.
    let plots = |caption: &str, draw: &dyn Fn(&Layer) -> Plot| {
        let drawn =
            layers(kernel).map(|layer| (layer.name, draw(&layer))).filter(|named| !named.1.is_empty());
        figures(drawn.map(|(name, plot)| figure(&format!("{name} {caption}"), plot)))
    };
    html! {
        h3 #{ "kernel-" (kernel.id) } { "Kernel " (kernel.id) ", " (names::short(&kernel.name, NAME_CHARACTERS)) }
        @if !kernel.advice.is_empty() { ul { @for advice in &kernel.advice { li { (advice.text) } } } }
        (each("reads", &|layer| stack::breakdown(&parts(layer.hits, &layer.level.misses))))
        (each("misses over size", &over_size))
        (plots("misses over associativity", &over_ways))
        (plots("reuse distances", &|layer| distances(kernel, layer)))
        (figure("Instructions", instructions(kernel)))
    }
}

fn miss_rates() -> Axis {
    Axis::linear("Miss rate").including(0.0).format(percent)
}

fn over_size(layer: &Layer) -> Markup {
    let level = layer.level;
    let points = level.curve.0.iter().map(|point| (point.cache_kib, 1.0 - point.hit_rate));
    // The curve is flat beyond its last point, and is drawn some way past the present size.
    let (from, to) = (level.cache_kib / 256.0, level.cache_kib * 4.0);
    let at = |kib: f64| (kib, 1.0 - layer.rate(level.curve.misses_at(kib)));
    let mut points: Vec<_> = points.filter(|point| point.0 > from).chain([at(from), at(to)]).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let present = (level.cache_kib, 1.0 - layer.hits as f64 / layer.sectors as f64);
    let plot = Plot::new(Axis::log2("Cache size").format(size), miss_rates())
        .series(Series::line("fully associative", points))
        .series(Series::points(
            format!("{} ways", level.ways),
            level.sizes.iter().map(|at| (at.point.cache_kib, 1.0 - at.point.hit_rate)),
        ))
        .series(Series::points(format!("this cache, {}", size(level.cache_kib)), [present]));
    let knees = level.knees.iter().filter(|knee| knee.cache_kib > from);
    html! { (knees.fold(plot, |plot, knee| plot.mark(knee.cache_kib, format!("{}: {}", knee.setting.clone().unwrap_or_else(|| size(knee.cache_kib)), knee.instruction)))) }
}

fn over_ways(layer: &Layer) -> Plot {
    let points = layer
        .level
        .associativity
        .iter()
        .map(|point| (point.ways.into(), 1.0 - layer.rate(point.misses as f64)));
    Plot::new(Axis::log2("Ways"), miss_rates())
        .size(540, 200)
        .series(Series::line("", points))
        .mark(layer.level.ways.into(), "this cache")
}

/// The histograms of the instructions that miss most.
fn distances(kernel: &KernelCache, layer: &Layer) -> Plot {
    let reads = |one: &InstructionCache| if layer.name == "L1" { one.l1.clone() } else { one.l2.clone() };
    let mut read: Vec<_> = kernel.instructions.iter().map(|one| (reads(one), &one.location)).collect();
    read.sort_by_key(|(reads, _)| std::cmp::Reverse(missed(reads)));
    let reused = read
        .into_iter()
        .filter_map(|(reads, at)| Some((reads.filter(|reads| !reads.distances.is_empty())?, at)));
    let axes = (
        Axis::log2("Cache that it takes to hit").format(size),
        Axis::linear("Share of its reads").including(0.0).format(percent),
    );
    let plot = Plot::new(axes.0, axes.1).size(540, 220).mark(layer.level.cache_kib, "this cache");
    reused.take(DRAWN).fold(plot, |plot, (reads, location)| {
        let sizes = std::iter::successors(Some(reads.distances[0].0), |kib| kib.checked_mul(2));
        let sizes = sizes.take_while(|&kib| reads.distances.last().is_some_and(|last| kib <= last.0));
        let sectors = |kib: u64| reads.distances.iter().find(|bin| bin.0 == kib).map_or(0, |bin| bin.1);
        plot.series(Series::line(
            location.to_string(),
            sizes.map(|kib| (kib as f64, sectors(kib) as f64 / reads.sectors as f64)),
        ))
    })
}

fn instructions(kernel: &KernelCache) -> Table {
    let none = Reads::default();
    let row = |one: &InstructionCache| {
        let own = [
            Cell::code(&one.location.to_string()),
            Cell::count(one.requests),
            Cell::number(one.sectors_per_request, short(one.sectors_per_request)),
        ];
        let levels = [&one.l1, &one.l2].map(|reads| reads.as_ref().unwrap_or(&none));
        own.into_iter()
            .chain(levels.into_iter().flat_map(|reads| level_cells(reads.sectors, reads.hits, &reads.misses)))
            .collect::<Vec<_>>()
    };
    Table::new(
        ["Instruction", "Requests", "Sectors each"].into_iter().chain(LEVEL_HEADINGS),
        by_misses(kernel).into_iter().map(row),
    )
}
