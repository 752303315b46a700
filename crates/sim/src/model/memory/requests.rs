//! A slice group's loops: over a window's requests, over the fills that DRAM has scheduled, and over the lines
//! that warm it.

use super::SliceGroup;
use super::costs::Costs;
use super::dram::Issued;
use super::l2::Demand;
use super::merger::{Answer, Leader, Merger};
use super::order::Sorter;
use super::trip::Backing;
use super::waiters::Waiter;
use crate::model::cause::Cause;
use crate::model::message::{LineRequest, Reply, Request, Verb};
use crate::model::time::{Stamp, Ticks};
use warpclock_engine::{Cycle, Outbox, Window};
use warpclock_gpu::address::Location;
use warpclock_gpu::cache::Access;

/// The most fills that are left unanswered, once DRAM has scheduled them.
const BATCH: usize = 32;

/// Scratch space for putting a window's requests in order.
#[derive(Debug, Default)]
pub(crate) struct Order {
    sorter: Sorter,
    pub(super) issued: Vec<Issued>,
}

impl SliceGroup {
    /// Finds a request's set and home, and starts bringing what it will touch into the host's cache.
    #[inline(always)]
    fn locate<const PLAIN: bool>(&self, request: &LineRequest) -> Location {
        let (at, route) = (self.backing.map.locate(request.line()), self.routes[usize::from(request.sm)]);
        self.l2.prefetch::<PLAIN>(at, route.side);
        self.merger.prefetch(Merger::place(route.gpc, request.line()));
        at
    }

    #[inline(always)]
    fn serve<const PLAIN: bool>(
        &mut self,
        request: &LineRequest,
        verb: Verb,
        at: Location,
        made: Cycle,
        outbox: &mut Outbox<Reply>,
    ) {
        let LineRequest { token, sm, kernel, .. } = *request;
        let (line, sectors, route) = (request.line(), request.sectors(), self.routes[usize::from(sm)]);
        let (sent, Costs { nearest, followers, .. }) =
            (made + Cycle::from(request.delay), self.backing.costs);
        let is_read = matches!(verb, Verb::Read | Verb::ReadAhead);
        let mut leader = is_read.then(|| self.merger.leader(Merger::place(route.gpc, line)));
        // An answer is past the point where another read can join it once it is through the GPC's port, and on
        // the last quarter of its way.
        let port_wait = LineRequest::PORT_WAIT_UNIT * Cycle::from(request.port_wait);
        let joined = match &mut leader {
            Some(leader) => leader.join(sm, line, sectors, (sent + nearest / 4).saturating_sub(port_wait)),
            None => None,
        };
        match joined {
            Some(Answer::Known(led)) => {
                let cause = if led.cause() == Cause::L2 as usize { Cause::L2 } else { Cause::Joined };
                let done = Stamp::new(led.time().max(sent + nearest), cause);
                return outbox.send(sm.into(), Reply::Answer { token, done, merged: true });
            }
            Some(Answer::Awaited(mshr, after)) => {
                let earliest = Stamp::new(sent + nearest, Cause::Joined);
                let (waiter, fill) = (
                    Waiter { earliest, after, token, sm, merged: true },
                    self.backing.mshrs.recall(mshr.0, u32::MAX).1,
                );
                if fill.is_queued() {
                    return self.backing.mshrs.wait(mshr, waiter);
                }
                let done = waiter.answer(fill.time.cycle());
                return outbox.send(sm.into(), Reply::Answer { token, done, merged: true });
            }
            None => {}
        }
        let (write, prefetch) = (verb.sends_data(), verb == Verb::Prefetch);
        let access = Access {
            sectors,
            write,
            prefetch,
            pc: Some(request.pc()),
            sm: Some(sm.into()),
            ..Access::of(line)
        };
        let demand =
            Demand { access, verb, partial: request.partial(), kernel, side: route.side, made, sent };
        let completion = self.l2.serve::<PLAIN>(&mut self.backing, self.ledger.account(kernel), at, demand);
        let done = completion.done.at(completion.done.time() + Cycle::from(route.latency));
        let answer = if let Some((mshr, further)) = completion.queued {
            let after = route.latency.saturating_add(further.cycle() as u32);
            self.backing.mshrs.wait(mshr, Waiter { earliest: done, after, token, sm, merged: false });
            Answer::Awaited(mshr, after)
        } else {
            outbox.send(sm.into(), Reply::Answer { token, done, merged: false });
            Answer::Known(done)
        };
        if let Some(leader) = leader {
            *leader = Leader::new(sm, line, sectors, followers, answer, sent + Cycle::from(route.latency));
        }
        // The line may be another group's, so the SM passes the wish on.
        while !PLAIN && let Some((line, sectors)) = self.l2.wanted(at, route.side) {
            outbox.send(sm.into(), Reply::Prefetch { line, sectors, kernel });
        }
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
    let keys = order.sorter.sort(
        inbox,
        window.end - window.start,
        #[inline(always)]
        |request| (request.for_l2().made, group.locate::<PLAIN>(request.for_l2())),
    );
    // A request that finds a fill still on its way can as well wait in its MSHR, so fills are answered in batches.
    let patience = group.backing.dram.latency().min(Ticks::of(group.backing.costs.nearest * 3 / 4));
    for key in keys {
        let (request, at) = (inbox[key.position as usize].for_l2(), key.at);
        let made = window.start + Cycle::from(request.made);
        if group.backing.dram.next() + patience < Ticks::of(made) || group.backing.dram.untaken() > BATCH {
            answer_fills(group, Ticks::of(made), &mut order.issued, outbox);
        }
        // The usual requests are compiled once more, with their verbs as constants.
        match request.verb {
            verb @ (Verb::Read | Verb::ReadAhead) if PLAIN => {
                group.serve::<PLAIN>(request, verb, at, made, outbox)
            }
            Verb::Write if PLAIN => group.serve::<PLAIN>(request, Verb::Write, at, made, outbox),
            _ => serve_any::<PLAIN>(group, request, at, made, outbox),
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn serve_any<const PLAIN: bool>(
    group: &mut SliceGroup,
    request: &LineRequest,
    at: Location,
    made: Cycle,
    outbox: &mut Outbox<Reply>,
) {
    group.serve::<PLAIN>(request, request.verb, at, made, outbox);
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
