//! Tables of instructions: by cost, by wasted traffic, and by line of source.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::number::short;
use super::{Cell, Table, cpi};
use warpclock_sim::results::{CpiStack, InstructionResult};

/// The most lines of one kernel's source that are listed.
const SOURCE_LINES: usize = 400;

/// An instruction, with its kernel's cell if the table has several kernels.
pub(super) type Row = (InstructionResult, Option<Cell>);

/// A table whose rows say which instruction it is, and then have the cells that `figures` gives.
fn table<const N: usize>(
    rows: &[Row],
    headings: [&str; N],
    figures: impl Fn(&InstructionResult) -> [Cell; N],
) -> Table {
    let named = rows.iter().any(|row| row.1.is_some());
    let lines = rows.iter().any(|row| row.0.line.is_some());
    let which = [named.then_some("Kernel"), Some("PC"), lines.then_some("Line"), Some("Instruction")];
    let row = |(one, kernel): &Row| {
        let which = [
            kernel.clone(),
            Some(Cell::number(one.pc.into(), html! { code { (format!("{:04x}", one.pc)) } })),
            lines.then(|| Cell::optional(one.line.map(f64::from), |line| line.to_string())),
            Some(Cell::code(one.text())),
        ];
        Vec::from_iter(which.into_iter().flatten().chain(figures(one)))
    };
    Table::new(which.into_iter().flatten().chain(headings), rows.iter().map(row))
}

/// Instructions, the costliest first, as shares of `whole` cycles.
pub(super) fn by_cost(rows: &[Row], whole: f64) -> Table {
    let most = rows.first().map_or(1.0, |row| row.0.cpi_stack.total());
    table(rows, ["Executions", "Cycles", "Share", "CPI stack"], |one| {
        let cycles = one.cpi_stack.total();
        let share = Cell::share(cycles, whole);
        [
            Cell::count(one.executions),
            Cell::count(cycles.round() as u64),
            share,
            cpi::cell(&one.cpi_stack, cycles / most),
        ]
    })
}

/// Instructions that touch more sectors, or pass through the banks more often, than their data needs.
pub(super) fn by_waste(rows: &[Row]) -> Table {
    table(rows, ["Fault", "Executions", "Each takes", "Would take", "Excess in all"], |one| {
        let waste = one.waste();
        let each = |count: u64| count as f64 / one.executions.max(1) as f64;
        let cell = |count| Cell::number(each(count), format!("{} {}", short(each(count)), waste.unit));
        let (taken, needed) = (cell(waste.count), cell(waste.count - waste.excess));
        [Cell::text(waste.fault), Cell::count(one.executions), taken, needed, Cell::count(waste.excess)]
    })
}

/// One kernel's cycles by line of source, in the order of the source, if the trace has line numbers.
pub(super) fn by_line(instructions: &[InstructionResult], whole: f64) -> Option<Markup> {
    let mut lines = BTreeMap::<_, (CpiStack, Option<&str>)>::new();
    for one in instructions {
        let Some(line) = one.line else { continue };
        lines.entry((one.file.as_deref(), line)).or_insert((CpiStack::default(), one.source.as_deref())).0 +=
            one.cpi_stack;
    }
    let mut lines = Vec::from_iter(lines);
    lines.sort_by(|a, b| b.1.0.total().total_cmp(&a.1.0.total()));
    lines.truncate(SOURCE_LINES);
    let most = lines.first()?.1.0.total();
    lines.sort_by_key(|line| line.0);
    let (files, text) =
        (lines.iter().any(|line| line.0.0.is_some()), lines.iter().any(|line| line.1.1.is_some()));
    let rows = lines.iter().map(|&((file, line), (stack, source))| {
        let cells = [
            files.then(|| Cell::name(file.and_then(|path| path.rsplit('/').next()).unwrap_or_default())),
            Some(Cell::number(line.into(), line)),
            text.then(|| Cell::code(source.unwrap_or_default())),
            Some(Cell::count(stack.total().round() as u64)),
            Some(Cell::share(stack.total(), whole)),
            Some(cpi::cell(&stack, stack.total() / most)),
        ];
        Vec::from_iter(cells.into_iter().flatten())
    });
    let headings = [files.then_some("File"), Some("Line"), text.then_some("Source")].into_iter().flatten();
    Some(html! {
        (Table::new(headings.chain(["Cycles", "Share", "CPI stack"]), rows))
        @if !text && !files { p.guide { "The trace has no source. " code { "--source FILE.cu" } " puts it beside the lines." } }
    })
}
