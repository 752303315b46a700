//! The page of a validation: the simulator beside the hardware.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::chart::{Axis, Plot, Series};
use super::number::short;
use super::stack::{self, Part};
use super::{Cell, Page, Table, figure, figures, kernel_name, tiles};
use crate::text::counted;
use crate::validate::cells;
use warpclock_analysis::validate::{Comparison, Figure, Quantity, Validation, Workload};

/// The quantities whose errors follow the cycles in a row, where any row has them.
const COLUMNS: [Quantity; 5] = [
    Quantity::L1HitRate,
    Quantity::L2HitRate,
    Quantity::L1OverallHitRate,
    Quantity::L2OverallHitRate,
    Quantity::DramSectors,
];
/// With more workloads, the page leaves each one's own figures to its row.
const DETAILED_WORKLOADS: usize = 200;

/// The page for `validation`.
pub fn page(validation: &Validation) -> String {
    let Validation { mean_error, worst_error, workloads, .. } = validation;
    let launches: Vec<_> = (workloads.iter())
        .flat_map(|workload| {
            workload.kernels.iter().map(move |kernel| (workload, kernel, kernel_name(&kernel.name)))
        })
        .collect();
    let paired = counted(launches.len() as u64, "kernel") + " paired with Nsight Compute's";
    let within = |percent: f64| {
        let close = launches
            .iter()
            .filter(|launch| launch.1.comparison.cycles().error.is_some_and(|e| e.abs() <= percent));
        crate::text::percent(close.count() as f64, launches.len() as f64)
    };
    let by_launch = launches.iter().map(|(workload, kernel, name)| {
        (format!("{} {}: {name}", workload.name, kernel.id), kernel.comparison.cycles())
    });
    let by_launch = figure("Each launch", scatter(by_launch.collect()));

    let page = if let [workload] = &workloads[..] {
        let [simulated, measured, error] = cells(&workload.total.cycles(), false);
        Page::new(
            "validate",
            &workload.name,
            format!("{paired}, on {} at {} MHz", workload.gpu, workload.clock_mhz),
        )
        .summary(format!(
            "The simulation is off by {error}: {simulated} cycles, where the hardware took {measured}."
        ))
        .warnings(&validation.notes)
        .section(
            "Totals",
            "Over the paired kernels.",
            html! { (totals(&workload.total, Some(by_launch))) },
        )
    } else {
        let named = workloads.iter().map(|workload| (workload.name.clone(), workload.total.cycles()));
        let rows =
            workloads.iter().map(|one| ([Cell::name(&one.name), Cell::text(&one.gpu)].into(), &one.total));
        let table = comparisons(&["Workload", "GPU"], rows.collect());
        Page::new("validate", counted(workloads.len() as u64, "workload"), paired)
            .summary(format!(
                "The mean absolute error in cycles is {mean_error:.1}%, and the worst is {worst_error:.1}%."
            ))
            .block(tiles([
                ("Mean error", format!("{mean_error:.1}%")),
                ("Worst error", format!("{worst_error:.1}%")),
                ("Launches within 10%", within(10.0)),
                ("Launches within 25%", within(25.0)),
            ]))
            .warnings(&validation.notes)
            .section(
                "Cycles",
                "On the dashed line the two agree. Point at a dot for its name.",
                figures([figure("Each workload", scatter(named.collect())), by_launch]),
            )
            .section(
                "Workloads",
                "Errors are simulated less measured; those of rates are in points.",
                html! { (table) },
            )
            .section("Workload details", "The least accurate first.", details(workloads))
    };
    let rows = launches.iter().map(|(workload, kernel, name)| {
        let labels = [Cell::name(&workload.name), Cell::count(kernel.id as u64), Cell::name(name)];
        (labels.into_iter().skip(usize::from(workloads.len() == 1)).collect(), &kernel.comparison)
    });
    let headings = &["Workload", "Launch", "Kernel"][usize::from(workloads.len() == 1)..];
    let page = page.section(
        "Launches",
        "Every paired launch, in order.",
        html! { (comparisons(headings, rows.collect())) },
    );
    match unpaired(workloads) {
        Some(table) => page.section("Not compared", "These launches have no partner.", html! { (table) }),
        None => page,
    }
    .origin(&validation.origin)
    .finish()
}

