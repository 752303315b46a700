//! `warpclock info`

use crate::Result;
use crate::report::info::TraceInfo;

use super::args::{TraceArgs, with_notes};
use super::output::TableArgs;
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    outputs: TableArgs,
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.outputs.prepare(&[&args.trace.trace], args.trace.read.inputs())?;
    let progress = watch::interruptible();
    let trace = args.trace.open(&progress)?;
    let info = with_notes("Reading", &*trace, &progress, || TraceInfo::of(&*trace, &progress))?;
    outputs.json(&info)?;
    outputs.csv(|out| info.write_csv(out))?;
    outputs.text(|out| info.write_text(out))
}
