//! Which measured launch is which simulated one.
//!
//! Only launches of one kernel and shape can pair. Tracer and profiler mostly each take one range of a
//! program's launches, so the first try is one shift of the whole sequence. Where one of them was filtered,
//! or streams ran in another order, each kernel's launches are shifted alone. Instruction counts choose
//! among the shifts, and then correct single pairs.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::export::Measured;
use super::metrics::Metric;
use super::signature::Signature;
use warpclock_sim::results::KernelResult;

/// Instruction counts this close show that two launches are the same.
const SAME: f64 = 0.01;
/// Counts further apart than this are a reason to look for another partner.
const APART: f64 = 0.05;
/// The search for a shift compares no more launches than this.
const MOST_STEPS: usize = 50_000_000;

/// Positions in the simulated launches and in the measured ones.
pub(super) type Pair = (usize, usize);

#[derive(Debug, Default)]
pub(super) struct Pairing {
    /// In the order of the simulated launches.
    pub pairs: Vec<Pair>,
    /// Nothing told some launches from others like them, so the earliest were taken.
    pub is_guess: bool,
}

#[derive(Debug, Clone, Copy)]
struct Launch {
    position: usize,
    /// Its place among the program's launches, as far as its side knows.
    number: i64,
    /// Launches of one kernel and shape share this.
    class: usize,
    instructions: Option<f64>,
}

impl Launch {
    /// The relative difference in instructions; 0 if they were not measured.
    fn difference(&self, other: &Self) -> f64 {
        let counts = self.instructions.zip(other.instructions);
        counts.map_or(0.0, |(ours, theirs)| (ours - theirs).abs() / ours.max(theirs).max(1.0))
    }
}

/// `numbers` has each simulated launch's place among the program's launches, from 1, in rising order.
pub(super) fn pair(simulated: &[KernelResult], numbers: &[u64], measured: &[Measured]) -> Pairing {
    let (ours, theirs) = classify(simulated, numbers, measured);
    let mut classes = BTreeMap::<usize, [Vec<Launch>; 2]>::new();
    for (side, launches) in [&ours, &theirs].into_iter().enumerate() {
        for launch in launches {
            let list = &mut classes.entry(launch.class).or_default()[side];
            list.push(Launch { number: list.len() as i64, ..*launch });
        }
    }
    let mut by_class = Shifted::default();
    classes.values().for_each(|[ours, theirs]| by_class.add(best_shift(ours, theirs)));
    let whole = best_shift(&ours, &theirs);
    let is_better = whole.pairs.len() >= by_class.pairs.len() || whole.score >= by_class.score;
    let Shifted { pairs, is_guess, .. } = if is_better { whole } else { by_class };
    let mut partners: BTreeMap<_, _> = pairs.into_iter().collect();
    classes
        .values()
        .for_each(|[our_class, their_class]| correct(&mut partners, our_class, their_class, &theirs));
    Pairing { pairs: partners.into_iter().collect(), is_guess }
}

fn classify(
    simulated: &[KernelResult],
    numbers: &[u64],
    measured: &[Measured],
) -> (Vec<Launch>, Vec<Launch>) {
    let names: HashSet<_> = measured.iter().map(|kernel| kernel.name.as_str()).collect();
    let exported: HashMap<_, _> = names.into_iter().map(|name| (name, Signature::new(name))).collect();
    let sizes = |kernel: &Measured| {
        Some((kernel.get(Metric::GridSize)? as u64, kernel.get(Metric::BlockSize)? as u64))
    };
    let has_sizes = measured.iter().all(|kernel| sizes(kernel).is_some());
    let mut classes = HashMap::new();
    let mut class = |signature, sizes: Option<(u64, u64)>| {
        let next = classes.len();
        *classes.entry((signature, sizes.filter(|_| has_sizes))).or_insert(next)
    };
    let theirs = measured.iter().enumerate().map(|(position, kernel)| Launch {
        position,
        number: kernel.id as i64 + 1,
        class: class(Some(&exported[kernel.name.as_str()]), sizes(kernel)),
        instructions: kernel.get(Metric::Instructions),
    });
    let theirs = theirs.collect();
    let mut found = HashMap::new();
    let volume = |shape: [u32; 3]| shape.map(u64::from).into_iter().fold(1, u64::saturating_mul);
    let ours = simulated.iter().zip(numbers).enumerate().map(|(position, (kernel, &number))| {
        let signature = *found.entry(&kernel.name).or_insert_with(|| find(&kernel.name, &exported));
        let class = class(signature, Some((volume(kernel.grid), volume(kernel.block))));
        Launch { position, number: number as i64, class, instructions: Some(kernel.warp_instructions as f64) }
    });
    (ours.collect(), theirs)
}

