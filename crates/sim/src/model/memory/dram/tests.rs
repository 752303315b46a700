//! A channel's controller, to the cycle. A line takes its bus for 8 cycles.

use super::Direction::{Read, Write};
use super::{Direction, Dram, IDLE, Transfer};
use crate::model::memory::tests::ROUND;
use crate::model::tests::h100;
use crate::model::time::Ticks;
use warpclock_gpu::address::MemoryShape;

/// For requests of a time, a direction, a bank and a row: when each is issued. 0 stands for never.
fn issues<const N: usize>(changes: &str, requests: [(u64, Direction, u8, u32); N]) -> [u64; N] {
    let gpu = h100(&format!("{ROUND} {changes}"));
    let mut dram = Dram::new(&gpu, &MemoryShape::new(&gpu), 0..1);
    for (kernel, (time, direction, bank, row)) in (0..).zip(requests) {
        let since = Ticks::of(time);
        dram.push(0, direction, Transfer { since, row, owner: None, bank, sectors: 4, kernel });
    }
    let (mut issued, mut times) = (Vec::new(), [0; N]);
    dram.take(IDLE, &mut issued);
    issued.iter().for_each(|issued| times[usize::from(issued.kernel)] = issued.time.cycle());
    times
}

fn reads<const N: usize>(changes: &str, requests: [(u64, u8, u32); N]) -> [u64; N] {
    issues(changes, requests.map(|(time, bank, row)| (time, Read, bank, row)))
}

#[test]
fn reads_take_turns_on_the_bus() {
    let turns = |changes| reads(changes, [(100, 0, 0); 3]);
    assert_eq!(turns(""), [100, 108, 116]);
    assert_eq!(turns("dram.read_efficiency=0.5"), [100, 116, 132]);
    assert_eq!(turns("dram.row_miss_sectors=3"), [100, 114, 122]);
}

#[test]
fn a_closed_bank_takes_trcd_and_another_row_trp_more() {
    let requests = [(100, 0, 0), (200, 0, 0), (300, 0, 1), (5000, 0, 1)];
    assert_eq!(reads("dram.trcd_ns=40 dram.trp_ns=30", requests), [140, 200, 370, 5040]);
}

#[test]
fn a_row_closes_only_after_tras_and_its_last_requests_recovery() {
    let conflict = |changes, first| issues(changes, [(100, first, 0, 0), (101, Read, 0, 1)])[1];
    assert_eq!([conflict("dram.tras_ns=50", Read), conflict("dram.trtp_ns=5", Read)], [150, 113]);
    assert_eq!([conflict("dram.twr_ns=20", Write), conflict("dram.twr_ns=20", Read)], [128, 108]);
}

#[test]
fn banks_open_side_by_side_within_trrd_and_tfaw() {
    let opens = |changes: &str| {
        reads(&format!("dram.banks=8 dram.trcd_ns=40 {changes}"), [0, 1, 2, 3, 4].map(|bank| (100, bank, 0)))
    };
    assert_eq!(opens(""), [140, 148, 156, 164, 172]);
    assert_eq!(opens("dram.trrd_ns=20"), [140, 160, 180, 200, 220]);
    assert_eq!(opens("dram.tfaw_ns=90"), [140, 148, 156, 164, 230]);
}

#[test]
fn the_bus_alternates_between_bank_groups() {
    let requests = [(100, 0, 0), (100, 2, 0), (100, 1, 0)];
    assert_eq!(reads("dram.tccd_l_bursts=2", requests), [100, 116, 108]);
    assert_eq!(reads("dram.tccd_l_bursts=2 dram.bank_groups=1", requests), [100, 116, 132]);
}

#[test]
fn row_hits_overtake_older_requests_within_the_queue() {
    let requests = [(100, 0, 0), (100, 0, 1), (100, 0, 0)];
    assert_eq!(reads("dram.trcd_ns=40", requests), [140, 196, 148]);
    assert_eq!(reads("dram.trcd_ns=40 dram.queue=1", requests), [140, 188, 236]);
}

#[test]
fn a_request_that_is_stuck_does_not_hold_up_any_number_of_others() {
    let mut requests = [(100, 1, 0); 200];
    requests[..2].copy_from_slice(&[(100, 0, 0), (100, 0, 1)]);
    let times = reads("dram.tras_ns=5000", requests);
    assert_eq!((times[1], times[199]), (5100, 100 + 8 * 198));
}

#[test]
fn writes_go_in_batches_and_turn_the_bus_round() {
    let changes = "dram.write_batch_sectors=8 dram.trtw_ns=3 dram.twtr_ns=4 dram.tcl_ns=10";
    assert_eq!(issues(changes, [(100, Write, 0, 0), (200, Read, 1, 0)]), [0, 200]);
    let mixed = [Read, Write, Read, Write, Read, Write].map(|direction| (100, direction, 0, 0));
    assert_eq!(issues(changes, mixed), [130, 100, 138, 108, 146, 0]);
}

#[test]
fn a_bank_is_away_for_its_refresh_once_a_period() {
    let delays = Vec::from_iter((0..100).map(|step| {
        let time = 5000 + 10 * step;
        reads("dram.trfc_ns=100 dram.trefi_ns=1000", [(time, 0, 0)])[0] - time
    }));
    assert!((9..=10).contains(&delays.iter().filter(|&&delay| delay > 0).count()), "{delays:?}");
    assert!((90..=100).contains(delays.iter().max().unwrap()));
}
