//! `warpclock import`

use std::path::PathBuf;

use crate::trace::write_wct;
use crate::{Error, Result};

use super::args::{TraceArgs, with_notes};
use super::output::Destination;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: TraceArgs,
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
    let trace = args.trace.open(&progress)?;
    with_notes("Importing", &*trace, &progress, || write_wct(&*trace, output, &progress))
}
