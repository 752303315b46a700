//! What one access by a sampled warp costs.

use super::sample::Use;
use super::warp::{Lanes, WARP, Warp};
use crate::analysis::Does;
use crate::analysis::fact::{Root, Space};
use crate::syntax::Node;

/// An input up to this size is taken to stay in the L1.
const CACHED_BYTES: i64 = 32 << 10;
/// The fullest of 32 banks, when 32 lanes choose at random.
const RANDOM_CONFLICTS: f64 = 3.5;
/// A shared atomic on a float or on 64 bits is a compare-and-swap loop. Probe: its passes through the
/// banks take 3.4 times as long, and each further lane on one address 43 cycles.
const SWAP_LOOP: (f64, f64) = (3.4, 43.0);
/// Probe: a global float atomic on a contended address, against an integer one.
const CONTENDED_FLOAT: f64 = 1.8;

/// How the lanes of one access fall.
struct Spread {
    lanes: f64,
    words: f64,
    sectors: f64,
    conflicts: f64,
}

impl Spread {
    fn of(addresses: &Lanes, mask: u32, bytes: i64, extent: Option<i64>) -> Self {
        let active = (0..WARP).filter(|lane| mask >> lane & 1 == 1);
        let (lanes, wide) = (f64::from(mask.count_ones()), (bytes as f64 / 4.0).max(1.0));
        let Some(mut known) =
            active.map(|lane| addresses[lane].map(|at| at >> 2)).collect::<Option<Vec<_>>>()
        else {
            let distinct = |unit: i64| {
                extent
                    .map(|it| (it / unit).max(1) as f64)
                    .map_or(lanes, |it| it * (1.0 - (1.0 - 1.0 / it).powf(lanes)))
            };
            return Self {
                lanes,
                words: distinct(bytes.max(1)),
                sectors: distinct(32),
                conflicts: RANDOM_CONFLICTS.min(lanes).max(wide),
            };
        };
        known.sort_unstable();
        known.dedup();
        let mut banks = [0u8; WARP];
        known.iter().for_each(|word| banks[(word & 31) as usize] += 1);
        let sectors = known.chunk_by(|left, right| left >> 3 == right >> 3).count() as f64;
        // The compiler joins neighbouring broadcasts into wide loads.
        let conflicts = if known.len() == 1 { 0.5 } else { banks.into_iter().max().map_or(1.0, f64::from) };
        Self { lanes, words: known.len() as f64, sectors, conflicts }
    }
}

impl Warp<'_> {
    /// Counts what `node` does, if anything, to shared or global memory of the type of `place`.
    pub fn access(&mut self, node: &Node, place: &Node, address: &Lanes) {
        let Some(&access) = self.context.kernel.flow.by(node).next() else { return };
        let (weight, bytes) = (self.weight, place.ty.bytes().unwrap_or(4));
        let extent = self.context.kernel.bytes(access.root, self.context.call);
        let spread = Spread::of(address, self.mask, bytes, extent);
        // Integer atomics on one address are joined within the warp.
        let repeats =
            if spread.words > 1.0 || place.ty.is_float() { spread.lanes - spread.words } else { 0.0 };
        let (slowdown, retry) = if place.ty.is_float() || bytes > 4 { SWAP_LOOP } else { (1.0, 1.0) };
        let in_shared = spread.conflicts.max(1.0) * slowdown + repeats * retry;
        let is_atomic = matches!(access.does, Does::Atomic(_));
        self.issue(1.0);
        let cached = matches!(access.root, Root::Object(_) | Root::Pointee(_))
            && extent.is_some_and(|it| it <= CACHED_BYTES);
        if access.root.space(&self.context.kernel.tree) == Space::Shared
            || (cached && access.does == Does::Read)
        {
            return self.demand().wavefronts += weight * if is_atomic { in_shared } else { spread.conflicts };
        }
        let sectors = weight * (spread.sectors + if is_atomic { repeats } else { 0.0 });
        let used =
            self.context.profile.uses.entry(node.id).or_insert(Use { phase: self.phase, ..Use::default() });
        used.warps += weight;
        used.bytes += weight * spread.lanes * bytes as f64;
        used.sectors += sectors;
        if is_atomic {
            let fixed = self.context.kernel.flow.sites[node.id]
                .address
                .as_ref()
                .is_some_and(|it| it.formula.and_then(|it| it.constant()).is_some());
            let lines = if fixed {
                1.0
            } else {
                extent.map_or(self.context.slices, |bytes| {
                    (bytes as f64 / 128.0).clamp(1.0, self.context.slices)
                })
            };
            used.atomic_load += sectors / lines
                * if place.ty.is_float() && spread.words <= 1.0 { CONTENDED_FLOAT } else { 1.0 };
            used.shared_wavefronts += weight * in_shared;
        }
        let depends = address.iter().all(Option::is_none);
        let trip =
            if access.does == Does::Read && (depends || !self.loading) { self.per_warp() } else { 0.0 };
        self.loading |= access.does == Does::Read;
        let demand = self.demand();
        demand.wavefronts += weight * (spread.sectors / 4.0).max(1.0);
        demand.trips += trip;
        *match access.does {
            Does::Read => &mut demand.read_sectors,
            Does::Write => &mut demand.written_sectors,
            Does::Atomic(_) => &mut demand.atomic_sectors,
        } += sectors;
    }
}
