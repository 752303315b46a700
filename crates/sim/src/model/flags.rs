//! The flags in global memory that kernels poll, as the L2 sees them, and the end of waits that nothing
//! else can end.
//!
//! A flag has no value here, only a count of its signals. The accesses themselves go to the L2 like any
//! others; this decides when a poll's last round would have returned.

use std::collections::VecDeque;

use warpclock_engine::{Cycle, Outbox, Window};
use warpclock_trace::FlagAction;

use super::message::{FlagRequest, KernelSlot, Reply, Request};

#[derive(Debug, Default)]
struct Flag {
    signals: u32,
    is_held: bool,
    /// When the last write to it was issued.
    written: Cycle,
    /// Each with its time of issue. Polls are in the order of the signals that they need.
    waiters: VecDeque<(FlagRequest, Cycle)>,
}

#[derive(Debug, Default)]
pub(crate) struct Flags {
    /// By kernel slot, and then by number.
    kernels: Vec<Vec<Flag>>,
    /// In the next window, all polls give up; or else a wait in each block of these SMs does.
    expiring: Option<Vec<u16>>,
    /// Scratch space.
    requests: Vec<FlagRequest>,
}

fn needed(request: &FlagRequest) -> u32 {
    if let FlagAction::Await(signals) = request.action { signals } else { 0 }
}

/// Lets a poll return, no sooner than it would have with nothing to wait for.
fn answer((request, issued): (FlagRequest, Cycle), time: Cycle, timed_out: bool, outbox: &mut Outbox<Reply>) {
    let time = time.max(issued + Cycle::from(request.round_trip));
    outbox.send(request.sm.into(), Reply::Flag { warp: request.warp, time, timed_out });
}

impl Flag {
    fn take(&mut self, request: FlagRequest, issued: Cycle, outbox: &mut Outbox<Reply>) {
        match request.action {
            FlagAction::Signal => (self.signals, self.written) = (self.signals + 1, self.written.max(issued)),
            FlagAction::Release => (self.is_held, self.written) = (false, self.written.max(issued)),
            FlagAction::Await(_) if needed(&request) < self.signals => {
                answer((request, issued), 0, false, outbox)
            }
            FlagAction::Await(_) | FlagAction::Acquire => {
                let place = self.waiters.partition_point(|(other, _)| needed(other) <= needed(&request));
                self.waiters.insert(place, (request, issued));
            }
        }
        while let Some(&waiter @ (poll, _)) = self.waiters.front()
            && !self.is_held
            && needed(&poll) <= self.signals
        {
            self.waiters.pop_front();
            self.is_held = matches!(poll.action, FlagAction::Acquire);
            // The write takes half a trip to the L2, the next poll comes half a trip later on average, and
            // its answer takes half a trip back.
            let seen =
                if self.written == 0 { 0 } else { self.written + 3 * Cycle::from(poll.round_trip) / 2 };
            answer(waiter, seen, false, outbox);
        }
    }
}

impl Flags {
    /// Forgets the flags of the kernel that had this slot.
    pub fn admit(&mut self, kernel: KernelSlot) {
        self.kernels.get_mut(usize::from(kernel)).into_iter().for_each(Vec::clear);
    }

    /// To be called when nothing can move. `sms` have waits on mbarriers that may time out. Returns whether
    /// anything will move in the next window.
    pub fn time_out(&mut self, sms: Vec<u16>) -> bool {
        // What a poll waits for is a guess, so polls give up first.
        let is_polled = self.kernels.iter().flatten().any(|flag| !flag.waiters.is_empty());
        self.expiring = if is_polled { Some(Vec::new()) } else { Some(sms).filter(|sms| !sms.is_empty()) };
        self.expiring.is_some()
    }

    #[inline]
    pub fn advance(&mut self, window: Window, inbox: &[Request], outbox: &mut Outbox<Reply>) {
        if let Some(sms) = self.expiring.take() {
            sms.into_iter().for_each(|sm| outbox.send(sm.into(), Reply::TimeOut));
            for flag in self.kernels.iter_mut().flatten() {
                // A lock passes to one warp only.
                let count = if flag.is_held { flag.waiters.len().min(1) } else { flag.waiters.len() };
                flag.waiters.drain(..count).for_each(|waiter| answer(waiter, window.end, true, outbox));
            }
        }
        let requests =
            inbox.iter().filter_map(|request| if let Request::Flag(it) = request { Some(*it) } else { None });
        self.requests.extend(requests);
        self.requests.sort_by_key(|request| request.delay);
        for request in self.requests.drain(..) {
            let (kernel, flag) = (usize::from(request.kernel), request.flag as usize);
            self.kernels.resize_with(self.kernels.len().max(kernel + 1), Vec::new);
            let flags = &mut self.kernels[kernel];
            flags.resize_with(flags.len().max(flag + 1), Flag::default);
            flags[flag].take(request, window.start + Cycle::from(request.delay), outbox);
        }
    }
}
