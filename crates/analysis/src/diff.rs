//! Two results side by side: the keys that differ, and what became of each kernel.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use warpclock_base::Result;
use warpclock_sim::origin::{Origin, hardware_keys, load_json};
use warpclock_sim::results::{CpiStack, records};

records! {
    /// What changed from one result, `a`, to another, `b`.
    pub struct Difference {
        /// The first result as a whole.
        pub a: Side,
        /// The second.
        pub b: Side,
        /// The time of `a` over that of `b`.
        pub speedup: f64,
        /// What the two were made from, where it differs.
        pub keys: Vec<KeyChange>,
        /// That of `a`, with that of `b` as its other.
        pub origin: Origin,
        /// Everything that qualifies either.
        pub notes: Vec<String>,
        /// The launches of `a` in order, then those that only `b` has.
        pub kernels: Vec<KernelChange>,
    }

    /// A whole result, or one launch of it.
    pub struct Side {
        /// The result's file, or the launch's name as traced.
        pub name: String,
        /// SM cycles.
        pub cycles: u64,
        /// The same as a time, which compares across clocks.
        pub time_ns: f64,
        /// That time by cause.
        pub stack_ns: CpiStack,
        /// Microjoules, where the result has them.
        pub energy_uj: Option<f64>,
    }

    /// A key of the GPU, an option, the trace or the model, with its two values.
    pub struct KeyChange {
        /// Its name.
        pub key: String,
        /// Its value in the first result.
        pub a: Value,
        /// Its value in the second.
        pub b: Value,
    }

    /// One launch in both results, or in only one.
    pub struct KernelChange {
        /// Its position in the first result that has it, from 1.
        pub id: usize,
        /// Its name there.
        pub name: String,
        /// The time of `a` over that of `b`.
        pub speedup: Option<f64>,
        /// The launch in the first result.
        pub a: Option<Side>,
        /// The launch in the second.
        pub b: Option<Side>,
    }
}

/// What the results of `run`, `predict` and `explain` have in common, in any release.
#[derive(Deserialize)]
struct Stored {
    gpu: String,
    clock_mhz: f64,
    cycles: u64,
    #[serde(default)]
    origin: Origin,
    #[serde(default)]
    notes: Vec<String>,
    kernels: Vec<StoredKernel>,
}

#[derive(Deserialize)]
struct StoredKernel {
    id: usize,
    name: String,
    cycles: u64,
    clock_mhz: Option<f64>,
    stands_for: Option<f64>,
    cpi_stack: CpiStack,
    energy_uj: Option<BTreeMap<String, f64>>,
}

impl Stored {
    fn side(&self, kernel: &StoredKernel) -> Side {
        let ns_per_cycle = 1000.0 / kernel.clock_mhz.filter(|&mhz| mhz > 0.0).unwrap_or(self.clock_mhz);
        Side {
            name: kernel.name.clone(),
            cycles: kernel.cycles,
            time_ns: kernel.cycles as f64 * ns_per_cycle,
            stack_ns: kernel.cpi_stack.map(|cycles| cycles * ns_per_cycle),
            energy_uj: kernel.energy_uj.as_ref().map(|parts| parts.values().sum()),
        }
    }

    fn whole(&self, path: &Path) -> Side {
        let mut sum = Side { name: path.to_string_lossy().into(), cycles: self.cycles, ..Side::default() };
        let mut summed = 0.0;
        for kernel in &self.kernels {
            let (launch, count) = (self.side(kernel), kernel.stands_for.unwrap_or(1.0));
            summed += count * launch.cycles as f64;
            sum.time_ns += count * launch.time_ns;
            sum.stack_ns += launch.stack_ns.map(|ns| count * ns);
            sum.energy_uj = launch.energy_uj.map(|own| count * own + sum.energy_uj.unwrap_or(0.0));
        }
        // Kernels that overlap take less than their sum.
        let share = self.cycles as f64 / f64::max(summed, 1.0);
        Side { time_ns: sum.time_ns * share, stack_ns: sum.stack_ns.map(|ns| ns * share), ..sum }
    }
}

