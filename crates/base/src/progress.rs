//! Following and stopping a long job from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// A job's progress and its stop switch. Clones share both.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    state: Arc<State>,
    /// The shares of the job that lie before and after the stage that this handle reports.
    margins: [f64; 2],
}

#[derive(Debug, Default)]
struct State {
    fraction: AtomicU64,
    stopped: Arc<AtomicBool>,
}

impl Progress {
    /// How much of the job is done, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        f64::from_bits(self.state.fraction.load(Relaxed))
    }

    /// Called by the job as it goes.
    pub fn set_fraction(&self, fraction: f64) {
        let [before, after] = self.margins;
        self.state.fraction.store((before + fraction * (1.0 - before - after)).to_bits(), Relaxed);
    }

    /// The same progress, for one of `stages` equal stages that each report from 0 to 1.
    pub fn stage(&self, stage: u8, stages: u8) -> Self {
        let margins = [stage, stages - stage - 1].map(|count| f64::from(count) / f64::from(stages));
        Self { margins, ..self.clone() }
    }

    /// The progress of one part of the job: a fraction of its own, and the same stop switch.
    pub fn part(&self) -> Self {
        let state = Arc::new(State { fraction: AtomicU64::default(), stopped: self.stop_flag() });
        Self { state, margins: [0.0; 2] }
    }

    /// Asks the job to stop soon.
    pub fn stop(&self) {
        self.state.stopped.store(true, Relaxed);
    }

    /// The switch that [`Progress::stop`] sets, for a signal handler to set.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        self.state.stopped.clone()
    }

    /// Whether [`Progress::stop`] has been called.
    pub fn stopped(&self) -> bool {
        self.state.stopped.load(Relaxed)
    }
}
