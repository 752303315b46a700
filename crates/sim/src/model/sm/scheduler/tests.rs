//! The built-in policies, to the cycle.

use warpclock_engine::{Cycle, NEVER};

use super::Schedulers;
use crate::model::tests::h100;

/// Schedulers with warps that are ready at 0, from the oldest.
fn with_warps(policy: &str, warps: &[usize]) -> Schedulers {
    let mut schedulers = Schedulers::new(&h100(&format!("sm.scheduler={policy} sm.max_warps=128")), 0);
    for &warp in warps {
        schedulers.admit(warp);
        schedulers.wake(warp, 0);
    }
    schedulers.begin();
    schedulers
}

/// Who issues in each cycle, when the issuer is then stalled for the next of `stalls`.
fn issuers<const N: usize>(policy: &str, stalls: [Cycle; N]) -> [usize; N] {
    let (mut schedulers, mut cycles) = (with_warps(policy, &[8, 124, 0]), 0..);
    stalls.map(|stall| {
        let (warp, now) = schedulers.pick::<false>(1000).unwrap();
        assert_eq!(Some(now), cycles.next());
        schedulers.issued::<false>(warp, 1, now + 1, now + stall);
        warp
    })
}

#[test]
fn a_greedy_policy_stays_with_a_warp_until_it_stalls() {
    let stalls = [1, 2, 1, 1, 5, 5, 1];
    assert_eq!(issuers("oldest", stalls), [8, 8, 124, 124, 124, 8, 0]);
    assert_eq!(issuers("youngest", stalls), [0, 0, 124, 124, 124, 0, 8]);
    assert_eq!(issuers("highest-slot", stalls), [0, 0, 124, 124, 124, 8, 0]);
}

#[test]
fn round_robin_takes_turns_and_passes_over_a_stalled_warp() {
    assert_eq!(issuers("round-robin", [1, 1, 1, 1, 5, 1, 1, 1, 1, 1]), [8, 124, 0, 8, 124, 0, 8, 0, 8, 124]);
}

#[test]
fn each_sub_core_has_an_issue_port_of_its_own() {
    let mut schedulers = with_warps("oldest", &[0, 4, 1]);
    for (warp, now, port) in [(0, 0, 10), (1, 0, 1), (4, 10, 11)] {
        assert_eq!(schedulers.pick::<false>(1000), Ok((warp, now)));
        schedulers.issued::<false>(warp, 1, port, NEVER);
    }
    assert_eq!(schedulers.pick::<false>(1000), Err(NEVER));
    schedulers.wake(0, 5);
    schedulers.begin();
    assert_eq!(schedulers.pick::<false>(1000), Ok((0, 11)));
}

#[test]
fn a_warp_that_is_far_ahead_stays_so_until_it_is_woken_again() {
    let mut schedulers = with_warps("oldest", &[125]);
    assert_eq!(schedulers.pick::<false>(100), Ok((125, 0)));
    schedulers.issued::<false>(125, 1, 1, 1_000_000);
    assert_eq!(schedulers.pick::<false>(100), Err(schedulers.horizon()));
    assert!(schedulers.renew(999_990, 1_000_090));
    assert_eq!(Vec::from_iter(schedulers.far()), [125]);
    schedulers.wake(125, 1_000_000);
    schedulers.begin();
    assert_eq!(schedulers.pick::<false>(1_000_090), Ok((125, 1_000_000)));
}
