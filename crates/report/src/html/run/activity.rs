//! Activity over time, and the kernel that it belongs to.

use std::ops::Range;

use maud::Markup;

use super::Kernels;
use super::chart::{Axis, Band, Colour, Plot, Series};
use super::figure;
use super::memory::SECTOR_BYTES;
use warpclock_sim::results::{Activity, KernelResult};

/// A plot has this many steps, however many launches it covers.
const STEPS: usize = 256;
/// The costliest kernels have these colours, which are not the data's.
const COLOURS: [Colour; 5] = [Colour::PURPLE, Colour::RED, Colour::YELLOW, Colour::SKY, Colour::SLATE];

/// Equal steps over the time in which any launch runs.
struct Steps<'a> {
    /// Each launch, with the time before it in which none ran.
    launches: Vec<(&'a KernelResult, f64)>,
    length_ns: f64,
}

/// Instruction issue and memory traffic over some launches, if they have the detail. With `kernels`, the
/// plots say which one is running.
pub(super) fn plots(launches: &[&KernelResult], kernels: Option<&Kernels>, width: u32) -> Vec<Markup> {
    let steps = Steps::new(launches);
    let bands = kernels.map(|kernels| steps.bands(kernels)).unwrap_or_default();
    let plot = |unit| {
        Plot::new(Axis::linear("Time in kernels, in µs"), Axis::linear(unit))
            .size(width, 220)
            .bands(bands.clone())
    };
    let issued = steps.rates(|launch, span| span.instructions as f64 / launch.clock_mhz * 1000.0);
    let traffic = |name, sectors: fn(&Activity) -> u64| {
        Series::steps(name, steps.rates(|_, span| sectors(span) as f64 * SECTOR_BYTES))
    };
    let memory = plot("GB/s")
        .series(traffic("L2", |span| span.l2_sectors))
        .series(traffic("DRAM", |span| span.dram_sectors));
    let plots = [
        (
            "Warp instructions issued",
            plot("Per cycle").series(Series::steps("", issued).colour(Colour::GREEN)),
        ),
        ("Memory traffic, at the time that it is requested", memory),
    ];
    plots
        .into_iter()
        .filter(|named| !named.1.is_empty())
        .map(|(caption, plot)| figure(caption, plot))
        .collect()
}

impl<'a> Steps<'a> {
    fn new(launches: &[&'a KernelResult]) -> Self {
        let mut launches = Vec::from_iter(launches.iter().map(|&launch| (launch, 0.0)));
        launches.sort_by(|a, b| a.0.start_ns.total_cmp(&b.0.start_ns));
        let (mut end_ns, mut idle_ns) = (0.0_f64, 0.0);
        for (launch, before) in &mut launches {
            idle_ns += (launch.start_ns - end_ns).max(0.0);
            (end_ns, *before) = (end_ns.max(launch.start_ns + launch.duration_ns), idle_ns);
        }
        Self { launches, length_ns: (end_ns - idle_ns).max(1.0) / STEPS as f64 }
    }

    /// Each step that a time overlaps, with the share of the step that it covers.
    fn covered(&self, time: Range<f64>, idle_ns: f64) -> impl Iterator<Item = (usize, f64)> {
        let [from, to] = [time.start, time.end].map(|ns| (ns - idle_ns) / self.length_ns);
        let steps = from as usize..STEPS.min(to.ceil() as usize);
        steps.map(move |step| (step, to.min(step as f64 + 1.0) - from.max(step as f64)))
    }

    fn microseconds(&self, step: usize) -> f64 {
        step as f64 * self.length_ns / 1000.0
    }

    /// The start of each step with the rate of `amount` per nanosecond in it, then the end.
    fn rates(&self, amount: impl Fn(&KernelResult, &Activity) -> f64) -> Vec<(f64, f64)> {
        let mut rates = vec![0.0; STEPS + 1];
        for &(launch, idle_ns) in &self.launches {
            for (span, time) in launch.activity_ns() {
                let rate = amount(launch, span) / (time.end - time.start);
                self.covered(time, idle_ns).for_each(|(step, share)| rates[step] += rate * share);
            }
        }
        rates.into_iter().enumerate().map(|(step, rate)| (self.microseconds(step), rate)).collect()
    }

    /// Each step belongs to the launch that covers most of it.
    fn bands(&self, kernels: &Kernels) -> Vec<Band> {
        let mut owners: Vec<(f64, Option<&KernelResult>)> = vec![(0.0, None); STEPS];
        for &(launch, idle_ns) in &self.launches {
            for (step, share) in self.covered(launch.start_ns..launch.start_ns + launch.duration_ns, idle_ns)
            {
                if share > owners[step].0 {
                    owners[step] = (share, Some(launch));
                }
            }
        }
        let mut start = 0;
        let band = |steps: &[(f64, Option<&KernelResult>)]| {
            start += steps.len();
            let (span, launch) =
                ((self.microseconds(start - steps.len()), self.microseconds(start)), steps[0].1?);
            let name = kernels.labels.of(&launch.name);
            let (key, colour) = COLOURS
                .get(kernels.ranks[&*launch.name])
                .map_or(("other kernels", Colour::GREY), |&own| (name, own));
            Some(Band { span, key: key.into(), label: format!("Launch {}: {name}", launch.id), colour })
        };
        owners.chunk_by(|a, b| a.1.map(|one| one.id) == b.1.map(|one| one.id)).filter_map(band).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resampling_keeps_the_work_and_puts_it_after_the_launch_overhead() {
        let span = |start, instructions| Activity { start, cycles: 250, instructions, ..Activity::default() };
        let mut launch =
            KernelResult { cycles: 1000, clock_mhz: 1000.0, duration_ns: 1000.0, ..KernelResult::default() };
        (launch.activity, launch.cpi_stack.launch) = (vec![span(0, 1000), span(250, 333)], 500.0);
        let launches = [700.0, 1700.0, 9000.0].map(|start_ns| KernelResult { start_ns, ..launch.clone() });
        let rates = Steps::new(&launches.each_ref()).rates(|_, span| span.instructions as f64);
        let work: f64 = rates.iter().map(|(_, rate)| rate * 3000.0 / STEPS as f64).sum();
        assert!((work - 3999.0).abs() < 1e-6, "{work}");
        assert_eq!((rates[41].1, rates[50].1), (0.0, 4.0));
    }
}
