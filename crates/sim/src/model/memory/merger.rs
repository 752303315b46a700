//! Reads of one line from one GPC that are in flight together are merged, and answered as one.

use super::mshr::MshrId;
use crate::model::cause::Cause;
use crate::model::message::LineRequest;
use crate::model::time::Stamp;
use warpclock_base::hints::prefetch;
use warpclock_engine::Cycle;
use warpclock_gpu::cache::scramble;

/// Reads in flight that a slice group remembers for each GPC.
const ENTRIES: u16 = 64;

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
    /// A hash of its line and sectors.
    key: u32,
    /// The low bits of the time at which a hit would be back.
    hit: u16,
    /// The low bits of its SM's number, which tell apart those of a GPC.
    sm: u8,
    /// How many more may join.
    room: u8,
    /// Its answer; or, under a cause that no answer has, the number of its fill and the time after that.
    done: Stamp,
}

const AWAITED: Cause = Cause::NotSelected;

#[inline(always)]
fn key(read: &LineRequest) -> u32 {
    (scramble(read.line_and_sectors()) >> 32) as u32
}

impl Leader {
    #[inline(always)]
    pub fn new(read: &LineRequest, followers: u8, answer: Answer, hit: Cycle) -> Self {
        let done = match answer {
            Answer::Known(done) => done,
            Answer::Awaited(MshrId(number), after) => {
                Stamp::new(number.into(), AWAITED).by(after.min(Stamp::LAST_RUN))
            }
        };
        Self { key: key(read), hit: hit as u16, sm: read.sm as u8, room: followers, done }
    }

    /// Joins this read if it is of the same sectors, has room, and is not done before `by`. A miss can be joined
    /// for no longer than a hit, so slower DRAM merges no more.
    #[inline(always)]
    pub fn join(&mut self, read: &LineRequest, by: impl FnOnce() -> Cycle) -> Option<Answer> {
        // One answer reaches an SM only once.
        if self.key != key(read) || self.room == 0 || self.sm == read.sm as u8 {
            return None;
        }
        let by = by();
        let is_late = self.hit.wrapping_sub(by as u16) as i16 <= 0;
        if is_late && self.done.cause() != Cause::L2 as usize {
            return None;
        }
        let answer = if self.done.cause() == AWAITED as usize {
            Answer::Awaited(MshrId(self.done.time() as u32), self.done.run())
        } else {
            Answer::Known(Some(self.done).filter(|done| done.time() > by)?)
        };
        self.room -= 1;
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
            self.leaders.resize(gpcs * usize::from(ENTRIES), Leader::default());
        }
    }

    /// The one place where a GPC's read of a line is remembered.
    #[inline(always)]
    pub fn place(gpc: u16, line: u64) -> u16 {
        gpc * ENTRIES + (scramble(line) >> 20) as u16 % ENTRIES
    }

    #[inline(always)]
    pub fn leader(&mut self, place: u16) -> &mut Leader {
        &mut self.leaders[usize::from(place)]
    }

    #[inline(always)]
    pub fn prefetch(&self, place: u16) {
        prefetch(self.leaders.as_ptr().wrapping_add(place.into()));
    }
}
