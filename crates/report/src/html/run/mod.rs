//! The page of one simulation: why it took as long as it did.

mod group;
mod memory;
mod timeline;
mod verdict;

use maud::{Markup, html};

use super::number::{self, percent, short};
use super::stack::{self, Part};
use super::{Cell, Page, Table, chart, cpi, figure, figures, tiles};
use crate::text::{self, count, counted, duration};
use group::Group;
use warpclock_gpu::Gpu;
use warpclock_sim::results::{InstructionResult, KernelResult, RunResult};

/// The costliest kernels get charts of their own. The rest are in the tables, which keeps the file small.
const DETAILED_KERNELS: usize = 20;
const LISTED_LAUNCHES: usize = 10_000;
const INSTRUCTIONS_OF_A_RUN: usize = 100;
const INSTRUCTIONS_OF_A_KERNEL: usize = 10;

/// The page for `result`, which should come from a run with [`warpclock_sim::Options::detail`].
pub fn page(trace: &str, gpu: &Gpu, result: &RunResult, notes: &[String]) -> String {
    let all = Group::of(result.kernels.iter().collect());
    let kernels = Group::by_kernel(&result.kernels);
    let sum = &all.sum;
    let subtitle = format!(
        "{}, {} of them distinct, on {}: {} SMs at {} MHz",
        counted(all.launches.len() as u64, "kernel"),
        count(kernels.len() as u64),
        super::origin::changed(&gpu.name, &result.origin),
        gpu.sm.count,
        gpu.sm.clock_mhz
    );
    let rate = |hits: u64, all: u64| text::percent(hits as f64, all as f64);
    let mut page = Page::new("run", trace, subtitle)
        .warnings(
            result.interrupted.then_some("The run was cut short. These are the launches that had finished."),
        )
        .summary(verdict::sentence(sum, gpu))
        .block(tiles([
            ("Cycles", count(sum.cycles)),
            ("Time", duration(sum.cycles as f64 / gpu.sm.clock_mhz / 1e6)),
            ("Warp instructions", count(sum.warp_instructions)),
            ("L1 load hits", rate(sum.l1.load_hits, sum.l1.load_sectors)),
            ("L2 read hits", rate(sum.l2.read_hits, sum.l2.read_sectors)),
            ("DRAM, of its peak", percent(memory::dram_gb_s(sum, gpu) / gpu.dram.bandwidth_gb_s)),
        ]))
        .warnings(notes)
        .section(
            "Cycles",
            "Averaged over the warp schedulers. A stall is charged to what was waited for.",
            causes(sum),
        )
        .section(
            "Kernels",
            "Each kernel's launches together, the costliest first.",
            kernel_table(&kernels, sum),
        );

    let mut costliest = Vec::new();
    for kernel in &kernels {
        costliest.extend(kernel.instructions().into_iter().map(|one| (one, kernel)));
        costliest.sort_by(|a, b| b.0.0.total_cmp(&a.0.0));
        costliest.truncate(INSTRUCTIONS_OF_A_RUN);
    }
    if !costliest.is_empty() {
        let rows = costliest.iter().map(|(one, kernel)| (one, Some(kernel.sum.name.as_str())));
        let guide = "The costliest. An instruction is charged its issue slots and the stalls that it caused in others.";
        page = page.section(
            "Instructions",
            guide,
            html! { (cpi::legend()) (instruction_table(rows.collect(), sum)) },
        );
    }
    let activity = timeline::plots(&all.launches, gpu, 1100);
    if !activity.is_empty() {
        page = page.section("Activity", "Over the whole GPU.", html! { @for plot in activity { (plot) } });
    }
    let listed = match all.launches.len() {
        0..=LISTED_LAUNCHES => "Every launch, in order.",
        _ => "The 10,000 longest launches, in order. The CSV has them all.",
    };
    let hierarchy = html! { (memory::traffic(sum, gpu)) (figures(memory::latencies(&all))) };
    let details =
        kernels.iter().take(DETAILED_KERNELS).enumerate().map(|(rank, kernel)| details(rank, kernel, gpu));
    page.section("Memory", "Bandwidths are means over the time that blocks run.", hierarchy)
        .section(
            "Kernel details",
            "The costliest kernels, each on its own.",
            html! { @for one in details { (one) } },
        )
        .section("Launches", listed, launch_table(&kernels))
        .origin(&result.origin)
        .finish()
}

/// The CPI stack, its waits for data by level, and the warps' states.
fn causes(sum: &KernelResult) -> Markup {
    let states = sum.warp_states.parts().into_iter().map(|(name, cycles)| (name, cycles as f64));
    let states = Part::largest(states, |state| state.1);
    html! {
        (figure("CPI stack", stack::breakdown(&cpi::parts(&sum.cpi_stack))))
        (figures([
            figure("Waits for memory data, by source", stack::breakdown(&memory::stall_levels(&sum.memory_stalls))),
            figure("Warp states, as Nsight Compute names them", stack::breakdown(&states)),
        ]))
    }
}

fn ipc(kernel: &KernelResult) -> Cell {
    Cell::optional((kernel.cycles > 0).then(|| kernel.warp_instructions as f64 / kernel.cycles as f64), short)
}

