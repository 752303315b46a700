//! A GPC's part of the interconnect: its ports to the L2, and the network between its SMs.

mod banks;
mod network;
mod ports;
#[cfg(test)]
mod tests;

use std::ops::Range;

use self::banks::RemoteBanks;
use self::network::{Network, Packet};
use self::ports::Ports;
use super::cause::Cause;
use super::message::{KernelSlot, RemoteRequest, Reply, Request, Signal, Verb};
use super::tally::Latencies;
use super::time::{Stamp, Ticks};
use crate::results::NetworkTraffic;
use warpclock_engine::{Cycle, NEVER, Outbox, Window};
use warpclock_gpu::Gpu;
use warpclock_trace::stream::{LINE_BYTES, SECTOR_BYTES};

#[derive(Debug)]
pub(crate) struct Gpc {
    first_sm: u16,
    ports: Ports,
    banks: RemoteBanks,
    network: Box<dyn Network>,
    /// In bytes: a flit, and what a read's request and an atomic take for each sector.
    flit: u64,
    request: u64,
    atomic: u64,
    shared_latency: Cycle,
    barrier_latency: Cycle,
    /// The window's SM-to-SM messages: time and position in the inbox.
    order: Vec<(u32, usize)>,
    /// By kernel.
    counts: Vec<(NetworkTraffic, Latencies)>,
}

/// A packet's bytes at a port, and those of them that are data.
type Length = (u64, u64);

impl Gpc {
    pub fn new(gpu: &Gpu, sms: &Range<usize>) -> Self {
        Self {
            first_sm: sms.start as u16,
            ports: Ports::new(&gpu.interconnect),
            banks: RemoteBanks::new(gpu, sms.len()),
            network: network::build(&gpu.cluster, sms.len()),
            flit: gpu.cluster.flit_bytes.into(),
            request: gpu.cluster.request_bytes.into(),
            atomic: gpu.cluster.atomic_bytes.into(),
            shared_latency: gpu.l1.latency.into(),
            barrier_latency: gpu.cluster.barrier_latency.into(),
            order: Vec::new(),
            counts: Vec::new(),
        }
    }

    /// Takes a kernel's traffic between SMs.
    pub fn finish(&mut self, kernel: KernelSlot) -> (NetworkTraffic, Latencies) {
        self.counts.get_mut(usize::from(kernel)).map(std::mem::take).unwrap_or_default()
    }

    pub fn advance(&mut self, window: Window, inbox: &[Request], outbox: &mut Outbox<Reply>) -> Cycle {
        self.ports.pass(window, inbox, outbox);
        self.order.clear();
        self.order.extend(inbox.iter().enumerate().filter_map(|(position, request)| match *request {
            Request::Remote(remote) => Some((remote.made, position)),
            Request::Signal { delay, .. } => Some((delay.max(0) as u32, position)),
            _ => None,
        }));
        self.order.sort_unstable();
        for index in 0..self.order.len() {
            match inbox[self.order[index].1] {
                Request::Remote(remote) => {
                    let done = Stamp::new(self.access(window, remote), Cause::Remote);
                    outbox.send(remote.sm.into(), Reply::Answer { token: remote.token, done, merged: false });
                }
                Request::Signal { sm, kernel, to, delay, signal } => {
                    let sent = window.start.saturating_add_signed(delay.into());
                    let released = sent + self.barrier_latency;
                    let mut carry = |bytes| self.deliver(window, kernel, [sm, to.sm()], sent, bytes);
                    let time = match signal {
                        Signal::Arrived { .. } => released,
                        Signal::Mbarrier { pieces, .. } => carry(u64::from(pieces) * SECTOR_BYTES),
                        Signal::Bulk { bytes, multicast, .. } => {
                            carry(if multicast { 0 } else { bytes.into() })
                        }
                    };
                    let delay = (time as i64 - window.end as i64).min(i32::MAX.into()) as i32;
                    outbox.send(to.sm().into(), Reply::Signal { to, delay, signal });
                }
                _ => {}
            }
        }
        if !self.order.is_empty() {
            self.banks.report(self.first_sm, outbox);
        }
        NEVER
    }

    /// When a signal arrives, with the data that it brings.
    fn deliver(
        &mut self,
        window: Window,
        kernel: KernelSlot,
        [from, to]: [u16; 2],
        sent: Cycle,
        bytes: u64,
    ) -> Cycle {
        let now = sent.clamp(window.start, window.end);
        let (left, flight) = self.carry(from, to, now, (bytes.max(1), bytes.max(self.flit)));
        let stored = self.banks.visit((to - self.first_sm).into(), now, bytes.div_ceil(LINE_BYTES));
        // Under slack, it may truly have been sent before the window.
        let time = sent.max(left.max(stored) - now.saturating_sub(sent)) + flight;
        self.count(kernel, bytes, time - sent);
        time
    }

    /// When an access to another SM's shared memory completes.
    fn access(&mut self, window: Window, remote: RemoteRequest) -> Cycle {
        let made = window.start + u64::from(remote.made);
        let (pieces, sent) = (u64::from(remote.pieces), made + u64::from(remote.delay));
        let (data, request) = (pieces * SECTOR_BYTES, (pieces * self.request).next_multiple_of(self.flit));
        let (there, back) = match remote.verb {
            Verb::Read | Verb::ReadAhead | Verb::ReadHome => ((request, request), (data, data)),
            Verb::Write => ((data, data), (0, 0)),
            _ => ((pieces * self.atomic, data), (0, 0)),
        };
        let there = self.carry(remote.sm, remote.to, made, there);
        let back = self.carry(remote.to, remote.sm, made, back);
        let turn = self.banks.visit((remote.to - self.first_sm).into(), made, remote.wavefronts.into());
        let done = sent.max(there.0).max(back.0).max(turn) + there.1 + back.1 + self.shared_latency;
        self.count(remote.kernel, data, done - made);
        done
    }

    /// When a packet's last flit has left every queue, and the cycles that it then travels.
    fn carry(&mut self, from: u16, to: u16, now: Cycle, (bytes, payload): Length) -> (Cycle, Cycle) {
        let [from, to] = [from, to].map(|sm| usize::from(sm - self.first_sm));
        let packet = Packet { from, to, bytes: bytes.next_multiple_of(self.flit), payload };
        (self.network.carry(packet, Ticks::of(now)).cycle(), self.network.latency(from, to))
    }

    fn count(&mut self, kernel: KernelSlot, bytes: u64, latency: Cycle) {
        let kernel = usize::from(kernel);
        if self.counts.len() <= kernel {
            self.counts.resize_with(kernel + 1, Default::default);
        }
        let (traffic, latencies) = &mut self.counts[kernel];
        *traffic += NetworkTraffic { messages: 1, bytes };
        latencies.record(latency);
    }
}
