//! A GPU that is given its work piece by piece.

use super::machine::Machine;
use crate::Options;
use crate::results::KernelResult;
use warpclock_base::Result;
use warpclock_engine::host::Placement;
use warpclock_gpu::Gpu;
use warpclock_trace::Kernel;

/// A simulated GPU that runs one launch after another, and keeps its caches and threads between them.
///
/// After an error it cannot go on, and gives that error again.
pub struct Simulator {
    pub(super) machine: Machine,
    launches: usize,
    cycles: u64,
    elapsed_ns: f64,
    failure: Result<()>,
}

impl Simulator {
    /// An idle GPU with empty caches. Options that choose among a trace's launches have no effect.
    pub fn new(gpu: &Gpu, options: &Options) -> Result<Self> {
        gpu.validate()?;
        options.check()?;
        Ok(Self::placed(gpu, options, options.placement()?))
    }

    pub(super) fn placed(gpu: &Gpu, options: &Options, placement: Placement) -> Self {
        let machine = Machine::new(gpu, options, placement);
        Self { machine, launches: 0, cycles: 0, elapsed_ns: 0.0, failure: Ok(()) }
    }

    /// Copies from the host to device memory, which leaves the data in the L2.
    pub fn copy(&mut self, address: u64, bytes: u64) {
        self.machine.copy(address, bytes);
    }

    /// Runs a kernel to its end, after all the work before it.
    pub fn launch(&mut self, kernel: Kernel) -> Result<KernelResult> {
        self.launch_watched(kernel, |_| true)
    }

    pub(super) fn launch_watched(
        &mut self,
        kernel: Kernel,
        go_on: impl FnMut(f64) -> bool,
    ) -> Result<KernelResult> {
        self.failure.clone()?;
        let result =
            self.machine.launch(kernel, go_on).inspect_err(|error| self.failure = Err(error.clone()))?;
        self.launches += 1;
        let result =
            KernelResult { id: self.launches, start: self.cycles, start_ns: self.elapsed_ns, ..result };
        self.cycles += result.cycles;
        self.elapsed_ns += result.duration_ns;
        Ok(result)
    }

    /// The SM cycles of the kernels so far.
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// The time that all the work so far has taken.
    pub fn elapsed_ns(&self) -> f64 {
        self.elapsed_ns
    }
}
