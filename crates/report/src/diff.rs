//! The difference of two results as text and CSV.

use std::io::{self, Write};

use super::csv::Rows;
use super::labels::Labels;
use super::names;
use super::text::{count, duration, typed, write_table};
use warpclock_analysis::diff::{Difference, KernelChange, Side, moved};
use warpclock_sim::results::CpiStack;

/// A share with its sign: `+12.5%`.
pub(super) fn signed(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}

/// The two totals, and what became of the time.
pub fn headline(Difference { a, b, speedup, .. }: &Difference) -> String {
    let side = |side: &Side| {
        let energy = side.energy_uj.map(|uj| format!(", {uj:.1} µJ")).unwrap_or_default();
        format!("{} takes {} cycles, {}{energy}", side.name, count(side.cycles), duration(side.time_ns / 1e9))
    };
    format!("{}; {}: {} in time, a speed-up of {speedup:.3}.", side(a), side(b), signed(1.0 / speedup - 1.0))
}

/// The three parts of a stack of time that moved most, under the names that `name` gives their keys.
pub(super) fn what_moved(a: &CpiStack, b: &CpiStack, name: fn(&'static str) -> &'static str) -> String {
    let parts = moved(a, b).into_iter().take(3);
    Vec::from_iter(parts.map(|(part, change)| format!("{} {}", name(part), signed(change)))).join(", ")
}

/// [`what_moved`] in a launch, or which result alone has it.
pub(super) fn fate(kernel: &KernelChange, name: fn(&'static str) -> &'static str) -> String {
    match (&kernel.a, &kernel.b) {
        (Some(a), Some(b)) => what_moved(&a.stack_ns, &b.stack_ns, name),
        (first, _) => format!("only in {}", if first.is_some() { "A" } else { "B" }),
    }
}

/// Writes the keys that differ, the totals, and a row for each launch.
pub fn write_text(out: &mut dyn Write, difference: &Difference) -> io::Result<()> {
    let Difference { a, b, keys, kernels, .. } = difference;
    writeln!(out, "A is {}, and B is {}\n", a.name, b.name)?;
    if keys.is_empty() {
        writeln!(out, "No key is known to differ.")?;
    } else {
        let shown = |value| names::cut(&typed(value), 100);
        let rows =
            keys.iter().map(|change| vec![names::cut(&change.key, 100), shown(&change.a), shown(&change.b)]);
        write_table(out, &["<key", "A", "B"], rows)?;
    }
    writeln!(out, "\n{}", headline(difference))?;
    let parts = what_moved(&a.stack_ns, &b.stack_ns, |part| part);
    if !parts.is_empty() {
        writeln!(out, "What moved, as shares of A's time: {parts}")?;
    }
    let labels = Labels::new(kernels.iter().map(|kernel| &kernel.name));
    let row = |kernel: &KernelChange| {
        let cycles = |side: &Option<Side>| side.as_ref().map_or("-".into(), |side| count(side.cycles));
        vec![
            kernel.id.to_string(),
            labels.of(&kernel.name).into(),
            cycles(&kernel.a),
            cycles(&kernel.b),
            kernel.speedup.map_or("-".into(), |speedup| signed(1.0 / speedup - 1.0)),
            fate(kernel, |part| part),
        ]
    };
    writeln!(out)?;
    write_table(
        out,
        &["#", "<kernel", "cycles A", "cycles B", "time", "<what moved"],
        kernels.iter().map(row),
    )
}

/// A row for each launch, with its figures in both results.
pub fn rows(difference: &Difference) -> Rows<'_> {
    let layout =
        KernelChange { a: Some(Side::default()), b: Some(Side::default()), ..KernelChange::default() };
    let Rows { mut header, rows } = Rows::of_records(&layout, difference.kernels.iter());
    let keys = &difference.keys;
    header.extend(keys.iter().flat_map(|change| ["a", "b"].map(|side| format!("{side}.{}", change.key))));
    let values = || keys.iter().flat_map(|change| [change.a.clone(), change.b.clone()]);
    Rows::new(header, rows.map(move |row| row.into_iter().chain(values()).collect()))
}
