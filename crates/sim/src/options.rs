//! How to simulate.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use warpclock_base::{Error, Result};
use warpclock_engine::host::Placement;
use warpclock_trace::{Command, Trace};

/// How to simulate. The default is exact, with warm caches, on as many threads as help.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Host threads; `None` chooses. The result does not depend on it.
    pub threads: Option<usize>,
    /// The name or the file of a plan that places the threads on the host. The result does not depend on it.
    pub partitions: Option<PathBuf>,
    /// Cycles by which a window may exceed the lookahead. 0 is exact.
    pub slack: u32,
    /// Empty every cache before each kernel.
    pub cold: bool,
    /// The launches to simulate, counted from 1; empty means all.
    pub kernels: Vec<RangeInclusive<usize>>,
    /// Issue straight-line compute instructions as runs.
    pub coalesce: bool,
    /// Also report each instruction, activity over time and latency histograms.
    pub detail: bool,
    /// Run twice on one thread, and project the time on more.
    #[serde(default)]
    pub project: bool,
    /// Run one command at a time, in the trace's order, whatever their streams.
    #[serde(default)]
    pub in_order: bool,
    /// Cut a long warm run into segments, which go side by side. Each starts from caches filled without timing.
    #[serde(default = "yes")]
    pub segments: bool,
    /// Estimate the totals from some of the launches, to within this many percent.
    #[serde(default)]
    pub sample: Option<f64>,
    /// A folder that keeps finished segments, from which a later run goes on. The result does not depend on it.
    #[serde(default)]
    pub store: Option<PathBuf>,
}

fn yes() -> bool {
    true
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: None,
            partitions: None,
            slack: 0,
            cold: false,
            kernels: Vec::new(),
            coalesce: true,
            detail: false,
            project: false,
            in_order: false,
            segments: true,
            sample: None,
            store: None,
        }
    }
}

impl Options {
    /// The most host threads that can be asked for.
    pub const MAX_THREADS: usize = 1024;
    /// The most slack that can be asked for.
    pub const MAX_SLACK: u32 = 512;

    /// The threads that the options ask for on this host.
    pub fn placement(&self) -> Result<Placement> {
        match (&self.partitions, self.threads) {
            (None, None | Some(1)) if self.project => Ok(Placement::automatic(Some(1))),
            _ if self.project => {
                Err(Error::invalid("a projection is recorded on one thread, without a plan"))
            }
            (Some(plan), threads) => Placement::load(plan, threads),
            (None, threads) => Ok(Placement::automatic(threads)),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.threads == Some(0) {
            return Err(Error::invalid("threads must be at least 1"));
        }
        if self.slack > Self::MAX_SLACK {
            return Err(Error::invalid(format!("slack is {}; the most is {}", self.slack, Self::MAX_SLACK)));
        }
        if let Some(percent) = self.sample.filter(|percent| !(*percent > 0.0 && *percent < 100.0)) {
            return Err(Error::invalid(format!(
                "a sample's error is {percent}%; it must be above 0 and below 100"
            )));
        }
        if self.project && (self.sample.is_some() || self.store.is_some()) {
            return Err(Error::invalid("a projection is of a whole run, without a sample or a store"));
        }
        Ok(())
    }

    /// Checks the options against a trace, and returns the indices of the launches that they choose.
    pub fn choose(&self, trace: &dyn Trace) -> Result<Vec<usize>> {
        self.check()?;
        let count = trace.commands().iter().filter(|command| matches!(command, Command::Launch(_))).count();
        if let Some(range) = self.kernels.iter().find(|range| !(1..=count).contains(range.start())) {
            return Err(Error::invalid(format!(
                "there is no kernel {}: the trace has {count}, counted from 1",
                range.start()
            )));
        }
        let wanted = |index: &usize| {
            self.kernels.is_empty() || self.kernels.iter().any(|range| range.contains(&(index + 1)))
        };
        Ok((0..count).filter(wanted).collect())
    }
}
