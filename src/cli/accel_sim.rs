//! Accel-Sim's own command line: `warpclock -config gpgpusim.config -trace kernelslist.g`.

use std::path::Path;

use crate::analysis::notes;
use crate::gpu::AccelSimConfig;
use crate::import::{self, ImportOptions};
use crate::job::ChosenGpu;
use crate::report::accel_sim::{POWER_REPORT, write_log, write_power};
use crate::{Error, Options, Result, simulate_observed};

use super::output::Destination;
use super::watch;

/// Where Accel-Sim looks without `-trace`.
const DEFAULT_TRACE: &str = "./traces/kernelslist.g";

/// The arguments, if the first is an option in Accel-Sim's style: one dash and a word.
pub fn words(arguments: &[std::ffi::OsString]) -> Option<Vec<String>> {
    let mut words = arguments.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).peekable();
    let name = words.peek()?.strip_prefix('-')?;
    (name.len() > 1 && !name.starts_with('-') && name != "help").then(|| words.collect())
}

/// Its scripts count a job that writes to standard error as failed, so the notes go into the log.
pub fn run(words: Vec<String>) -> Result<()> {
    let config = AccelSimConfig::from_words(words)?;
    let progress = watch::interruptible();
    let path = config.trace()?.unwrap_or(Path::new(DEFAULT_TRACE));
    let trace =
        import::open(path, &ImportOptions { progress: progress.clone(), ..ImportOptions::default() })?;
    let options = Options { cold: config.flushes_caches()?, ..Options::default() };
    let chosen = ChosenGpu::translated(&config, None, trace.architecture())?;
    let (mut result, failure) = watch::with_bar("Simulating", &progress, || {
        simulate_observed(&*trace, &chosen.gpu, &options, &progress, &|_| {})
    })?;
    notes::add(&mut result.notes, chosen.notes_for(&*trace, &options.choose(&*trace)?));
    if config.reports_power()? {
        notes::add(&mut result.notes, notes::energy(&chosen.gpu));
        Destination::File(POWER_REPORT.into()).write(|out| write_power(out, &result))?;
    }
    Destination::Stdout.write(|out| write_log(out, &result))?;
    failure.or(result.interrupted.then_some(Error::Interrupted)).map_or(Ok(()), Err)
}
