//! Which accesses can take the L1's shorter ways.

use warpclock_gpu::cache::LineShape;
use warpclock_gpu::{Gpu, L1WritePolicy};

use super::run::{Form, Global, Head};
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
