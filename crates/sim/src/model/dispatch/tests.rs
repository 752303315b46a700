//! Where and when blocks start.

use super::*;
use crate::model::tests::h100;
use warpclock_trace::Launch;

const TWO_SMS: &str = "sm.count=2 interconnect.gpcs=1 launch.block_interval=10 launch.wave_interval=10 launch.block_latency=100";

/// A kernel whose blocks have so many warps, registers a thread and bytes of shared memory.
fn grid(gpu: &Gpu, kernel: KernelSlot, blocks: u64, [warps, registers, shared_bytes]: [u32; 3]) -> Grid {
    let launch = Launch { block: [32 * warps, 1, 1], registers, shared_bytes, ..Launch::default() };
    let demand = Demand { warps, occupancy: gpu.occupancy(&launch).unwrap(), cooperative: false };
    Grid {
        kernel,
        blocks,
        cluster_size: 1,
        demand,
        start: 50,
        detail: true,
        signals: false,
        successors: false,
    }
}

/// A block that needs an SM to itself.
const WHOLE: [u32; 3] = [32, 64, 0];

fn dispatcher(gpu: &Gpu, grids: &[Grid]) -> Dispatcher {
    let mut dispatcher = Dispatcher::new(gpu, &Floorplan::new(gpu));
    grids.iter().for_each(|&grid| dispatcher.admit(grid));
    dispatcher
}

/// The blocks that start after those of kernel 0 in slot 0 of some SMs end, in order: each one's kernel, SM and time.
fn started(dispatcher: &mut Dispatcher, endings: &[(u16, Cycle)]) -> Vec<(KernelSlot, usize, Cycle)> {
    let ending = |&(sm, time): &(u16, Cycle)| Request::BlockDone { kernel: 0, sm, slot: 0, time };
    let inbox = Vec::from_iter(endings.iter().map(ending));
    let (mut outbox, mut blocks) = (Outbox::new(132), Vec::new());
    dispatcher.advance(Window { start: 0, end: 10_000 }, &inbox, &mut outbox);
    for sm in 0..132 {
        for reply in outbox.sent_to(sm) {
            if let Reply::Launch { kernel, block, time, .. } = *reply {
                blocks.push((kernel, block, sm, time));
            }
        }
    }
    blocks.sort_unstable();
    blocks.into_iter().map(|(kernel, _, sm, time)| (kernel, sm, time)).collect()
}

