//! Reads of one line from one GPC that are in flight together are merged, and answered as one.

use std::num::NonZeroU32;

use super::mshr::MshrId;
use crate::model::cause::Cause;
use crate::model::time::Stamp;
use warpclock_base::hints::prefetch;
use warpclock_engine::Cycle;
use warpclock_gpu::cache::scramble;

/// Reads in flight that a slice group remembers for each GPC.
const ENTRIES: usize = 64;

/// A request's answer, as far as it is known.
#[derive(Debug, Clone, Copy)]
pub(super) enum Answer {
    Known(Stamp),
    /// So long after a fill is in its home.
    Awaited(MshrId, u32),
}

/// A read that others may join.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Leader {
    /// The low bits of the line's number, of its SM's and of the time at which a hit would be back; how many
    /// more may join; and the sectors.
    key: u64,
    /// Its answer; or, under a cause that no answer has, the number of its fill and the time after that.
    done: Stamp,
}

const ROOM_SHIFT: u32 = 4;
const TIME_SHIFT: u32 = ROOM_SHIFT + u8::BITS;
const SM_SHIFT: u32 = TIME_SHIFT + u16::BITS;
/// Enough to tell apart the SMs of a GPC.
const SM_MASK: u64 = 63;
const LINE_SHIFT: u32 = SM_SHIFT + SM_MASK.count_ones();
const AWAITED: Cause = Cause::NotSelected;

impl Leader {
    #[inline(always)]
    pub fn new(sm: u16, line: u64, sectors: u8, followers: u8, answer: Answer, hit: Cycle) -> Self {
        let done = match answer {
            Answer::Known(done) => done,
            Answer::Awaited(MshrId(number), after) => {
                Stamp::new(number.into(), AWAITED).by(after.min(Stamp::LAST_RUN))
            }
        };
        let key =
            line << LINE_SHIFT | (u64::from(sm) & SM_MASK) << SM_SHIFT | u64::from(hit as u16) << TIME_SHIFT;
        Self { key: key | u64::from(followers) << ROOM_SHIFT | u64::from(sectors), done }
    }

    /// Joins this read if it is of the same sectors, has room, and is not done before `by`. A miss can be joined
    /// for no longer than a hit, so slower DRAM merges no more.
    #[inline(always)]
    pub fn join(&mut self, sm: u16, line: u64, sectors: u8, by: Cycle) -> Option<Answer> {
        let has_room = (self.key >> ROOM_SHIFT) as u8 != 0;
        if (self.key ^ line << LINE_SHIFT) >> LINE_SHIFT != 0 || !has_room || self.key as u8 & 15 != sectors {
            return None;
        }
        // One answer reaches an SM only once.
        if (self.key >> SM_SHIFT ^ u64::from(sm)) & SM_MASK == 0 {
            return None;
        }
        let is_late = ((self.key >> TIME_SHIFT) as u16).wrapping_sub(by as u16) as i16 <= 0;
        if is_late && self.done.cause() != Cause::L2 as usize {
            return None;
        }
        let answer = if self.done.cause() == AWAITED as usize {
            Answer::Awaited(MshrId(self.done.time() as u32), self.done.run())
        } else {
            Answer::Known(Some(self.done).filter(|done| done.time() > by)?)
        };
        self.key -= 1 << ROOM_SHIFT;
        Some(answer)
    }
}

#[derive(Debug, Default)]
pub(super) struct Merger {
    leaders: Vec<Leader>,
}

impl Merger {
    pub fn clear(&mut self) {
        self.leaders.clear();
    }

    #[inline(always)]
    pub fn open(&mut self, gpcs: usize) {
        if self.leaders.is_empty() {
            self.leaders.resize(gpcs * ENTRIES, Leader::default());
        }
    }

    /// The one place where a GPC's read of a line is remembered.
    #[inline(always)]
    pub fn place(gpc: u16, line: u64) -> NonZeroU32 {
        NonZeroU32::MIN
            .saturating_add(u32::from(gpc) * ENTRIES as u32 + (scramble(line) >> 20) as u32 % ENTRIES as u32)
    }

    #[inline(always)]
    pub fn leader(&mut self, place: NonZeroU32) -> &mut Leader {
        &mut self.leaders[place.get() as usize - 1]
    }

    #[inline(always)]
    pub fn prefetch(&self, place: NonZeroU32) {
        prefetch(self.leaders.as_ptr().wrapping_add(place.get() as usize - 1));
    }
}