/// The exported name that a traced name stands for.
fn find<'a>(name: &str, exported: &'a HashMap<&str, Signature>) -> Option<&'a Signature> {
    let mut traced = Signature::new(name);
    if traced.function.starts_with("_Z") && !exported.contains_key(name) {
        // A name that cannot be demangled still spells out its function, after that word's length.
        let place = |it: &'a Signature| {
            Some((name.find(&format!("{}{}", it.function.len(), it.function))?, &it.function))
        };
        traced = Signature::of_function(exported.values().filter_map(place).min()?.1);
    }
    let fitting = exported.iter().filter(|(_, signature)| traced.fits(signature));
    fitting.min_by_key(|(name, signature)| (traced.gap(signature), *name)).map(|found| found.1)
}

#[derive(Default)]
struct Shifted {
    pairs: Vec<Pair>,
    /// A pair adds 1 if its counts agree, and less the more they differ.
    score: f64,
    is_guess: bool,
}

impl Shifted {
    fn add(&mut self, mut other: Self) {
        self.pairs.append(&mut other.pairs);
        self.score += other.score;
        self.is_guess |= other.is_guess;
    }
}

/// The best of the shifts under which all launches that meet are of one class. Among equals, no shift
/// comes first, and then the earliest launches.
fn best_shift(ours: &[Launch], theirs: &[Launch]) -> Shifted {
    let (Some(our_first), Some(their_first)) = (ours.first(), theirs.first()) else {
        return Shifted::default();
    };
    let into_theirs =
        theirs.iter().filter(|it| it.class == our_first.class).map(|it| it.number - our_first.number);
    let into_ours =
        ours.iter().filter(|it| it.class == their_first.class).map(|it| their_first.number - it.number);
    let (most, mut seen) = (ours.len().min(theirs.len()), HashSet::new());
    let (mut best, mut steps) = (Shifted::default(), 0);
    for shift in [0].into_iter().chain(into_theirs).chain(into_ours).filter(|&shift| seen.insert(shift)) {
        let Some(next) = shifted(ours, theirs, shift, &mut steps) else { continue };
        let is_everything = next.pairs.len() == ours.len().max(theirs.len());
        if next.score > best.score {
            best = next;
        } else {
            best.is_guess |= next.score == best.score && next.score > 0.0;
        }
        if is_everything || steps > MOST_STEPS || (best.is_guess && best.score == most as f64) {
            break;
        }
    }
    best
}

/// The launches that meet when `shift` is added to our numbers, unless two of them differ in class.
fn shifted(ours: &[Launch], theirs: &[Launch], shift: i64, steps: &mut usize) -> Option<Shifted> {
    let first = ours.partition_point(|it| it.number + shift < theirs[0].number);
    let mut met = Shifted::default();
    for launch in ours[first..].iter().take_while(|it| it.number + shift <= theirs[theirs.len() - 1].number) {
        *steps += 1;
        let Ok(at) = theirs.binary_search_by_key(&(launch.number + shift), |it| it.number) else { continue };
        (launch.class == theirs[at].class).then_some(())?;
        met.pairs.push((launch.position, theirs[at].position));
        met.score += 1.0 / (1.0 + launch.difference(&theirs[at]) / APART);
    }
    Some(met)
}

