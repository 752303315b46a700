//! Sorts launches into *strata* that should take about as long, by what the trace says they do.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::application::{Application, lines_of};
use super::segments::work_of;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::address::MemoryShape;
use warpclock_gpu::cache::scramble;

const COUNTS: usize = 10;
/// Within a stratum, counts differ by at most this ratio; or by the second, if it has only a few units.
const RATIO: f64 = 1.25;
const RATIO_OF_FEW: f64 = 2.0;
const FEW: usize = 8;
/// Added to each count, since the ratio of small ones means little.
const SMALL_COUNT: f64 = 16.0;
/// The least deviation that is expected of a stratum's times, as a share of their mean.
const LEAST_SPREAD: f64 = 0.1;
/// What it costs to simulate a unit on its own, beyond its work.
const SET_UP_WORK: u64 = 5_000_000;

pub(super) struct Stratum {
    /// Its units, in the order in which to sample them.
    pub units: Vec<usize>,
    /// The deviation that is expected of their times, as a share of their mean.
    pub spread: f64,
    /// The cost of simulating one.
    pub work: u64,
}

/// What units must have in common: their code and block sizes, whether that code has run before, and how far
/// back their data was last used.
type Kind = BTreeSet<(u64, [u32; 3], bool, u8)>;

struct Unit {
    number: usize,
    /// The logarithms of what it does.
    counts: [f32; COUNTS],
    work: u64,
    /// The code that ran before it.
    follows: u64,
}

/// The strata of `units`, which are ranges of positions.
pub(super) fn stratify(
    application: &Application,
    units: &[Range<usize>],
    progress: &Progress,
) -> Result<Vec<Stratum>> {
    let (trace, l2_lines) = (application.trace, MemoryShape::new(application.gpu).lines());
    let (mut kinds, mut last_used) = (BTreeMap::<Kind, Vec<Unit>>::new(), FxHashMap::default());
    let (mut lines, mut code, mut counted) = (0u64, 0, 0);
    for (number, positions) in units.iter().enumerate() {
        if progress.stopped() {
            return Err(Error::Interrupted);
        }
        let copies =
            application.steps[counted..positions.end].iter().filter_map(|step| step.command.written());
        lines = copies.map(lines_of).fold(lines, |sum, copy| sum.saturating_add(copy.end - copy.start));
        counted = positions.end;
        let (mut kind, mut sums, mut work, follows) = (Kind::new(), [SMALL_COUNT; COUNTS], 0u64, code);
        for index in application.launches(positions.clone()) {
            let (summary, launch) = (trace.summary(index)?, trace.launch(index)?);
            let since = last_used.get(&summary.footprint).map_or(u64::MAX, |&then| lines - then);
            let age = if application.options.cold {
                0
            } else {
                u8::from(since > l2_lines / 2) + u8::from(since > l2_lines)
            };
            kind.insert((summary.code, launch.block, application.has_run[index], age));
            let counts: [u64; COUNTS] = [
                launch.blocks,
                launch.shared_bytes.into(),
                launch.warp_instructions,
                summary.longest_warp,
                summary.accesses,
                summary.lines,
                summary.sectors,
                summary.wavefronts,
                summary.lines_touched,
                summary.lines_written,
            ];
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count as f64);
            work = work.saturating_add(work_of(&summary, launch.warp_instructions));
            (lines, code) = (lines.saturating_add(summary.lines_touched), summary.code);
            last_used.insert(summary.footprint, lines);
        }
        kinds.entry(kind).or_default().push(Unit {
            number,
            counts: sums.map(|sum| sum.ln() as f32),
            work,
            follows,
        });
    }
    let (mut open, mut strata) = (Vec::from_iter(kinds.into_values()), Vec::new());
    while let Some(units) = open.pop() {
        let extent = |count: usize| {
            let values = || units.iter().map(|unit| unit.counts[count]);
            (count, values().fold(f32::MAX, f32::min), values().fold(f32::MIN, f32::max))
        };
        let widest = (0..COUNTS).map(extent).max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)));
        let (count, least, most) = widest.unwrap_or_default();
        let width = f64::from(most - least);
        if width <= if units.len() <= FEW { RATIO_OF_FEW } else { RATIO }.ln() {
            strata.push(stratum(units, LEAST_SPREAD.max(width / 3.0)));
        } else {
            let (lower, upper) =
                units.into_iter().partition(|unit| unit.counts[count] < least.midpoint(most));
            open.extend([lower, upper]);
        }
    }
    Ok(strata)
}

/// Orders units so that any first few are spread evenly over what they follow and over their sizes. The order
/// is otherwise random, with a fixed seed.
fn stratum(mut units: Vec<Unit>, spread: f64) -> Stratum {
    let work = SET_UP_WORK.saturating_add(units.iter().map(|unit| unit.work / units.len() as u64).sum());
    let random = |unit: &Unit| scramble(scramble(unit.number as u64 + 1).rotate_left(32));
    units.sort_by_cached_key(|unit| (unit.follows, unit.work, random(unit)));
    let (size, offset) = (units.len().next_power_of_two(), (random(&units[0]) >> 32) as usize);
    // Counting with the bits reversed halves the largest gap each time.
    let places =
        (0..size).map(|count| count.reverse_bits().checked_shr(usize::BITS - size.ilog2()).unwrap_or(0));
    let places = places.map(|place| (place + offset) % size);
    let ranks = places
        .filter(|place| place * units.len() % size < units.len())
        .map(|place| place * units.len() / size);
    Stratum { units: ranks.map(|rank| units[rank].number).collect(), spread, work }
}
