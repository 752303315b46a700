//! The DRAM behind a slice group: channels, each with a controller that queues and reorders requests.
//!
//! A request is one line's sectors, and is scheduled whole. Its time is that of its column command; the
//! precharge and activation that it needs are placed before that, as early as their timings allowed.

mod banks;
mod channel;
mod fr_fcfs;
mod queue;
mod scheduler;
#[cfg(test)]
mod tests;
mod timing;

use std::ops::Range;

use self::channel::Channel;
pub use self::fr_fcfs::FrFcfs;
pub use self::scheduler::{DramQueue, DramRequest, DramScheduler, Queued};
use self::timing::Timing;
use super::mshr::MshrId;
use crate::model::message::KernelSlot;
use crate::model::time::Ticks;
use crate::model::upcoming::Upcoming;
use warpclock_engine::NEVER;
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryShape;
use warpclock_gpu::mechanism::Counters;

const IDLE: Ticks = Ticks::of(NEVER);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Read,
    Write,
}

/// A request in a controller.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Transfer {
    /// When it came, and then when it entered the queue that the scheduler sees.
    pub since: Ticks,
    pub row: u32,
    /// Who waits for a read.
    pub owner: Option<MshrId>,
    pub bank: u8,
    pub sectors: u8,
    pub kernel: KernelSlot,
}

/// A request that has been given the bus.
#[derive(Debug, Clone, Copy)]
pub(super) struct Issued {
    pub time: Ticks,
    pub kernel: KernelSlot,
    /// It opened its row.
    pub activated: bool,
    /// The bus was turned round for it.
    pub turned: bool,
    /// Whose wait this ends.
    pub owner: Option<MshrId>,
}

#[derive(Debug)]
pub(super) struct Dram {
    timing: Timing,
    channels: Vec<Channel>,
    issued: Vec<Issued>,
    next: Ticks,
}

impl Dram {
    /// The channels behind some pairs of slices, with new schedulers.
    pub fn new(gpu: &Gpu, shape: &MemoryShape, pairs: Range<u32>) -> Self {
        let count = shape.sides * shape.channels;
        let first = pairs.start / shape.sharers * count;
        let channels = (first..first + count).map(|number| Channel::new(gpu, number)).collect();
        Self { timing: Timing::new(gpu, shape, pairs), channels, issued: Vec::new(), next: IDLE }
    }

    /// Gives it new schedulers.
    pub fn renew(&mut self, gpu: &Gpu) {
        self.channels.iter_mut().for_each(|channel| channel.renew(gpu));
    }

    /// Follows the SM clock, in whose time its timings are kept.
    pub fn retime(&mut self, gpu: &Gpu, shape: &MemoryShape, pairs: Range<u32>) {
        self.timing = Timing::new(gpu, shape, pairs);
    }

    /// Empties the queues and closes every row, as the pause before `start` does.
    pub fn rest(&mut self, start: Ticks) {
        self.channels.iter_mut().for_each(|channel| channel.rest(start));
        self.next = IDLE;
    }

    pub fn report(&mut self, counters: &mut Counters) {
        self.channels.iter_mut().for_each(|channel| channel.report(counters));
    }

    /// From a read's column command to its data's arrival in the L2.
    #[inline(always)]
    pub fn latency(&self) -> Ticks {
        self.timing.latency
    }

    /// No request that has yet to be [taken](Dram::take) is issued before this time.
    #[inline(always)]
    pub fn next(&self) -> Ticks {
        self.next
    }

    /// Starts bringing the controllers into the host's cache.
    #[inline(always)]
    pub fn prefetch_channels(&self, upcoming: &mut Upcoming) {
        self.channels.iter().take(2).for_each(|channel| channel.prefetch(upcoming));
    }

    /// Then the banks and queues of those that are busy.
    #[inline(always)]
    pub fn prefetch_tables(&mut self, upcoming: &mut Upcoming) {
        self.channels.iter_mut().take(2).for_each(|channel| channel.prefetch_tables(upcoming));
    }

    /// The requests that have been issued and not yet taken.
    #[inline(always)]
    pub fn untaken(&self) -> usize {
        self.issued.len()
    }

    /// Takes a request, and returns when it enters its controller. Requests come in order of time.
    #[inline(always)]
    pub fn push(&mut self, channel: usize, direction: Direction, transfer: Transfer) -> Ticks {
        let channel = &mut self.channels[channel];
        let entered = channel.push(&self.timing, direction, transfer, &mut self.issued);
        self.next = self.next.min(channel.next);
        entered
    }

    /// Makes the decisions that fall before `until`, and swaps all that has been issued for an empty list.
    #[inline(always)]
    pub fn take(&mut self, until: Ticks, issued: &mut Vec<Issued>) {
        self.next = IDLE;
        for channel in &mut self.channels {
            while channel.next < until {
                channel.decide(&self.timing, &mut self.issued);
            }
            self.next = self.next.min(channel.next);
        }
        std::mem::swap(&mut self.issued, issued);
    }
}
