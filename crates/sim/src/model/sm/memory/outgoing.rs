//! A request on its way out of the SM.

use warpclock_gpu::layout::count;
use warpclock_trace::stream::Line;

use crate::model::message::Verb;
use crate::model::time::Ticks;

/// Tens of thousands can wait, so it is kept short.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outgoing {
    /// A line as in [`LineRequest::target`](crate::model::message::LineRequest), or else a [`Remote`].
    pub target: u64,
    pub is_remote: bool,
    /// It is the tensor memory accelerator's.
    pub is_bulk: bool,
    pub verb: Verb,
    pub pc_units: u16,
    /// When it is through the L1.
    pub earliest: Ticks,
}

/// Another SM's shared memory, in so many sector-sized pieces.
#[derive(Debug, Clone, Copy)]
pub(super) struct Remote {
    pub sm: u16,
    pub pieces: u8,
    pub wavefronts: u8,
}

impl Outgoing {
    #[inline(always)]
    pub fn line(line: Line, verb: Verb, pc_units: u16, earliest: Ticks) -> Self {
        let target = line.number << 8 | u64::from(line.sectors | line.partial << 4);
        Self { target, is_remote: false, is_bulk: false, verb, pc_units, earliest }
    }

    pub fn remote(to: Remote, verb: Verb, earliest: Ticks) -> Self {
        let target = u64::from(to.sm) << 16 | u64::from(to.pieces) << 8 | u64::from(to.wavefronts);
        Self { target, is_remote: true, is_bulk: false, verb, pc_units: 0, earliest }
    }

    /// The other SM, if it does not go to the L2.
    #[inline(always)]
    pub fn other_sm(&self) -> Option<Remote> {
        let (sm, pieces, wavefronts) =
            ((self.target >> 16) as u16, (self.target >> 8) as u8, self.target as u8);
        self.is_remote.then_some(Remote { sm, pieces, wavefronts })
    }

    /// The number of its line, and how many sectors of that it is for.
    #[inline(always)]
    pub fn number(&self) -> u64 {
        self.target >> 8
    }

    #[inline(always)]
    pub fn sectors(&self) -> u64 {
        count(self.target as u8)
    }
}
