//! The page of a prediction: the predicted GPU beside the one that was simulated.

use maud::html;

use super::number::short;
use super::{Cell, Page, Table, cpi, figure, kernel_name, stack, tiles};
use crate::text::{count, counted, duration};
use warpclock_analysis::predict::{KernelPrediction, Prediction};
use warpclock_sim::results::CpiStack;

/// The page for `prediction`.
pub fn page(trace: &str, prediction: &Prediction, notes: &[String]) -> String {
    let &Prediction { cycles, clock_mhz, from_cycles, from_clock_mhz, .. } = prediction;
    let Prediction { gpu, from, kernels, .. } = prediction;
    let seconds = |cycles: u64, mhz: f64| cycles.max(1) as f64 / (mhz * 1e6);
    let (time, from_time) = (seconds(cycles, clock_mhz), seconds(from_cycles, from_clock_mhz));
    let (mut sum, mut from_sum) = (CpiStack::default(), CpiStack::default());
    for kernel in kernels {
        sum += kernel.cpi_stack;
        from_sum += kernel.from_cpi_stack;
    }
    let stacks = html! {
        (figure(&format!("Predicted: {gpu} at {clock_mhz} MHz"), stack::breakdown(&cpi::parts(&sum))))
        (figure(&format!("Simulated: {from} at {from_clock_mhz} MHz"), stack::breakdown(&cpi::parts(&from_sum))))
    };

    let causes = cpi::parts(&sum).into_iter().zip(cpi::parts(&from_sum)).map(|(after, before)| {
        (after.label, before.value / from_clock_mhz / 1e6, after.value / clock_mhz / 1e6)
    });
    let causes = causes.filter(|&(_, before, after)| before + after > 0.0).map(|(label, before, after)| {
        let change = (after - before) / from_time;
        let time = |seconds| Cell::number(seconds, duration(seconds));
        [
            Cell::text(label),
            time(before),
            time(after),
            Cell::number(change, format!("{:+.1}%", 100.0 * change)),
        ]
    });
    let causes = Table::new(["Cause", "Simulated", "Predicted", "Change, of the simulated total"], causes);

    let times = |kernel: &KernelPrediction| {
        (seconds(kernel.cycles, clock_mhz), seconds(kernel.from_cycles, from_clock_mhz))
    };
    let longest =
        kernels.iter().map(times).fold(0.0, |longest: f64, (after, before)| longest.max(after).max(before));
    let rows = kernels.iter().map(|kernel| {
        let (after, before) = times(kernel);
        let bar = |stack, time: f64| stack::bar(&cpi::parts(stack), time / longest);
        [
            Cell::number(kernel.id as f64, kernel.id),
            Cell::name(kernel_name(&kernel.name)),
            Cell::count(kernel.cycles),
            Cell::number(after, duration(after)),
            Cell::number(before / after, format!("{:.2}", before / after)),
            Cell::count(kernel.blocks_per_sm.into()),
            Cell::text(&kernel.bottleneck),
            Cell::bar(after, html! { (bar(&kernel.cpi_stack, after)) (bar(&kernel.from_cpi_stack, before)) }),
        ]
    });
    let headings =
        ["Launch", "Kernel", "Cycles", "Time", "Speed-up", "Blocks per SM", "Bottleneck", "CPI stacks"];

    let subtitle = format!(
        "{} on {}, from the interval model and one simulation on {from}",
        counted(kernels.len() as u64, "kernel"),
        super::origin::changed(gpu, &prediction.origin)
    );
    Page::new("predict", trace, subtitle)
        .summary(format!(
            "The model predicts {}, where the simulated GPU took {}: {} times as fast.",
            duration(time),
            duration(from_time),
            short(from_time / time)
        ))
        .block(tiles([
            ("Predicted cycles", count(cycles)),
            ("Predicted time", duration(time)),
            ("Simulated cycles", count(from_cycles)),
            ("Simulated time", duration(from_time)),
        ]))
        .warnings(prediction.caveat().iter().filter(|caveat| !notes.contains(caveat)).chain(notes))
        .section(
            "Cycles",
            "The CPI stack of each GPU, and the time that each cause gains or loses.",
            html! { (stacks) (causes) },
        )
        .section(
            "Launches",
            "The upper bar is predicted and the lower one simulated. Their lengths are times.",
            html! { (cpi::legend()) (Table::new(headings, rows)) },
        )
        .origin(&prediction.origin)
        .finish()
}
