//! `lru`: the line that was used longest ago leaves. A line that is marked evict-first gains no rank.

use super::{Access, CachePolicy, Ways};

/// Least recently used. A way's state is its rank: 0 is the next victim. While a set has vacant
/// ways, only they have that rank.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lru;

#[inline(always)]
fn top(ways: &Ways) -> u8 {
    ways.count() as u8 - 1
}

/// For a victim that another policy has chosen. Beside the usual case, it would keep the compiler from using vectors.
#[cold]
#[inline(never)]
fn promote_apart(mut ways: Ways, way: usize) {
    ways.promote(way, top(&ways));
}

impl CachePolicy for Lru {
    #[inline(always)]
    fn victim(&mut self, ways: &mut Ways, _: &Access) -> usize {
        ways.find(0).unwrap_or(0)
    }

    #[inline(always)]
    fn insert(&mut self, ways: &mut Ways, way: usize, access: &Access) {
        if !access.evict_first || ways.is_vacant(way) {
            // The host can rank the others before it has found the victim, whose state it can guess.
            match ways.state(way) {
                0 => ways.promote_from(way, 0, top(ways)),
                _ => promote_apart(ways.reborrow(), way),
            }
        }
    }

    #[inline(always)]
    fn hit(&mut self, ways: &mut Ways, way: usize, access: &Access) {
        if !access.evict_first {
            ways.promote(way, top(ways));
        }
    }
}
