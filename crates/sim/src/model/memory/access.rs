//! One request's way through a bank.
//!
//! It reaches the slice on its SM's side. If that is not the line's home, a read is served from a copy
//! or fetches one, and a write or an atomic goes on to the home.

use super::costs::Route;
use super::dram::Channel;
use super::slice::{Line, Slice};
use super::{Bank, Location};
use crate::model::cause::Cause;
use crate::model::coarse::{Ticks, cycles, ticks};
use crate::model::message::{LineRequest, Verb};
use crate::model::time::Stamp;
use warpclock_engine::Cycle;
use warpclock_gpu::layout::{count, granules};

/// A request's progress: the latest of its turns at the resources, and the time to add to that.
#[derive(Debug, Clone, Copy)]
struct Trip {
    turn: Ticks,
    latency: Ticks,
    /// Data that is already on its way arrives then.
    arrival: Ticks,
    from_dram: bool,
    /// The bank's latest fill.
    horizon: Ticks,
}

impl Trip {
    #[inline(always)]
    fn wait(&mut self, turn: Ticks) {
        self.turn = self.turn.max(turn);
    }

    #[inline(always)]
    fn done(&self) -> Ticks {
        (self.turn + self.latency).max(self.arrival)
    }

    #[inline(always)]
    fn join(&mut self, (arrival, from_dram): (Ticks, bool), further: Ticks) {
        self.from_dram |= from_dram & (arrival > self.turn);
        self.arrival = self.arrival.max(arrival + further);
    }
}

impl Bank {
    /// When a request that was made at `made`, and can leave its SM at `sent`, completes there.
    #[inline(always)]
    pub(super) fn travel(
        &mut self,
        request: &LineRequest,
        location: Location,
        route: Route,
        made: Cycle,
        sent: Cycle,
    ) -> Stamp {
        let (line, now) = (request.target >> 8, ticks(made));
        let at = Address {
            line,
            set: location.set,
            near: usize::from(route.side & 1),
            home: usize::from(location.home & 1),
            sectors: request.target as u8 & 15,
        };
        // Others who find this request's fill wait for it, so that time allows for the request's own wait in
        // its SM, up to the time in which they could have fetched the line themselves.
        let mut trip = Trip {
            turn: ticks(sent.min(made + self.costs.nearest)),
            latency: 0,
            arrival: 0,
            from_dram: false,
            horizon: self.horizon,
        };
        match request.verb {
            Verb::Read | Verb::ReadAhead | Verb::Prefetch => {
                self.read(at, request.verb == Verb::ReadAhead, now, &mut trip)
            }
            Verb::Write => self.write(at, request.target as u8 >> 4, now, &mut trip),
            verb => self.atomic(at, verb, now, &mut trip),
        }
        self.horizon = trip.horizon;
        trip.wait(ticks(sent));
        Stamp::new(
            cycles(trip.done() + u64::from(route.latency)),
            match trip.from_dram {
                false => Cause::L2,
                true if trip.arrival > trip.turn + trip.latency => Cause::Joined,
                true => Cause::Dram,
            },
        )
    }

    #[inline(always)]
    fn read(&mut self, at: Address, ahead: bool, now: Ticks, trip: &mut Trip) {
        let (costs, [near, far]) = (&self.costs, pair(&mut self.slices, at.near));
        trip.wait(near.port.reserve(now, costs.access[count(at.sectors) as usize]));
        let (mut line, dram, _, evicted) = near.admit(at.set, at.line, now);
        let missing = at.sectors & !line.valid();
        self.traffic.read_sectors += count(at.sectors);
        let arrival = line.arrival(at.sectors, now, trip.horizon);
        let twins = if arrival.0 > now && at.near != at.home { line.demand(at.sectors) } else { 0 };
        self.traffic.read_hits += count(at.sectors & !missing & !twins);
        trip.join(arrival, 0);
        if missing == 0 {
            return;
        }
        trip.wait(evicted.saturating_sub(costs.write_buffer));
        let wanted = if ahead { !line.valid() & 15 } else { missing };
        if at.near == at.home {
            fetch(&mut line, dram, at.line, wanted, now, trip);
            return;
        }
        // A copy takes the twins too.
        let copied = count(granules(wanted) & !line.valid());
        self.traffic.fabric_sectors += copied;
        trip.wait(far.port.reserve(now, costs.access[copied as usize]));
        trip.wait(far.link.reserve(now, copied * costs.link_sector));
        let (mut original, dram, ..) = far.admit(at.set, at.line, now);
        original.mark_copied();
        trip.join(original.arrival(wanted, now, trip.horizon), costs.far_latency / 2);
        trip.latency += costs.far_latency / 2;
        let absent = wanted & !original.valid();
        fetch(&mut original, dram, at.line, absent, now, trip);
        trip.latency += costs.far_latency / 2;
        let done = trip.done();
        line.fill(wanted, now, &mut trip.horizon, done, trip.from_dram);
    }

