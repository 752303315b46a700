//! A GPU that is given its work piece by piece.

use rustc_hash::FxHashSet;

use super::clock;
use super::group::Host;
use super::machine::Machine;
use super::order::{QUEUE_DEPTH, Steps, groups};
use super::timeline::{Time, Timeline, nanoseconds};
use crate::Options;
use crate::results::KernelResult;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_trace::{Command, Kernel, Order};

/// A simulated GPU that keeps its caches and threads from one launch to the next.
///
/// [`Simulator::launch`] and [`Simulator::copy`] run one thing after another. For streams, [`Simulator::submit`]
/// each command of a [`Schedule`](warpclock_trace::Schedule). After an error it cannot go on, and gives that
/// error again.
pub struct Simulator {
    machine: Machine,
    in_order: bool,
    /// The commands that have been submitted and not yet simulated.
    queue: Steps,
    /// Their kernels, each with whether its code has run before.
    kernels: Vec<Option<(Kernel, bool)>>,
    launches: usize,
    names: FxHashSet<String>,
    /// When each command ended.
    ends: Vec<Time>,
    timeline: Timeline,
    failure: Result<()>,
    progress: Progress,
}

/// One group of the queue.
struct Queued<'a> {
    kernels: &'a [Option<(Kernel, bool)>],
    ends: &'a mut [Time],
    start: Time,
    progress: &'a Progress,
}

impl Host for Queued<'_> {
    fn kernel(&mut self, step: usize) -> Result<(Kernel, bool)> {
        self.kernels[step].clone().ok_or_else(|| Error::invalid("a launch was submitted without its kernel"))
    }

    fn has_clusters(&self, step: usize) -> bool {
        self.kernels[step].as_ref().is_some_and(|(kernel, _)| kernel.launch.cluster_size() > 1)
    }

    fn go_on(&mut self, _share: f64) -> bool {
        !self.progress.stopped()
    }

    fn ended(&mut self, step: usize, time: Time) {
        self.ends[step] = self.start.saturating_add(time);
    }
}

impl Simulator {
    /// An idle GPU with empty caches. Options that choose among a trace's launches have no effect.
    pub fn new(gpu: &Gpu, options: &Options) -> Result<Self> {
        Self::watched(gpu, options, &Progress::default())
    }

    /// Like [`Simulator::new`], but another thread can stop it, which gives [`Error::Interrupted`].
    pub fn watched(gpu: &Gpu, options: &Options, progress: &Progress) -> Result<Self> {
        gpu.validate()?;
        options.check()?;
        let (machine, in_order) =
            (Machine::new(gpu, options, options.placement()?), options.cold || options.in_order);
        let (queue, kernels, names, ends, timeline) = Default::default();
        Ok(Self {
            machine,
            in_order,
            queue,
            kernels,
            launches: 0,
            names,
            ends,
            timeline,
            failure: Ok(()),
            progress: progress.clone(),
        })
    }

    /// Copies from the host to device memory after all the work before, which leaves the data in the L2.
    pub fn copy(&mut self, address: u64, bytes: u64) -> Result<()> {
        self.run_alone(Command::Copy { address, bytes }, None)
    }

    /// Runs a kernel to its end, after all the work before it.
    pub fn launch(&mut self, kernel: Kernel) -> Result<KernelResult> {
        self.run_alone(Command::Launch(self.launches), Some(kernel))?;
        Ok(self.timeline.kernels.pop().expect("the kernel has ended"))
    }

    fn run_alone(&mut self, command: Command, kernel: Option<Kernel>) -> Result<()> {
        self.simulate()?;
        self.submit(command, Order { stream: 0, after: &[], programmatic: None }, kernel)?;
        self.simulate()
    }

    /// Queues a command, with its kernel if it is a launch. `order` names earlier commands by their position
    /// among all that this simulator has been given. A queue of 1,024 is simulated to its end.
    pub fn submit(&mut self, command: Command, order: Order, kernel: Option<Kernel>) -> Result<()> {
        self.failure.clone()?;
        if self.in_order {
            self.queue.push_in_order(command, order.stream);
        } else {
            self.queue.push(command, order, |_| false);
        }
        self.launches += usize::from(kernel.is_some());
        self.kernels.push(kernel.map(|kernel| {
            let has_run = !self.names.insert(kernel.launch.name.clone());
            (kernel, has_run)
        }));
        if self.kernels.len() < QUEUE_DEPTH { Ok(()) } else { self.simulate() }
    }

    /// Simulates all that is queued. Returns the submitted kernels that have ended since the last call.
    pub fn wait(&mut self) -> Result<Vec<KernelResult>> {
        self.simulate()?;
        Ok(std::mem::take(&mut self.timeline.kernels))
    }

    fn simulate(&mut self) -> Result<()> {
        self.failure.clone()?;
        let first = self.ends.len();
        self.ends.resize(first + self.kernels.len(), 0);
        let steps = std::mem::replace(&mut self.queue, Steps::from(self.ends.len())).steps;
        let kernels = std::mem::take(&mut self.kernels);
        for range in groups(&steps, 0..steps.len()) {
            let (kernels, ends) = (&kernels[range.clone()], &mut self.ends[first + range.start..]);
            let mut host =
                Queued { kernels, ends, start: self.timeline.picoseconds, progress: &self.progress };
            let (timeline, outcome) = clock::run_within_limit(
                &mut self.machine,
                &steps[range.clone()],
                first + range.start,
                &mut host,
            );
            self.timeline.append(Timeline { copies: Vec::new(), ..timeline });
            outcome.inspect_err(|error| self.failure = Err(error.clone()))?;
        }
        Ok(())
    }

    /// When the command at a position ended, if it has been simulated.
    pub fn ended_ns(&self, position: usize) -> Option<f64> {
        self.ends.get(position).filter(|_| self.failure.is_ok()).copied().map(nanoseconds)
    }

    /// The SM cycles in which kernels have run so far.
    pub fn cycles(&self) -> u64 {
        self.timeline.cycles
    }

    /// The time that all the work simulated so far has taken.
    pub fn elapsed_ns(&self) -> f64 {
        nanoseconds(self.timeline.picoseconds)
    }
}
