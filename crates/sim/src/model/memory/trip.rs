//! One request's way through a pair of slices.
//!
//! It reaches the slice on its SM's side. If that is not the line's home, a read is served from a copy
//! or fetches one, and a write or an atomic goes on to the home.

use super::costs::Costs;
use super::dram::{Direction, Dram, Transfer};
use super::line::Line;
use super::mshr::{Fill, MshrId, Mshrs, Source};
use super::slice::{Admitted, Slice, WriteBack};
use crate::model::cause::Cause;
use crate::model::message::{KernelSlot, Verb};
use crate::model::time::{Port, Ticks};
use crate::results::{DramTraffic, L2Traffic};
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::{Access, Outcome};
use warpclock_gpu::layout::count;

/// What the slices of a group share.
#[derive(Debug)]
pub(super) struct Backing {
    pub costs: Costs,
    /// Out of each partition.
    pub links: [Port; 2],
    pub mshrs: Mshrs,
    pub dram: Dram,
    pub map: MemoryMap,
}

/// A request, or its part for one of the L2's own lines where those are shorter.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    pub access: Access,
    pub set: u32,
    /// The sectors that the L2's line has.
    pub reach: u8,
    /// The home slice within the group, and whether the request reaches the other first.
    pub home: usize,
    pub far: bool,
}

impl Target {
    /// The partitions of the SM and of the home.
    #[inline(always)]
    fn sides(&self) -> [usize; 2] {
        [self.home & 1 ^ usize::from(self.far), self.home & 1]
    }
}

/// When a request completes, less the way between its SM and the L2.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    /// The latest of its turns at the resources, and the time to add to that.
    pub turn: Ticks,
    pub latency: Ticks,
    /// Data that is already on its way arrives then.
    pub arrival: Ticks,
    pub from_dram: bool,
    /// An MSHR that it must wait for, and the time that it takes after that.
    pub queued: Option<(MshrId, Ticks)>,
}

impl Progress {
    #[inline(always)]
    pub fn wait(&mut self, turn: Ticks) {
        self.turn = self.turn.max(turn);
    }

    #[inline(always)]
    pub fn done(&self) -> Ticks {
        (self.turn + self.latency).max(self.arrival)
    }

    #[inline(always)]
    pub fn cause(&self) -> Cause {
        match self.from_dram {
            false => Cause::L2,
            true if self.arrival > self.turn + self.latency => Cause::Joined,
            true => Cause::Dram,
        }
    }
}

/// `PLAIN` says that the L2 is [plain](super::l2::L2::is_plain), which leaves out the checks for all else.
#[derive(Debug)]
pub(super) struct Trip<'a, const PLAIN: bool> {
    pub backing: &'a mut Backing,
    pub l2: &'a mut L2Traffic,
    pub dram: &'a mut DramTraffic,
    pub kernel: KernelSlot,
    /// When the request was made.
    pub now: Ticks,
    pub progress: Progress,
}

