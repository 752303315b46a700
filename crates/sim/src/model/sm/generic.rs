//! Accesses whose space is decided per lane, and with them distributed shared memory.

use super::issue::Issue;
use super::lsu::{Passage, Path};
use super::{Core, Step};
use crate::model::coarse::{cycles, ticks};
use crate::model::message::{RemoteRequest, Verb};
use crate::model::program::Load;
use warpclock_engine::Cycle;
use warpclock_trace::isa::Caching;
use warpclock_trace::stream::part;

impl Core {
    /// An access whose lanes may each go to any space.
    #[inline(never)]
    pub(super) fn generic(&mut self, step: &mut Step, issue: Issue, verb: Verb, caching: Caching) -> Cycle {
        let (parts, mut time) = (self.warps[issue.warp].stream.byte(), issue.time);
        for (_, local) in
            [(part::GLOBAL, false), (part::LOCAL, true)].into_iter().filter(|(part, _)| parts & part != 0)
        {
            let issue = Issue { time, ..issue };
            time = if verb.sends_data() {
                self.write(step, issue, local, verb)
            } else {
                self.load(step, issue, local, Load { verb, caching, copy: false })
            };
        }
        if parts & part::SHARED != 0 {
            // It is the tag stage that finds the address to be shared.
            let (wavefronts, l1) = (self.warps[issue.warp].stream.byte(), &step.job.gpu.l1);
            let detour = Cycle::from(l1.latency.saturating_sub(l1.shared_latency));
            time = self.shared(step, Issue { time: time + detour, ..issue }, wavefronts) - detour;
        }
        if parts & part::REMOTE != 0 {
            time = self.remote(step, Issue { time, ..issue }, verb);
        }
        time
    }

    /// The part of an access that goes to other blocks' shared memory.
    fn remote(&mut self, step: &mut Step, issue: Issue, verb: Verb) -> Cycle {
        let turn = self.l1.tags.reserve(ticks(issue.now), ticks(1));
        let (time, start) = self.enqueue(step, issue, Path::Global, turn);
        let (passage, mut room) = (Passage { time, start, passes: 1, first_token: self.uplink.tokens() }, 0);
        for _ in 0..self.warps[issue.warp].stream.byte() {
            let operand = self.warps[issue.warp].stream.remote();
            let peers = &self.blocks[step.job.slot_of(issue.warp)].peers;
            let Some(peer) = peers.get(usize::from(operand.rank)) else { continue };
            let pieces = operand.sectors.max(operand.wavefronts);
            let request = RemoteRequest {
                token: 0,
                kernel: 0,
                made: 0,
                delay: 0,
                sm: self.address.sm,
                to: peer.sm(),
                verb,
                pieces,
            };
            let (token, free) =
                self.uplink.send_remote(step, self.address.gpc, request, issue.now, ticks(start));
            if verb.returns_data() {
                self.uplink.depend(token);
            }
            room = room.max(free);
        }
        self.l1.tags.free = self.l1.tags.free.max(room);
        self.finish_write(step, issue, passage, start.max(cycles(room)));
        time
    }
}