fn scatter(cycles: Vec<(String, Figure)>) -> Plot {
    let points = cycles.iter().map(|(_, cycles)| (cycles.measured, cycles.simulated));
    let series = Series::points("", points).labels(cycles.iter().map(|named| &named.0));
    Plot::new(Axis::log("Measured cycles"), Axis::log("Simulated cycles"))
        .size(540, 400)
        .series(series)
        .diagonal()
}

/// The simulated value, the measured one and the error.
fn figure_cells(figure: &Figure, is_rate: bool) -> [Cell; 3] {
    let [simulated, measured, error] = cells(figure, is_rate);
    [
        Cell::number(figure.simulated, simulated),
        Cell::number(figure.measured, measured),
        // The largest errors sort first, whatever their sign.
        Cell::optional(figure.error.map(f64::abs), |_| error.clone()),
    ]
}

fn comparisons(labels: &[&str], rows: Vec<(Vec<Cell>, &Comparison)>) -> Table {
    let is_shown = |quantity: &Quantity| {
        COLUMNS.contains(quantity) && rows.iter().any(|row| row.1.figures.contains_key(quantity))
    };
    let columns: Vec<_> = Quantity::ALL.into_iter().filter(|(quantity, _)| is_shown(quantity)).collect();
    let has_states = rows.iter().any(|row| row.1.warp_state_distance.is_some());
    let headings = labels
        .iter()
        .copied()
        .chain(["Cycles", "Measured", "Error"])
        .chain(columns.iter().map(|column| column.1));
    let row = |(mut row, comparison): (Vec<Cell>, &Comparison)| {
        row.extend(figure_cells(&comparison.cycles(), false));
        for (quantity, _) in &columns {
            let [.., error] = figure_cells(
                &comparison.figures.get(quantity).copied().unwrap_or_default(),
                quantity.is_rate(),
            );
            row.push(error);
        }
        row.extend(
            has_states
                .then(|| Cell::optional(comparison.warp_state_distance, |apart| format!("{apart:.1}%"))),
        );
        row
    };
    Table::new(headings.chain(has_states.then_some("Warp states apart")), rows.into_iter().map(row))
}

/// Every figure of one comparison, perhaps beside a plot, and its warp states.
fn totals(total: &Comparison, plot: Option<Markup>) -> Markup {
    let rows = Quantity::ALL.into_iter().filter_map(|(quantity, label)| {
        let [simulated, measured, error] = figure_cells(total.figures.get(&quantity)?, quantity.is_rate());
        Some([Cell::text(label), simulated, measured, error])
    });
    let table = figure("Figures", Table::new(["Quantity", "Simulated", "Measured", "Error"], rows));
    html! {
        (figures([table].into_iter().chain(plot)))
        @if let Some(apart) = total.warp_state_distance {
            (figure(&format!("Warp states: {}% of warp-cycles differ", short(apart)), states(&total.warp_states)))
        }
    }
}

fn states(states: &BTreeMap<String, Figure>) -> Markup {
    let shares =
        |side: fn(&Figure) -> f64| states.iter().map(move |(name, figure)| (name.as_str(), side(figure)));
    // Both bars give a state the same colour.
    let size = |name: &str| states[name].simulated + states[name].measured;
    let bar = |side| stack::breakdown(&Part::largest(shares(side), |(name, _)| size(name)));
    html! {
        p.guide { "Simulated" } (bar(|figure| figure.simulated))
        p.guide { "Measured" } (bar(|figure| figure.measured))
    }
}

fn details(workloads: &[Workload]) -> Markup {
    let error = |workload: &Workload| workload.total.cycles().error.unwrap_or_default();
    let mut workloads: Vec<_> = workloads.iter().collect();
    workloads.sort_by(|a, b| error(b).abs().total_cmp(&error(a).abs()));
    html! {
        @for workload in workloads.into_iter().take(DETAILED_WORKLOADS) {
            details {
                summary { b { (format!("{:+.1}% ", error(workload))) } code { (workload.name) } }
                (totals(&workload.total, None))
            }
        }
    }
}

fn unpaired(workloads: &[Workload]) -> Option<Table> {
    let mut rows = Vec::new();
    for workload in workloads {
        for (place, list) in
            [("the trace", &workload.only_in_trace), ("the export", &workload.only_in_export)]
        {
            rows.extend(list.iter().map(|one| {
                let number = Cell::count(one.id as u64);
                [Cell::name(&workload.name), Cell::text(place), number, Cell::name(kernel_name(&one.name))]
            }));
        }
    }
    (!rows.is_empty()).then(|| Table::new(["Workload", "Only in", "Number there", "Kernel"], rows))
}
