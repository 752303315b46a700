//! `warpclock completions`

use crate::Result;
use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use super::output::Destination;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    let mut command = super::Cli::command().bin_name("warpclock");
    command.build();
    Destination::Stdout.write(|out| args.shell.try_generate(&command, out))
}
