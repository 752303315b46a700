//! The page of a difference: one result beside another.

use maud::{Markup, html};

use super::{Cell, Page, Table, cpi, figure, stack};
use crate::diff::{fate, headline, signed};
use crate::labels::Labels;
use crate::text::{counted, duration, typed};
use warpclock_analysis::diff::{Difference, KernelChange, KeyChange, Side};

/// The page for `difference`.
pub fn page(difference: &Difference) -> String {
    let Difference { a, b, keys, kernels, notes, origin, .. } = difference;
    let stack = |letter, side: &Side| {
        figure(&format!("{letter}: {}", side.name), stack::breakdown(&cpi::parts(&side.stack_ns)))
    };
    let causes =
        html! { (stack("A", a)) (stack("B", b)) (cpi::changes(["A", "B"], &a.stack_ns, &b.stack_ns)) };
    Page::new("diff", format!("{} against {}", b.name, a.name), counted(kernels.len() as u64, "kernel"))
        .summary(format!("{} {}", headline(difference), cpi::largest_change(&a.stack_ns, &b.stack_ns)))
        .warnings(notes)
        .section(
            "Keys",
            "What the two results were made from, where it differs.",
            key_table(["A", "B"], keys),
        )
        .section("Cycles", "The CPI stack of each, and the time that each cause gains or loses.", causes)
        .section(
            "Launches",
            "The upper bar is A and the lower one B. Their lengths are times.",
            launches(kernels),
        )
        .origin(origin)
        .finish()
}

/// Keys with their two values.
pub(super) fn key_table([a, b]: [&str; 2], keys: &[KeyChange]) -> Markup {
    let row = |change: &KeyChange| {
        [Cell::name(&change.key), Cell::text(typed(&change.a)), Cell::text(typed(&change.b))]
    };
    html! { @if keys.is_empty() { p { "No key is known to differ." } } @else { (Table::new(["Key", a, b], keys.iter().map(row))) } }
}

fn launches(kernels: &[KernelChange]) -> Markup {
    let labels = Labels::new(kernels.iter().map(|kernel| &kernel.name));
    let sides = kernels.iter().flat_map(|kernel| [&kernel.a, &kernel.b]).flatten();
    let longest = sides.map(|side| side.time_ns).fold(0.0, f64::max);
    let row = |kernel: &KernelChange| {
        let time =
            |side: &Option<Side>| Cell::optional(side.as_ref().map(|side| side.time_ns / 1e9), duration);
        let [a, b] = [&kernel.a, &kernel.b].map(|side| side.clone().unwrap_or_default());
        let bar = |side: &Side| stack::bar(&cpi::parts(&side.stack_ns), side.time_ns / longest);
        [
            Cell::number(kernel.id as f64, kernel.id),
            Cell::kernel(&labels, &kernel.name),
            time(&kernel.a),
            time(&kernel.b),
            Cell::optional(kernel.speedup.map(|speedup| 1.0 / speedup - 1.0), signed),
            Cell::words(fate(kernel, cpi::label)),
            Cell::bar(b.time_ns - a.time_ns, html! { (bar(&a)) (bar(&b)) }),
        ]
    };
    let headings = ["Launch", "Kernel", "A", "B", "Change", "What moved", "CPI stacks"];
    html! { (cpi::legend()) (Table::new(headings, kernels.iter().map(row))) }
}
