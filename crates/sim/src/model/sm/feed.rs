//! Keeps the warps supplied with their parts of the trace. All decompression happens here, between turns.

use std::ops::Range;

use warpclock_base::{Error, Result};
use warpclock_trace::Continuation;

use super::seating::Seating;
use super::step::Step;
use super::warps::{Warp, Warps};

/// A warp's next segment is read when this much is left, which few warps use in a window.
const LEAD_BYTES: usize = 256;
/// Each warp leads the one before it by this much more. Warps that run in step would otherwise all
/// decompress in one window, and every other thread would wait for them.
const STAGGER_BYTES: usize = 12;

#[derive(Debug, Default)]
pub(super) struct Feed {
    /// Where each warp's further segments are.
    rests: Vec<Continuation>,
    /// A warp has had more than one segment.
    segmented: bool,
}

impl Feed {
    /// Gives the warps in `slots` the streams of a block. Returns its position in the grid.
    pub fn open(
        &mut self,
        step: &Step,
        warps: &mut Warps,
        (slots, seating): (Range<usize>, Seating),
        block: u64,
    ) -> Result<[u32; 3]> {
        self.rests.resize_with(self.rests.len().max(slots.end), Continuation::default);
        let streams = seating.by_warp(&mut warps.hot.0[slots.clone()]).map(|warp| &mut warp.stream);
        let rests = &mut self.rests[slots];
        let position =
            step.job.program.kernel.open_whole_block(block, streams.zip(seating.by_warp(rests)))?;
        self.segmented |= rests.iter().any(|rest| !rest.is_empty());
        Ok(position)
    }

    /// Makes ready what the warps will read in this window.
    #[inline(always)]
    pub fn read_ahead(&mut self, step: &mut Step, warps: &mut Warps) -> Result<()> {
        if !self.segmented {
            return Ok(());
        }
        for id in warps.schedulers.due(step.window.end) {
            let stream = &mut warps.hot[id].stream;
            if stream.unread() < LEAD_BYTES + id * STAGGER_BYTES && !self.rests[id].is_empty() {
                step.select(warps.seats[id].kernel);
                step.job.program.kernel.refill(stream, &mut self.rests[id])?;
            }
        }
        Ok(())
    }

    /// Puts a warp at the start of its next stretch. False if it has none.
    pub fn advance(&mut self, step: &Step, warp: &mut Warp, id: usize) -> Result<bool> {
        let program = &step.job.program;
        if warp.stream.at_end()
            && !(self.segmented && program.kernel.refill(&mut warp.stream, &mut self.rests[id])?)
        {
            return Ok(false);
        }
        let runs = program.stretches.get(warp.stream.stretch() as usize).ok_or_else(|| outside_code(step))?;
        (warp.run, warp.stretch_end) = (runs.start, runs.end);
        Ok(true)
    }
}

#[cold]
pub(super) fn outside_code(step: &Step) -> Error {
    Error::file(&step.job.program.kernel.path, "damaged: a warp jumps outside the kernel's code")
}
