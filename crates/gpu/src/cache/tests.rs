//! The tag array against a list, with the built-in policy and with outside ones.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NOTE: Field = Field::first(3).then(8);

fn opened(policy: Option<Box<dyn CachePolicy>>, geometry: Geometry) -> Tags {
    let mut tags = Tags::with_policy(policy);
    tags.reset(geometry);
    tags.open();
    tags
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn tags_behave_as_a_list_in_order_of_use(
        boxed: bool,
        sets in 1..4u32,
        ways in 1..=MAX_WAYS,
        accesses in vec((1..40u64, 0..3u64, prop::bool::weighted(0.2), any::<u8>()), 0..600),
    ) {
        let geometry = Geometry { sets, ways: ways as u32 };
        let mut tags = opened(boxed.then(|| Box::new(Lru) as _), geometry);
        let (mut regions, places) = (Regions::default(), tags.places());
        // Each set's lines and their masks, from the next victim on.
        let mut lists = vec![VecDeque::<(u64, u8)>::new(); sets as usize];
        for (low, region, evict_first, masks) in accesses {
            let line = (region << 40) + low;
            let set = geometry.set_of(line);
            let list = &mut lists[set as usize];
            let found = list.iter().position(|entry| entry.0 == line);
            let leaving = found.or((list.len() == ways).then_some(0));
            let old = leaving.and_then(|position| list.remove(position));
            list.insert(leaving.filter(|_| evict_first).unwrap_or(list.len()), (line, masks));

            let known = tags.find(set, line);
            let Visit { way, outcome, victim, place } = tags.access(set, Access { evict_first, ..Access::of(line) });
            prop_assert_eq!(outcome == Outcome::Present, found.is_some());
            prop_assert_eq!(known, found.map(|_| place));
            let kept = found.and(old).map_or(0, |old| old.1);
            prop_assert_eq!((way.valid() | way.dirty() << 4, way.get(NOTE)), (kept, kept.into()));
            if let (None, Some(old)) = (found, old) {
                prop_assert_eq!((regions.line(place, victim), victim.valid() | victim.dirty() << 4), old);
            }
            regions.note(place, places, line);
            let mut way = tags.way(place);
            way.forget(WHOLE_LINE);
            way.mark(masks & 15, masks >> 4);
            way.set(NOTE, masks.into());
        }
    }
}

/// Keeps odd lines out, and names a victim that is no way.
struct Wayward;

impl CachePolicy for Wayward {
    fn bypass(&mut self, _: &Ways, access: &Access) -> bool {
        access.line % 2 == 1
    }

    fn victim(&mut self, _: &mut Ways, _: &Access) -> usize {
        7
    }

    fn insert(&mut self, _: &mut Ways, _: usize, _: &Access) {}

    fn hit(&mut self, _: &mut Ways, _: usize, _: &Access) {}
}

#[test]
fn a_bypassed_line_is_never_found_and_a_victim_is_always_a_way() {
    let mut tags = opened(Some(Box::new(Wayward)), Geometry { sets: 1, ways: 3 });
    let visits = [2, 3, 3, 4, 6, 8, 2].map(|line| {
        let mut visit = tags.access(0, Access::of(line));
        let valid = visit.way.valid();
        visit.way.mark(WHOLE_LINE, 0);
        (visit.outcome, visit.place, valid)
    });
    let (inserted, bypassed) = (|place| (Outcome::Inserted, place, 0), (Outcome::Bypassed, 4, 0));
    let present = (Outcome::Present, 0, WHOLE_LINE);
    assert_eq!(visits, [inserted(0), bypassed, bypassed, inserted(1), inserted(2), inserted(1), present]);
}
