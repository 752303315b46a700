//! The page of one simulation: where its cycles went.

mod activity;
mod group;
mod instructions;
mod kernels;
mod memory;
mod peaks;

use std::collections::HashSet;

use maud::{Markup, html};

use super::number::{self, percent};
use super::stack::{self, Part};
use super::{Cell, Page, Table, chart, cpi, energy, figure, figures, tiles};
use crate::energy::{basis, joules, watts};
use crate::text::{self, count, counted, duration};
use group::Group;
use kernels::{CHARTED, Kernels, LISTED};
use warpclock_gpu::Gpu;
use warpclock_sim::results::{KernelResult, RunResult};

/// The page for `result`, which should come from a run with [`warpclock_sim::Options::detail`].
pub fn page(trace: &str, gpu: &Gpu, result: &RunResult, notes: &[String]) -> String {
    let (all, kernels) = (Group::of(result.kernels.iter().collect()), Kernels::new(&result.kernels));
    let (sum, whole) = (&all.sum, all.sum.cycles as f64);
    let subtitle = format!(
        "{}, {} of them distinct, on {}: {} SMs at {} MHz",
        counted(all.launches.len() as u64, "kernel"),
        count(kernels.groups.len() as u64),
        super::origin::changed(&gpu.name, &result.origin),
        gpu.sm.count,
        gpu.sm.clock_mhz
    );
    let rate = |hits: u64, all: u64| text::percent(hits as f64, all as f64);
    let mut page = Page::new("run", trace, subtitle)
        .warnings(result.interrupted.then_some("The run was cut short. These are the launches that had finished."))
        .summary(html! { (where_cycles_go(sum)) " To test what would help, use " code { "warpclock explain" } "." })
        .block(tiles([
            ("Cycles", count(result.cycles)),
            ("Time in kernels", duration(result.kernel_ns() / 1e9)),
            ("Time with copies", duration(result.elapsed_ns / 1e9)),
            ("Energy in kernels", joules(sum.energy_uj.total())),
            ("Power", watts(sum.energy_uj.watts(result.kernel_ns()))),
            ("Warp instructions", count(result.warp_instructions)),
            ("L1 load hits", rate(sum.l1.load_hits, sum.l1.load_sectors)),
            ("L2 read hits", rate(sum.l2.read_hits, sum.l2.read_sectors)),
            ("DRAM, of its peak", percent(memory::dram_gb_s(sum) / gpu.dram.bandwidth_gb_s)),
        ]))
        .warnings(notes)
        .section("Cycles", "Averaged over the warp schedulers. A stall is charged to what was waited for.", causes(sum))
        .section(
            "Kernels",
            "Each kernel's launches together, the costliest first. A row leads to that kernel's details.",
            kernels.table(whole),
        );
    let guide = "Over all SMs, while blocks run. A busy unit need not be the one that limits a kernel.";
    let units = html! { (peaks::shares(sum, gpu)) (peaks::counters(sum)) (peaks::roofline(&kernels, gpu)) };
    page = page.section("Peaks", guide, units);
    let costliest = kernels.foremost(|one| one.cpi_stack.total());
    if !costliest.is_empty() {
        let guide = "The costliest. An instruction is charged its issue slots and the stalls that it caused in others.";
        page = page.section(
            "Instructions",
            guide,
            html! { (cpi::legend()) (instructions::by_cost(&costliest, whole)) },
        );
    }
    let wasteful = kernels.foremost(|one| one.waste().excess as f64);
    if !wasteful.is_empty() {
        let guide =
            "Uncoalesced accesses and shared-memory bank conflicts, against what a whole warp's data needs.";
        page = page.section("Wasted accesses", guide, html! { (instructions::by_waste(&wasteful)) });
    }
    let activity = activity::plots(&all.launches, Some(&kernels), 1100);
    if !activity.is_empty() {
        let guide = "Over the whole GPU. The strip at the top is the kernel; point at a peak for its launch.";
        page = page.section("Activity", guide, html! { @for plot in activity { (plot) } });
    }
    let listed = match all.launches.len() {
        0..=LISTED => "Every launch, in order.".into(),
        _ => format!("The {} longest launches, in order. The CSV has them all.", count(LISTED as u64)),
    };
    let hierarchy = html! { (memory::traffic(sum)) (figures(memory::latencies(&all))) };
    page.section("Memory", "Bandwidths are means over the time that blocks run.", hierarchy)
        .section("Energy", basis(&result.notes), energy::breakdown(&sum.energy_uj))
        .section("Kernel details", "The costliest kernels, each on its own.", kernels.details(gpu))
        .section("Launches", &listed, kernels.launch_table())
        .origin(&result.origin)
        .finish()
}

/// The launches whose instructions a page may show: those of the kernels that have charts, or one of the
/// run's costliest instructions.
pub fn shown_instructions(result: &mut RunResult) -> impl Iterator<Item = &mut KernelResult> {
    let mut groups = Group::by_kernel(&result.kernels);
    let mut names = HashSet::<_>::from_iter(groups.iter().take(CHARTED).map(|group| group.sum.name.clone()));
    let costliest =
        |group: &Group| group.instructions().first().map_or(0, |one| one.cpi_stack.total().to_bits());
    groups.sort_by_cached_key(|group| std::cmp::Reverse(costliest(group)));
    names.extend(groups.into_iter().take(kernels::INSTRUCTIONS_OF_A_RUN).map(|group| group.sum.name));
    result.kernels.iter_mut().filter(move |launch| names.contains(&launch.name))
}

/// A sentence on the largest part of the CPI stack's bar. What limits a kernel is for `explain` to say.
fn where_cycles_go(sum: &KernelResult) -> String {
    let level =
        memory::stall_levels(&sum.memory_stalls).into_iter().max_by(|a, b| a.value.total_cmp(&b.value));
    match (cpi::largest(&sum.cpi_stack), level) {
        (Some((sentence, "mem_data")), Some(level)) => {
            format!("{sentence}, most of all from {}.", level.label)
        }
        (Some((sentence, _)), _) => sentence + ".",
        (None, _) => "No kernel was simulated.".into(),
    }
}

/// The CPI stack, its waits for data by level, and the warps' states.
fn causes(sum: &KernelResult) -> Markup {
    let states = sum.warp_states.parts().into_iter().map(|(name, cycles)| (name, cycles as f64));
    let parts = [
        ("Waits for memory data, by source", memory::stall_levels(&sum.memory_stalls)),
        ("Warp states, as Nsight Compute names them", Part::largest(states, |state| state.1)),
    ];
    let seen = parts.iter().filter(|(_, parts)| parts.iter().any(|part| part.value > 0.0));
    html! {
        (figure("CPI stack", stack::breakdown(&cpi::parts(&sum.cpi_stack))))
        (figures(seen.map(|(caption, parts)| figure(caption, stack::breakdown(parts)))))
    }
}
