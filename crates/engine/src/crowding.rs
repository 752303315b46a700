//! Making room on a busy host. A thread that waits for a CPU holds up its whole team.

use std::time::{Duration, Instant};

/// A team is crowded once a member's waits for a CPU exceed a fifth of the time by this much.
const MOST_DEBT: Duration = Duration::from_millis(4);
/// How long a crowded team stays smaller. It doubles each time that a larger one soon fails again.
const FIRST_RETREAT: Duration = Duration::from_millis(20);
const LONGEST_RETREAT: Duration = Duration::from_secs(1);
/// It also lasts this many times as long as the failed attempt lost, which bounds what attempts cost.
const RETREAT_PER_DEBT: u32 = 10;
/// How often to look for idle CPUs, and for how long to believe that there are none: what runs on
/// them may have a low priority.
const LOOK_AGAIN: Duration = Duration::from_millis(1);
const DOUBT: Duration = Duration::from_millis(300);

/// How many threads the host has room for.
#[derive(Debug)]
pub(super) struct Crowding {
    room: usize,
    /// When the room last changed, and from when it may grow.
    changed: Instant,
    closed_until: Instant,
    debt: Duration,
    retreat: Duration,
}

impl Crowding {
    pub fn new(now: Instant) -> Self {
        Self { room: 1, changed: now, closed_until: now, debt: Duration::ZERO, retreat: FIRST_RETREAT }
    }

    /// How many of `wanted` threads may work. `idle` counts the host's idle CPUs, if that is known.
    pub fn grant(&mut self, wanted: usize, now: Instant, idle: impl FnOnce() -> Option<usize>) -> usize {
        if wanted > self.room && now >= self.closed_until {
            let doubting = now - self.changed > DOUBT + self.retreat;
            let more = idle().filter(|_| !doubting).unwrap_or(usize::MAX).min(wanted - self.room);
            if more == 0 {
                self.closed_until = now + LOOK_AGAIN;
            } else {
                (self.room, self.changed) = (self.room + more, now);
            }
        }
        wanted.min(self.room)
    }

    /// Takes in a shift of `team` threads that took `wall`, for `queued` of which the worst off waited
    /// for a CPU. Returns whether the team has to shrink.
    pub fn note(&mut self, team: usize, wall: Duration, queued: Duration, now: Instant) -> bool {
        self.debt = (self.debt + queued).saturating_sub(wall / 5);
        let crowded = self.debt > MOST_DEBT;
        if crowded {
            if now - self.changed > DOUBT {
                self.retreat = FIRST_RETREAT;
            }
            let retreat = self.retreat.max(RETREAT_PER_DEBT * self.debt);
            (self.room, self.changed, self.closed_until) = (team.div_ceil(2), now, now + retreat);
            (self.debt, self.retreat) = (Duration::ZERO, (2 * self.retreat).min(LONGEST_RETREAT));
        }
        crowded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_team_grows_only_into_idle_cpus_until_that_is_doubted() {
        let start = Instant::now();
        let mut crowding = Crowding::new(start);
        assert_eq!(crowding.grant(8, start, || Some(0)), 1);
        assert_eq!(crowding.grant(8, start + 2 * MS, || Some(3)), 4);
        assert_eq!(crowding.grant(2, start + 3 * MS, || unreachable!()), 2);
        assert_eq!(crowding.grant(8, start + 200 * MS, || Some(0)), 4);
        assert_eq!(crowding.grant(8, start + 400 * MS, || Some(0)), 8);
    }

    #[test]
    fn a_crowded_team_halves_and_tries_again_ever_more_rarely() {
        let mut now = Instant::now();
        let mut crowding = Crowding::new(now);
        assert_eq!(crowding.grant(4, now, || None), 4);
        assert!(!crowding.note(4, 4 * MS, 3 * MS, now), "one interruption is forgiven");
        for (queued, retreat) in [(4, 52), (6, 50), (6, 80), (6, 160), (101, 1000)] {
            assert!(crowding.note(4, 5 * MS, queued * MS, now));
            assert_eq!(crowding.grant(4, now + (retreat - 1) * MS, || None), 2);
            now += retreat * MS;
            assert_eq!(crowding.grant(4, now, || None), 4);
        }
    }
}
