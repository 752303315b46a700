//! A block's named barriers and those of its warpgroups. Warps that have exited count as arrived.

use smallvec::SmallVec;
use warpclock_engine::Cycle;

/// Barriers from this number on are the warpgroups' own.
const FIRST_WARPGROUP: u8 = 16;
const WARPGROUP: u8 = 4;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Barrier {
    id: u8,
    /// The warps of the block that may come, and how many of them must.
    members: u32,
    wanted: u32,
    arrived: u32,
    /// Those that have come, and those of them that wait, as bits.
    came: u32,
    waiting: u32,
    latest: Cycle,
    /// From the last arrival to the release.
    latency: u32,
}

impl Barrier {
    /// A named barrier for so many warps, or for the whole block if that is 0.
    #[inline(always)]
    pub fn named(id: u8, warps: u8, latency: u32) -> Self {
        let wanted = if warps == 0 { u32::MAX } else { warps.into() };
        Self { id, members: u32::MAX, wanted, latency, ..Self::default() }
    }

    /// That of a member's warpgroup.
    pub fn of_warpgroup(member: u8) -> Self {
        let group = member / WARPGROUP;
        let members = ((1 << WARPGROUP) - 1) << (WARPGROUP * group);
        Self { id: FIRST_WARPGROUP + group, members, wanted: WARPGROUP.into(), ..Self::default() }
    }

    /// A warp that came and then exited is among the arrivals, so it does not lower this.
    #[inline(always)]
    fn quorum(&self, live: u32) -> u32 {
        self.wanted.min((self.members & (live | self.came)).count_ones())
    }

    /// Opens it, if the last warp that it needs has come or gone by `time`.
    #[inline(always)]
    fn open(&mut self, live: u32, time: Cycle) -> Option<Release> {
        (self.arrived > 0 && self.arrived >= self.quorum(live)).then(|| {
            self.latest = self.latest.max(time);
            let members = self.waiting;
            (self.arrived, self.came, self.waiting) = (0, 0, 0);
            Release { members, time: self.latest + Cycle::from(self.latency) }
        })
    }
}

/// Warps that go on, as bits, and when.
#[derive(Debug, Clone, Copy)]
pub(super) struct Release {
    pub members: u32,
    pub time: Cycle,
}

/// The barriers that a block has used.
#[derive(Debug, Default)]
pub(super) struct Barriers(SmallVec<[Barrier; 1]>);

impl Barriers {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn arrive(
        &mut self,
        at: Barrier,
        member: u8,
        waits: bool,
        live: u32,
        time: Cycle,
    ) -> Option<Release> {
        let place = self.0.iter().position(|barrier| barrier.id == at.id).unwrap_or_else(|| {
            self.0.push(at);
            self.0.len() - 1
        });
        let barrier = &mut self.0[place];
        (barrier.wanted, barrier.latest) = (at.wanted, barrier.latest.max(time));
        (barrier.arrived, barrier.came) = (barrier.arrived + 1, barrier.came | 1 << member);
        barrier.waiting |= u32::from(waits) << member;
        barrier.open(live, time)
    }

    /// Opens those that only waited for a warp which has exited at `time`.
    pub fn after_exit(&mut self, live: u32, time: Cycle) -> impl Iterator<Item = Release> {
        self.0.iter_mut().filter_map(move |barrier| barrier.open(live, time))
    }

    /// Whether a warp has arrived at one since `time`.
    pub fn met_since(&self, time: Cycle) -> bool {
        self.0.iter().any(|barrier| barrier.latest >= time)
    }

    pub fn shift(&mut self, cycles: i64) {
        self.0.iter_mut().for_each(|barrier| barrier.latest = barrier.latest.saturating_add_signed(cycles));
    }

    /// What a warp waits for, if it is one of these.
    pub fn awaited(&self, member: u8, live: u32) -> Option<String> {
        let barrier = self.0.iter().find(|barrier| barrier.waiting >> member & 1 == 1)?;
        let name = match barrier.id.checked_sub(FIRST_WARPGROUP) {
            Some(group) => format!("the other warps of warpgroup {group}"),
            None => format!("barrier {}", barrier.id),
        };
        Some(format!("{name}, where {} of {} warps have arrived", barrier.arrived, barrier.quorum(live)))
    }
}
