//! A slice group's answers, merged reads, and the order of requests.

use super::merger::{Answer, Leader};
use super::order::Sorter;
use super::{Order, SliceGroup};
use crate::model::cause::Cause;
use crate::model::message::{LineRequest, Reply, Request, Verb};
use crate::model::tests::h100;
use crate::model::time::Stamp;
use crate::results::{DramTraffic, L2Traffic};
use warpclock_engine::{Cycle, NEVER, Outbox, Window};
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::spread;
use warpclock_gpu::layout::{Floorplan, local_base};

/// One slice and one channel at 1 GHz. A hit takes 100 cycles and a miss 200 more; a sector takes the bus for 2.
pub(super) const ROUND: &str = "sm.clock_mhz=1000 l2.clock_mhz=1000 l1.latency=20 interconnect.latency=30 \
    interconnect.merged_reads=1 l2.latency=50 l2.latency_spread=0 l2.sm_spread=0 l2.partitions=1 l2.slices=1 \
    l2.size_mib=0.001 l2.ways=8 l2.slice_bytes=128 l2.outstanding=256 dram.channels=1 dram.banks=4 \
    dram.bank_groups=2 dram.row_bytes=1024 dram.queue=32 dram.bandwidth_gb_s=16 dram.latency_ns=200 \
    dram.row_miss_ns=0 dram.row_open_ns=1000 dram.refresh_ns=0 dram.read_efficiency=1 dram.write_efficiency=1 \
    dram.row_miss_sectors=0 dram.write_batch_sectors=0 dram.trp_ns=0 dram.tras_ns=0 dram.trtp_ns=0 dram.twr_ns=0 \
    dram.trrd_ns=0 dram.tfaw_ns=0 dram.tccd_l_bursts=1 dram.trtw_ns=0 dram.twtr_ns=0 dram.tcl_ns=0 \
    l2.replay_latency=0 l2.allocation_cycles=0";

struct Served {
    /// For each request, when it completes.
    done: Vec<Cycle>,
    l2: L2Traffic,
    dram: DramTraffic,
}

/// Serves requests of a time, a verb, a line and sectors, in windows of `length`.
fn serve_in(length: Cycle, changes: &str, requests: &[(Cycle, Verb, u64, u8)]) -> Served {
    let gpu = h100(&format!("{ROUND} {changes}"));
    let plan = Floorplan::new(&gpu);
    let mut group = SliceGroup::new(&gpu, &plan, &MemoryMap::new(&gpu), 0);
    group.begin(&gpu, &plan, 0, false);
    let (mut done, mut window) = (vec![NEVER; requests.len()], Window::default());
    let mut next = 0;
    while next != NEVER || requests.iter().any(|request| request.0 >= window.end) {
        window = Window { start: window.end, end: window.end + length };
        let due = (0..).zip(requests).filter(|(_, request)| (window.start..window.end).contains(&request.0));
        let inbox = Vec::from_iter(due.map(|(token, &(time, verb, line, sectors))| {
            let (target, made) = (line << 8 | u64::from(sectors), (time - window.start) as u16);
            Request::Line(LineRequest {
                target,
                token,
                delay: 0,
                made,
                pc_units: 0,
                sm: 0,
                kernel: 0,
                verb,
                port_wait: 0,
            })
        }));
        let mut outbox = Outbox::new(1);
        next = group.advance(window, &inbox, &mut outbox, &mut Order::default());
        for reply in outbox.sent_to(0) {
            let Reply::Answer { token, done: answer, .. } = *reply else { panic!("{reply:?}") };
            assert!(answer.time() >= window.end, "a late answer");
            assert_eq!(std::mem::replace(&mut done[token as usize], answer.time()), NEVER, "a second answer");
        }
    }
    let (l2, dram, _) = group.finish(0, &mut Default::default());
    Served { done, l2, dram }
}

fn serve(changes: &str, requests: &[(Cycle, Verb, u64, u8)]) -> Served {
    serve_in(100, changes, requests)
}

#[test]
fn misses_of_one_line_share_a_fill_before_and_after_it_is_scheduled() {
    let reads = [0, 10, 200, 500].map(|time| (time, Verb::Read, 64, 15));
    let served = serve("dram.row_miss_ns=150", &reads);
    assert_eq!(served.done, [450, 450, 450, 600]);
    assert_eq!((served.l2.read_hits, served.dram.read_sectors), (12, 4));
}

#[test]
fn the_limit_on_mshrs_holds() {
    let reads = Vec::from_iter((64..69).map(|line| (0, Verb::Read, line, 15)));
    assert_eq!(serve("", &reads).done, [300, 308, 316, 324, 332]);
    assert_eq!(serve("l2.outstanding=2", &reads).done, [300, 308, 500, 508, 700]);
}

