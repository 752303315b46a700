//! What was done to each kernel, or why not.

use std::io::{self, Write};

use serde::Serialize;
use warpclock_base::numbers::count;

use super::Verification;
use super::choose::{Choice, Plan, WORTHWHILE};
use super::patterns::Pattern;

/// The cost model's times for one launch, between events before and after it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    /// As written.
    pub original_us: f64,
    /// With the rewrite.
    pub clustered_us: f64,
}

impl Estimate {
    /// How many times faster the rewrite is predicted to be.
    pub fn gain(&self) -> f64 {
        self.original_us / self.clustered_us
    }
}

/// A way of using clusters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Transformation {
    /// A table of global atomics is spread over the cluster's shared memory.
    SpreadTable,
    /// Global atomics go to a copy in each block, and the copies are merged in the cluster.
    GatherAtomics,
    /// The blocks' own private tables or partial results are merged in the cluster.
    MergePartials,
    /// A tile that all blocks of the cluster need is loaded once.
    ShareTile,
    /// Halos come from the neighbouring blocks.
    ShareHalo,
}

/// The best legal rewrite of a launch.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Rewrite {
    /// What kind it is.
    pub transformation: Transformation,
    /// The same in words.
    pub description: String,
    /// Blocks in a cluster.
    pub cluster_size: u32,
    /// Whether a grid-stride loop's grid is cut to the resident clusters.
    pub shrinks_grid: bool,
    /// How many times faster it is predicted to be.
    pub predicted_gain: f64,
    /// The times behind that.
    pub estimate: Estimate,
}

/// The outcome for one launch of a kernel, or for a kernel that is never launched.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct KernelReport {
    /// The kernel's name.
    pub name: String,
    /// The launch, or else the kernel, as `file:line`.
    pub place: String,
    /// Whether the output differs here.
    pub changed: bool,
    /// The best legal rewrite, made or not.
    pub rewrite: Option<Rewrite>,
    /// Why it was declined, and what else the user should know.
    pub remarks: Vec<String>,
    /// Whether the estimate rests on a trace.
    pub traced: bool,
    /// What running the rewrite showed, if that was asked for and its results were right.
    pub verification: Option<Verification>,
}

/// The outcome for a file.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    /// The GPU that gains are predicted for.
    pub gpu: String,
    /// Where and why the source does not parse. It is then left alone.
    pub syntax_error: Option<String>,
    /// In the order of the source.
    pub kernels: Vec<KernelReport>,
}

impl Rewrite {
    fn new(plan: &Plan, estimate: Estimate) -> Self {
        let (subject, scheme) = (&plan.subject, &plan.scheme);
        let (transformation, what) = match &plan.pattern {
            Pattern::Tables(tables) => {
                match tables.last().zip(scheme.layouts.last()).filter(|(_, layout)| layout.spread) {
                    Some((table, layout)) => {
                        let percent = (layout.slice * u64::from(scheme.size) * 100).div_ceil(table.elements);
                        let part =
                            if percent < 100 { format!("the first {percent}% of ") } else { String::new() };
                        (
                            Transformation::SpreadTable,
                            format!("spread {part}{} over the shared memory of", table.name),
                        )
                    }
                    None => (
                        Transformation::GatherAtomics,
                        format!("gather the atomics on {subject} in shared memory, and merge them in"),
                    ),
                }
            }
            Pattern::Merge => {
                (Transformation::MergePartials, format!("merge the blocks' shares of {subject} in"))
            }
            Pattern::Tile => (Transformation::ShareTile, format!("load the tile {subject} once for")),
            Pattern::Halo => {
                (Transformation::ShareHalo, format!("take the halo of {subject} from the neighbours in"))
            }
        };
        let grid = if scheme.shrinks { ", on a grid no larger than the resident clusters" } else { "" };
        let description = format!("{what} clusters of {}{grid}", scheme.size);
        Self {
            transformation,
            description,
            cluster_size: scheme.size,
            shrinks_grid: scheme.shrinks,
            predicted_gain: estimate.gain(),
            estimate,
        }
    }
}

impl KernelReport {
    pub(super) fn new(name: &str, place: String, choice: &Choice, traced: bool) -> Self {
        let rewrite = choice.best.as_ref().map(|(plan, estimate)| Rewrite::new(plan, *estimate));
        let mut remarks = choice.remarks.clone();
        let verification = choice.verdict.clone().and_then(Result::ok);
        let pays = match &choice.verdict {
            Some(Ok(run)) => run.simulated_gain > 1.0,
            Some(Err(fault)) => {
                remarks.insert(0, fault.clone());
                true
            }
            None => rewrite.as_ref().is_none_or(|rewrite| rewrite.predicted_gain >= WORTHWHILE),
        };
        if !pays {
            remarks.insert(
                0,
                if choice.accepted {
                    "forced: it does not pay"
                } else {
                    "it does not pay; --force makes the change anyway"
                }
                .into(),
            );
        }
        Self { name: name.into(), place, changed: choice.accepted, rewrite, remarks, traced, verification }
    }
}

impl Report {
    /// Whether any launch was rewritten.
    pub fn changed(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.changed)
    }

    /// Writes it for people.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(error) = &self.syntax_error {
            return writeln!(out, "{error}; the source is left alone");
        }
        for kernel in &self.kernels {
            writeln!(
                out,
                "{}: {}: {}",
                kernel.place,
                kernel.name,
                if kernel.changed { "changed" } else { "declined" }
            )?;
            if let Some(Rewrite { description, predicted_gain, estimate, .. }) = &kernel.rewrite {
                writeln!(out, "  {}: {description}", if kernel.changed { "done" } else { "best" })?;
                let (before, after, basis) = (
                    estimate.original_us,
                    estimate.clustered_us,
                    if kernel.traced { ", from its trace" } else { "" },
                );
                writeln!(
                    out,
                    "  predicted on {}{basis}: {predicted_gain:.2} times as fast, {before:.1} to {after:.1} us",
                    self.gpu
                )?;
            }
            if let Some(Verification { original_us, clustered_us, simulated_gain, compared_bytes }) =
                kernel.verification
            {
                let compared = count(compared_bytes);
                writeln!(out, "  verified: {compared} bytes of device memory agree with the original's")?;
                writeln!(
                    out,
                    "  simulated on {}: {simulated_gain:.2} times as fast, {original_us:.1} to {clustered_us:.1} us",
                    self.gpu
                )?;
            }
            kernel.remarks.iter().try_for_each(|remark| writeln!(out, "  {remark}"))?;
        }
        match (self.kernels.len(), self.kernels.iter().filter(|kernel| kernel.changed).count()) {
            (0, _) => writeln!(out, "no kernels; the output is a copy of the input"),
            (_, 0) => writeln!(out, "all declined; the output is a copy of the input"),
            (all, changed) => writeln!(out, "{changed} of {all} changed"),
        }
    }
}
