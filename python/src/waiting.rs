//! Long work without the GIL, which Ctrl-C stops.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use warpclock::Progress;

pyo3::create_exception!(
    warpclock,
    Error,
    PyException,
    "A failure, with the message that the program would print."
);

/// The longest that a signal goes unnoticed.
const PATIENCE: Duration = Duration::from_millis(50);
/// That of a program's main thread.
const STACK_BYTES: usize = 8 << 20;

pub fn raise(error: warpclock::Error) -> PyErr {
    Error::new_err(error.to_string())
}

/// Does `work` on another thread, since only this one can run Python's signal handlers. If one of them
/// raises, the work is stopped and that is the error.
pub fn wait_for<T: Send>(
    py: Python,
    progress: &Progress,
    work: impl FnOnce(&Progress) -> warpclock::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| {
        thread::scope(|scope| {
            let (working, ended) = mpsc::channel::<()>();
            let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let _working = working;
                work(progress)
            })?;
            let mut signalled = Ok(());
            while signalled.is_ok() && ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                signalled = Python::attach(|py| py.check_signals()).inspect_err(|_| progress.stop());
            }
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            signalled.and_then(|()| result.map_err(raise))
        })
    })
}
