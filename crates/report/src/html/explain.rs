//! The page of an explanation: what each kernel would gain from each resource.

use maud::{Markup, html};

use super::chart::Colour;
use super::stack::{self, Part};
use super::{Cell, Page, Table, cpi, figure};
use crate::explain::{Finding, arguments, findings, subject, total_ns, verdict};
use crate::labels::Labels;
use crate::text::counted;
use warpclock_analysis::explain::{Explanation, Limit};

/// The page for `explanation`.
pub fn page(explanation: &Explanation) -> String {
    let Explanation { gpu, origin, notes, kernels, runs, .. } = explanation;
    let (findings, labels) =
        (findings(explanation).0, Labels::new(kernels.iter().map(|launch| &launch.name)));
    let whole = total_ns(explanation);
    let row = |Finding { duration_ns, longest, .. }: &Finding| {
        let (label, first) = (labels.of(&longest.name), longest.limits.first());
        [
            Cell::link(html! { a href={ "#kernel-" (longest.id) } { (label) } }, label, &longest.name),
            Cell::share(*duration_ns, whole),
            Cell::words(first.map_or("", |limit| &limit.resource)),
            Cell::optional(first.map(|limit| limit.saved), super::number::percent),
        ]
    };
    let table =
        Table::new(["Kernel", "Share of the time", "Helped most by", "Saves"], findings.iter().map(row));
    let details = findings.iter().map(|finding| {
        let launch = finding.longest;
        html! {
            h3 #{ "kernel-" (launch.id) } { (labels.of(&launch.name)) }
            p.guide { (subject(finding, whole)) }
            p { (verdict(launch)) }
            (trials(&launch.limits))
            (figure("Where its cycles go now", stack::breakdown(&cpi::parts(&launch.cpi_stack))))
        }
    });
    let first = findings.first().map(|finding| html! { code { (labels.of(&finding.longest.name)) } " takes longest. " (verdict(finding.longest)) });
    let on = super::origin::changed(gpu, origin);
    Page::new("explain", &origin.trace, format!("{} on {on}, from the work of {runs:.1} runs", counted(kernels.len() as u64, "kernel")))
        .summary(first.unwrap_or(html! { "No kernel was simulated." }))
        .warnings(notes)
        .section("Kernels", "Those with at least 1% of the time.", html! { (table) })
        .section(
            "Trials",
            "Each makes a resource twice as good, and simulates again. Give its arguments to warpclock run for the same cycles.",
            html! { @for one in details { (one) } },
        )
        .origin(origin)
        .finish()
}

fn trials(limits: &[Limit]) -> Markup {
    let row = |limit: &Limit| {
        let parts =
            [("Saved", Colour::GREEN, limit.saved.max(0.0)), ("Left", Colour::GREY, 1.0 - limit.saved)];
        [
            Cell::words(&limit.resource),
            Cell::share(limit.saved, 1.0),
            Cell::bar(
                limit.saved,
                stack::bar(&parts.map(|(label, colour, value)| Part { label, colour, value }), 1.0),
            ),
            Cell::count(limit.cycles),
            Cell::words(html! { code { (arguments(limit)) } }),
        ]
    };
    html! { @if !limits.is_empty() { (Table::new(["Resource", "Saves", "Of its time", "Cycles", "With"], limits.iter().map(row))) } }
}
