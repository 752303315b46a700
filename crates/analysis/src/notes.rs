//! What qualifies any result for a trace on a GPU.

use std::cell::LazyCell;

use warpclock_gpu::Gpu;
use warpclock_trace::Trace;

/// Of more launches than this, evenly spaced ones have their grids looked at.
const LAUNCHES_LOOKED_AT: usize = 2000;
/// A grid with more blocks than this for each SM was sized for its data.
const BLOCKS_PER_SM: u64 = 64;

/// Appends those of `more` that `notes` lacks.
pub fn add(notes: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for note in more {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
}

/// Where the launches with the indices `chosen` were not made for `gpu`, and whether `gpu` is validated.
pub fn of_pairing(trace: &dyn Trace, chosen: &[usize], gpu: &Gpu) -> Vec<String> {
    [generation(trace.architecture(), gpu), grids(trace, chosen, gpu), unvalidated(gpu)]
        .into_iter()
        .flatten()
        .collect()
}

/// A note if code for the SM number `architecture` is not what `gpu` would be given.
pub fn generation(architecture: u32, gpu: &Gpu) -> Option<String> {
    let consequence = match architecture.cmp(&gpu.architecture) {
        std::cmp::Ordering::Equal => return None,
        std::cmp::Ordering::Greater => "instructions that it lacks run on its nearest unit",
        std::cmp::Ordering::Less => {
            "code built for that generation may use other instructions, and be faster"
        }
    };
    Some(format!(
        "the trace is sm_{architecture} code and {} is sm_{}; {consequence}",
        gpu.name, gpu.architecture
    ))
}

/// A note if some grids look sized for another number of SMs: that of the card that was traced, or where the
/// trace does not say, that of its generation's preset.
fn grids(trace: &dyn Trace, chosen: &[usize], gpu: &Gpu) -> Option<String> {
    let usual = LazyCell::new(|| Gpu::for_architecture(trace.architecture()).map_or(0, |card| card.sm.count));
    let sized_for = |&index: &usize| {
        let launch = trace.launch(index).ok()?;
        let (blocks, count) =
            (launch.grid_blocks(), if launch.sm_count > 0 { launch.sm_count } else { *usual });
        let each = blocks.checked_div(count.into()).filter(|each| each * u64::from(count) == blocks)?;
        // Grids are often powers of two for other reasons.
        let is_sized = each == 1 || (each <= BLOCKS_PER_SM && !blocks.is_power_of_two());
        (is_sized && count != gpu.sm.count).then_some((index + 1, blocks, count))
    };
    let stride = chosen.len().div_ceil(LAUNCHES_LOOKED_AT) | 1;
    let (id, blocks, count) = chosen.iter().step_by(stride).find_map(sized_for)?;
    Some(format!(
        "kernel {id} has a grid of {blocks} blocks, which looks sized for {count} SMs; on a GPU with another \
         number of SMs the program may launch other grids than the trace has"
    ))
}

/// A design that changes a validated preset has no card to be compared with, and gets no note.
fn unvalidated(gpu: &Gpu) -> Option<String> {
    let validated = gpu.validated || Gpu::preset(&gpu.name).is_ok_and(|preset| preset.validated);
    (!validated).then(|| format!("{} is not validated: no accuracy is claimed for its cycles", gpu.name))
}

/// How the note of [`energy`] starts. Reports say the same beside their figures, so it is not printed too.
pub const ESTIMATED_ENERGY: &str = "energy rests on published figures and estimates";

/// What a result's energies rest on, unless they were fitted to the card.
pub fn energy(gpu: &Gpu) -> Option<String> {
    (!gpu.energy.fitted)
        .then(|| format!("{ESTIMATED_ENERGY}, and has not been compared with this card's measured power"))
}
