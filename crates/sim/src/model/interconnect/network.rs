//! The networks that can join the SMs of a GPC.

use crate::model::time::{Port, Ticks};
use warpclock_engine::Cycle;
use warpclock_gpu::{self as gpu, Cluster};

/// A message between two SMs, numbered within their GPC.
#[derive(Debug, Clone, Copy)]
pub(super) struct Packet {
    pub from: usize,
    pub to: usize,
    /// Its length at a port, and the part of that which is data.
    pub bytes: u64,
    pub payload: u64,
}

pub(super) trait Network: Send + std::fmt::Debug {
    /// Reserves a packet's way as of `now`, and returns when it has passed its slowest point.
    fn carry(&mut self, packet: Packet, now: Ticks) -> Ticks;

    /// The time in flight, one way.
    fn latency(&self, from: usize, to: usize) -> Cycle;
}

pub(super) fn build(cluster: &Cluster, sms: usize) -> Box<dyn Network> {
    let latency = cluster.latency.into();
    let links = |count, bytes_per_cycle| Links::new(count, bytes_per_cycle, cluster.flit_bytes);
    let ports = links(sms, cluster.bytes_per_cycle);
    match cluster.network {
        gpu::Network::Ideal => Box::new(Ideal { latency, senders: ports }),
        gpu::Network::Crossbar => Box::new(Crossbar {
            latency,
            senders: ports,
            receivers: links(sms, cluster.receive_bytes_per_cycle),
            switch: links(1, cluster.switch_bytes_per_cycle),
        }),
        gpu::Network::Ring => Box::new(Ring {
            latency,
            hop_latency: cluster.hop_latency.into(),
            directions: [ports.clone(), ports],
        }),
    }
}

/// Some ports of one width.
#[derive(Debug, Clone)]
struct Links {
    ports: Vec<Port>,
    /// The time of a byte, and of a flit.
    byte: Ticks,
    flit: Ticks,
}

impl Links {
    fn new(count: usize, bytes_per_cycle: f64, flit_bytes: u32) -> Self {
        let byte = Ticks::span(1.0 / bytes_per_cycle);
        Self { ports: vec![Port::default(); count], byte, flit: byte * flit_bytes.into() }
    }

    /// When the packet's last flit starts through a link. An empty packet rides on others.
    fn pass(&mut self, link: usize, packet: Packet, now: Ticks) -> Ticks {
        let cost = self.byte * packet.bytes;
        if cost == Ticks::ZERO {
            now
        } else {
            self.ports[link].reserve(now, cost) + cost.saturating_sub(self.flit)
        }
    }
}

/// Only a sender's own port limits it.
#[derive(Debug)]
struct Ideal {
    latency: Cycle,
    senders: Links,
}

impl Network for Ideal {
    fn carry(&mut self, packet: Packet, now: Ticks) -> Ticks {
        self.senders.pass(packet.from, packet, now)
    }

    fn latency(&self, _: usize, _: usize) -> Cycle {
        self.latency
    }
}

/// A port out of each SM, a port into each, and a switch that all share.
#[derive(Debug)]
struct Crossbar {
    latency: Cycle,
    senders: Links,
    receivers: Links,
    switch: Links,
}

impl Network for Crossbar {
    fn carry(&mut self, packet: Packet, now: Ticks) -> Ticks {
        let ports =
            self.senders.pass(packet.from, packet, now).max(self.receivers.pass(packet.to, packet, now));
        // The two SMs of a pair reach each other without the switch.
        let switched = if packet.from / 2 == packet.to / 2 { 0 } else { packet.payload };
        ports.max(self.switch.pass(0, Packet { bytes: switched, ..packet }, now))
    }

    fn latency(&self, _: usize, _: usize) -> Cycle {
        self.latency
    }
}

/// A link each way between neighbours. A packet goes the shorter way round.
#[derive(Debug)]
struct Ring {
    latency: Cycle,
    hop_latency: Cycle,
    directions: [Links; 2],
}

impl Ring {
    /// The direction, the lowest link, and the number of links.
    fn route(&self, from: usize, to: usize) -> (usize, usize, usize) {
        let size = self.directions[0].ports.len();
        let upward = (to + size - from) % size;
        if 2 * upward <= size { (0, from, upward) } else { (1, to, size - upward) }
    }
}

impl Network for Ring {
    fn carry(&mut self, packet: Packet, now: Ticks) -> Ticks {
        let (direction, first, hops) = self.route(packet.from, packet.to);
        let links = &mut self.directions[direction];
        let size = links.ports.len();
        (first..first + hops).map(|link| links.pass(link % size, packet, now)).fold(now, Ticks::max)
    }

    fn latency(&self, from: usize, to: usize) -> Cycle {
        self.latency + self.route(from, to).2.saturating_sub(1) as Cycle * self.hop_latency
    }
}
