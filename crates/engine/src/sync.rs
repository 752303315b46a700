//! The primitives of the handoff between threads. `tests/loom` builds that code on loom's instead.

pub(super) use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

pub(super) use crossbeam_queue::ArrayQueue;
pub(super) use parking_lot::{Condvar, Mutex};

/// How long a thread spins before it parks. Waking costs tens of microseconds, and most waits are
/// shorter than this.
const SPIN: Duration = Duration::from_micros(500);
/// After this long it offers its CPU, in case the thread that it waits for is queued behind it. Sooner,
/// ordinary waits would hand whole time slices to any background job.
const POLITE: Duration = Duration::from_micros(200);

/// Spins for a short while until `ready`, and returns whether it was.
pub(super) fn spin_until(ready: impl Fn() -> bool) -> bool {
    let since = Instant::now();
    loop {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        match since.elapsed() {
            waited if waited > SPIN => return false,
            waited if waited > POLITE => std::thread::yield_now(),
            _ => {}
        }
    }
}
