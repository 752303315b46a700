//! Each SM's shared-memory banks, as the other SMs of its GPC use them.
//!
//! Remote accesses take their turns here, and the SM is told after each window how much time they took from
//! its own. They are not held up by its own accesses, as if the network had priority.

use crate::model::message::Reply;
use crate::model::time::{Port, Ticks};
use warpclock_engine::{Cycle, Outbox};
use warpclock_gpu::Gpu;

#[derive(Debug)]
pub(super) struct RemoteBanks {
    wavefront: Ticks,
    /// For each SM, also the wavefronts that it has not been told of.
    sms: Vec<(Port, u64)>,
}

impl RemoteBanks {
    pub fn new(gpu: &Gpu, sms: usize) -> Self {
        Self { wavefront: Ticks::span(gpu.l1.wavefront_interval), sms: vec![Default::default(); sms] }
    }

    /// Takes an SM's banks for some wavefronts, and returns when that turn starts.
    pub fn visit(&mut self, sm: usize, now: Cycle, wavefronts: u64) -> Cycle {
        if wavefronts == 0 {
            return now;
        }
        let (port, untold) = &mut self.sms[sm];
        *untold += wavefronts;
        port.reserve(Ticks::of(now), self.wavefront * wavefronts).cycle()
    }

    pub fn report(&mut self, first_sm: u16, outbox: &mut Outbox<Reply>) {
        for (sm, (_, untold)) in (first_sm.into()..).zip(&mut self.sms).filter(|(_, sm)| sm.1 > 0) {
            let wavefronts = std::mem::take(untold).min(u32::MAX.into()) as u32;
            outbox.send(sm, Reply::Visits { wavefronts });
        }
    }
}
