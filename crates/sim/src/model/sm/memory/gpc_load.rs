//! What an SM tells its GPC of the traffic that it puts through the GPC's ports.
//!
//! Which reads will be merged with other SMs' is not known when they are made, so their share is taken to
//! be what it has been of late, and the error is made good later.

use warpclock_engine::Cycle;

use crate::model::message::Request;
use crate::model::sm::step::Step;

/// Shares are out of this.
const WHOLE: u32 = 256;

#[derive(Debug, Default)]
pub(super) struct GpcLoad {
    /// Sectors read and written in this window, and its reads.
    read: u64,
    written: u64,
    reads: u32,
    /// The merged answers that no window's reads have yet been credited with.
    merged: u32,
    /// The share of reads that have been merged of late.
    share: u32,
    /// Sectors that the GPC has been told of, less those that did take its port.
    overstated: i64,
}

impl GpcLoad {
    #[inline(always)]
    pub fn add(&mut self, read: u64, written: u64) {
        (self.read, self.written) = (self.read + read, self.written + written);
        self.reads += u32::from(read > 0);
    }

    #[inline(always)]
    pub fn answered(&mut self, merged: u32) {
        self.merged += merged;
    }

    /// The sectors that it has read and written in this window.
    pub fn sectors(&self) -> u64 {
        self.read + self.written
    }

    #[inline(always)]
    pub fn report(&mut self, step: &mut Step) {
        let narrow = |sectors: u64| sectors.min(u32::MAX.into()) as u32;
        let (read, write) = (narrow(self.read), narrow(self.written));
        if read | write != 0 {
            let expected = i64::from(read) * i64::from(WHOLE - self.share) / i64::from(WHOLE);
            let told = (expected - self.overstated).clamp(i64::from(read > 0), read.into());
            self.overstated += told;
            step.outbox
                .send(step.address.gpc, Request::Load { sm: step.address.sm, read: told as u32, write });
        }
    }

    /// The share of the last window's reads that were merged.
    #[inline(always)]
    fn last_share(&self) -> u32 {
        (u64::from(WHOLE) * u64::from(self.merged.min(self.reads)) / u64::from(self.reads.max(1))) as u32
    }

    /// How much of a port's time the last window's requests needed, where the GPC went by what it was told.
    pub fn own_share(&self, cycles: Cycle) -> Cycle {
        let (real, told) =
            if self.written == 0 { (WHOLE - self.last_share(), WHOLE - self.share) } else { (1, 1) };
        cycles * u64::from(real.min(told)) / u64::from(told.max(1))
    }

    /// Starts a window, once the answers are in.
    #[inline(always)]
    pub fn turn_over(&mut self) {
        if self.read != 0 {
            let share = self.last_share();
            self.overstated -= self.read as i64 * i64::from(WHOLE - share) / i64::from(WHOLE);
            (self.share, self.merged) = ((self.share + share) / 2, self.merged.saturating_sub(self.reads));
        }
        (self.read, self.written, self.reads) = (0, 0, 0);
    }
}
