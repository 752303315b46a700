//! What an instruction can reach besides registers.

use warpclock_trace::build::{Header, Known, Recorder};

use super::cluster::{Block, Commons};
use super::journal::Journal;
use super::kernel::Kernel;
use crate::device::address::Addresses;
use crate::device::fault::Stop;
use crate::device::memory::Buffer;
use crate::device::registers::{Lanes, Registers, first, has};

/// What a run of clusters leaves behind.
pub(in crate::device) struct Log {
    pub(super) recorder: Option<Recorder>,
    /// While they run ahead of their turn, their accesses to global memory.
    pub(super) journal: Option<Journal>,
    pub(super) instructions: u64,
    /// How many of them have gone to the builder.
    pub(super) drained: u64,
    pub read_timer: bool,
}

impl Log {
    pub(super) fn new(header: Option<&Header>, journal: Option<Journal>) -> Self {
        Self { recorder: header.map(Recorder::new), journal, instructions: 0, drained: 0, read_timer: false }
    }
}

/// A warp's state apart from its registers and paths.
#[derive(Default)]
pub(in crate::device) struct Private {
    /// Its place in its block.
    pub number: u32,
    /// What its timers read: one for each instruction, and the nanoseconds that it has slept.
    pub clock: u64,
    /// Its threads' stacks, from their first use on.
    pub(super) local: Option<Buffer>,
    /// A digest of what each of its last loads and atomics saw, by pc.
    pub(super) polls: [u64; 16],
    /// Since its last backward branch, it saw again what it had seen before.
    pub(super) polled: bool,
    /// Since then, it offered to let its other lanes run.
    pub(super) yielded: bool,
}

pub(in crate::device) struct Context<'a> {
    pub registers: &'a mut Registers,
    pub private: &'a mut Private,
    pub commons: &'a mut Commons,
    /// Its block's place in the cluster.
    pub rank: usize,
    pub kernel: &'a Kernel<'a>,
    pub log: &'a mut Log,
    /// The number of the instruction, and its name in the trace until it has been recorded.
    pub(super) index: usize,
    pub(super) site: Option<&'a Known>,
}

impl Context<'_> {
    pub fn block(&self) -> &Block {
        &self.commons.blocks[self.rank]
    }

    pub fn block_mut(&mut self) -> &mut Block {
        &mut self.commons.blocks[self.rank]
    }

    pub fn thread_index(&self, lane: usize) -> [u32; 3] {
        self.kernel.thread_indices[self.private.number as usize].map(|axis| axis[lane])
    }

    /// Records the instruction, unless that has been done or there is no trace.
    #[inline(always)]
    pub fn record(&mut self, write: impl FnOnce(&mut Recorder, &Known)) {
        if let Some(site) = self.site.take()
            && let Some(recorder) = &mut self.log.recorder
        {
            write(recorder, site);
        }
    }

    /// Refuses to go on if earlier blocks may not have finished.
    pub fn in_order(&self) -> Result<(), Stop> {
        if self.log.journal.is_some() { Err(Stop::InOrder) } else { Ok(()) }
    }

    /// Whether a wait that may time out should go on waiting.
    pub fn is_patient(&self) -> bool {
        !self.commons.impatient
    }

    /// Notes what a load or atomic saw. If it is what it saw last time, the warp is waiting for another.
    /// This only decides who runs next, so a digest is enough.
    #[inline(always)]
    pub fn note_poll(&mut self, mask: u32, addresses: &Addresses, values: &Lanes) {
        let seen =
            (0..32).fold(mask, |sum, lane| sum.wrapping_add(if has(mask, lane) { values[lane] } else { 0 }));
        let digest = (addresses.at(first(mask)) ^ u64::from(seen) << 32)
            .wrapping_add(self.index as u64 * 0x9e37_79b9_7f4b);
        self.private.polled |= std::mem::replace(&mut self.private.polls[self.index % 16], digest) == digest;
    }

    pub fn sleep(&mut self, nanoseconds: u32) {
        self.private.clock += u64::from(nanoseconds);
        self.private.yielded = true;
        self.commons.slept = self.commons.slept.max(nanoseconds);
    }
}
