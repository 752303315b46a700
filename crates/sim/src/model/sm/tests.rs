//! The warp schedulers.

use super::scheduler::Scheduler;
use warpclock_engine::{Cycle, NEVER};

/// A scheduler with warps that are ready at 0, from the oldest.
fn with_warps(policy: &str, warps: &[usize]) -> Scheduler {
    let mut scheduler = Scheduler::new(policy, 128, 0);
    for &warp in warps {
        scheduler.admit(warp);
        scheduler.set(warp, 0);
    }
    scheduler.refresh();
    scheduler
}

fn issue(scheduler: &mut Scheduler, warp: usize, port: Cycle, ready: Cycle) {
    scheduler.take(warp);
    scheduler.issued(warp, port, ready);
}

/// Who issues in each cycle, when the issuer is then stalled for the next of `stalls`.
fn issuers<const N: usize>(policy: &str, stalls: [Cycle; N]) -> [usize; N] {
    let (mut scheduler, mut cycles) = (with_warps(policy, &[8, 124, 0]), 0..);
    stalls.map(|stall| {
        let (warp, now) = scheduler.pick();
        assert_eq!(Some(now), cycles.next());
        issue(&mut scheduler, warp, now + 1, now + stall);
        warp
    })
}

#[test]
fn a_greedy_policy_stays_with_a_warp_until_it_stalls() {
    let stalls = [1, 2, 1, 1, 5, 5, 1];
    assert_eq!(issuers("oldest", stalls), [8, 8, 124, 124, 124, 8, 0]);
    assert_eq!(issuers("youngest", stalls), [0, 0, 124, 124, 124, 0, 8]);
}

#[test]
fn round_robin_takes_turns_and_passes_over_a_stalled_warp() {
    assert_eq!(issuers("round-robin", [1, 1, 1, 1, 5, 1, 1, 1, 1, 1]), [8, 124, 0, 8, 124, 0, 8, 0, 8, 124]);
}

#[test]
fn each_sub_core_has_an_issue_port_of_its_own() {
    let mut scheduler = with_warps("oldest", &[0, 4, 1]);
    issue(&mut scheduler, 0, 10, NEVER);
    assert_eq!(scheduler.pick(), (1, 0));
    issue(&mut scheduler, 1, 1, NEVER);
    assert_eq!(scheduler.pick(), (4, 10));
    issue(&mut scheduler, 4, 11, NEVER);
    assert_eq!(scheduler.pick().1, NEVER);
    scheduler.wake(0, 5);
    scheduler.refresh();
    assert_eq!(scheduler.pick(), (0, 11));
}
