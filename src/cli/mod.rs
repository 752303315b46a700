//! Arguments and exit status. Each command is a file with an `Args` and a `run`; [`args`], [`output`]
//! and [`watch`] hold what they share.

mod accel_sim;
mod args;
mod cache;
mod clusterize;
mod completions;
mod diff;
mod explain;
mod gpus;
mod import;
mod info;
mod output;
mod predict;
mod run;
mod sweep;
mod trace;
mod tune;
mod validate;
mod watch;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use crate::mechanism::Mechanism;
use crate::{Error, Result};
use clap::{Parser, Subcommand};
use parking_lot::Mutex;

/// Bad usage or input.
const FAILED: u8 = 2;
/// As a shell reports an end by Ctrl-C.
const INTERRUPTED: u8 = 130;

/// A fast, deterministic, trace-driven, cycle-level GPU simulator.
#[derive(Parser)]
#[command(version, after_help = "Accel-Sim's command line also works: warpclock -config FILE -trace FILE")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Only the command that was typed builds its arguments. A doc comment on a struct of arguments would then
// replace the command's own line of help, so those have plain comments.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Simulate a trace
    Run(run::Args),
    /// Run a CUDA program without a GPU, and record its trace
    Trace(trace::Args),
    /// Convert a trace to a .wct, which is smaller and much faster to read
    Import(import::Args),
    /// Try every combination of some settings, here or through Slurm
    Sweep(sweep::Args),
    #[command(hide = true)]
    SweepTask(sweep::TaskArgs),
    /// Give cycles for a design from an analytical model, calibrated by simulating another
    Predict(predict::Args),
    /// Say why kernels miss in the L1 and L2, and what would help
    Cache(cache::Args),
    /// Find what limits each kernel, by relaxing one resource at a time and simulating
    Explain(explain::Args),
    /// Compare two results: their keys, their kernels and their CPI stacks
    Diff(diff::Args),
    /// List a trace's kernels
    Info(info::Args),
    /// Compare a simulation with Nsight Compute's measurements
    Validate(validate::Args),
    /// Turn the output of the probes into a GPU description
    Tune(tune::Args),
    /// Rewrite a CUDA program to use thread block clusters, where that pays
    Clusterize(clusterize::Args),
    /// List the built-in GPUs, or print one GPU's description
    Gpus(gpus::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    if let Some(words) = accel_sim::words(&arguments) {
        return accel_sim::run(words).map(|()| ExitCode::SUCCESS);
    }
    match Cli::parse_from(arguments).command {
        Command::Run(args) => run::run(args),
        Command::Trace(args) => return trace::run(args),
        Command::Import(args) => import::run(args),
        Command::Sweep(args) => return sweep::run(args),
        Command::SweepTask(args) => sweep::run_task(args),
        Command::Predict(args) => predict::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Info(args) => info::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Clusterize(args) => clusterize::run(args),
        Command::Gpus(args) => gpus::run(args),
        Command::Completions(args) => completions::run(args),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The whole command line, as the `warpclock` program runs it.
pub fn main() -> ExitCode {
    main_with([])
}

/// The whole command line, with further mechanisms that keys can name.
pub fn main_with(mechanisms: impl IntoIterator<Item = Mechanism>) -> ExitCode {
    run_with(mechanisms.into_iter().collect(), std::env::args_os().collect())
}

/// The whole command line, given its words, of which the first is the program's name.
pub fn main_from(arguments: Vec<OsString>) -> ExitCode {
    run_with(Vec::new(), arguments)
}

/// Not generic, so that a program with its own mechanisms compiles none of this again.
fn run_with(mechanisms: Vec<Mechanism>, arguments: Vec<OsString>) -> ExitCode {
    mechanisms
        .into_iter()
        .try_for_each(Mechanism::register)
        .and_then(|()| dispatch(arguments))
        .unwrap_or_else(|error| {
            tell("error", &error);
            ExitCode::from(if matches!(error, Error::Interrupted) { INTERRUPTED } else { FAILED })
        })
}

/// Tells the user of every failure but the last, which is the command's.
fn last_of(mut failures: Vec<Error>) -> Result<()> {
    let last = failures.pop();
    failures.iter().for_each(|failure| tell("error", failure));
    last.map_or(Ok(()), Err)
}

/// Tells the user something that is not a result, once however many traces or points it concerns.
fn note(text: impl Display) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let text = text.to_string();
    if !text.contains(crate::analysis::notes::ESTIMATED_ENERGY) && TOLD.lock().insert(text.clone()) {
        tell("note", text);
    }
}

fn tell(kind: &str, text: impl Display) {
    // With standard error closed there is nobody to tell.
    let _ = watch::above_bar(|| std::io::stderr().write_all(format!("{kind}: {text}\n").as_bytes()));
}
