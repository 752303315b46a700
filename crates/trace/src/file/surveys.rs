//! The surveys of a file of version 1, which stores none.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Kernel, LaunchFootprint, Summary, Survey};
use warpclock_base::Result;

/// The latest footprints are kept, up to this many pages and ranges in all.
const KEPT_PARTS: usize = 1 << 19;

#[derive(Default)]
struct Kept {
    summaries: FxHashMap<usize, Summary>,
    footprints: FxHashMap<usize, Arc<LaunchFootprint>>,
    /// Those launches, oldest first, each with its parts; and the sum of those.
    order: VecDeque<(usize, usize)>,
    parts: usize,
}

#[derive(Default)]
pub(super) struct Surveys(Mutex<Kept>);

impl Surveys {
    pub fn summary(&self, index: usize, read: impl FnOnce() -> Result<Kernel>) -> Result<Summary> {
        let known = self.0.lock().summaries.get(&index).copied();
        known.map_or_else(|| Ok(self.add(index, &read()?)?.0), Ok)
    }

    pub fn footprint(
        &self,
        index: usize,
        read: impl FnOnce() -> Result<Kernel>,
    ) -> Result<Arc<LaunchFootprint>> {
        let known = self.0.lock().footprints.get(&index).cloned();
        known.map_or_else(|| Ok(self.add(index, &read()?)?.1), Ok)
    }

    fn add(&self, index: usize, kernel: &Kernel) -> Result<(Summary, Arc<LaunchFootprint>)> {
        let Survey { summary, footprint, .. } = Survey::of(kernel)?;
        let parts = 1 + footprint.pages.len() + footprint.reads.len() + footprint.writes.len();
        let (footprint, mut kept) = (Arc::new(footprint), self.0.lock());
        kept.parts += parts;
        while kept.parts > KEPT_PARTS
            && let Some((oldest, parts)) = kept.order.pop_front()
        {
            kept.footprints.remove(&oldest);
            kept.parts -= parts;
        }
        kept.order.push_back((index, parts));
        kept.summaries.insert(index, summary);
        kept.footprints.insert(index, footprint.clone());
        Ok((summary, footprint))
    }
}
