//! An explanation as text and CSV.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::Value;

use super::csv::Rows;
use super::labels::Labels;
use super::text::{count, counted, duration, percent, write_table};
use warpclock_analysis::explain::{Explanation, KernelLimits, LEAST_SAVING, Limit};
use warpclock_analysis::units::Unit;

/// A kernel matters if its launches take this share of the time.
const MATTERS: f64 = 0.01;

/// One kernel's launches together.
pub(super) struct Finding<'a> {
    pub launches: usize,
    pub duration_ns: f64,
    /// Its longest launch, whose trials are shown.
    pub longest: &'a KernelLimits,
}

/// The kernels that matter, the costliest first, and how many others there are.
pub(super) fn findings(explanation: &Explanation) -> (Vec<Finding<'_>>, usize) {
    let mut named = HashMap::<&str, Finding>::new();
    for launch in &explanation.kernels {
        let sum =
            named.entry(&launch.name).or_insert(Finding { launches: 0, duration_ns: 0.0, longest: launch });
        (sum.launches, sum.duration_ns) = (sum.launches + 1, sum.duration_ns + launch.duration_ns);
        if launch.duration_ns > sum.longest.duration_ns {
            sum.longest = launch;
        }
    }
    let mut all = Vec::from_iter(named.into_values());
    all.sort_by(|a, b| b.duration_ns.total_cmp(&a.duration_ns).then(a.longest.id.cmp(&b.longest.id)));
    let least = MATTERS * total_ns(explanation);
    let kept = all.partition_point(|finding| finding.duration_ns >= least).max(1).min(all.len());
    let others = all.drain(kept..).count();
    (all, others)
}

pub(super) fn total_ns(explanation: &Explanation) -> f64 {
    explanation.kernels.iter().map(|launch| launch.duration_ns).sum()
}

/// What the trials of a launch show, in a sentence.
pub(super) fn verdict(launch: &KernelLimits) -> String {
    let Some(Limit { resource, saved, .. }) =
        launch.limits.first().filter(|limit| limit.saved >= LEAST_SAVING)
    else {
        let busiest = launch.busiest.as_ref().map(|(name, share)| {
            let unit = Unit::named(name).map_or(name.as_str(), |unit| unit.meaning);
            format!(" Where it runs, the busiest unit is {unit}, at {} of the peak.", percent(*share, 1.0))
        });
        return format!(
            "Nothing that was tried saves {}.{}",
            percent(LEAST_SAVING, 1.0),
            busiest.unwrap_or_default()
        );
    };
    let share = percent(*saved, 1.0);
    match resource.split_once(" + ") {
        Some((one, other)) => {
            format!("No one resource helps much. Relaxing both {one} and {other} saves {share} of its time.")
        }
        None if *saved < 0.1 => format!(
            "No one resource limits it much. The most is {resource}: relaxing that saves {share} of its time."
        ),
        None => format!("The bottleneck is {resource}: relaxing that saves {share} of its time."),
    }
}

/// The arguments that give a trial's cycles.
pub(super) fn arguments(limit: &Limit) -> String {
    Vec::from_iter(limit.settings.iter().map(|setting| format!("--set {setting}"))).join(" ")
}

/// Which launch of a kernel is shown, and what the kernel costs.
pub(super) fn subject(Finding { launches, duration_ns, longest }: &Finding, whole_ns: f64) -> String {
    let which =
        if *launches > 1 { format!(", the longest of {}", count(*launches as u64)) } else { String::new() };
    let (cycles, time) = (counted(longest.cycles, "cycle"), duration(longest.duration_ns / 1e9));
    format!("{} of the time; launch {}{which}: {cycles}, {time}", percent(*duration_ns, whole_ns), longest.id)
}

/// Writes each kernel that matters, with its trials.
pub fn write_text(out: &mut dyn Write, explanation: &Explanation) -> io::Result<()> {
    let Explanation { gpu, cycles, kernels, runs, interrupted, .. } = explanation;
    let (launches, cut) =
        (counted(kernels.len() as u64, "kernel"), if *interrupted { " (interrupted)" } else { "" });
    writeln!(out, "{launches} on {gpu}: {}{cut}", counted(*cycles, "cycle"))?;
    writeln!(
        out,
        "Each trial makes a resource twice as good, and simulates again: the work of {runs:.1} runs in all."
    )?;
    let ((findings, others), labels) =
        (findings(explanation), Labels::new(kernels.iter().map(|launch| &launch.name)));
    for finding in &findings {
        let launch = finding.longest;
        writeln!(
            out,
            "\n{}, {}\n{}",
            labels.of(&launch.name),
            subject(finding, total_ns(explanation)),
            verdict(launch)
        )?;
        let row = |limit: &Limit| {
            vec![limit.resource.clone(), percent(limit.saved, 1.0), count(limit.cycles), arguments(limit)]
        };
        if !launch.limits.is_empty() {
            write_table(out, &["<resource", "saves", "cycles", "<with"], launch.limits.iter().map(row))?;
        }
    }
    if others > 0 {
        writeln!(
            out,
            "\nThe JSON also has {}, each under 1% of the time.",
            counted(others as u64, "other kernel")
        )?;
    }
    Ok(())
}

/// A row for each trial of each launch.
pub fn rows(explanation: &Explanation) -> Rows<'_> {
    let header = [
        "id",
        "name",
        "cycles",
        "duration_ns",
        "rank",
        "resource",
        "saved",
        "relaxed_cycles",
        "relaxed_duration_ns",
        "settings",
    ];
    let rows = explanation.kernels.iter().flat_map(|launch| {
        launch.limits.iter().zip(1..).map(|(limit, rank): (_, u64)| -> Vec<Value> {
            let own = [
                launch.id.into(),
                launch.name.as_str().into(),
                launch.cycles.into(),
                launch.duration_ns.into(),
            ];
            let Limit { resource, settings, cycles, duration_ns, saved } = limit.clone();
            let trial = [
                rank.into(),
                resource.into(),
                saved.into(),
                cycles.into(),
                duration_ns.into(),
                settings.join(" ").into(),
            ];
            own.into_iter().chain(trial).collect()
        })
    });
    Rows::new(header.map(String::from), rows).with_origin(&explanation.origin)
}
