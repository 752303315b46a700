//! Timing a thread's work, apart from the time for which others had its CPU.

use std::fs::File;
use std::io::{Read, Seek};
use std::time::Instant;

/// Asking the system takes about a microsecond, so only gaps of more nanoseconds than this are examined.
const SUSPECT: u64 = 100_000;

/// One thread's clock, in nanoseconds. It stands still while the thread waits for a CPU.
pub(super) struct Clock {
    origin: Instant,
    /// The wall time of the last reading, and how much of the time up to it does not count.
    last: u64,
    lost: u64,
    /// Where Linux reports the thread's time in the run queue, and what it last said.
    report: Option<File>,
    queued: u64,
}

impl Clock {
    /// A clock that counts all the time since `origin`.
    pub fn new(origin: Instant) -> Self {
        Self { origin, last: 0, lost: 0, report: None, queued: 0 }
    }

    /// From now on, leaves out the calling thread's waits for a CPU, where the system reports them.
    pub fn watch(&mut self) {
        if self.report.is_none() && cfg!(target_os = "linux") {
            self.report = File::open("/proc/thread-self/schedstat").ok();
            self.queued = self.read_queued().unwrap_or(0);
        }
    }

    fn read_queued(&mut self) -> Option<u64> {
        let (report, mut text) = (self.report.as_mut()?, [0; 80]);
        let length = report.rewind().and_then(|()| report.read(&mut text)).ok()?;
        str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok()
    }

    pub fn now(&mut self) -> u64 {
        let (mut earlier, mut wall, before) = (self.last, self.wall(), self.queued);
        // The thread may also lose its CPU while it asks.
        for _ in 0..3 {
            if wall - earlier <= SUSPECT {
                break;
            }
            self.queued();
            (earlier, wall) = (wall, self.wall());
        }
        self.lost += (self.queued - before).min(wall - self.last);
        self.last = wall;
        wall - self.lost
    }

    fn wall(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    /// All the time for which the thread has waited for a CPU.
    pub fn queued(&mut self) -> u64 {
        self.queued = self.read_queued().unwrap_or(0).max(self.queued);
        self.queued
    }
}
