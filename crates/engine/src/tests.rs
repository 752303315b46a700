//! The engine against its ordering contract, on real threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::balance::{Division, cuts};
use super::clock::Clock;
use super::host::{Group, Placement, Plan, Topology};
use super::pace::Pace;
use super::shift::{Shift, System};
use super::toy::{Toy, by_the_contract, stages};
use super::{End, Engine, Forecast, NEVER, Outbox, PAUSE, Partition, Window};

const MOST_THREADS: usize = 5;

/// So many threads, all at work, whatever the host has.
fn steady(threads: usize) -> Placement {
    let threads = vec![Group { count: Some(threads), ..Group::default() }];
    Placement::planned(&Plan { steady: true, oversubscribe: true, threads, version: None }, None).unwrap()
}

fn toys(system: &System<Toy, Toy>) -> [Vec<Toy>; 2] {
    [&system.front, &system.back].map(|stage| {
        let mut toys = Vec::new();
        stage.each(|toy| toys.push(toy.clone()));
        toys
    })
}

/// A shift: for each further thread where it cuts the two stages, what is lent, and the windows.
type Draw = (Vec<[usize; 2]>, [bool; 2], u64);

fn shifts() -> impl Strategy<Value = Vec<Draw>> {
    let cuts = prop::collection::vec([0..100usize, 0..100usize], 0..MOST_THREADS);
    prop::collection::vec((cuts, any::<[bool; 2]>(), 1..6u64), 1..5)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn any_teams_cuts_and_shifts_keep_the_contract(
        sizes in [1..40usize, 1..20usize], seed: u64, length in 1..50u64, shifts in shifts(),
    ) {
        let mut expected = stages(sizes, 6, seed);
        let [front, back] = expected.clone();
        let system = System::new(front, back, MOST_THREADS, false);
        let (exchanges, mut start, mut windows) = (system.exchanges(MOST_THREADS), 0, 0);
        for (places, lend, stride) in shifts.iter().cycle() {
            let cuts = [0, 1].map(|stage| {
                let inner = places.iter().map(|place| place[stage] % (sizes[stage] + 1));
                let mut cuts: Vec<_> = inner.chain([0, sizes[stage]]).collect();
                cuts.sort_unstable();
                cuts
            });
            let division = Division { cuts, lend: *lend, stride: *stride, timed: true };
            let shift = Shift { division, exchanges: Arc::clone(&exchanges), start, length, limit: NEVER, opens: windows == 0 };
            let work = |me| {
                let mut samples = 0;
                let enough = || { samples += 1; me == 0 && samples == 2 };
                system.work(me, &shift, &mut Clock::new(Instant::now()), enough).unwrap()
            };
            let report = std::thread::scope(|scope| {
                for me in 1..=places.len() {
                    scope.spawn(move || work(me));
                }
                work(0)
            });
            (start, windows) = (report.next, windows + report.windows);
            if start == NEVER {
                break;
            }
        }
        prop_assert_eq!(windows, by_the_contract(&mut expected, length));
        prop_assert_eq!(toys(&system), expected);
    }

    #[test]
    fn any_placement_keeps_the_contract(
        sizes in [1..40usize, 1..20usize], seed: u64, threads in 1..9usize, automatic: bool,
    ) {
        let mut expected = stages(sizes, 6, seed);
        let [front, back] = expected.clone();
        let placement = if automatic { Placement::automatic(Some(threads)) } else { steady(threads) };
        let mut engine = Engine::new(front, back, placement);
        engine.expect(Forecast { nanoseconds: 10_000_000, partitions: 8 });
        let outcome = engine.run(0..NEVER, 10, |_| true);
        prop_assert_eq!(outcome.end, End::Quiescent);
        prop_assert_eq!(outcome.synchronisations, 2 * by_the_contract(&mut expected, 10));
        let mut found = Vec::new();
        engine.each_front(|toy| found.push(toy.clone()));
        engine.each_back(|toy| found.push(toy.clone()));
        prop_assert_eq!(found, expected.concat());
    }

    #[test]
    fn a_panic_in_any_partition_ends_every_thread(threads in 1..6usize, faulty in 0..12usize, seed: u64) {
        let mut toys = stages([6, 6], 30, seed);
        toys[faulty / 6][faulty % 6].faulty = true;
        let [front, back] = toys;
        let run = AssertUnwindSafe(|| Engine::new(front, back, steady(threads)).run(0..NEVER, 10, |_| true));
        prop_assert!(catch_unwind(run).is_err());
    }

    #[test]
    fn no_range_exceeds_its_share_by_more_than_a_partition(
        costs in prop::collection::vec(0..10_000u64, 1..200), threads in 1..70usize,
    ) {
        let (cuts, total) = (cuts(&costs, threads), costs.iter().sum::<u64>() + costs.len() as u64);
        prop_assert_eq!((cuts.len(), cuts[0], cuts[threads]), (threads + 1, 0, costs.len()));
        let bound = 1.02 * total as f64 / threads as f64 + 1.02 * *costs.iter().max().unwrap() as f64 + 2.0;
        for cut in cuts.windows(2) {
            prop_assert!(costs[cut[0]..cut[1]].iter().sum::<u64>() as f64 <= bound);
        }
    }
}

