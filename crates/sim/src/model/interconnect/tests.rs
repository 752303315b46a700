//! The three networks, between eight SMs.

use super::network::{Network, Packet, build};
use crate::model::tests::h100;
use crate::model::time::Ticks;

/// A flit takes 2 cycles at a port out or a link, and 1 at a port in or the switch.
fn network(kind: &str) -> Box<dyn Network> {
    let gpu = h100(&format!(
        "cluster.network={kind} cluster.latency=50 cluster.hop_latency=10 cluster.bytes_per_cycle=16 \
         cluster.receive_bytes_per_cycle=32 cluster.switch_bytes_per_cycle=32"
    ));
    build(&gpu.cluster, 8)
}

/// When the last flit of each packet of four is under way, if all are sent at 0.
fn departures<const N: usize>(kind: &str, packets: [(usize, usize); N]) -> [u64; N] {
    let mut network = network(kind);
    packets
        .map(|(from, to)| network.carry(Packet { from, to, bytes: 128, payload: 128 }, Ticks::ZERO).cycle())
}

#[test]
fn only_the_rings_latency_grows_with_distance() {
    let latencies = |kind| [1, 2, 3, 4, 5, 6, 7].map(|step| network(kind).latency(6, (6 + step) % 8));
    assert_eq!(latencies("ring"), [50, 60, 70, 80, 70, 60, 50]);
    assert_eq!([latencies("crossbar"), latencies("ideal")], [[50; 7]; 2]);
}

#[test]
fn a_senders_packets_follow_each_other() {
    for kind in ["crossbar", "ring", "ideal"] {
        assert_eq!(departures(kind, [(0, 1); 3]), [6, 14, 22], "{kind}");
    }
    assert_eq!(departures("ideal", [(1, 0), (2, 0), (3, 0), (4, 0)]), [6; 4]);
}

#[test]
fn the_crossbars_switch_is_shared_by_all_but_pairs() {
    assert_eq!(departures("crossbar", [(0, 2), (2, 4), (4, 6), (6, 0)]), [6, 7, 11, 15]);
    assert_eq!(departures("crossbar", [(0, 1), (2, 3), (4, 5), (6, 7)]), [6; 4]);
}

#[test]
fn packets_on_the_ring_contend_only_for_links_in_their_own_direction() {
    assert_eq!(departures("ring", [(0, 3), (2, 4), (4, 6), (3, 0)]), [6, 14, 6, 6]);
    assert_eq!(departures("ring", [(7, 1), (0, 1), (1, 7), (0, 7)]), [6, 14, 6, 14]);
}