/// Among the launches of one class that have no partner or one with another count, pairs those whose
/// counts are the same. `measured` has all measured launches, by position.
fn correct(partners: &mut BTreeMap<usize, usize>, ours: &[Launch], theirs: &[Launch], measured: &[Launch]) {
    let partner = |launch: &Launch| partners.get(&launch.position).map(|&at| measured[at]);
    let (settled, mut loose): (Vec<_>, Vec<_>) =
        ours.iter().partition(|launch| partner(launch).is_some_and(|it| launch.difference(&it) <= APART));
    let taken: HashSet<_> = settled.iter().filter_map(partner).map(|it| it.position).collect();
    let mut free: Vec<_> =
        theirs.iter().filter(|it| it.instructions.is_some() && !taken.contains(&it.position)).collect();
    let count = |launch: &Launch| launch.instructions.unwrap_or_default() as u64;
    loose.sort_by_key(count);
    free.sort_by_key(|launch| count(launch));
    let (mut free, mut found) = (free.into_iter().peekable(), Vec::new());
    for launch in &loose {
        while free.next_if(|it| count(it) < count(launch) && launch.difference(it) > SAME).is_some() {}
        found.extend(
            free.next_if(|it| launch.difference(it) <= SAME).map(|it| (launch.position, it.position)),
        );
    }
    let claimed: HashSet<_> = found.iter().map(|pair| pair.1).collect();
    for launch in loose {
        if partners.get(&launch.position).is_some_and(|at| claimed.contains(at)) {
            partners.remove(&launch.position);
        }
    }
    partners.extend(found);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Launches are words: a name, then perhaps `:` and a count. Ours are numbered from `first`.
    fn paired(traced: &str, first: u64, exported: &str) -> (Vec<Pair>, bool) {
        let launches = |words: &str| -> Vec<(String, Option<f64>)> {
            let parts = words.split(' ').map(|word| word.split_once(':').unwrap_or((word, "")));
            parts.map(|(name, count)| (name.into(), count.parse().ok())).collect()
        };
        let simulated = launches(traced).into_iter().map(|(name, count)| KernelResult {
            name,
            warp_instructions: count.unwrap_or_default() as u64,
            ..Default::default()
        });
        let measured = launches(exported).into_iter().enumerate().map(|(id, (name, count))| Measured {
            id,
            name,
            metrics: count.map(|count| (Metric::Instructions, count)).into_iter().collect(),
        });
        let numbers = Vec::from_iter(first..first + 99);
        let pairing = pair(&Vec::from_iter(simulated), &numbers, &Vec::from_iter(measured));
        (pairing.pairs, pairing.is_guess)
    }

    #[test]
    fn a_range_pairs_with_the_earliest_that_it_fits_and_is_called_a_guess() {
        assert_eq!(paired("a b a b a b", 1, "b a"), (vec![(1, 0), (2, 1)], true));
        assert_eq!(paired("a b a c", 1, "a c"), (vec![(2, 0), (3, 1)], false));
    }

    #[test]
    fn the_tracers_numbers_and_then_the_counts_choose_among_like_launches() {
        assert_eq!(paired("a", 3, "a a a").0, [(0, 2)]);
        assert_eq!(paired("a:200", 1, "a:10 a:100 a:201"), (vec![(0, 2)], false));
        assert_eq!(paired("a:10 a:20 a:30", 1, "a:20 a:30 a:40").0, [(1, 0), (2, 1)]);
    }

    #[test]
    fn a_filter_or_another_order_of_streams_loses_no_pair() {
        assert_eq!(paired("a b a b", 1, "b b").0, [(1, 0), (3, 1)]);
        assert_eq!(paired("a b c", 1, "b a c").0, [(0, 1), (1, 0), (2, 2)]);
        assert_eq!(paired("a:10 a:200", 1, "a:200 a:10").0, [(0, 1), (1, 0)]);
    }

    #[test]
    fn a_name_that_cannot_be_demangled_is_still_found() {
        assert_eq!(paired("_ZN2ns4scanI??", 1, "scan<?>()").0, [(0, 0)]);
    }
}
