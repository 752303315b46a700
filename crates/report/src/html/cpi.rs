//! The names and colours that every page gives to the parts of a CPI stack.

use maud::Markup;

use super::Cell;
use super::chart::Colour;
use super::stack::{self, Part};
use warpclock_sim::results::CpiStack;

/// A stack's parts. Related causes have related colours.
pub fn parts(stack: &CpiStack) -> [Part<'static>; 9] {
    let CpiStack { base, mem_data, mem_struct, com_data, com_struct, control, sync, idle, launch } = *stack;
    [
        ("Issuing", Colour::GREEN, base),
        ("Memory data", Colour::BLUE, mem_data),
        ("Memory pipes", Colour::SKY, mem_struct),
        ("Compute data", Colour::ORANGE, com_data),
        ("Compute pipes", Colour::YELLOW, com_struct),
        ("Control", Colour::PURPLE, control),
        ("Synchronisation", Colour::RED, sync),
        ("Idle", Colour::GREY, idle),
        ("Launch", Colour::SLATE, launch),
    ]
    .map(|(label, colour, value)| Part { label, colour, value })
}

/// A stack in a table, `length` (0 to 1) of its cell long.
pub fn cell(stack: &CpiStack, length: f64) -> Cell {
    Cell::bar(length, stack::bar(&parts(stack), length))
}

/// The key to [`cell`]s.
pub fn legend() -> Markup {
    stack::legend(&parts(&CpiStack::default()))
}
