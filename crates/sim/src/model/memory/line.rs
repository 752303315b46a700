//! What the L2 keeps with a line: its sectors, the fill that is on its way, and whether it has a copy.

use super::mshr::{Fill, MshrId, Mshrs};
use warpclock_gpu::cache::{Field, Way};

/// The sectors that its latest fills were asked for.
const PENDING: Field = Field::first(4);
/// The other partition may hold a copy.
const COPIED: Field = PENDING.then(1);
/// The low bits of the number of the last of those fills.
const FILL: Field = COPIED.then(22);

/// A sector that is dirty but not valid has been written in part.
#[derive(Debug)]
pub(super) struct Line<'a>(pub Way<'a>);

impl Line<'_> {
    /// The sectors that its latest fills were asked for, which may have come long ago.
    #[inline(always)]
    pub fn pending(&self) -> u8 {
        self.0.get(PENDING) as u8
    }

    #[inline(always)]
    pub fn set_pending(&mut self, sectors: u8) {
        self.0.set(PENDING, sectors.into());
    }

    /// Its last fill, if it has pending sectors.
    #[inline(always)]
    pub fn fill(&self, mshrs: &Mshrs) -> Option<(MshrId, Fill)> {
        if self.pending() == 0 { None } else { Some(mshrs.recall(self.0.get(FILL), FILL.most())) }
    }

    /// Notes sectors that are on their way. All that are pending are taken to come with this fill.
    #[inline(always)]
    pub fn expect(&mut self, sectors: u8, fill: MshrId) {
        self.0.set(FILL, fill.0);
        self.set_pending(self.pending() | sectors);
    }

    #[inline(always)]
    pub fn copied(&self) -> bool {
        self.0.get(COPIED) == 1
    }

    #[inline(always)]
    pub fn mark_copied(&mut self) {
        self.0.set(COPIED, 1);
    }
}