    #[inline(always)]
    fn write(&mut self, at: Address, partial: u8, now: Ticks, trip: &mut Trip) {
        let sectors = count(at.sectors);
        let cost = self.costs.access[sectors as usize];
        self.traffic.write_sectors += sectors;
        let mut present = None;
        if at.near != at.home {
            self.cross(at, cost, now, trip);
            let (mut copy, _, was_there, _) = self.slices[at.near].admit(at.set, at.line, now);
            copy.mark(at.sectors & !partial, 0);
            present = Some(was_there);
        }

        let (mut line, _, was_there) = self.modify(at, cost, self.costs.repeat[1], now, trip);
        // A second write to part of a sector is taken to complete it.
        line.mark(at.sectors & (!partial | line.dirty()), at.sectors);
        if at.near != at.home {
            line.mark_copied();
        } else if line.copied() {
            self.slices[1 - at.home].invalidate(at.set, at.line, at.sectors);
        }
        self.traffic.write_hits += if present.unwrap_or(was_there) { sectors } else { 0 };
    }

    #[inline(always)]
    fn atomic(&mut self, at: Address, verb: Verb, now: Ticks, trip: &mut Trip) {
        let cost = count(at.sectors) * self.costs.atomic_sector;
        self.traffic.atomic_sectors += count(at.sectors);
        let repeat = self.costs.repeat[usize::from(matches!(verb, Verb::ReduceFloat | Verb::AtomicFloat))];
        let (mut line, dram, _) = self.modify(at, cost, repeat, now, trip);
        trip.join(line.arrival(at.sectors, now, trip.horizon), 0);
        let missing = at.sectors & !line.valid();
        fetch(&mut line, dram, at.line, missing, now, trip);
        line.mark(0, at.sectors);
        if line.copied() {
            self.slices[1 - at.home].invalidate(at.set, at.line, at.sectors);
        }
        if at.near != at.home {
            self.cross(at, cost, now, trip);
            if verb.returns_data() {
                trip.wait(self.slices[at.home].link.reserve(now, count(at.sectors) * self.costs.link_sector));
            }
        }
    }

    /// Takes data through the near slice and over the link.
    #[inline(always)]
    fn cross(&mut self, at: Address, cost: Ticks, now: Ticks, trip: &mut Trip) {
        let near = &mut self.slices[at.near];
        trip.wait(near.port.reserve(now, cost));
        trip.wait(near.link.reserve(now, count(at.sectors) * self.costs.link_sector));
        trip.latency += self.costs.far_latency;
        self.traffic.fabric_sectors += count(at.sectors);
    }

    /// Takes the home slice for a change to a line.
    #[inline(always)]
    fn modify(
        &mut self,
        at: Address,
        cost: Ticks,
        repeat: Ticks,
        now: Ticks,
        trip: &mut Trip,
    ) -> (Line<'_>, &mut Channel, bool) {
        let home = &mut self.slices[at.home];
        let (line, sectors) = std::mem::replace(&mut home.last_write, (at.line, at.sectors));
        let repeated = line == at.line && sectors & at.sectors != 0;
        trip.wait(home.port.reserve(now, if repeated { cost.max(repeat) } else { cost }));
        let (line, dram, present, evicted) = home.admit(at.set, at.line, now);
        trip.wait(evicted.saturating_sub(self.costs.write_buffer));
        (line, dram, present)
    }
}

/// Where a request's line is.
#[derive(Debug, Clone, Copy)]
struct Address {
    line: u64,
    set: u32,
    near: usize,
    home: usize,
    sectors: u8,
}

/// One slice and then the other.
#[inline(always)]
fn pair(slices: &mut [Slice; 2], first: usize) -> [&mut Slice; 2] {
    slices.get_disjoint_mut([first % 2, 1 - first % 2]).expect("these are 0 and 1")
}

/// Reads sectors of a line from DRAM into its home.
#[inline(always)]
fn fetch(line: &mut Line, dram: &mut Channel, number: u64, sectors: u8, now: Ticks, trip: &mut Trip) {
    if sectors != 0 {
        let (turn, latency) = dram.read(now, number, count(granules(sectors) & !line.valid()));
        trip.wait(turn);
        (trip.latency, trip.from_dram) = (trip.latency + latency, true);
        line.fill(sectors, now, &mut trip.horizon, trip.turn + trip.latency, true);
    }
}
