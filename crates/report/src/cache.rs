//! A cache analysis as text and CSV.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::Value;

use super::csv::Rows;
use super::html::number::bytes;
use super::names;
use super::text::{NAME_WIDTH, count, counted, percent, write_table};
use warpclock_analysis::reuse::{CacheResult, InstructionCache, KernelCache, Level, Misses, Reads};

/// Kernels that the text describes in full.
const DETAILED: usize = 3;
/// Instructions that it lists of each.
const LISTED: usize = 8;

/// One of a kernel's two levels.
pub(super) struct Layer<'a> {
    pub name: &'static str,
    pub sectors: u64,
    pub hits: u64,
    pub level: &'a Level,
}

impl Layer<'_> {
    /// The hit rate, given the sectors that miss.
    pub fn rate(&self, misses: f64) -> f64 {
        1.0 - misses / self.sectors as f64
    }
}

/// The levels that a kernel reads from.
pub(super) fn layers(kernel: &KernelCache) -> impl Iterator<Item = Layer<'_>> {
    let KernelCache { l1, l2, .. } = kernel;
    let layers = [
        Layer { name: "L1", sectors: l1.load_sectors, hits: l1.load_hits, level: &l1.level },
        Layer { name: "L2", sectors: l2.read_sectors, hits: l2.read_hits, level: &l2.level },
    ];
    layers.into_iter().filter(|layer| layer.sectors > 0)
}

/// Up to `most` kernels that use the caches, those that miss most first; of each name, only one.
pub(super) fn worst(result: &CacheResult, most: usize) -> Vec<&KernelCache> {
    let mut kernels: Vec<_> =
        result.kernels.iter().filter(|kernel| !kernel.instructions.is_empty()).collect();
    kernels.sort_by_key(|kernel| Reverse(kernel.missed_sectors()));
    let mut seen = std::collections::HashSet::new();
    kernels.into_iter().filter(|kernel| seen.insert(&kernel.name)).take(most).collect()
}

/// A kernel's instructions, those that miss most first.
pub(super) fn by_misses(kernel: &KernelCache) -> Vec<&InstructionCache> {
    let mut instructions: Vec<_> = kernel.instructions.iter().collect();
    instructions.sort_by_key(|one| Reverse((missed(&one.l1) + missed(&one.l2), one.sectors)));
    instructions
}

pub(super) fn missed(reads: &Option<Reads>) -> u64 {
    reads.as_ref().map_or(0, |reads| reads.sectors - reads.hits)
}

/// A size in KiB, in the unit that suits it.
pub(super) fn size(kib: f64) -> String {
    bytes(kib * 1024.0)
}

/// Writes a row for each kernel, then why the worst of them miss.
pub fn write_text(out: &mut dyn Write, result: &CacheResult) -> io::Result<()> {
    let interrupted = if result.interrupted { " (interrupted)" } else { "" };
    let kernels = counted(result.kernels.len() as u64, "kernel");
    writeln!(out, "{kernels} on {}; traffic is in 32-byte sectors{interrupted}\n", result.gpu)?;
    let row = |KernelCache { id, name, l1, l2, .. }: &KernelCache| {
        vec![
            id.to_string(),
            names::short(name, NAME_WIDTH),
            count(l1.load_sectors),
            percent(l1.load_hits as f64, l1.load_sectors as f64),
            count(l2.read_sectors),
            percent(l2.read_hits as f64, l2.read_sectors as f64),
            count(l2.dram_sectors),
        ]
    };
    let titles = ["#", "<kernel", "L1 loads", "L1 hits", "L2 reads", "L2 hits", "DRAM reads"];
    write_table(out, &titles, result.kernels.iter().map(row))?;
    let detailed = worst(result, DETAILED);
    detailed.iter().try_for_each(|kernel| write_kernel(out, kernel))?;
    if result.kernels.iter().filter(|kernel| layers(kernel).next().is_some()).count() > detailed.len() {
        writeln!(out, "\nThese miss most. --kernels picks others, and --json has them all.")?;
    }
    Ok(())
}

fn write_kernel(out: &mut dyn Write, kernel: &KernelCache) -> io::Result<()> {
    writeln!(out, "\nKernel {}, {}", kernel.id, names::short(&kernel.name, 2 * NAME_WIDTH))?;
    if layers(kernel).next().is_some() {
        write_levels(out, kernel)?;
    }
    let reads = |reads: &Option<Reads>| match reads {
        Some(reads) => [percent(reads.hits as f64, reads.sectors as f64), main_type(reads).into()],
        None => ["-".into(), String::new()],
    };
    let row = |one: &InstructionCache| {
        let sizes =
            [one.location.to_string(), count(one.requests), format!("{:.1}", one.sectors_per_request)];
        sizes.into_iter().chain(reads(&one.l1)).chain(reads(&one.l2)).collect()
    };
    let titles =
        ["<instruction", "requests", "sectors each", "L1 hits", "<most misses", "L2 hits", "<most misses"];
    writeln!(out)?;
    write_table(out, &titles, by_misses(kernel).into_iter().take(LISTED).map(row))?;
    kernel.advice.iter().try_for_each(|advice| writeln!(out, "\nAdvice: {}", advice.text))
}

