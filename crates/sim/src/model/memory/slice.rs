//! One slice of the L2, and the DRAM channel of the lines whose home it is.

use super::dram::Channel;
use crate::model::coarse::{Port, Ticks, cycles, ticks};
use warpclock_gpu::cache::{Access, DATA_BITS, Field, Outcome, Regions, Tags, Visit, Way};
use warpclock_gpu::layout::granules;

/// A line. Its flags are the sectors that can be read, and above them those that are newer than
/// DRAM's; one that is dirty but not valid has been written in part. Its data are the sectors that
/// are on their way, two marks, and the low bits of the cycle in which those sectors arrive.
#[derive(Debug)]
pub(super) struct Line<'a>(Way<'a>);

const ALL: Field = Field::first(DATA_BITS);
const PENDING: u32 = 15;
const FROM_DRAM: u32 = 16;
const COPIED: u32 = 32;
const TIME_SHIFT: u32 = 6;
const TIME: u64 = (1 << (DATA_BITS - TIME_SHIFT)) - 1;

impl Line<'_> {
    #[inline(always)]
    pub fn valid(&self) -> u8 {
        self.0.valid()
    }

    #[inline(always)]
    pub fn dirty(&self) -> u8 {
        self.0.dirty()
    }

    #[inline(always)]
    pub fn mark(&mut self, valid: u8, dirty: u8) {
        self.0.mark(valid, dirty);
    }

    /// When the latest fill arrives, if it has not. No fill is due after `horizon`, so a time that
    /// seems to be has wrapped round from long ago.
    #[inline(always)]
    fn due(&self, now: Ticks, horizon: Ticks) -> Ticks {
        let ahead = u64::from(self.0.get(ALL) >> TIME_SHIFT).wrapping_sub(cycles(now)) & TIME;
        let due = ticks(cycles(now) + ahead);
        if due <= horizon { due } else { 0 }
    }

    /// Notes sectors that are on their way. Each brings its twin.
    #[inline(always)]
    pub fn fill(&mut self, sectors: u8, now: Ticks, horizon: &mut Ticks, ready: Ticks, from_dram: bool) {
        let (data, due) = (self.0.get(ALL), self.due(now, *horizon));
        let pending = u32::from(sectors) | if due == 0 { 0 } else { data & PENDING };
        let time = (cycles(ready.max(due)) as u32) << TIME_SHIFT;
        self.0.set(ALL, time | data & COPIED | if from_dram { FROM_DRAM } else { 0 } | pending);
        self.mark(granules(sectors), 0);
        *horizon = ready.max(*horizon);
    }

    /// When valid sectors arrive (long ago, unless they are on their way), and whether from DRAM.
    #[inline(always)]
    pub fn arrival(&self, sectors: u8, now: Ticks, horizon: Ticks) -> (Ticks, bool) {
        let data = self.0.get(ALL);
        let coming = granules((data & PENDING) as u8) & sectors != 0;
        (if coming { self.due(now, horizon) } else { 0 }, data & FROM_DRAM != 0)
    }

    /// Asks for sectors that are on their way. Returns those that were only coming as twins: a slice
    /// that is fetching a copy does not know of them yet, so there they count as misses.
    #[inline(always)]
    pub fn demand(&mut self, sectors: u8) -> u8 {
        let pending = (self.0.get(ALL) & PENDING) as u8;
        let twins = sectors & granules(pending) & !pending;
        self.0.set(ALL, self.0.get(ALL) | u32::from(twins));
        twins
    }

    /// Whether the other partition may hold a copy.
    #[inline(always)]
    pub fn copied(&self) -> bool {
        self.0.get(ALL) & COPIED != 0
    }

    #[inline(always)]
    pub fn mark_copied(&mut self) {
        self.0.set(ALL, self.0.get(ALL) | COPIED);
    }
}

#[derive(Debug)]
pub(super) struct Slice {
    pub lines: Tags,
    regions: Regions,
    pub port: Port,
    /// The link that carries data from this slice to its twin in the other partition.
    pub link: Port,
    /// The line and sectors last written, whose next write must wait for that one.
    pub last_write: (u64, u8),
    pub dram: Channel,
}

impl Slice {
    pub fn new(dram: Channel) -> Self {
        Self {
            lines: Tags::default(),
            regions: Regions::default(),
            port: Port::default(),
            link: Port::default(),
            dram,
            last_write: (0, 0),
        }
    }

    /// Finds a line or makes room for it. Also returns whether it was there, and when DRAM can take
    /// the line that it replaces.
    #[inline(always)]
    pub fn admit(&mut self, set: u32, line: u64, now: Ticks) -> (Line<'_>, &mut Channel, bool, Ticks) {
        let places = self.lines.places();
        let Visit { way, victim, outcome, place } = self.lines.access(set, Access::of(line));
        let (dirty, mut evicted, present) = (victim.dirty(), 0, outcome == Outcome::Present);
        let leaving = self.regions.line(place, victim);
        self.regions.note(place, places, line);
        if dirty != 0 {
            // Error correction covers whole sectors, so one that was written in part is read first.
            let partial = dirty & !victim.valid();
            if partial != 0 {
                self.dram.read(now, leaving, partial.count_ones().into());
            }
            evicted = self.dram.write(now, leaving, dirty.count_ones().into());
        }
        (Line(way), &mut self.dram, present, evicted)
    }

    /// Drops sectors of a copy that its home has overwritten.
    #[inline(always)]
    pub fn invalidate(&mut self, set: u32, number: u64, sectors: u8) {
        if let Some(place) = self.lines.find(set, number) {
            self.lines.way(place).forget(sectors);
        }
    }
}
