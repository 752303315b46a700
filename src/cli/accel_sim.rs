//! Accel-Sim's own command line: `warpclock -config gpgpusim.config -trace kernelslist.g`.

use std::path::Path;

use crate::gpu::AccelSimConfig;
use crate::import::{self, ImportOptions};
use crate::report::accel_sim::write_log;
use crate::{Error, Options, Result, simulate_watched};

use super::args::{note_generations, translate, with_notes};
use super::output::Destination;
use super::watch;

/// Where Accel-Sim looks without `-trace`.
const DEFAULT_TRACE: &str = "./traces/kernelslist.g";

/// The arguments, if the first is an option in Accel-Sim's style: one dash and a word.
pub fn words() -> Option<Vec<String>> {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).peekable();
    let name = words.peek()?.strip_prefix('-')?;
    (name.len() > 1 && !name.starts_with('-') && name != "help").then(|| words.collect())
}

pub fn run(words: Vec<String>) -> Result<()> {
    let config = AccelSimConfig::from_words(words)?;
    let progress = watch::interruptible();
    let path = config.trace()?.unwrap_or(Path::new(DEFAULT_TRACE));
    let trace =
        import::open(path, &ImportOptions { progress: progress.clone(), ..ImportOptions::default() })?;
    let options = Options { cold: config.flushes_caches()?, ..Options::default() };
    let gpu = translate(&config, None, trace.architecture())?;
    note_generations(trace.architecture(), &gpu);
    let result = with_notes("Simulating", &*trace, &progress, || {
        simulate_watched(&*trace, &gpu, &options, &progress)
    })?;
    Destination::Stdout.write(|out| write_log(out, &result))?;
    if result.interrupted { Err(Error::Interrupted) } else { Ok(()) }
}
