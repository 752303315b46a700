//! A trace cut down to some of its launches, so that `--kernels` imports no others.

use super::{Command, Kernel, Trace};
use warpclock_base::Result;

/// Every copy of a trace, and the chosen launches. Writing it as a `.wct` numbers those anew.
pub struct Selection<'a> {
    whole: &'a dyn Trace,
    commands: Vec<Command>,
}

impl<'a> Selection<'a> {
    /// `chosen` has the launches' indices, in order.
    pub fn new(whole: &'a dyn Trace, chosen: &[usize]) -> Self {
        let is_kept = |command: &Command| match command {
            Command::Copy { .. } => true,
            Command::Launch(index) => chosen.binary_search(index).is_ok(),
        };
        Self { whole, commands: whole.commands().iter().copied().filter(is_kept).collect() }
    }
}

impl Trace for Selection<'_> {
    fn commands(&self) -> &[Command] {
        &self.commands
    }

    fn architecture(&self) -> u32 {
        self.whole.architecture()
    }

    fn weight(&self, index: usize) -> u64 {
        self.whole.weight(index)
    }

    fn kernel(&self, index: usize) -> Result<Kernel> {
        self.whole.kernel(index)
    }

    fn kernel_watched(&self, index: usize, report: &(dyn Fn(f64) + Sync)) -> Result<Kernel> {
        self.whole.kernel_watched(index, report)
    }

    fn notes(&self) -> Vec<String> {
        self.whole.notes()
    }

    fn concurrency(&self) -> usize {
        self.whole.concurrency()
    }
}
