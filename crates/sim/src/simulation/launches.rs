//! A trace's commands as simulators take them, and what has come of them.

use parking_lot::Mutex;

use super::{Observer, Simulator};
use crate::results::KernelResult;
use warpclock_base::{Error, Progress, Result};
use warpclock_trace::{Command, Trace};

pub(super) struct Launches<'a> {
    trace: &'a dyn Trace,
    /// The indices of those to simulate, in order.
    chosen: &'a [usize],
    /// Their summed [`Trace::weight`].
    pub weight: f64,
    progress: &'a Progress,
    finished: Observer<'a>,
    state: Mutex<State<'a>>,
}

struct State<'a> {
    commands: std::slice::Iter<'a, Command>,
    done: f64,
    results: Vec<KernelResult>,
    /// The earliest launch that has failed. Those before it go on, so it ends up the same on any threads.
    failure: Option<(usize, Error)>,
}

impl<'a> Launches<'a> {
    pub fn new(
        trace: &'a dyn Trace,
        chosen: &'a [usize],
        progress: &'a Progress,
        finished: Observer<'a>,
    ) -> Self {
        let weight = chosen.iter().map(|&index| trace.weight(index) as f64).sum::<f64>().max(1.0);
        let state =
            State { commands: trace.commands().iter(), done: 0.0, results: Vec::new(), failure: None };
        Self { trace, chosen, weight, progress, finished, state: Mutex::new(state) }
    }

    /// Gives a simulator one command after another, until none is left or the run ends early.
    pub fn feed(&self, simulator: &mut Simulator, cold: bool) {
        let mut first = true;
        let next = || self.state.lock().commands.next();
        while let Some(&command) = next() {
            match command {
                Command::Copy { address, bytes } => simulator.copy(address, bytes),
                Command::Launch(index) if self.chosen.binary_search(&index).is_ok() => {
                    first |= cold;
                    match self.launch(simulator, index, &mut first) {
                        Ok(kernel) => {
                            let mut kernel = KernelResult { id: index + 1, ..kernel };
                            (self.finished)(&mut kernel);
                            self.state.lock().results.push(kernel);
                        }
                        Err(Error::Interrupted) => return,
                        Err(error) => return self.fail(index, error),
                    }
                }
                _ => {}
            }
        }
    }

    fn launch(&self, simulator: &mut Simulator, index: usize, begins_job: &mut bool) -> Result<KernelResult> {
        let (share, mut told) = (self.trace.weight(index) as f64 / self.weight, 0.0);
        let mut go_on = |fraction: f64| {
            let mut state = self.state.lock();
            state.done += share * (fraction - std::mem::replace(&mut told, fraction));
            self.progress.set_fraction(state.done.min(1.0));
            !self.progress.stopped() && state.failure.as_ref().is_none_or(|(failed, _)| index < *failed)
        };
        if !go_on(0.0) {
            return Err(Error::Interrupted);
        }
        if std::mem::take(begins_job) {
            simulator.machine.engine.begin_job();
        }
        let result = simulator.launch_watched(self.trace.kernel(index)?, &mut go_on)?;
        go_on(1.0);
        Ok(result)
    }

    fn fail(&self, index: usize, error: Error) {
        let failure = &mut self.state.lock().failure;
        if failure.as_ref().is_none_or(|(failed, _)| index < *failed) {
            *failure = Some((index, error));
        }
    }

    /// Ends every launch soon, since a simulator has panicked.
    pub fn abandon(&self) {
        self.fail(0, Error::Interrupted);
    }

    /// The kernels that have finished, in order, and the earliest failure. None after it is kept.
    pub fn finish(self) -> (Vec<KernelResult>, Option<Error>) {
        let State { mut results, failure, .. } = self.state.into_inner();
        results.retain(|kernel| failure.as_ref().is_none_or(|(failed, _)| kernel.id <= *failed));
        results.sort_by_key(|kernel| kernel.id);
        (results, failure.map(|(_, error)| error))
    }
}
