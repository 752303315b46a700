//! Which of a warp's trips to memory fetch data that is new, and new to which blocks.
//!
//! Blocks that run together advance in step, so all that read a line on the same trip wait for DRAM,
//! though only one of them misses. A block of a later wave finds the line in the L2.

use crate::predict::profile::Trips;
use warpclock_gpu::cache::scramble;
use warpclock_trace::isa::{Control, Op};
use warpclock_trace::stream::Line;

/// The most half-lines that are remembered: more than any L2 holds.
const MOST_ENTRIES: u64 = 1 << 21;

#[derive(Clone, Copy, Default)]
struct FirstRead {
    tag: u16,
    trip: u16,
    block: u32,
}

/// Finds a kernel's [`Trips`].
pub(super) struct Sharing {
    pub trips: Trips,
    first_reads: Vec<FirstRead>,
    /// The warp's trips so far.
    trip: u16,
    /// Of the trip under way: the counters that end it, and how far back its nearest first reader is.
    open: Option<(u8, Option<u32>)>,
}

impl Sharing {
    pub fn new(instructions: u64) -> Self {
        let entries = instructions.clamp(1 << 10, MOST_ENTRIES).next_power_of_two() as usize;
        Self {
            trips: Trips::default(),
            first_reads: vec![FirstRead::default(); entries],
            trip: 0,
            open: None,
        }
    }

    /// The warp issues an instruction.
    #[inline]
    pub fn issue(&mut self, op: Op, control: Control) {
        if let Some((counters, _)) = self.open
            && (control.wait & counters != 0 || matches!(op, Op::CounterWait | Op::CopyCommit | Op::Mbarrier))
        {
            self.end_trip();
        }
    }

    /// That instruction reads a line.
    pub fn read(&mut self, block: u64, control: Control, line: Line) {
        let (counters, nearest) = self.open.get_or_insert_default();
        *counters |= control.write.map_or(0, |counter| 1 << (counter % 8));
        // DRAM is read half a line at a time.
        for half in (0..2).filter(|half| line.sectors >> (2 * half) & 3 != 0) {
            let (hash, entries) = (scramble(line.number << 1 | half), self.first_reads.len());
            let first = &mut self.first_reads[(hash >> 40) as usize % entries];
            let tag = (hash >> 24) as u16 | 1;
            if first.tag != tag {
                *first = FirstRead { tag, trip: self.trip, block: block as u32 };
            }
            if self.trip <= first.trip {
                let distance = (block as u32).wrapping_sub(first.block);
                *nearest = Some(nearest.map_or(distance, |nearest| nearest.min(distance)));
            }
        }
    }

    fn end_trip(&mut self) {
        let Some((_, nearest)) = self.open.take() else { return };
        (self.trips.count, self.trip) = (self.trips.count + 1, self.trip.saturating_add(1));
        if let Some(distance) = nearest {
            let (fresh, bin) = (&mut self.trips.fresh, (u32::BITS - distance.leading_zeros()) as usize);
            fresh.resize(fresh.len().max(bin + 1), 0);
            fresh[bin] += 1;
        }
    }

    pub fn end_warp(&mut self) {
        self.end_trip();
        self.trip = 0;
    }
}
