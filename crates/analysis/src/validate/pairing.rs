//! Which measured launch is which simulated one. Either side may lack launches, so the two sequences are
//! aligned as the lines of two files are.

use std::collections::{BTreeSet, HashMap};

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::export::Measured;
use super::metrics::Metric;
use warpclock_base::names::{demangle, function_name};
use warpclock_sim::results::KernelResult;

/// Every launch of both sides, in order, with its partner where it has one.
pub(super) fn pair<'a>(
    simulated: &'a [KernelResult],
    measured: &'a [Measured],
) -> Vec<(Option<&'a KernelResult>, Option<&'a Measured>)> {
    // Demanglers differ in how they print template arguments, so only the function's own name counts.
    let functions: Vec<_> = measured.iter().map(|kernel| function_name(&demangle(&kernel.name))).collect();
    let known: BTreeSet<_> = functions.iter().map(String::as_str).collect();
    let sizes = |kernel: &Measured| {
        Some((kernel.get(Metric::GridSize)? as u64, kernel.get(Metric::BlockSize)? as u64))
    };
    let has_sizes = measured.iter().all(|kernel| sizes(kernel).is_some());
    let theirs: Vec<_> = (measured.iter().zip(&functions))
        .map(|(kernel, function)| (Some(function.as_str()), sizes(kernel).filter(|_| has_sizes)))
        .collect();
    let mut found = HashMap::new();
    let volume = |shape: [u32; 3]| shape.map(u64::from).into_iter().fold(1, u64::saturating_mul);
    let ours: Vec<_> = (simulated.iter())
        .map(|kernel| {
            let function = *found.entry(&kernel.name).or_insert_with(|| find_function(&kernel.name, &known));
            (function, has_sizes.then(|| (volume(kernel.grid), volume(kernel.block))))
        })
        .collect();
    let mut pairs = Vec::new();
    for step in capture_diff_slices(Algorithm::Myers, &ours, &theirs) {
        let (tag, left, right) = step.as_tag_tuple();
        let (left, right) = (simulated[left].iter().map(Some), measured[right].iter().map(Some));
        if tag == DiffTag::Equal {
            pairs.extend(left.zip(right));
        } else {
            pairs.extend(left.map(|kernel| (kernel, None)).chain(right.map(|kernel| (None, kernel))));
        }
    }
    pairs
}

/// The function among `known` that a traced name stands for.
fn find_function<'a>(name: &str, known: &BTreeSet<&'a str>) -> Option<&'a str> {
    let demangled = demangle(name);
    if !demangled.starts_with("_Z") {
        return known.get(function_name(&demangled).as_str()).copied();
    }
    // A name that cannot be demangled still spells out its function, after that word's length.
    let place = |function: &&'a str| Some((name.find(&format!("{}{function}", function.len()))?, *function));
    known.iter().filter_map(place).min().map(|first| first.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair_ids(traced: &[(&str, u32)], exported: &[(&str, u32)]) -> Vec<(Option<usize>, Option<usize>)> {
        let simulated: Vec<_> = (traced.iter().zip(1..))
            .map(|(&(name, blocks), id)| KernelResult {
                id,
                name: name.into(),
                grid: [blocks, 1, 1],
                block: [32, 1, 1],
                ..Default::default()
            })
            .collect();
        let measured: Vec<_> = (exported.iter().zip(0..))
            .map(|(&(name, blocks), id)| {
                let metrics = [(Metric::GridSize, blocks.into()), (Metric::BlockSize, 32.0)].into();
                Measured { id, name: name.into(), metrics }
            })
            .collect();
        let pairs = pair(&simulated, &measured);
        pairs.into_iter().map(|(ours, theirs)| (ours.map(|one| one.id), theirs.map(|one| one.id))).collect()
    }

    #[test]
    fn a_missing_launch_does_not_shift_the_rest() {
        let traced = [("_Z3addPf", 4), ("_Z3addPf", 8), ("_ZN2ns3mulIiEEvPT_", 4)];
        let exported = [("fill", 1), ("add(float *)", 8), ("void ns::mul<int>(T1 *)", 4)];
        let expected = [(Some(1), None), (None, Some(0)), (Some(2), Some(1)), (Some(3), Some(2))];
        assert_eq!(pair_ids(&traced, &exported), expected);
    }

    #[test]
    fn a_name_that_cannot_be_demangled_is_still_found() {
        assert_eq!(pair_ids(&[("_ZN2ns4scanI??", 1)], &[("ns::scan<?>()", 1)]), [(Some(1), Some(0))]);
    }
}
