//! A sweep's points or a run's segments as Slurm job arrays, one after another where the site limits their size.
//!
//! The tasks run this same program as `sweep-task JOB INDEX`, which must call [`run_task`], and fill a store
//! as a local run does. The array is named after the store, so a command that is started again finds it in
//! the queue and waits for it instead of submitting its work twice.

mod batches;
pub(super) mod points;
mod queue;
mod segments;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::segments::{Spread, spread_run};
use super::inputs;
use warpclock_base::{Error, Result, files};

const MAX_JOB_BYTES: u64 = 1 << 30;

/// What the tasks of one array read.
#[derive(Serialize, Deserialize)]
struct Job {
    /// A hash of the program that submitted it.
    build: String,
    work: Work,
}

#[derive(Serialize, Deserialize)]
enum Work {
    Points(Box<points::Tasks>),
    Segments(Box<segments::Tasks>),
}

/// Does task `index` of the array that `job_file` describes.
pub fn run_task(job_file: &Path, index: usize) -> Result<()> {
    let text = files::read_text(job_file, MAX_JOB_BYTES)?;
    let Job { build, work } = serde_json::from_str(&text).map_err(|error| Error::file(job_file, error))?;
    if build != inputs::build()? {
        return Err(Error::invalid("warpclock has been replaced since the job was submitted"));
    }
    let (folder, missing) =
        (job_file.parent().unwrap_or(job_file), Error::file(job_file, format!("there is no task {index}")));
    // Not every site confines a task to its CPUs, so the host's count of cores is no guide.
    let threads = std::env::var("SLURM_CPUS_PER_TASK").ok().and_then(|cpus| cpus.parse().ok()).or(Some(1));
    match work {
        Work::Points(job) => job.run(job.tasks.get(index).ok_or(missing)?, folder, threads),
        Work::Segments(job) => job.run(job.tasks.get(index).ok_or(missing)?, folder, threads),
    }
}
