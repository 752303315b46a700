//! Work done in parallel, whose results are handed over in order.

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

/// A value that numbered jobs use one after another, until one of them fails.
pub struct Turns<T> {
    state: Mutex<State<T>>,
    advanced: Condvar,
}

struct State<T> {
    value: T,
    next: usize,
    failure: Option<Error>,
}

impl<T> Turns<T> {
    /// Job 0 has the first turn.
    pub fn new(value: T) -> Self {
        Self { state: Mutex::new(State { value, next: 0, failure: None }), advanced: Condvar::new() }
    }

    /// Waits for the jobs before `number`, then runs `job`. `None` once any job has failed, so the
    /// failure that is reported is the earliest, whatever the threads did.
    pub fn take<R>(&self, number: usize, job: impl FnOnce(&mut T) -> Result<R>) -> Option<R> {
        let mut state = self.state.lock();
        self.advanced.wait_while(&mut state, |state| state.next != number && state.failure.is_none());
        if state.failure.is_some() {
            return None;
        }
        let result = job(&mut state.value).map_err(|error| state.failure = Some(error));
        state.next += 1;
        self.advanced.notify_all();
        result.ok()
    }

    /// Releases everyone who waits, since a turn will never be taken.
    pub fn abandon(&self) {
        self.state.lock().failure.get_or_insert(Error::Interrupted);
        self.advanced.notify_all();
    }

    /// The value, or the earliest failure.
    pub fn finish(self) -> Result<T> {
        let state = self.state.into_inner();
        state.failure.map_or(Ok(state.value), Err)
    }
}

/// Runs `work` on this thread and on `threads - 1` others. `on_panic` must release those that wait
/// for a thread that has died.
pub fn on_threads(threads: usize, work: impl Fn() + Sync, on_panic: impl Fn() + Sync) {
    let guarded = || {
        if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&work)) {
            on_panic();
            std::panic::resume_unwind(panic);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // If the host refuses a thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, guarded);
        }
        guarded();
    });
}
