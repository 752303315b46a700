//! CUDA programs as traces: `warpclock trace`, and a `.cu` file wherever a trace is asked for.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::Deserialize;
use tempfile::TempDir;

use super::{ChosenGpu, GpuChoice, Job};
use crate::execute::{self, Clock, Hooks, Inspector, Message, Program, Traced};
use crate::gpu::Gpu;
use crate::import::{self, ImportOptions};
use crate::origin::Origin;
use crate::trace::{Command, Kernel, Order, Trace};
use crate::{Error, Options, Progress, Result, Simulator};

/// The generation that source is compiled for where no GPU is named: that of the validated preset.
pub const SOURCE_ARCHITECTURE: u32 = 90;

/// What a CUDA program is compiled and run with.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ProgramOptions {
    /// Further flags and files for nvcc.
    pub nvcc: Vec<String>,
    /// The program's own arguments.
    pub arguments: Vec<String>,
}

impl ProgramOptions {
    const KEYS: [&str; 2] = ["nvcc", "arguments"];

    /// Records these among the options of a result.
    pub fn add_to(&self, origin: &mut Origin) {
        let given =
            Self::KEYS.into_iter().zip([&self.nvcc, &self.arguments]).filter(|(_, words)| !words.is_empty());
        origin.options.extend(given.map(|(key, words)| (key.into(), words.clone().into())));
    }

    /// Takes what was not given from an earlier result.
    pub(super) fn or_those_of(mut self, origin: &Origin) -> Self {
        for (key, words) in Self::KEYS.into_iter().zip([&mut self.nvcc, &mut self.arguments]) {
            if let Some(earlier) = origin.options.get(key).filter(|_| words.is_empty()) {
                *words = Vec::deserialize(earlier).unwrap_or_default();
            }
        }
        self
    }
}

/// A simulator that starts when a program first asks for a time.
struct SimulatedClock<'a> {
    gpu: &'a Gpu,
    options: Options,
    progress: &'a Progress,
    simulator: Option<Simulator>,
}

impl SimulatedClock<'_> {
    fn simulator(&mut self) -> Result<&mut Simulator> {
        let started = || Simulator::watched(self.gpu, &self.options, self.progress);
        let simulator = self.simulator.take().map_or_else(started, Ok)?;
        Ok(self.simulator.insert(simulator))
    }
}

impl Clock for SimulatedClock<'_> {
    fn push(&mut self, command: Command, order: Order<'_>, kernel: Option<Kernel>) -> Result<()> {
        self.simulator()?.submit(command, order, kernel)
    }

    fn ended_ns(&mut self, positions: &[u32]) -> Result<f64> {
        let simulator = self.simulator()?;
        simulator.wait()?;
        Ok(positions.iter().filter_map(|&position| simulator.ended_ns(position as usize)).fold(0.0, f64::max))
    }
}

/// A program, and how to run it.
#[derive(Debug, Clone)]
pub struct Execution {
    program: Program,
    options: execute::Options,
}

/// A program's trace in a temporary file, which goes with this.
#[derive(Debug)]
pub struct ProgramTrace(TempDir);

impl ProgramTrace {
    /// The `.wct`.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("program.wct")
    }

    /// Opens it. The trace can be read for as long as it is open.
    pub fn open(&self) -> Result<Box<dyn Trace>> {
        import::open(self.path(), &ImportOptions::default())
    }
}

impl Execution {
    /// A run of the `.cu` file or the executable at `path`.
    pub fn new(path: &Path, given: &ProgramOptions, options: execute::Options) -> Self {
        let [nvcc, arguments] =
            [&given.nvcc, &given.arguments].map(|words| words.iter().map(Into::into).collect());
        Self { program: Program { path: path.into(), nvcc, arguments }, options }
    }

    /// The GPU that it runs on: by default, that of an executable's newest code.
    pub fn gpu(&self, choice: &GpuChoice) -> Result<ChosenGpu> {
        choice.resolve(self.program.architecture()?.unwrap_or(SOURCE_ARCHITECTURE))
    }

    /// `warpclock trace`. The program's `cudaEventElapsedTime` gives simulated times.
    pub fn trace(
        &self,
        gpu: &Gpu,
        output: &Path,
        stdout: Stdio,
        tell: &dyn Fn(Message),
        inspect: Option<Inspector>,
    ) -> Result<Traced> {
        let execute::Options { threads, progress, .. } = &self.options;
        let options = Options { threads: *threads, ..Options::default() };
        let clock = &mut SimulatedClock { gpu, options, progress, simulator: None };
        let inspect = inspect.map(|inspect| inspect as Inspector);
        self.program.trace(gpu, output, self.options.clone(), stdout, Hooks { clock, tell, inspect })
    }

    /// Traces the program for another command, so it must run to a good end.
    pub fn to_temporary(&self, gpu: &Gpu, stdout: Stdio, inspect: Option<Inspector>) -> Result<ProgramTrace> {
        let trace =
            ProgramTrace(tempfile::tempdir().map_err(|error| Error::file(std::env::temp_dir(), error))?);
        let Traced { end, faults, totals, notes } =
            self.trace(gpu, &trace.path(), stdout, &|_| {}, inspect)?;
        let cause = match (faults.first(), end?) {
            (Some(fault), _) => fault.clone(),
            (_, status) if !status.success() => {
                format!("the program failed ({status}); `warpclock trace` keeps such a run")
            }
            _ if totals.recorded == 0 => "the program launched no kernel".into(),
            _ => return Ok(trace),
        };
        Err(Error::file(
            &self.program.path,
            [cause]
                .into_iter()
                .chain(notes.into_iter().filter(|note| !note.starts_with(execute::CUT_SHORT)))
                .collect::<Vec<_>>()
                .join("\n"),
        ))
    }
}

impl Job {
    /// If the trace is a `.cu` file, runs it on the GPU that `gpu` gives for a default SM number. What the
    /// program prints goes to standard error.
    pub fn trace_source(
        &self,
        gpu: &dyn Fn(u32) -> Result<Gpu>,
        progress: &Progress,
    ) -> Result<Option<ProgramTrace>> {
        let refuse = |cause: &str| Err(Error::file(&self.trace, cause));
        match (Program::is_source(&self.trace), &self.sass) {
            (true, None) => {}
            (true, Some(_)) => return refuse("--sass is for a trace; a program has its own control bits"),
            _ if self.program == ProgramOptions::default() => return Ok(None),
            _ => return refuse("--nvcc and arguments after -- are for a .cu file, and this is none"),
        }
        let options = execute::Options {
            threads: self.options.threads,
            progress: progress.clone(),
            kernels: Vec::new(),
        };
        let execution = Execution::new(&self.trace, &self.program, options);
        execution.to_temporary(&gpu(SOURCE_ARCHITECTURE)?, std::io::stderr().into(), None).map(Some)
    }

    /// Opens the trace, which for a `.cu` file means running it.
    pub fn open_trace(&self, progress: &Progress) -> Result<Box<dyn Trace>> {
        if let Some(traced) =
            self.trace_source(&|architecture| Ok(self.gpu.resolve(architecture)?.gpu), progress)?
        {
            return traced.open();
        }
        let (sass, threads, progress) = (self.sass.clone(), self.options.threads, progress.clone());
        import::open(&self.trace, &ImportOptions { sass, threads, progress })
    }
}
