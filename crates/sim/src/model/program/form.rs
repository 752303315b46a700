//! Which accesses can take the L1's shorter ways.

use std::ops::Range;

use warpclock_gpu::cache::LineShape;
use warpclock_gpu::{Gpu, L1WritePolicy};

use super::run::{Form, Global, Head, Run, UNUSED};
use crate::model::message::Verb;

/// The ways of a plain L1. Even the smallest has room for a set of them.
pub(crate) const PLAIN_WAYS: usize = 4;

/// Whether the L1 has nothing to do for an outside mechanism, or for a key that is seldom set.
pub(super) fn has_plain_l1(Gpu { sm, l1, .. }: &Gpu) -> bool {
    [&sm.observer, &sm.translation, &l1.prefetcher].iter().all(|name| *name == "none")
        && LineShape::new(l1.line_bytes, l1.sectored) == LineShape::TRACED
        && l1.policy == "lru"
        && l1.ways as usize == PLAIN_WAYS
        && l1.write_policy == L1WritePolicy::Through
        && !(l1.perfect || l1.bypass)
}

/// Gives an access to a plain L1 the narrowest form that fits it.
pub(super) fn narrow(head: &mut Head) {
    match head {
        Head::Load(load @ Global { verb: Verb::Read | Verb::ReadAhead, local: false, .. }) => {
            load.form = if *load == load.simplified() { Form::Simple } else { Form::Plain }
        }
        Head::Write(write @ Global { verb: Verb::Write, local: false, .. }) => write.form = Form::Plain,
        _ => {}
    }
}

/// The most accesses that are previewed together.
const LONGEST_CHAIN: u8 = 16;

/// The L1s of a grid of fewer blocks stay in the host's cache.
const PREVIEWED_BLOCKS: u64 = 32;

/// Says which accesses each previews. No chain passes a place at which any stretch starts or ends.
pub(super) fn plan_previews(runs: &mut [Run], stretches: &[Range<u32>], blocks: u64) {
    if blocks >= PREVIEWED_BLOCKS {
        let mut ends = Vec::from_iter(stretches.iter().flat_map(|runs| [runs.start, runs.end]));
        ends.sort_unstable();
        ends.windows(2).for_each(|it| find_chains(&mut runs[it[0] as usize..it[1] as usize]));
    }
}

/// Finds a stretch's chains of plain accesses: those that follow each other in the warp stream, with no wait for one
/// of them between. The first of each previews them all, so that the host's cache misses overlap.
fn find_chains(stretch: &mut [Run]) {
    let mut chain: Option<(&mut u8, u8)> = None;
    for run in stretch {
        chain = chain.filter(|(length, results)| run.waits & results == 0 && **length < LONGEST_CHAIN);
        match &mut run.head {
            Head::Load(access) | Head::Write(access) if access.form != Form::General => {
                let (length, results) = chain.get_or_insert((&mut access.previews, 0));
                **length += 1;
                *results |= 1 << run.write & !(1 << UNUSED);
            }
            Head::Fixed | Head::Unit(_) | Head::Constant { .. } | Head::Shuffle | Head::Commit => {}
            _ => chain = None,
        }
    }
}
