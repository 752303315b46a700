//! Model-checks the engine's handoff: loom runs the library's own source files in every order of their
//! atomic operations, up to a bound on preemptions, with stand-ins for the engine's `sync.rs`.

// Only the handoff is called here.
#![allow(dead_code)]

#[path = "../../crates/engine/src/balance.rs"]
mod balance;
#[path = "../../crates/engine/src/barrier.rs"]
mod barrier;
#[path = "../../crates/engine/src/clock.rs"]
mod clock;
#[path = "../../crates/engine/src/mail.rs"]
mod mail;
#[path = "../../crates/engine/src/partition.rs"]
mod partition;
#[path = "../../crates/engine/src/shift.rs"]
mod shift;
#[path = "../../crates/engine/src/stage.rs"]
mod stage;
mod sync;
#[path = "../../crates/engine/src/toy.rs"]
mod toy;

use std::time::Instant;

use loom::cell::Cell;

use self::balance::Division;
use self::barrier::{Barrier, Signal};
use self::clock::Clock;
use self::mail::Outbox;
use self::partition::{Cycle, NEVER, PAUSE, Partition, Window};
use self::shift::{Shift, System};

/// Runs `work` on `threads` threads that share what `share` makes, and then `check`s it.
fn model<T: 'static>(
    (threads, preemptions): (usize, usize),
    share: impl Fn() -> T + Send + Sync + 'static,
    work: fn(&T, usize),
    check: fn(&T),
) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (model.preemption_bound.or(Some(preemptions)), 10_000);
    model.check(move || {
        let shared = std::rc::Rc::new(share());
        let spawn = |me| {
            let shared = shared.clone();
            loom::thread::spawn(move || work(&shared, me))
        };
        let others: Vec<_> = (1..threads).map(spawn).collect();
        work(&shared, 0);
        others.into_iter().for_each(|thread| thread.join().unwrap());
        check(&shared);
    });
}

#[test]
fn a_signal_wakes_every_sleeper_and_publishes_what_was_written() {
    let work = |(signal, data): &(Signal, [Cell<u64>; 2]), me| {
        for (round, data) in (1..).zip(data) {
            if me == 0 {
                data.set(7);
                signal.raise(round);
            } else {
                signal.wait(round, me == 1);
                assert_eq!(data.get(), 7);
            }
        }
    };
    let share = || (Signal::default(), [Cell::new(0), Cell::new(0)]);
    model((3, 2), share, work, |(signal, _)| assert_eq!(signal.count(), 2));
}

#[test]
fn a_barrier_orders_its_rounds_and_finds_the_least_value_of_each() {
    let work = |(barrier, data, threads): &(Barrier, Cell<usize>, usize), me| {
        let mut team = barrier.join(me, *threads);
        for round in 0..3 {
            if me == round % threads {
                assert_eq!(data.replace(round + 1), round);
            }
            let least = team.meet((10 * round + (me + round) % threads) as u64);
            assert_eq!(least, Some(10 * round as u64));
        }
    };
    for (threads, preemptions, spin) in [(2, 3, true), (3, 1, false)] {
        let share = move || (Barrier::new(threads, spin), Cell::new(0), threads);
        model((threads, preemptions), share, work, |(_, data, _)| assert_eq!(data.get(), 3));
    }
}

#[test]
fn a_smaller_team_may_go_on_while_a_thread_is_still_leaving_the_last() {
    let work = |(barrier, call): &(Barrier, Signal), me| {
        barrier.join(me, 3).meet(0).unwrap();
        match me {
            0 => call.raise(1),
            1 => call.wait(1, false),
            _ => return,
        }
        let mut team = barrier.join(me, 2);
        assert_eq!([5, 9].map(|value| team.meet(value + me as u64)), [Some(5), Some(9)]);
    };
    model(
        (3, 1),
        || (Barrier::new(3, false), Signal::default()),
        work,
        |(_, call)| assert_eq!(call.count(), 1),
    );
}

#[test]
fn an_abandoned_barrier_holds_nobody() {
    let work = |barrier: &Barrier, me| match me {
        0 => barrier.abandon(),
        _ => assert_eq!(barrier.join(me, 3).meet(0), None),
    };
    model((3, 2), || Barrier::new(3, true), work, |barrier| assert_eq!(barrier.join(0, 3).meet(0), None));
}

#[test]
fn parcels_and_lent_partitions_keep_the_ordering_contract() {
    const LENGTH: Cycle = 1000;
    fn stages() -> [Vec<toy::Toy>; 2] {
        toy::stages([4, 4], 1, 3)
    }
    let share = || {
        let [front, back] = stages();
        let system = System::new(front, back, 2, false);
        let division =
            Division { cuts: [vec![0, 3, 4], vec![0, 1, 4]], lend: [true; 2], stride: 1, timed: false };
        (
            Shift {
                division,
                exchanges: system.exchanges(2),
                start: 0,
                length: LENGTH,
                limit: NEVER,
                opens: true,
            },
            system,
        )
    };
    model(
        (2, 2),
        share,
        |(shift, system), me| {
            let report = system.work(me, shift, &mut Clock::new(Instant::now()), || false).unwrap();
            assert_eq!(report.next, NEVER);
        },
        |(_, system)| {
            let (mut expected, mut found) = (stages(), Vec::new());
            toy::by_the_contract(&mut expected, LENGTH);
            system.front.each(|toy| found.push(toy.clone()));
            system.back.each(|toy| found.push(toy.clone()));
            assert_eq!(found, expected.concat());
        },
    );
}
