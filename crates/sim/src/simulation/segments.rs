//! Cuts an application into *segments*, by the trace alone. Each can be simulated without the others.
//!
//! Work is a guess at the nanoseconds that one thread takes. It is part of the model, since it places the cuts.

use std::ops::Range;

use super::application::Application;
use super::order::QUEUE_DEPTH;
use warpclock_trace::Summary;

/// A segment has at least this much work, beside which filling its caches costs a few percent.
pub(super) const SEGMENT_WORK: u64 = 300_000_000;
pub(super) const INSTRUCTION_WORK: u64 = 15;
const LINE_WORK: u64 = 50;
const LAUNCH_WORK: u64 = 100_000;
/// Where the streams are never quiet, a cut is tried after each so many commands, and is made if draining
/// the GPU there should add under one part in so many to the segment's time.
const TRIAL_INTERVAL: usize = 64;
const DRAIN_PARTS: u64 = 200;

pub(super) fn work_of(summary: &Summary, warp_instructions: u64) -> u64 {
    let parts = [(warp_instructions, INSTRUCTION_WORK), (summary.lines, LINE_WORK)];
    parts.into_iter().fold(LAUNCH_WORK, |sum, (count, each)| sum.saturating_add(count.saturating_mul(each)))
}

/// Consecutive commands: a segment, or a part of one.
#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub positions: Range<usize>,
    /// It goes on from the state that the piece before it leaves.
    pub continues: bool,
    /// It is a sample, so nothing goes on from the state that it leaves.
    pub is_sample: bool,
}

impl From<Range<usize>> for Piece {
    fn from(positions: Range<usize>) -> Self {
        Self { positions, continues: false, is_sample: false }
    }
}

/// Gives the wanted commands group by group, and reads no launch's summary before that is needed.
pub(super) struct Cutter<'a> {
    application: &'a Application<'a>,
    /// The least work in a segment that another follows directly; `None` if none may.
    least: Option<u64>,
    /// The segment so far.
    segment: Range<usize>,
    /// The work of its commands before `counted`, and their ends as [`Self::extend_ends`] gives them.
    work: u64,
    counted: usize,
    ends: Vec<u64>,
}

impl<'a> Cutter<'a> {
    /// For a whole run.
    pub fn new(application: &'a Application<'a>) -> Self {
        let options = application.options;
        let least = match () {
            // Cuts change nothing then, and a store is better off with fewer files.
            () if options.cold => Some(if options.store.is_some() { SEGMENT_WORK } else { 0 }),
            () if !options.segments || application.unwarmable().is_some() => None,
            () => Some(SEGMENT_WORK),
        };
        Self { least, ..Self::shortest(application) }
    }

    /// For the shortest segments that there can be.
    pub fn shortest(application: &'a Application<'a>) -> Self {
        Self { application, least: Some(0), segment: 0..0, work: 0, counted: 0, ends: Vec::new() }
    }

    pub fn may_cut(&self) -> bool {
        self.least.is_some()
    }

    /// The whole segments.
    pub fn segments(self) -> impl Iterator<Item = Range<usize>> {
        let mut pieces = self.peekable();
        std::iter::from_fn(move || {
            let mut segment = pieces.next()?.positions;
            while let Some(piece) = pieces.next_if(|piece| piece.continues) {
                segment.end = piece.positions.end;
            }
            Some(segment)
        })
    }

    /// Whether the segment ends where it now does, though the next command is wanted.
    fn cuts(&mut self) -> bool {
        let is_quiet = self.application.steps[self.segment.end].follows_quiet;
        let is_trial = self.segment.len().is_multiple_of(TRIAL_INTERVAL);
        let Some(least) = self.least.filter(|_| is_quiet || is_trial) else { return false };
        while self.work < least && self.counted < self.segment.end {
            (self.work, self.counted) =
                (self.work.saturating_add(self.work_at(self.counted)), self.counted + 1);
        }
        self.work >= least && (is_quiet || self.drains_cheaply())
    }

    fn work_at(&self, position: usize) -> u64 {
        let Application { trace, steps, .. } = self.application;
        // A launch that cannot be read fails in its turn.
        let work =
            |index| Some(work_of(&trace.summary(index).ok()?, trace.launch(index).ok()?.warp_instructions));
        steps[position].launch().and_then(work).unwrap_or(0)
    }

    /// When each of some commands would end if each took its work, and nothing but their order held them back.
    fn extend_ends(&self, ends: &mut Vec<u64>, positions: Range<usize>) -> u64 {
        for position in positions.start + ends.len()..positions.end {
            let after = self.application.steps[position].after.iter();
            let start = after
                .filter_map(|&earlier| Some(ends[(earlier as usize).checked_sub(positions.start)?]))
                .max();
            ends.push(start.unwrap_or(0).saturating_add(self.work_at(position)));
        }
        ends.iter().rev().take(2 * QUEUE_DEPTH).copied().max().unwrap_or(0)
    }

    /// Whether little overlap is lost if all of the segment has to end before anything after it starts.
    fn drains_cheaply(&mut self) -> bool {
        let (segment, mut ends) = (self.segment.clone(), std::mem::take(&mut self.ends));
        let horizon = self.application.steps.len().min(segment.end + QUEUE_DEPTH);
        let unbroken = self.extend_ends(&mut ends, segment.start..horizon);
        let before = ends[..segment.len()].iter().rev().take(QUEUE_DEPTH).copied().max().unwrap_or(0);
        let after = self.extend_ends(&mut Vec::new(), segment.end..horizon);
        // Streams that this guess keeps in step are really some part of a kernel apart.
        let stagger =
            (segment.end - TRIAL_INTERVAL..segment.end).map(|position| self.work_at(position)).max();
        let loss = before.saturating_add(after).saturating_sub(unbroken).max(stagger.unwrap_or(0) / 2);
        self.ends = ends;
        loss <= before / DRAIN_PARTS
    }
}

impl Iterator for Cutter<'_> {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let Application { steps, wanted, .. } = self.application;
        let start = (self.segment.end..steps.len()).find(|&position| wanted[position])?;
        // A piece ends where the streams are not quiet only at a cut.
        let continues = start > 0 && start == self.segment.end && steps[start].follows_quiet && !self.cuts();
        if !continues {
            (self.segment.start, self.work, self.counted, self.ends) = (start, 0, start, Vec::new());
        }
        self.segment.end = start + 1;
        while wanted.get(self.segment.end) == Some(&true)
            && !steps[self.segment.end].follows_quiet
            && !self.cuts()
        {
            self.segment.end += 1;
        }
        Some(Piece { positions: start..self.segment.end, continues, is_sample: false })
    }
}