impl<const PLAIN: bool> Trip<'_, PLAIN> {
    /// Returns whether all its sectors were in the near slice, or on their way.
    #[inline(always)]
    pub fn read(&mut self, pair: &mut [Slice; 2], at: Target, ahead: bool) -> bool {
        let (sectors, [side, home_side]) = (at.access.sectors, at.sides());
        let [near, far] = pair.get_disjoint_mut([side, 1 - side]).expect("these are 0 and 1");
        self.progress.wait(near.reserve(self.now, self.backing.costs.access[count(sectors) as usize]));
        let Admitted { mut line, evicted, .. } = near.admit::<PLAIN>(at.set, at.access);
        self.write_back(side, evicted);
        let missing = sectors & !line.0.valid();
        let mut unknown = 0;
        if self.join(&mut line, sectors, at.far) && at.far {
            // A slice that is fetching a copy does not know yet what will come with it.
            unknown = sectors & self.fetched(line.pending()) & !line.pending();
            line.set_pending(line.pending() | unknown);
        }
        if at.access.prefetch {
            self.l2.prefetched_sectors += count(missing);
        } else {
            self.l2.read_sectors += count(sectors);
            self.l2.read_hits += count(sectors & !missing & !unknown);
        }
        if missing == 0 {
            return true;
        }
        let wanted = if ahead { at.reach & !line.0.valid() } else { missing };
        if !at.far {
            self.fetch(&mut line, at, wanted);
            return false;
        }
        let Costs { access, link_sector, link_request, crossing, .. } = &self.backing.costs;
        let (copied, crossing) = (self.fetched(wanted) & !line.0.valid(), *crossing);
        self.l2.fabric_sectors += count(copied);
        self.progress.wait(far.reserve(self.now, access[count(copied) as usize]));
        self.progress.wait(self.backing.links[home_side].reserve(self.now, *link_sector * count(copied)));
        self.progress.wait(self.backing.links[side].reserve(self.now, *link_request));
        self.progress.latency += crossing;
        let earlier = self.progress.queued.take();
        let mut original = far.admit::<PLAIN>(at.set, at.access);
        original.line.mark_copied();
        self.write_back(home_side, original.evicted);
        let absent = wanted & !original.line.0.valid();
        let before = std::mem::take(&mut self.progress.arrival);
        self.join(&mut original.line, wanted, false);
        self.fetch(&mut original.line, at, absent);

        let progress = &mut self.progress;
        (progress.latency, progress.arrival) =
            (progress.latency + crossing, before.max(progress.arrival + crossing));
        let done = progress.done();
        let fill = match (&mut progress.queued, line.fill(&self.backing.mshrs)) {
            (Some((mshr, further)), _) => {
                *further += crossing;
                *mshr
            }
            (None, Some((last, fill))) if fill.is_queued() || fill.time + crossing > done => last,
            (None, _) => {
                let source = if self.progress.from_dram { Source::Dram } else { Source::Home };
                self.add_fill(Fill::new(done - crossing, source))
            }
        };
        self.progress.queued = self.progress.queued.or(earlier);
        line.expect(wanted, fill);
        line.0.mark(copied, 0);
        false
    }

    /// Gives half of a long line a place wherever the other half has one, and fetches the sectors named.
    pub fn accompany(&mut self, pair: &mut [Slice; 2], at: Target) {
        if at.access.sectors != 0 {
            self.read(pair, at, false);
            return;
        }
        for side in at.sides().into_iter().take(1 + usize::from(at.far)) {
            let evicted = pair[side].admit::<PLAIN>(at.set, at.access).evicted;
            self.write_back(side, evicted);
        }
    }

    #[inline(always)]
    pub fn write(&mut self, pair: &mut [Slice; 2], at: Target, partial: u8) {
        let (sectors, [side, home]) = (at.access.sectors, at.sides());
        let Costs { access, repeat, partial_write, write_allocate, .. } = &self.backing.costs;
        let (cost, repeat, allocate) = (access[count(sectors) as usize], repeat[1], PLAIN || *write_allocate);
        let takes = |slice: &Slice| allocate || slice.lines.find(at.set, at.access.line).is_some();
        let mut hit = false;
        self.l2.write_sectors += count(sectors);
        self.take_home(&mut pair[home], at, cost.max(*partial_write * u64::from(partial != 0)), repeat);
        if at.far {
            self.cross(&mut pair[side], at, cost);
            if takes(&pair[side]) {
                let mut copy = pair[side].admit::<PLAIN>(at.set, at.access);
                copy.line.0.mark(sectors & !partial, 0);
                hit = copy.outcome == Outcome::Present;
                self.write_back(side, copy.evicted);
            }
        }
        if takes(&pair[home]) {
            let Admitted { mut line, outcome, evicted, .. } = pair[home].admit::<PLAIN>(at.set, at.access);
            let Costs { allocation, masked_sector, .. } = self.backing.costs;
            let masked = if partial & !line.0.valid() == 0 { 0 } else { count(sectors) - 1 };
            let further = allocation * u64::from(outcome != Outcome::Present) + masked_sector * masked;
            hit |= !at.far && outcome == Outcome::Present;
            // A second write to part of a sector is taken to complete it.
            line.0.mark(sectors & (!partial | line.0.dirty()), 0);
            self.write_back(home, evicted);
            self.change(&mut line, at, outcome);
            if at.far {
                line.mark_copied();
            } else if line.copied() {
                pair[1 - home].invalidate(at.set, &at.access);
            }
            pair[home].reserve(self.now, further);
        } else {
            self.write_back(
                home,
                Some(WriteBack { line: at.access.line, sectors, partial: partial & sectors }),
            );
        }
        self.l2.write_hits += if hit { count(sectors) } else { 0 };
    }

    #[inline(always)]
    pub fn atomic(&mut self, pair: &mut [Slice; 2], at: Target, verb: Verb) {
        let (sectors, [side, home]) = (at.access.sectors, at.sides());
        let Costs { atomic_sector, repeat, link_sector, crossing, .. } = self.backing.costs;
        let cost = atomic_sector * count(sectors);
        let repeat = repeat[usize::from(matches!(verb, Verb::ReduceFloat | Verb::AtomicFloat))];
        self.l2.atomic_sectors += count(sectors);
        self.take_home(&mut pair[home], at, cost, repeat);
        let Admitted { mut line, outcome, evicted } = pair[home].admit::<PLAIN>(at.set, at.access);
        self.write_back(home, evicted);
        self.join(&mut line, sectors, false);
        let missing = sectors & !line.0.valid();
        self.fetch(&mut line, at, missing);
        self.change(&mut line, at, outcome);
        if line.copied() {
            pair[1 - home].invalidate(at.set, &at.access);
        }
        if at.far {
            self.cross(&mut pair[side], at, cost);
            if let Some((_, further)) = &mut self.progress.queued {
                *further = if missing == 0 { crossing } else { crossing * 2 };
            }
            if verb.returns_data() {
                self.progress.wait(self.backing.links[home].reserve(self.now, link_sector * count(sectors)));
            }
        }
    }

    #[inline(always)]
    fn fetched(&self, sectors: u8) -> u8 {
        self.backing.costs.fetched[usize::from(sectors & 15)]
    }

    /// Waits for those of some sectors that are on their way to a line, and says whether any are.
    #[inline(always)]
    fn join(&mut self, line: &mut Line, sectors: u8, is_copy: bool) -> bool {
        let Some((mshr, fill)) = line.fill(&self.backing.mshrs) else { return false };
        let further = if is_copy { self.backing.costs.crossing } else { Ticks::ZERO };
        let time = fill.time + further;
        if !fill.is_queued() && (time <= self.now || fill.time == Ticks::ZERO) {
            line.set_pending(0);
            return false;
        }
        let replay = self.backing.costs.replay;
        let (waits, progress) = (self.fetched(line.pending()) & sectors != 0, &mut self.progress);
        if waits && fill.is_queued() {
            progress.queued = Some((mshr, further + replay));
        } else if waits {
            progress.from_dram |= (fill.source == Source::Dram) & (time > progress.turn);
            progress.arrival = progress.arrival.max(time + replay * u64::from(fill.source == Source::Dram));
        }
        waits
    }

    #[inline(always)]
    fn add_fill(&mut self, fill: Fill) -> MshrId {
        self.backing.mshrs.add(fill, self.now.saturating_sub(self.backing.costs.crossing))
    }

    /// Takes the home slice for a change to a line.
    #[inline(always)]
    fn take_home(&mut self, home: &mut Slice, at: Target, cost: Ticks, repeat: Ticks) {
        let cost = if home.repeats(&at.access) { cost.max(repeat) } else { cost };
        self.progress.wait(home.reserve(self.now, cost));
    }

    /// Takes data through the near slice and over the link.
    #[inline(always)]
    fn cross(&mut self, near: &mut Slice, at: Target, cost: Ticks) {
        let (Backing { costs, links, .. }, sectors) = (&mut *self.backing, count(at.access.sectors));
        self.progress.wait(near.reserve(self.now, cost));
        self.progress.wait(links[at.sides()[0]].reserve(self.now, costs.link_sector * sectors));
        self.progress.latency += costs.crossing * 2;
        self.l2.fabric_sectors += sectors;
    }

    /// Leaves a change in its home, or passes it on to DRAM if it cannot stay there.
    #[inline(always)]
    fn change(&mut self, line: &mut Line, at: Target, outcome: Outcome) {
        let sectors = at.access.sectors;
        if !PLAIN && (self.backing.costs.write_through || outcome == Outcome::Bypassed) {
            let partial = sectors & !line.0.valid();
            self.write_back(at.home & 1, Some(WriteBack { line: at.access.line, sectors, partial }));
        } else {
            line.0.mark(0, sectors);
        }
    }

    /// Reads sectors of a line from DRAM into its home.
    #[inline(always)]
    fn fetch(&mut self, line: &mut Line, at: Target, sectors: u8) {
        if sectors == 0 {
            return;
        }
        let coming = self.fetched(sectors) & !line.0.valid();
        line.0.mark(coming, 0);
        self.dram.read_sectors += count(coming);
        if !PLAIN && self.backing.costs.perfect_dram {
            return;
        }
        self.progress.latency += self.backing.dram.latency();
        let far = at.far && !at.access.write;
        let mshr =
            self.add_fill(Fill::new(self.progress.turn + self.progress.latency, Source::Queued { far }));
        (self.progress.from_dram, self.progress.queued) = (true, Some((mshr, Ticks::ZERO)));
        line.expect(sectors, mshr);
        let origin = self.origin(at.home & 1);
        queue_read(self.backing, origin, at.access.line, coming, mshr);
    }

    /// Queues a write to DRAM. The request waits until there is room for it.
    #[inline(always)]
    fn write_back(&mut self, side: usize, write_back: Option<WriteBack>) {
        let Some(write_back) = write_back else { return };
        self.dram.read_sectors += count(write_back.partial);
        self.dram.write_sectors += count(write_back.sectors);
        if PLAIN || !self.backing.costs.perfect_dram {
            let origin = self.origin(side);
            self.progress.wait(queue_write(self.backing, origin, write_back));
        }
    }

    #[inline(always)]
    fn origin(&self, side: usize) -> Origin {
        Origin { now: self.now, kernel: self.kernel, side: side as u8 }
    }
}

