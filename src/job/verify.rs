//! Running programs for `warpclock clusterize --verify`.

use std::path::Path;
use std::process::Stdio;

use super::{Execution, Job, ProgramOptions};
use crate::clusterize::{self, Launches, Runner};
use crate::execute::{Inspector, Program};
use crate::gpu::Gpu;
use crate::trace::Trace;
use crate::{Error, Options, Progress, Result, execute, simulate_watched};

/// Executes a program and its rewrites, and simulates their traces. What they print is dropped.
#[derive(Debug, Clone)]
pub struct SimulatedRunner {
    gpu: Gpu,
    given: ProgramOptions,
    progress: Progress,
}

impl SimulatedRunner {
    /// For the file `input`. The macros and the folders of `options` go to the compiler too.
    pub fn new(
        input: &Path,
        gpu: &Gpu,
        options: &clusterize::Options,
        given: &ProgramOptions,
        progress: &Progress,
    ) -> Self {
        // A rewrite is compiled elsewhere, and must still find the headers beside the input.
        let beside = Path::new(".").join(input).with_file_name("");
        let folders = [&beside]
            .into_iter()
            .chain(&options.include_folders)
            .map(|folder| format!("-I{}", folder.display()));
        let defines = options.defines.iter().map(|define| format!("-D{define}"));
        let nvcc = folders.chain(defines).chain(given.nvcc.iter().cloned()).collect();
        Self { gpu: gpu.clone(), given: ProgramOptions { nvcc, ..given.clone() }, progress: progress.clone() }
    }

    /// Opens a trace, or traces a `.cu` file.
    pub fn open(&self, path: &Path) -> Result<Box<dyn Trace>> {
        if Program::is_source(path) {
            self.trace(path, None)
        } else {
            Job::new(path).open_trace(&self.progress)
        }
    }

    fn trace(&self, source: &Path, inspect: Option<Inspector>) -> Result<Box<dyn Trace>> {
        let options = execute::Options { progress: self.progress.clone(), ..execute::Options::default() };
        Execution::new(source, &self.given, options).to_temporary(&self.gpu, Stdio::null(), inspect)?.open()
    }
}

impl Runner for SimulatedRunner {
    fn run(&mut self, source: &Path, inspect: &mut dyn FnMut(u64, &[u8])) -> Result<Launches> {
        let trace = self.trace(source, Some(inspect))?;
        let result = simulate_watched(&*trace, &self.gpu, &Options::default(), &self.progress)?;
        if result.interrupted {
            return Err(Error::Interrupted);
        }
        Ok(result.kernels.into_iter().map(|kernel| (kernel.name, kernel.duration_ns / 1e3)).collect())
    }
}
