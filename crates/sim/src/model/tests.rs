//! Ports, the dispatcher and run formation.

use super::cause::Cause;
use super::coarse::Port;
use super::dispatch::Dispatcher;
use super::message::{Reply, Request};
use super::program::{Head, Program, resolution_of, stall_of};
use super::time::Stamp;
use warpclock_engine::{Cycle, Outbox, Window};
use warpclock_gpu::Gpu;
use warpclock_gpu::layout::Floorplan;

/// The H100, with settings such as `sm.count=2 l1.ways=1`.
pub(super) fn h100(changes: &str) -> Gpu {
    let mut gpu = Gpu::preset("h100-sxm").unwrap();
    gpu.set_all(changes.split_whitespace().filter_map(|setting| setting.split_once('='))).unwrap();
    gpu
}

#[test]
fn a_port_serves_in_turn_and_saves_no_idle_time() {
    let mut port = Port::default();
    let turns = [(10, 5), (10, 5), (12, 1), (100, 5), (0, 5)].map(|(now, cost)| port.reserve(now, cost));
    assert_eq!(turns, [10, 15, 20, 100, 105]);
}

#[test]
fn the_later_stamp_carries_the_blame() {
    let mut stamp = Stamp::new(100, Cause::Dram).by(900);
    stamp.raise(Stamp::new(99, Cause::Drain).by(u32::MAX));
    assert_eq!((stamp.time(), stamp.cause(), stamp.run()), (100, Cause::Dram as usize, 900));
    stamp.raise(Stamp::new(101, Cause::L1).by(3));
    assert_eq!(stamp.at(7), Stamp::new(7, Cause::L1).by(3));
}

/// The blocks that a dispatcher starts after `endings`, in order: each one's SM and time.
fn started(dispatcher: &mut Dispatcher, endings: &[(u16, Cycle)]) -> Vec<(usize, Cycle)> {
    let inbox =
        Vec::from_iter(endings.iter().map(|&(sm, time)| Request::BlockDone { kernel: 0, sm, slot: 0, time }));
    let (mut outbox, mut blocks) = (Outbox::new(132), Vec::new());
    dispatcher.advance(Window { start: 0, end: 10_000 }, &inbox, &mut outbox);
    for sm in 0..132 {
        for reply in outbox.sent_to(sm) {
            if let Reply::Launch { block, time, .. } = *reply {
                blocks.push((block, sm, time));
            }
        }
    }
    blocks.sort_unstable();
    blocks.into_iter().map(|(_, sm, time)| (sm, time)).collect()
}

#[test]
fn the_h100_holds_as_many_clusters_as_the_card_reports() {
    let gpu = h100("");
    let plan = Floorplan::new(&gpu);
    for (size, resident) in [(1, 132), (2, 66), (4, 30), (8, 15), (16, 7)] {
        let mut dispatcher = Dispatcher::new(&gpu, &plan);
        dispatcher.begin(1600, size as u32, 1, 0);
        let mut sms = Vec::from_iter(started(&mut dispatcher, &[]).into_iter().map(|block| block.0));
        for cluster in sms.chunks(size) {
            assert!(plan.groups.iter().any(|group| cluster.iter().all(|sm| group.contains(sm))));
        }
        assert_eq!(sms.len(), size * resident);
        sms.sort_unstable();
        sms.dedup();
        assert_eq!(sms.len(), size * resident, "an SM has two blocks in one slot");
    }
}

#[test]
fn blocks_go_to_slots_in_the_order_that_they_become_free() {
    let gpu = h100("sm.count=2 interconnect.gpcs=1 launch.block_interval=10 launch.block_latency=100");
    let mut dispatcher = Dispatcher::new(&gpu, &Floorplan::new(&gpu));
    dispatcher.begin(4, 1, 1, 50);
    assert_eq!(started(&mut dispatcher, &[]), [(0, 50), (1, 60)]);
    assert_eq!(started(&mut dispatcher, &[(0, 503), (1, 500)]), [(1, 600), (0, 610)]);
    assert!(dispatcher.done() && started(&mut dispatcher, &[(0, 900)]).is_empty());

    dispatcher.begin(4, 2, 1, 0);
    assert_eq!(started(&mut dispatcher, &[]), [(0, 0), (1, 0)]);
    assert_eq!(started(&mut dispatcher, &[(1, 500)]), []);
    assert_eq!(started(&mut dispatcher, &[(0, 700)]), [(0, 800), (1, 800)]);
}

#[test]
fn runs_cover_the_code_and_hide_no_wait() {
    let trace = warpclock_import::open(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/dot"),
        &Default::default(),
    )
    .unwrap();
    let gpu = h100("");
    let [single, joined] =
        [false, true].map(|coalesce| Program::new(trace.kernel(0).unwrap(), &gpu, coalesce));
    assert_eq!(single.runs.len(), single.kernel.code.len());
    assert!(joined.runs.len() < single.runs.len());
    let mut alone = single.runs.iter();
    for (index, run) in joined.runs.iter().enumerate() {
        let (code, parts) =
            (joined.instructions(index), Vec::from_iter(alone.by_ref().take(run.issues.into())));
        assert_eq!(run.head, parts[0].head);
        assert!(parts[1..].iter().all(|part| part.head == Head::Fixed));
        assert!(code[1..].iter().all(|next| next.control.wait == 0 && next.executions == code[0].executions));
        assert_eq!(run.length, code.iter().map(|one| stall_of(one) + resolution_of(one, &gpu)).sum::<u16>());
        for pipe in 0..4 {
            assert_eq!(run.busy.at(pipe), parts.iter().map(|part| part.busy.at(pipe)).sum::<u64>());
        }
    }
    assert!(alone.next().is_none());
    for (stretch, runs) in joined.kernel.stretches.iter().zip(&joined.stretches) {
        let issues: u32 = runs.clone().map(|run| u32::from(joined.runs[run as usize].issues)).sum();
        assert_eq!(issues, stretch.length);
    }
}
