//! Takes a launch's clusters in order, and tells when they can no longer get anywhere.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;

use warpclock_trace::build::{Header, KernelBuilder};

use super::cluster::{Cluster, Pause, deadlock};
use super::context::Log;
use super::kernel::{Kernel, volume};
use super::parallel;
use crate::device::{Device, Fault, FaultKind, Launch, Outcome};

/// The builder is fed after this many instructions, while their records are still in the cache.
const BATCH: u64 = 4096;
/// The most warps and blocks that any SM holds.
const SM_WARPS: u64 = 64;
const SM_BLOCKS: u64 = 32;
/// It is a deadlock if every resident cluster has been in the same few states for this many turns,
const REPEATS: u32 = 128;
/// or has polled and written nothing for this long, at a microsecond a turn besides its sleeps.
const QUIET_NANOSECONDS: u64 = 10_000_000_000;

/// Where logs go.
pub(super) struct Sink<'a> {
    pub header: Option<&'a Header>,
    builder: Option<&'a mut KernelBuilder>,
    outcome: Outcome,
}

impl Sink<'_> {
    pub fn drain(&mut self, kernel: &Kernel, log: &mut Log) -> Result<(), Fault> {
        if let Some((builder, recorder)) = self.builder.as_mut().zip(log.recorder.as_mut()) {
            builder
                .feed(recorder)
                .map_err(|cause| kernel.fault(FaultKind::Trace, format_args!(": {cause}")))?;
            recorder.clear();
        }
        self.outcome.warp_instructions += log.instructions - log.drained;
        self.outcome.read_timer |= log.read_timer;
        log.drained = log.instructions;
        kernel.check_interrupt()
    }
}

/// A cluster that has given way.
struct Resident {
    cluster: Cluster,
    /// Digests of its last states, and for how many turns it has been in no other.
    states: VecDeque<u64>,
    repeats: u32,
    quiet_nanoseconds: u64,
}

impl Resident {
    fn observe(&mut self) {
        let (state, commons) = (self.cluster.digest(), &self.cluster.commons);
        if self.states.contains(&state) {
            self.repeats = self.repeats.saturating_add(if commons.polled { 1 } else { REPEATS / 4 });
        } else {
            self.states.truncate(63);
            self.states.push_front(state);
            self.repeats = 0;
        }
        let quiet = commons.polled && !commons.wrote;
        self.quiet_nanoseconds =
            if quiet { self.quiet_nanoseconds + 1000 + u64::from(commons.slept) } else { 0 };
    }

    fn is_hopeless(&self) -> bool {
        self.repeats >= REPEATS || self.quiet_nanoseconds >= QUIET_NANOSECONDS
    }
}

pub(in crate::device) fn launch(
    device: &Device,
    launch: &Launch,
    trace: Option<(&Header, &mut KernelBuilder)>,
    stop: &AtomicBool,
) -> Result<Outcome, Fault> {
    let kernel = &Kernel::new(device, launch, stop)?;
    let (header, builder) = trace.unzip();
    let (mut sink, mut log) = (Sink { header, builder, outcome: Outcome::default() }, Log::new(header, None));
    let blocks = u64::from(device.sm_count) * SM_BLOCKS.min(SM_WARPS / kernel.thread_indices.len() as u64);
    let room = if launch.cooperative { u64::MAX } else { (blocks / volume(kernel.cluster)).max(1) };
    let (mut resident, mut spare) = (VecDeque::<Resident>::new(), None);
    let (mut started, mut hopeless) = (0, 0);
    loop {
        let mut current = if started < kernel.clusters() && (resident.len() as u64) < room {
            let mut cluster = spare.take().unwrap_or_else(|| Cluster::new(kernel));
            cluster.start(kernel, started);
            started += 1;
            Resident { cluster, states: VecDeque::new(), repeats: 0, quiet_nanoseconds: 0 }
        } else if let Some(next) = resident.pop_front() {
            next
        } else {
            sink.drain(kernel, &mut log)?;
            return Ok(sink.outcome);
        };
        let feed = |log: &mut Log| {
            if log.instructions - log.drained < BATCH {
                Ok(true)
            } else {
                sink.drain(kernel, log).map(|()| true)
            }
        };
        if let Pause::Finished = current.cluster.run(kernel, &mut log, feed)? {
            (spare, hopeless) = (Some(current.cluster), 0);
            if started == 1 && device.threads > 1 {
                sink.drain(kernel, &mut log)?;
                started = parallel::run_ahead(kernel, &mut sink, log.instructions)?;
            }
            continue;
        }
        current.observe();
        hopeless = if current.is_hopeless() { hopeless + 1 } else { 0 };
        resident.push_back(current);
        if hopeless > 2 * resident.len() {
            return Err(deadlock(
                kernel,
                resident.iter().map(|resident| &resident.cluster),
                kernel.clusters() - started,
            ));
        }
    }
}
