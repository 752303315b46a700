//! The accesses of a kernel that may be to flags, and which of its reads are polls.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::role::{NONE, Role, SiteRef};
use super::site::Site;
use super::waits;
use crate::{FlagStep, limits};

/// Writes to words that nothing has polled are forgotten when the log reaches this length.
const FIRST_SWEEP: usize = 1 << 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Sets the word.
    Store,
    /// Adds to it, or the like.
    Update,
    /// A branch depends on its value.
    Read,
    /// Sets it, and a branch depends on what it was.
    Swap,
}

/// One access to one word.
#[derive(Debug, Clone, Copy)]
pub(super) struct Touch {
    pub word: u64,
    pub block: u64,
    pub warp: u8,
    pub ordinal: u32,
    pub kind: Kind,
    pub site: u32,
    /// The word and the ordinal of an atomic with a result that came just before.
    pub gate: Option<(u64, u32)>,
}

impl Touch {
    pub fn reads(&self) -> bool {
        self.kind >= Kind::Read
    }
}

#[derive(Default)]
pub(super) struct FlagLog {
    touches: Vec<Touch>,
    /// How many were left by the last sweep.
    swept: usize,
    pub overflowed: bool,
    /// The sites that some warp was seen to repeat, and those that were seen in a loop, with its pcs.
    repeated: FxHashSet<u32>,
    looped: FxHashMap<u32, Range<u32>>,
}

impl FlagLog {
    pub fn repeats(&mut self, site: u32) {
        self.repeated.insert(site);
    }

    pub fn is_in_loop(&mut self, site: u32, pcs: Range<u32>) {
        self.looped.entry(site).or_insert(pcs);
    }

    pub fn add(&mut self, touch: Touch) {
        if self.touches.len() >= FIRST_SWEEP.max(2 * self.swept) {
            let is_poll = |site| self.repeated.contains(site) || self.looped.contains_key(site);
            let polls = self.touches.iter().filter(|touch| touch.reads() && is_poll(&touch.site));
            let words =
                FxHashSet::from_iter(polls.flat_map(|it| [it.word, it.gate.map_or(it.word, |gate| gate.0)]));
            self.touches.retain(|touch| words.contains(&touch.word));
            self.swept = self.touches.len();
            if self.swept > limits::FLAG_ACCESSES {
                (self.touches, self.overflowed) = (Vec::new(), true);
            }
        }
        if !self.overflowed {
            self.touches.push(touch);
        }
    }

    /// Whether a loop reads the same address in each round, as far as its code tells. One that follows
    /// pointers or scans an array does not.
    fn stays(poll: &SiteRef, pcs: &Range<u32>, code: &[SiteRef]) -> bool {
        let start = code.partition_point(|site| site.pc < pcs.start);
        let mut body = code[start..].iter().take_while(|site| site.pc < pcs.end);
        let computes = |site: &SiteRef| site.sources != [NONE; 4] && site.role != Role::Compare;
        poll.sources[0] == NONE || !body.any(|site| site.destination == poll.sources[0] && computes(site))
    }

    /// The steps of all warps, in order.
    pub fn finish(mut self, sites: &[Arc<Site>]) -> Vec<FlagStep> {
        if !self.looped.is_empty() {
            let by_number = Vec::from_iter((0..).zip(sites).map(|(number, site)| SiteRef::new(number, site)));
            let mut code = by_number.clone();
            code.sort_unstable_by_key(|site| site.pc);
            let polls =
                self.looped.iter().filter(|(site, pcs)| Self::stays(&by_number[**site as usize], pcs, &code));
            self.repeated.extend(polls.map(|(site, _)| site));
        }
        if self.repeated.is_empty() {
            return Vec::new();
        }
        self.touches.retain_mut(|touch| {
            let is_poll = self.repeated.contains(&touch.site);
            if touch.kind == Kind::Swap && !is_poll {
                touch.kind = Kind::Store;
            }
            touch.kind != Kind::Read || is_poll
        });
        waits::infer(self.touches)
    }
}
