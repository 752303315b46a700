//! Work that goes on behind a warp and is committed in groups: copies, and warpgroup products.

use warpclock_engine::Cycle;

use super::step::{Issue, Step};
use super::warps::Warps;
use crate::model::program::{HOLD, UNUSED};
use crate::model::time::Stamp;

/// Groups that are remembered. A wait for an older one waits for the oldest of these.
const REMEMBERED: usize = 8;

/// Arrivals at an mbarrier that follow a warp's copies.
#[derive(Debug, Clone, Copy)]
pub(super) struct Arrival {
    pub offset: u32,
    pub arrivals: u16,
    pub earliest: Stamp,
}

/// What waits for the first so many of a warp's copies to land.
#[derive(Debug, Clone, Copy)]
enum Follower {
    Entry(u8),
    Arrival(Arrival),
}

#[derive(Debug, Clone, Copy, Default)]
struct Group {
    /// The copies with unknown ends that were issued before it was closed.
    copies: u32,
    /// When it completes, as far as is known.
    done: Stamp,
}

/// One warp's groups of one kind. They complete in order.
#[derive(Debug, Clone, Default)]
pub(super) struct Groups {
    /// When all that has been issued completes, as far as is known.
    all: Stamp,
    /// The copies whose ends were unknown at their issue, and how many of those have landed.
    started: u32,
    landed: u32,
    committed: u32,
    groups: [Group; REMEMBERED],
    followers: Vec<(u32, Follower)>,
}

impl Groups {
    /// Adds work that ends no sooner than `done`.
    #[inline(always)]
    pub fn add(&mut self, done: Stamp) {
        self.all.raise(done);
    }

    /// When all that has been issued completes, as far as is known.
    pub fn end(&self) -> Cycle {
        self.all.time()
    }

    /// Adds a copy that is yet to [land](Groups::land).
    #[inline(always)]
    pub fn start(&mut self) {
        self.started += 1;
    }

    /// Closes a group, and holds a scoreboard entry until it is complete.
    pub fn commit(&mut self, warps: &mut Warps, warp: usize, entry: u8) {
        let group = Group { copies: self.started, done: self.all };
        self.groups[self.committed as usize % REMEMBERED] = group;
        self.committed = self.committed.wrapping_add(1);
        if entry != UNUSED {
            self.hold(warps, warp, entry, group);
        }
    }

    /// Holds a warp until no more than `remaining` groups are left.
    pub fn wait(&mut self, warps: &mut Warps, issue: Issue, remaining: u8) {
        if let Some(last) = self.committed.checked_sub(u32::from(remaining) + 1) {
            let oldest = self.committed.saturating_sub(REMEMBERED as u32);
            self.hold(warps, issue.warp, HOLD, self.groups[last.max(oldest) as usize % REMEMBERED]);
        }
    }

    fn hold(&mut self, warps: &mut Warps, warp: usize, entry: u8, group: Group) {
        warps.hold(warp, entry, group.done);
        if group.copies > self.landed {
            // A later group stands in for an earlier one that holds the same entry.
            match self.followers.iter_mut().find(|it| matches!(it.1, Follower::Entry(held) if held == entry))
            {
                Some((copies, _)) => *copies = group.copies.max(*copies),
                None => {
                    warps.open(warp, entry);
                    self.followers.push((group.copies, Follower::Entry(entry)));
                }
            }
        }
    }

    /// Makes an arrival follow the copies so far. Returns it, with its time, if they have all landed.
    pub fn follow(&mut self, arrival: Arrival) -> Option<Arrival> {
        let arrival = after(arrival, self.all);
        if self.started == self.landed {
            return Some(arrival);
        }
        self.followers.push((self.started, Follower::Arrival(arrival)));
        None
    }

    /// The earliest copy that had not landed does so at `done`. The arrivals that then happen join `due`.
    pub fn land(&mut self, step: &Step, warps: &mut Warps, warp: usize, done: Stamp, due: &mut Vec<Arrival>) {
        self.landed += 1;
        self.all.raise(done);
        let landed = self.landed;
        self.groups
            .iter_mut()
            .filter(|group| group.copies == landed)
            .for_each(|group| group.done.raise(done));
        for (_, follower) in self.followers.extract_if(.., |(copies, _)| *copies <= landed) {
            match follower {
                Follower::Entry(entry) => {
                    warps.close(step, warp, entry, done);
                    warps.note_lateness(step, warp);
                }
                Follower::Arrival(arrival) => due.push(after(arrival, done)),
            }
        }
    }
}

fn after(arrival: Arrival, copies: Stamp) -> Arrival {
    let earliest = arrival.earliest.at(arrival.earliest.time().max(copies.time()));
    Arrival { earliest, ..arrival }
}

/// Each warp's groups of one kind. Kernels that have none take no memory for them.
#[derive(Debug, Default)]
pub(super) struct WarpGroups(Vec<Groups>);

impl WarpGroups {
    #[inline(always)]
    pub fn of(&mut self, warp: usize) -> &mut Groups {
        if self.0.len() <= warp {
            self.0.resize_with(warp + 1, Groups::default);
        }
        &mut self.0[warp]
    }

    /// Forgets those of the warp that had this slot.
    #[inline(always)]
    pub fn forget(&mut self, warp: usize) {
        if let Some(groups) = self.0.get_mut(warp) {
            *groups = Groups::default();
        }
    }
}
