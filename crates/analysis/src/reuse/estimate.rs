//! From samples to totals. Each site's hits and its misses are scaled apart, each to its own count,
//! so a sample decides only how they divide.

use super::context::{Context, Tally, add_tallies};
use super::histogram::{Histogram, edge};
use super::pass::Pass;
use super::probe::Sample;
use super::program::Effect;
use super::result::{Misses, Reads};
use warpclock_trace::isa::{Caching, Transfer};

/// One site's reads at one level.
#[derive(Debug, Clone, Default)]
pub(super) struct Estimate {
    pub sectors: u64,
    pub missed: u64,
    pub misses: Misses,
    pub distances: Histogram,
}

/// `count` times `part` over `whole`, rounded; 0 without a whole.
pub(super) fn scaled(count: u64, part: f64, whole: f64) -> u64 {
    if whole > 0.0 { (count as f64 * part / whole).round() as u64 } else { 0 }
}

impl Estimate {
    /// Where a site has no sample of its own, that of all sites stands in.
    fn new(tally: Tally, own: &Sample, all: &Sample) -> Self {
        let mut distances = Histogram::default();
        let hits = (tally.sectors - tally.missed) as f64;
        match [own, all].into_iter().find(|sample| sample.hit.total() > 0.0) {
            _ if hits == 0.0 => {}
            Some(sample) => distances.add(&sample.hit, hits / sample.hit.total()),
            None => distances.record(0, hits),
        }
        let mut misses = Misses { latency: tally.pending, ..Misses::default() };
        match [own, all].into_iter().find(|sample| sample.missed.total() > 0.0) {
            _ if tally.missed == 0 => {}
            Some(Sample { missed, sector, conflict, .. }) => {
                distances.add(missed, tally.missed as f64 / missed.total());
                let share = |part: f64| scaled(tally.missed, part, missed.total());
                let (first, not_capacity) = (share(missed.never), share(missed.never + *conflict as f64));
                misses.sector = share(*sector as f64);
                misses.compulsory = first - misses.sector;
                misses.associativity = not_capacity - first;
                misses.capacity = tally.missed - not_capacity;
            }
            None => (misses.compulsory, distances.never) = (tally.missed, tally.missed as f64),
        }
        Self { sectors: tally.sectors, missed: tally.missed, misses, distances }
    }

    pub fn add(&mut self, other: &Self) {
        self.sectors += other.sectors;
        self.missed += other.missed;
        self.misses += other.misses;
        self.distances.add(&other.distances, 1.0);
    }

    /// The misses of sectors that had been in the cache.
    pub fn evicted(&self) -> u64 {
        self.misses.capacity + self.misses.associativity
    }

    /// Puts up to `sectors` of the evicted ones down to the miss queue.
    pub fn blame_queue(&mut self, sectors: u64) {
        let sectors = sectors.min(self.evicted());
        let capacity = scaled(sectors, self.misses.capacity as f64, self.evicted() as f64);
        self.misses.capacity -= capacity;
        self.misses.associativity -= sectors - capacity;
        self.misses.miss_queue = sectors;
    }

    /// The public form, where a line of distance stands for `line_kib`.
    pub fn reads(&self, line_kib: f64) -> Reads {
        let mut distances: Vec<(u64, u64)> = Vec::new();
        let (mut sum, mut given) = (0.0, 0);
        for (bin, count) in self.distances.bins.iter().enumerate() {
            sum += count;
            let sectors = (sum + 0.5) as u64 - given;
            given += sectors;
            let kib = (((edge(bin) + 1) as f64 * line_kib).ceil() as u64).next_power_of_two();
            match distances.last_mut() {
                Some(last) if last.0 == kib => last.1 += sectors,
                _ if sectors > 0 => distances.push((kib, sectors)),
                _ => {}
            }
        }
        Reads { sectors: self.sectors, hits: self.sectors - self.missed, misses: self.misses, distances }
    }
}

fn pooled(samples: &[Sample]) -> Sample {
    let mut all = Sample::default();
    samples.iter().for_each(|sample| all.add(sample));
    all
}

/// Each site's reads in the L1; none for a site that does not load.
pub(super) fn l1(context: &Context, pass: &Pass) -> Vec<Estimate> {
    let all = pooled(&pass.findings.samples);
    let sites = context.program.sites.iter().zip(&pass.l1).zip(&pass.findings.samples);
    let estimate = |((site, &tally), sample): ((&super::program::Site, &Tally), _)| match site.effect {
        Effect::Load(Caching::Bypass) => Estimate {
            sectors: tally.sectors,
            missed: tally.sectors,
            misses: Misses { bypass: tally.sectors, ..Misses::default() },
            distances: Histogram { never: tally.sectors as f64, ..Histogram::default() },
        },
        Effect::Load(_) => Estimate::new(tally, sample, &all),
        _ => Estimate::default(),
    };
    sites.map(estimate).collect()
}

/// Each site's reads in the L2, and all the sectors that the SMs asked for.
pub(super) fn l2(context: &Context, pass: &Pass) -> (Vec<Estimate>, u64) {
    let all = pooled(&pass.l2.findings.samples);
    let mut sum = [Tally::default()];
    pass.l2.tallies.chunks(1).for_each(|tally| add_tallies(&mut sum, tally));
    let mut asked = 0;
    let estimate = |site: usize| {
        if context.program.sites[site].effect == Effect::Bulk(Transfer::Prefetch) {
            return Estimate::default();
        }
        let sent = pass.l1[site].fetched();
        asked += sent;
        // With no sample at all, everything is a miss.
        let unknown = Tally { sectors: 1, missed: 1, ..Tally::default() };
        let seen =
            [pass.l2.tallies[site], sum[0]].into_iter().find(|seen| seen.sectors > 0).unwrap_or(unknown);
        let share = |part: u64| scaled(sent, part as f64, seen.sectors as f64);
        let missed = share(seen.missed);
        let (sectors, pending) =
            (share(seen.sectors - seen.held), share(seen.missed + seen.pending) - missed);
        let tally = Tally { sectors, missed, pending, ..Tally::default() };
        Estimate::new(tally, &pass.l2.findings.samples[site], &all)
    };
    ((0..context.sites()).map(estimate).collect(), asked)
}
