//! `warpclock clusterize`

use std::path::PathBuf;

use crate::clusterize::{Options, Runner, clusterize_verified};
use crate::execute::Program;
use crate::job::{ProgramOptions, SimulatedRunner};
use crate::{Error, Progress, Result};

use super::args::{GpuArgs, ProgramArgs, print_notes};
use super::output::{Destination, first_repeat};
use super::watch;

/// The first generation with clusters, whose preset is the default.
const HOPPER: u32 = 90;

#[derive(clap::Args)]
pub struct Args {
    /// A CUDA source file
    #[arg(value_name = "IN.cu")]
    input: PathBuf,
    /// Write the new source; - is standard output [default: only report]
    #[arg(short, long, value_name = "OUT.cu")]
    output: Option<PathBuf>,
    /// Print the change as a patch; the report then goes to standard error
    #[arg(long)]
    diff: bool,
    /// Write the report as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Make the best legal change even where it is not predicted to pay
    #[arg(long)]
    force: bool,
    /// Consider only clusters of this many blocks: 2, 4 or 8
    #[arg(long, value_name = "N")]
    cluster_size: Option<u32>,
    /// Allow floating-point sums that a thread makes in order to be regrouped
    #[arg(long)]
    reorder_sums: bool,
    /// Run the program before and after each change, and keep only those that give its results and are simulated to be faster
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    program: ProgramArgs,
    /// A trace of the program, or its .cu file, for the cost model
    #[arg(long, value_name = "TRACE")]
    trace: Option<PathBuf>,
    /// Define a macro, as for the compiler
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
    /// Look for headers here, as the compiler does
    #[arg(short = 'I', value_name = "FOLDER")]
    include_folders: Vec<PathBuf>,
    #[command(flatten)]
    gpu: GpuArgs,
}

pub fn run(args: Args) -> Result<()> {
    let gpu = args.gpu.resolve(HOPPER)?;
    let (given, progress) =
        (args.program.options(), if args.verify { watch::interruptible() } else { Progress::default() });
    let Args { force, cluster_size, reorder_sums, defines, include_folders, .. } = args;
    let options = Options { force, cluster_size, reorder_sums, defines, include_folders };
    let mut runner = SimulatedRunner::new(&args.input, &gpu, &options, &given, &progress);
    let is_run = args.verify || args.trace.as_deref().is_some_and(Program::is_source);
    if !is_run && given != ProgramOptions::default() {
        return Err(Error::invalid("--nvcc and arguments after -- are for --verify, which runs the program"));
    }
    let trace = args.trace.as_ref().map(|path| runner.open(path)).transpose()?;
    let runner = args.verify.then_some(&mut runner as &mut dyn Runner);
    let done = clusterize_verified(&args.input, &gpu, trace.as_deref(), &options, runner)?;
    trace.as_deref().into_iter().for_each(print_notes);

    let inputs = || {
        done.files
            .iter()
            .chain(&args.trace)
            .map(PathBuf::as_path)
            .chain(args.gpu.inputs())
            .chain(args.program.inputs())
    };
    let destination =
        |path: &Option<PathBuf>| path.as_ref().map(|path| Destination::new(path, inputs())).transpose();
    let (output, json) = (destination(&args.output)?, destination(&args.json)?);
    let patch = args.diff.then_some(Destination::Stdout);
    let all: Vec<_> = [&output, &json, &patch].into_iter().flatten().collect();
    if first_repeat(&all).is_some() {
        return Err(Error::invalid("two of -o, --json and --diff would go to the same place"));
    }
    output.iter().try_for_each(|to| to.write(|out| out.write_all(&done.output)))?;
    patch.iter().try_for_each(|to| to.write(|out| out.write_all(&done.diff())))?;
    json.iter().try_for_each(|to| to.write_json(&done.report))?;
    if all.iter().any(|to| matches!(to, Destination::Stdout)) {
        // With standard error closed there is nobody to tell.
        let _ = done.report.write_text(&mut std::io::stderr());
        return Ok(());
    }
    Destination::Stdout.write(|out| done.report.write_text(out))
}
