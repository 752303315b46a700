//! What qualifies any result for a trace on a GPU.

use warpclock_gpu::Gpu;
use warpclock_trace::Trace;

/// Appends those of `more` that `notes` lacks.
pub fn add(notes: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for note in more {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
}

/// Where the launches with the indices `chosen` were not made for `gpu`, and whether `gpu` is validated.
pub fn of_pairing(trace: &dyn Trace, _chosen: &[usize], gpu: &Gpu) -> Vec<String> {
    [generation(trace.architecture(), gpu), unvalidated(gpu)].into_iter().flatten().collect()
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

/// A design that changes a validated preset has no card to be compared with, and gets no note.
fn unvalidated(gpu: &Gpu) -> Option<String> {
    let validated = gpu.validated || Gpu::preset(&gpu.name).is_ok_and(|preset| preset.validated);
    (!validated).then(|| format!("{} is not validated: no accuracy is claimed for its cycles", gpu.name))
}
