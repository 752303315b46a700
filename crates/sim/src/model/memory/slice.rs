//! One slice of the L2: its lines, its port and its prefetcher.

use super::line::Line;
use crate::model::time::{Port, Ticks};
use warpclock_gpu::Gpu;
use warpclock_gpu::cache::{Access, Geometry, Outcome, Prefetching, Regions, Tags, Visit, WHOLE_LINE};
use warpclock_gpu::mechanism::Counters;

/// The ways of a [plain](super::l2::L2::is_plain) L2.
pub(super) const PLAIN_WAYS: usize = 16;

/// The dirty sectors of a line, on their way to DRAM.
#[derive(Debug, Clone, Copy)]
pub(super) struct WriteBack {
    pub line: u64,
    pub sectors: u8,
    /// Those that have been written only in part.
    pub partial: u8,
}

/// A line that a slice has found or made room for.
#[derive(Debug)]
pub(super) struct Admitted<'a> {
    pub line: Line<'a>,
    pub outcome: Outcome,
    pub evicted: Option<WriteBack>,
}

#[derive(Debug)]
pub(super) struct Slice {
    pub lines: Tags,
    port: Port,
    /// 2 for a half slice, whose port takes twice as long; otherwise 1.
    slowness: u64,
    /// The line and sectors last written, whose next write must wait for that one.
    last_write: (u64, u8),
    perfect: bool,
    regions: Regions,
    pub prefetcher: Prefetching,
}

impl Slice {
    pub fn new(gpu: &Gpu, number: usize, is_half: bool) -> Self {
        Self {
            lines: Tags::default(),
            port: Port::default(),
            slowness: 1 + u64::from(is_half),
            last_write: (0, 0),
            perfect: gpu.l2.perfect,
            regions: Regions::default(),
            prefetcher: Prefetching::new(gpu, "l2.prefetcher", number),
        }
    }

    /// Empties it, and gives it new mechanisms. What is dirty is dropped, as if it had been written back.
    pub fn renew(&mut self, gpu: &Gpu, number: usize, geometry: Geometry) {
        self.lines.renew(gpu, "l2.policy", number, geometry);
        self.regions.clear();
        self.prefetcher = Prefetching::new(gpu, "l2.prefetcher", number);
    }

    /// Forgets every time.
    pub fn rest(&mut self) {
        (self.port, self.last_write) = (Port::default(), (0, 0));
    }

    pub fn report(&mut self, counters: &mut Counters) {
        self.lines.report(counters);
        self.prefetcher.report(counters);
    }

    /// Takes the port, and returns when that turn starts.
    #[inline(always)]
    pub fn reserve(&mut self, now: Ticks, cost: Ticks) -> Ticks {
        self.port.reserve(now, cost * self.slowness)
    }

    /// Notes a write, and says whether the one before it was to any of the same sectors.
    #[inline(always)]
    pub fn repeats(&mut self, access: &Access) -> bool {
        let (line, sectors) = std::mem::replace(&mut self.last_write, (access.line, access.sectors));
        line == access.line && sectors & access.sectors != 0
    }

    #[inline(always)]
    pub fn admit<const PLAIN: bool>(&mut self, set: u32, access: Access) -> Admitted<'_> {
        let places = self.lines.places();
        let Visit { mut way, mut outcome, victim, place } = if PLAIN {
            self.lines.access_known::<PLAIN_WAYS>(set, access)
        } else {
            self.lines.access(set, access)
        };
        let mut evicted = None;
        if !PLAIN && self.perfect {
            way.mark(WHOLE_LINE, 0);
            outcome = Outcome::Present;
        } else if victim.dirty() != 0 {
            let (line, sectors) = (self.regions.line(place, victim), victim.dirty());
            evicted = Some(WriteBack { line, sectors, partial: sectors & !victim.valid() });
        }
        if access.write && way.dirty() == 0 {
            self.regions.note(place, places, access.line);
        }
        Admitted { line: Line(way), outcome, evicted }
    }

    /// Drops sectors of a copy that its home has overwritten.
    #[inline(always)]
    pub fn invalidate(&mut self, set: u32, access: &Access) {
        if let Some(place) = self.lines.find(set, access.line) {
            self.lines.way(place).forget(access.sectors);
        }
    }
}
