//! Activity over time.

use maud::Markup;

use super::chart::{Axis, Colour, Plot, Series};
use super::figure;
use super::memory::{SECTOR_BYTES, gb_s};
use warpclock_gpu::Gpu;
use warpclock_sim::results::{Activity, KernelResult};

/// A plot has this many steps, however many launches it covers.
const STEPS: usize = 256;

/// Instruction issue and memory traffic over launches that run back to back, if they have the detail.
pub(super) fn plots(launches: &[&KernelResult], gpu: &Gpu, width: u32) -> Vec<Markup> {
    if launches.iter().all(|launch| launch.activity.is_empty()) {
        return Vec::new();
    }
    let plot = |unit| Plot::new(Axis::linear("Cycle"), Axis::linear(unit)).size(width, 220);
    let traffic = |name, sectors: fn(&Activity) -> u64| {
        let rates = rates(launches, sectors).into_iter();
        Series::steps(name, rates.map(|(cycle, rate)| (cycle, gb_s(rate * SECTOR_BYTES, gpu))))
    };
    let issue = Series::steps("", rates(launches, |span| span.instructions)).colour(Colour::GREEN);
    let memory = plot("GB/s")
        .series(traffic("L2", |span| span.l2_sectors))
        .series(traffic("DRAM", |span| span.dram_sectors));
    vec![
        figure("Warp instructions issued", plot("Per cycle").series(issue)),
        figure("Memory traffic, at the time that it is requested", memory),
    ]
}

/// The start of each of [`STEPS`] equal steps with the rate of `count` per cycle in it, then the end.
fn rates(launches: &[&KernelResult], count: impl Fn(&Activity) -> u64) -> Vec<(f64, f64)> {
    let step = launches.iter().map(|launch| launch.cycles).sum::<u64>().max(1) as f64 / STEPS as f64;
    let mut rates = vec![0.0; STEPS + 1];
    let mut end = 0;
    for launch in launches {
        // A launch's overhead is drawn before its blocks.
        let active = launch.activity.last().map_or(0, |span| span.start + span.cycles);
        let origin = end + launch.cycles.saturating_sub(active);
        end += launch.cycles;
        for span in launch.activity.iter().filter(|span| span.cycles > 0) {
            let from = (origin + span.start) as f64 / step;
            let to = from + span.cycles as f64 / step;
            let rate = count(span) as f64 / span.cycles as f64;
            for (index, sum) in
                rates.iter_mut().enumerate().take(STEPS.min(to.ceil() as usize)).skip(from as usize)
            {
                *sum += rate * (to.min(index as f64 + 1.0) - from.max(index as f64));
            }
        }
    }
    rates.into_iter().enumerate().map(|(index, rate)| (index as f64 * step, rate)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resampling_keeps_the_work_and_puts_it_after_the_launch_overhead() {
        let span = |start, instructions| Activity { start, cycles: 250, instructions, ..Activity::default() };
        let activity = vec![span(0, 1000), span(250, 333)];
        let launch = KernelResult { cycles: 1000, activity, ..KernelResult::default() };
        let rates = rates(&[&launch, &launch, &launch], |span| span.instructions);
        let work: f64 = rates.iter().map(|(_, rate)| rate * 3000.0 / STEPS as f64).sum();
        assert!((work - 3999.0).abs() < 1e-6, "{work}");
        assert_eq!((rates[41].1, rates[50].1), (0.0, 4.0));
    }
}
