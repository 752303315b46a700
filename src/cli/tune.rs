//! `warpclock tune`

use std::io::{self, Write};
use std::path::PathBuf;

use crate::analysis::tune::{self, Tuned};
use crate::{Error, Result};

use super::output::{Destination, first_repeat};

#[derive(clap::Args)]
pub struct Args {
    /// The folder with the probes' tables, which scripts/on-gpu writes
    probes: PathBuf,
    /// The preset that supplies what the probes do not measure [default: that of the card's generation]
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Write the description; - is standard output
    #[arg(short, long, value_name = "GPU.toml", required_unless_present = "json")]
    output: Option<PathBuf>,
    /// Write the figures, their sources and the fit of power as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let inputs = tune::inputs(&args.probes);
    let destination = |path: &PathBuf| Destination::new(path, inputs.iter().map(PathBuf::as_path));
    let [output, json] = [&args.output, &args.json].map(|path| path.as_ref().map(destination).transpose());
    let (output, json) = (output?, json?);
    let all = Vec::from_iter(output.iter().chain(&json));
    if first_repeat(&all).is_some() {
        return Err(Error::invalid("-o and --json would go to the same place"));
    }
    let tuned = tune::tune(&args.probes, args.from.as_deref())?;
    tuned.notes.iter().for_each(super::note);
    let written = output.iter().try_for_each(|to| to.write(|out| out.write_all(tuned.to_toml().as_bytes())));
    written.and(json.iter().try_for_each(|to| to.write_json(&tuned)))?;
    if all.iter().any(|to| matches!(to, Destination::Stdout)) {
        return Ok(());
    }
    Destination::Stdout.write(|out| write_text(out, &tuned))
}

fn write_text(out: &mut dyn Write, tuned: &Tuned) -> io::Result<()> {
    let Tuned { card, from, figures, unmeasured, power, .. } = tuned;
    writeln!(out, "{}: {} keys come from the probes.", card.replace(char::is_control, " "), figures.len())?;
    if let Some(fit) = power {
        let (mean, worst) = (fit.mean_error, fit.worst_error);
        writeln!(
            out,
            "With each program left out of the fit, its power is off by {mean:.1}%, and {worst:.1}% at worst."
        )?;
    }
    writeln!(
        out,
        "\nThese {} could not be measured, and are {from}'s: {}",
        unmeasured.len(),
        unmeasured.join(" ")
    )
}
