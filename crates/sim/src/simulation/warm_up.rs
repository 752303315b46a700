//! What the L2 holds at some point of an application, worked out from the footprints before it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::application::{Application, lines_of};
use super::sides::Sides;
use super::used_sets::UsedSets;
use crate::model::memory::Warmed;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::address::MemoryMap;
use warpclock_trace::{PAGE_LINES, Page};

/// The search goes back over at most so many different footprints, and so many times the L2's lines.
const MOST_FOOTPRINTS: usize = 1024;
const MOST_PASSES: usize = 16;

/// What has been done to the lines of a page: sectors as in a [`Page`], and a bit for each line.
#[derive(Debug, Clone, Copy, Default)]
struct Marks {
    page: u64,
    sectors: u128,
    dirty: u128,
    sides: [u32; 2],
}

/// Distinct lines, from the one that was touched last.
#[derive(Default)]
pub(super) struct Latest {
    /// The place of a page's marks, and those of its lines that come next.
    order: Vec<(u32, u32)>,
    marks: Vec<Marks>,
    places: FxHashMap<u64, u32>,
    lines: usize,
    /// The halves of a place in the L2 that they take: a line that one half touched is copied half of the time.
    halves: usize,
    touches: usize,
}

impl Latest {
    fn places_taken(&self) -> usize {
        self.halves / 2
    }

    /// Adds pages from the latest, each with the lines that either half touched, until they take `most` places in the L2.
    fn add(&mut self, pages: impl Iterator<Item = (Page, [u32; 2])>, most: usize) {
        for (page, sides) in pages {
            if self.places_taken() >= most {
                return;
            }
            let place = *self.places.entry(page.number).or_insert_with(|| {
                self.marks.push(Marks { page: page.number, ..Marks::default() });
                self.marks.len() as u32 - 1
            });
            let marks = &mut self.marks[place as usize];
            let [touched, known, dirty] = [page.sectors, marks.sectors, marks.dirty].map(Page::lines_in);
            self.order.extend(Some((place, touched & !known)).filter(|&(_, new)| new != 0));
            // A write has dropped the copies that were made before it.
            marks.sides = [0, 1].map(|side| marks.sides[side] | sides[side] & touched & !dirty);
            marks.sectors |= page.sectors;
            marks.dirty |= page.written;
            let new = |lines: u32| (lines & touched & !known).count_ones() as usize;
            self.lines += new(u32::MAX);
            self.halves += 2 * new(u32::MAX) + new(sides[0]) + new(sides[1]);
            self.touches += touched.count_ones() as usize;
        }
    }

    /// Adds what a copy does to some lines.
    fn add_copy(&mut self, lines: Range<u64>, most: usize) {
        let page = |number: u64| {
            let below = |line: u64| {
                let count = line.saturating_sub(number * PAGE_LINES).min(PAGE_LINES);
                !u128::MAX.unbounded_shl(4 * count as u32)
            };
            let sectors = below(lines.end) & !below(lines.start);
            (Page { number, sectors, written: sectors, shared: 0 }, [0; 2])
        };
        self.add((lines.start / PAGE_LINES..lines.end.div_ceil(PAGE_LINES)).rev().map(page), most);
    }

    /// What copies to these lines, in this order, leave in an L2 of `capacity` lines.
    pub fn of_copies(copies: impl DoubleEndedIterator<Item = Range<u64>>, capacity: usize) -> Self {
        let mut latest = Self::default();
        copies.rev().for_each(|lines| latest.add_copy(lines, capacity));
        latest
    }

    /// Visits its lines, oldest first.
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(Warmed)) {
        for &(place, mut lines) in self.order.iter().rev() {
            let marks = &self.marks[place as usize];
            let masks = [marks.sectors, marks.dirty].map(u128::to_le_bytes);
            while lines != 0 {
                let index = lines.trailing_zeros() as usize;
                lines &= lines - 1;
                let [sectors, dirty] = [0, 1].map(|kind| masks[kind][index / 2] >> (4 * (index % 2)) & 15);
                let sides = (marks.sides[0] >> index & 1 | (marks.sides[1] >> index & 1) << 1) as u8;
                visit(Warmed {
                    line: marks.page.wrapping_mul(PAGE_LINES) + index as u64,
                    sectors,
                    dirty,
                    sides,
                });
            }
        }
    }
}

/// The lines of each slice group, oldest first: all, or those of some `sets`.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn by_group(latest: &Latest, map: &MemoryMap, sets: Option<&UsedSets>) -> Vec<Vec<Warmed>> {
    let count = map.shape.groups() as usize;
    let room = if sets.is_none() { latest.lines / count * 9 / 8 } else { 0 };
    let mut groups = Vec::from_iter((0..count).map(|_| Vec::with_capacity(room)));
    latest.each(
        #[inline(always)]
        |warmed| {
            if sets.is_none_or(|sets| sets.has(map, warmed.line)) {
                groups[map.group_of(warmed.line) as usize].push(warmed);
            }
        },
    );
    groups
}

/// The lines that an L2 of `capacity` lines may still hold when the command at `position` begins.
pub(super) fn remembered(
    application: &Application,
    position: usize,
    capacity: usize,
    progress: &Progress,
) -> Result<Latest> {
    // Some sets get fewer lines than the mean, and so remember longer.
    let (trace, most) = (application.trace, capacity + capacity * 3 / 4);
    let (mut latest, mut seen, mut sides) =
        (Latest::default(), FxHashSet::default(), Sides::new(application));
    for (step, &is_wanted) in application.steps[..position].iter().zip(&application.wanted).rev() {
        if progress.stopped()
            || latest.places_taken() >= most
            || seen.len() >= MOST_FOOTPRINTS
            || latest.touches >= MOST_PASSES * capacity
        {
            break;
        }
        latest.add_copy(step.command.written().map(lines_of).unwrap_or_default(), most);
        let Some(index) = step.launch() else { continue };
        let mut add = || {
            let summary = trace.summary(index)?;
            if seen.insert(summary.footprint) {
                sides.open(index, &summary)?;
                let footprint = trace.footprint(index)?;
                latest.add(footprint.pages().iter().rev().map(|page| (*page, sides.of(page))), most);
            }
            Ok::<_, Error>(())
        };
        // One that is wanted fails in its turn.
        if add().is_err() && !is_wanted && !progress.stopped() {
            application.unread.lock().insert(index);
        }
    }
    if progress.stopped() {
        return Err(Error::Interrupted);
    }
    Ok(latest)
}
