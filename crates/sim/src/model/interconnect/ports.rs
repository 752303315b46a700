//! A GPC's ports to the L2. They see only the sum of its SMs' traffic in each window.

use crate::model::message::{Reply, Request};
use crate::model::time::{Port, Ticks};
use warpclock_engine::{Outbox, Window};
use warpclock_gpu::Interconnect;
use warpclock_trace::stream::SECTOR_BYTES;

/// Into the GPC and out of it, each with the cycles that a sector takes.
#[derive(Debug)]
pub(super) struct Ports([(Port, f64); 2]);

impl Ports {
    pub fn new(interconnect: &Interconnect) -> Self {
        let Interconnect { gpc_read_bytes, gpc_write_bytes, .. } = interconnect.effective();
        Self([gpc_read_bytes, gpc_write_bytes].map(|bytes| (Port::default(), SECTOR_BYTES as f64 / bytes)))
    }

    /// Passes a window's traffic as a fluid. A port that kept up delayed nobody.
    pub fn pass(&mut self, window: Window, inbox: &[Request], outbox: &mut Outbox<Reply>) {
        for (direction, (port, cycles)) in self.0.iter_mut().enumerate() {
            let loads = inbox.iter().filter_map(|request| match *request {
                Request::Load { sm, read, write } => Some((sm, u64::from([read, write][direction]))),
                _ => None,
            });
            let sectors: u64 = loads.clone().map(|(_, sectors)| sectors).sum();
            let first = port.reserve(Ticks::of(window.start), Ticks::span(sectors as f64 * *cycles)).cycle();
            let last = port.free.cycle();
            if first > window.start || last > window.end {
                for (sm, _) in loads.filter(|&(_, sectors)| sectors > 0) {
                    outbox.send(sm.into(), Reply::Queue { first, last });
                }
            }
        }
    }
}
