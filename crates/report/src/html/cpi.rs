//! The names and colours that every page gives to the parts of a CPI stack.

use maud::Markup;

use super::chart::Colour;
use super::number::percent;
use super::stack::{self, Part};
use super::{Cell, Table};
use crate::diff::signed;
use crate::text::duration;
use warpclock_analysis::diff::moved;
use warpclock_sim::results::CpiStack;

/// Each part's key in the JSON, its name on a page, its colour, and what its cycles do. Related causes have
/// related colours.
const PARTS: [(&str, &str, Colour, &str); 9] = [
    ("base", "Issuing", Colour::GREEN, "issue an instruction"),
    ("mem_data", "Memory data", Colour::BLUE, "wait for data from memory"),
    ("mem_struct", "Memory pipes", Colour::SKY, "wait for room in a memory pipe"),
    ("com_data", "Compute data", Colour::ORANGE, "wait for the result of an earlier computation"),
    ("com_struct", "Compute pipes", Colour::YELLOW, "wait for a busy execution unit"),
    ("control", "Control", Colour::PURPLE, "wait for a branch or for instructions to be fetched"),
    ("sync", "Synchronisation", Colour::RED, "wait at a barrier, a fence or a sleep"),
    ("idle", "Idle", Colour::GREY, "find a scheduler with no warp to run"),
    ("launch", "Launch", Colour::SLATE, "pass outside any kernel's blocks"),
];

fn described(key: &str) -> (&'static str, &'static str, Colour, &'static str) {
    PARTS.into_iter().find(|part| part.0 == key).expect("every part of a stack is described")
}

/// A part's name on a page, given its key.
pub fn label(key: &'static str) -> &'static str {
    described(key).1
}

/// A stack's parts.
pub fn parts(stack: &CpiStack) -> Vec<Part<'static>> {
    let part = |(key, value)| Part { label: label(key), colour: described(key).2, value };
    stack.parts().into_iter().map(part).collect()
}

/// A sentence, without its full stop, on the largest part of a stack's bar, and that part's key.
pub fn largest(stack: &CpiStack) -> Option<(String, &'static str)> {
    let (key, cycles) =
        stack.parts().into_iter().filter(|part| part.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let ((_, name, _, what), share) = (described(key), percent(cycles / stack.total()));
    Some((format!("{name} is the largest part of the CPI stack: {share} of the cycles {what}"), key))
}

/// A sentence on the part that changed most between two stacks of time.
pub fn largest_change(before: &CpiStack, after: &CpiStack) -> String {
    let Some(&(key, change)) = moved(before, after).first() else {
        return "No part of the CPI stack moves.".into();
    };
    let ((_, name, _, what), way) = (described(key), if change < 0.0 { "fall" } else { "rise" });
    format!("{name} moves most: the cycles that {what} {way} by {} of the whole time.", percent(change.abs()))
}

/// Two stacks of nanoseconds under these `headings`, with what each cause gains or loses.
pub fn changes(headings: [&str; 2], before: &CpiStack, after: &CpiStack) -> Table {
    let row = |(first, second): (Part, Part)| {
        let (time, change) =
            (|ns| Cell::number(ns, duration(ns / 1e9)), (second.value - first.value) / before.total());
        [
            Cell::text(first.label),
            time(first.value),
            time(second.value),
            Cell::optional(Some(change).filter(|it| it.is_finite()), signed),
        ]
    };
    let pairs = parts(before).into_iter().zip(parts(after)).filter(|pair| pair.0.value + pair.1.value > 0.0);
    Table::new(["Cause", headings[0], headings[1], "Change, of the first total"], pairs.map(row))
}

/// A stack in a table, `length` (0 to 1) of its cell long.
pub fn cell(stack: &CpiStack, length: f64) -> Cell {
    Cell::bar(length, stack::bar(&parts(stack), length))
}

/// The key to [`cell`]s.
pub fn legend() -> Markup {
    stack::legend(&parts(&CpiStack::default()))
}