/// When a request for DRAM is made, for which kernel, and in which partition.
#[derive(Debug, Clone, Copy)]
struct Origin {
    now: Ticks,
    kernel: KernelSlot,
    side: u8,
}

impl Origin {
    /// The channel of a line's sectors, and the request for them.
    #[inline(always)]
    fn transfer(self, map: &MemoryMap, line: u64, sectors: u8) -> (usize, Transfer) {
        let (at, sectors) = (map.dram(line), count(sectors) as u8);
        let transfer = Transfer {
            since: self.now,
            row: at.row,
            owner: None,
            bank: at.bank as u8,
            sectors,
            kernel: self.kernel,
        };
        (usize::from(self.side) * map.shape.channels as usize + at.channel as usize, transfer)
    }
}

// These two are compiled apart, so that a hit's code stays short and keeps its registers.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn queue_read(backing: &mut Backing, origin: Origin, line: u64, sectors: u8, mshr: MshrId) {
    let (channel, transfer) = origin.transfer(&backing.map, line, sectors);
    backing.dram.push(channel, Direction::Read, Transfer { owner: Some(mshr), ..transfer });
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn queue_write(backing: &mut Backing, origin: Origin, write: WriteBack) -> Ticks {
    let (channel, transfer) = origin.transfer(&backing.map, write.line, write.sectors);
    // Error correction covers whole sectors, so one that was written in part is read first.
    if write.partial != 0 {
        backing.dram.push(
            channel,
            Direction::Read,
            Transfer { sectors: count(write.partial) as u8, ..transfer },
        );
    }
    backing.dram.push(channel, Direction::Write, transfer)
}