/// Notes how many CPUs its thread may use.
struct Spy(Vec<usize>);

impl Partition for Spy {
    type In = ();
    type Out = ();
    type Local = ();

    fn advance(&mut self, _: Window, _: &[()], _: &mut Outbox<()>, (): &mut ()) -> u64 {
        self.0.push(Topology::flat().cpus.len());
        NEVER
    }
}

#[test]
#[cfg(target_os = "linux")]
fn threads_are_pinned_for_a_run_and_the_caller_gets_its_mask_back() {
    let (before, mut masks) = (Topology::flat(), Vec::new());
    let spies = || (0..4).map(|_| Spy(Vec::new())).collect();
    let mut engine = Engine::new(spies(), spies(), steady(2));
    engine.run(0..NEVER, 10, |_| true);
    assert_eq!((Topology::flat(), engine.threads_used()), (before, 2));
    engine.each_back(|spy| masks.append(&mut spy.0));
    assert_eq!(masks, [1; 4]);
}

/// Gives these as its next events, one each time that it runs.
struct Alarm(Vec<u64>);

impl Partition for Alarm {
    type In = ();
    type Out = ();
    type Local = ();

    fn advance(&mut self, _: Window, _: &[()], _: &mut Outbox<()>, (): &mut ()) -> u64 {
        self.0.pop().unwrap_or(NEVER)
    }
}

#[test]
fn a_run_ends_at_a_pause_or_its_limit_and_goes_on_from_there() {
    for threads in [1, 3] {
        let idle = || Alarm(Vec::new());
        let back = vec![idle(), idle(), Alarm(vec![900, 500, PAUSE, 100])];
        let mut engine = Engine::new(vec![idle()], back, steady(threads));
        let ends = [0..NEVER, 110..900, 900..NEVER].map(|span| engine.run(span, 10, |_| true));
        let expected = [(110, End::Paused), (510, End::Limit), (910, End::Quiescent)];
        assert_eq!(ends.map(|outcome| (outcome.time, outcome.end)), expected);
    }
}

#[test]
fn a_team_is_sized_by_the_work_in_a_window() {
    let worth = |front: Vec<u64>| {
        let mut pace = Pace::new([front.len(), 1]);
        pace.begin(Forecast { nanoseconds: 1 << 30, partitions: 3 });
        assert_eq!(pace.worth(), 3);
        pace.learn(&[front, vec![0]], &pace.divide(3, true), 1);
        pace.worth()
    };
    assert_eq!(worth(vec![130; 100]), 1, "too little work");
    assert_eq!(worth(vec![400; 100]), 10);
    assert_eq!(worth(vec![1_000_000, 10, 10]), 1, "one partition has it all");
}