fn write_levels(out: &mut dyn Write, kernel: &KernelCache) -> io::Result<()> {
    let mut table = |corner: &str, titles: Vec<String>, cells: &dyn Fn(&Layer) -> Vec<String>| {
        let row = |layer: Layer| {
            [vec![format!("{}, {}", layer.name, size(layer.level.cache_kib))], cells(&layer)].concat()
        };
        writeln!(out)?;
        write_table(out, &[vec![format!("<{corner}")], titles].concat(), layers(kernel).map(row))
    };
    let types = Misses::default().parts().into_iter().map(|part| part.0.replace('_', " "));
    table("misses", types.collect(), &|layer| {
        layer
            .level
            .misses
            .parts()
            .into_iter()
            .map(|part| percent(part.1 as f64, layer.sectors as f64))
            .collect()
    })?;
    let mut ways: Vec<_> =
        layers(kernel).flat_map(|layer| &layer.level.associativity).map(|point| point.ways).collect();
    ways.sort_unstable();
    ways.dedup();
    table("hits by ways", ways.iter().map(u32::to_string).collect(), &|layer| {
        let point = |ways: &u32| layer.level.associativity.iter().find(|point| point.ways == *ways);
        ways.iter()
            .map(|ways| point(ways).map_or("-".into(), |at| percent(layer.rate(at.misses as f64), 1.0)))
            .collect()
    })?;
    for layer in layers(kernel) {
        let sizes = layer
            .level
            .sizes
            .iter()
            .map(|at| format!("{} at {}", percent(at.point.hit_rate, 1.0), size(at.size_kib)));
        writeln!(out, "\n{} hits by size: {}", layer.name, sizes.collect::<Vec<_>>().join(", "))?;
        for knee in &layer.level.knees {
            let share = percent(knee.sectors as f64, layer.sectors as f64);
            let size = size(knee.cache_kib);
            let setting =
                knee.setting.as_ref().zip(knee.hit_rate).map_or(String::new(), |(setting, rate)| {
                    format!("; --set {setting} gives {} hits", percent(rate, 1.0))
                });
            writeln!(
                out,
                "  knee at {size} of cache: {share} of the reads, led by {}{setting}",
                knee.instruction
            )?;
        }
    }
    Ok(())
}

fn main_type(reads: &Reads) -> &'static str {
    let misses = Misses { latency: 0, ..reads.misses }.parts();
    misses.into_iter().rev().filter(|part| part.1 > 0).max_by_key(|part| part.1).map_or("", |part| part.0)
}

/// Writes a row for each instruction of each kernel.
pub fn write_csv(out: &mut dyn Write, result: &CacheResult) -> io::Result<()> {
    rows(result).write(out)
}

/// The table that [`write_csv`] writes.
pub fn rows(result: &CacheResult) -> Rows<'_> {
    let figures = |reads: &Reads| {
        [vec![("sectors", reads.sectors), ("hits", reads.hits)], reads.misses.parts()].concat()
    };
    let none = Reads::default();
    let own =
        ["kernel", "name", "pc", "opcode", "line", "local", "requests", "sectors", "sectors_per_request"];
    let levels = ["l1", "l2"]
        .into_iter()
        .flat_map(|level| figures(&none).into_iter().map(move |part| format!("{level}.{}", part.0)));
    let header = Vec::from_iter(own.map(String::from).into_iter().chain(levels));
    let row = move |(kernel, one): (&KernelCache, &InstructionCache)| {
        let own: [Value; 9] = [
            kernel.id.into(),
            kernel.name.as_str().into(),
            one.location.pc.into(),
            one.location.opcode.as_str().into(),
            one.location.line.into(),
            one.local.into(),
            one.requests.into(),
            one.sectors.into(),
            one.sectors_per_request.into(),
        ];
        let levels =
            [&one.l1, &one.l2].into_iter().flat_map(|reads| figures(reads.as_ref().unwrap_or(&none)));
        own.into_iter().chain(levels.map(|part| part.1.into())).collect()
    };
    let all =
        result.kernels.iter().flat_map(|kernel| kernel.instructions.iter().map(move |one| (kernel, one)));
    Rows::new(header, all.map(row)).with_origin(&result.origin)
}
