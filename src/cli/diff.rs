//! `warpclock diff`

use std::path::PathBuf;

use crate::Result;
use crate::analysis::diff::diff;
use crate::report::{diff as report, html};

use super::output::OutputArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The JSON of a run, a prediction or an explanation
    #[arg(value_name = "A.json")]
    a: PathBuf,
    /// Another, to compare with it
    #[arg(value_name = "B.json")]
    b: PathBuf,
    #[command(flatten)]
    outputs: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.outputs.prepare(&[], [args.a.as_path(), &args.b])?;
    let difference = diff(&args.a, &args.b)?;
    difference.notes.iter().for_each(super::note);
    outputs.write(true, |to| {
        to.json(&difference);
        to.csv(|out| report::rows(&difference).write(out));
        to.html(|| html::diff::page(&difference));
        to.text(|out| report::write_text(out, &difference));
    })
}
