//! Energy and power in words, for every report.

use super::html::number::short;
use warpclock_analysis::notes::ESTIMATED_ENERGY;
use warpclock_sim::energy::Energy;

/// With the unit that suits it: `12.3 mJ`.
pub fn joules(microjoules: f64) -> String {
    let (size, unit) =
        [(1e6, "J"), (1e3, "mJ")].into_iter().find(|unit| microjoules >= unit.0).unwrap_or((1.0, "µJ"));
    format!("{} {unit}", short(microjoules / size))
}

/// `312 W`.
pub fn watts(watts: f64) -> String {
    format!("{watts:.0} W")
}

/// What the energies of a result with these notes rest on, as a sentence.
pub fn basis(notes: &[String]) -> &'static str {
    if notes.iter().any(|note| note.contains(ESTIMATED_ENERGY)) {
        "Energies rest on published figures and estimates, and were not compared with this card's power."
    } else {
        "Energies were fitted to this card's total power; their split into parts was not measured."
    }
}

/// Two lines: the energy and the power of kernels that take `duration_ns`, and what they rest on.
pub(crate) fn summary(energy: &Energy, duration_ns: f64, notes: &[String]) -> String {
    let (total, mut parts) = (energy.total(), energy.parts());
    parts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let share = |(name, part): &(&str, f64)| format!("{name} {:.0}%", 100.0 * part / total);
    let largest = Vec::from_iter(parts.iter().take(4).filter(|part| part.1 > 0.005 * total).map(share));
    let power = watts(energy.watts(duration_ns));
    format!("The kernels take {}, at {power}: {}\n{}", joules(total), largest.join(", "), basis(notes))
}