#[test]
fn a_write_waits_for_room_in_drams_queue() {
    let writes = Vec::from_iter((64..68).map(|line| (0, Verb::Write, line, 15)));
    let slow = "l2.write_policy=write-through dram.bandwidth_gb_s=1";
    assert_eq!(serve(slow, &writes).done, [100, 101, 102, 103]);
    assert_eq!(serve(&format!("{slow} dram.queue=1"), &writes).done, [100, 101, 228, 356]);
}

#[test]
fn a_miss_fetches_what_the_lines_shape_says() {
    let fetched = |changes| serve(changes, &[(0, Verb::Read, 64, 1)]).dram.read_sectors;
    assert_eq!(
        ["l2.fetch_bytes=32", "", "l2.fetch_bytes=128", "l2.line_bytes=32"].map(fetched),
        [1, 2, 4, 1]
    );
    let whole = [32, 64, 128, 256]
        .map(|bytes| serve(&format!("l2.sectored=false l2.line_bytes={bytes}"), &[(0, Verb::Read, 64, 1)]));
    assert_eq!(whole.map(|served| served.dram.read_sectors), [1, 2, 4, 8]);
}

#[test]
fn a_prefetch_and_local_memory_are_counted_apart() {
    let local = local_base(0, 0);
    let requests = [(0, Verb::Prefetch, 64, 15), (400, Verb::Read, 64, 15), (400, Verb::Write, local, 3)];
    let Served { done, l2, .. } = serve("", &requests);
    assert_eq!((done[1], l2.prefetched_sectors, l2.read_sectors, l2.read_hits), (500, 4, 4, 4));
    assert_eq!((l2.write_sectors, l2.local_write_sectors, l2.local_read_sectors), (2, 2, 0));
}

#[test]
fn every_request_is_answered_once_and_in_time_whatever_the_windows() {
    let verbs = [Verb::Read, Verb::Write, Verb::Read, Verb::Atomic, Verb::ReadAhead, Verb::Reduce];
    let requests = Vec::from_iter((0..600).map(|index| {
        let pick = |salt: u64, count| spread(index * 7919 + (salt << 20), count);
        (index * 3, verbs[pick(1, 6) as usize], 64 + u64::from(pick(2, 90)), 1 + pick(3, 15) as u8)
    }));
    let real = "l2.slices=2 l2.partitions=2 l2.size_mib=0.004 dram.channels=2 interconnect.merged_reads=3 \
        dram.row_miss_ns=15 dram.trp_ns=15 dram.refresh_ns=100 dram.trefi_ns=700 dram.write_batch_sectors=12 \
        dram.tcl_ns=9 dram.queue=5";
    for more in [
        "",
        "l2.line_bytes=64",
        "l2.line_bytes=256 l2.sectored=false",
        "l2.write_allocate=false l2.outstanding=3",
    ] {
        let [short, long] = [7, 100].map(|length| serve_in(length, &format!("{real} {more}"), &requests));
        assert!(!long.done.contains(&NEVER), "{more}");
        assert_eq!(short.done.len(), short.done.iter().filter(|&&done| done != NEVER).count(), "{more}");
        // A line keeps only its latest fill, so the batches in which fills are answered move a few answers.
        let [short, long] = [short, long].map(|served| served.done.iter().sum::<Cycle>());
        assert!(short.abs_diff(long) < long / 50, "{more}: {short} and {long}");
    }
}

#[test]
fn a_read_joins_one_of_the_same_sectors_while_there_is_room_and_time() {
    let read = |sm, line: u64, sectors| LineRequest { sm, target: line << 8 | sectors, ..Default::default() };
    let mut leader = Leader::new(&read(3, 77, 0b0111), 2, Answer::Known(Stamp::new(900, Cause::Dram)), 500);
    for (line, sectors, by) in [(78, 0b0111, 0), (77, 0b1111, 0), (77, 0b0111, 500)] {
        assert!(leader.join(&read(4, line, sectors), || by).is_none());
    }
    assert!(leader.join(&read(3, 77, 0b0111), || 499).is_none(), "its own SM has joined it");
    assert_eq!([(); 3].map(|()| leader.join(&read(4, 77, 0b0111), || 499).is_some()), [true, true, false]);
}

#[test]
fn requests_are_ordered_by_span_and_then_as_they_came() {
    let mut sorter = Sorter::default();
    for (count, length, span) in
        [(0, 220, 4), (12, 220, 4), (13, 220, 4), (900, 1, 1), (900, 64, 1), (50, 5000, 128), (900, 65, 2)]
    {
        let (items, cycle) = (Vec::from_iter(0..count), |&item: &u64| spread(item, length) as u16);
        let mut expected = items.clone();
        expected.sort_by_key(|item| cycle(item) / span);
        assert_eq!(sorter.sort(&items, (cycle, length.into()), |item, place| *place = *item), expected);
    }
}