/// Compares the JSON of two results of `run`, `predict` or `explain`.
pub fn diff(a: &Path, b: &Path) -> Result<Difference> {
    let (first, second): (Stored, Stored) = (load_json(a)?, load_json(b)?);
    let mut notes = Vec::new();
    for (path, result) in [(a, &first), (b, &second)] {
        let unknown =
            result.origin.gpu.is_none().then(|| "it has no `origin`, so its keys are not known".into());
        notes.extend(
            unknown.iter().chain(&result.notes).map(|note: &String| format!("{}: {note}", path.display())),
        );
    }
    let kernels = pair(&first, &second);
    if kernels.iter().any(|kernel| kernel.speedup.is_none()) {
        notes.push("some launches are in only one result, so the totals are not of the same work".into());
    }
    let mut keys = changed_keys(&first.origin, &second.origin);
    if first.gpu != second.gpu {
        keys.insert(
            0,
            KeyChange { key: "gpu".into(), a: first.gpu.as_str().into(), b: second.gpu.as_str().into() },
        );
    }
    let (a, b) = (first.whole(a), second.whole(b));
    let origin = Origin { others: vec![second.origin], ..first.origin };
    Ok(Difference { speedup: speedup(&a, &b), a, b, keys, origin, notes, kernels })
}

fn speedup(a: &Side, b: &Side) -> f64 {
    a.time_ns.max(f64::EPSILON) / b.time_ns.max(f64::EPSILON)
}

/// The keys of the GPU, the options and so on in which two origins differ.
pub fn changed_keys(a: &Origin, b: &Origin) -> Vec<KeyChange> {
    let keys = |origin: &Origin| {
        let own = [("trace", &origin.trace), ("version", &origin.version), ("model", &origin.model)];
        let mut keys = hardware_keys(origin.gpu.as_ref()?);
        keys.extend(
            origin
                .options
                .clone()
                .into_iter()
                .chain(own.map(|(key, text)| (key.into(), text.as_str().into()))),
        );
        Some(keys)
    };
    let (Some(a), Some(b)) = (keys(a), keys(b)) else { return Vec::new() };
    let value = |keys: &Map<_, _>, key: &String| keys.get(key).cloned().unwrap_or_default();
    let all = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
    let changes = all.map(|key| KeyChange { key: key.clone(), a: value(&a, key), b: value(&b, key) });
    changes.filter(|change| change.a != change.b).collect()
}

/// Launches of one trace pair by their number. Those of two traces pair by name and in order; and if each
/// then has as many left, those are taken to have been renamed.
fn pair(a: &Stored, b: &Stored) -> Vec<KernelChange> {
    let one_trace = !a.origin.trace.is_empty() && a.origin.trace == b.origin.trace;
    let names = HashMap::<_, _>::from_iter(a.kernels.iter().map(|kernel| (kernel.id, &kernel.name)));
    let one_trace =
        one_trace && b.kernels.iter().all(|one| names.get(&one.id).is_none_or(|&name| *name == one.name));
    let key = |kernel: &StoredKernel| (one_trace.then_some(kernel.id), kernel.name.clone());
    let mut waiting = HashMap::<_, VecDeque<usize>>::new();
    b.kernels
        .iter()
        .enumerate()
        .for_each(|(index, kernel)| waiting.entry(key(kernel)).or_default().push_back(index));
    let mut partners =
        Vec::from_iter(a.kernels.iter().map(|kernel| waiting.get_mut(&key(kernel))?.pop_front()));
    let mut left = Vec::from_iter(waiting.into_values().flatten());
    left.sort_unstable();
    if !one_trace && left.len() == partners.iter().filter(|partner| partner.is_none()).count() {
        let single = partners.iter_mut().filter(|partner| partner.is_none());
        single.zip(left.drain(..)).for_each(|(partner, index)| *partner = Some(index));
    }
    let change = |named: &StoredKernel, first: Option<&StoredKernel>, second: Option<usize>| {
        let (a, b) = (first.map(|kernel| a.side(kernel)), second.map(|index| b.side(&b.kernels[index])));
        let speedup = a.as_ref().zip(b.as_ref()).map(|(a, b)| speedup(a, b));
        KernelChange { id: named.id, name: named.name.clone(), speedup, a, b }
    };
    let paired =
        a.kernels.iter().zip(partners).map(|(kernel, partner)| change(kernel, Some(kernel), partner));
    paired.chain(left.into_iter().map(|index| change(&b.kernels[index], None, Some(index)))).collect()
}

/// The parts of a stack that changed by at least 0.05% of its time, each with its change as a share of that
/// time; the largest first.
pub fn moved(a: &CpiStack, b: &CpiStack) -> Vec<(&'static str, f64)> {
    let change = |(a_part, b_part): ((_, f64), (_, f64))| {
        (a_part.0, (b_part.1 - a_part.1) / a.total().max(f64::EPSILON))
    };
    let mut parts = Vec::from_iter(
        a.parts().into_iter().zip(b.parts()).map(change).filter(|part| part.1.abs() >= 0.0005),
    );
    parts.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    parts
}
