//! With empty caches, a launch that repeats another exactly has its result, and is not simulated again.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::application::Application;
use super::timeline::Timeline;
use warpclock_base::Result;

/// The results that are kept, without detail and with it.
const MOST_KEPT: [usize; 2] = [1 << 14, 1 << 8];

type Slot = Arc<Mutex<Option<Timeline>>>;

#[derive(Default)]
pub(super) struct Repeats {
    /// The weights that several launches have. No other launch is worth a fingerprint.
    common: FxHashSet<u64>,
    /// By fingerprint and name.
    results: Mutex<FxHashMap<(u64, String), Slot>>,
}

impl Repeats {
    pub fn new(application: &Application) -> Self {
        let launches = if application.options.cold { &application.chosen[..] } else { &[] };
        let (weights, mut seen) =
            (launches.iter().map(|&index| application.trace.weight(index)), FxHashSet::default());
        Self { common: weights.filter(|&weight| !seen.insert(weight)).collect(), ..Self::default() }
    }

    fn slot(&self, application: &Application, index: usize) -> Option<Slot> {
        let trace = Some(application.trace).filter(|trace| self.common.contains(&trace.weight(index)))?;
        let key = (trace.fingerprint(index)?, trace.launch(index).ok()?.name);
        let mut results = self.results.lock();
        let has_room = results.len() < MOST_KEPT[usize::from(application.options.detail)];
        if has_room { Some(results.entry(key).or_default().clone()) } else { results.get(&key).cloned() }
    }

    /// The timeline of a launch or of an equal one, and whether `simulate` was called for it.
    pub fn once(
        &self,
        application: &Application,
        index: usize,
        simulate: impl FnOnce() -> (Timeline, Result<()>),
    ) -> (Timeline, Result<()>, bool) {
        let slot = self.slot(application, index);
        // A replica that needs the same result waits for it here.
        let mut kept = slot.as_ref().map(|slot| slot.lock());
        if let Some(Some(timeline)) = kept.as_deref() {
            return (timeline.clone(), Ok(()), false);
        }
        let (timeline, outcome) = simulate();
        if let (Some(kept), Ok(())) = (&mut kept, &outcome) {
            **kept = Some(timeline.clone());
        }
        (timeline, outcome, true)
    }
}
