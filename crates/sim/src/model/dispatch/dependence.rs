//! One kernel's part in programmatic dependent launches: it lets later kernels start early, and its own warps
//! wait for an earlier kernel that it has overtaken.

use crate::model::message::Reply;
use warpclock_engine::{Cycle, Outbox};

#[derive(Debug, Default)]
pub(super) struct Dependence {
    /// The blocks that have signalled or ended, and when the last of them did.
    signals: u64,
    signalled: Cycle,
    /// When its warps may go on, once that is known.
    release: Option<Cycle>,
    /// The warps that wait: SM, warp slot, and since when.
    waiters: Vec<(u16, u8, Cycle)>,
}

impl Dependence {
    /// Counts a block. Returns the time of the last signal, if all `blocks` have now given theirs.
    pub fn signal(&mut self, time: Cycle, blocks: u64) -> Option<Cycle> {
        (self.signals, self.signalled) = (self.signals + 1, self.signalled.max(time));
        (self.signals == blocks).then_some(self.signalled)
    }

    pub fn wait(&mut self, sm: u16, warp: u8, time: Cycle) {
        self.waiters.push((sm, warp, time));
    }

    pub fn release(&mut self, time: Cycle) {
        self.release = Some(time);
    }

    /// Tells the warps that wait when they may go on, if that is known.
    pub fn answer(&mut self, outbox: &mut Outbox<Reply>) {
        let Some(release) = self.release else { return };
        for (sm, warp, since) in self.waiters.drain(..) {
            outbox.send(sm.into(), Reply::Flag { warp, time: release.max(since), timed_out: false });
        }
    }
}
