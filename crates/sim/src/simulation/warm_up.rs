//! What the L2 holds at some point of an application, worked out from the footprints before it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::application::{Application, lines_of};
use super::sides::Sides;
use crate::model::memory::Warmed;
use warpclock_base::{Error, Progress, Result};
use warpclock_trace::Touch;

/// The search goes back over at most so many different footprints, and so many times the L2's lines.
const MOST_FOOTPRINTS: usize = 1024;
const MOST_PASSES: usize = 16;
const PAGE_LINES: u64 = 32;

/// What has been done to a line, as in [`Warmed`].
#[derive(Debug, Clone, Copy, Default)]
struct Marks {
    sectors: u8,
    dirty: u8,
    sides: u8,
}

/// Distinct lines, from the one that was touched last.
#[derive(Default)]
struct Latest {
    /// Each line with its place among the marks.
    lines: Vec<(u64, u32)>,
    marks: Vec<Marks>,
    /// Where each page's marks begin, and the same for the page that was used last.
    pages: FxHashMap<u64, u32>,
    last: Option<(u64, u32)>,
    touches: usize,
}

impl Latest {
    /// Adds touches from the latest, until there are `most` lines.
    fn add(&mut self, touches: impl Iterator<Item = Warmed>, most: usize) {
        for touch in touches {
            if self.lines.len() >= most {
                return;
            }
            let page = touch.line / PAGE_LINES;
            let first = match self.last {
                Some((last, first)) if last == page => first,
                _ => *self.pages.entry(page).or_insert_with(|| {
                    self.marks.extend([Marks::default(); PAGE_LINES as usize]);
                    (self.marks.len() - PAGE_LINES as usize) as u32
                }),
            };
            let place = first + (touch.line % PAGE_LINES) as u32;
            let marks = &mut self.marks[place as usize];
            if marks.sectors == 0 {
                self.lines.push((touch.line, place));
            }
            // A write has dropped the copies that were made before it.
            marks.sides |= if marks.dirty == 0 { touch.sides } else { 0 };
            marks.sectors |= touch.sectors;
            marks.dirty |= touch.dirty;
            (self.last, self.touches) = (Some((page, first)), self.touches + 1);
        }
    }
}

/// The lines that an L2 of `capacity` lines may still hold when the command at `position` begins, oldest first.
pub(super) fn remembered(
    application: &Application,
    position: usize,
    capacity: usize,
    progress: &Progress,
) -> Result<impl ExactSizeIterator<Item = Warmed> + use<>> {
    // Some sets get fewer lines than the mean, and so remember longer.
    let (trace, most) = (application.trace, capacity + capacity / 4);
    let (mut latest, mut seen, mut sides) =
        (Latest::default(), FxHashSet::default(), Sides::new(application));
    for (step, &is_wanted) in application.steps[..position].iter().zip(&application.wanted).rev() {
        if progress.stopped()
            || latest.lines.len() >= most
            || seen.len() >= MOST_FOOTPRINTS
            || latest.touches >= MOST_PASSES * capacity
        {
            break;
        }
        latest.add(step.command.written().map(lines_of).unwrap_or_default().rev().map(copied), most);
        let Some(index) = step.launch() else { continue };
        let mut add = || {
            let summary = trace.summary(index)?;
            if seen.insert(summary.footprint) {
                sides.open(index, &summary)?;
                let warmed = |touch: Touch| Warmed {
                    line: touch.line,
                    sectors: touch.sectors,
                    dirty: touch.written,
                    sides: sides.of(&touch),
                };
                latest.add(trace.footprint(index)?.lines().rev().map(warmed), most);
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
    let Latest { lines, marks, .. } = latest;
    Ok(lines.into_iter().rev().map(move |(line, place)| {
        let Marks { sectors, dirty, sides } = marks[place as usize];
        Warmed { line, sectors, dirty, sides }
    }))
}

/// What a copy does to a line.
pub(super) fn copied(line: u64) -> Warmed {
    Warmed { line, sectors: 15, dirty: 15, sides: 0 }
}