#[test]
fn the_h100_holds_as_many_clusters_as_the_card_reports() {
    let gpu = h100("");
    let plan = Floorplan::new(&gpu);
    for (size, resident) in [(1, 132), (2, 66), (4, 30), (8, 15), (16, 7)] {
        let mut dispatcher =
            dispatcher(&gpu, &[Grid { cluster_size: size as u32, ..grid(&gpu, 0, 1600, WHOLE) }]);
        let mut sms = Vec::from_iter(started(&mut dispatcher, &[]).into_iter().map(|block| block.1));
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
fn the_h100s_spare_sms_have_the_blocks_that_the_probe_finds_there() {
    let gpu = h100("launch.spare_turns=6");
    let plan = Floorplan::new(&gpu);
    let is_spare = |sm| plan.groups.iter().any(|group| group.len() == 2 && group.contains(&sm));
    let blocks = started(&mut dispatcher(&gpu, &[grid(&gpu, 0, 528, [4, 32, 0])]), &[]);
    let spare = (0..).zip(blocks).filter_map(|(number, (_, sm, _))| is_spare(sm).then_some(number));
    assert_eq!(Vec::from_iter(spare.step_by(8)), [0, 80, 180, 280]);
}

#[test]
fn a_last_partial_round_is_shared_evenly_among_the_gpcs() {
    let gpu = h100("sm.count=8 interconnect.gpcs=2");
    let blocks = started(&mut dispatcher(&gpu, &[grid(&gpu, 0, 12, [4, 32, 0])]), &[]);
    assert_eq!(Vec::from_iter(blocks.into_iter().skip(8).map(|block| block.1)), [4, 5, 0, 1]);
}

#[test]
fn the_first_wave_starts_together_and_the_last_is_retired_in_turn() {
    let gpu = h100("sm.count=3 interconnect.gpcs=1 launch.block_interval=10 launch.wave_interval=0");
    let mut dispatcher = dispatcher(&gpu, &[grid(&gpu, 0, 3, WHOLE)]);
    assert_eq!(started(&mut dispatcher, &[]), [(0, 0, 50), (0, 1, 50), (0, 2, 50)]);
    started(&mut dispatcher, &[(2, 501), (0, 500), (1, 504)]);
    assert_eq!(dispatcher.take_finished().unwrap().retired, 520);
}

#[test]
fn clusters_of_any_size_are_three_intervals_apart_in_a_first_wave() {
    let gpu = h100("sm.count=8 interconnect.gpcs=1 launch.block_interval=10");
    for size in [2, 4] {
        let blocks =
            started(&mut dispatcher(&gpu, &[Grid { cluster_size: size, ..grid(&gpu, 0, 8, WHOLE) }]), &[]);
        assert_eq!([0, size as usize].map(|block| blocks[block].2), [50, 80]);
    }
}

#[test]
fn blocks_go_to_slots_in_the_order_that_they_become_free() {
    let gpu = h100(TWO_SMS);
    let mut lone = dispatcher(&gpu, &[grid(&gpu, 0, 4, WHOLE)]);
    assert_eq!(started(&mut lone, &[]), [(0, 0, 50), (0, 1, 60)]);
    assert_eq!(started(&mut lone, &[(0, 503), (1, 500)]), [(0, 1, 600), (0, 0, 610)]);
    assert!(started(&mut lone, &[(0, 900)]).is_empty() && lone.take_finished().is_none());
    started(&mut lone, &[(1, 950)]);
    let spans = lone.take_finished().unwrap().spans;
    let spans = Vec::from_iter(spans.iter().map(|span| (span.sm, span.start, span.cycles)));
    assert_eq!(spans, [(0, 0, 453), (1, 10, 440), (1, 550, 350), (0, 560, 290)]);

    let mut pairs = dispatcher(&gpu, &[Grid { cluster_size: 2, ..grid(&gpu, 0, 4, WHOLE) }]);
    assert_eq!(started(&mut pairs, &[]), [(0, 0, 50), (0, 1, 50)]);
    assert_eq!(started(&mut pairs, &[(1, 500)]), []);
    assert_eq!(started(&mut pairs, &[(0, 700)]), [(0, 0, 800), (0, 1, 800)]);
}

#[test]
fn a_later_kernel_gets_only_what_is_left_once_the_earlier_is_placed() {
    let gpu = h100(TWO_SMS);
    // The small block would fit beside a large one from the start.
    let mut both = dispatcher(&gpu, &[grid(&gpu, 0, 3, [32, 40, 0]), grid(&gpu, 1, 1, [1, 32, 0])]);
    assert_eq!(started(&mut both, &[]), [(0, 0, 50), (0, 1, 60)]);
    assert_eq!(started(&mut both, &[(1, 500)]), [(0, 1, 600), (1, 0, 610)]);
}

#[test]
fn a_block_goes_to_the_sm_with_the_most_room_for_its_kind() {
    let gpu = h100(TWO_SMS);
    let mut both = dispatcher(&gpu, &[grid(&gpu, 0, 1, [32, 16, 0]), grid(&gpu, 1, 7, [16, 16, 0])]);
    let sms = Vec::from_iter(started(&mut both, &[]).into_iter().map(|block| block.1));
    assert_eq!(sms, [0, 1, 1, 0, 1, 0, 1]);
}

#[test]
fn kernels_share_an_sms_warps_registers_and_shared_memory() {
    let gpu = h100("sm.count=1 interconnect.gpcs=1");
    let beside = |first, second| {
        started(&mut dispatcher(&gpu, &[grid(&gpu, 0, 1, first), grid(&gpu, 1, 99, second)]), &[]).len() - 1
    };
    assert_eq!(beside([24, 16, 0], [20, 16, 0]), 1);
    assert_eq!(beside([16, 16, 0], [16, 16, 0]), 3);
    assert_eq!(beside([8, 128, 0], [4, 128, 0]), 2);
    assert_eq!(beside([1, 16, 140_000], [1, 16, 10_000]), 2);
    assert_eq!(beside([32, 16, 0], [1, 16, 30_000]), 0, "the carve-out stays until the SM is empty");
}

#[test]
fn a_successor_takes_its_slot_unasked_and_the_last_wave_goes_where_there_is_room() {
    let gpu = h100(TWO_SMS);
    let mut dispatcher = dispatcher(&gpu, &[Grid { successors: true, ..grid(&gpu, 0, 6, WHOLE) }]);
    assert_eq!(started(&mut dispatcher, &[]).len(), 2);
    assert_eq!(started(&mut dispatcher, &[(1, 500)]), []);
    assert_eq!(started(&mut dispatcher, &[(1, 900)]), [(0, 1, 1000)]);
    assert_eq!(started(&mut dispatcher, &[(0, 1100), (0, 1500)]), [(0, 0, 1600)]);
    assert_eq!(started(&mut dispatcher, &[(0, 2000), (1, 2000)]), []);
    let starts = dispatcher.take_finished().unwrap().spans.into_iter().map(|span| span.start + 50);
    assert_eq!(Vec::from_iter(starts), [50, 60, 1200, 600, 1000, 1600]);
}
