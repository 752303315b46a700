//! A level at other sizes of the GPU's description, with its real associativity and policy.
//!
//! The L1's size decides the carve-out, the resident blocks and so the order of accesses, so some SMs are
//! replayed on the other GPU. The L2's does not, and arrays of the other sizes have followed the real one.

use super::context::Context;
use super::curve::View;
use super::histogram::bin_of;
use super::l1::Setup;
use super::pass::{Machine, Pass};
use super::probe::SIZES;
use super::result::{Resized, SizePoint};
use super::summary::{NEGLIGIBLE, spared};
use warpclock_base::Result;
use warpclock_gpu::layout::l1_geometry;
use warpclock_gpu::{Gpu, resize_carveouts};

/// Sets need room to spare, so these multiples of a working set are tried in turn, until the hit rate is this
/// near a fully associative cache's.
const MARGINS: [f64; 4] = [1.0, 1.25, 1.5, 2.0];
const NEAR_ENOUGH: f64 = 0.04;
/// Sizes that are advised are multiples of this.
const STEP_KIB: u32 = 8;
/// An L1 grows by this many times the cache that is wanted, at most, since shared memory may take the rest.
const MOST_GROWTH: u32 = 4;

/// The GPU with another `l1.size_kib`, as `--set` makes it, and the KiB of cache that this leaves the kernel.
fn with_l1(context: &Context, size_kib: u32) -> Option<(Gpu, f64)> {
    let mut gpu = context.gpu.clone();
    resize_carveouts(&mut gpu.l1.carveouts_kib, gpu.l1.size_kib, size_kib);
    gpu.l1.size_kib = size_kib;
    let geometry = l1_geometry(&gpu, &gpu.occupancy(&context.kernel.launch).ok()?);
    let cache_kib = f64::from(geometry.sets * geometry.ways) * f64::from(gpu.l1.line_bytes) / 1024.0;
    Some((gpu, cache_kib))
}

impl View<'_> {
    /// The least `l1.size_kib` that leaves `cache_kib` of cache.
    fn size_for(&self, cache_kib: f64) -> Option<f64> {
        let least = (cache_kib as u32).next_multiple_of(STEP_KIB);
        let most = least.saturating_mul(MOST_GROWTH).saturating_add(self.context.gpu.l1.size_kib);
        let step = STEP_KIB.max(least.next_power_of_two() / 64);
        let leaves = |size: &u32| with_l1(self.context, *size).is_some_and(|found| found.1 >= cache_kib);
        (least..=most).step_by(step as usize).find(leaves).map(f64::from)
    }

    /// The level at a size that holds a working set of `cache_kib`, where an ideal cache has `ideal` misses.
    pub fn holding(
        &self,
        machine: &mut Machine,
        pass: &Pass,
        cache_kib: f64,
        ideal: f64,
    ) -> Result<Option<Resized>> {
        if self.number == 2 {
            let size_kib = (cache_kib / 1024.0).ceil() * 1024.0;
            return Ok(Some(self.resized(size_kib, size_kib, ideal)));
        }
        let (mut found, enough) = (None, ideal + NEAR_ENOUGH * self.sum.sectors as f64);
        for size_kib in MARGINS.into_iter().map_while(|margin| self.size_for(margin * cache_kib)) {
            found = self.l1_at(machine, pass, size_kib)?;
            if found.as_ref().is_some_and(|it| it.point.misses as f64 <= enough) {
                break;
            }
        }
        Ok(found)
    }

    fn resized(&self, size_kib: f64, cache_kib: f64, misses: f64) -> Resized {
        let sectors = self.sum.sectors as f64;
        let setting = match self.number {
            1 => format!("l1.size_kib={size_kib}"),
            _ => format!("l2.size_mib={}", size_kib / 1024.0),
        };
        Resized { size_kib, setting, point: SizePoint::new(cache_kib, misses.clamp(0.0, sectors), sectors) }
    }

    /// The L1 at another `l1.size_kib`, if a block fits.
    fn l1_at(&self, machine: &mut Machine, pass: &Pass, size_kib: f64) -> Result<Option<Resized>> {
        let Some((gpu, cache_kib)) = with_l1(self.context, size_kib as u32) else { return Ok(None) };
        let (context, mut misses) = (self.context, self.sum.missed as f64);
        // Sets lose few lines that are reused within a quarter of the smaller cache.
        let near = bin_of(self.lines().min((cache_kib / self.line_kib) as u32) / 4);
        let at_stake = self.sum.distances.within(near..usize::MAX) + self.sum.misses.associativity as f64;
        let keeps_blocks =
            gpu.occupancy(&context.kernel.launch).is_ok_and(|it| it.blocks == context.occupancy.blocks);
        if gpu != *context.gpu && (!keeps_blocks || at_stake > NEGLIGIBLE * self.sum.sectors as f64) {
            let other = Context::new(context.kernel, &gpu, context.progress)?;
            let blocks = other.occupancy.blocks;
            let spared = spared(&other, machine, pass, |setup| Setup { blocks, ..setup })?;
            misses -= self.sites.iter().map(|&(site, _)| spared[site]).sum::<f64>();
        }
        Ok(Some(self.resized(size_kib, cache_kib, misses)))
    }

    /// The level at each of [`SIZES`].
    pub fn sizes(&self, machine: &mut Machine, pass: &Pass) -> Result<Vec<Resized>> {
        let (gpu, mut sizes) = (self.context.gpu, Vec::new());
        for (times, seen) in SIZES.into_iter().zip(self.findings.sizes()).filter(|_| self.sum.sectors > 0) {
            if self.number == 1 {
                sizes.extend(self.l1_at(machine, pass, (f64::from(gpu.l1.size_kib) * times).floor())?);
            } else {
                let size_kib = gpu.l2.size_mib * 1024.0 * times;
                sizes.push(self.resized(size_kib, size_kib, self.misses_like(seen)));
            }
        }
        Ok(sizes)
    }
}
