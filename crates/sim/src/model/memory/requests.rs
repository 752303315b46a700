//! A slice group's loops: over a window's requests, over the fills that DRAM has scheduled, and over the lines
//! that warm it.

use super::SliceGroup;
use super::dram::Issued;
use super::l2::Demand;
use super::merger::{Answer, Leader, Merger};
use super::order::Sorter;
use super::trip::Backing;
use super::waiters::Waiter;
use crate::model::cause::Cause;
use crate::model::message::{LineRequest, Reply, Request, Verb};
use crate::model::time::{Stamp, Ticks};
use crate::model::upcoming::Upcoming;
use warpclock_engine::{Cycle, Outbox, Window};
use warpclock_gpu::address::Location;
use warpclock_gpu::cache::Access;

/// The most fills that are left unanswered, once DRAM has scheduled them.
const BATCH: usize = 32;

/// The scratch space of a thread's slice groups.
#[derive(Debug, Default)]
pub(crate) struct Order {
    sorter: Sorter<Located>,
    pub(super) issued: Vec<Issued>,
    pub upcoming: Upcoming,
}

/// A request with its line's [`Location`], and its place among the [`Merger`]'s leaders.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C, align(32))]
struct Located {
    request: LineRequest,
    home: u8,
    set: u32,
    pair: u16,
    leader: u16,
}

impl SliceGroup {
    /// Finds a request's places, and starts bringing them into the host's cache.
    #[inline(always)]
    fn locate<const PLAIN: bool>(&self, request: &LineRequest, located: &mut Located) {
        located.request = *request;
        let (line, route) = (request.line(), self.routes[usize::from(request.sm)]);
        let (at, leader) = (self.backing.map.locate(line), Merger::place(route.gpc, line));
        self.l2.prefetch::<PLAIN>(at, route.side);
        self.merger.prefetch(leader);
        (located.home, located.set, located.pair, located.leader) = (at.home, at.set, at.pair, leader);
    }

    /// A request's fields are read where they are needed. Held from the start, they would not fit the host's registers.
    #[inline(always)]
    fn serve<const PLAIN: bool>(
        &mut self,
        located: &Located,
        verb: Verb,
        made: Cycle,
        outbox: &mut Outbox<Reply>,
    ) {
        let (request, is_read) = (&located.request, matches!(verb, Verb::Read | Verb::ReadAhead));
        let sent = made + Cycle::from(request.delay);
        if is_read && self.join(located, sent, outbox) {
            return;
        }
        let route = &self.routes[usize::from(request.sm)];
        let access = Access {
            sectors: request.sectors(),
            write: verb.sends_data(),
            prefetch: verb == Verb::Prefetch,
            pc: Some(request.pc()),
            sm: Some(request.sm.into()),
            ..Access::of(request.line())
        };
        let (at, kernel) =
            (Location { pair: located.pair, home: located.home, set: located.set }, request.kernel);
        let demand =
            Demand { access, verb, partial: request.partial(), kernel, side: route.side, made, sent };
        let completion = self.l2.serve::<PLAIN>(&mut self.backing, self.ledger.account(kernel), at, demand);
        let (LineRequest { token, sm, .. }, latency) = (*request, route.latency);
        let done = completion.done.after(latency.into());
        let answer = if let Some((mshr, further)) = completion.queued {
            let after = latency.saturating_add(further.cycle() as u32);
            self.backing.mshrs.wait(mshr, Waiter { earliest: done, after, token, sm, merged: false });
            Answer::Awaited(mshr, after)
        } else {
            outbox.send(sm.into(), Reply::Answer { token, done, merged: false });
            Answer::Known(done)
        };
        if is_read {
            *self.merger.leader(located.leader) =
                Leader::new(request, self.backing.costs.followers, answer, sent + Cycle::from(latency));
        }
        // The line may be another group's, so the SM passes the wish on.
        while !PLAIN && let Some((line, sectors)) = self.l2.wanted(at, route.side) {
            outbox.send(sm.into(), Reply::Prefetch { line, sectors, kernel });
        }
    }

