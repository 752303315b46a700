//! `warpclock trace`

use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use warpclock_base::numbers::{count, counted};

use super::args::{GpuArgs, ProgramArgs, parse_range, threads_parser};
use super::output::{Destination, free_name_beside, is_taken};
use super::{note, tell, watch};
use crate::execute::{self, Message, Totals};
use crate::job::Execution;
use crate::{Error, Result, files};

#[derive(clap::Args)]
pub struct Args {
    /// A .cu file, or an executable linked with `nvcc -cudart shared`. It is run, with your rights
    program: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "FILE.wct")]
    output: PathBuf,
    /// Record only these launches, counted from 1, such as 1,4-7; all are executed
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_range)]
    kernels: Vec<RangeInclusive<usize>>,
    /// Host threads; the trace does not depend on them [default: as many as help]
    #[arg(long, value_name = "N", value_parser = threads_parser())]
    threads: Option<usize>,
    #[command(flatten)]
    given: ProgramArgs,
    #[command(flatten)]
    gpu: GpuArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let inputs = args.gpu.inputs().chain(args.given.inputs()).chain([args.program.as_path()]);
    let output = match Destination::new(&args.output, inputs)? {
        Destination::File(path) if execute::Program::is_source(&path) => {
            return Err(Error::file(path, "a trace is not written over source; name a .wct"));
        }
        Destination::File(path) if !files::is_stream(&path) => path,
        _ => return Err(Error::invalid("a .wct is read in any order, so it must go to a file")),
    };
    let progress = watch::interruptible();
    let options = execute::Options { kernels: args.kernels.clone(), threads: args.threads, progress };
    let execution = Execution::new(&args.program, &args.given.options(), options);
    let chosen = execution.gpu(&args.gpu.choice())?;
    chosen.notes.iter().for_each(note);
    // An earlier trace is replaced only once this one is known to be whole.
    let mut written =
        if is_taken(&output) { free_name_beside(&files::resolve(&output)) } else { output.clone() };
    let traced = execution.trace(&chosen.gpu, &written, Stdio::inherit(), &pass_on, None)?;
    traced.notes.iter().filter(|text| !text.starts_with(execute::CUT_SHORT)).for_each(note);
    if written != output && traced.totals.recorded > 0 {
        if traced.is_whole() {
            fs::metadata(&output)
                .and_then(|old| fs::set_permissions(&written, old.permissions()))
                .and_then(|()| fs::rename(&written, files::resolve(&output)))
                .map_err(|error| Error::file(&written, error))?;
            written = output.clone();
        } else {
            note(format!("{} is kept, since this trace is not whole", output.display()));
        }
    }
    report(&traced.totals, &chosen.gpu.name, if traced.totals.recorded > 0 { &written } else { &output });

    let (status, launches) = (traced.end.clone()?, traced.totals.launches);
    if let Some(signal) = status.signal() {
        tell("error", format!("the program was ended by {status}"));
        return Ok(ExitCode::from(128 + signal as u8));
    }
    match args.kernels.iter().find(|range| *range.start() > launches) {
        Some(range) if status.success() && traced.is_whole() => Err(Error::invalid(format!(
            "there is no kernel {}: the program made {launches}, counted from 1",
            range.start()
        ))),
        _ => Ok(ExitCode::from(status.code().unwrap_or(1) as u8)),
    }
}

fn pass_on(message: Message) {
    match message {
        Message::Compiler(text) => tell("nvcc", text),
        Message::Note(text) => note(text),
        Message::Fault(text) => tell("error", text),
    }
}

fn report(totals: &Totals, gpu: &str, output: &Path) {
    if totals.launches > 0 {
        let (instructions, seconds) = (totals.warp_instructions, totals.kernel_time.as_secs_f64());
        let (kernels, rate) =
            (counted(totals.launches as u64, "kernel"), instructions as f64 / seconds / 1e6);
        let count = count(instructions);
        tell(
            "executed",
            format!(
                "{kernels} for {gpu}: {count} warp instructions in {seconds:.3} s, {rate:.1} million a second"
            ),
        );
    }
    match totals.recorded {
        0 => note(format!("no kernel was recorded, so {} was not written", output.display())),
        recorded => {
            tell("wrote", format!("{}, with {}", output.display(), counted(recorded as u64, "kernel")))
        }
    }
}
