//! A run's kernels: the tables of them and of their launches, and each one's details.

use std::collections::HashMap;

use maud::{Markup, html};

use super::group::Group;
use super::instructions::{self, Row};
use super::number::{percent, short};
use super::{Cell, Table, activity, causes, cpi, figure, figures, memory, peaks, where_cycles_go};
use crate::html::kernel_name;
use crate::labels::Labels;
use crate::text::{self, count, counted};
use warpclock_gpu::{Gpu, Limit};
use warpclock_sim::results::{InstructionResult, KernelResult};

/// The costliest kernels get charts of their own, which keeps the file small.
pub(super) const CHARTED: usize = 20;
/// These have details without charts. A row of any other leads to its launches.
const DESCRIBED: usize = 300;
/// The most rows in the table of kernels, and in that of launches.
pub(super) const LISTED: usize = 10_000;
const INSTRUCTIONS_OF_A_KERNEL: usize = 10;
pub(super) const INSTRUCTIONS_OF_A_RUN: usize = 100;

/// Each kernel's launches together, the costliest kernel first.
pub(super) struct Kernels<'a> {
    pub groups: Vec<Group<'a>>,
    pub labels: Labels<'a>,
    /// Each traced name's place in `groups`.
    pub ranks: HashMap<&'a str, usize>,
}

impl<'a> Kernels<'a> {
    pub fn new(launches: &'a [KernelResult]) -> Self {
        let groups = Group::by_kernel(launches);
        let names = || groups.iter().map(|group| &group.launches[0].name);
        Self { labels: Labels::new(names()), ranks: names().map(String::as_str).zip(0..).collect(), groups }
    }

    /// A kernel's name, which leads to its details.
    fn cell(&self, traced: &str) -> Cell {
        let (rank, label) = (self.ranks[traced], self.labels.of(traced));
        let link = html! {
            @if rank < DESCRIBED { a href={ "#kernel-" (rank) } { (label) } } @else { a href="#launches" data-filter { (label) } }
        };
        Cell::link(link, label, traced)
    }

    pub fn table(&self, whole: f64) -> Markup {
        let rows = self.groups.iter().take(LISTED).map(|Group { launches, sum }| {
            [
                self.cell(&sum.name),
                Cell::count(launches.len() as u64),
                Cell::count(sum.cycles),
                Cell::share(sum.cycles as f64, whole),
                ipc(sum),
                Cell::share(sum.l1.load_hits as f64, sum.l1.load_sectors as f64),
                Cell::share(sum.l2.read_hits as f64, sum.l2.read_sectors as f64),
                cpi::cell(&sum.cpi_stack, 1.0),
            ]
        });
        let headings =
            ["Kernel", "Launches", "Cycles", "Share", "Warp IPC", "L1 hits", "L2 hits", "CPI stack"];
        html! { (cpi::legend()) (Table::new(headings, rows)) }
    }

    pub fn launch_table(&self) -> Markup {
        let mut launches = Vec::from_iter(self.groups.iter().flat_map(|group| &group.launches));
        launches.sort_by_key(|launch| (std::cmp::Reverse(launch.cycles), launch.id));
        let longest = launches.first().map_or(1, |launch| launch.cycles) as f64;
        launches.truncate(LISTED);
        launches.sort_by_key(|launch| launch.id);
        let shape =
            |shape: [u32; 3]| Cell::number(shape.into_iter().map(f64::from).product(), text::shape(shape));
        let rows = launches.iter().map(|launch| {
            [
                Cell::number(launch.id as f64, launch.id),
                self.cell(&launch.name),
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

    /// The instructions of all kernels for which `measure` is largest, and not 0.
    pub fn foremost(&self, measure: impl Fn(&InstructionResult) -> f64) -> Vec<Row> {
        let mut foremost = Vec::new();
        for group in &self.groups {
            foremost
                .extend(group.instructions().into_iter().map(|one| (measure(&one), one, &group.sum.name)));
            foremost.retain(|row| row.0 > 0.0);
            foremost.sort_by(|a, b| b.0.total_cmp(&a.0));
            foremost.truncate(INSTRUCTIONS_OF_A_RUN);
        }
        foremost.into_iter().map(|(_, one, name)| (one, Some(self.cell(name)))).collect()
    }

    pub fn details(&self, gpu: &Gpu) -> Markup {
        html! { @for rank in 0..self.groups.len().min(DESCRIBED) { (self.describe(rank, gpu)) } }
    }

    fn describe(&self, rank: usize, gpu: &Gpu) -> Markup {
        let group @ Group { launches, sum } = &self.groups[rank];
        let (all, charted) = (group.instructions(), rank < CHARTED);
        let rows = Vec::from_iter(all.iter().take(INSTRUCTIONS_OF_A_KERNEL).map(|one| (one.clone(), None)));
        let longest = launches.iter().copied().rev().max_by_key(|launch| launch.cycles).unwrap_or(sum);
        let (label, name) = (self.labels.of(&sum.name), kernel_name(&sum.name));
        html! {
            details #{ "kernel-" (rank) } {
                summary { b { (count(sum.cycles)) " cycles " } code { (label) } }
                @if name != label { p { code { (name) } } }
                p { (where_cycles_go(sum)) }
                (causes(sum))
                @if charted && !rows.is_empty() {
                    (figure("Its costliest instructions", instructions::by_cost(&rows, sum.cycles as f64)))
                }
                @if let Some(lines) = instructions::by_line(&all, sum.cycles as f64).filter(|_| charted) {
                    (figure("Its cycles by line of source", lines))
                }
                (figure("Shares of peak", peaks::shares(sum, gpu)))
                (peaks::counters(sum))
                (figure("Memory traffic", memory::traffic(sum)))
                @if charted { (figures(memory::latencies(group))) }
                h3 { "Its longest launch, number " (longest.id) }
                p.guide {
                    "An SM holds " (counted(longest.blocks_per_sm.into(), "block")) ", limited by "
                    (limit(longest)) ". Occupancy is " (percent(longest.occupancy)) "."
                }
                @if charted { (figures(activity::plots(&[longest], None, 540))) }
            }
        }
    }
}

fn ipc(kernel: &KernelResult) -> Cell {
    Cell::optional((kernel.cycles > 0).then(|| kernel.warp_instructions as f64 / kernel.cycles as f64), short)
}

fn limit(launch: &KernelResult) -> &'static str {
    match launch.occupancy_limit {
        Limit::Warps => "warp slots",
        Limit::Blocks => "block slots",
        Limit::Registers => "registers",
        Limit::SharedMemory => "shared memory",
    }
}
