//! A GPC's part of the interconnect: its ports to the L2, and the network between its SMs.

mod network;
#[cfg(test)]
mod tests;

use std::ops::Range;
use warpclock_gpu::layout::{ATOMIC_PIECE, FLIT};

use self::network::{Network, Packet};
use super::cause::Cause;
use super::coarse::{Port, Ticks, cycles, span, ticks};
use super::message::{RemoteRequest, Reply, Request, Signal, Verb};
use super::tally::Latencies;
use super::time::Stamp;
use crate::results::NetworkTraffic;
use warpclock_engine::{Cycle, NEVER, Outbox, Window};
use warpclock_gpu::Gpu;
use warpclock_trace::stream::SECTOR_BYTES;

#[derive(Debug)]
pub(crate) struct Gpc {
    first_sm: u16,
    /// Into the GPC and out of it, each with the time that a sector takes.
    ports: [(Port, Ticks); 2],
    network: Box<dyn Network>,
    shared_latency: Cycle,
    barrier_latency: Cycle,
    /// The window's SM-to-SM messages: time and position in the inbox.
    order: Vec<(u32, usize)>,
    pub traffic: NetworkTraffic,
    pub latency: Latencies,
}

impl Gpc {
    pub fn new(gpu: &Gpu, sms: &Range<usize>) -> Self {
        let port = |bytes: f64| (Port::default(), span(SECTOR_BYTES as f64 / bytes));
        Self {
            first_sm: sms.start as u16,
            ports: [port(gpu.interconnect.gpc_read_bytes), port(gpu.interconnect.gpc_write_bytes)],
            network: network::build(&gpu.cluster, sms.len()),
            shared_latency: gpu.l1.latency.into(),
            barrier_latency: gpu.cluster.barrier_latency.into(),
            order: Vec::new(),
            traffic: NetworkTraffic::default(),
            latency: Latencies::default(),
        }
    }

    pub fn advance(&mut self, window: Window, inbox: &[Request], outbox: &mut Outbox<Reply>) -> Cycle {
        let mut sectors = [0; 2];
        self.order.clear();
        for (position, request) in inbox.iter().enumerate() {
            match *request {
                Request::Load { read, write, .. } => {
                    sectors = [sectors[0] + u64::from(read), sectors[1] + u64::from(write)];
                }
                Request::Remote(remote) => self.order.push((remote.made, position)),
                Request::Signal { delay, .. } => self.order.push((delay, position)),
                Request::Line(_) | Request::Flag(_) | Request::BlockDone { .. } => {}
            }
        }
        self.pass(window, sectors, inbox, outbox);
        self.order.sort_unstable();
        for index in 0..self.order.len() {
            match inbox[self.order[index].1] {
                Request::Remote(remote) => {
                    let done = Stamp::new(self.access(window, remote), Cause::Remote);
                    outbox.send(remote.sm.into(), Reply::Answer { token: remote.token, done, merged: false });
                }
                Request::Signal { sm, to, delay, signal, .. } => {
                    let sent = window.start + u64::from(delay);
                    let time = match signal {
                        Signal::Arrived { .. } => sent + self.barrier_latency,
                        Signal::Mbarrier { pieces, .. } => {
                            let length = u64::from(pieces.max(1)) * FLIT;
                            let trip = self.carry(sm, to.sm(), ticks(sent.min(window.end)), (length, length));
                            let time = sent.max(cycles(trip.0)) + trip.1;
                            self.count(u64::from(pieces) * SECTOR_BYTES, time - sent);
                            time
                        }
                    };
                    let delay = (time as i64 - window.end as i64).min(i32::MAX.into()) as i32;
                    outbox.send(to.sm().into(), Reply::Signal { to, delay, signal });
                }
                _ => {}
            }
        }
        NEVER
    }

    /// Passes a window's traffic through the ports as a fluid. A port that kept up delayed nobody.
    fn pass(&mut self, window: Window, sectors: [u64; 2], inbox: &[Request], outbox: &mut Outbox<Reply>) {
        for (direction, (port, cost)) in self.ports.iter_mut().enumerate() {
            let first = cycles(port.reserve(ticks(window.start), sectors[direction] * *cost));
            let last = cycles(port.free);
            if first == window.start && last <= window.end {
                continue;
            }
            for request in inbox {
                if let Request::Load { sm, read, write } = *request
                    && [read, write][direction] > 0
                {
                    outbox.send(sm.into(), Reply::Queue { first, last });
                }
            }
        }
    }

    /// When an access to another SM's shared memory completes.
    fn access(&mut self, window: Window, remote: RemoteRequest) -> Cycle {
        let made = window.start + u64::from(remote.made);
        let (pieces, sent) = (u64::from(remote.pieces), made + u64::from(remote.delay));
        let plain = |flits: u64| (flits * FLIT, flits * FLIT);
        let (there, back) = match remote.verb {
            Verb::Read | Verb::ReadAhead => (plain(pieces.div_ceil(4)), plain(pieces)),
            Verb::Write => (plain(pieces), plain(0)),
            _ => ((pieces * ATOMIC_PIECE, pieces * FLIT), plain(0)),
        };
        let there = self.carry(remote.sm, remote.to, ticks(made), there);
        let back = self.carry(remote.to, remote.sm, ticks(made), back);
        let done = sent.max(cycles(there.0.max(back.0))) + there.1 + back.1 + self.shared_latency;
        self.count(pieces * SECTOR_BYTES, done - made);
        done
    }

    /// When a packet's last flit has left every queue, and the cycles that it then travels.
    fn carry(
        &mut self,
        from: u16,
        to: u16,
        now: Ticks,
        (quarter_flits, payload): (u64, u64),
    ) -> (Ticks, Cycle) {
        let [from, to] = [from, to].map(|sm| usize::from(sm - self.first_sm));
        (self.network.carry(Packet { from, to, quarter_flits, payload }, now), self.network.latency(from, to))
    }

    fn count(&mut self, bytes: u64, latency: Cycle) {
        self.traffic += NetworkTraffic { messages: 1, bytes };
        self.latency.record(latency);
    }
}
