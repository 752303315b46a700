//! A slice group's loops: over a window's requests, over the fills that DRAM has scheduled, and over the lines
//! that warm it.

use super::SliceGroup;
use super::costs::Costs;
use super::dram::Issued;
use super::l2::Demand;
use super::merger::{Answer, Leader, Merger};
use super::mshr::Waiter;
use super::order::{Key, Sorter, room};
use super::trip::Backing;
use crate::model::cause::Cause;
use crate::model::message::{LineRequest, Reply, Request, Verb};
use crate::model::time::{Stamp, Ticks};
use warpclock_engine::{Cycle, Outbox, Window};
use warpclock_gpu::address::Location;
use warpclock_gpu::cache::Access;

/// Scratch space for putting a window's requests in order.
#[derive(Debug, Default)]
pub(crate) struct Order {
    keys: Vec<Key>,
    locations: Vec<Location>,
    sorter: Sorter,
    pub(super) issued: Vec<Issued>,
}

impl SliceGroup {
    /// Finds a request's set and home, and starts bringing what it will touch into the host's cache.
    #[inline(always)]
    fn locate(&self, request: &LineRequest) -> Location {
        let (at, route) = (self.backing.map.locate(request.line()), self.routes[usize::from(request.sm)]);
        self.l2.prefetch(at, route.side);
        if request.verb.returns_data() {
            self.merger.prefetch(Merger::place(route.gpc, request.line()));
        }
        at
    }

    #[inline(always)]
    fn serve<const PLAIN: bool>(
        &mut self,
        request: &LineRequest,
        at: Location,
        made: Cycle,
        outbox: &mut Outbox<Reply>,
    ) {
        let LineRequest { token, sm, kernel, verb, .. } = *request;
        let (line, sectors, route) = (request.line(), request.sectors(), self.routes[usize::from(sm)]);
        let (sent, Costs { nearest, followers, .. }) =
            (made + Cycle::from(request.delay), self.backing.costs);
        let leader = (followers != 0 && matches!(verb, Verb::Read | Verb::ReadAhead))
            .then_some(Merger::place(route.gpc, line));
        // An answer on the last quarter of its way is past the point where another read can join it.
        let joined = match leader {
            Some(place) => self.merger.leader(place).join(line, sectors, sent + nearest / 4),
            None => None,
        };
        match joined {
            Some(Answer::Known(led)) => {
                let cause = if led.cause() == Cause::L2 as usize { Cause::L2 } else { Cause::Joined };
                let done = Stamp::new(led.time().max(sent + nearest), cause);
                return outbox.send(sm.into(), Reply::Answer { token, done, merged: true });
            }
            Some(Answer::Awaited(led)) => return self.backing.mshrs.follow(led, sm, token, sent + nearest),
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
            let waiter = Waiter { earliest: done, after, token, next: None, leader, sm, merged: false };
            Answer::Awaited(self.backing.mshrs.wait(mshr, waiter))
        } else {
            outbox.send(sm.into(), Reply::Answer { token, done, merged: false });
            Answer::Known(done)
        };
        if let Some(place) = leader {
            *self.merger.leader(place) =
                Leader::new(line, sectors, followers, answer, sent + Cycle::from(route.latency));
        }
        // The line may be another group's, so the SM passes the wish on.
        while !PLAIN && let Some((line, sectors)) = self.l2.wanted(at, route.side) {
            outbox.send(sm.into(), Reply::Prefetch { line, sectors, kernel });
        }
    }
}

/// Serves a window's requests in the order that they were made.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn serve_all<const PLAIN: bool>(
    group: &mut SliceGroup,
    window: Window,
    inbox: &[Request],
    outbox: &mut Outbox<Reply>,
    order: &mut Order,
) {
    let (keys, locations) = (room(&mut order.keys, inbox.len()), room(&mut order.locations, inbox.len()));
    let (mut latest, mut in_order) = (0, true);
    for (position, request) in inbox.iter().enumerate() {
        let request = request.for_l2();
        (keys[position], locations[position]) =
            (Key::new(request.made.into(), position), group.locate(request));
        in_order &= std::mem::replace(&mut latest, request.made) <= request.made;
    }
    let keys = if in_order { &*keys } else { order.sorter.sort(keys, (window.end - window.start) as usize) };
    // A request that finds a fill still on its way can as well wait in its MSHR, so fills are answered in batches.
    let patience = group.backing.dram.latency().min(Ticks::of(group.backing.costs.nearest * 3 / 4));
    for key in keys {
        let made = window.start + key.cycle() as Cycle;
        if group.backing.dram.next() + patience < Ticks::of(made) {
            answer_fills(group, Ticks::of(made), &mut order.issued, outbox);
        }
        group.serve::<PLAIN>(inbox[key.position()].for_l2(), locations[key.position()], made, outbox);
    }
}

/// Lets DRAM decide all that falls before `until`, and answers the requests that waited for that.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
pub(super) fn answer_fills(
    group: &mut SliceGroup,
    until: Ticks,
    issued: &mut Vec<Issued>,
    outbox: &mut Outbox<Reply>,
) {
    let SliceGroup { l2, backing, merger, ledger, .. } = group;
    backing.dram.take(until, issued);
    // What waited in a long queue has left the host's cache, so it is fetched a step at a time for all.
    for transfer in &*issued {
        backing.mshrs.entries.prefetch(transfer.owner);
        let traffic = &mut ledger.account(transfer.kernel).dram;
        traffic.row_opens += u64::from(transfer.activated);
        traffic.row_hits += u64::from(!transfer.activated);
        traffic.turnarounds += u64::from(transfer.turned);
    }
    for owner in issued.iter().filter_map(|transfer| transfer.owner) {
        let mshr = &backing.mshrs.entries[owner];
        backing.mshrs.waiters.prefetch(mshr.waiters);
        l2.prefetch_filled(mshr);
    }
    for &Issued { time, owner, .. } in &*issued {
        let Some(owner) = owner else { continue };
        let mshr = backing.mshrs.entries.take(owner);
        let filled = mshr.earliest.max(time) + mshr.latency;
        l2.scheduled(backing, owner, &mshr, filled);
        let mut next = mshr.waiters;
        while let Some(id) = next {
            let waiter = backing.mshrs.waiters.take(id);
            let done = waiter.answer(filled.cycle());
            if let Some(place) = waiter.leader {
                merger.leader(place).answered(id, done);
            }
            outbox.send(waiter.sm.into(), Reply::Answer { token: waiter.token, done, merged: waiter.merged });
            next = waiter.next;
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
