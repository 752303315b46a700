//! Energy by component.

use maud::Markup;

use super::stack::{self, Part};
use warpclock_sim::energy::Energy;

/// A bar of the largest components, with their shares.
pub(super) fn breakdown(energy: &Energy) -> Markup {
    stack::breakdown(&Part::largest(energy.parts(), |part| part.1))
}
