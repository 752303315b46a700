//! A level's sum over its sites: the curves over size and associativity, and the knees.

use std::ops::Range;

use super::context::Context;
use super::estimate::Estimate;
use super::histogram::{Histogram, OCTAVE, edge};
use super::pass::{Machine, Pass};
use super::probe::{Comparison, Findings, WAYS};
use super::result::{Curve, Knee, Level, Location, SizePoint, WaysPoint};
use warpclock_base::Result;
use warpclock_gpu::cache::Geometry;
use warpclock_trace::stream::LINE_BYTES;

/// A fall within one doubling of the size is a knee if it is this share of the sectors.
const KNEE_SHARE: f64 = 0.04;
/// A knee lies where this much of its fall is done.
const KNEE_DONE: f64 = 0.95;
const MAX_KNEES: usize = 3;
/// A knee below this share of the cache is held with ease, and gets no setting.
const LEAST_SETTING: f64 = 0.5;

/// One level, as the reports see it.
pub(super) struct View<'a> {
    pub context: &'a Context<'a>,
    /// 1 or 2.
    pub number: u8,
    /// Each site's reads, with those that count towards the level.
    pub sites: Vec<(usize, &'a Estimate)>,
    pub sum: Estimate,
    pub findings: &'a Findings,
    /// The shape of one array.
    pub geometry: Geometry,
    /// The size that one line of an array stands for.
    pub line_kib: f64,
}

impl<'a> View<'a> {
    pub fn new(context: &'a Context, number: u8, estimates: &'a [Estimate], findings: &'a Findings) -> Self {
        let counts = |site: usize| number == 2 || context.program.sites[site].is_global_load();
        let sites: Vec<_> = estimates.iter().enumerate().filter(|(site, _)| counts(*site)).collect();
        let mut sum = Estimate::default();
        sites.iter().for_each(|(_, estimate)| sum.add(estimate));
        let map = &context.map;
        let (geometry, line_bytes) = match number {
            1 => (context.l1, context.gpu.l1.line_bytes.into()),
            _ => (map.shape.slice, u64::from(map.shape.slices) * LINE_BYTES),
        };
        let line_kib = line_bytes as f64 / 1024.0;
        Self { context, number, sites, sum, findings, geometry, line_kib }
    }

    /// The lines of one array.
    pub fn lines(&self) -> u32 {
        self.geometry.sets * self.geometry.ways
    }

    pub fn level(&self, machine: &mut Machine, pass: &Pass, sampled: f64) -> Result<Level> {
        let (curve, mut knees) = (self.curve(&self.sum.distances), self.knees());
        let present = f64::from(self.lines()) * self.line_kib;
        for knee in knees.iter_mut().filter(|knee| knee.cache_kib >= LEAST_SETTING * present) {
            let found = self.holding(machine, pass, knee.cache_kib, curve.misses_at(knee.cache_kib))?;
            (knee.setting, knee.hit_rate) = found.map(|it| (it.setting, it.point.hit_rate)).unzip();
        }
        Ok(Level {
            cache_kib: present,
            ways: self.geometry.ways,
            sampled,
            misses: self.sum.misses,
            sizes: self.sizes(machine, pass)?,
            curve,
            knees,
            associativity: self.associativity(),
        })
    }

    /// The curve of a histogram, without the points that lie inside flat stretches.
    pub fn curve(&self, distances: &Histogram) -> Curve {
        let (total, bins) = (distances.total(), &distances.bins);
        let mut misses = total;
        let mut points = Vec::new();
        for bin in 0..=bins.len() {
            let (before, after) = (bin.checked_sub(1).map(|bin| bins[bin]), bins.get(bin));
            misses -= before.unwrap_or(0.0);
            if total > 0.0 && (before != Some(0.0) || after.is_some_and(|&count| count > 0.0)) {
                points.push(SizePoint::new(edge(bin) as f64 * self.line_kib, misses, total));
            }
        }
        Curve(points)
    }

    /// The site for which `measure` is largest.
    pub fn foremost(&self, measure: impl Fn(usize, &Estimate) -> f64) -> usize {
        let measured = self.sites.iter().rev().map(|&(site, estimate)| (site, measure(site, estimate)));
        measured.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(site, _)| site)
    }

    /// The first bins of `bins` that hold nearly all of its sectors.
    pub fn trimmed(distances: &Histogram, bins: Range<usize>) -> Range<usize> {
        let enough = KNEE_DONE * distances.within(bins.clone());
        bins.start..bins.clone().find(|&end| distances.within(bins.start..end) >= enough).unwrap_or(bins.end)
    }

    fn knees(&self) -> Vec<Knee> {
        let mut rest = self.sum.distances.clone();
        let mut knees = Vec::new();
        while knees.len() < MAX_KNEES {
            // Reuse within a few lines is no working set.
            let octaves = (OCTAVE..rest.bins.len()).map(|first| first..first + OCTAVE);
            let falls = octaves.map(|bins| (rest.within(bins.clone()), bins));
            // On a slope that goes on, there is no knee.
            let falls = falls
                .filter(|(fall, bins)| 2.0 * self.sum.distances.within(bins.end..bins.end + OCTAVE) < *fall);
            let Some((fall, bins)) = falls.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            if fall <= KNEE_SHARE * self.sum.sectors as f64 {
                break;
            }
            let held = Self::trimmed(&rest, bins.clone());
            let site = self.foremost(|_, estimate| estimate.distances.within(held.clone()));
            knees.push(Knee {
                cache_kib: edge(held.end) as f64 * self.line_kib,
                setting: None,
                hit_rate: None,
                sectors: rest.within(held).round() as u64,
                instruction: location(self.context, site),
            });
            // Its slopes belong to it too.
            rest.bins
                .iter_mut()
                .take(bins.end + OCTAVE / 2)
                .skip(bins.start - OCTAVE / 2)
                .for_each(|count| *count = 0.0);
        }
        knees.sort_by(|a, b| a.cache_kib.total_cmp(&b.cache_kib));
        knees
    }

    /// The misses of an array that compared with the real one as `seen` says.
    pub fn misses_like(&self, seen: Comparison) -> f64 {
        let Estimate { sectors, missed, misses, .. } = self.sum;
        let (cached, unavoidable) =
            (sectors - misses.bypass, misses.compulsory + misses.sector + misses.bypass);
        let misses = missed as f64 + seen.extra_misses as f64 * cached as f64 / seen.sectors.max(1) as f64;
        misses.round().clamp(unavoidable as f64, sectors as f64)
    }

    fn associativity(&self) -> Vec<WaysPoint> {
        let mut points = vec![WaysPoint { ways: self.geometry.ways, misses: self.sum.missed }];
        for (ways, seen) in WAYS.into_iter().zip(self.findings.shadows).filter(|(_, seen)| seen.sectors > 0) {
            points.push(WaysPoint { ways: ways.min(self.lines()), misses: self.misses_like(seen) as u64 });
        }
        points.sort_by_key(|point| point.ways);
        points.dedup_by_key(|point| point.ways);
        points
    }
}

pub(super) fn location(context: &Context, site: usize) -> Location {
    let instruction = &context.kernel.code[context.program.sites[site].instruction as usize];
    let line = Some(instruction.line).filter(|&line| line > 0);
    Location { pc: instruction.pc, opcode: instruction.opcode.to_string(), line }
}