    /// Lets a read that leaves its SM at `sent` ride on another SM's answer, and says whether it could.
    #[inline(always)]
    fn join(
        &mut self,
        Located { request, leader, .. }: &Located,
        sent: Cycle,
        outbox: &mut Outbox<Reply>,
    ) -> bool {
        let Backing { costs, mshrs, .. } = &mut self.backing;
        // An answer is past the point where another read can join it once it is through the GPC's port, and on
        // the last quarter of its way.
        let by = || {
            (sent + costs.nearest / 4)
                .saturating_sub(LineRequest::PORT_WAIT_UNIT * Cycle::from(request.port_wait))
        };
        let Some(answer) = self.merger.leader(*leader).join(request, by) else { return false };
        let (LineRequest { token, sm, .. }, earliest) = (*request, sent + costs.nearest);
        let done = match answer {
            Answer::Known(led) => {
                let cause = if led.cause() == Cause::L2 as usize { Cause::L2 } else { Cause::Joined };
                Stamp::new(led.time().max(earliest), cause)
            }
            Answer::Awaited(mshr, after) => {
                let earliest = Stamp::new(earliest, Cause::Joined);
                let (waiter, (_, fill)) =
                    (Waiter { earliest, after, token, sm, merged: true }, mshrs.recall(mshr.0, u32::MAX));
                if fill.is_queued() {
                    mshrs.wait(mshr, waiter);
                    return true;
                }
                waiter.answer(fill.time.cycle())
            }
        };
        outbox.send(sm.into(), Reply::Answer { token, done, merged: true });
        true
    }
}

/// Serves a window's requests in the order that they were made, as [`Sorter`] finds it.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn serve_all<const PLAIN: bool>(
    group: &mut SliceGroup,
    window: Window,
    inbox: &[Request],
    outbox: &mut Outbox<Reply>,
    order: &mut Order,
) {
    // A request that finds a fill still on its way can as well wait in its MSHR, so fills are answered in batches.
    let patience = group.backing.dram.latency().min(Ticks::of(group.backing.costs.nearest * 3 / 4));
    for located in sort::<PLAIN>(group, window.end - window.start, inbox, &mut order.sorter) {
        order.upcoming.occasion();
        let made = window.start + Cycle::from(located.request.made);
        if group.backing.dram.next() + patience < Ticks::of(made) || group.backing.dram.untaken() > BATCH {
            answer_fills(group, Ticks::of(made), &mut order.issued, outbox);
        }
        // The usual requests are compiled once more, with their verbs as constants.
        match located.request.verb {
            verb @ (Verb::Read | Verb::ReadAhead) if PLAIN => {
                group.serve::<PLAIN>(located, verb, made, outbox)
            }
            Verb::Write if PLAIN => group.serve::<PLAIN>(located, Verb::Write, made, outbox),
            _ => serve_any::<PLAIN>(group, located, made, outbox),
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn sort<'a, const PLAIN: bool>(
    group: &SliceGroup,
    length: Cycle,
    inbox: &[Request],
    sorter: &'a mut Sorter<Located>,
) -> &'a [Located] {
    sorter.sort(
        inbox,
        (|request: &Request| request.for_l2().made, length),
        #[inline(always)]
        |request, located| group.locate::<PLAIN>(request.for_l2(), located),
    )
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn serve_any<const PLAIN: bool>(
    group: &mut SliceGroup,
    located: &Located,
    made: Cycle,
    outbox: &mut Outbox<Reply>,
) {
    group.serve::<PLAIN>(located, located.request.verb, made, outbox);
}

/// Lets DRAM decide all that falls before `until`, and answers the requests that waited for that.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
pub(super) fn answer_fills(
    group: &mut SliceGroup,
    until: Ticks,
    issued: &mut Vec<Issued>,
    outbox: &mut Outbox<Reply>,
) {
    let SliceGroup { backing: Backing { dram, mshrs, costs, .. }, ledger, .. } = group;
    dram.take(until, issued);
    for transfer in &*issued {
        mshrs.prefetch(transfer.owner.unwrap_or_default());
    }
    for &Issued { time, kernel, activated, turned, owner } in &*issued {
        let traffic = &mut ledger.account(kernel).dram;
        traffic.row_opens += u64::from(activated);
        traffic.row_hits += u64::from(!activated);
        traffic.turnarounds += u64::from(turned);
        if let Some(owner) = owner {
            mshrs.schedule(
                owner,
                time + dram.latency(),
                costs.crossing,
                #[inline(always)]
                |Waiter { sm, token, merged, .. }, done| {
                    outbox.send(sm.into(), Reply::Answer { token, done, merged })
                },
            );
        }
    }
    issued.clear();
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn take_in(group: &mut SliceGroup) {
    group.l2.open();
    let Backing { map, costs, .. } = &group.backing;
    for warmed in std::mem::take(&mut group.warmed) {
        group.l2.take_in(map.locate(warmed.line), warmed, !costs.write_through);
    }
}

/// Starts bringing the places of some requests into the host's cache.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn preview(group: &SliceGroup, inbox: &[Request]) {
    for request in inbox {
        group.locate::<false>(request.for_l2(), &mut Located::default());
    }
}
