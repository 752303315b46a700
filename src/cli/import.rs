//! `warpclock import`

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::job::GpuChoice;
use crate::trace::{Selection, write_wct};
use crate::{Error, Options, Result};

use super::args::{TraceArgs, parse_range, with_notes};
use super::output::Destination;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: TraceArgs,
    /// Only these launches, counted from 1, such as 1,4-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_range)]
    kernels: Vec<RangeInclusive<usize>>,
    /// The file to write
    #[arg(short, long, value_name = "FILE.wct")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let inputs = args.trace.read.inputs().chain([args.trace.trace.as_path()]);
    let Destination::File(output) = Destination::new(&args.output, inputs)? else {
        return Err(Error::invalid("a .wct is read in any order, so it cannot go to standard output"));
    };
    let progress = watch::interruptible();
    let options = Options { threads: args.trace.read.threads, kernels: args.kernels, ..Options::default() };
    let job = args.trace.job(GpuChoice::default(), options);
    let trace = job.open_trace(&progress)?;
    let chosen = Selection::new(&*trace, &job.options.choose(&*trace)?);
    with_notes("Importing", &*trace, &progress, || write_wct(&chosen, output, &progress))
}
