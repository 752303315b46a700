//! The accesses to global memory of blocks that run ahead of their turn.
//!
//! Such blocks read memory as it was, and only note their writes. If they read nothing that an earlier
//! block or they themselves wrote, they did just what they would have done in turn.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::places::Span;
use crate::device::fault::Stop;
use crate::device::ops::Atomic;
use crate::device::registers::{Lanes, active};

/// Host bytes that have been written, and the regions that they are in.
#[derive(Default)]
pub(super) struct Written {
    regions: FxHashSet<usize>,
    /// Ends by start. No two touch.
    runs: BTreeMap<usize, usize>,
}

impl Written {
    fn insert(&mut self, mut run: Range<usize>) {
        while let Some((&start, &end)) =
            self.runs.range(..=run.end).next_back().filter(|(_, end)| **end >= run.start)
        {
            self.runs.remove(&start);
            run = run.start.min(start)..run.end.max(end);
        }
        self.runs.insert(run.start, run.end);
    }

    fn overlaps(&self, run: &Range<usize>) -> bool {
        self.runs.range(..run.end).next_back().is_some_and(|(_, &end)| end > run.start)
    }
}

#[derive(Default)]
pub(super) struct Journal {
    /// By region. They may be larger than what was read.
    reads: FxHashMap<usize, Vec<Range<usize>>>,
    /// In order, with their bytes one after another in `data`.
    writes: Vec<(Range<usize>, Option<Atomic>)>,
    data: Vec<u8>,
    /// The first `indexed` writes, which are only sorted if a read might meet them.
    written: Written,
    indexed: usize,
}

impl Journal {
    pub fn read(&mut self, region: usize, origin: usize, offsets: &Lanes, bytes: u32) -> Result<(), Stop> {
        let (least, most) = offsets
            .iter()
            .fold((u32::MAX, 0), |(least, most), &offset| (least.min(offset), most.max(offset)));
        let run = |first: u32, last: u32| origin + first as usize..origin + last as usize + bytes as usize;
        if most - least < 32 * bytes {
            return self.read_run(region, run(least, most));
        }
        // Two rows of a tile, as in a 16 x 16 block, must not claim all that lies between them.
        let middle = least.midpoint(most);
        let below =
            offsets.iter().fold(least, |end, &offset| end.max(if offset <= middle { offset } else { least }));
        let above = offsets
            .iter()
            .fold(most, |start, &offset| start.min(if offset > middle { offset } else { most }));
        self.read_run(region, run(least, below))?;
        self.read_run(region, run(above, most))
    }

    pub fn read_run(&mut self, region: usize, run: Range<usize>) -> Result<(), Stop> {
        if self.written.regions.contains(&region) {
            self.writes[self.indexed..].iter().for_each(|(run, _)| self.written.insert(run.clone()));
            self.indexed = self.writes.len();
            if self.written.overlaps(&run) {
                return Err(Stop::InOrder);
            }
        }
        let reads = self.reads.entry(region).or_default();
        match reads.last_mut() {
            Some(last) if (last.start..=last.end).contains(&run.start) => last.end = last.end.max(run.end),
            _ => reads.push(run),
        }
        Ok(())
    }

    /// Notes writes of `bytes` each, and returns the host address at which to put them one after another.
    pub fn defer(
        &mut self,
        region: usize,
        hosts: impl Iterator<Item = usize>,
        bytes: usize,
        atomic: Option<Atomic>,
    ) -> usize {
        let (start, mut total) = (self.data.len(), 0);
        self.written.regions.insert(region);
        for host in hosts {
            match self.writes[self.indexed..].last_mut() {
                Some((run, kind)) if run.end == host && *kind == atomic => run.end += bytes,
                _ => self.writes.push((host..host + bytes, atomic)),
            }
            total += bytes;
        }
        self.data.resize(start + total, 0);
        self.data.as_mut_ptr().expose_provenance() + start
    }

    /// The same for the lanes of a mask. Returns the origin and offsets to use instead.
    pub fn defer_lanes(
        &mut self,
        region: usize,
        origin: usize,
        offsets: &Lanes,
        mask: u32,
        bytes: u32,
        atomic: Option<Atomic>,
    ) -> (usize, Lanes) {
        let hosts = active(mask).map(|lane| origin + offsets[lane] as usize);
        let mut packed = [0; 32];
        (0..).zip(active(mask)).for_each(|(place, lane)| packed[lane] = place * bytes);
        (self.defer(region, hosts, bytes as usize, atomic), packed)
    }

    /// Whether any of its reads should have seen a write of one of the journals before it.
    pub fn depends_on(&self, earlier: &mut Committed) -> bool {
        self.reads.iter().any(|(region, runs)| {
            earlier.written.regions.contains(region) && {
                earlier.unsorted.drain(..).for_each(|run| earlier.written.insert(run));
                runs.iter().any(|run| earlier.written.overlaps(run))
            }
        })
    }

    /// Performs its writes, and empties it.
    ///
    /// # Safety
    /// The launch that it belongs to must still be running, and on no other thread.
    pub unsafe fn commit(&mut self, earlier: &mut Committed) {
        let Self { writes, data, written, .. } = std::mem::take(self);
        let mut data = &data[..];
        for (run, atomic) in writes {
            let own = data.split_off(..run.len()).unwrap_or_default();
            // SAFETY: the run was checked against the launch's regions, and nothing else uses them now.
            unsafe { Span::new(run.start, run.len()) }.write(own, atomic);
            earlier.unsorted.push(run);
        }
        earlier.written.regions.extend(written.regions);
    }
}

/// The writes of the journals that have been committed since others began to read.
#[derive(Default)]
pub(super) struct Committed {
    written: Written,
    unsorted: Vec<Range<usize>>,
}
