//! The native half of the Python package. It takes requests as JSON, and hands them to `warpclock::job`.

mod capture;
mod outcome;
mod waiting;

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use outcome::Outcome;
use waiting::{Error, wait_for};
use warpclock::job::{Job, SweepJob};
use warpclock::program::{EMBEDDING, Embedding};
use warpclock::{Options, Progress};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Reads a job, whose `options` name only those that are not the default.
fn request<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let read = || {
        let mut request: Value = serde_json::from_str(json)?;
        let mut options: Map<_, _> = serde_json::from_value(serde_json::to_value(Options::default())?)?;
        options.extend(serde_json::from_value::<Map<_, _>>(request["options"].take())?);
        request["options"] = options.into();
        serde_json::from_value(request)
    };
    read().map_err(|error: serde_json::Error| Error::new_err(error.to_string()))
}

#[pyfunction]
fn run(py: Python, job: &str, like: Option<PathBuf>) -> PyResult<Outcome> {
    let job: Job = request(job)?;
    wait_for(py, &Progress::default(), |progress| match like {
        Some(result) => job.like(&result)?.run(progress).map(Outcome::from),
        None => job.run(progress).map(Outcome::from),
    })
}

#[pyfunction]
fn explain(py: Python, job: &str) -> PyResult<Outcome> {
    let job: Job = request(job)?;
    wait_for(py, &Progress::default(), |progress| job.explain(progress).map(Outcome::from))
}

#[pyfunction]
fn cache(py: Python, job: &str, exact: bool) -> PyResult<Outcome> {
    let job: Job = request(job)?;
    wait_for(py, &Progress::default(), |progress| job.cache(exact, progress).map(Outcome::from))
}

#[pyfunction]
fn predict(py: Python, job: &str, from: Option<PathBuf>, calibration: Option<PathBuf>) -> PyResult<Outcome> {
    let (job, from, calibration): (Job, _, _) = (request(job)?, from.as_deref(), calibration.as_deref());
    wait_for(py, &Progress::default(), |progress| job.predict(from, calibration, progress).map(Outcome::from))
}

#[pyfunction]
fn sweep(py: Python, job: &str) -> PyResult<Outcome> {
    let job: SweepJob = request(job)?;
    wait_for(py, &Progress::default(), |progress| {
        job.check(progress)?.run(None, progress, drop, |_| Ok(())).map(Outcome::whole)
    })
}

/// Gives the trace's launches, and what the program printed.
#[pyfunction]
fn trace(py: Python, job: &str, output: PathBuf) -> PyResult<(Outcome, String)> {
    let (job, mut log, mut printed): (Job, _, _) = (request(job)?, tempfile::tempfile()?, Vec::new());
    let stdout = log.try_clone()?.into();
    let outcome = wait_for(py, &Progress::default(), |progress| {
        job.trace_to(&output, stdout, progress).map(Outcome::whole)
    })?;
    log.rewind().and_then(|()| log.read_to_end(&mut printed))?;
    Ok((outcome, String::from_utf8_lossy(&printed).into()))
}

/// The whole command line. It handles signals itself.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| warpclock::main_from(arguments));
    (0..=u8::MAX).find(|&number| ExitCode::from(number) == status).unwrap_or(u8::MAX)
}

/// Says where the program, this library and the interpreter's packages are.
#[pyfunction]
fn embed(launcher: PathBuf, library: PathBuf, packages: Vec<PathBuf>) {
    EMBEDDING.get_or_init(|| Embedding { launcher, library, packages });
}

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = warpclock::origin::VERSION;

    #[pymodule_export]
    use super::{Error, Outcome, cache, capture::Capture, embed, explain, main, predict, run, sweep, trace};
}
