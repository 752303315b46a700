//! Running a whole CUDA program into a trace.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use warpclock_base::{Error, Result};
use warpclock_gpu::Gpu;

use crate::binary::Executable;
use crate::context::{Clock, Context, Options, Totals};
use crate::process::{Guest, STATIC_RUNTIME, StandIn, Start, closed_library};
use crate::runtime::Runtime;
use crate::toolkit::{Build, Tool, compile};

/// A CUDA program, and what to give it.
#[derive(Debug, Clone, Default)]
pub struct Program {
    /// A `.cu` file, or an executable that is linked with `-cudart shared`.
    pub path: PathBuf,
    /// Further flags and files for nvcc.
    pub nvcc: Vec<OsString>,
    /// The program's own arguments.
    pub arguments: Vec<OsString>,
}

/// Something that the user should hear of at once.
#[derive(Debug, Clone, Copy)]
pub enum Message<'a> {
    /// What nvcc printed, although it succeeded.
    Compiler(&'a str),
    /// A call that failed, and why.
    Note(&'a str),
    /// What stopped a kernel.
    Fault(&'a str),
}

/// Sees device memory, with its address, whenever the program copies it back or frees it, and at the end.
pub type Inspector<'a> = &'a mut dyn FnMut(u64, &[u8]);

/// The caller's part in a run.
pub struct Hooks<'a> {
    /// What `cudaEventElapsedTime` reads.
    pub clock: &'a mut dyn Clock,
    /// Tells the user.
    pub tell: &'a dyn Fn(Message<'_>),
    /// For comparing two runs.
    pub inspect: Option<Inspector<'a>>,
}

/// How a program ran.
#[derive(Debug)]
pub struct Traced {
    /// The status that it ended with, or why it was stopped. The finished launches are in the trace anyway.
    pub end: Result<ExitStatus>,
    /// What each kernel that faulted did.
    pub faults: Vec<String>,
    /// What was executed. Without a recorded launch, no file is written.
    pub totals: Totals,
    /// What qualifies the trace.
    pub notes: Vec<String>,
}

/// The start of the note of a trace that is not whole.
pub const CUT_SHORT: &str = "only the launches that had finished are in the trace";

/// Why a run has fewer launches than the program meant to make, if it has.
fn cut_short(end: &Result<ExitStatus>, faults: &[String]) -> Option<String> {
    match end {
        Err(error) => Some(error.to_string()),
        Ok(status) if status.code().is_none() => Some(format!("the program was ended by {status}")),
        Ok(_) => faults.first().cloned(),
    }
}

impl Traced {
    /// Whether the program came to its own end, whatever its status, and no kernel faulted.
    pub fn is_whole(&self) -> bool {
        cut_short(&self.end, &self.faults).is_none()
    }
}

impl Program {
    /// Whether a file of this name is CUDA source.
    pub fn is_source(path: &Path) -> bool {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("cu"))
    }

    /// The newest SM number that an executable has code for. Source has none.
    pub fn architecture(&self) -> Result<Option<u32>> {
        Ok(Executable::read(&self.path)?.architecture)
    }

    /// Runs the program on `gpu`, with this process's rights, and writes its trace to `output`.
    pub fn trace(
        &self,
        gpu: &Gpu,
        output: &Path,
        options: Options,
        stdout: Stdio,
        hooks: Hooks,
    ) -> Result<Traced> {
        let progress = options.progress.clone();
        let stand_in = StandIn::unpack()?;
        let (executable, linked) = self.prepare(gpu, &stand_in, &options, hooks.tell)?;
        let release = linked.release().unwrap_or(StandIn::NEWEST);
        stand_in.choose(release).map_err(|cause| Error::file(&self.path, cause))?;
        let mut context = Context::new(gpu, Some(output), options)?;
        let name = if Self::is_source(&self.path) { self.path.with_extension("") } else { self.path.clone() };
        let shared = context.allocator.shared().file();
        let start = Start {
            executable: &executable,
            name: name.as_ref(),
            arguments: &self.arguments,
            stand_in: &stand_in,
            release,
            stdout,
            shared,
        };
        let cannot_run =
            |error| Error::file(&self.path, format!("is not a .cu file, and cannot be run: {error}"));
        let mut guest = Guest::start(start, &progress).map_err(cannot_run)?;

        let Hooks { clock, tell, mut inspect } = hooks;
        let inspect = inspect.as_mut().map(|inspect| &mut **inspect as Inspector);
        let mut runtime = Runtime::new(&mut context, &mut guest, Hooks { clock: &mut *clock, tell, inspect });
        let served = runtime.serve();
        let (was_called, faults) = (runtime.was_called(), runtime.faults);
        let mut end = served.and_then(|()| guest.wait().map_err(cannot_run)?.ok_or(Error::Interrupted));
        drop(guest);
        // The loader stops a program whose closed library is not installed.
        let closed = linked.libraries.iter().find_map(|library| closed_library(library));
        if let Some(advice) =
            closed.filter(|_| !was_called && end.as_ref().is_ok_and(|status| !status.success()))
        {
            end = Err(Error::file(&self.path, advice));
        }
        if let Some(cause) = cut_short(&end, &faults) {
            context.recording.note(format!("{CUT_SHORT}: {cause}"));
        }
        let (totals, notes) = context.finish()?;
        Ok(Traced { end, faults, totals, notes })
    }

    /// The executable, compiled if need be.
    fn prepare(
        &self,
        gpu: &Gpu,
        stand_in: &StandIn,
        options: &Options,
        tell: &dyn Fn(Message),
    ) -> Result<(PathBuf, Executable)> {
        let linked = Executable::read(&self.path)?;
        if Self::is_source(&self.path) {
            Tool::Compiler.find().and(Tool::Disassembler.find())?;
            let build =
                Build { source: &self.path, arguments: &self.nvcc, architecture: gpu.architecture, stand_in };
            let (executable, warnings) = compile(&build, &options.progress)?;
            if !warnings.trim().is_empty() {
                tell(Message::Compiler(warnings.trim_end()));
            }
            return Executable::read(&executable).map(|linked| (executable, linked));
        }
        if !self.nvcc.is_empty() {
            return Err(Error::file(&self.path, "--nvcc is for a .cu file, and this is none"));
        }
        if linked.architecture.is_some() && linked.release().is_none() {
            return Err(Error::file(&self.path, STATIC_RUNTIME));
        }
        Ok((self.path.clone(), linked))
    }
}