fn kernel_table(kernels: &[Group], all: &KernelResult) -> Markup {
    let rows = kernels.iter().take(LISTED_LAUNCHES).enumerate().map(|(rank, Group { launches, sum })| {
        [
            Cell::name(html! { @if rank < DETAILED_KERNELS { a href={ "#kernel-" (rank) } { (sum.name) } } @else { (sum.name) } }),
            Cell::count(launches.len() as u64),
            Cell::count(sum.cycles),
            Cell::share(sum.cycles as f64, all.cycles as f64),
            ipc(sum),
            Cell::share(sum.l1.load_hits as f64, sum.l1.load_sectors as f64),
            Cell::share(sum.l2.read_hits as f64, sum.l2.read_sectors as f64),
            cpi::cell(&sum.cpi_stack, 1.0),
        ]
    });
    let headings = ["Kernel", "Launches", "Cycles", "Share", "Warp IPC", "L1 hits", "L2 hits", "CPI stack"];
    html! { (cpi::legend()) (Table::new(headings, rows)) }
}

fn launch_table(kernels: &[Group]) -> Markup {
    let mut launches: Vec<_> = kernels
        .iter()
        .flat_map(|kernel| kernel.launches.iter().map(|&launch| (launch, &kernel.sum.name)))
        .collect();
    launches.sort_by_key(|(launch, _)| (std::cmp::Reverse(launch.cycles), launch.id));
    launches.truncate(LISTED_LAUNCHES);
    launches.sort_by_key(|(launch, _)| launch.id);
    let longest = launches.iter().map(|(launch, _)| launch.cycles).max().unwrap_or(1) as f64;
    let shape =
        |shape: [u32; 3]| Cell::number(shape.into_iter().map(f64::from).product(), text::shape(shape));
    let rows = launches.iter().map(|&(launch, name)| {
        [
            Cell::number(launch.id as f64, launch.id),
            Cell::name(name),
            shape(launch.grid),
            shape(launch.block),
            Cell::share(launch.occupancy, 1.0),
            Cell::count(launch.cycles),
            ipc(launch),
            cpi::cell(&launch.cpi_stack, launch.cycles as f64 / longest),
        ]
    });
    let headings = ["Launch", "Kernel", "Grid", "Block", "Occupancy", "Cycles", "Warp IPC", "CPI stack"];
    html! { (cpi::legend()) (Table::new(headings, rows)) }
}

/// Instructions, the costliest first, each with its kernel's name if the table has several.
fn instruction_table(rows: Vec<(&(f64, InstructionResult), Option<&str>)>, whole: &KernelResult) -> Table {
    let (most, named) =
        rows.first().map_or((1.0, false), |((cycles, _), kernel)| (*cycles, kernel.is_some()));
    let lines = rows.iter().any(|((_, instruction), _)| instruction.line.is_some());
    let headings = [named.then_some("Kernel"), Some("PC"), lines.then_some("Line")];
    let headings =
        headings.into_iter().flatten().chain(["Opcode", "Executions", "Cycles", "Share", "CPI stack"]);
    let row = |((cycles, instruction), kernel): (&(f64, InstructionResult), Option<&str>)| {
        let cells = [
            kernel.map(Cell::name),
            Some(Cell::number(instruction.pc.into(), html! { code { (format!("{:04x}", instruction.pc)) } })),
            lines.then(|| Cell::optional(instruction.line.map(f64::from), |line| line.to_string())),
            Some(Cell::name(&instruction.opcode)),
            Some(Cell::count(instruction.executions)),
            Some(Cell::count(cycles.round() as u64)),
            Some(Cell::share(*cycles, whole.cycles as f64)),
            Some(cpi::cell(&instruction.cpi_stack, cycles / most)),
        ];
        cells.into_iter().flatten().collect::<Vec<_>>()
    };
    Table::new(headings, rows.into_iter().map(row))
}

fn details(rank: usize, kernel: &Group, gpu: &Gpu) -> Markup {
    let Group { launches, sum } = kernel;
    let instructions = kernel.instructions();
    let rows = instructions.iter().take(INSTRUCTIONS_OF_A_KERNEL).map(|one| (one, None)).collect();
    let longest = launches.iter().copied().rev().max_by_key(|launch| launch.cycles).unwrap_or(sum);
    html! {
        details #{ "kernel-" (rank) } {
            summary { b { (count(sum.cycles)) " cycles " } code { (sum.name) } }
            p { (verdict::sentence(sum, gpu)) }
            (causes(sum))
            @if !instructions.is_empty() { (figure("Its costliest instructions", instruction_table(rows, sum))) }
            (figure("Memory traffic", memory::traffic(sum, gpu)))
            (figures(memory::latencies(kernel)))
            h3 { "Its longest launch, number " (longest.id) }
            p.guide {
                "An SM holds " (counted(longest.blocks_per_sm.into(), "block")) ", limited by "
                (limit(longest)) ". Occupancy is " (percent(longest.occupancy)) "."
            }
            (figures(timeline::plots(&[longest], gpu, 540)))
        }
    }
}

fn limit(launch: &KernelResult) -> &'static str {
    use warpclock_gpu::Limit;
    match launch.occupancy_limit {
        Limit::Warps => "warp slots",
        Limit::Blocks => "block slots",
        Limit::Registers => "registers",
        Limit::SharedMemory => "shared memory",
    }
}
