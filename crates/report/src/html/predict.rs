//! The page of a prediction: the predicted GPU beside the one that was simulated.

use maud::html;

use super::diff::key_table;
use super::number::short;
use super::{Cell, Page, Table, cpi, energy, figure, stack, tiles};
use crate::diff::what_moved;
use crate::energy::{basis, joules, watts};
use crate::labels::Labels;
use crate::predict::{kernel_stacks_ns, stacks_ns, units};
use crate::text::{count, counted, duration};
use warpclock_analysis::diff::changed_keys;
use warpclock_analysis::predict::{KernelPrediction, Prediction};
use warpclock_analysis::units::Unit;

/// The page for `prediction`.
pub fn page(trace: &str, prediction: &Prediction, notes: &[String]) -> String {
    let &Prediction { cycles, clock_mhz, from_cycles, from_clock_mhz, .. } = prediction;
    let Prediction { gpu, from, kernels, .. } = prediction;
    let [time, from_time] = prediction.durations_ns().map(|ns| ns.max(1.0) / 1e9);
    let spent = prediction.energy_uj();
    let [before, after] = stacks_ns(prediction);
    let causes = html! {
        (figure(&format!("Predicted: {gpu} at {clock_mhz} MHz"), stack::breakdown(&cpi::parts(&after))))
        (figure(&format!("Simulated: {from} at {from_clock_mhz} MHz"), stack::breakdown(&cpi::parts(&before))))
        (cpi::changes(["Simulated", "Predicted"], &before, &after))
    };
    let origin = &prediction.origin;
    let mut keys = origin.others.first().map(|simulated| changed_keys(simulated, origin)).unwrap_or_default();
    keys.retain(|change| change.key.contains('.'));
    let unit = |unit: Unit| {
        [Cell::text(unit.name), Cell::words(unit.meaning), Cell::words(html! { code { (unit.keys) } })]
    };
    let units = Table::new(["Takes longest", "What it is", "Its keys"], units(prediction).map(unit));
    let labels = Labels::new(kernels.iter().map(|kernel| &kernel.name));

    let times = |kernel: &KernelPrediction| (kernel.duration_ns / 1e9, kernel.from_duration_ns / 1e9);
    let longest =
        kernels.iter().map(times).fold(0.0, |longest: f64, (after, before)| longest.max(after).max(before));
    let rows = kernels.iter().map(|kernel| {
        let (after, before) = times(kernel);
        let [from_stack, stack_ns] = kernel_stacks_ns(kernel);
        let bar = |stack, time: f64| stack::bar(&cpi::parts(stack), time / longest);
        [
            Cell::number(kernel.id as f64, kernel.id),
            Cell::kernel(&labels, &kernel.name),
            Cell::count(kernel.cycles),
            Cell::number(after, duration(after)),
            Cell::number(before / after, format!("{:.2}", before / after)),
            Cell::count(kernel.blocks_per_sm.into()),
            Cell::text(&kernel.bottleneck),
            Cell::words(what_moved(&from_stack, &stack_ns, cpi::label)),
            Cell::bar(after, html! { (bar(&kernel.cpi_stack, after)) (bar(&kernel.from_cpi_stack, before)) }),
        ]
    });
    let headings = [
        "Launch",
        "Kernel",
        "Cycles",
        "Time",
        "Speed-up",
        "Blocks per SM",
        "Takes longest",
        "What moved",
        "CPI stacks",
    ];

    let subtitle = format!(
        "{} on {}, from the interval model and one simulation on {from}",
        counted(kernels.len() as u64, "kernel"),
        super::origin::changed(gpu, &prediction.origin)
    );
    Page::new("predict", trace, subtitle)
        .summary(format!(
            "The model predicts {}, where the simulated GPU took {}: {} times as fast. {}",
            duration(time),
            duration(from_time),
            short(from_time / time),
            cpi::largest_change(&before, &after)
        ))
        .block(tiles([
            ("Predicted cycles", count(cycles)),
            ("Predicted time", duration(time)),
            ("Predicted energy", joules(spent.total())),
            ("Predicted power", watts(spent.watts(time * 1e9))),
            ("Simulated cycles", count(from_cycles)),
            ("Simulated time", duration(from_time)),
        ]))
        .warnings(prediction.caveat().iter().filter(|caveat| !notes.contains(caveat)).chain(notes))
        .section(
            "Cycles",
            "The CPI stack of each GPU, and the time that each cause gains or loses.",
            causes,
        )
        .section("Why they moved", "The keys in which the two GPUs differ.", key_table(["Simulated", "Predicted"], &keys))
        .section(
            "Launches",
            "The upper bar is predicted and the lower one simulated. Their lengths are times. To test what limits a kernel, use warpclock explain.",
            html! { (cpi::legend()) (Table::new(headings, rows)) (figure("The units that take longest, in the model", units)) },
        )
        .section("Energy", basis(&prediction.notes), energy::breakdown(&spent))
        .origin(&prediction.origin)
        .finish()
}
